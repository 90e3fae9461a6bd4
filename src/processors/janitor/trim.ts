/**
 * Deletes the records that every reader has read. Those of `schedule` and `ready` also stay for the history, and
 * those of `ready` for as long as any is owed.
 *
 * A replicated log keeps its last record for a while. An empty log has no leader epoch, so a replica that restarts after
 * a crash cuts it back to the last end that it noted on disk. If that replica then leads, it hands out offsets again
 * which readers have already passed, and they never see the new records.
 */

import { isRipenError } from '../../core/errors.js';
import { keyOf } from '../../kafka/partitions.js';
import type { ProcessorContext } from '../context.js';
import type { Cause } from './blockers.js';
import { type Log, offsetsAfter, type Survey, slowest } from './survey.js';

// By default, brokers note their ends every 5 s: `replica.high.watermark.checkpoint.interval.ms`.
const END_NOTED_WITHIN_MS = 30_000;

export class Trimmer {
  /** By partition: since when its log has been seen to end there, with every replica in sync. */
  #standing = new Map<string, { end: number; sinceMs: number }>();

  constructor(private readonly context: ProcessorContext) {}

  /** Returns what keeps records that are older than the history. */
  async trim({ schedule, tiers, final, ready, nowMs, historyMs, owed }: Survey): Promise<Cause[]> {
    const { context } = this;
    const passing = [...tiers.flatMap(({ logs }) => logs), ...final];
    this.#noteEnds([...schedule, ...ready, ...passing]);
    const agedMs = nowMs - historyMs;
    const aged = [
      ...(await offsetsAfter(context, schedule, agedMs)),
      ...(await offsetsAfter(context, ready, Math.min(agedMs, owed.fromMs - 1))),
    ];
    const causes: Cause[] = aged.flatMap(({ log, offset }) =>
      log.holds.filter((hold) => Math.max(hold.offset, log.start) < offset).map(({ by }) => by),
    );
    if (owed.firstMs < agedMs) causes.push({ owed: true });
    const below = [...aged, ...passing.map((log) => ({ log, offset: log.end }))]
      .map(({ log, offset }) => ({ log, offset: Math.min(offset, slowest(log), this.#deletableBelow(log, nowMs)) }))
      .filter(({ log, offset }) => offset > log.start)
      .map(({ log: { topic, partition }, offset }) => ({ topic, partition, offset }));
    await context.kafka.admin.deleteRecords(below).catch((error) => {
      if (!isRipenError(error, 'access-denied') && !isRipenError(error, 'invalid-settings')) throw error;
      // Asking again at once would not help, and would cost a survey each time.
      causes.push({ refusal: error.message });
    });
    return causes;
  }

  #noteEnds(logs: readonly Log[]): void {
    const earlier = this.#standing;
    this.#standing = new Map();
    for (const log of logs.filter(({ replicas, inSync }) => inSync === replicas)) {
      const seen = earlier.get(keyOf(log));
      this.#standing.set(
        keyOf(log),
        seen?.end === log.end ? seen : { end: log.end, sinceMs: this.context.clock.now() },
      );
    }
  }

  #deletableBelow(log: Log, nowMs: number): number {
    const stoodMs = nowMs - (this.#standing.get(keyOf(log))?.sinceMs ?? nowMs);
    return log.replicas === 1 || stoodMs >= END_NOTED_WITHIN_MS ? log.end : log.end - 1;
  }
}
