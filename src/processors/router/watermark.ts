/**
 * The watermarks say how far the marks are complete. Each of the router's two readers keeps one per partition, W, which
 * says that it has done its part for every command from W or before. Either part includes that the marks and the series
 * declarations are stored: the back stores them itself, unless the front's W shows that they are there. A burst of
 * cancels by tag is the exception: the front stores it unfiled (`store/flow/unfiled-marks.ts`), and the back always
 * files it. So:
 *
 * - The **marks watermark** is, per partition, the later of the two. Release, retries and declarations go by the
 *   lowest, so a cancel cannot be overtaken by its reminder, and nothing waits for bulk or distant reminders.
 * - The **full watermark** is the back's, and says also that every distant reminder is parked. The sweep and the janitor
 *   need that.
 *
 * An idle partition has no record to show that time has passed, so each tick makes the argument afresh:
 *
 * 1. Read Postgres's time, T. If that has stepped ahead, take the process's instead, so that nothing fires early.
 * 2. Only then find where the partition's log ends. Every command appended before T lies below that end.
 * 3. Once a reader has applied everything below that end, store T. It stays true whoever owns the partition next.
 *
 * Step 2 holds only if the end is the true one, and there are three ways to be told a lower one:
 *
 * - A broker that is cut off from its controller still answers as the leader, while its successor takes cancels. So
 *   the leader is proven after T is read: all the replicas bear it out or, while one is silent, it gets a marker
 *   acknowledged under `acks=all`. The marker is a bundle of no commands. See `kafka/admin/leaders.ts`.
 * - A newly elected leader has every acknowledged record, but its high watermark may not have caught up with them.
 * - A command gets its position when it is appended, and passes the high watermark only when it is replicated. If a
 *   cancel came into view late, two copies of a later reminder of its id could be released in different generations.
 *
 * Because of the last two, the end is that of the leader's own log, and not its high watermark. It may count records
 * that a change of leader then discards. That only makes the watermark wait, until the next tick finds the new end.
 *
 * Without a proof the watermark stands still, which delays delivery and loses no cancel. A reader that is behind
 * also moves it up to the last command that it has applied, since positions in a partition never step back.
 *
 * A Kafka transaction that is open at that end commits after T, and its commands are placed at most `COMMIT_LAG_MS`
 * before the commit. So while one is open, a reader stores that much less than T, and need not wait for it.
 */

import { readBookmark, roomForCommitMs } from '../../core/flow/bookmark.js';
import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import { steadyMs, stepOf } from '../../core/flow/steps.js';
import { alignWait, WAKE_STEP_MS } from '../../core/shared-wakeups.js';
import type { Claim, Reader } from '../../kafka/types.js';
import { ClockAlarm } from '../../runtime/clock-alarm.js';
import { lineageOf } from '../../runtime/lineage.js';
import { keepRunning, spaceOut } from '../../runtime/loops.js';
import type { Wakeup } from '../../runtime/wakeup.js';
import { addWatermarks, advanceWatermarks } from '../../store/flow/watermarks.js';
import { databaseNow } from '../../store/pg/sql.js';
import type { ProcessorContext } from '../context.js';
import type { Chunk, Progress } from './command-feed.js';

