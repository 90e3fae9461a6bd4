/** Plans, starts, lists and cancels replays. The group's own processes do the reading. */
import { invalidInput, RipenError } from '../core/errors.js';
import type { Instant } from '../core/input/fields.js';
import { parseInstant } from '../core/input/instant.js';
import { inPartition } from '../kafka/partitions.js';
import type { Runtime } from '../runtime/context.js';
import { hasMembers, hasRecords, readyRanges } from '../runtime/ready.js';
import {
  addReplay,
  deleteReplay,
  type OffsetRange,
  type ReplayRequest,
  type ReplayStatus,
  readPrunedBefore,
  readReplays,
} from '../store/delivery/replays.js';
import { readInstallation } from '../store/installation/installation.js';
import { coverByReplay, takeBackFromReplays } from '../store/owed/owed.js';
import { databaseNow } from '../store/pg/sql.js';
import { type GroupTarget, requireGroup } from './groups.js';

export type { ReplayStatus };

export interface ReplayOptions extends GroupTarget {
  /** By the time of release, which is the due time unless Ripen was behind. Both ends are included. */
  from: 'oldest' | Instant;
  to?: Instant | undefined;
  /** Run effects again for what the group has had. Otherwise only gaps in its ledger are filled. */
  rerun?: boolean | undefined;
}

export interface ReplayPlan extends ReplayRequest {
  group: string;
  /** How many records of `ready` the range holds, of any kind. */
  records: number;
  ranges: OffsetRange[];
  /** A start was asked for, and `ready` still reached back to it. */
  expectsWhole: boolean;
  /** Whether the group would begin on it now. */
  canRun: boolean;
  /** Sentences on why the replay may do less than was asked, or not yet. */
  warnings: string[];
}

const iso = (ms: number) => new Date(ms).toISOString();

/** Changes nothing. Refuses a range whose ledger was pruned, since it could not tell a gap from a delivery. */
export async function planReplay(rt: Runtime, options: ReplayOptions): Promise<ReplayPlan> {
  const { group, kind = null, rerun = false } = options;
  const askedFromMs = options.from === 'oldest' ? undefined : parseInstant(options.from, 'from');
  const askedToMs = options.to === undefined ? Infinity : parseInstant(options.to, 'to');
  if (kind === '*') throw invalidInput('kind', 'kind must name one kind. Leave it out for all of them.');
  const { groupNo, paused } = await requireGroup(rt, options);
  const prunedBeforeMs = await readPrunedBefore(rt.db);
  const fromMs = Math.max(askedFromMs ?? prunedBeforeMs, 0);
  const toMs = Math.min(askedToMs, await databaseNow(rt.db));
  if (fromMs < prunedBeforeMs) {
    throw invalidInput(
      'from',
      `from is before ${iso(prunedBeforeMs)}, and the ledger before that was pruned, so effects could be repeated. ` +
        'Give a later time, or oldest.',
    );
  }
  if (toMs < fromMs) throw invalidInput('from', `from is after the end of the range, ${iso(toMs)}.`);

  const { ranges, keptFromMs } = await findRanges(rt, fromMs, toMs, toMs < askedToMs);
  const warnings: string[] = [];
  if (keptFromMs !== undefined && askedFromMs !== undefined) warnings.push(notWhole(fromMs, keptFromMs));
  const expectsWhole = askedFromMs !== undefined && keptFromMs === undefined;
  const isLive = await hasMembers(rt, group);
  if (!isLive) warnings.push(`Group "${group}" has no live process. A replay waits until one starts.`);
  if (paused) warnings.push(`Group "${group}" is paused. A replay waits until it is resumed.`);
  const records = ranges.reduce((sum, { start, end }) => sum + end - start, 0);
  const canRun = isLive && !paused;
  return { group, groupNo, kind, rerun, fromMs, toMs, records, ranges, expectsWhole, canRun, warnings };
}

/** `keptFromMs` is set if the range begins among deleted records: it is the time from which none is missing. */
async function findRanges(rt: Runtime, fromMs: number, toMs: number, isUntilNow: boolean) {
  const [kept, ranges] = await Promise.all([
    readyRanges(rt, 'start', 'end'),
    readyRanges(rt, fromMs, isUntilNow ? 'end' : toMs + 1),
  ]);
  let keptFromMs: number | undefined;
  for (const { topic, partition, start } of ranges) {
    if (start === 0 || (inPartition(kept, { topic, partition })?.start ?? 0) < start) continue;
    const [head] = (await rt.kafka.read({ topic, partition, offset: start }, 1024)).records;
    keptFromMs = Math.max(keptFromMs ?? 0, head?.timestamp ?? toMs);
  }
  return { ranges: ranges.filter(hasRecords), keptFromMs };
}

/**
 * The replay goes on in the group's processes, whatever becomes of this one. From its commit on, the janitor keeps its
 * records. Until then it may have been deleting all that was older than the history, and `warnings` then says so.
 */
export async function startReplay(
  { db }: Runtime,
  plan: ReplayPlan,
): Promise<{ replayNo: number; warnings: string[] }> {
  const replayNo = await db.transaction(async (tx) => {
    const replayNo = await addReplay(tx, plan, plan.ranges);
    await coverByReplay(tx, replayNo);
    return replayNo;
  });
  const safeFromMs = (await databaseNow(db)) - (await readInstallation(db)).historyMs;
  const isAtRisk = plan.expectsWhole && plan.fromMs <= safeFromMs;
  return { replayNo, warnings: isAtRisk ? [notWhole(plan.fromMs, safeFromMs + 1)] : [] };
}

function notWhole(fromMs: number, wholeFromMs: number): string {
  return `Ready may no longer reach back to ${iso(fromMs)}: it is sure to be whole only from ${iso(wholeFromMs)}.`;
}

export function listReplays({ db }: Runtime): Promise<ReplayStatus[]> {
  return readReplays(db);
}

export async function getReplay({ db }: Runtime, replayNo: number): Promise<ReplayStatus> {
  const [replay] = await readReplays(db, replayNo);
  if (replay) return replay;
  throw new RipenError('not-found', `there is no replay ${replayNo}, or it was cancelled. See \`ripen replay list\`.`);
}

/** Stops the reading. What has been read keeps its outcome, or its place in `pending`. Returns how far it got. */
export async function cancelReplay(rt: Runtime, replayNo: number): Promise<ReplayStatus> {
  const replay = await getReplay(rt, replayNo);
  await rt.db.transaction(async (tx) => {
    await takeBackFromReplays(tx, { replayNo });
    await deleteReplay(tx, replayNo);
  });
  return replay;
}
