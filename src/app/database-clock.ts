/**
 * Ripen judges due times by Postgres's clock, so that all processes agree. This lets a process tell that time without a
 * query.
 */

import { performance } from 'node:perf_hooks';
import { isBorneOut, stepOf } from '../core/flow/steps.js';
import type { Clock, Logger } from '../core/ports.js';
import { untraced } from '../runtime/tracing.js';
import { databaseNow, type Sql } from '../store/pg/sql.js';
import { systemClock } from './clock.js';

const SYNC_EVERY_MS = 10_000;
const SAMPLES = 3;
// A step of Postgres's clock is followed once it has lasted this long, or at once if this machine's date bears it out.
const DOUBT_FOR_MS = 30_000;
export const SKEW_WARNING_MS = 1000;

/** Postgres's time, carried between readings by the monotonic clock. It rides out a step that is soon put right. */
export class DatabaseClock implements Clock {
  readonly sleep = systemClock.sleep;
  #offsetMs = Date.now() - performance.now();
  #syncAt = Infinity;
  #synced = false;
  #warned = false;
  #doubtedAt: number | undefined;

  constructor(
    private readonly sql: Sql,
    private readonly log: Logger,
  ) {}

  now(): number {
    const elapsedMs = performance.now();
    // Read again on use rather than on a timer, so that it never keeps a process alive.
    if (elapsedMs > this.#syncAt) untraced(() => this.sync()).catch(() => {});
    return elapsedMs + this.#offsetMs;
  }

  /** This machine's time less Postgres's. */
  get skewMs(): number {
    return Date.now() - this.now();
  }

  async sync(): Promise<void> {
    this.#syncAt = performance.now() + SYNC_EVERY_MS;
    // Each reading bounds the offset. The lower bound is used, so that this clock is never ahead of Postgres's.
    let lowest = -Infinity;
    let highest = Infinity;
    for (let sample = 0; sample < SAMPLES; sample++) {
      const askedAt = performance.now();
      const nowMs = await databaseNow(this.sql);
      lowest = Math.max(lowest, nowMs - performance.now());
      highest = Math.min(highest, nowMs + 1 - askedAt);
    }
    // Slow readings on a busy machine must not replace a better estimate that they do not contradict.
    const nearest = Math.min(Math.max(this.#offsetMs, lowest), highest);
    if (!this.#synced || (!this.#doubts(nearest) && nearest !== this.#offsetMs)) this.#offsetMs = lowest;
    this.#synced = true;
    this.#warnOfSkew(highest - lowest);
  }

  #doubts(offsetMs: number): boolean {
    const elapsedMs = performance.now();
    const isOdd = stepOf(offsetMs, this.#offsetMs) !== 0 && !isBorneOut(elapsedMs + offsetMs, this);
    const sinceMs = this.#doubtedAt ?? elapsedMs;
    this.#doubtedAt = isOdd && elapsedMs - sinceMs < DOUBT_FOR_MS ? sinceMs : undefined;
    return this.#doubtedAt !== undefined;
  }

  #warnOfSkew(uncertaintyMs: number): void {
    const skewMs = Math.round(this.skewMs);
    const isSkewed = Math.abs(skewMs) > SKEW_WARNING_MS + uncertaintyMs;
    if (isSkewed && !this.#warned) {
      const direction = skewMs > 0 ? 'ahead of' : 'behind';
      this.log.warn(
        { skewMs },
        `this machine's clock is ${Math.abs(skewMs)} ms ${direction} Postgres's, which Ripen follows.`,
      );
    }
    this.#warned = isSkewed;
  }
}