const BUSY_TICK_MS = 250;
// Still within the cancel notice, so a reminder that has waited is not delayed.
export const IDLE_TICK_MS = WAKE_STEP_MS;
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
  readonly #alarm: ClockAlarm;
  #knownPartitions = 0;
  #busyAt = 0;

  constructor(
    private readonly context: ProcessorContext,
    private readonly readers: Record<'front' | 'back', Reader>,
    private readonly declarationsWait: Wakeup,
  ) {
    this.#alarm = new ClockAlarm(context);
  }

  applied({ progress, placed }: Chunk, soonestDueAt: number): void {
    for (const [claim, reached] of progress) this.#progress.set(claim, reached);
    // Or its own markers would keep it busy for ever.
    if (placed.length === 0) return;
    this.#busyAt = this.context.clock.now();
    if (soonestDueAt < this.#busyAt + CANCEL_NOTICE_MS) this.context.wake.hurryWatermarks();
  }

  run(signal: AbortSignal): Promise<void> {
    const { clock, log, wake } = this.context;
    this.#busyAt = clock.now();
    return keepRunning({ clock, log, signal }, 'advance the watermark', async () => {
      const startedAt = clock.now();
      await this.#tick();
      const isIdle = startedAt - this.#busyAt > IDLE_AFTER_MS;
      const busyWaitMs = Math.min(startedAt + BUSY_TICK_MS - clock.now(), BUSY_TICK_MS);
      await wake.routerTick.sleep(isIdle ? alignWait(clock, IDLE_TICK_MS) : busyWaitMs, signal);
      await spaceOut(clock, startedAt, SHORTEST_TICK_MS, signal);
    });
  }

  async #tick(): Promise<void> {
    const { clock, db, kafka, names, wire } = this.context;
    const front = this.readers.front.claims();
    const back = this.readers.back.claims();
    const claims = [...front, ...back];
    const lineage = lineageOf(this.context);
    const { server } = lineage;
    if (claims.length === 0 || !server) return;
    // Less one, because a command may yet be appended within this millisecond.
    const throughMs = (await this.#readTime()) - 1;
    // One proof serves both readers.
    const owned = [...new Set(claims.map(({ partition }) => partition))];
    const [{ ends, partitionCount }, [topic]] = await Promise.all([
      kafka.admin.provenEnds(names.schedule, owned, () => wire.encodeCommands([])),
      kafka.admin.describeTopics([names.schedule]),
    ]);
    // Offsets in a deleted topic prove nothing about a new one of its name. The reader is about to claim that afresh.
    if (claims.some(({ start }) => start.topicId !== topic?.topicId)) return;
    if (partitionCount !== this.#knownPartitions) {
      await addWatermarks(db, partitionCount);
      this.#knownPartitions = partitionCount;
    }
    const endOf = new Map(owned.map((partition, index) => [partition, ends[index]]));
    const reached = (claim: Claim) => ({
      partition: claim.partition,
      nextOffset: this.#progress.get(claim)?.nextOffset ?? claim.start.offset,
      throughMs: this.#reached(claim, { endOffset: endOf.get(claim.partition) ?? Infinity, throughMs }),
    });
    const reachedBy = { front: front.map(reached), back: back.map(reached) };
    const { isStored, waiting } = await advanceWatermarks(db, server.name, reachedBy, clock.now());
    if (waiting) this.declarationsWait.ring();
    if (isStored) server.reachedMs = Math.max(0, ...reachedBy.back.map((each) => each.throughMs));
    else lineage.doubt();
  }

  async #readTime(): Promise<number> {
    const { clock, db } = this.context;
    const askedAt = clock.now();
    const databaseMs = await databaseNow(db);
    const nowMs = steadyMs(databaseMs, clock);
    // A slow answer is no step.
    const stepMs = stepOf(databaseMs, Math.min(Math.max(databaseMs, askedAt), clock.now()));
    if (stepMs !== 0) await this.#alarm.raise('postgres', "Postgres's clock", stepMs);
    return nowMs;
  }

  #reached(claim: Claim, latest: Goal): number {
    const progress = this.#progress.get(claim);
    const { nextOffset, atMs } = progress ?? { nextOffset: claim.start.offset, atMs: 0 };
    const roomMs = roomForCommitMs(progress?.bookmark ?? readBookmark(claim.start));
    if (nextOffset >= latest.endOffset) {
      this.#goals.delete(claim);
      return latest.throughMs - roomMs;
    }
    // Behind. Positions never step back, so all before the last one applied is done, and maybe an earlier goal.
    const earlier = this.#goals.get(claim);
    const met = earlier !== undefined && nextOffset >= earlier.endOffset;
    if (met || !earlier) this.#goals.set(claim, latest);
    return Math.min(Math.max(met ? earlier.throughMs - roomMs : 0, atMs - 1), latest.throughMs);
  }
}
