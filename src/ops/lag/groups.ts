/**
 * The consumer groups' part of the lag report: each one's backlog per lane, its failures and its dead letters, and the
 * reminders that no group handled.
 */

import { waitsSince } from '../../core/flow/reminder.js';
import { groupBy } from '../../core/lists.js';
import { LANES, type Lane } from '../../core/model.js';
import { TARGETS_GROUP } from '../../core/names.js';
import type { InRecord } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';
import { countRows } from '../../store/admin/lag-flow.js';
import {
  type DeferredKind,
  deadCounts,
  deferredKinds,
  type GroupRow,
  groupRows,
  type PendingKind,
  pendingKinds,
} from '../../store/admin/lag-groups.js';
import { blockedLines } from '../../store/delivery/lines.js';
import { owedInReplays, readOwed } from '../../store/owed/owed.js';
import { Unreadable } from '../../wire/types.js';
import { measureBacklog, type Survey } from './backlog.js';
import { laneOverdue } from './group-findings.js';
import type { FailingKind, GroupLag, LagFigures, LaneLag } from './report.js';

/** Processes and groups say that they are alive every 5 s. */
export const ALIVE_WITHIN_MS = 20_000;
const BACKLOGS_NAMED = 20;
// A few hundred reminders of each partition.
const HEAD_BYTES = 64 << 10;

export async function groupLags(
  rt: Runtime,
  survey: Survey,
): Promise<Pick<LagFigures, 'released' | 'groups' | 'deadLetters' | 'unhandled' | 'owed'>> {
  const { db } = rt;
  // What is owed passes to a group in one transaction. Read in this order, it is seen in one place or the other.
  const owed = await readOwed(db);
  const rows = await groupRows(db);
  const [groups, dead, allDead] = await Promise.all([
    Promise.all(rows.map((row) => groupLag(rt, survey, row))),
    deadCounts(db),
    countRows(db, 'dead_letters'),
  ]);
  const { firstMs, ...total } = owed.total;
  return {
    released: survey.logs.written(LANES.map((lane) => rt.names.ready(lane))),
    groups: groups.map((group, index) => {
      const own = dead.find(({ groupNo }) => groupNo === rows[index]?.groupNo);
      return { ...group, deadLetters: own?.total ?? 0, newDeadLetters: own?.new ?? 0 };
    }),
    deadLetters: {
      total: allDead.count,
      new: sum(dead, (each) => each.new),
      conflicts: sum(dead, (each) => each.conflicts),
      estimated: allDead.estimated,
    },
    unhandled: owed.kinds,
    owed: { ...total, overdueMs: Math.max(survey.nowMs - firstMs, 0) },
  };
}

/** What a group has read and not finished. */
interface Waiting {
  pending: PendingKind[];
  deferred: DeferredKind[];
}

async function groupLag(rt: Runtime, survey: Survey, row: GroupRow) {
  const { db } = rt;
  const { nowMs } = survey;
  const { groupNo, name, observes, paused, pausedKinds, seenMs } = row;
  const ago = (ms: number | null) => Math.max(nowMs - (ms ?? nowMs), 0);
  // In the order in which a reminder passes through them, so that one which moves meanwhile is not missed.
  const owed = await owedInReplays(db, groupNo, BACKLOGS_NAMED);
  const unread = await Promise.all(LANES.map((lane) => unreadOn(rt, survey, row, lane)));
  const deferred = await deferredKinds(db, row, BACKLOGS_NAMED);
  const pending = await pendingKinds(db, row, nowMs);
  const blocked = pending.length > 0 ? await blockedLines(db, groupNo, BACKLOGS_NAMED) : [];

  const lanes = unread.map((each) => laneLag(each, row, { pending, deferred }, ago));
  const catchingUp = owed.map(({ firstMs, ...rest }) => ({ ...rest, overdueMs: ago(firstMs) }));
  const heldKeys = blocked.map(({ dueMs, ...rest }) => ({ ...rest, overdueMs: ago(dueMs) }));
  const [longestAttempt] = pending
    .flatMap(({ kind, attempt }) => (attempt ? { id: attempt.id, kind, runningMs: ago(attempt.leasedMs) } : []))
    .sort((a, b) => b.runningMs - a.runningMs);
  return {
    name,
    observes,
    running: seenMs > nowMs - ALIVE_WITHIN_MS,
    seenMs,
    paused,
    pausedKinds,
    overdueMs: Math.max(...lanes.map(laneOverdue), ...catchingUp.map((each) => each.overdueMs)),
    lanes,
    failing: failingKinds(row, pending),
    deferred: deferred.map(({ key, readyMs, sinceMs, ...rest }) => ({
      ...rest,
      key: key.slice(key.indexOf(':') + 1) || null,
      overdueMs: ago(sinceMs),
    })),
    ...(catchingUp.length > 0 && { catchingUp }),
    ...(heldKeys.length > 0 && { heldKeys }),
    ...(longestAttempt && { longestAttempt }),
  } satisfies Partial<GroupLag>;
}

