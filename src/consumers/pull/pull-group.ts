/**
 * A pull group as one process serves it. The attempts are made elsewhere, by workers that ask for reminders and later
 * say how each went. Those are the two halves of a `run` handler's attempt, and go through the same checks and rules.
 *
 * Nothing about a lease is kept in memory. It is a row of `pending`, so a worker may settle it at any process.
 */
import { isRipenError } from '../../core/errors.js';
import { chunks, groupBy } from '../../core/lists.js';
import type { Runtime } from '../../runtime/context.js';
import {
  type Head,
  type Lease,
  leaseSuspect,
  leaseWithin,
  nameOf,
  newLease,
  type PendingRow,
  pendingHeads,
  readLeased,
  renewLeases,
} from '../../store/delivery/pending.js';
import { momentOf } from '../attempts/calls.js';
import { checkBeforeAttempt, toWorks } from '../attempts/checks.js';
import { writeLeased } from '../attempts/leases.js';
import type { ConsumerContext } from '../context.js';
import type { Group } from '../group/group.js';
import { commitOutcomes } from '../outcomes/commit.js';
import type { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';

export interface Asking {
  max: number;
  waitMs: number;
  leaseMs: number;
  /** Ends the wait. Nothing stays leased for a worker that has gone. */
  signal: AbortSignal;
}

export type Settlement = Lease &
  ({ is: 'done' } | { is: 'thrown'; error: Error } | { is: 'extended'; leaseMs: number });

const LOOK_EVERY_MS = 250;
const ANSWER_BYTES = 1 << 20;
// Settling reads the bodies again, and receipts may come from any number of answers.
const SETTLED_AT_ONCE = { count: 100, bytes: Infinity };

export class PullGroup {
  readonly #context: ConsumerContext;
  /** The same for every kind. */
  readonly #route: Route;
  /** The soonest row of each lane and kind, as last seen. Those that were served last come last. */
  #heads = new Map<string, Head>();
  #look = { at: -Infinity, done: Promise.resolve() };
  #maySuspect = false;
  /** Longest waiting first. */
  readonly #waiting = new Set<AbortController>();

  constructor(rt: Runtime, group: Group) {
    // With its signal aborted, each step is tried once. It is for the worker to wait out an outage.
    const signal = AbortSignal.abort();
    this.#context = { ...rt, signal, group, namespace: rt.names.namespace, notePending: (head) => this.note(head) };
    this.#route = [...group.settings.routes.byName.values()][0] as Route;
  }

  /** Wakes one waiting worker, which wakes the next if it leaves anything. */
  note(head: Head): void {
    const name = `${head.lane} ${head.kind}`;
    if (head.runAt >= (this.#heads.get(name)?.runAt ?? Infinity)) return;
    this.#heads.set(name, head);
    this.#waiting.values().next().value?.abort('noted');
  }

  /** Leases up to `max` reminders, as soon as there are any. Their attempts have begun. */
  async receive(asking: Asking): Promise<Work[]> {
    const { clock } = this.#context;
    const deadline = clock.now() + asking.waitMs;
    while (!asking.signal.aborted) {
      const rows = await this.#lease(asking);
      const works = rows.length > 0 ? await this.#begin(rows, asking.signal).catch(unwrap) : [];
      if (works.length > 0) return works;
      // Rows that had all been cancelled may have stood before others.
      if (rows.length > 0 && clock.now() < deadline + LOOK_EVERY_MS) continue;
      if (clock.now() >= deadline) break;
      const woken = new AbortController();
      this.#waiting.add(woken);
      await clock.sleep(Math.min(deadline - clock.now(), LOOK_EVERY_MS), woken.signal);
      this.#waiting.delete(woken);
    }
    return [];
  }

  /** Returns the settlements whose leases still held. The others have changed nothing. */
  async settle(settlements: readonly Settlement[]): Promise<Set<Settlement>> {
    const held = new Set<Settlement>();
    for (const some of chunks(settlements, SETTLED_AT_ONCE, () => 0)) {
      for (const settlement of await this.#settle(some).catch(unwrap)) held.add(settlement);
    }
    return held;
  }

  async #lease({ max, leaseMs }: Asking): Promise<PendingRow[]> {
    const { clock, db, group, random } = this.#context;
    await this.#lookIfStale();
    const lease = newLease(random);
    const options = { groupNo: group.settings.groupNo, lease, leaseMs, takeOver: true };
    const due = [...this.#heads]
      .filter(([, { kind, runAt }]) => runAt <= clock.now() && group.routeFor(kind) && !group.isPaused(kind))
      .sort(([, a], [, b]) => Number(a.lane === 'bulk') - Number(b.lane === 'bulk'));
    if (this.#maySuspect && due.length > 0) {
      // One under which workers keep dying is handed out alone, so that its neighbours are not blamed with it.
      this.#maySuspect = false;
      const suspects = await leaseSuspect(
        db,
        options,
        due.map(([, { kind }]) => kind),
      );
      this.#maySuspect ||= suspects.length > 0;
      if (suspects.length > 0) return suspects;
    }
    const rows: PendingRow[] = [];
    const room = { rows: max, bytes: ANSWER_BYTES };
    for (const [name, head] of due) {
      const leased = await leaseWithin(db, options, head, room);
      rows.push(...leased);
      room.rows -= leased.length;
      for (const { body } of leased) room.bytes -= body.length;
      // To the back of the turn, or forgotten until the next look. One that was noted meanwhile stays.
      if (this.#heads.get(name) === head) this.#heads.delete(name);
      if (leased.length > 0) this.note(head);
      if (room.rows <= 0 || room.bytes <= 0) break;
    }
    return rows;
  }

  /** However many workers wait, they share one look at the table. */
  #lookIfStale(): Promise<void> {
    const { clock, db, group } = this.#context;
    const look = async () => {
      const [heads] = await Promise.all([pendingHeads(db, group.settings.groupNo), group.refresh()]);
      const seen = new Map(heads.map((head) => [`${head.lane} ${head.kind}`, head]));
      // Kinds keep their places in the turn.
      const known = [...this.#heads.keys()].filter((name) => seen.has(name));
      this.#heads = new Map([...known, ...seen.keys()].map((name) => [name, seen.get(name) as Head]));
      this.#maySuspect = true;
    };
    if (Math.abs(clock.now() - this.#look.at) >= LOOK_EVERY_MS) this.#look = { at: clock.now(), done: look() };
    return this.#look.done;
  }

  async #begin(rows: readonly PendingRow[], signal: AbortSignal): Promise<Work[]> {
    const works = await toWorks(this.#context, this.#route, rows);
    const { ready } = await checkBeforeAttempt(this.#context, this.#route, works);
    const begun = new Set(signal.aborted ? [] : ready);
    await this.#record(works.filter((work) => !begun.has(work)));
    for (const work of begun) work.beginRun();
    return [...begun].sort((a, b) => a.delivery.dueAt - b.delivery.dueAt);
  }

  async #settle(settlements: readonly Settlement[]): Promise<Settlement[]> {
    const { db, group } = this.#context;
    const rows = await readLeased(db, group.settings.groupNo, settlements);
    const asked = new Map(settlements.map((each) => [nameOf(each), each]));
    const settlementOf = (work: Work) => asked.get(nameOf(work.lease as Lease)) as Settlement;
    const ended: Work[] = [];
    const extended: Extract<Settlement, { is: 'extended' }>[] = [];
    for (const work of await toWorks(this.#context, this.#route, rows)) {
      const settlement = settlementOf(work);
      work.beginRun();
      if (settlement.is === 'done') work.finishRun(undefined);
      else if (settlement.is === 'thrown') work.fail(settlement.error, momentOf(this.#context));
      if (settlement.is === 'extended') extended.push(settlement);
      else ended.push(work);
    }
    const held = (await this.#record(ended)).map(settlementOf);
    for (const [leaseMs, leases] of groupBy(extended, (each) => each.leaseMs)) {
      held.push(...(await renewLeases(db, leases, leaseMs)));
    }
    return held;
  }

  /** Returns those whose leases still held. */
  async #record(works: readonly Work[]): Promise<Work[]> {
    let accepted: Work[] = [];
    await commitOutcomes(this.#context, works, async (tx) => {
      const written = await writeLeased(this.#context, tx, works);
      accepted = written.accepted;
      return written;
    });
    return accepted;
  }
}

/** A step that is tried once reports its failure as a stop. */
function unwrap(error: unknown): never {
  throw isRipenError(error, 'closed') && error.cause ? error.cause : error;
}
