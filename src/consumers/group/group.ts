/**
 * The state of a consumer group that all the loops of one process share, such as which kinds it handles and what is
 * paused.
 */

import type { Runtime } from '../../runtime/context.js';
import { Wakeup } from '../../runtime/wakeup.js';
import type { GroupState, Tally } from '../../store/delivery/groups.js';
import { addTallies, readGroupState } from '../../store/delivery/groups.js';
import { MarksReader } from '../../store/flow/marks.js';
import type { Witness } from '../../store/recovery/services.js';
import type { Ending } from '../attempts/outside.js';
import { Slots } from '../attempts/slots.js';
import { SideBySide } from '../outcomes/side-by-side.js';
import type { Work } from '../outcomes/work.js';
import { ANY_KIND, type Party, type Route, type Routes } from '../routes.js';
import type { Home } from './home.js';

// Kinds are producers' text, so a flood of distinct ones is counted under one name.
const TALLIED_KINDS = 200;
// In a stream of small batches, reading the state before each would be a fifth of all the round trips.
const FRESH_MS = 50;
// What a transactional handler takes if it is at work in both lanes and in the queue.
const CONNECTIONS_PER_HANDLER = 3;

export interface Targets {
  /** Ends those of the waiting works that are not to be attempted. */
  review(works: readonly Work[]): Promise<void>;
  /** Begins the first attempts that it can, in batches. One that fails is put off, and is then sent alone. */
  sendAll(works: readonly Work[]): Iterable<[Work, Promise<Ending>]>;
}

export interface GroupSettings {
  name: string;
  groupNo: number;
  routes: Routes;
  leaseMs: number;
  /** The share of `pending` for each kind and lane. */
  maxPending: number;
  /** Set for the group that takes the reminders bound for target topics, and no others. */
  targets?: Targets;
  /** The service's database in which its effects commit. Unset for Ripen's own. */
  home?: Home | undefined;
  /** Whether it may have had another home before. */
  moved?: boolean | undefined;
  /** It reads history: no cancel stops what was released. */
  observes?: boolean | undefined;
}

/** A consumer group as one process sees it: its handlers, and what operators and its other processes have said. */
export class Group {
  paused = false;
  exists = true;
  /** A reminder that may kill the process is on its last chance, so no other attempt begins. */
  isTryingSuspect = false;
  /** See `GroupState`. */
  recovery = { awaitsDecision: false, assumesDone: false };
  /** An effect of each transaction that has lately committed in its service's database. */
  readonly witnesses: Witness[] = [];
  #hasMoved = false;
  #askedAt = -Infinity;
  #registered = new Set<string>();
  #pausedKinds = new Set<string>();
  #tallies = new Map<string, Tally>();
  readonly #sideBySide = new Map<Party, SideBySide>();
  readonly #slots = new Map<Route, Slots>();
  readonly marks: MarksReader;
  /** Rung when this process has deferred a bundle. */
  readonly deferring: Wakeup;

  constructor(
    private readonly rt: Runtime,
    readonly settings: GroupSettings,
  ) {
    this.marks = new MarksReader(rt.db);
    this.deferring = new Wakeup(rt.clock);
  }

  async refresh(): Promise<GroupState> {
    const askedAt = this.rt.clock.now();
    const state = await readGroupState(this.rt.db, this.settings.groupNo);
    this.#askedAt = askedAt;
    if (this.exists && !state.exists) {
      this.rt.log.error({}, `group "${this.settings.name}" was removed, and takes nothing more until it is restarted.`);
    }
    const hasMoved = state.exists && state.serviceId !== (this.settings.home?.id ?? null);
    if (hasMoved && !this.#hasMoved) {
      this.rt.log.error(
        {},
        `group "${this.settings.name}" has moved to another database, so this process takes nothing more.`,
      );
    }
    this.#hasMoved = hasMoved;
    state.paused ||= hasMoved;
    this.exists = state.exists;
    this.paused = state.paused;
    this.recovery = state;
    this.#registered = new Set(state.kinds);
    this.#pausedKinds = new Set(state.pausedKinds);
    return state;
  }

  isFresh(): boolean {
    return Math.abs(this.rt.clock.now() - this.#askedAt) < FRESH_MS;
  }

  routeFor(kind: string): Route | undefined {
    return this.settings.routes.find(kind);
  }

  sideBySide(route: Party): SideBySide {
    const known = this.#sideBySide.get(route);
    if (known) return known;
    const { clock, db } = this.rt;
    const others = [...this.settings.routes.byName.values()].filter((other) => other !== route && other.mode !== 'run');
    const forOthers = Math.min(CONNECTIONS_PER_HANDLER * others.length, Math.max(db.spare.inAll / 2, 0));
    const made = new SideBySide(route, clock, db.spare, Math.floor(forOthers));
    this.#sideBySide.set(route, made);
    return made;
  }

  slots(route: Route): Slots {
    if (!this.#slots.has(route)) this.#slots.set(route, new Slots(route));
    return this.#slots.get(route) as Slots;
  }

  /** How many further reminders of the kind its handler would begin within the time. Infinity before its first call. */
  room(route: Route, kind: string, withinMs: number): number {
    return route.mode === 'run' ? this.slots(route).room(kind, withinMs) : this.sideBySide(route).room(withinMs);
  }

  /** Whether all of the group's processes handle one and the same kind, in a transaction. */
  get hasOneTransactionalKind(): boolean {
    const [kind = ANY_KIND] = this.#registered;
    return this.#registered.size === 1 && kind !== ANY_KIND && (this.routeFor(kind)?.mode ?? 'run') !== 'run';
  }

  /** Whether any process of the group handles the kind. */
  handles(kind: string): boolean {
    return this.#registered.has(kind) || this.#registered.has('*') || this.routeFor(kind) !== undefined;
  }

  get isAfterLongGap(): boolean {
    return this.recovery.awaitsDecision || this.recovery.assumesDone;
  }

  isPaused(kind: string): boolean {
    return (
      this.paused ||
      this.#pausedKinds.has(kind) ||
      (this.recovery.awaitsDecision && this.routeFor(kind)?.mode === 'run')
    );
  }

  /** Counts something that leaves no ledger row. Counts reach Postgres apart from the ledger, so a crash can lose a few. */
  tally(event: Tally['event'], kind: string, count = 1): void {
    this.rt.meter.count(event, this.settings.name, count);
    const name = this.#tallies.size < TALLIED_KINDS || this.#tallies.has(`${event} ${kind}`) ? kind : '(other kinds)';
    const tally = this.#tallies.get(`${event} ${name}`) ?? { event, kind: name, total: 0 };
    tally.total += count;
    this.#tallies.set(`${event} ${name}`, tally);
  }

  async flushTallies(): Promise<void> {
    const tallies = [...this.#tallies.values()];
    this.#tallies = new Map();
    await addTallies(this.rt.db, this.settings.groupNo, tallies);
  }
}
