/**
 * The one reader of a group's `pending` rows, for handlers, pull and targets alike. It leases what is due. Lanes go in
 * their order, and the kinds of a lane and the keys of a kind take turns.
 */
import { BoundedMemo } from '../../core/bounded-memo.js';
import { QUEUE_LANES } from '../../core/model.js';
import type { Runtime } from '../../runtime/context.js';
import { lineageOf } from '../../runtime/lineage.js';
import { leaseEnd, newLease } from '../../store/delivery/pending.js';
import {
  type Head,
  type LeaseOptions,
  leaseInTurns,
  leaseSuspect,
  leaseUnkeyed,
  leaseWithin,
  type PendingRow,
  pendingHeads,
} from '../../store/delivery/queue.js';
import type { ConsumerContext } from '../context.js';
import type { Route, Turns } from '../routes.js';

const LOOK_AGAIN_MS = 100;
const UNKEYED = { limit: 500, everyMs: 1000 };

export interface Wanted {
  /** How many of the kind's rows to lease, if any are due. */
  room(route: Route, kind: string): number;
  /** No further row is leased once the bodies have reached this. */
  bytes: number;
  leaseMs: number;
  takesSuspect: boolean;
}

/** Rows of one kind. */
export interface Leased {
  route: Route;
  rows: PendingRow[];
  /** It is one row, under which processes keep dying. It comes alone, so that no other is blamed with it. */
  isSuspect: boolean;
}

export class Queue {
  /** When Postgres last failed to answer about a lease. */
  troubleAt = -Infinity;
  /** The soonest row of each lane and kind, as last heard of. Those that were served last come last. */
  readonly #heads = new Map<string, Head>();
  readonly #keyPlaces = new BoundedMemo<string, { after: string; unkeyedAt: number }>(10_000);
  #look = { nextAt: -Infinity, done: Promise.resolve() };
  #server: unknown;
  #maySuspect = false;
  #scannedAt = 0;
  #isRung = false;
  /** Longest asleep first. */
  readonly #sleepers = new Set<AbortController>();

  /** Rows that other processes write are found by a look every `lookEveryMs`. */
  constructor(
    private readonly context: Runtime & Pick<ConsumerContext, 'group'>,
    private readonly lookEveryMs: number,
  ) {}

  note(head: Head): void {
    const name = `${head.lane} ${head.kind}`;
    const known = this.#heads.get(name)?.runAt ?? Infinity;
    // Always a new object, by which a lease that found nothing knows that it may have been too soon.
    this.#heads.set(name, { ...head, runAt: Math.min(head.runAt, known) });
    if (head.runAt < known) this.ring();
  }

  /** Wakes one sleeper, which wakes the next if it leaves anything. */
  ring(): void {
    this.#isRung = true;
    this.#sleepers.values().next().value?.abort('rung');
  }

