/**
 * Keeps a slow transactional handler from holding its lane. Each handler gets a transaction of its own, and the lane
 * waits only so long for its calls. A slow Postgres is no handler's fault, and is waited out. One that takes longer
 * finishes in the background, and its later reminders go through `pending` for a while, where the dispatcher runs them
 * beside the lane.
 */
import type { Clock } from '../../core/ports.js';
import type { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import type { Background } from './background.js';

const SET_ASIDE_MS = 5000;

export class SlowHandlers {
  readonly #slow = new Map<Route, { unfinished: number; endedAt: number }>();

  constructor(
    private readonly clock: Clock,
    private readonly background: Background,
  ) {}

  isSetAside(route: Route): boolean {
    const slow = this.#slow.get(route);
    if (!slow) return false;
    if (slow.unfinished > 0 || this.clock.now() < slow.endedAt + SET_ASIDE_MS) return true;
    this.#slow.delete(route);
    return false;
  }

  /** Resolves when `done` does, or `isSlow` aborts. Never rejects. */
  async waitFor(route: Route, works: readonly Work[], done: Promise<void>, isSlow: AbortSignal): Promise<void> {
    await Promise.race([done.catch(() => {}), new Promise((resolve) => isSlow.addEventListener('abort', resolve))]);
    if (!isSlow.aborted && !works.some((work) => work.wasPutOff)) return;
    const slow = this.#slow.get(route) ?? { unfinished: 0, endedAt: 0 };
    this.#slow.set(route, slow);
    slow.unfinished++;
    void this.background.add(works, done).then(() => {
      slow.unfinished--;
      slow.endedAt = this.clock.now();
    });
  }
}
