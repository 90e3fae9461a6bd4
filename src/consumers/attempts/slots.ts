/** The slots of a `run` handler in one process, as many as its `concurrency`. The lanes and the queue share them. */
import type { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import { Pace } from './pace.js';

/** Works of one kind that wait for slots. */
interface Waiting {
  works: readonly Work[];
  kind: string;
  next: number;
  until: number;
  call(work: Work): Promise<unknown>;
  end(): void;
}

export class Slots {
  readonly pace = new Pace();
  #taken = 0;
  /** Under `'*'`, one kind may not take all. */
  readonly #takenBy = new Map<string, number>();
  /** Oldest first. */
  readonly #waiting = new Set<Waiting>();
  #freedAt = 0;

  constructor(private readonly route: Pick<Route, 'concurrency' | 'perKind'>) {}

  /** How many further reminders of the kind would get a slot within the time. */
  room(kind: string, withinMs: number): number {
    const free = this.#free(kind);
    // Calls that hang never tell the pace so.
    const isStuck = free <= 0 && (this.#taken < this.route.concurrency || performance.now() - this.#freedAt > withinMs);
    let room = isStuck ? 0 : free + (withinMs > 0 ? this.pace.fits(withinMs, this.route.perKind) : 0);
    for (const { works, next } of this.#waiting) room -= works.length - next;
    return room;
  }

  /** Calls works of one kind in turn as slots come free, and none after `withinMs`. Resolves when no more will begin. */
  begin(works: readonly Work[], withinMs: number, call: Waiting['call']): Promise<void> {
    const kind = works[0]?.delivery.kind;
    if (kind === undefined) return Promise.resolve();
    return new Promise((resolve) => {
      const end = () => {
        clearTimeout(timer);
        this.#waiting.delete(waiting);
        resolve();
      };
      const timer = setTimeout(end, withinMs);
      const waiting = { works, kind, next: 0, until: performance.now() + withinMs, call, end };
      this.#waiting.add(waiting);
      this.#fill(performance.now());
    });
  }

  #free(kind: string): number {
    return Math.min(this.route.concurrency - this.#taken, this.route.perKind - (this.#takenBy.get(kind) ?? 0));
  }

  #fill(now: number): void {
    for (const waiting of this.#waiting) {
      const { works, kind, until, call, end } = waiting;
      // Calls that never wait would keep the timer from firing.
      while (waiting.next < works.length && now <= until && this.#free(kind) > 0) {
        this.#count(kind, 1);
        void call(works[waiting.next++] as Work).then(() => this.#release(kind, now));
      }
      if (waiting.next === works.length || now > until) end();
      else if (this.#taken === this.route.concurrency) return;
    }
  }

  #release(kind: string, startedAt: number): void {
    this.#freedAt = performance.now();
    this.pace.note(1, this.#freedAt - startedAt);
    this.#count(kind, -1);
    this.#fill(this.#freedAt);
  }

  #count(kind: string, change: 1 | -1): void {
    this.#taken += change;
    const own = (this.#takenBy.get(kind) ?? 0) + change;
    if (own === 0) this.#takenBy.delete(kind);
    else this.#takenBy.set(kind, own);
  }
}
