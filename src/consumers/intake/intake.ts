/**
 * Takes records from `ready` into a group's ledger, a slice at a time. Every reminder goes the same way:
 *
 *   ready ──> first attempt, under one deadline ──> ledger row, then offsets
 *                  │ failed, snoozed, slow, limited or ordered
 *                  v
 *               pending ──> the queue's reader
 *                  ^
 *               deferred, if it is over its share or waits on another delivery
 *
 * A transactional handler's attempt is made in the transaction that writes the row, and any other just before it. When
 * a slice ends, all of it is in Postgres.
 */

import { isExpired } from '../../core/flow/reminder.js';
import { groupBy, joined } from '../../core/lists.js';
import type { Delivery, Header, Lane } from '../../core/model.js';
import { TARGET_HEADER } from '../../core/names.js';
import type { InRecord, TopicPartition } from '../../kafka/types.js';
import { keepTrying } from '../../runtime/loops.js';
import { decoded, reportDead, unreadableLetter } from '../../runtime/reading.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import type { LostTime } from '../../store/recovery/services.js';
import { Unreadable } from '../../wire/types.js';
import { endErased } from '../attempts/checks.js';
import type { ConsumerContext } from '../context.js';
import { DEADLINE_MS } from '../outcomes/commit.js';
import { LedgerWriter } from '../outcomes/ledger-writer.js';
import { AFTER_SETBACK, type Origin, Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import { type Makers, recordPart } from './makers.js';

export class Arrived<From extends TopicPartition = TopicPartition> {
  constructor(
    readonly from: From,
    readonly record: InRecord,
    /** A process has died on reading from here, so its attempt must be counted. */
    readonly suspect = false,
    /** The group had read it before its database went back. */
    readonly isReread = false,
  ) {}
}

/** A replay takes only `kind`, if given, and runs effects again if `rerun` is its number and not 0. */
export interface Replay extends Pick<Origin, 'replayNo' | 'rerun'> {
  kind: string | null;
  /** It brings only what was recorded as delivered in this time, for a service's database that has lost it. */
  restores: LostTime | null;
}

// However slow one kind is, the lane must get past it at a good rate. So a slice has a least size where others wait.
const SLICE = { least: 500, most: 2500, bytes: 8 << 20 };
const PARTS_APART = 8;
const namesTarget = ({ name }: Header): boolean => name === TARGET_HEADER;
const SUSPECTED = { attempts: 0, crashes: 1, failed: 0, failures: [] };

export class Intake {
  readonly #writer: LedgerWriter;
  #sliceSize = SLICE.least;

  constructor(
    private readonly context: ConsumerContext,
    private readonly makers: Makers,
    private readonly lane: Lane,
    private readonly replay?: Replay,
  ) {
    this.#writer = new LedgerWriter(context, replay !== undefined, replay?.restores);
  }

  /** Takes a slice of `arrived` from index `start`, and returns the index after it. */
  async takeSlice(arrived: readonly Arrived[], start: number): Promise<number> {
    const { clock, group } = this.context;
    const startedAt = clock.now();
    let end = start;
    for (let bytes = 0; end < arrived.length && end - start < this.#sliceSize && bytes < SLICE.bytes; end++) {
      bytes += arrived[end]?.record.value?.length ?? 0;
    }
    const works = await this.#read(arrived.slice(start, end));
    // Rolling a transaction back wastes its work, which is worth it only for the sake of another kind.
    const { deadlineMs, least } = group.hasOneTransactionalKind
      ? { deadlineMs: DEADLINE_MS.long, least: 1 }
      : { deadlineMs: DEADLINE_MS.short, least: SLICE.least };
    const parts = this.#inCompanies(this.#byAttempt(works, deadlineMs, least));
    const taken = parts.map(([mode, works]) => {
      const part = { mode, works, writer: this.#writer, deadlineMs };
      return mode ? this.makers.make(this.context, part) : recordPart(this.context, part);
    });
    await Promise.allSettled(taken);
    await Promise.all(taken);
    const done = works.reduce((count, work) => count - Number(work.wasPutOff), end - start);
    this.#resize(done, clock.now() - startedAt, deadlineMs, least);
    return end;
  }

  /** Aims at slices whose attempts have all begun well before the deadline. */
  #resize(done: number, tookMs: number, deadlineMs: number, least: number): void {
    const targetMs = 0.45 * deadlineMs;
    const fits = Math.ceil((done * targetMs) / Math.max(tookMs, 1));
    const size = tookMs > targetMs ? fits : Math.max(this.#sliceSize, Math.min(fits, done * 4));
    this.#sliceSize = Math.min(Math.max(size, least), SLICE.most);
  }

  /** The works by the handler that makes their first attempt now. Those under no handler go to the queue. */
  #byAttempt(works: readonly Work[], deadlineMs: number, least: number): Map<Route | undefined, Work[]> {
    const { context, makers } = this;
    const { group } = context;
    const quick = new Set<Route | undefined>();
    for (const [route, own] of groupBy(works, (work) => work.route)) {
      if (!route || group.isTryingSuspect || route.rate) continue;
      const isQuick = makers.wouldBegin(context, route, Math.min(own.length, least), deadlineMs / 2);
      if (isQuick || group.settings.targets) quick.add(route);
    }
    // An order key's turn can be taken here only where one transaction follows another. A replay overlaps the lane.
    const keepsOrder = (work: Work) => work.line === null || (work.route?.mode !== 'run' && !this.replay);
    const routeOf = (work: Work) =>
      quick.has(work.route) && work.crashes === 0 && keepsOrder(work) && !group.isPaused(work.delivery.kind)
        ? work.route
        : undefined;
    const parts = groupBy(works, routeOf);
    if (parts.size < 2) return parts;
    // The parts are written side by side, but the ledger must get the works of an id or an order key in their order.
    const byId = new Map<string, Route | undefined>();
    for (const work of works) {
      const { id } = work.delivery;
      const route = work.line === null ? routeOf(work) : undefined;
      byId.set(id, byId.has(id) && byId.get(id) !== route ? undefined : route);
    }
    return groupBy(works, (work) => byId.get(work.delivery.id));
  }

  /**
   * Each part costs a transaction and a few reads. So where there are many handlers, the small parts are joined: those
   * that make calls before the transaction into one, and those that make them inside it into another.
   */
  #inCompanies(parts: Map<Route | undefined, Work[]>): [Route['mode'] | undefined, Work[]][] {
    const all = [...parts];
    const companyOf = ([route, own]: (typeof all)[number]) => {
      if (!route || parts.size <= PARTS_APART) return route;
      if (route.mode === 'run') return route.handler.commit ? route : 'before';
      return this.context.group.sideBySide(route).mayShare(own.length) ? 'inside' : route;
    };
    return [...groupBy(all, companyOf).values()].map((some) => [
      some[0]?.[0]?.mode,
      joined(some.map(([, own]) => own)),
    ]);
  }

  /** The slice's reminders that are this group's. A record that cannot be decoded becomes a dead letter here. */
  async #read(slice: readonly Arrived[]): Promise<Work[]> {
    const { context, replay } = this;
    const { clock, db, group, names, wire } = context;
    const { groupNo, name, targets } = group.settings;
    const ours = slice.filter(({ record }) => record.headers.some(namesTarget) === Boolean(targets));
    const values = ours.map(({ record }) => (record.unreadable ? null : record.value));
    const deliveries = await decoded(context, names.ready(this.lane), () => wire.decodeDeliveries(values));
    const nowMs = clock.now();
    const works: Work[] = [];
    const dead: DeadLetter[] = [];
    for (let index = 0; index < ours.length; index++) {
      const delivery = deliveries[index] as Delivery | Unreadable;
      const { from, record, suspect, isReread } = ours[index] as Arrived;
      if (delivery instanceof Unreadable) {
        const letter = unreadableLetter('consumer', from, record, record.unreadable ?? delivery.reason);
        dead.push({ ...letter, groupNo, source: `group/${groupNo}/${letter.source}` });
      } else if (group.handles(delivery.kind) && (replay?.kind ?? delivery.kind) === delivery.kind) {
        const history = suspect ? SUSPECTED : undefined;
        const route = group.routeFor(delivery.kind);
        const isInDoubt = isReread && (route?.mode ?? 'run') === 'run' && group.isAfterLongGap;
        const replayNo = isInDoubt ? AFTER_SETBACK.reread : replay?.replayNo;
        const work = new Work(delivery, route, {
          rerun: replay?.rerun,
          replayNo,
          releasedMs: record.timestamp,
          history,
        });
        if (!work.isRestored && isExpired(delivery, nowMs)) work.end('expired');
        works.push(work);
      } else if (!replay) group.tally('passed_over', delivery.kind);
    }
    const write = () => db.transaction((tx) => addDeadLetters(tx, dead));
    if (dead.length > 0) await keepTrying(context, 'write dead letters', write);
    reportDead(context, name, dead);
    // User code gets these before the ledger's transaction, which asks about all.
    const exposed = works.filter(({ route }) => route?.mode === 'run' || route?.handler.schema || route?.turns);
    await keepTrying(context, 'read the erasures', () => endErased(db, exposed));
    return works;
  }
}
