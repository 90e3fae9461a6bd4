/**
 * What release has decided to fire, a moment before it is due. Every timely cancel has left its mark by then, so the due
 * time itself need not wait for Postgres.
 *
 * None is early. Postgres read its clock before its answer came, and the wait is counted from the answer. A slow answer
 * would make all of its reminders late, so a quicker one from a moment ago counts, unless the new one contradicts it.
 */

/** Postgres's time, and the process's monotonic time before and after that was read. */
export interface Reading {
  nowMs: number;
  askedAt: number;
  heardAt: number;
}

// NTP may slew each of the two clocks by a quarter of this.
const DRIFT = 0.002;

export class Decided<Item extends { dueAt: number; sendAt: number }> {
  /** By due time, and otherwise in the order in which they came. */
  readonly #waiting: Item[] = [];
  /** At `heardAt`, Postgres's clock was at least `aheadMs` ahead of the monotonic one. */
  #known = { aheadMs: -Infinity, heardAt: 0 };

  get size(): number {
    return this.#waiting.length;
  }

  /** The monotonic time at which `take` will next give anything. */
  get nextAt(): number {
    return this.#waiting[0]?.sendAt ?? Infinity;
  }

  /** Gives each item its `sendAt`, a monotonic time. */
  add(items: readonly Item[], { nowMs, askedAt, heardAt }: Reading): void {
    const carriedMs = this.#known.aheadMs - (heardAt - this.#known.heardAt) * DRIFT;
    const aheadMs = Math.max(nowMs - heardAt, carriedMs < nowMs + 1 - askedAt ? carriedMs : -Infinity);
    this.#known = { aheadMs, heardAt };
    for (const item of items) {
      item.sendAt = item.dueAt - aheadMs;
      this.#waiting.push(item);
    }
    this.#waiting.sort((a, b) => a.dueAt - b.dueAt);
  }

  take(at: number): Item[] {
    const end = this.#waiting.findIndex(({ sendAt }) => sendAt > at);
    return this.#waiting.splice(0, end < 0 ? Infinity : end);
  }
}
