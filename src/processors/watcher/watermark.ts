/**
 * A watcher's watermark, W, says that the commands of every event that had reached its topics by W are in the marks. It is
 * the lowest over the watcher's partitions. Each tick makes the argument afresh, as the router's does:
 *
 * 1. Read Postgres's time, T.
 * 2. Only then find where each partition ends, and whether there are new ones. Every event that had reached it by T lies
 *    below that end.
 * 3. Once Kafka has acknowledged the commands of all below that end, read the time again, S, and store T with S.
 * 4. T holds when the marks watermark has reached S, since the router has then applied those commands.
 *
 * It goes by when events arrived and never by their timestamps, so it moves on an idle topic, and not past a backlog. The
 * end counts records behind an open transaction, which cannot be read yet, so such a transaction holds it back.
 */
import { steadyMs } from '../../core/flow/steps.js';
import type { Claim, Reader } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';
import { databaseNow } from '../../store/pg/sql.js';
import { advanceSources } from '../../store/watchers/watched.js';
import type { Sources } from './sources.js';

/** Reaching `endOffset` proves the partition read through `throughMs`. */
interface Goal {
  endOffset: number;
  throughMs: number;
}

interface Progress {
  offset: number;
  metadata: string;
  goals: Goal[];
}

const MOST_GOALS = 1000;

export class WatcherWatermark {
  readonly #progress = new WeakMap<Claim, Progress>();
  #hasSent = false;
  #sentMs = 0;

  constructor(
    private readonly rt: Runtime,
    private readonly sources: Sources,
  ) {}

  /** Call it once the commands of all below `offset` are acknowledged. */
  applied(claim: Claim, offset: number, metadata: string): void {
    Object.assign(this.#progressOf(claim), { offset, metadata });
  }

  /** Call it when Kafka has acknowledged commands, before `applied`. */
  sent(): void {
    this.#hasSent = true;
  }

  async tick(reader: Reader): Promise<void> {
    const { clock, db, kafka } = this.rt;
    const { sources } = this;
    const owned = reader.claims().filter((claim) => sources.numberOf(claim) !== undefined);
    // Less one, because an event may yet arrive within this millisecond.
    const throughMs = steadyMs(await databaseNow(db), clock) - 1;
    const ends = owned.length > 0 ? await kafka.admin.offsets(owned, 'end') : [];
    await sources.refresh();
    const reached = owned.flatMap((claim, index) => {
      const { topic, partition, start } = claim;
      // Offsets in a deleted topic prove nothing about a new one of its name.
      if (claim.revoked.aborted || start.topicId !== sources.topicIds.get(topic)) return [];
      const progress = this.#progressOf(claim);
      const { offset, metadata } = progress;
      const met = meet(progress, { endOffset: ends[index]?.offset ?? Infinity, throughMs });
      return {
        sourceNo: sources.numberOf(claim) as number,
        topic,
        partition,
        topicId: start.topicId,
        offset,
        metadata,
        throughMs: met,
      };
    });
    if (reached.length === 0) return;
    // The time may have been read from a clock that has since been put back.
    if (this.#hasSent || this.#sentMs > throughMs + 1) {
      this.#hasSent = false;
      this.#sentMs = await databaseNow(db).catch((error) => {
        this.#hasSent = true;
        throw error;
      });
    }
    await advanceSources(db, reached, this.#sentMs);
  }

  #progressOf(claim: Claim): Progress {
    let progress = this.#progress.get(claim);
    if (!progress) {
      progress = { offset: claim.start.offset, metadata: claim.start.metadata, goals: [] };
      this.#progress.set(claim, progress);
      // The partition's last owner may have sent commands a moment ago.
      this.#hasSent = true;
    }
    return progress;
  }
}

/** The time of the latest goal that has been met, or 0. That goal is kept, since storing it may have to wait. */
function meet({ offset, goals }: Progress, latest: Goal): number {
  if (goals.length >= MOST_GOALS) goals.pop();
  goals.push(latest);
  const met = goals.findLastIndex(({ endOffset }) => endOffset <= offset);
  goals.splice(0, Math.max(met, 0));
  return met < 0 ? 0 : (goals[0] as Goal).throughMs;
}
