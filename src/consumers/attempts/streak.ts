import { Pace } from './pace.js';

// Calls overlap once so many in a row have made one plain statement each. A handler that has never done otherwise in
// this process needs fewer, since far from Postgres each of those calls takes a round trip.
const NEEDED = { first: 10, afterBreak: 100 };
// As many overlap as take about so long.
const ROUND = { ms: 50, most: 500 };

/** A handler's run of calls that made one plain statement each. It says how many of its next calls may overlap. */
export class Streak {
  readonly #pace = new Pace();
  #calls = NEEDED.afterBreak - NEEDED.first;

  /** The fewer have been seen to do no harm, the less a rollback wastes. */
  get atOnce(): number {
    if (this.#calls < NEEDED.afterBreak) return 1;
    return Math.max(Math.min(this.#pace.fits(ROUND.ms, 1), this.#calls / 2, ROUND.most) | 0, 1);
  }

  extend(calls: number, tookMs: number): void {
    this.#calls += calls;
    this.#pace.note(calls, tookMs);
  }

  break(): void {
    this.#calls = 0;
  }
}
