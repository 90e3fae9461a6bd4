/** The pending rows that this process has leased: it renews their leases and records their outcomes. */
import { formatDuration } from '../../core/input/duration.js';
import { groupBy } from '../../core/lists.js';
import { keepTrying, untilStopped } from '../../runtime/loops.js';
import { Wakeup } from '../../runtime/wakeup.js';
import { addDeadLetters } from '../../store/delivery/dead-letters.js';
import { finishPending, type Lease, nameOf, putBack, renewLeases } from '../../store/delivery/pending.js';
import type { Sql } from '../../store/pg/sql.js';
import type { ConsumerContext } from '../context.js';
import { commitOutcomes, deadLettersOf, type Written } from '../outcomes/commit.js';
import type { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import { Interrupted } from './calls.js';

const RECORD_BATCH = 1000;

const leaseOf = (work: Work) => work.lease as Lease;

/** For a log line: how many there are, and which is the first. */
function namesOf(works: readonly Work[]): object {
  return { count: works.length, id: works[0]?.delivery.id, kind: works[0]?.delivery.kind };
}

export class Leases {
  readonly #held = new Map<Work, AbortController>();
  readonly #changed: Wakeup;
  /** Outcomes that wait to be recorded. A handler with a `commit` has a queue of its own, since that may be slow. */
  readonly #finished = new Map<Route | undefined, { work: Work; recorded: () => void }[]>();
  /** When Postgres last failed to answer. */
  troubleAt = -Infinity;

  constructor(private readonly context: ConsumerContext) {
    this.#changed = new Wakeup(context.clock);
  }

  get size(): number {
    return this.#held.size;
  }

  /** How many outcomes stand before the route's next one. */
  unrecorded(route: Route): number {
    return (this.#finished.get(undefined)?.length ?? 0) + (this.#finished.get(route)?.length ?? 0);
  }

  /** The controller aborts if the lease is lost. */
  hold(work: Work): AbortController {
    const abort = new AbortController();
    this.#held.set(work, abort);
    return abort;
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

  /** Renews the leases until the signal. */
  async keepAlive(signal: AbortSignal): Promise<void> {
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

  /** Waits for the attempts in hand, and after `graceMs` interrupts them, so that another worker can make them. */
  async drain(graceMs: number): Promise<void> {
    const { clock } = this.context;
    const never = new AbortController().signal;
    const deadline = clock.now() + graceMs;
    while (this.#held.size > 0) {
      const leftMs = deadline - clock.now();
      if (leftMs <= 0)
        for (const abort of this.#held.values()) abort.abort(new Interrupted('the consumer is stopping.'));
      await this.#changed.sleep(leftMs > 0 ? leftMs : graceMs, never);
    }
  }

  #release(works: readonly Work[]): void {
    for (const work of works) this.#held.delete(work);
    this.#changed.ring();
  }

  #warnIfBlocked(sinceRenewalMs: number): void {
    const { log, group } = this.context;
    const { leaseMs, name } = group.settings;
    if (sinceRenewalMs <= leaseMs || this.#held.size === 0) return;
    const message =
      `the event loop was blocked or the process frozen, so no lease was renewed for ${formatDuration(Math.round(sinceRenewalMs))}. ` +
      `That is over the lease of ${formatDuration(leaseMs)}, so other workers may be making the same attempts. ` +
      'Move long synchronous work to a worker thread, or raise `lease`.';
    log.error({ group: name, ...namesOf([...this.#held.keys()]) }, message);
  }

  async #renew(): Promise<void> {
    const held = [...this.#held];
    if (held.length === 0) return;
    const { db, group, clock } = this.context;
    const leases = held.map(([work]) => leaseOf(work));
    const kept = await renewLeases(db, leases, group.settings.leaseMs).catch((error) => {
      this.troubleAt = clock.now();
      throw error;
    });
    const names = new Set(kept.map(nameOf));
    for (const [work, abort] of held) {
      const isRunning = this.#held.has(work) && work.outcome === 'pending' && !work.newFailure;
      if (isRunning && !names.has(nameOf(leaseOf(work)))) abort.abort(new Interrupted('the lease was lost.'));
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

/** Writes the outcomes of those works whose leases still hold. */
export async function writeLeased(context: ConsumerContext, tx: Sql, works: readonly Work[]): Promise<Written> {
  const byWaiting = groupBy(works, (work) => work.outcome === 'pending');
  const finished = (byWaiting.get(false) ?? []).map(finishedRow);
  const waiting = (byWaiting.get(true) ?? []).map((work) => ({ ...work.row, ...leaseOf(work), work }));
  const held = [...(await finishPending(tx, finished)), ...(await putBack(tx, waiting))];
  const accepted = held.map(({ work }) => work);
  const dead = deadLettersOf(context, accepted);
  await addDeadLetters(tx, dead);
  return { accepted, dead };
}

function finishedRow(work: Work) {
  const { pendingNo, lease } = leaseOf(work);
  return { pendingNo, lease, outcome: work.outcome, attempts: work.attempts, work };
}
