import { expect, test } from 'vitest';
import { makePosition } from '../../../src/core/flow/position.js';
import { ServiceCancels } from '../../../src/core/flow/service-cancels.js';
import { toCancelCommand, toCommand } from '../../../src/core/input/command.js';

const commandId = Buffer.alloc(16, 1);
const at = (ms) => makePosition(ms, 0, 0, 0);
const delivery = {
  id: 'a',
  kind: 'k',
  tags: ['t'],
  commandId: Buffer.alloc(16, 9),
  position: at(10_000),
  dueAt: 50_000,
  occurrence: 0,
};
const cancel = (what) => toCancelCommand(what, 0, () => commandId);
const replace = (more) => toCommand('replace', { id: 'a', ...more }, 0, () => commandId);
const ofKind = (toMs) => cancel({ kind: 'k', scheduledFrom: new Date(0), scheduledTo: new Date(toMs) });
const series = replace({ repeat: { every: '1h' } });

test.for([
  ['an unrelayed cancel', cancel('a'), {}, 'cancelled'],
  ['one by tag', cancel({ tag: 't' }), {}, 'cancelled'],
  ['one by kind', ofKind(20_000), {}, 'cancelled'],
  ['one by kind, of an earlier time', ofKind(5000), {}, 'stands'],
  ['one of a tag that is spelt as the id', cancel({ tag: 'a' }), {}, 'stands'],
  ['one whose mark is before the reminder', cancel('a'), { markMs: 9000 }, 'stands'],
  ['one whose mark came too late for release', cancel('a'), { markMs: 55_000, relayedMs: 55_000 }, 'cancelled'],
  ['one that the router has yet to read', cancel('a'), { relayedMs: 60_000 }, 'cancelled'],
  ['one whose mark has been pruned', cancel('a'), { relayedMs: 9000 }, 'stands'],
  ['one written after the due time', cancel('a'), { atMs: 51_000 }, 'cancelled'],
  ['a replace to the same due time', replace({ dueAt: new Date(50_000) }), {}, 'cancelled'],
  ['the same, after it', replace({ dueAt: new Date(50_000) }), { atMs: 51_000 }, 'cancelled'],
  ['a replace by a series', series, {}, 'undecided'],
  ['one that changed nothing', series, { relayedMs: 55_000 }, 'stands'],
  ['one that changed the series', series, { relayedMs: 55_000, markMs: 55_000 }, 'cancelled'],
])('%s', ([, command, { atMs = 20_000, relayedMs = null, markMs }, verdict]) => {
  const left = markMs ? [{ commandId, position: at(markMs) }] : [];
  const cancels = new ServiceCancels([{ command, seq: 1, atMs, relayedMs }], { left, watermarkMs: 60_000 });
  expect(cancels.judge(delivery)).toBe(verdict);
});
