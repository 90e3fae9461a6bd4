/**
 * Deletes the records that every reader has read. Those of `schedule` and `ready` also stay for the history.
 *
 * A replicated log keeps its last record for a while. An empty log has no leader epoch, so a replica that restarts after
 * a crash cuts it back to the last end that it noted on disk. If that replica then leads, it hands out offsets again
 * which readers have already passed, and they never see the new records.
 */
import { isRipenError } from '../../core/errors.js';
import { keyOf } from '../../kafka/connection/requests.js';
import type { ProcessorContext } from '../context.js';
import { type Holder, type Log, offsetsAfter, type Survey, slowest } from './survey.js';

// By default, brokers note their ends every 5 s: `replica.high.watermark.checkpoint.interval.ms`.
const END_NOTED_WITHIN_MS = 30_000;

export class Trimmer {
  /** By partition: since when its log has been seen to end there, with every replica in sync. */
  #standing = new Map<string, { end: number; sinceMs: number }>();

  constructor(private readonly context: ProcessorContext) {}

  /** Returns the readers that have yet to read records older than the history. */
  async trim({ schedule, tiers, final, ready, nowMs }: Survey): Promise<Holder[]> {
    const { context } = this;
    const withHistory = [...schedule, ...ready];
    const passing = [...tiers.flatMap(({ logs }) => logs), ...final];
    this.#noteEnds([...withHistory, ...passing]);
    const aged = await offsetsAfter(context, withHistory, nowMs - context.settings.historyMs);
    const below = [...aged, ...passing.map((log) => ({ log, offset: log.end }))]
      .map(({ log, offset }) => ({ log, offset: Math.min(offset, slowest(log), this.#deletableBelow(log, nowMs)) }))
      .filter(({ log, offset }) => offset > log.start)
      .map(({ log: { topic, partition }, offset }) => ({ topic, partition, offset }));
    await context.kafka.admin.deleteRecords(below).catch((error) => {
      if (!isRipenError(error, 'access-denied') && !isRipenError(error, 'invalid-settings')) throw error;
      // Asking again at once would not help, and would cost a survey each time.
      context.log.error({ error: error.message }, "cannot delete old records, so Ripen's topics grow without limit");
    });
    return aged.flatMap(({ log, offset }) =>
      log.holds.filter((hold) => Math.max(hold.offset, log.start) < offset).map(({ by }) => by),
    );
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
