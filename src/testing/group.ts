/** A consumer group in memory: its place in `ready`, its ledger, and the attempts that are still to be made. */

import { checkPayload } from '../consumers/attempts/due-reminder.js';
import { hasItsKey, rateKeyOf } from '../consumers/attempts/keys.js';
import { tellDead } from '../consumers/attempts/outside.js';
import { Work, type WorkRow } from '../consumers/outcomes/work.js';
import { ANY_KIND, type Route, type Routes } from '../consumers/routes.js';
import { covers, type Erasure, withoutContent } from '../core/flow/erasure.js';
import { contentDigest, novelty } from '../core/flow/identity.js';
import { Marks } from '../core/flow/marks.js';
import { drawSlot, type RateState } from '../core/flow/rate.js';
import { groupBy } from '../core/lists.js';
import type { Delivery } from '../core/model.js';
import { TARGETS_GROUP } from '../core/names.js';
import type { DeadReason } from '../store/delivery/dead-letters.js';
import { attempt, callerIn, type World } from './attempts.js';
import { inDueOrder } from './timeline.js';

const ON_DEAD_TIMEOUT_MS = 30_000;

/** A row of the ledger. */
export interface Recorded extends WorkRow {
  dead: { reason: DeadReason; error: string } | undefined;
  recordedAt: number;
  /** Its rate limit has given it a slot, at `runAt`. */
  hasSlot: boolean;
}

export class TestGroup {
  readonly ledger: Recorded[] = [];
  /** The handlers of each running consumer. */
  readonly members = new Set<Routes>();
  readonly #kinds = new Set<string>();
  observes = false;
  readonly #byId = new Map<string, Recorded[]>();
  readonly #rates = new Map<string, RateState>();
  readonly #pending = new Set<Recorded>();
  readonly #heads = new Map<string, Recorded>();
  /** Replacements that wait to see how the delivery that they replace ends. */
  #deferred: Delivery[] = [];

  constructor(
    private readonly world: World,
    readonly name: string,
    /** The index in `ready` of the next delivery to read. */
    private offset: number,
  ) {}

  /** A group that gains a kind gets the reminders that it has read past, if they are owed. */
  join(routes: Routes, observes = false, isOwed: (delivery: Delivery) => boolean = () => false): void {
    const missed = this.world.timeline.ready
      .slice(0, this.offset)
      .filter(({ delivery }) => !this.handles(delivery.kind));
    this.members.add(routes);
    this.observes = observes;
    for (const kind of routes.byName.keys()) this.#kinds.add(kind);
    for (const { delivery } of missed) if (isOwed(delivery)) this.#take(delivery);
  }

  handles(kind: string): boolean {
    return this.#kinds.has(kind) || this.#kinds.has(ANY_KIND);
  }

  has({ id, occurrence, generation }: Delivery): boolean {
    const isSame = ({ delivery }: Recorded) =>
      delivery.occurrence === occurrence && delivery.generation.equals(generation);
    return this.#byId.get(id)?.some(isSame) ?? false;
  }

