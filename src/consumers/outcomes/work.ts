/**
 * One delivery on its way to an outcome in one group. No I/O: the test kit runs the same rules.
 *
 *   waiting ── handleInTransaction ──▶ handling ───────────────▶ recorded as delivered, if its transaction commits
 *      │                                                    ▲
 *      ├───── beginRun ──▶ running ── finishRun ──▶ committing (or ended, if the handler has no `commit`)
 *      │
 *      └───── end, giveUp ──▶ ended, dead
 *
 * From any state, `fail` leads back to waiting, or to ended or dead when there is to be no retry. `putOff` leads from
 * handling or running back to waiting, and so does a `fail` with a snooze, from any state. It leads from committing to
 * returned, which keeps the result until `resume`.
 */
import { isRipenError, messageOf } from '../../core/errors.js';
import type { Marks } from '../../core/flow/marks.js';
import { lineOf } from '../../core/flow/order.js';
import { isExpired, waitsSince } from '../../core/flow/reminder.js';
import { copyFailures, describeFailure } from '../../core/flow/retry.js';
import { type SnoozeError, snoozeEndsAt } from '../../core/flow/snooze.js';
import type { Delivery, Failure, Outcome, QueueLane } from '../../core/model.js';
import type { DeadReason } from '../../store/delivery/dead-letters.js';
import type { Attempts, Lease, NewPending } from '../../store/delivery/pending.js';
import type { Route } from '../routes.js';

const FAILURES_KEPT = 100;
const NO_ATTEMPTS: Attempts = { attempts: 0, crashes: 0, failed: 0, failures: [] };

type Ending = Exclude<Outcome, 'pending' | 'dead'>;

export type WorkState =
  /** For a first attempt, a retry or a rate's slot. */
  | { is: 'waiting' }
  /** `run` has been called. */
  | { is: 'running' }
  /** Its transactional handler is to run in the transaction that records it. */
  | { is: 'handling' }
  /** `run` has returned, and `commit` is to run in the transaction that records it. */
  | { is: 'committing'; result: unknown }
  /** `run` has returned, and `commit` is left for a later transaction. */
  | { is: 'returned'; result: unknown }
  | { is: 'ended'; outcome: Ending }
  | { is: 'dead'; reason: DeadReason; error: string };

/** What is stored of a work, in the ledger and in `pending`. */
export interface WorkRow extends NewPending {
  outcome: Outcome;
}

export interface Origin {
  /** The number of the replay that runs its effect again, or 0. */
  rerun?: number | undefined;
  /** The replay that brought it. Its lateness then says nothing of how Ripen keeps time. */
  replayNo?: number | null | undefined;
  /** When it reached `ready`. */
  releasedMs?: number;
  /** Its earlier attempts. */
  history?: Attempts | undefined;
  lease?: Lease | undefined;
  key?: string | null;
}

/**
 * What stands for a replay's number where a delivery is made again after a database went back. `reread`: its ledger row
 * was lost in a long gap. `restored`: its effect was lost in a service's database, so it is past cancelling and expiry.
 */
export const AFTER_SETBACK = { reread: -1, restored: -2 };

export interface Moment {
  nowMs: number;
  random: () => number;
}

const WAITING: WorkState = { is: 'waiting' };
const HANDLING: WorkState = { is: 'handling' };

export const isWaiting = (work: Work): boolean => work.state.is === 'waiting';

export class Work {
  /** A restored delivery takes that of its ledger row, and so its idempotency key. */
  rerun: number;
  readonly replayNo: number | null;
  readonly releasedMs: number;
  /** This process's hold on its pending row. A first attempt gets one only if it outlasts its deadline. */
  lease: Lease | undefined;
  /** The line in which it waits for its turn, if it has an order key. */
  readonly line: string | null;
  #state = WAITING;
  #history: Attempts;
  #attempts: number;
  #runAt: number;
  #newFailure: Failure | undefined;
  #key: string | null;
  #wasPutOff = false;

  /** `route` is unset if only another of the group's processes has the handler. */
  constructor(
    readonly delivery: Delivery,
    readonly route: Route | undefined,
    origin: Origin = {},
  ) {
    this.rerun = origin.rerun ?? 0;
    this.replayNo = origin.replayNo ?? null;
    this.releasedMs = origin.releasedMs ?? delivery.dueAt;
    this.lease = origin.lease;
    this.line = lineOf(delivery);
    this.#key = origin.key ?? null;
    this.#history = origin.history ?? NO_ATTEMPTS;
    this.#attempts = this.#history.attempts;
    this.#runAt = delivery.dueAt;
  }

  get state(): WorkState {
    return this.#state;
  }

  /** What is to be recorded. Where user code has yet to run in the transaction, this assumes that it succeeds. */
  get outcome(): Outcome {
    const state = this.#state;
    if (state.is === 'ended') return state.outcome;
    if (state.is === 'dead') return 'dead';
    return this.hasEffect ? 'delivered' : 'pending';
  }

  /** Whether user code must run in the transaction that records the outcome. */
  get hasEffect(): boolean {
    return this.#state.is === 'handling' || this.#state.is === 'committing';
  }

  /** Whether its attempt has begun and is not over, so that its pending row must be leased. */
  get isUnderWay(): boolean {
    return this.#state.is === 'running' || this.#state.is === 'returned';
  }

  /** Whether it has ended with no attempt made. */
  get isVoid(): boolean {
    return this.#state.is === 'ended' && this.#attempts === 0;
  }

  get isRestored(): boolean {
    return this.replayNo === AFTER_SETBACK.restored;
  }

  get lane(): QueueLane {
    return this.replayNo === null ? this.delivery.lane : 'replay';
  }

