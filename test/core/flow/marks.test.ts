import { expect, test } from 'vitest';
import { Marks } from '../../../src/core/flow/marks.js';
import { makePosition, OUTBOX_PARTITION } from '../../../src/core/flow/position.js';

const commandId = (n) => Buffer.alloc(16, n);
const at = (ms, partition = 0, offset = 0) => makePosition(ms, partition, offset, 0);
const reminder = (position, more = {}) => ({
  id: 'a',
  kind: 'k',
  tags: ['t'],
  commandId: commandId(99),
  position,
  dueAt: 500,
  occurrence: 0,
  ...more,
});

function marksOf(...list) {
  const marks = new Marks();
  for (const [n, ms, dueAt = null, replaces = dueAt !== null] of list) {
    marks.addId({ id: 'a', commandId: commandId(n), position: at(ms), replaces, dueAt });
  }
  return marks;
}

test('the latest earlier mark is the generation, and the earliest later one cancels', () => {
  const { generation, cancelledBy } = marksOf([2, 20], [1, 10], [4, 40], [3, 30]).standing(reminder(at(25)));
  expect([generation.commandId, cancelledBy.commandId]).toEqual([commandId(2), commandId(3)]);
});

test('a resend counts from its first position', () => {
  expect(marksOf([1, 10], [1, 30]).standing(reminder(at(20))).cancelledBy).toBeUndefined();
  const resentReplace = reminder(at(30), { commandId: commandId(1) });
  expect(marksOf([1, 10, 500], [2, 20]).standing(resentReplace).cancelledBy.commandId).toEqual(commandId(2));
});

test('a cancel by tag is judged in the partition of the reminder, else by its earliest copy', () => {
  const marks = new Marks();
  for (const position of [at(10, 0, 5), at(12, 1)]) marks.addTag({ tag: 't', commandId: commandId(1), position });
  const isCancelled = (position) => marks.standing(reminder(position)).cancelledBy !== undefined;
  expect([at(10, 0, 4), at(10, 0, 6), at(11, 1), at(9, OUTBOX_PARTITION), at(11, 2)].map(isCancelled)).toEqual([
    true,
    false,
    true,
    true,
    false,
  ]);
});

test.each([
  ['a cancel', [[1, 20]], 0, true],
  ['a replace to another time', [[1, 20, 600]], 0, true],
  ['a replace to the same time', [[1, 20, 500]], 0, true],
  [
    'a cancel and then a replace to the same time',
    [
      [1, 20],
      [2, 30, 500],
    ],
    0,
    true,
  ],
  ['a replace of its series', [[1, 20, null, true]], 500, false],
  [
    'a cancel of its series',
    [
      [1, 20],
      [2, 30, null, true],
    ],
    500,
    true,
  ],
])('whether %s stops the attempts of a released reminder', (_, list, occurrence, stops) => {
  expect(marksOf(...list).stopsAttempts(reminder(at(10), { occurrence }))).toBe(stops);
});
