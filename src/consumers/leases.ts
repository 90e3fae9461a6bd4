/** The pending rows that this process has claimed: it renews their leases and records their outcomes. */
import { persist } from '../core/persist.js';
import { Wakeup } from '../core/wakeup.js';
import { addDeadLetters } from '../store/dead-letters.js';
import { finishPending, type Lease, putBack, renewLeases } from '../store/pending.js';
import type { Sql } from '../store/sql.js';
import { Interrupted } from './calls.js';
import type { ConsumerContext } from './context.js';
import { deadLettersOf, record, type Written } from './record.js';
import type { Work } from './work.js';

const RECORD_BATCH = 1000;

const leaseOf = (work: Work) => work.claimed as Lease;
const nameOf = ({ pendingNo, lease }: Lease) => `${pendingNo}/${lease}`;

export class Leases {
  readonly #held = new Map<Work, AbortController>();
  readonly #changed: Wakeup;
  readonly #finished: { work: Work; recorded: () => void }[] = [];
  #recording = false;
  /** When Postgres last failed to answer. */
  troubleAt = -Infinity;

  constructor(private readonly context: ConsumerContext) {
    this.#changed = new Wakeup(context.clock);
  }

  get size(): number {
    return this.#held.size;
  }

  get unrecorded(): number {
    return this.#finished.length;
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
      this.#finished.push({ work, recorded });
      if (this.#recording) return;
      this.#recording = true;
      setImmediate(() => void this.#recordFinished());
    });
  }

  /** Records outcomes in a transaction of their own. Never rejects: what cannot be recorded is taken over later. */
  async finishTogether(works: readonly Work[]): Promise<void> {
    await record(this.context, works, this.#write).catch((error: Error) => {
      this.context.log.warn(
        { count: works.length },
        `left attempts for another worker to make again: ${error.message}`,
      );
    });
    for (const work of works) this.#held.delete(work);
    this.#changed.ring();
  }

  /** Renews the leases until the signal. */
  async keepAlive(signal: AbortSignal): Promise<void> {
    const { clock, group } = this.context;
    const everyMs = group.settings.leaseMs / 3;
    while (!signal.aborted) {
      await clock.sleep(everyMs, signal);
      await persist({ ...this.context, signal }, 'renew leases', () => this.#renew()).catch(() => {});
    }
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
      const isRunning = this.#held.has(work) && work.outcome === 'pending' && !work.justFailed;
      if (isRunning && !names.has(nameOf(leaseOf(work)))) abort.abort(new Interrupted('the lease was lost.'));
    }
  }

  async #recordFinished(): Promise<void> {
    while (this.#finished.length > 0) {
      const batch = this.#finished.splice(0, RECORD_BATCH);
      await this.finishTogether(batch.map(({ work }) => work));
      for (const { recorded } of batch) recorded();
    }
    this.#recording = false;
  }

  readonly #write = async (tx: Sql, works: readonly Work[]): Promise<Written> => {
    const rows = works.map((work) => ({ ...work, ...leaseOf(work) }));
    const finished = await finishPending(
      tx,
      rows.filter((row) => row.outcome !== 'pending'),
    );
    const returned = await putBack(
      tx,
      rows.filter((row) => row.outcome === 'pending'),
    );
    const own = new Set([...finished, ...returned].map(nameOf));
    const accepted = works.filter((work) => own.has(nameOf(leaseOf(work))));
    const dead = deadLettersOf(this.context, accepted);
    await addDeadLetters(tx, dead);
    return { accepted, dead };
  };
}
