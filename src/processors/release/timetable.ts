import TinyQueue from 'tinyqueue';

/**
 * Items by a time, soonest first, and those of one time in the order in which they came. Only the distinct times are in
 * a heap. Release holds a few thousand of those, where a heap of its 100,000 entries took a quarter of its processor time.
 */
export class Timetable<Item> {
  readonly #times = new TinyQueue<number>();
  readonly #slots = new Map<number, { items: (Item | undefined)[]; next: number }>();

  /** Infinity if it is empty. */
  get soonest(): number {
    return this.#times.peek() ?? Infinity;
  }

  add(time: number, item: Item): void {
    if (this.#slots.get(time)?.items.push(item)) return;
    this.#slots.set(time, { items: [item], next: 0 });
    this.#times.push(time);
  }

  /** Removes the first item, if its time is `through` or earlier. */
  take(through: number): Item | undefined {
    const time = this.soonest;
    const slot = time <= through ? this.#slots.get(time) : undefined;
    if (!slot) return undefined;
    const item = slot.items[slot.next];
    slot.items[slot.next++] = undefined;
    if (slot.next === slot.items.length) this.#slots.delete(this.#times.pop() as number);
    return item;
  }
}
