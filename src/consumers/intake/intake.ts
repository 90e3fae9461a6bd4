/**
 * Takes records from `ready` into a group's ledger, a slice at a time. A reminder goes one of four ways:
 *
 * - A transactional handler runs at once, in the transaction that writes the ledger row.
 * - A reminder for a target topic is sent at once, just before its ledger row is written.
 * - Any other reminder gets a pending row with its ledger row, and the dispatcher makes the attempt. If that has room
 *   for it, the row is leased as it is written.
 * - If its kind or key has its share of pending rows, it is set aside in the backlog, and has no ledger row yet.
 */

import { RipenError } from '../../core/errors.js';
import { orderKeyOf } from '../../core/flow/order.js';
import { isExpired } from '../../core/flow/reminder.js';
import { groupBy } from '../../core/lists.js';
import type { Delivery, Lane } from '../../core/model.js';
import { TARGET_HEADER } from '../../core/names.js';
import type { InRecord, TopicPartition } from '../../kafka/types.js';
import { keepTrying } from '../../runtime/loops.js';
import { decoded, reportDead, unreadableLetter } from '../../runtime/reading.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { SUSPECT_CRASHES } from '../../store/delivery/pending.js';
import { erasedAmong } from '../../store/flow/erasures.js';
import { Unreadable } from '../../wire/types.js';
import { checkPayload } from '../attempts/due-reminder.js';
import { tryKeys } from '../attempts/keys.js';
import type { ConsumerContext } from '../context.js';
import { commitOutcomes, PATIENCE_MS } from '../outcomes/commit.js';
import { isFirstGeneration, LedgerWriter } from '../outcomes/ledger-writer.js';
import { Work } from '../outcomes/work.js';
import type { Route, Turns } from '../routes.js';
import type { Background } from './background.js';
import type { Backlog } from './backlog.js';
import { type Bursts, withoutBursts } from './bursts.js';
import { needsRoom, type Shares } from './shares.js';
import type { SlowHandlers } from './slow-handlers.js';

export interface Arrived {
  from: TopicPartition;
  record: InRecord;
  /** Processes have died on reading from here, so its handler must not run among others. */
  suspect: boolean;
}

interface Shared {
  background: Background;
  bursts: Bursts;
  slow: SlowHandlers;
}

export type Source =
  /** `shared` is unset where there is only one kind, and so nobody whom a slow handler or a burst could hold up. */
  | { is: 'live'; backlog: Backlog; shared: Shared | undefined }
  /**
   * A replay takes only `kind`, if given, and runs effects again if `rerun` is its number and not 0. It holds back
   * nobody by waiting for room, so it sets nothing aside.
   */
  | { is: 'replay'; shares: Shares; kind: string | null; rerun: number };

export interface Taken {
  /** The index after the slice. */
  end: number;
  /** Resolves when all of the slice is in Postgres, and its offsets may be committed. */
  stored: Promise<unknown>;
}

const SLICE = { first: 100, most: 2500, bytes: 8 << 20 };
// Short enough that handlers' row locks are soon let go, long enough to spread the cost of a commit.
const ALONE = { targetMs: 400, least: 1 };
// The slice of a `transaction` handler is committed in parts, which are kept short instead.
const IN_PARTS = { targetMs: 2000, least: 1 };
// However slow one kind is, the lane must get past it at a good rate.
const SHARED = { targetMs: 250, least: 500 };
const SUSPECTED = { attempts: 0, crashes: SUSPECT_CRASHES, failed: 0, failures: [] };
const POLL_MS = 200;

export class Intake {
  readonly #writer: LedgerWriter;
  readonly #shared: Shared | undefined;
  /** The group's only handler, if this reads its lane and not a replay. */
  readonly #only: Route | undefined;
  #sliceSize: number;

  constructor(
    private readonly context: ConsumerContext,
    private readonly lane: Lane,
    private readonly source: Source,
  ) {
    this.#writer = new LedgerWriter(context, source.is === 'replay');
    this.#shared = source.is === 'live' ? source.shared : undefined;
    this.#only = source.is === 'live' ? context.group.settings.routes.only : undefined;
    this.#sliceSize = this.#shared ? SHARED.least : SLICE.first;
  }

