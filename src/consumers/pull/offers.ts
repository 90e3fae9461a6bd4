/**
 * The first attempts of a pull group. While workers ask this process for more than the queue has, a slice's rows are
 * born leased and offered to them from memory, which spares Postgres a search and a new version of each row. What no
 * worker has taken by the deadline goes back, and loses no attempt.
 */
import { QUEUE_LANES } from '../../core/model.js';
import { atMost } from '../../kafka/connection/waiting.js';
import type { Lease } from '../../store/delivery/pending.js';
import { stillWaiting } from '../attempts/checks.js';
import type { ConsumerContext } from '../context.js';
import type { Makers, Part } from '../intake/makers.js';
import { commitOutcomes, DEADLINE_MS } from '../outcomes/commit.js';
import { isWaiting, type Work } from '../outcomes/work.js';
import { writeLeased } from '../queue/leases.js';

const OFFER_MS = DEADLINE_MS.short;
// If the process dies, what it was offering waits out its lease, though no worker has it.
const LONGEST_LEASE_MS = 60_000;

interface Offer {
  /** The next to be taken comes last. */
  works: Work[];
  rank: number;
  /** The lease that is left to a worker who takes one at the last moment. */
  leaseMs: number;
  until: number;
  onTaken(): void;
}

export interface Taken {
  works: Work[];
  /** Those of their leases that are for another time than the one asked for. */
  toRenew: Lease[];
}

export class Offers implements Makers {
  /** By lane, and then oldest first. */
  #open: Offer[] = [];
  #asked = { at: -Infinity, leaseMs: 0 };

  /** `onOffer` is called while there is something to take. */
  constructor(private readonly onOffer: () => void) {}

  wouldBegin(): boolean {
    return performance.now() - this.#asked.at < OFFER_MS;
  }

  /** Resolves when each of the works, which are of one lane, is with a worker or waits in the queue. */
  async make(context: ConsumerContext, { works, writer }: Part): Promise<void> {
    const until = performance.now() + OFFER_MS;
    const leaseMs = Math.min(this.#asked.leaseMs, LONGEST_LEASE_MS);
    const ready = await stillWaiting(context, works.filter(isWaiting));
    for (const work of ready) work.beginRun();
    await commitOutcomes(context, works, (tx, some) => writer.write(tx, some, { leaseMs: leaseMs + OFFER_MS }));
    const left = ready.filter((work) => work.lease).reverse();
    if (!left[0]) return;
    const rank = QUEUE_LANES.indexOf(left[0].lane);
    const taken = new Promise<void>((onTaken) => {
      this.#open = [...this.#open, { works: left, rank, leaseMs, until, onTaken }].sort((a, b) => a.rank - b.rank);
    });
    this.onOffer();
    await atMost(until - performance.now(), taken, context.signal);
    this.#open = this.#open.filter((offer) => offer.works !== left);
    if (left.length === 0) return;
    this.#asked.at = -Infinity;
    for (const work of left.reverse()) work.putOff();
    await commitOutcomes(context, left, (tx, some) => writeLeased(context, tx, some));
  }

  /** No further one is taken once their contents have reached `bytes`. */
  take(count: number, bytes: number, leaseMs: number): Taken {
    const taken: Taken = { works: [], toRenew: [] };
    const at = performance.now();
    let room = bytes;
    const hasRoom = () => taken.works.length < count && room > 0;
    if (hasRoom()) this.#asked = { at, leaseMs };
    for (const offer of this.#open) {
      if (at > offer.until) continue;
      while (offer.works.length > 0 && hasRoom()) {
        const work = offer.works.pop() as Work;
        taken.works.push(work);
        if (offer.leaseMs !== leaseMs) taken.toRenew.push(work.lease as Lease);
        room -= contentBytes(work);
      }
      if (offer.works.length === 0) offer.onTaken();
      else this.onOffer();
    }
    return taken;
  }
}

function contentBytes({ delivery: { payload, headers } }: Work): number {
  return headers.reduce((sum, { name, value }) => sum + name.length + (value?.length ?? 0), payload?.length ?? 0);
}
