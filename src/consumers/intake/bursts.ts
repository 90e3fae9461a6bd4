/**
 * Keeps one kind's burst from holding a lane that several kinds share. Finding its keys and storing it take much longer
 * than reading it, so they go on in the background while the lane reads on. Its offsets are committed once it is stored.
 */
import { groupBy } from '../../core/lists.js';
import type { Clock } from '../../core/ports.js';
import { isFirstGeneration } from '../outcomes/ledger-writer.js';
import type { Work } from '../outcomes/work.js';
import { needsRoom } from './shares.js';

// A pending row costs ten times a place in the backlog, so more than this in a slice are left to the backlog.
const BURST_ROWS = 250;
// So that Node prepares one while Postgres writes the other.
const STORED_AT_ONCE = 2;
// Storing competes with the lane for the processor, so the lane gets this long to read past a burst first.
const HEAD_START_MS = 250;
const BUDGET_BYTES = 16 << 20;
/** About what a work takes on the heap, beside its payload. */
const WORK_BYTES = 650;

interface Unstored {
  works: readonly Work[];
  ids?: Set<string>;
  bytes: number;
  /** Never rejects. */
  ended: Promise<void>;
}

export class Bursts {
  /** Oldest first. */
  #unstored: Unstored[] = [];

  constructor(private readonly clock: Pick<Clock, 'sleep'>) {}

  /**
   * Hands the slice's bursts to `store` in their turn, and returns the rest once that may be stored.
   * It waits while the bursts in memory are over their budget.
   */
  async takeFrom(
    slice: readonly Work[],
    store: (works: readonly Work[]) => Promise<unknown>,
  ): Promise<{ rest: readonly Work[]; stored?: Promise<unknown> }> {
    const waiting = slice.filter((work) => needsRoom(work) && isFirstGeneration(work.delivery));
    const kinds = groupBy(waiting, (work) => work.delivery.kind);
    for (const [kind, own] of kinds) if (own.length <= BURST_ROWS) kinds.delete(kind);
    const works = waiting.filter((work) => kinds.has(work.delivery.kind));
    const queued = works.length > 0 ? await this.#queue(works, store) : undefined;
    // The ledger tells a replacement from what it replaces only if it gets them in that order.
    for (const { delivery } of this.#unstored.length > 0 ? slice : []) {
      if (!isFirstGeneration(delivery)) await this.#finished(delivery.id);
    }
    const taken = new Set(works);
    return { rest: queued ? slice.filter((work) => !taken.has(work)) : slice, ...queued };
  }

  async #queue(works: readonly Work[], store: (works: readonly Work[]) => Promise<unknown>) {
    while (this.#unstored.reduce((sum, { bytes }) => sum + bytes, 0) >= BUDGET_BYTES) await this.#unstored[0]?.ended;
    const turn = [this.#unstored.at(-STORED_AT_ONCE)?.ended, this.clock.sleep(HEAD_START_MS)];
    const stored = Promise.all(turn).then(() => store(works));
    const bytes = works.reduce((sum, { delivery }) => sum + WORK_BYTES + (delivery.payload?.length ?? 0), 0);
    const forget = () => {
      this.#unstored = this.#unstored.filter((burst) => burst.works !== works);
    };
    // The lane hears of a failure when it comes to commit the offsets.
    this.#unstored.push({ works, bytes, ended: stored.then(forget, forget) });
    return { stored };
  }

  /** Resolves when no burst in memory has this id. */
  async #finished(id: string): Promise<void> {
    for (const burst of this.#unstored) {
      burst.ids ??= new Set(burst.works.map((work) => work.delivery.id));
      if (burst.ids.has(id)) await burst.ended;
    }
  }
}

/** Leaves out each kind or key that has too many in the slice by itself, and then whatever is still too many. */
export function withoutBursts(works: Work[]): { wanting: Work[]; burst: Work[] } {
  if (works.length <= BURST_ROWS) return { wanting: works, burst: [] };
  const kinds = [...groupBy(works, (work) => work.delivery.kind).values()];
  const groups = kinds.flatMap((own) => [...groupBy(own, (work) => work.key).values()]);
  const wanting = groups.filter((own) => own.length <= BURST_ROWS).flat();
  const burst = groups.filter((own) => own.length > BURST_ROWS).flat();
  return { wanting, burst: burst.concat(wanting.splice(BURST_ROWS)) };
}