async function unreadOn(rt: Runtime, survey: Survey, row: GroupRow, lane: Lane) {
  const { unread } = await survey.logs.standing(rt.names.consumerGroup(row.name, lane), [rt.names.ready(lane)]);
  const backlog = await measureBacklog(survey, unread, {
    bytes: HEAD_BYTES,
    dueOut: ([head]) => head.timestamp,
    since: (records) => firstDue(rt, row, records),
  });
  return { lane, ...backlog };
}

function laneLag(
  unread: Awaited<ReturnType<typeof unreadOn>>,
  { pausedKinds }: GroupRow,
  { pending, deferred }: Waiting,
  ago: (ms: number | null) => number,
): LaneLag {
  const { lane, waiting, estimated } = unread;
  // What an operator replays has no time by which it is due. It counts as pending, on the ordinary lane, and is never late.
  const counted = pending.filter((each) => (each.lane === 'bulk') === (lane === 'bulk'));
  const active = pending.filter((each) => each.lane === lane && !pausedKinds.includes(each.kind));
  const read = [...active, ...deferred.filter((each) => each.lane === lane)];
  const overdueMs = unread.overdueMs - unread.inheritedMs;
  const pendingOverdueMs = Math.max(0, ...read.map(({ readyMs }) => ago(readyMs)));
  const inAllMs = Math.max(unread.overdueMs, ...read.map(({ sinceMs }) => ago(sinceMs)));
  return {
    lane,
    overdueMs,
    inheritedMs: inAllMs - Math.max(overdueMs, pendingOverdueMs),
    waiting,
    estimated,
    pending: sum(counted, (each) => each.pending),
    pendingOverdue: sum(active, (each) => each.overdue),
    pendingOverdueMs,
    pendingCapped: counted.some((each) => each.capped),
  };
}

/** Since when the most overdue of the records has waited, among those that the group will attempt. */
async function firstDue({ wire }: Runtime, row: GroupRow, records: readonly InRecord[]): Promise<number> {
  const values = records.map((record) => (record.unreadable ? null : record.value));
  // With the registry away, the time of release must do.
  const deliveries = await wire.decodeDeliveries(values).catch(() => []);
  return deliveries.reduce((first, each) => {
    if (each instanceof Unreadable || (each.target !== null) !== (row.name === TARGETS_GROUP)) return first;
    const isTaken = (row.kinds.includes(each.kind) || row.kinds.includes('*')) && !row.pausedKinds.includes(each.kind);
    return isTaken ? Math.min(first, waitsSince(each)) : first;
  }, Infinity);
}

function failingKinds(row: GroupRow, pending: PendingKind[]): FailingKind[] {
  const failing = pending.filter((each) => each.failing > 0 && !row.paused && !row.pausedKinds.includes(each.kind));
  return [...groupBy(failing, (each) => each.kind)]
    .map(([kind, lanes]) => ({
      kind,
      registered: row.kinds.includes(kind),
      reminders: sum(lanes, (each) => each.failing),
      error: lanes[0]?.error ?? '',
    }))
    .sort((a, b) => b.reminders - a.reminders);
}

function sum<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}
