/**
 * The state of a consumer group that all the loops of one process share, such as which kinds it handles and what is
 * paused.
 */

import type { Runtime } from '../../runtime/context.js';
import type { GroupState, Tally } from '../../store/delivery/groups.js';
import { addTallies, readGroupState } from '../../store/delivery/groups.js';
import { MarksReader } from '../../store/flow/marks.js';
import type { FirstSends } from '../destinations/first-sends.js';
import { SideBySide } from '../outcomes/side-by-side.js';
import type { Route, Routes } from '../routes.js';
import type { Home } from './home.js';

// Kinds are producers' text, so a flood of distinct ones is counted under one name.
const TALLIED_KINDS = 200;
// In a stream of small batches, reading the state before each would be a fifth of all the round trips.
const FRESH_MS = 50;
// What a transactional handler takes if it hangs in both lanes and in the dispatcher.
const CONNECTIONS_PER_HANDLER = 3;

export interface GroupSettings {
  name: string;
  groupNo: number;
  routes: Routes;
  leaseMs: number;
  /** The cap on pending rows, for each kind and lane. */
  maxPending: number;
  /** Whether it takes the reminders bound for target topics, and no others. */
  takesTargets: boolean;
  /** The service's database in which its effects commit. Unset for Ripen's own. */
  home?: Home | undefined;
  /** Whether it may have had another home before. */
  moved?: boolean | undefined;
  /** It reads history: no cancel stops what was released. */
  observes?: boolean | undefined;
  /** For that group: makes first attempts as the lanes are read. */
  firstSends?: FirstSends;
}

/** A consumer group as one process sees it: its handlers, and what operators and its other processes have said. */
export class Group {
  paused = false;
  exists = true;
  #hasMoved = false;
  #askedAt = -Infinity;
  #registered = new Set<string>();
  #pausedKinds = new Set<string>();
  #tallies = new Map<string, Tally>();
  readonly #sideBySide = new Map<Route, SideBySide>();
  readonly marks: MarksReader;

  constructor(
    private readonly rt: Runtime,
    readonly settings: GroupSettings,
  ) {
    this.marks = new MarksReader(rt.db);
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

  sideBySide(route: Route): SideBySide {
    const known = this.#sideBySide.get(route);
    if (known) return known;
    const { clock, db } = this.rt;
    const others = [...this.settings.routes.byName.values()].filter((other) => other !== route && other.mode !== 'run');
    const forOthers = Math.min(CONNECTIONS_PER_HANDLER * others.length, Math.max(db.spare.inAll / 2, 0));
    const made = new SideBySide(route, clock, db.spare, Math.floor(forOthers));
    this.#sideBySide.set(route, made);
    return made;
  }

  /** Whether no process of the group handles any other kind. */
  handlesOnly(kind: string): boolean {
    return this.#registered.size === 1 && this.#registered.has(kind);
  }

  /** Whether any process of the group handles the kind. */
  handles(kind: string): boolean {
    return this.#registered.has(kind) || this.#registered.has('*') || this.routeFor(kind) !== undefined;
  }

  isPaused(kind: string): boolean {
    return this.paused || this.#pausedKinds.has(kind);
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
