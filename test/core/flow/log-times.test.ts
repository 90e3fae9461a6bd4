import fc from 'fast-check';
import { expect, test } from 'vitest';
import { endOfTime } from '../../../src/core/flow/log-times.js';

test('a range ends where it would have, had the clock not been ahead for a while', async () => {
  const count = (min, max) => fc.integer({ min, max });
  const property = fc.asyncProperty(
    count(0, 50),
    count(0, 20),
    count(0, 200),
    count(0, 200),
    async (before, ahead, more, later) => {
      const wanted = before + 2 * ahead + more;
      const stamps = Array.from({ length: wanted + later }, (_, n) =>
        n >= before && n < before + ahead ? n + 1e6 : n,
      );
      const first = stamps.findIndex((stamp) => stamp >= wanted);
      const range = { first: first < 0 ? stamps.length : first, end: stamps.length };
      expect(await endOfTime(range, wanted - 1, async (offset) => stamps[offset])).toBe(wanted);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});
