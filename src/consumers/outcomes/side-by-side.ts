/**
 * Runs one handler's transactions side by side. A transaction makes its calls one after another, and each waits for
 * Postgres, so over a network one transaction manages only a few hundred calls a second.
 *
 * Handlers that lock the same rows in different orders deadlock when their transactions overlap. Those that queue for
 * one row can time out. So after such a **clash** the handler's transactions go **one at a time** for a while, in every
 * process that has met one.
 */
import { chunks, groupBy, joined } from '../../core/lists.js';
import type { Clock } from '../../core/ports.js';
import { atMost } from '../../kafka/connection/waiting.js';
import { Pace } from '../attempts/pace.js';
import { Streak } from '../attempts/streak.js';
import { type Party, SEVERAL } from '../routes.js';
import type { Work } from './work.js';

// The calls of a part take at least this long, so that they outweigh its own statements and its commit.
const PART_MS = { shortest: 50, longest: 500 };
// Calls that overlap share their round trips, so a part has at least so many rounds of them.
const PART_ROUNDS = 4;
const ONE_AT_A_TIME_MS = { first: 30_000, longest: 600_000 };

export interface Limits {
  /** Parts that have not begun after this long are put off. */
  beginMs: number;
  /** Whether the first part waits for its turn however long that takes. */
  canWait: boolean;
  signal: AbortSignal;
}

/** `mayOverlap` says that other parts of the same works may be running beside this one. */
export type CommitPart = (part: readonly Work[], mayOverlap: boolean) => Promise<void>;

export class SideBySide {
  readonly pace = new Pace();
  /** Unset if its calls may never overlap. */
  readonly streak: Streak | undefined;
  #open = 0;
  #onEnd: (() => void)[] = [];
  #oneAtATime = { until: -Infinity, forMs: 0 };

  /** `spare` counts the connections that a client's handlers may take beyond one each. This one leaves `forOthers`. */
  constructor(
    private readonly route: Party,
    private readonly clock: Pick<Clock, 'now'>,
    private readonly spare: { connections: number },
    private readonly forOthers = 0,
  ) {
    if (route.concurrency > 1) this.streak = new Streak();
  }

  get isOneAtATime(): boolean {
    return this.clock.now() < this.#oneAtATime.until;
  }

  /** How many reminders its transactions would get through within the time. */
  room(withinMs: number): number {
    return this.pace.fits(withinMs, this.route.mode === 'transaction' ? this.#usableWidth : 1);
  }

  /** Whether so many are too few to be worth a transaction of their own, and no limit of the handler's forbids sharing one. */
  mayShare(count: number): boolean {
    return this.#width === SEVERAL.concurrency && count <= this.pace.fits(PART_MS.shortest, 1);
  }

  /** Returns for how long it now goes one at a time, or 0 if it did already. That doubles while clashes keep returning. */
  noteClash(): number {
    if (this.isOneAtATime) return 0;
    const { until, forMs: before } = this.#oneAtATime;
    const { first, longest } = ONE_AT_A_TIME_MS;
    const forMs = this.clock.now() < until + before ? Math.min(2 * before, longest) : first;
    this.#oneAtATime = { until: this.clock.now() + forMs, forMs };
    return forMs;
  }

  /** Has `commit` take all the works, in parts. If one fails, the error comes once those that had begun have ended. */
  async commit(works: readonly Work[], commit: CommitPart, limits: Limits): Promise<void> {
    const { beginMs, canWait, signal } = limits;
    const beginBy = this.clock.now() + beginMs;
    const parts = this.#split(works, Math.min(beginMs / 2, PART_MS.longest));
    const mayOverlap = parts.length > 1 && this.#width > 1;
    const running = new Set<Promise<void>>();
    const errors: unknown[] = [];
    const mayBegin = () => this.#open < this.#width && (running.size === 0 || this.spare.connections > this.forOthers);
    for (let isFirst = true; parts.length > 0; isFirst = false) {
      while (isFirst && canWait && !mayBegin()) await this.#nextEnd();
      while (!mayBegin() && this.clock.now() < beginBy) await atMost(beginBy - this.clock.now(), this.#nextEnd());
      if (errors.length > 0) break;
      const isLate = !mayBegin() || (!isFirst && (signal.aborted || this.clock.now() > beginBy));
      const part = joined(parts.splice(0, isLate ? parts.length : 1));
      if (isLate) for (const work of part) if (work.hasEffect) work.putOff();
      if (running.size > 0) this.spare.connections--;
      this.#open++;
      const ended: Promise<void> = commit(part, mayOverlap)
        .catch((error) => void errors.push(error))
        .then(() => {
          running.delete(ended);
          if (running.size > 0) this.spare.connections++;
          this.#open--;
          for (const wake of this.#onEnd.splice(0)) wake();
        });
      running.add(ended);
    }
    await Promise.all(running);
    if (errors.length > 0) throw errors[0];
  }

  get #width(): number {
    return this.isOneAtATime ? 1 : this.route.concurrency;
  }

  get #usableWidth(): number {
    return Math.min(this.#width, 1 + Math.max(this.spare.connections - this.forOthers + this.#open, 0));
  }

  #nextEnd(): Promise<void> {
    return new Promise((resolve) => this.#onEnd.push(resolve));
  }

  /** The works of an id stay in one part and in their order, as the ledger needs, and so do those of an order key. */
  #split(works: readonly Work[], partMs: number): (readonly Work[])[] {
    if (this.route.mode !== 'transaction') return [works];
    const { callMs } = this.pace;
    const atOnce = this.streak?.atOnce ?? 1;
    const even = Math.max(
      works.length / this.#usableWidth,
      PART_MS.shortest / callMs,
      atOnce > 1 ? PART_ROUNDS * atOnce : 1,
    );
    const size = Math.ceil(Math.min(even, partMs / callMs));
    if (size >= works.length || hasChangedKey(works)) return [works];
    const tied = [...groupBy(works, (work) => work.line ?? work.delivery.id).values()];
    return [...chunks(tied, { count: Infinity, bytes: size }, (own) => own.length)].map((part) => part.flat());
  }
}

/** Whether some id is there under two order keys, or with and without one. */
function hasChangedKey(works: readonly Work[]): boolean {
  const lines = new Map(works.map((work) => [work.delivery.id, work.line]));
  return works.some((work) => lines.get(work.delivery.id) !== work.line);
}
