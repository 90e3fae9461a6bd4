/**
 * Postgres takes a second to notice a deadlock, and then ends one transaction. Among many that lock the same rows, the
 * rest soon form the next. Only a superuser can shorten that second, so Ripen looks for itself, and gives way.
 */
import { atMost } from '../../kafka/connection/waiting.js';
import { type Sql, waitsForItself } from '../../store/pg/sql.js';

const LOOK_EVERY_MS = 100;

export class Deadlocked extends Error {}

/** Settles as `calls` does, unless the backend on which they run is found in a deadlock. It then aborts `givenUp`. */
export function unlessDeadlocked<T>(calls: Promise<T>, sql: Sql, pid: number, givenUp: AbortController): Promise<T> {
  let hasEnded = false;
  const ended = calls.finally(() => (hasEnded = true));
  async function watch(): Promise<T> {
    for (;;) {
      await atMost(LOOK_EVERY_MS, ended);
      if (hasEnded || givenUp.signal.aborted) return ended;
      // If the question fails, Postgres will still find the deadlock.
      if (!(await waitsForItself(sql, pid).catch(() => false)) || hasEnded) continue;
      givenUp.abort();
      throw new Deadlocked('deadlock detected');
    }
  }
  return Promise.race([ended, watch()]);
}
