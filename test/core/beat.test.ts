import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BEAT_MS, onBeat } from '../../src/core/beat.js';

const at = (nowMs) => ({ now: () => nowMs });

test('a long wait ends on a beat, at most 20 ms later and less than a beat sooner than asked', () => {
  fc.assert(
    fc.property(fc.integer({ min: 0, max: 2e12 }), fc.integer({ min: BEAT_MS, max: 60_000 }), (nowMs, waitMs) => {
      const shortened = onBeat(at(nowMs), waitMs);
      expect((nowMs + shortened) % BEAT_MS).toBe(0);
      expect(shortened).toBeLessThanOrEqual(waitMs + 20);
      expect(shortened).toBeGreaterThan(waitMs - BEAT_MS + 20);
    }),
    { seed: 1 },
  );
});

test('a timer that fired just early waits for the next beat, and a short wait is left alone', () => {
  expect(onBeat(at(BEAT_MS - 2), BEAT_MS)).toBe(BEAT_MS + 2);
  expect(onBeat(at(123), 250)).toBe(250);
});
