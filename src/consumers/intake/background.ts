/** What a lane is still storing after it has read on: a burst, or the transaction of a slow handler. */
import { isFirstGeneration } from '../outcomes/ledger-writer.js';
import type { Work } from '../outcomes/work.js';

export class Background {
  readonly #unfinished = new Set<{ works: readonly Work[]; ids?: Set<string>; ended: Promise<void> }>();

  /** Resolves when `stored` settles. The lane hears of a failure when it comes to commit the offsets. */
  add(works: readonly Work[], stored: Promise<unknown>): Promise<void> {
    const forget = () => void this.#unfinished.delete(entry);
    const entry = { works, ended: stored.then(forget, forget) };
    this.#unfinished.add(entry);
    return entry.ended;
  }

  /** The ledger tells a replacement from what it replaces only if it gets them in that order. */
  async untilReplacedAreStored(slice: readonly Work[]): Promise<void> {
    if (this.#unfinished.size === 0) return;
    const replacing = slice.filter(({ delivery }) => !isFirstGeneration(delivery));
    if (replacing.length === 0) return;
    for (const entry of this.#unfinished) {
      entry.ids ??= new Set(entry.works.map(({ delivery }) => delivery.id));
      if (replacing.some(({ delivery }) => entry.ids?.has(delivery.id))) await entry.ended;
    }
  }
}
