/** The ledger consumer for one lane: it writes the ledger, commits that, and only then commits offsets. */

import type { Lane } from '../../core/model.js';
import type { Batch, Claim, Reader } from '../../kafka/types.js';
import type { LaneGate } from '../../runtime/lane-gate.js';
import { untilStopped } from '../../runtime/loops.js';
import { withReader } from '../../runtime/reading.js';
import type { ConsumerContext } from '../context.js';
import { Background } from './background.js';
import type { Backlog } from './backlog.js';
import { Bursts } from './bursts.js';
import { CrashDetector } from './crash-detector.js';
import { type Arrived, Intake } from './intake.js';
import { SlowHandlers } from './slow-handlers.js';

const BUDGET_BYTES = 4 << 20;
// Under a backlog slices are taken side by side, so that Node prepares one while Postgres writes another. `run` needs just
// one, since its outcomes are written beside the lane. A batch is not split, so a third fills its waits for the disk.
const STREAMS = { run: 1, transaction: 2, transactionBatch: 3, shared: 2 };
const BACKLOG_RECORDS = 2000;

export function consumeLane(context: ConsumerContext, lane: Lane, gate: LaneGate, backlog: Backlog): Promise<void> {
  const { clock, group, names } = context;
  const offsets = new OffsetQueue();
  const signal = AbortSignal.any([context.signal, offsets.failed]);
  const groupId = names.consumerGroup(group.settings.name, lane);
  const background = new Background();
  const { only } = group.settings.routes;
  const shared = only
    ? undefined
    : { background, slow: new SlowHandlers(clock, background), bursts: new Bursts(clock, background) };
  const length = STREAMS[only?.mode ?? 'shared'];
  const intakes = Array.from({ length }, () => new Intake(context, lane, { is: 'live', backlog, shared }));
  const crashes = new CrashDetector(context);

  async function takeIn(intake: Intake, batches: readonly Batch[]): Promise<void> {
    let arrived = await lineUp(batches, crashes);
    for (let next = 0; next < arrived.length && !signal.aborted; ) {
      await gate.turn(lane, next > 0, signal);
      const { end, stored } = await intake.takeSlice(arrived, next);
      void offsets.commitAfter(stored, new Map(arrived.slice(next, end).map((a) => [a.from, a.record.offset + 1])));
      next = end;
      if (arrived[next]?.from.revoked.aborted) {
        arrived = arrived.slice(next).filter(({ from }) => !from.revoked.aborted);
        next = 0;
      }
    }
  }

  async function step(reader: Reader): Promise<void> {
    gate.idle(lane);
    const batches = await reader.poll(signal);
    const streams = shareOut(batches, intakes.length).map((share, index) => takeIn(intakes[index] as Intake, share));
    await Promise.allSettled(streams);
    const claims = batches.map(({ claim }) => claim);
    // A stop in the middle of a slice is no crash.
    if (signal.aborted) return crashes.forget(claims);
    await Promise.all(streams);
    const committed = offsets.commitAfter(undefined, new Map(batches.map((batch) => [batch.claim, batch.nextOffset])));
    if (crashes.areOpen) void committed.then((isDone) => (isDone ? crashes.forget(claims) : undefined));
  }

  return withReader(context, { groupId, topics: [names.ready(lane)], budgetBytes: BUDGET_BYTES }, async (reader) => {
    await untilStopped(signal, () => step(reader)).finally(() => offsets.drained());
    if (!context.signal.aborted) offsets.failed.throwIfAborted();
  });
}

/** Commits offsets in the order in which their records were read, since a slow handler's slice or a burst is stored late. */
class OffsetQueue {
  readonly #failure = new AbortController();
  #stored: Promise<unknown> = Promise.resolve();

  /** Aborts if a slice could not be stored. Nothing after that slice is committed. */
  get failed(): AbortSignal {
    return this.#failure.signal;
  }

  /** Resolves with whether the offsets were committed. Never rejects. */
  async commitAfter(stored: Promise<unknown> | undefined, offsets: ReadonlyMap<Claim, number>): Promise<boolean> {
    const earlier = this.#stored;
    this.#stored = Promise.resolve(stored)
      .catch((error) => this.#failure.abort(error))
      .then(() => earlier);
    await this.#stored;
    if (this.failed.aborted) return false;
    await Promise.all([...offsets].map(([claim, offset]) => claim.commit(offset)));
    return true;
  }

  async drained(): Promise<void> {
    await this.#stored;
  }
}

/** Splits a backlog by partition into shares of about equal size. */
function shareOut(batches: readonly Batch[], length: number): (readonly Batch[])[] {
  const size = (share: readonly Batch[]) => share.reduce((sum, { records }) => sum + records.length, 0);
  if (size(batches) < BACKLOG_RECORDS) return [batches];
  const shares = Array.from({ length }, (): Batch[] => []);
  for (const batch of batches.toSorted((a, b) => b.records.length - a.records.length)) {
    shares.reduce((a, b) => (size(b) < size(a) ? b : a)).push(batch);
  }
  return shares;
}

/** Oldest first across partitions, where that keeps each partition's own order. */
async function lineUp(batches: readonly Batch[], crashes: CrashDetector): Promise<(Arrived & { from: Claim })[]> {
  const arrived: (Arrived & { from: Claim })[] = [];
  for (const batch of batches) {
    const suspect = await crashes.isSuspect(batch);
    for (const record of batch.records) arrived.push({ from: batch.claim, record, suspect });
  }
  if (batches.length < 2 || !batches.every(isInTimeOrder)) return arrived;
  return arrived.sort((a, b) => a.record.timestamp - b.record.timestamp);
}

function isInTimeOrder({ records }: Batch): boolean {
  return records.every((record, index) => record.timestamp >= (records[index - 1]?.timestamp ?? 0));
}