  /** Since when the group has owed it. Null for what a replay brings. */
  get sinceMs(): number | null {
    return this.replayNo === null ? waitsSince(this.delivery) : null;
  }

  /** Attempts begun. */
  get attempts(): number {
    return this.#attempts;
  }

  /** Leases in a row that ran out. */
  get crashes(): number {
    return this.#history.crashes;
  }

  get failures(): readonly Failure[] {
    return this.#history.failures;
  }

  /** The failure that this process saw, which is recorded with the outcome. */
  get newFailure(): Failure | undefined {
    return this.#newFailure;
  }

  /** While it is waiting: when to try. */
  get runAt(): number {
    return this.#runAt;
  }

  /** The key under which it takes its turn, once that is known. */
  get key(): string | null {
    return this.#key;
  }

  /** Whether it waits for a first attempt, with nothing in its past. */
  get isUntried(): boolean {
    return this.#state.is === 'waiting' && this.#attempts === 0 && this.#history.crashes === 0 && !this.wasSnoozed;
  }

  get wasPutOff(): boolean {
    return this.#wasPutOff;
  }

  get wasSnoozed(): boolean {
    return this.#history.snoozedUntil != null;
  }

  get row(): WorkRow {
    const { delivery, lane, outcome, attempts, runAt, rerun, replayNo, releasedMs, sinceMs, key, line } = this;
    const { crashes, failed, failures, snoozedUntil } = this.#history;
    return {
      delivery,
      lane,
      outcome,
      attempts,
      crashes,
      failed,
      failures,
      snoozedUntil,
      runAt,
      rerun,
      replayNo,
      releasedMs,
      sinceMs,
      key,
      line,
    };
  }

  /** Ends it if it is cancelled or too late, and returns whether it is still waiting. */
  review(marks: Marks, nowMs: number): boolean {
    if (this.isRestored) return true;
    if (marks.stopsAttempts(this.delivery)) this.end('cancelled');
    else if (isExpired(this.delivery, nowMs)) this.end('expired');
    return this.#state.is === 'waiting';
  }

  waitUntil(runAt: number): void {
    this.#state = WAITING;
    this.#runAt = runAt;
  }

  handleInTransaction(): void {
    this.#attempts++;
    this.#state = HANDLING;
  }

  /** Takes back an attempt that there was no time for. What `run` has returned is kept. */
  putOff(): void {
    this.#wasPutOff = true;
    if (this.#state.is === 'committing') this.#state = { is: 'returned', result: this.#state.result };
    else {
      this.#attempts--;
      this.#state = WAITING;
    }
  }

  resume(): void {
    if (this.#state.is === 'returned') this.finishRun(this.#state.result);
  }

  takeTurnAs(key: string): void {
    this.#key = key;
  }

  beginRun(): void {
    this.#attempts++;
    this.#state = { is: 'running' };
  }

  finishRun(result: unknown): void {
    const hasCommit = this.route?.mode === 'run' && this.route.handler.commit !== undefined;
    this.#state = hasCommit ? { is: 'committing', result } : { is: 'ended', outcome: 'delivered' };
  }

  end(outcome: Ending): void {
    this.#state = { is: 'ended', outcome };
  }

  /** Ends it before its handler is called. */
  cancel(): void {
    if (this.#state.is === 'handling') this.#attempts--;
    this.end('cancelled');
  }

  /** Ends it as an earlier attempt did, whose effect committed in a service's database and was never recorded. */
  recover(outcome: Ending): void {
    this.#attempts = Math.max(this.#attempts, 1);
    this.#newFailure = undefined;
    this.end(outcome);
  }

  /** Makes it a dead letter. */
  giveUp(reason: DeadReason, error: string): void {
    this.#state = { is: 'dead', reason, error };
  }

  /** Makes it the dead letter of attempts that a consumer outside Ripen has made, and of which it told the last. */
  giveUpAfter(attempts: number, error: string, atMs: number): void {
    const failure = describeFailure(error, attempts, atMs);
    this.#attempts = attempts;
    this.#history = { attempts, crashes: 0, failed: attempts, failures: [failure] };
    this.giveUp('retries-exhausted', error);
  }

  /** Leads to a retry, an expiry or a dead letter. A failure before the handler, as of its schema, is an attempt too. */
  fail(error: unknown, { nowMs, random }: Moment): void {
    if (isRipenError(error, 'snooze')) {
      this.#snooze(snoozeEndsAt(error as SnoozeError, nowMs));
      return;
    }
    if (this.#state.is === 'waiting') this.#attempts++;
    const { failures: earlier, failed: count } = this.#history;
    const failure = describeFailure(error, this.#attempts, nowMs);
    const failures = [...earlier, failure].slice(-FAILURES_KEPT);
    this.#history = { ...this.#history, attempts: this.#attempts, crashes: 0, failed: count + 1, failures };
    this.#newFailure = failure;
    if (isRipenError(error, 'permanent')) {
      this.giveUp('permanent', failure.message);
      return;
    }
    try {
      const gapMs = this.route?.retry({ error, earlier: copyFailures(earlier), count, random });
      if (gapMs === undefined) this.giveUp('retries-exhausted', failure.message);
      else if (isExpired(this.delivery, nowMs + gapMs)) this.end('expired');
      else this.waitUntil(nowMs + gapMs);
    } catch (ruleError) {
      this.giveUp('permanent', `the retry function failed (${messageOf(ruleError)}) after: ${failure.message}`);
    }
  }

  /** Takes back the attempt. */
  #snooze(untilMs: number): void {
    if (this.#state.is !== 'waiting') this.#attempts--;
    this.#history = { ...this.#history, crashes: 0, snoozedUntil: untilMs };
    if (isExpired(this.delivery, untilMs)) this.end('expired');
    else this.waitUntil(untilMs);
  }
}
