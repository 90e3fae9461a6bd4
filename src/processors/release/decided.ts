/**
 * What release has decided to fire, a moment before it is due. Every timely cancel has left its mark by then, so the due
 * time itself need not wait for Postgres.
 *
 * None is early. Postgres read its clock before its answer came, and the wait is counted from the answer.
 */
import type { Fired } from './decision.js';

/** Postgres's time, and the process's monotonic time at some moment after that was read. */
export interface Reading {
  nowMs: number;
  heardAt: number;
}

export class Decided<Item extends Pick<Fired, 'delivery'>> {
  /** By due time, and otherwise in the order in which they came. */
  readonly #waiting: { item: Item; sendAt: number }[] = [];

  get size(): number {
    return this.#waiting.length;
  }

  /** The monotonic time at which `take` will next give anything. */
  get nextAt(): number {
    return this.#waiting[0]?.sendAt ?? Infinity;
  }

  add(items: readonly Item[], { nowMs, heardAt }: Reading): void {
    for (const item of items) this.#waiting.push({ item, sendAt: heardAt + item.delivery.dueAt - nowMs });
    this.#waiting.sort((a, b) => a.item.delivery.dueAt - b.item.delivery.dueAt);
  }

  take(at: number): Item[] {
    const end = this.#waiting.findIndex(({ sendAt }) => sendAt > at);
    return this.#waiting.splice(0, end < 0 ? Infinity : end).map(({ item }) => item);
  }
}
