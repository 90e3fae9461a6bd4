/**
 * Keeps a slow transactional handler from holding its lane. Each handler gets a transaction of its own, and the lane
 * waits only so long for its calls. A slow Postgres is no handler's fault, and is waited out. One that takes longer
 * finishes in the background, and its later reminders go through `pending` for a while, where the dispatcher runs them
 * beside the lane.
 */
import type { Clock } from '../../core/ports.js';
import type { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';

const SET_ASIDE_MS = 5000;

export class SlowHandlers {
  readonly #unfinished = new Set<{ route: Route; ids: Set<string>; done: Promise<unknown> }>();
  readonly #slowUntil = new Map<Route, number>();

  constructor(private readonly clock: Clock) {}

  isSetAside(route: Route): boolean {
    if (this.#slowUntil.size === 0) return false;
    if (this.clock.now() < (this.#slowUntil.get(route) ?? 0)) return true;
    this.#slowUntil.delete(route);
    return false;
  }

  /** Resolves when `done` does, or `isSlow` aborts. Never rejects. */
  async waitFor(route: Route, works: readonly Work[], done: Promise<void>, isSlow: AbortSignal): Promise<void> {
    const ended = done.catch(() => {});
    await Promise.race([ended, new Promise((resolve) => isSlow.addEventListener('abort', resolve))]);
    if (!isSlow.aborted && !works.some((work) => work.wasPutOff)) return;
    const transaction = { route, ids: new Set(works.map((work) => work.delivery.id)), done: ended };
    this.#unfinished.add(transaction);
    this.#slowUntil.set(route, Infinity);
    void ended.then(() => {
      this.#unfinished.delete(transaction);
      const isLast = ![...this.#unfinished].some((other) => other.route === route);
      if (isLast) this.#slowUntil.set(route, this.clock.now() + SET_ASIDE_MS);
    });
  }

  /** Resolves when no transaction in the background has this id. */
  async finished(id: string): Promise<void> {
    for (const { ids, done } of this.#unfinished) if (ids.has(id)) await done;
  }
}
