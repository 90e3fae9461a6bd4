/** The pending rows that this process has leased: it renews their leases and records their outcomes. */
import { formatDuration } from '../../core/input/duration.js';
import { groupBy } from '../../core/lists.js';
import { keepTrying, untilStopped } from '../../runtime/loops.js';
import { Wakeup } from '../../runtime/wakeup.js';
import { addDeadLetters } from '../../store/delivery/dead-letters.js';
import {
  finishPending,
  keepLeases,
  type Lease,
  leaseEnd,
  nameOf,
  putBack,
  renewLeases,
} from '../../store/delivery/pending.js';
import type { Transaction } from '../../store/pg/sql.js';
import { Interrupted, type Interruption } from '../attempts/calls.js';
import type { ConsumerContext } from '../context.js';
import { commitOutcomes, deadLettersOf, type Written } from '../outcomes/commit.js';
import type { Work, WorkRow } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import type { Queue } from './queue.js';

const RECORD_BATCH = 1000;
const STOP_GRACE_MS = 10_000;

const leaseOf = (work: Work) => work.lease as Lease;

/** For a log line: how many there are, and which is the first. */
function namesOf(works: readonly Work[]): object {
  return { count: works.length, id: works[0]?.delivery.id, kind: works[0]?.delivery.kind };
}

export class Leases {
  readonly #kept = new Map<Work, Interruption>();
  readonly #changed: Wakeup;
  /** Outcomes that wait to be recorded. A handler with a `commit` has a queue of its own, since that may be slow. */
  readonly #finished = new Map<Route | undefined, { work: Work; recorded: () => void }[]>();

  constructor(
    private readonly context: ConsumerContext,
    private readonly queue: Queue,
  ) {
    this.#changed = new Wakeup(context.clock);
  }

  get size(): number {
    return this.#kept.size;
  }

