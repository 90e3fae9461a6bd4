import { expect, test } from 'vitest';
import { check, KINDS, SERVICES } from '../faults/services/checker.mjs';

/** A run with nothing wrong: one reminder of each kind, and one that was cancelled in time. */
function sound() {
  const effects = KINDS.flatMap((id) =>
    SERVICES.map((group) => ({ group, id, failure: id === 'flaky' ? id : null, atMs: 5000 })),
  );
  const sent = [...KINDS.map((kind) => ({ id: kind, kind })), { id: 'cancelled', kind: 'batch' }];
  return {
    sent: sent.map((each) => ({ ...each, service: 'orders', dueMs: 5000 })),
    cancels: [{ id: 'cancelled', ackedMs: 4000 }],
    effects,
    ledger: effects.map(({ group, id }) => ({ group, id, outcome: 'delivered' })),
    dead: [],
    crashes: [],
    faults: [],
  };
}

/** The database of `orders` lost what it committed from 100 to 200, and with it the row of a command. */
const losesRow = (atMs) => (run) => {
  const [lost] = run.sent.splice(1, 1, { ...run.sent[1], id: 'other' });
  run.effects.push(...SERVICES.map((group) => ({ group, id: 'other', atMs: 5000 })));
  Object.assign(run, {
    ledger: undefined,
    gaps: [{ service: 'orders', fromMs: 100, toMs: 200 }],
    tried: [{ ...lost, atMs }],
  });
};
const fires = (group) => (run) => run.effects.push({ group, id: 'cancelled', atMs: 5000 });

test.each([
  ['nothing is wrong', [], () => {}],
  ["a cancel misses another service's group", [], fires('billing')],
  ["a cancel misses the service's own group", ['cancel-ignored'], fires('orders')],
  ['an effect is missing', ['lost'], (run) => run.effects.shift()],
  ['an effect is doubled', ['repeated'], (run) => run.effects.push(run.effects[0])],
  ['an effect has no command', ['phantom'], (run) => run.effects.push({ ...run.effects[0], id: 'rolled back' })],
  ['a command was relayed before its row was lost', [], losesRow(150)],
  ['a command from after the gap has no row', ['phantom'], losesRow(201)],
  ['an effect is early', ['early'], (run) => run.effects[0].atMs--],
  [
    'an outage costs an attempt',
    ['attempt-used'],
    (run) => Object.assign(run.effects[0], { failure: 'connection lost' }),
  ],
  ['a failed attempt commits', ['torn'], (run) => delete run.effects.find(({ id }) => id === 'flaky').failure],
  ['the ledger lacks an effect', ['unrecorded'], (run) => run.ledger.shift()],
  ['no cancel was timely', ['absent'], (run) => run.cancels[0].ackedMs++],
])('when %s', (_, rules, spoil) => {
  const run = sound();
  spoil(run);
  expect([...new Set(check(run).violations.map(({ rule }) => rule))]).toEqual(rules);
});
