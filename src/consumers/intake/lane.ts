/** Reads one lane of `ready` for a group. A slice's offsets are committed only once all of it is in Postgres. */

import type { Lane } from '../../core/model.js';
import type { Batch, Claim, Reader } from '../../kafka/types.js';
import type { LaneGate } from '../../runtime/lane-gate.js';
import { keepTrying, untilStopped } from '../../runtime/loops.js';
import { withReader } from '../../runtime/reading.js';
import { readLostTo } from '../../store/recovery/progress.js';
import type { ConsumerContext } from '../context.js';
import { CrashDetector } from './crash-detector.js';
import { Arrived, Intake } from './intake.js';
import type { Makers } from './makers.js';

// What is polled stays alive until it is in Postgres. Twice this made a drain a tenth dearer, in garbage collection.
const BUDGET_BYTES = 2 << 20;
// A poll of so many records is taken in several streams, so that Node prepares one slice while Postgres writes another.
const STREAMS = { count: 3, records: 2000 };
const PAUSED_POLL_MS = 200;

export function consumeLane(context: ConsumerContext, makers: Makers, lane: Lane, gate: LaneGate) {
  const { clock, group, names, signal } = context;
  const groupId = names.consumerGroup(group.settings.name, lane);
  const intakes = Array.from({ length: STREAMS.count }, () => new Intake(context, makers, lane));
  const crashes = new CrashDetector(context);

  const lostStretches = new WeakMap<Claim, number>();

  /** Up to where the partition is being read again. It matters only after a long gap. */
  async function lostTo(claim: Claim): Promise<number> {
    if (!group.isAfterLongGap) return 0;
    const read = () => keepTrying(context, 'read the offsets', () => readLostTo(context.db, groupId, claim));
    if (!lostStretches.has(claim)) lostStretches.set(claim, await read());
    return lostStretches.get(claim) as number;
  }

  /** False once the partitions are being handed over: their next owner must find no first attempt under way. */
  async function mayGoOn({ ending }: Claim): Promise<boolean> {
    while (!signal.aborted && !ending.aborted) {
      if (!group.isFresh()) await keepTrying(context, 'read the group', () => group.refresh());
      if (!group.paused) return true;
      await clock.sleep(PAUSED_POLL_MS, signal);
    }
    return false;
  }

  async function takeIn(intake: Intake, batches: readonly Batch[], isBehind: boolean): Promise<void> {
    const claim = batches[0]?.claim;
    if (!claim || !(await mayGoOn(claim))) return;
    const arrived = await inOrder(batches, crashes, lostTo);
    for (let next = 0; next < arrived.length; ) {
      await gate.turn(lane, isBehind || next > 0, signal);
      if (!(await mayGoOn(claim))) return;
      const end = await intake.takeSlice(arrived, next);
      const offsets = new Map<Claim, number>();
      for (const { from, record } of arrived.slice(next, end)) offsets.set(from, record.offset + 1);
      for (const [from, offset] of offsets) void from.commit(offset);
      next = end;
    }
    for (const batch of batches) void batch.claim.commit(batch.nextOffset);
  }

  async function step(reader: Reader): Promise<void> {
    gate.idle(lane);
    const polled = await reader.poll(signal);
    const shares = shareOut(polled);
    const busy = new Set(polled.map(({ claim }) => claim));
    // Streams go on each at its own pace, until one finds nothing more or the partitions are handed over.
    let isBacklog = shares.length > 1;
    const stream = async (intake: Intake, share: readonly Batch[]) => {
      for (let batches = share; batches.length > 0; ) {
        await takeIn(intake, batches, batches !== share);
        for (const { claim } of batches) busy.delete(claim);
        const isOver = signal.aborted || share[0]?.claim.ending.aborted;
        batches = isBacklog && !isOver ? reader.more(BUDGET_BYTES / STREAMS.count, busy) : [];
        for (const { claim } of batches) busy.add(claim);
      }
    };
    const streams = shares.map((share, index) =>
      stream(intakes[index] as Intake, share).finally(() => (isBacklog = false)),
    );
    await Promise.allSettled(streams);
    // The process is alive, however the slices ended.
    await crashes.forget();
    await Promise.all(streams);
  }

  const options = { groupId, topics: [names.ready(lane)], budgetBytes: BUDGET_BYTES };
  return withReader(context, options, (reader) => untilStopped(signal, () => step(reader)));
}

/** Splits a poll by partition into shares of about equal size. */
function shareOut(batches: readonly Batch[]): (readonly Batch[])[] {
  const size = (share: readonly Batch[]) => share.reduce((sum, { records }) => sum + records.length, 0);
  if (size(batches) < STREAMS.records) return [batches];
  const shares = Array.from({ length: STREAMS.count }, (): Batch[] => []);
  for (const batch of batches.toSorted((a, b) => b.records.length - a.records.length)) {
    shares.reduce((a, b) => (size(b) < size(a) ? b : a)).push(batch);
  }
  return shares;
}

/** Oldest first across partitions, where that keeps each partition's own order. */
async function inOrder(
  batches: readonly Batch[],
  crashes: CrashDetector,
  lostTo: (claim: Claim) => Promise<number>,
): Promise<Arrived<Claim>[]> {
  const arrived: Arrived<Claim>[] = [];
  for (const batch of batches) {
    const suspect = await crashes.isSuspect(batch);
    const end = await lostTo(batch.claim);
    for (const record of batch.records) arrived.push(new Arrived(batch.claim, record, suspect, record.offset < end));
  }
  if (batches.length < 2 || !batches.every(isInTimeOrder)) return arrived;
  return arrived.sort((a, b) => a.record.timestamp - b.record.timestamp);
}

function isInTimeOrder({ records }: Batch): boolean {
  return records.every((record, index) => record.timestamp >= (records[index - 1]?.timestamp ?? 0));
}