  /** How many outcomes stand before the route's next one. */
  unrecorded(route: Route): number {
    return (this.#finished.get(undefined)?.length ?? 0) + (this.#finished.get(route)?.length ?? 0);
  }

  /** Renews the work's lease until it is recorded, and interrupts its call if the lease is lost. */
  keep(work: Work, interruption: Interruption): Interruption {
    this.#kept.set(work, interruption);
    return interruption;
  }

  /** Records an outcome along with others that finish at about the same time. Never rejects. */
  finish(work: Work): Promise<void> {
    return new Promise((recorded) => {
      const queue = work.hasEffect ? work.route : undefined;
      if (this.#finished.get(queue)?.push({ work, recorded })) return;
      this.#finished.set(queue, [{ work, recorded }]);
      setImmediate(() => void this.#recordFinished(queue));
    });
  }

  /** Records outcomes in a transaction of their own. Never rejects: what cannot be recorded is taken over later. */
  finishTogether(works: readonly Work[]): Promise<void> {
    if (works.length === 0) return Promise.resolve();
    return commitOutcomes(this.context, works, (tx, some) => writeLeased(this.context, tx, some)).then(
      () => this.#release(works),
      (error) => this.abandon(works, error),
    );
  }

  /** Lets the leases run out, with nothing recorded. */
  abandon(works: readonly Work[], cause: Error): void {
    this.context.log.warn(namesOf(works), `left attempts for another worker to make again: ${cause.message}`);
    this.#release(works);
  }

  /** Renews leases while `running` does, and then until the attempts in hand are recorded. */
  async keepDuring(running: Promise<void>): Promise<void> {
    const drained = new AbortController();
    const renewing = this.#keepAlive(drained.signal);
    try {
      await running;
    } finally {
      await this.#drain();
      drained.abort();
      await renewing;
    }
  }

  async #keepAlive(signal: AbortSignal): Promise<void> {
    const { clock, group } = this.context;
    const everyMs = group.settings.leaseMs / 3;
    await Promise.all([
      untilStopped(signal, async () => {
        await clock.sleep(everyMs, signal);
        await keepTrying({ ...this.context, signal }, 'renew leases', () => this.#renew());
      }),
      // On a timer of its own: a block can begin during a renewal, and a slow renewal is no block.
      untilStopped(signal, async () => {
        const sleptAt = performance.now();
        await clock.sleep(everyMs, signal);
        this.#warnIfBlocked(performance.now() - sleptAt);
      }),
    ]);
  }

  /** Waits for the attempts in hand, and after a grace interrupts them, so that another worker can make them. */
  async #drain(): Promise<void> {
    const { clock } = this.context;
    const never = new AbortController().signal;
    const deadline = clock.now() + STOP_GRACE_MS;
    while (this.#kept.size > 0) {
      const leftMs = deadline - clock.now();
      if (leftMs <= 0) for (const call of this.#kept.values()) call.abort(new Interrupted('the consumer is stopping.'));
      await this.#changed.sleep(leftMs > 0 ? leftMs : STOP_GRACE_MS, never);
    }
  }

  #release(works: readonly Work[]): void {
    for (const work of works) this.#kept.delete(work);
    this.#changed.ring();
    this.queue.ring();
  }

  #warnIfBlocked(sinceRenewalMs: number): void {
    const { log, group } = this.context;
    const { leaseMs, name } = group.settings;
    if (sinceRenewalMs <= leaseMs) return;
    const message =
      `the event loop was blocked or the process frozen, so no lease was renewed for ${formatDuration(Math.round(sinceRenewalMs))}. ` +
      `That is over the lease of ${formatDuration(leaseMs)}, so other workers may be making the same attempts. ` +
      'Move long synchronous work to a worker thread, or raise `lease`.';
    log.error({ group: name, ...namesOf([...this.#kept.keys()]) }, message);
  }

  async #renew(): Promise<void> {
    const inHand = [...this.#kept];
    if (inHand.length === 0) return;
    const { db, group, clock } = this.context;
    const leases = inHand.map(([work]) => leaseOf(work));
    const kept = await renewLeases(db, leases, leaseEnd(clock, group.settings.leaseMs)).catch((error) => {
      this.queue.troubleAt = clock.now();
      throw error;
    });
    const names = new Set(kept.map(nameOf));
    for (const [work, call] of inHand) {
      const isRunning = this.#kept.has(work) && work.outcome === 'pending' && !work.newFailure;
      if (isRunning && !names.has(nameOf(leaseOf(work)))) call.abort(new Interrupted('the lease was lost.'));
    }
  }

  async #recordFinished(queue: Route | undefined): Promise<void> {
    const finished = this.#finished.get(queue) ?? [];
    while (finished.length > 0) {
      const batch = finished.splice(0, RECORD_BATCH);
      await this.finishTogether(batch.map(({ work }) => work));
      for (const { recorded } of batch) recorded();
    }
    this.#finished.delete(queue);
  }
}

/** Writes the outcomes of those works whose leases still hold. Where there are effects, it does so after them. */
export async function writeLeased(context: ConsumerContext, tx: Transaction, works: readonly Work[]): Promise<Written> {
  const write = async (own: readonly Work[], changed?: ReadonlyMap<Work, WorkRow>) => {
    const byWaiting = groupBy(own, (work) => (changed?.get(work) ?? work).outcome === 'pending');
    const finished = (byWaiting.get(false) ?? []).map((work) => {
      const { outcome, attempts } = changed?.get(work) ?? work;
      return { ...leaseOf(work), outcome, attempts, work };
    });
    const waiting = (byWaiting.get(true) ?? []).map((work) => ({
      ...(changed?.get(work) ?? work.row),
      ...leaseOf(work),
      work,
    }));
    return [...(await finishPending(tx, finished)), ...(await putBack(tx, waiting))];
  };
  const hasEffects = works.some((work) => work.hasEffect);
  const kept = await (hasEffects
    ? keepLeases(
        tx,
        works.map((work) => ({ ...leaseOf(work), work })),
      )
    : write(works));
  const accepted = kept.map(({ work }) => work);
  const dead = deadLettersOf(context, accepted);
  await addDeadLetters(tx, dead);
  return { accepted, dead, afterEffects: (changed) => hasEffects && (() => write(accepted, changed)) };
}
