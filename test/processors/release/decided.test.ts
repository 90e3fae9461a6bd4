import { expect, test } from 'vitest';
import { Decided } from '../../../src/processors/release/decided.js';

const due = (id, dueAt) => ({ id, dueAt });
const ids = (items) => items.map(({ id }) => id);

test("none leaves before Postgres's clock has reached its due time", () => {
  const decided = new Decided();
  decided.add([due('late', 990), due('soon', 1030)], { nowMs: 1000, askedAt: 4, heardAt: 5 });
  expect(ids(decided.take(34.9))).toEqual(['late']);
  expect(decided.nextAt).toBe(35);
  expect(ids(decided.take(35))).toEqual(['soon']);
  expect([decided.size, decided.nextAt]).toEqual([0, Infinity]);
});

test('a quicker answer from Postgres lets nothing overtake what is due sooner', () => {
  const decided = new Decided();
  decided.add([due('first', 1030), due('last', 1050)], { nowMs: 1000, askedAt: 0, heardAt: 9 });
  decided.add([due('second', 1030), due('third', 1031)], { nowMs: 1020, askedAt: 20, heardAt: 21 });
  expect(decided.take(38)).toEqual([]);
  expect(ids(decided.take(39))).toEqual(['first', 'second', 'third']);
});

test('a slow answer makes nothing late, if a quick one came just before it', () => {
  const decided = new Decided();
  decided.add([], { nowMs: 1000, askedAt: 0, heardAt: 0 });
  decided.add([due('a', 1060)], { nowMs: 1025, askedAt: 25, heardAt: 50 });
  expect(decided.nextAt).toBeCloseTo(60.1);
});

test("an earlier answer counts for nothing once Postgres's clock has gone back", () => {
  const decided = new Decided();
  decided.add([], { nowMs: 1000, askedAt: 0, heardAt: 0 });
  decided.add([due('a', 1060)], { nowMs: 1020, askedAt: 25, heardAt: 26 });
  expect(decided.nextAt).toBe(66);
});
