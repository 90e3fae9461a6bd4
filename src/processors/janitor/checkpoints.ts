/**
 * Finds the cutoff: a time such that nothing scheduled or recorded before it is still in Kafka.
 *
 * That every reader is up to date now does not show it. Each hop gives a copy a new append time, so one that was
 * stuck for a month behind a stopped processor looks fresh as soon as it moves. A checkpoint therefore follows the
 * flow: it waits until a stage has finished with all it was given, notes the time, and asks the same of the next
 * stage for that time. With nothing stuck, the cutoff trails the clock by the horizon plus the history.
 */
import { holdMs } from '../../core/flow/ladder.js';
import { hasDeferredThrough } from '../../store/delivery/deferred.js';
import { soonestOrdered } from '../../store/flow/ordered.js';
import { readWatermark } from '../../store/flow/watermarks.js';
import {
  addCheckpoint,
  isRelayedThrough,
  passLastStage,
  passStage,
  readAwaited,
} from '../../store/retention/checkpoints.js';
import type { ProcessorContext } from '../context.js';
import { type Log, type Survey, slowest } from './survey.js';

// Each one that completes starts a pass over the tables, which so hold at most this fraction more than they must.
const CHECKPOINTS_PER_HISTORY = 32;
// Waits are set by Postgres's clock, and compared with the brokers'.
const SKEW_MS = 1000;

// A stage is named as a blocker once a checkpoint has waited for it for the history, and at least this long.
const STUCK_AFTER_MS = 60_000;

interface Stage {
  /** Left out for `ready`, whose readers are named one by one. */
  name?: string;
  /** How far beyond a checkpoint's arrival the stage must get. */
  aheadMs: number;
  hasPassed(throughMs: number): Promise<boolean>;
}

function stagesOf(context: ProcessorContext, survey: Survey): Stage[] {
  const { db, kafka } = context;
  // A stale leader's log ends early, and would look read. So a stage waits until its leaders are proven.
  const reaches = (floorOf: (log: Log) => number) => async (logs: Log[], throughMs: number) => {
    const offsets = await kafka.admin.provenOffsets(logs, Math.floor(throughMs) + 1);
    return logs.every((log, index) => (offsets[index] ?? Infinity) <= floorOf(log));
  };
  const isRead = reaches((log) => Math.max(log.start, slowest(log)));
  // A replay that began just as its records were deleted may still have them in hand.
  const isDeleted = reaches((log) => {
    const replays = log.holds.filter(({ by }) => 'replayNo' in by);
    return Math.min(log.start, ...replays.map(({ offset }) => offset));
  });
  return [
    {
      name: 'the router',
      aheadMs: 0,
      hasPassed: async (ms) => (await readWatermark(db)) >= ms && isRead(survey.schedule, ms),
    },
    { name: 'the scanner or the relay', aheadMs: 0, hasPassed: (ms) => isRelayedThrough(db, ms) },
    {
      name: 'a tier',
      // All that has entered the tiers is due within the horizon. A head that is not due out holds nothing back.
      aheadMs: survey.longestHorizonMs + SKEW_MS,
      async hasPassed(ms) {
        for (const { tierMs, logs } of survey.tiers) if (!(await isRead(logs, ms - holdMs(tierMs)))) return false;
        return true;
      },
    },
    {
      name: 'release',
      aheadMs: SKEW_MS,
      hasPassed: async (ms) => (await isRead(survey.final, ms)) && (await soonestOrdered(db)) > ms,
    },
    // Deleted, not just read: while a copy is on `ready`, a replay can bring it back. What a group has deferred is a copy too.
    {
      aheadMs: SKEW_MS,
      hasPassed: async (ms) => (await isDeleted(survey.ready, ms)) && !(await hasDeferredThrough(db, ms)),
    },
  ];
}

/** Returns the stages at which checkpoints are stuck. */
export async function advanceCheckpoints(context: ProcessorContext, survey: Survey): Promise<{ stage: string }[]> {
  const { db } = context;
  const { nowMs, historyMs } = survey;
  const stuck: { stage: string }[] = [];
  const stages = stagesOf(context, survey);
  for (const { stage, oldestMs, newestMs } of await readAwaited(db, stages.length - 1, historyMs)) {
    let hasMoved = false;
    for (const throughMs of new Set([Math.min(newestMs, nowMs), oldestMs])) {
      if (throughMs > nowMs || !(await stages[stage]?.hasPassed(throughMs))) continue;
      const next = stages[stage + 1];
      await (next ? passStage(db, stage, throughMs, next.aheadMs) : passLastStage(db, stage, throughMs));
      hasMoved = true;
      break;
    }
    const { name } = stages[stage] ?? {};
    if (name && !hasMoved && nowMs - oldestMs > Math.max(historyMs, STUCK_AFTER_MS)) stuck.push({ stage: name });
  }
  await addCheckpoint(db, historyMs / CHECKPOINTS_PER_HISTORY);
  return stuck;
}
