/**
 * A **step** is a clock that jumps, as under a bad NTP answer or after a machine was paused. Ripen reads three sorts of
 * clock: Postgres's, the brokers' and this machine's. A process carries Postgres's time on its own monotonic clock, so it
 * can tell when either server departs from that. This machine's date decides nothing, but serves as a witness.
 */
import type { Clock } from '../ports.js';

/** A smaller difference is skew, or a slow answer. */
export const STEP_MS = 2000;

/** How far a server's time is ahead of the process's, or zero if that is no step. */
export function stepOf(serverMs: number, nowMs: number): number {
  return Math.abs(serverMs - nowMs) > STEP_MS ? serverMs - nowMs : 0;
}

/** A time just read from Postgres, or the process's if Postgres has stepped ahead. Never later than either by much. */
export function steadyMs(databaseMs: number, clock: Clock): number {
  const nowMs = Math.floor(clock.now());
  return stepOf(databaseMs, nowMs) > 0 ? nowMs : databaseMs;
}

/** Whether this machine's date is nearer to a server's time than to the process's. */
export function isBorneOut(serverMs: number, clock: Clock): boolean {
  const { skewMs = 0 } = clock;
  return Math.abs(clock.now() + skewMs - serverMs) < Math.abs(skewMs);
}
