/**
 * The consumer groups' part of the lag report: each one's backlog per lane, its failures and its dead letters, and the
 * reminders that no group handled.
 */
import { groupBy } from '../../core/lists.js';
import { LANES, type Lane } from '../../core/model.js';
import { TARGETS_GROUP } from '../../core/names.js';
import type { InRecord } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';
import { countRows } from '../../store/admin/lag-flow.js';
import { deadCounts, type GroupRow, groupRows, type PendingKind, pendingKinds } from '../../store/admin/lag-groups.js';
import { deferredSummary } from '../../store/delivery/deferred.js';
import { heldLines } from '../../store/delivery/lines.js';
import { owedInReplays, readOwed } from '../../store/owed/owed.js';
import { Unreadable } from '../../wire/types.js';
import { measureBacklog, type Survey, waitsSince } from './backlog.js';
import { laneOverdue } from './group-findings.js';
import type { FailingKind, GroupLag, LagFigures, LaneLag, SetAside } from './report.js';

/** Processes and groups say that they are alive every 5 s. */
export const ALIVE_WITHIN_MS = 20_000;
/** For how long a failure is recent. */
const RECENT_MS = 15 * 60_000;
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

async function groupLag(rt: Runtime, survey: Survey, row: GroupRow) {
  const { nowMs } = survey;
  const { name, observes, paused, pausedKinds, seenMs } = row;
  const catchingUp = (await owedInReplays(rt.db, row.groupNo, BACKLOGS_NAMED)).map(({ firstMs, ...rest }) => ({
    ...rest,
    overdueMs: Math.max(nowMs - firstMs, 0),
  }));
  const pending = await pendingKinds(rt.db, row.groupNo, { nowMs, failedSinceMs: nowMs - RECENT_MS });
  const setAside = (await deferredSummary(rt.db, row.groupNo, BACKLOGS_NAMED)).map(({ key, releasedMs, ...rest }) => ({
    ...rest,
    key: key.slice(key.indexOf(':') + 1) || null,
    overdueMs: pausedKinds.includes(rest.kind) ? 0 : Math.max(nowMs - releasedMs, 0),
  }));
  const held = pending.length > 0 ? await heldLines(rt.db, row.groupNo, BACKLOGS_NAMED) : [];
  const heldKeys = held.map(({ dueMs, ...rest }) => ({ ...rest, overdueMs: Math.max(nowMs - dueMs, 0) }));
  const lanes = await Promise.all(LANES.map((lane) => laneLag(rt, survey, row, lane, pending, setAside)));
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
    setAside,
    ...(catchingUp.length > 0 && { catchingUp }),
    ...(heldKeys.length > 0 && { heldKeys }),
  } satisfies Partial<GroupLag>;
}

async function laneLag(
  rt: Runtime,
  survey: Survey,
  row: GroupRow,
  lane: Lane,
  all: PendingKind[],
  setAside: SetAside[],
): Promise<LaneLag> {
  const { unread } = await survey.logs.standing(rt.names.consumerGroup(row.name, lane), [rt.names.ready(lane)]);
  const { overdueMs, inheritedMs, waiting, estimated } = await measureBacklog(survey, unread, {
    bytes: HEAD_BYTES,
    dueOut: ([head]) => head.timestamp,
    since: (records) => firstDue(rt, row, records),
  });
  const kinds = all.filter((each) => each.lane === lane);
  const active = kinds.filter(({ kind }) => !row.pausedKinds.includes(kind));
  const unreadMs = overdueMs - inheritedMs;
  const pendingOverdueMs = Math.max(
    0,
    ...active.map(({ readyMs }) => survey.nowMs - (readyMs ?? Infinity)),
    ...setAside.map((each) => (each.lane === lane ? each.overdueMs : 0)),
  );
  return {
    lane,
    overdueMs: unreadMs,
    inheritedMs: Math.max(overdueMs - Math.max(unreadMs, pendingOverdueMs), 0),
    waiting,
    estimated,
    pending: sum(kinds, (each) => each.pending),
    pendingOverdue: sum(active, (each) => each.overdue),
    pendingOverdueMs,
    pendingCapped: kinds.some((each) => each.capped),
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
