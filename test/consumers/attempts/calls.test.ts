import { expect, test, vi } from 'vitest';
import { callUserCode, TimedOut } from '../../../src/consumers/attempts/calls.js';

const DAY_MS = 86_400_000;

test('a timeout that is longer than any one timer runs its whole length', async ({ onTestFinished }) => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const failed = vi.fn();
  callUserCode({ namespace: 'n' }, { route: {}, timeoutMs: 60 * DAY_MS }, [], () => new Promise(() => {})).catch(
    failed,
  );

  await vi.advanceTimersByTimeAsync(60 * DAY_MS - 1);
  expect(failed).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1);
  expect(failed).toHaveBeenCalledExactlyOnceWith(expect.any(TimedOut));
});
