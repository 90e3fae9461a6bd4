/**
 * Tells release how far the marks are complete. A tick reads Postgres's time T, and only then the partitions'
 * high watermarks: once the router has applied up to those, it has applied every command acknowledged before T.
 */
import { BEAT_MS, onBeat } from '../core/beat.js';
import { CANCEL_NOTICE_MS } from '../core/marks.js';
import { repeat, spaceOut } from '../core/persist.js';
import type { Wakeup } from '../core/wakeup.js';
import type { Claim, Reader } from '../kafka/types.js';
import { databaseNow } from '../store/sql.js';
import { addWatermarks, advanceWatermarks } from '../store/watermarks.js';
import type { Progress } from './command-feed.js';
import type { ProcessorContext } from './context.js';

const BUSY_TICK_MS = 250;
// Still within the cancel notice, so a reminder that has waited is not delayed.
export const IDLE_TICK_MS = BEAT_MS;
const IDLE_AFTER_MS = 10_000;
export const SHORTEST_TICK_MS = 20;

/** Reaching `endOffset` proves the marks complete through `throughMs`. */
interface Goal {
  endOffset: number;
  throughMs: number;
}

export class Watermark {
  readonly #progress = new WeakMap<Claim, Progress>();
  readonly #goals = new WeakMap<Claim, Goal>();
  #knownPartitions = 0;
  #busyAt = 0;

  constructor(
    private readonly context: ProcessorContext,
    private readonly reader: Reader,
    private readonly declarationsWait: Wakeup,
  ) {}

  applied(progress: ReadonlyMap<Claim, Progress>, soonestDueAt: number): void {
    for (const [claim, reached] of progress) this.#progress.set(claim, reached);
    this.#busyAt = this.context.clock.now();
    if (soonestDueAt < this.#busyAt + CANCEL_NOTICE_MS) this.context.wake.hurryWatermarks();
  }

  run(signal: AbortSignal): Promise<void> {
    const { clock, log, wake } = this.context;
    this.#busyAt = clock.now();
    return repeat({ clock, log, signal }, 'advance the watermark', async () => {
      const startedAt = clock.now();
      await this.#tick();
      const isIdle = startedAt - this.#busyAt > IDLE_AFTER_MS;
      const busyWaitMs = Math.min(startedAt + BUSY_TICK_MS - clock.now(), BUSY_TICK_MS);
      await wake.routerTick.sleep(isIdle ? onBeat(clock, IDLE_TICK_MS) : busyWaitMs, signal);
      await spaceOut(clock, startedAt, SHORTEST_TICK_MS, signal);
    });
  }

  async #tick(): Promise<void> {
    const { db, kafka, names } = this.context;
    const claims = this.reader.claims();
    if (claims.length === 0) return;
    // Less one, because a command may yet be appended within this millisecond.
    const throughMs = (await databaseNow(db)) - 1;
    const [[topic], ends] = await Promise.all([
      kafka.admin.describeTopics([names.schedule]),
      kafka.admin.offsets(claims, 'end'),
    ]);
    const partitions = topic?.partitions.length ?? 0;
    if (partitions > this.#knownPartitions) {
      await addWatermarks(db, partitions);
      this.#knownPartitions = partitions;
    }
    const reached = claims.map((claim, index) => ({
      partition: claim.partition,
      throughMs: this.#reached(claim, { endOffset: ends[index]?.offset ?? Infinity, throughMs }),
    }));
    if (await advanceWatermarks(db, reached)) this.declarationsWait.ring();
  }

  #reached(claim: Claim, latest: Goal): number {
    const { nextOffset, atMs } = this.#progress.get(claim) ?? { nextOffset: claim.start.offset, atMs: 0 };
    if (nextOffset >= latest.endOffset) {
      this.#goals.delete(claim);
      return latest.throughMs;
    }
    // Behind. Positions never step back, so all before the last one applied is done, and maybe an earlier goal.
    const earlier = this.#goals.get(claim);
    const met = earlier !== undefined && nextOffset >= earlier.endOffset;
    if (met || !earlier) this.#goals.set(claim, latest);
    return Math.max(met ? earlier.throughMs : 0, Math.min(atMs - 1, latest.throughMs));
  }
}
