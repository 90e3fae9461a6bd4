/**
 * Makes the attempts of pending rows in this process. A kind has one lease in hand at a time, of about as many rows as
 * its handler will soon begin. What it has not begun by the deadline goes back, and loses no attempt.
 */

import { RATE_WINDOW_MS } from '../../core/flow/rate.js';
import { isExpired } from '../../core/flow/reminder.js';
import { keepTrying, untilStopped } from '../../runtime/loops.js';
import { Interruption } from '../attempts/calls.js';
import { checkBeforeAttempt, FATAL_CRASHES, toWorks } from '../attempts/checks.js';
import { callOutside } from '../attempts/outside.js';
import type { ConsumerContext } from '../context.js';
import { DEADLINE_MS } from '../outcomes/commit.js';
import type { Work } from '../outcomes/work.js';
import type { Route, RunRoute } from '../routes.js';
import type { Leases } from './leases.js';
import type { Leased, Queue } from './queue.js';

// A batch handler's time says little of a smaller batch's, so a transaction gets at least so many.
const LEASE = { inTransaction: 100, rows: 1000, bytes: 8 << 20 };
// Under '*'. More would let retries use up the pool.
const KINDS_AT_ONCE = 4;
const QUIET_MS = 5000;

export class Dispatcher {
  /** The kinds that have a lease in hand. */
  readonly #busy = new Map<Route, Set<string>>();
  /** After a death, nothing is leased that cannot begin at once: another would make suspects of them all. */
  #carefulUntil = -Infinity;
  #hasSuspect = false;

  constructor(
    private readonly context: ConsumerContext,
    private readonly queue: Queue,
    private readonly leases: Leases,
  ) {}

  run(): Promise<void> {
    const { context, queue } = this;
    const { leaseMs } = context.group.settings;
    const room = (route: Route, kind: string) => this.#room(route, kind);
    const lease = () => queue.lease({ room, bytes: LEASE.bytes, leaseMs, takesSuspect: !this.#hasSuspect });
    return untilStopped(context.signal, async () => {
      const leased = await keepTrying(context, 'lease pending reminders', lease);
      if (!leased) return queue.sleep(context.signal);
      if (leased.rows.some(({ crashes }) => crashes > 0)) this.#carefulUntil = context.clock.now() + QUIET_MS;
      const works = await toWorks(context, leased.route, leased.rows);
      if (leased.isSuspect) await this.#trySuspect(leased, works);
      else void this.#attempt(leased.route, works);
    });
  }

  #room(route: Route, kind: string): number {
    const { clock, group } = this.context;
    const busy = this.#busy.get(route);
    if (busy?.has(kind) || (busy?.size ?? 0) >= KINDS_AT_ONCE || this.leases.unrecorded(route) >= LEASE.rows) return 0;
    const { rate, turns } = route;
    const most = Math.min(rate && !rate.keyOf ? Math.ceil(RATE_WINDOW_MS / 2 / rate.gapMs) : Infinity, LEASE.rows);
    if (route.mode !== 'run') {
      const room = group.room(route, kind, DEADLINE_MS.long / 4);
      return Math.min(Math.max(room === Infinity ? 0 : room, LEASE.inTransaction), most);
    }
    const soon =
      rate || turns || clock.now() < this.#carefulUntil ? Infinity : group.room(route, kind, DEADLINE_MS.short / 2);
    return Math.min(soon === Infinity ? group.room(route, kind, 0) : soon, most);
  }

  /** On its last chance, a suspect runs with nothing else in the process. */
  async #trySuspect({ route, rows }: Leased, works: readonly Work[]): Promise<void> {
    const { clock, group } = this.context;
    const isLastChance = rows[0]?.crashes === FATAL_CRASHES - 1;
    const waitWhile = async (isBusy: () => boolean, ms: number) => {
      for (const until = clock.now() + ms; isLastChance && isBusy() && clock.now() < until; ) await clock.sleep(10);
    };
    this.#hasSuspect = true;
    group.isTryingSuspect = isLastChance;
    await waitWhile(() => this.leases.size > 0, Math.min(QUIET_MS, group.settings.leaseMs / 3));
    void this.#attempt(route, works).then(() => {
      this.#hasSuspect = false;
      this.queue.ring();
    });
    await waitWhile(() => this.#hasSuspect, QUIET_MS);
    group.isTryingSuspect = false;
  }

  /** Resolves when the outcomes are recorded. Never rejects. */
  async #attempt(route: Route, works: readonly Work[]): Promise<void> {
    const { context, leases } = this;
    const kind = works[0]?.delivery.kind;
    if (kind === undefined) return;
    const busy = this.#busy.get(route) ?? new Set();
    this.#busy.set(route, busy.add(kind));
    const unbegun = new Map(works.map((work) => [work, leases.keep(work, new Interruption())]));
    const recorded: Promise<void>[] = [];
    try {
      const { ready, nextLeaseAt } = await checkBeforeAttempt(context, route, works);
      if (route.mode === 'run') {
        await context.group.slots(route).begin(ready, DEADLINE_MS.short, (work) => {
          const called = this.#call(route, work, unbegun.get(work) as Interruption);
          unbegun.delete(work);
          recorded.push(called.then(() => this.#finish(work)));
          return called;
        });
      } else await this.#handle(route, ready, unbegun);
      await Promise.all([...unbegun.keys()].map((work) => leases.finish(work)));
      if (route.rate) await context.clock.sleep(nextLeaseAt - context.clock.now(), context.signal);
    } catch (error) {
      leases.abandon([...unbegun.keys()], error as Error);
    }
    busy.delete(kind);
    this.queue.ring();
    await Promise.all(recorded);
  }

  async #call(route: RunRoute, work: Work, interruption: Interruption): Promise<void> {
    const { clock, signal } = this.context;
    if (route.rate) await clock.sleep(work.runAt - clock.now(), signal);
    if (!work.isRestored && isExpired(work.delivery, clock.now())) work.end('expired');
    else if (!signal.aborted) (await callOutside(this.context, work, route, interruption))();
  }

  async #finish(work: Work): Promise<void> {
    const { delivery, lane, route } = work;
    this.queue.ring();
    await this.leases.finish(work);
    // Its key may have been at its limit.
    if (route?.turns) this.queue.note({ kind: delivery.kind, lane, runAt: 0 });
  }

  async #handle(route: Route, works: readonly Work[], unbegun: Map<Work, unknown>): Promise<void> {
    const { clock } = this.context;
    if (route.rate && works[0]) await clock.sleep(works[0].runAt - clock.now());
    for (const work of works) {
      unbegun.delete(work);
      work.handleInTransaction();
    }
    await this.leases.finishTogether(works);
  }
}
