/**
 * The first attempt at a target topic, made as a slice is read and before its ledger rows are written. A success is
 * recorded as delivered at once, and never has a pending row. Whatever is left waiting goes through `pending`.
 */
import { failedAttemptOf } from '../../core/input/target-headers.js';
import type { Running } from '../../runtime/context.js';
import { keepTrying } from '../../runtime/loops.js';
import type { MarksReader } from '../../store/flow/marks.js';
import { cancelledBetween } from '../../store/flow/retry-chains.js';
import type { Work } from '../outcomes/work.js';
import type { TargetWriter } from './target-writer.js';

/** What the group says of a slice. */
export interface Sendable {
  marks: MarksReader;
  isPaused(kind: string): boolean;
  /** Those that the ledger has not had. */
  newAmong(works: readonly Work[]): Promise<Work[]>;
}

export class FirstSends {
  constructor(
    private readonly rt: Running,
    private readonly writer: TargetWriter,
  ) {}

  /** Takes works that are waiting, and ends those that it can. */
  async make(works: readonly Work[], { marks, isPaused, newAmong }: Sendable): Promise<void> {
    if (works.length === 0) return;
    // What will not be sent needs no look at the ledger.
    const sendable = works.filter(({ delivery }) => !this.writer.isTroubled(delivery.target ?? ''));
    const [fresh] = await Promise.all([
      keepTrying(this.rt, 'read the ledger', () => newAmong(sendable)),
      keepTrying(this.rt, 'read the marks', () => this.#review(works, marks)),
    ]);
    // An ordered reminder takes its turn in `pending`.
    const ready = fresh.filter(
      ({ state, delivery, line }) => state.is === 'waiting' && line === null && !isPaused(delivery.kind),
    );
    for (const work of await this.writer.sendMany(ready)) {
      work.beginRun();
      work.finishRun(undefined);
    }
  }

  /** Ends what was cancelled since its release, and the retries whose gaps have run out. */
  async #review(works: readonly Work[], reader: MarksReader): Promise<void> {
    const { marks, nowMs } = await reader.read(works.map(({ delivery }) => delivery));
    const retries = works.flatMap((work) => {
      const failed = work.review(marks, nowMs) && failedAttemptOf(work.delivery.headers);
      return failed ? { work, failed } : [];
    });
    const chained = retries.filter(({ work, failed }) => work.delivery.replaces && failed.attempt > 1);
    const cancelled = await cancelledBetween(
      this.rt.db,
      chained.map(({ work }) => work.delivery),
    );
    for (const { work, failed } of retries) {
      if (cancelled.has(work.delivery)) work.end('cancelled');
      else if (failed.isLast) work.giveUpAfter(failed.attempt, failed.error, work.delivery.dueAt);
    }
  }
}
