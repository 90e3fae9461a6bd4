import type { Clock } from '../core/ports.js';

// setTimeout fires at once for a longer delay. A sleep may end early, so callers look at the time again.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** This machine's time. It decides nothing about what is due. */
export const systemClock: Clock = {
  now: () => Date.now(),
  sleep(ms, signal) {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(Math.max(Math.ceil(ms), 0), LONGEST_TIMER_MS));
      signal?.addEventListener('abort', wake);
    });
  },
};
