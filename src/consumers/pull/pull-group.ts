/**
 * A pull group as one process serves it. The attempts are made elsewhere, by workers that ask for reminders and later
 * say how each went. Those are the two halves of a `run` handler's attempt, and go through the same checks and rules.
 *
 * Nothing about a worker's lease is kept in memory. It is a row of `pending`, so a worker may settle it at any process.
 */
import { isRipenError } from '../../core/errors.js';
import { chunks, groupBy } from '../../core/lists.js';
import type { Runtime } from '../../runtime/context.js';
import { deliverLeased, type Lease, leaseEnd, nameOf, renewLeases } from '../../store/delivery/pending.js';
import { type Head, type PendingRow, readLeased } from '../../store/delivery/queue.js';
import { momentOf } from '../attempts/calls.js';
import { checkBeforeAttempt, toWorks } from '../attempts/checks.js';
import type { ConsumerContext } from '../context.js';
import type { Group } from '../group/group.js';
import { commitOutcomes } from '../outcomes/commit.js';
import type { Work } from '../outcomes/work.js';
import { writeLeased } from '../queue/leases.js';
import { moveLinesOn } from '../queue/lines.js';
import { Queue } from '../queue/queue.js';
import type { Route } from '../routes.js';
import { Offers } from './offers.js';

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
// Settling a failure reads its body again, and receipts may come from any number of answers.
const SETTLED_AT_ONCE = { count: 100, bytes: Infinity };

export class PullGroup {
  readonly offers = new Offers(() => this.#queue.ring());
  readonly #context: ConsumerContext;
  /** The same for every kind. */
  readonly #route: Route;
  readonly #queue: Queue;

  constructor(rt: Runtime, group: Group) {
    // With its signal aborted, each step is tried once. It is for the worker to wait out an outage.
    const signal = AbortSignal.abort();
    this.#context = { ...rt, signal, group, namespace: rt.names.namespace, notePending: (head) => this.note(head) };
    this.#route = [...group.settings.routes.byName.values()][0] as Route;
    this.#queue = new Queue(this.#context, LOOK_EVERY_MS);
  }

  note(head: Head): void {
    this.#queue.note(head);
  }

  /** Leases up to `max` reminders, as soon as there are any. Their attempts have begun. */
  async receive(asking: Asking): Promise<Work[]> {
    const { clock } = this.#context;
    const deadline = clock.now() + asking.waitMs;
    while (!asking.signal.aborted) {
      const { rows, bytesLeft } = await this.#lease(asking);
      const works = rows.length > 0 ? await this.#begin(rows, asking.signal).catch(unwrap) : [];
      const offered = this.offers.take(asking.max - rows.length, asking.signal.aborted ? 0 : bytesLeft, asking.leaseMs);
      if (offered.toRenew.length > 0) await this.#renew(offered.toRenew, asking.leaseMs);
      works.push(...offered.works);
      if (works.length > 0) return works.sort((a, b) => a.delivery.dueAt - b.delivery.dueAt);
      // Rows that had all been cancelled may have stood before others.
      if (rows.length > 0 && clock.now() < deadline + LOOK_EVERY_MS) continue;
      if (clock.now() >= deadline) break;
      await this.#queue.sleep(asking.signal, deadline);
    }
    return [];
  }

  /** Returns the settlements whose leases still held. The others have changed nothing. */
  async settle(settlements: readonly Settlement[]): Promise<Set<Settlement>> {
    const done = settlements.filter(({ is }) => is === 'done');
    const others = settlements.filter(({ is }) => is !== 'done');
    try {
      const settled = await this.#deliver(done);
      for (const some of chunks(others, SETTLED_AT_ONCE, () => 0)) settled.push(...(await this.#settle(some)));
      return new Set(settled);
    } catch (error) {
      this.#queue.troubleAt = this.#context.clock.now();
      unwrap(error);
    }
  }

  async #lease({ max, leaseMs }: Asking): Promise<{ rows: PendingRow[]; bytesLeft: number }> {
    const rows: PendingRow[] = [];
    let bytes = ANSWER_BYTES;
    while (rows.length < max && bytes > 0) {
      const leased = await this.#queue.lease({
        room: () => max - rows.length,
        bytes,
        leaseMs,
        takesSuspect: rows.length === 0,
      });
      if (!leased) break;
      if (leased.isSuspect) return { rows: leased.rows, bytesLeft: 0 };
      rows.push(...leased.rows);
      for (const { body } of leased.rows) bytes -= body.length;
    }
    return { rows, bytesLeft: bytes };
  }

  /** Returns those that still held. */
  #renew<Held extends Lease>(leases: readonly Held[], leaseMs: number): Promise<Held[]> {
    const { clock, db } = this.#context;
    return renewLeases(db, leases, leaseEnd(clock, leaseMs));
  }

  async #begin(rows: readonly PendingRow[], signal: AbortSignal): Promise<Work[]> {
    const works = await toWorks(this.#context, this.#route, rows);
    const { ready } = await checkBeforeAttempt(this.#context, this.#route, works);
    const begun = new Set(signal.aborted ? [] : ready);
    await this.#record(works.filter((work) => !begun.has(work)));
    for (const work of begun) work.beginRun();
    return [...begun];
  }

  /** No rule bears on an attempt that has succeeded, so its reminder need not be read. */
  async #deliver(settlements: readonly Settlement[]): Promise<Settlement[]> {
    const { clock, db, group, meter } = this.#context;
    const { groupNo, name } = group.settings;
    const rows = await deliverLeased(db, groupNo, settlements);
    await moveLinesOn(
      this.#context,
      rows.flatMap(([, line]) => line ?? []),
    );
    if (rows.length > 0) meter.count('delivered', name, rows.length);
    for (const [, , dueMs] of rows) if (dueMs !== null) meter.lateness(name, clock.now() - dueMs);
    const held = new Set(rows.map(([receipt]) => receipt));
    return settlements.filter((each) => held.has(nameOf(each)));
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
      if (settlement.is === 'thrown') work.fail(settlement.error, momentOf(this.#context));
      if (settlement.is === 'extended') extended.push(settlement);
      else ended.push(work);
    }
    const settled = (await this.#record(ended)).map(settlementOf);
    for (const [leaseMs, leases] of groupBy(extended, (each) => each.leaseMs)) {
      settled.push(...(await this.#renew(leases, leaseMs)));
    }
    return settled;
  }

  /** Returns those whose leases still held. */
  async #record(works: readonly Work[]): Promise<Work[]> {
    if (works.length === 0) return [];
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
