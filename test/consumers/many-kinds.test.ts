import { expect, onTestFinished, test } from 'vitest';
import { numbered } from '../flow/support.js';
import { install, until } from '../support/installation.js';

const KINDS = numbered('kind', 40);

/** One reminder of each kind, all due together, and a group that has a handler for each. */
async function withKinds(handlerOf) {
  const t = await install({ partitions: 1, tiers: ['5s'] });
  await t.serve();
  await t.ripen.consume({ group: 'g', handlers: Object.fromEntries(KINDS.map((kind) => [kind, handlerOf(kind, t)])) });
  const send = (round) => t.ripen.scheduleMany(KINDS.map((kind) => ({ id: `${round}:${kind}`, kind, delay: '0s' })));
  const transactionOf = async (round) => {
    const rows = await t.sql('select kind, xmin::text from {ns}.ledger where id like $1', [`${round}:%`]);
    return Object.fromEntries(rows.map(({ kind, xmin }) => [kind, xmin]));
  };
  await send('a');
  return { t, send, transactionOf };
}

test.for(['run', 'transaction', 'transactionBatch'])('many kinds of `%s` share transactions', async (sort) => {
  const calls = [];
  const { t, transactionOf } = await withKinds((kind) => ({
    [sort]: (given) => void calls.push([kind, [given].flat().map(({ id }) => id)]),
  }));
  await t.settled(KINDS.length);
  expect(Object.fromEntries(calls)).toEqual(Object.fromEntries(KINDS.map((kind) => [kind, [`a:${kind}`]])));
  expect(new Set(Object.values(await transactionOf('a'))).size).toBeLessThan(KINDS.length / 2);
});

test('a kind that fails costs those beside it no attempt and no effect', async () => {
  const { t } = await withKinds((kind, t) => ({
    retry: [],
    async transactionBatch(reminders, context) {
      await t.writeEffects('g').transactionBatch(reminders, context);
      if (kind === KINDS[20]) throw new Error('broken');
    },
  }));
  const ledger = await t.settled(KINDS.length);
  const others = KINDS.toSpliced(20, 1);
  expect(await t.effects()).toEqual(others.map((kind) => `a:${kind}`).sort());
  expect(ledger.filter((row) => row.outcome !== 'delivered' || row.attempts !== 1)).toMatchObject([
    { kind: KINDS[20], outcome: 'dead', attempts: 1 },
  ]);
});

test('a kind that hangs is kept apart from then on, and so is one with a `concurrency`', async () => {
  const [hanging, limited] = [KINDS[20], KINDS[21]];
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const calls = [];
  const { t, send, transactionOf } = await withKinds((kind) => ({
    ...(kind === limited && { concurrency: 1 }),
    transaction: ({ id }) => (kind === hanging ? released : void calls.push(id)),
  }));
  onTestFinished(release);
  await t.settled(KINDS.length - 1);
  await send('b');
  await t.settled(2 * (KINDS.length - 1));
  // None was rolled back for its sake.
  expect(calls.filter((id) => id.startsWith('b:'))).toHaveLength(KINDS.length - 1);
  const { [limited]: own, ...others } = await transactionOf('b');
  expect(Object.values(others)).not.toContain(own);
  release();
  await until(async () => expect((await t.deliveries()).every((row) => row.outcome === 'delivered')).toBe(true));
});