  /** Takes a slice of `arrived`, from index `start`. Waits first while the group is paused, unless told to stop. */
  async takeSlice(arrived: readonly Arrived[], start: number): Promise<Taken> {
    const { clock, signal, taker } = this.context;
    await this.#waitWhilePaused();
    const pace = this.#only && (await taker?.paceOf(this.#only, this.lane));
    const size = Math.min(this.#sliceSize, pace ?? Infinity);
    if (signal.aborted) return { end: start, stored: Promise.resolve() };
    const startedAt = clock.now();
    let end = start;
    for (let bytes = 0; end < arrived.length && end - start < size && bytes < SLICE.bytes; end++) {
      bytes += arrived[end]?.record.value?.length ?? 0;
    }
    const works = await this.#plan(arrived.slice(start, end), startedAt);
    const releasedMs = arrived[start]?.record.timestamp ?? startedAt;
    const store = (some: readonly Work[]) => this.#findKeys(some).then(() => this.#store(some, releasedMs));
    const burst = await this.#shared?.bursts.takeFrom(works, async (some) => (await store(some)).stored);
    await this.#shared?.background.untilReplacedAreStored(works);
    const own = await store(burst?.rest ?? works);
    const stored = Promise.all([own.stored, burst?.stored]);
    const putOff = works.reduce((count, work) => count + Number(work.wasPutOff), 0);
    this.#resize(end - start - putOff, clock.now() - startedAt);
    return { end, stored };
  }

  #resize(done: number, tookMs: number): void {
    const { targetMs, least } = this.#shared ? SHARED : this.#only?.mode === 'transaction' ? IN_PARTS : ALONE;
    const fits = Math.ceil((done * targetMs) / Math.max(tookMs, 1));
    if (tookMs > targetMs) this.#sliceSize = Math.max(fits, least);
    else this.#sliceSize = Math.min(Math.max(this.#sliceSize, Math.min(fits, done * 4)), SLICE.most);
  }

