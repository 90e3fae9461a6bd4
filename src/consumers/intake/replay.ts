/** Works through the group's replays, a leased cursor at a time. The ledger makes reading a record twice harmless. */
import { alignWait } from '../../core/shared-wakeups.js';
import { inPartition } from '../../kafka/partitions.js';
import type { LaneGate } from '../../runtime/lane-gate.js';
import { keepRunning } from '../../runtime/loops.js';
import { claimOwed, wantedByReplay } from '../../runtime/owed.js';
import { leaseEnd } from '../../store/delivery/pending.js';
import { advanceCursor, type LeasedCursor, leaseCursor } from '../../store/delivery/replays.js';
import { mirroredOffsets } from '../../store/flow/offsets.js';
import type { ConsumerContext } from '../context.js';
import { AFTER_SETBACK } from '../outcomes/work.js';
import { Arrived, Intake } from './intake.js';
import type { Makers } from './makers.js';

const IDLE_POLL_MS = 1600;
const READ_BYTES = 1 << 20;

export function runReplays(context: ConsumerContext, makers: Makers, gate: LaneGate): Promise<void> {
  const { clock, db, group, names, signal } = context;
  // Kept between cursors, because an intake learns how large a slice can be.
  let current: { key: string; intake: Intake } | undefined;
  return keepRunning(context, 'replay', async () => {
    const cursor = await leaseCursor(db, group.settings.groupNo, leaseEnd(clock, group.settings.leaseMs));
    if (!cursor) {
      if (!(await claimOwed(context, group.settings.groupNo)))
        await clock.sleep(alignWait(clock, IDLE_POLL_MS), signal);
      return;
    }
    const { replayNo, topic, kind, rerun, restores } = cursor;
    const key = `${replayNo} ${topic}`;
    if (current?.key !== key) {
      const lane = topic === names.ready('bulk') ? 'bulk' : 'ordinary';
      current = {
        key,
        intake: new Intake(context, makers, lane, {
          replayNo: restores ? AFTER_SETBACK.restored : replayNo,
          kind,
          rerun: rerun ? replayNo : 0,
          restores,
        }),
      };
    }
    await replayOneRead(context, gate, current.intake, cursor);
  });
}

async function replayOneRead(context: ConsumerContext, gate: LaneGate, intake: Intake, leased: LeasedCursor) {
  const { clock, db, group, kafka, signal } = context;
  const { topic, partition, offset } = leased;
  const from = { topic, partition };
  // It never passes the lane, or a reminder could go before an earlier one of its order key that the lane has yet to read.
  const end = Math.max(Math.min(leased.end, await laneOffset(context, leased)), offset);
  const { records, nextOffset } = await kafka.read({ ...from, offset }, READ_BYTES);
  const inRange = records.filter((record) => record.offset < end);
  const arrived = (await wantedByReplay(context, leased.replayNo, inRange)).map((record) => new Arrived(from, record));
  const offsetAt = (index: number) => arrived[index]?.record.offset ?? Math.min(nextOffset, end);

  let cursor: LeasedCursor | undefined = leased;
  let next = 0;
  while (next < arrived.length && !signal.aborted) {
    // Live reminders go first, as they do before the bulk lane.
    await gate.turn('bulk', true, signal);
    // Before each slice, so that a replay that was cancelled, or taken over, goes no further here.
    cursor = await advanceCursor(db, cursor, offsetAt(next), leaseEnd(clock, group.settings.leaseMs));
    if (!cursor) return;
    // A pause is not waited out here, where a cancel would go unseen.
    if ((await group.refresh()).paused) break;
    next = await intake.takeSlice(arrived, next);
  }
  await advanceCursor(db, cursor, offsetAt(next), 0);
  // A leader that has just taken over may not yet serve all that was there, and the lane may be behind.
  if (Math.min(nextOffset, end) <= offset) await clock.sleep(alignWait(clock, IDLE_POLL_MS), signal);
}

/** How far the group has read the cursor's partition. The mirror stands in where Kafka has no offset, as for a new group. */
async function laneOffset({ db, group, kafka, names }: ConsumerContext, { topic, partition }: LeasedCursor) {
  const groupId = names.consumerGroup(group.settings.name, topic === names.ready('bulk') ? 'bulk' : 'ordinary');
  const offsets = await Promise.all([kafka.admin.committed(groupId), mirroredOffsets(db, groupId)]);
  return inPartition(offsets.flat(), { topic, partition })?.offset ?? 0;
}
