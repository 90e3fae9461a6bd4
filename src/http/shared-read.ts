import { RipenError } from '../core/errors.js';

/**
 * Makes a costly read safe to offer to any number of callers. It runs only when asked for and never twice at once, and
 * its outcome, good or bad, serves for `freshMs` more.
 */
export function sharedRead<T>(freshMs: number, read: () => Promise<T>): () => Promise<T> {
  let latest: Promise<T> | undefined;
  let staleAt = 0;
  return () => {
    if (latest === undefined || performance.now() >= staleAt) {
      staleAt = Infinity;
      latest = read().finally(() => {
        staleAt = performance.now() + freshMs;
      });
    }
    return latest;
  };
}

/** Stops waiting after `limitMs`. The work itself goes on. */
export function within<T>(limitMs: number, what: string, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const message = `${what} took over ${limitMs / 1000} s. Check Kafka and Postgres with \`ripen doctor\`.`;
    const timer = setTimeout(() => reject(new RipenError('timeout', message)), limitMs);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