  async #waitWhilePaused(): Promise<void> {
    const { clock, group, signal } = this.context;
    while (!signal.aborted) {
      if (!group.isFresh()) await keepTrying(this.context, 'read the group', () => group.refresh());
      if (!group.paused) return;
      await clock.sleep(POLL_MS, signal);
    }
  }

  /** Decides what each record's first ledger row says. */
  async #plan(slice: readonly Arrived[], nowMs: number): Promise<Work[]> {
    const { group } = this.context;
    const replay = this.source.is === 'replay' ? this.source : undefined;
    const works: Work[] = [];
    const keyed: Work[] = [];
    const checks: Promise<unknown>[] = [];
    const deliveries = await this.#decode(slice);
    const erased = await this.#erasedAmong(deliveries);
    for (const [index, delivery] of deliveries.entries()) {
      if (!delivery || (replay?.kind ?? delivery.kind) !== delivery.kind) continue;
      const route = group.routeFor(delivery.kind);
      if (!route && !group.handles(delivery.kind)) {
        if (!replay) group.tally('passed_over', delivery.kind);
        continue;
      }
      const isLate = isExpired(delivery, nowMs);
      const isInline = route && route.mode !== 'run' && !route.rate && !group.isPaused(delivery.kind);
      // A key's turn can be taken here only where one transaction follows another. Slow handlers and replays overlap.
      const waitsInLine = (replay || this.#shared) && orderKeyOf(delivery) !== null;
      const isSuspect = isInline && slice[index]?.suspect;
      const work = new Work(delivery, route, {
        // A rerun leaves the first outcome of what is now too late as it is.
        rerun: isLate ? 0 : replay?.rerun,
        replayed: replay !== undefined,
        history: isSuspect ? SUSPECTED : undefined,
      });
      works.push(work);
      if (erased.has(delivery)) work.end('cancelled');
      else if (isLate) work.end('expired');
      else if (route?.turns) keyed.push(work);
      else if (!isInline || waitsInLine || isSuspect || this.#shared?.slow.isSetAside(route)) continue;
      else if (!route.handler.schema) work.handleInTransaction();
      else checks.push(this.#check(route, work));
    }
    await group.settings.firstSends?.make(keyed, {
      marks: group.marks,
      isPaused: (kind) => group.isPaused(kind),
      newAmong: (some) => this.#writer.newAmong(some),
    });
    await Promise.all(checks);
    return works;
  }

  async #findKeys(works: readonly Work[]): Promise<void> {
    const keyed = works.filter((work) => work.route?.turns && work.state.is === 'waiting');
    const byRoute = [...groupBy(keyed, (work) => work.route as Route)];
    await Promise.all(byRoute.map(([route, own]) => tryKeys(this.context, route, route.turns as Turns, own)));
  }

  /** Of those that a schema, a key function or a target would get before the ledger's transaction, which asks for all. */
  #erasedAmong(deliveries: readonly (Delivery | undefined)[]): Promise<Set<Delivery>> {
    const { db, group } = this.context;
    const exposed = deliveries.filter((delivery): delivery is Delivery => {
      const route = delivery && group.routeFor(delivery.kind);
      return Boolean(route?.handler.schema ?? route?.turns);
    });
    return keepTrying(this.context, 'read the erasures', () => erasedAmong(db, exposed));
  }

  /** A schema that is slow to answer is asked again by the dispatcher, where nobody waits for it. */
  async #check(route: Route, work: Work): Promise<void> {
    if (await checkPayload(this.context, route, work, this.#shared && PATIENCE_MS)) work.handleInTransaction();
  }

  async #store(works: readonly Work[], releasedMs: number): Promise<{ stored: Promise<unknown> }> {
    const { clock, signal } = this.context;
    const { source, lane } = this;
    const shares = source.is === 'live' ? source.backlog.shares[lane] : source.shares;
    const all = works.filter(needsRoom);
    const { wanting, burst } = this.#shared ? withoutBursts(all) : { wanting: all, burst: [] };
    const { settle, ...admission } = await shares.admitWorks(wanting);
    const refused = admission.refused.concat(burst);
    const left = new Set(refused);
    let stored: Promise<unknown>;
    try {
      ({ stored } = await this.#commit(left.size > 0 ? works.filter((work) => !left.has(work)) : works));
    } finally {
      settle();
    }
    // Only now, or a draw from the backlog would count the key's rows before they were there, and let these in too.
    if (source.is === 'live') await source.backlog.add(lane, refused, releasedMs);
    if (source.is === 'live' || refused.length === 0) return { stored };
    await clock.sleep(POLL_MS, signal);
    if (signal.aborted) throw new RipenError('closed', 'stopped while a replay waited for room.');
    return this.#store(refused, releasedMs);
  }

  /** Resolves when the lane may go on, which is before `stored` does if a handler is slow. */
  async #commit(works: readonly Work[]): Promise<{ stored: Promise<unknown> }> {
    const slow = this.#shared?.slow;
    const { context } = this;
    const { write } = this.#writer;
    if (!slow) return { stored: Promise.resolve(await commitOutcomes(context, works, write, 'own lane')) };
    // Ordered ones must all be in the transaction that the lane waits for, and take the rest of their id with them.
    const ordered = new Set(works.flatMap(({ line, delivery }) => (line === null ? [] : delivery.id)));
    if (ordered.size > 0) for (const work of works) if (work.hasEffect && ordered.has(work.delivery.id)) work.putOff();
    const transactions = [...byTransaction(works)].map(([route, own]) => {
      const isSlow = new AbortController();
      const stored = commitOutcomes(context, own, write, 'shared lane', () => isSlow.abort('slow'));
      return { stored, waited: route ? slow.waitFor(route, own, stored, isSlow.signal) : stored };
    });
    const stored = Promise.all(transactions.map((each) => each.stored));
    // The lane hears of a failure when it comes to commit the offsets.
    stored.catch(() => {});
    await Promise.allSettled(transactions.map((each) => each.waited));
    return { stored };
  }

  /** Undefined stands for a record that is not this group's, or that is now a dead letter. */
  async #decode(slice: readonly Arrived[]): Promise<(Delivery | undefined)[]> {
    const { db, group, names, wire } = this.context;
    const { groupNo, name, takesTargets } = group.settings;
    const isOurs = ({ record }: Arrived) => record.headers.some((h) => h.name === TARGET_HEADER) === takesTargets;
    const ours = slice.filter(isOurs);
    const values = ours.map(({ record }) => (record.unreadable ? null : record.value));
    const results = await decoded(this.context, names.ready(this.lane), () => wire.decodeDeliveries(values));
    const dead: DeadLetter[] = [];
    let next = 0;
    const deliveries = slice.map((item) => {
      if (item !== ours[next]) return undefined;
      const result = results[next++];
      if (!(result instanceof Unreadable)) return result;
      const letter = unreadableLetter('consumer', item.from, item.record, item.record.unreadable ?? result.reason);
      dead.push({ ...letter, groupNo, source: `group/${groupNo}/${letter.source}` });
      return undefined;
    });
    if (dead.length > 0) await keepTrying(this.context, 'write dead letters', () => addDeadLetters(db, dead));
    reportDead(this.context, name, dead);
    return deliveries;
  }
}

/** A transaction for each handler that runs in one, and one for the rest. Deliveries of a replaced id stay together. */
function byTransaction(works: readonly Work[]): Map<Route | undefined, Work[]> {
  const replacing = new Set(works.flatMap(({ delivery }) => (isFirstGeneration(delivery) ? [] : delivery.id)));
  const routeOf = (work: Work) => (work.hasEffect ? work.route : undefined);
  const chosen = new Map<string, Route | undefined>();
  if (replacing.size > 0) {
    for (const work of works) {
      const { id } = work.delivery;
      if (replacing.has(id)) chosen.set(id, chosen.get(id) ?? routeOf(work));
    }
  }
  return groupBy(works, (work) => (chosen.size > 0 && chosen.get(work.delivery.id)) || routeOf(work));
}
