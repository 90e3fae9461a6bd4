/**
 * Keeps one kind's burst from holding a lane that several kinds share. Finding its keys and storing it take much longer
 * than reading it, so they go on in the background while the lane reads on. Its offsets are committed once it is stored.
 */
import { groupBy } from '../../core/lists.js';
import type { Clock } from '../../core/ports.js';
import { isFirstGeneration } from '../outcomes/ledger-writer.js';
import type { Work } from '../outcomes/work.js';
import type { Background } from './background.js';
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

export class Bursts {
  /** Oldest first. */
  #unstored: { bytes: number; ended: Promise<void> }[] = [];

  constructor(
    private readonly clock: Pick<Clock, 'sleep'>,
    private readonly background: Background,
  ) {}

  /** Hands the slice's bursts to `store` in their turn, and returns the rest. It waits while memory is over budget. */
  async takeFrom(
    slice: readonly Work[],
    store: (works: readonly Work[]) => Promise<unknown>,
  ): Promise<{ rest: readonly Work[]; stored?: Promise<unknown> }> {
    const waiting = slice.filter((work) => needsRoom(work) && isFirstGeneration(work.delivery));
    const kinds = groupBy(waiting, (work) => work.delivery.kind);
    const works = [...kinds.values()].filter((own) => own.length > BURST_ROWS).flat();
    if (works.length === 0) return { rest: slice };
    while (this.#unstored.reduce((sum, { bytes }) => sum + bytes, 0) >= BUDGET_BYTES) await this.#unstored[0]?.ended;
    const turn = [this.#unstored.at(-STORED_AT_ONCE)?.ended, this.clock.sleep(HEAD_START_MS)];
    const stored = Promise.all(turn).then(() => store(works));
    const bytes = works.reduce((sum, { delivery }) => sum + WORK_BYTES + (delivery.payload?.length ?? 0), 0);
    const ended: Promise<void> = this.background.add(works, stored).then(() => {
      this.#unstored = this.#unstored.filter((burst) => burst.ended !== ended);
    });
    this.#unstored.push({ bytes, ended });
    const taken = new Set(works);
    return { rest: slice.filter((work) => !taken.has(work)), stored };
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
