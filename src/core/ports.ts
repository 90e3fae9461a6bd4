/**
 * The interfaces through which rules and loops reach the outside, such as the clock and the log. Implementations are
 * passed in, so that tests can replace them.
 */

/** About 25 days. Given more, `setTimeout` fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** This machine's date less `now()`, where the two can differ. */
  readonly skewMs?: number;
  /** Resolves after about `ms`, or at once when `signal` aborts. Never rejects. May wake early. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

/** The part of pino's logger that Ripen uses. */
export interface Logger {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

export type MeterEvent =
  | 'routed'
  | 'parked'
  | 'forwarded'
  | 'released'
  | 'missed'
  | 'scanned'
  | 'relayed'
  | 'catalogued'
  | 'duplicate'
  | 'passed_over'
  | 'failed'
  | 'delivered'
  | 'skipped'
  | 'expired'
  | 'cancelled'
  | 'dead';

/** Counts for metrics. `source` is a role, a tier or a group: never a producer's text, so labels stay bounded. */
export interface Meter {
  count(event: MeterEvent, source: string, reminders: number): void;
  lateness(source: string, latenessMs: number): void;
}
