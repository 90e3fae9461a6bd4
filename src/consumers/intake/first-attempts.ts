/**
 * The first attempt of a `run` handler, made before the reminder has any row. The lane's hold on the partition is its
 * lease. A call that ends by the deadline is recorded in one write. One that does not gets a leased row, and goes on.
 */
import { groupBy } from '../../core/lists.js';
import { atMost } from '../../kafka/connection/waiting.js';
import { Interrupted, Interruption } from '../attempts/calls.js';
import { callOutside, type Ending } from '../attempts/outside.js';
import type { ConsumerContext } from '../context.js';
import type { Work } from '../outcomes/work.js';
import type { Leases } from '../queue/leases.js';
import type { RunRoute } from '../routes.js';

interface Call {
  interruption: Interruption;
  /** Resolves when the work may be given its result, which it never is while its row is being written. */
  ended: Promise<Ending>;
}

export class FirstAttempts {
  readonly #unended = new Map<Work, Call>();
  #isLate = false;

  constructor(
    private readonly context: ConsumerContext,
    private readonly leases: Leases,
  ) {}

  /** Begins calls in the first half of the time, and waits for them to its end. What is not begun is put off. */
  async make(works: readonly Work[], deadlineMs: number): Promise<void> {
    const { context } = this;
    const slotsOf = (work: Work | undefined) => context.group.slots(work?.route as RunRoute);
    const startedAt = performance.now();
    const call = (work: Work) => {
      const interruption = new Interruption();
      return this.#follow(work, interruption, callOutside(context, work, work.route as RunRoute, interruption));
    };
    const { targets } = context.group.settings;
    if (targets) {
      for (const [work, ended] of targets.sendAll(works)) void this.#follow(work, new Interruption(), ended);
    } else {
      const kinds = [...groupBy(works, (work) => work.delivery.kind)];
      const begun = kinds.filter(([kind, [first]]) => slotsOf(first).room(kind, deadlineMs / 2) > 0);
      await Promise.all(begun.map(([, own]) => slotsOf(own[0]).begin(own, deadlineMs / 2, call)));
    }
    const unended = [...this.#unended.values()].map(({ ended }) => ended);
    await atMost(startedAt + deadlineMs - performance.now(), Promise.all(unended));
    this.#isLate = true;
    for (const work of this.#unended.keys()) slotsOf(work).pace.noteOverrun(deadlineMs);
  }

  /** Call once the works are recorded, or cannot be. Those that were given a lease go on under it. */
  handOver(works: readonly Work[]): void {
    for (const work of works) {
      if (!work.isUnderWay) continue;
      const { interruption = new Interruption(), ended } = this.#unended.get(work) ?? {};
      if (!work.lease) interruption.abort(new Interrupted('another process has this attempt.'));
      else {
        this.leases.keep(work, interruption);
        void (ended ?? Promise.resolve(() => work.resume())).then((end) => {
          end();
          return this.leases.finish(work);
        });
      }
    }
  }

  #follow(work: Work, interruption: Interruption, ended: Promise<Ending>): Promise<void> {
    this.#unended.set(work, { interruption, ended });
    return ended.then((end) => {
      if (this.#isLate) return;
      this.#unended.delete(work);
      end();
    });
  }
}