  /** Call when `lease` has found nothing. Resolves when it is worth asking again, or at `latestAt`. */
  async sleep(signal: AbortSignal, latestAt = Infinity): Promise<void> {
    const { clock } = this.context;
    if (this.#isRung || signal.aborted) return;
    let wakeAt = Math.min(latestAt, this.#look.nextAt, clock.now() + this.lookEveryMs);
    for (const { runAt } of this.#heads.values()) if (runAt > this.#scannedAt) wakeAt = Math.min(wakeAt, runAt);
    const sleeper = new AbortController();
    const wake = () => sleeper.abort('stopped');
    this.#sleepers.add(sleeper);
    signal.addEventListener('abort', wake);
    await clock.sleep(wakeAt - clock.now(), sleeper.signal);
    signal.removeEventListener('abort', wake);
    this.#sleepers.delete(sleeper);
  }

  /** Leases rows of the next kind that has any due and is wanted. Rejects if Postgres does not answer. */
  async lease(wanted: Wanted): Promise<Leased | undefined> {
    try {
      return await this.#lease(wanted);
    } catch (error) {
      this.troubleAt = this.context.clock.now();
      this.#look.nextAt = -Infinity;
      throw error;
    }
  }

  async #lease({ room, bytes, leaseMs, takesSuspect }: Wanted): Promise<Leased | undefined> {
    const { clock, db, group, random } = this.context;
    // A database that has gone back holds rows that have been attempted since. The group's state then says so.
    const server = await lineageOf(this.context).current();
    if (server !== this.#server) await group.refresh();
    this.#server = server;
    await this.#lookIfStale();
    this.#isRung = false;
    this.#scannedAt = clock.now();
    // After an outage every lease has run out. Their holders get a lease's time to renew them.
    const nowMs = Math.floor(clock.now());
    const expiredMs = nowMs - this.troubleAt > leaseMs ? nowMs : -1;
    const options = {
      groupNo: group.settings.groupNo,
      lease: newLease(random),
      untilMs: leaseEnd(clock, leaseMs),
      expiredMs,
    };
    const due = [...this.#heads]
      .filter(([, { kind, runAt }]) => runAt <= this.#scannedAt && group.routeFor(kind) && !group.isPaused(kind))
      .sort(([, a], [, b]) => QUEUE_LANES.indexOf(a.lane) - QUEUE_LANES.indexOf(b.lane));
    if (takesSuspect && this.#maySuspect && due.length > 0) {
      this.#maySuspect = false;
      const rows = await leaseSuspect(
        db,
        options,
        due.map(([, { kind }]) => kind),
      );
      this.#maySuspect ||= rows.length > 0;
      if (rows[0]) return { route: group.routeFor(rows[0].kind) as Route, rows, isSuspect: true };
    }
    for (const [name, head] of due) {
      const route = group.routeFor(head.kind) as Route;
      const limit = room(route, head.kind);
      if (limit <= 0) continue;
      const rows = await (route.turns
        ? this.#leaseInTurns(options, head, limit, route.turns)
        : leaseWithin(db, options, head, { rows: limit, bytes }));
      // To the back of the turn, or forgotten until the next look says when the kind is due again.
      if (this.#heads.get(name) === head) this.#heads.delete(name);
      if (rows.length === 0) this.#look.nextAt = Math.min(this.#look.nextAt, clock.now() + LOOK_AGAIN_MS);
      else {
        this.note(head);
        return { route, rows, isSuspect: false };
      }
    }
    return undefined;
  }

  /** However many ask, they share one look at the table. */
  #lookIfStale(): Promise<void> {
    const { clock, db, group } = this.context;
    const look = async () => {
      const heads = await pendingHeads(db, group.settings.groupNo);
      if (heads.length > 0) await group.refresh();
      for (const head of heads) this.note(head);
      this.#maySuspect = true;
    };
    const leftMs = this.#look.nextAt - clock.now();
    if (leftMs <= 0 || leftMs > this.lookEveryMs) this.#look = { nextAt: clock.now() + this.lookEveryMs, done: look() };
    return this.#look.done;
  }

  /**
   * Goes round the keys, so that one with a million due is served no more often than one with one. Rows that have no key
   * yet may come instead, and more of them than `limit`: they are given one, and not attempted.
   */
  async #leaseInTurns(options: LeaseOptions, head: Head, limit: number, { prefix, perKey }: Turns) {
    const { db } = this.context;
    const name = `${head.lane} ${head.kind}`;
    const place = this.#keyPlaces.get(name) ?? this.#keyPlaces.keep(name, { after: '', unkeyedAt: 0 });
    if (performance.now() >= place.unkeyedAt) {
      const unkeyed = await leaseUnkeyed(db, options, head, UNKEYED.limit, prefix);
      place.unkeyedAt = performance.now() + (unkeyed.length < UNKEYED.limit ? UNKEYED.everyMs : UNKEYED.everyMs / 10);
      if (unkeyed.length > 0) return unkeyed;
    }
    const lease = (after: string) => leaseInTurns(db, options, head, limit, { prefix, perKey, after });
    let rows = await lease(place.after);
    if (rows.length === 0 && place.after) rows = await lease('');
    // With fewer keys than rows wanted, the walk came to the last key. Postgres sorts keys by their bytes.
    const keys = [...new Set(rows.map(({ key }) => key ?? ''))].map((key) => Buffer.from(key)).sort(Buffer.compare);
    place.after = keys.length < limit ? '' : String(keys.at(-1));
    return rows;
  }
}
