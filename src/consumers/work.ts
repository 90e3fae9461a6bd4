/** One delivery on its way to an outcome in one group. No I/O: the test kit runs the same rules. */
import { isRipenError, messageOf } from '../core/errors.js';
import type { Delivery, Failure, Outcome } from '../core/model.js';
import { decodePayload, userHeaders } from '../core/payload.js';
import { isExpired } from '../core/reminder.js';
import { describeFailure } from '../core/retry.js';
import type { DeadReason } from '../store/dead-letters.js';
import type { Attempts, Lease } from '../store/pending.js';
import type { DueReminder } from './handlers.js';
import type { Route } from './routes.js';

const FAILURES_KEPT = 100;
const NO_FAILURES: readonly Failure[] = Object.freeze([]);

export interface Work extends Attempts {
  delivery: Delivery;
  /** Unset if another of the group's processes has the handler. */
  route: Route | undefined;
  rerun: number;
  /** Brought by a replay, so its lateness says nothing of how Ripen keeps time. */
  replayed: boolean;
  /** What is to be recorded. While `effect` is set, it assumes that the effect succeeds. */
  outcome: Outcome;
  /** User code that must run in the transaction that records the outcome. */
  effect: 'handle' | 'commit' | undefined;
  /** For `pending`: when to try. */
  runAt: number;
  /** For `dead`. */
  dead: { reason: DeadReason; error: string } | undefined;
  /** Set once it has a pending row that this process has claimed. */
  claimed: Lease | undefined;
  reminder: DueReminder | undefined;
  /** Whether the latest attempt failed, and has yet to be recorded. */
  justFailed: boolean;
  /** What `run` returned. */
  result: unknown;
}

export interface Moment {
  nowMs: number;
  random: () => number;
}

export function newWork(delivery: Delivery, route: Route | undefined, rerun: number): Work {
  return {
    delivery,
    route,
    rerun,
    replayed: false,
    attempts: 0,
    crashes: 0,
    failed: 0,
    failures: NO_FAILURES,
    outcome: 'pending',
    effect: undefined,
    runAt: delivery.dueAt,
    dead: undefined,
    claimed: undefined,
    reminder: undefined,
    justFailed: false,
    result: undefined,
  };
}

export function dueReminder(delivery: Delivery, attempt: number, failures: readonly Failure[]): DueReminder {
  return {
    id: delivery.id,
    kind: delivery.kind,
    payload: decodePayload(delivery.payload, delivery.headers),
    payloadBytes: delivery.payload,
    dueAt: new Date(delivery.dueAt),
    attempt,
    failures,
    tags: delivery.tags,
    headers: userHeaders(delivery.headers),
  };
}

/** Builds the reminder that the next attempt is given. */
export function prepare(work: Work): DueReminder {
  work.reminder = dueReminder(work.delivery, work.attempts + 1, work.failures);
  return work.reminder;
}

/** Puts the schema's output in place of the payload, or says why the payload does not fit. */
export async function applySchema(route: Route, reminder: DueReminder): Promise<string | undefined> {
  const result = await route.handler.schema?.['~standard'].validate(reminder.payload);
  if (!result?.issues) {
    if (result) reminder.payload = result.value;
    return undefined;
  }
  const issues = result.issues.slice(0, 5).map(({ path = [], message }) => {
    const keys = path.map((part) => String(typeof part === 'object' ? part.key : part));
    return `${['payload', ...keys].join('.')}: ${message}`;
  });
  return issues.join('; ');
}

/** Returns whether the prepared reminder may go to its handler. If not, the work has its outcome. */
export async function validate(work: Work, moment: Moment): Promise<boolean> {
  try {
    const misfit = await applySchema(work.route as Route, work.reminder as DueReminder);
    if (misfit !== undefined) bury(work, 'invalid-payload', misfit);
    return misfit === undefined;
  } catch (error) {
    work.attempts++;
    fail(work, error, moment);
    return false;
  }
}

export function conclude(work: Work, outcome: Outcome): void {
  work.outcome = outcome;
  work.effect = undefined;
}

export function bury(work: Work, reason: DeadReason, error: string): void {
  conclude(work, 'dead');
  work.dead = { reason, error };
}

/** Counts an attempt that is to be made in the transaction that records it. */
export function handleInTransaction(work: Work): void {
  work.attempts++;
  work.outcome = 'delivered';
  work.effect = 'handle';
}

/** Turns a failed attempt into a retry, an expiry or a dead letter. */
export function fail(work: Work, error: unknown, { nowMs, random }: Moment): void {
  const { failures: earlier, failed: count } = work;
  const failure = describeFailure(error, work.attempts, nowMs);
  work.failures = [...earlier, failure].slice(-FAILURES_KEPT);
  work.failed++;
  work.justFailed = true;
  work.crashes = 0;
  if (isRipenError(error, 'permanent')) {
    bury(work, 'permanent', failure.message);
    return;
  }
  try {
    const gapMs = work.route?.retry({ error, earlier, count, random });
    if (gapMs === undefined) bury(work, 'retries-exhausted', failure.message);
    else {
      work.runAt = nowMs + gapMs;
      conclude(work, isExpired(work.delivery, work.runAt) ? 'expired' : 'pending');
    }
  } catch (ruleError) {
    bury(work, 'permanent', `the retry function failed (${messageOf(ruleError)}) after: ${failure.message}`);
  }
}
