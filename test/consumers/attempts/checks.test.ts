import { expect, test } from 'vitest';
import { stillWaiting } from '../../../src/consumers/attempts/checks.js';
import { Work } from '../../../src/consumers/outcomes/work.js';
import { Marks } from '../../../src/core/flow/marks.js';

const NOW_MS = 1_800_000_000_000;

test("while Postgres's clock is an hour ahead, an attempt neither expires nor is put back for that hour", async () => {
  const group = {
    settings: {},
    recovery: {},
    marks: { read: async () => ({ nowMs: NOW_MS + 3_600_000, marks: new Marks() }) },
  };
  const context = { group, clock: { now: () => NOW_MS }, signal: new AbortController().signal };
  const delivery = { id: 'a', kind: 'k', tags: [], headers: [], target: null, dueAt: NOW_MS, expiresAfterMs: 60_000 };
  const work = new Work(delivery, undefined);
  expect(await stillWaiting(context, [work])).toEqual([work]);
  expect(work.runAt).toBe(NOW_MS);
});