  get nextRunAt(): number {
    let soonest = Infinity;
    for (const { runAt, delivery } of this.#inTurn()) {
      if (runAt < soonest && this.#routeFor(delivery.kind)) soonest = runAt;
    }
    return soonest;
  }

  /** Reads what was released, and makes the attempts that are due. */
  async step(): Promise<void> {
    const { ready, nowMs } = this.world.timeline;
    if (this.members.size === 0) return;
    for (const { delivery } of ready.slice(this.offset)) this.#take(delivery);
    this.offset = ready.length;

    const due = this.#inTurn().filter((work) => work.runAt <= nowMs);
    due.sort((a, b) => Number(a.delivery.lane === 'bulk') - Number(b.delivery.lane === 'bulk'));
    const batches = groupBy(due, (row) => this.#batchOf(row));
    for (const rows of batches.values()) await this.#run(rows);
  }

  /** Spares a cancelled retry its wait. */
  endCancelledRetries(): void {
    for (const row of this.#pending) {
      const hasBegun = row.attempts > 0 || row.snoozedUntil != null;
      if (hasBegun && this.#marks.stopsAttempts(row.delivery)) this.#record(row, { outcome: 'cancelled' });
    }
    for (const delivery of this.#deferred.splice(0)) this.#take(delivery);
  }

  erase(erasure: Erasure): void {
    this.#deferred = this.#deferred.filter((delivery) => !covers(erasure, delivery));
    for (const row of this.ledger.filter(({ delivery }) => covers(erasure, delivery))) {
      Object.assign(row, { delivery: withoutContent(row.delivery), failures: [], dead: undefined });
      if (this.#pending.has(row)) this.#record(row, { outcome: 'cancelled' });
    }
  }

  /** The id of the reminder that has its order key's turn, if that is another. */
  waitsBehind(row: Recorded): string | null {
    const head = row.line === null || row.outcome !== 'pending' ? undefined : this.#heads.get(row.line);
    return head && head !== row && head.outcome === 'pending' ? head.delivery.id : null;
  }

  /** The pending rows, but for those that wait behind another of their order key. */
  #inTurn(): Recorded[] {
    const lines = groupBy([...this.#pending], (row) => row.line);
    for (const [line, rows] of lines) {
      if (line === null || this.#heads.get(line)?.outcome === 'pending') continue;
      this.#heads.set(
        line,
        rows.reduce((a, b) => (inDueOrder(a.delivery, b.delivery) <= 0 ? a : b)),
      );
    }
    return [...this.#pending].filter((row) => row.line === null || this.#heads.get(row.line) === row);
  }

  #routeFor(kind: string): Route | undefined {
    return [...this.members].map((routes) => routes.find(kind)).find(Boolean);
  }

  get #marks(): Marks {
    return this.observes ? new Marks() : this.world.timeline.marks;
  }

  #take(delivery: Delivery): void {
    const { timeline } = this.world;
    const isOurs = (delivery.target !== null) === (this.name === TARGETS_GROUP);
    if (!isOurs || !this.handles(delivery.kind)) return;
    const earlier = this.#byId.get(delivery.id) ?? [];
    const related = earlier.filter((work) => [0, delivery.dueAt].includes(work.delivery.occurrence));
    const priors = related.map(({ delivery: prior, outcome }) => {
      return { ...prior, outcome, digest: timeline.isErased(prior) ? null : contentDigest(prior) };
    });
    const isVoid = timeline.isErased(delivery) || this.#marks.stopsAttempts(delivery);
    const verdict = novelty(delivery, priors, { isVoid, observes: this.observes });
    if (verdict.is === 'conflict') timeline.refuse(delivery, verdict.reason);
    if (verdict.is === 'undecided') this.#deferred.push(delivery);
    if (verdict.is !== 'new') return;
    const row = { ...new Work(delivery, undefined).row, dead: undefined, recordedAt: timeline.nowMs, hasSlot: false };
    earlier.push(row);
    this.#byId.set(delivery.id, earlier);
    this.ledger.push(row);
    this.#record(row, isVoid ? { outcome: 'cancelled' } : {});
  }

  /** Rows with the same answer are attempted together. */
  #batchOf(row: Recorded): object {
    const route = this.#routeFor(row.delivery.kind);
    const isShared = route?.mode === 'transaction' && this.world.transactions.areShared;
    return route && (isShared || route.mode === 'transactionBatch') ? route : row;
  }

  async #run(due: readonly Recorded[]): Promise<void> {
    const route = this.#routeFor(due[0]?.delivery.kind ?? '');
    if (!route) return;
    const caller = callerIn(this.world);
    // Taken out of `pending` first, so that nothing else gives them an outcome while their handler runs.
    const rows = due.filter((row) => this.#pending.delete(row));
    const works = new Map(
      rows.map((row) => [row, new Work(row.delivery, route, { history: { ...row }, key: row.key })]),
    );
    const ready: Work[] = [];
    for (const [row, work] of works) if (await this.#mayAttempt(route, row, work)) ready.push(work);
    await attempt(this.world, ready);
    for (const [row, { row: changed, state }] of works) {
      const dead = state.is === 'dead' ? { reason: state.reason, error: state.error } : undefined;
      this.#record(row, { ...changed, dead });
    }
    for (const row of rows) if (row.dead) await tellDead(caller, route, { ...row, ...row.dead }, ON_DEAD_TIMEOUT_MS);
  }

  /** If not, the work has an outcome or a later time. */
  async #mayAttempt(route: Route, row: Recorded, work: Work): Promise<boolean> {
    const { nowMs } = this.world.timeline;
    const caller = callerIn(this.world);
    const { hasSlot } = row;
    row.hasSlot = false;
    if (!work.review(this.#marks, nowMs) || !(await checkPayload(caller, route, work))) return false;
    if (route.turns && !(await hasItsKey(caller, route, route.turns, work)) && work.newFailure) return false;
    if (!route.rate || hasSlot) return true;
    const key = await rateKeyOf(caller, route, work);
    if (key === undefined) return false;
    const name = JSON.stringify([route.name, key]);
    const state = this.#rates.get(name) ?? { nextMs: 0, queuedUntilMs: 0 };
    this.#rates.set(name, state);
    const { granted, atMs } = drawSlot(state, route.rate.gapMs, nowMs);
    work.waitUntil(Math.ceil(atMs));
    row.hasSlot = granted && atMs > nowMs;
    return atMs <= nowMs;
  }

  #record(row: Recorded, change: Partial<Recorded>): void {
    Object.assign(row, change, { recordedAt: this.world.timeline.nowMs });
    if (row.outcome === 'pending') this.#pending.add(row);
    else this.#pending.delete(row);
  }
}
