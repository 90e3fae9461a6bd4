/**
 * The consumer groups' part of the lag report: each one's backlog per lane, its failures and its dead letters, and the
 * reminders that no group handled.
 */
import { groupBy } from '../../core/lists.js';
import { LANES, type Lane } from '../../core/model.js';
import { TARGET_HEADER, TARGETS_GROUP } from '../../core/names.js';
import type { Runtime } from '../../runtime/context.js';
import { countRows } from '../../store/admin/lag-flow.js';
import {
  deadCounts,
  type GroupRow,
  groupRows,
  type PendingKind,
  pendingKinds,
  unhandledKinds,
} from '../../store/admin/lag-groups.js';
import { backlogSummary } from '../../store/delivery/backlog.js';
import { heldLines } from '../../store/delivery/lines.js';
import { measureBacklog, type Survey } from './backlog.js';
import type { FailingKind, GroupLag, LagFigures, LaneLag, SetAside, UnhandledKind } from './report.js';

/** Processes and groups say that they are alive every 5 s. */
export const ALIVE_WITHIN_MS = 20_000;
/** For how long a dead letter is new, and a failure recent. */
export const RECENT_MS = 15 * 60_000;
const UNHANDLED_WITHIN_MS = 60 * 60_000;
const BACKLOGS_NAMED = 20;
const HEAD_BYTES = 1024;
const TAIL = { records: 100, bytes: 64 << 10 };

export async function groupLags(
  rt: Runtime,
  survey: Survey,
): Promise<Pick<LagFigures, 'released' | 'groups' | 'deadLetters' | 'unhandled'>> {
  const { db } = rt;
  const { nowMs } = survey;
  const rows = await groupRows(db);
  const [groups, dead, allDead, unhandled] = await Promise.all([
    Promise.all(rows.map((row) => groupLag(rt, survey, row))),
    deadCounts(db, nowMs - RECENT_MS),
    countRows(db, 'dead_letters'),
    rows.some(({ name }) => name !== TARGETS_GROUP)
      ? unhandledKinds(db, nowMs - UNHANDLED_WITHIN_MS, TARGETS_GROUP)
      : withoutGroups(rt, survey),
  ]);
  return {
    released: survey.logs.written(LANES.map((lane) => rt.names.ready(lane))),
    groups: groups.map((group, index) => {
      const own = dead.find(({ groupNo }) => groupNo === rows[index]?.groupNo);
      return { ...group, deadLetters: own?.total ?? 0, newDeadLetters: own?.new ?? 0 };
    }),
    deadLetters: { total: allDead.count, new: sum(dead, (each) => each.new), estimated: allDead.estimated },
    unhandled,
  };
}

async function groupLag(rt: Runtime, survey: Survey, row: GroupRow) {
  const { nowMs } = survey;
  const { name, observes, paused, pausedKinds, seenMs } = row;
  const pending = await pendingKinds(rt.db, row.groupNo, { nowMs, failedSinceMs: nowMs - RECENT_MS });
  const setAside = (await backlogSummary(rt.db, row.groupNo, BACKLOGS_NAMED)).map(({ key, releasedMs, ...rest }) => ({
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
    overdueMs: Math.max(...lanes.flatMap((lane) => [lane.overdueMs, lane.pendingOverdueMs])),
    lanes,
    failing: failingKinds(row, pending),
    setAside,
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
  // From its release, not its due time: what came before is another stage's delay.
  const { overdueMs, waiting, estimated } = await measureBacklog(survey, unread, {
    bytes: HEAD_BYTES,
    dueOut: ([head]) => head.timestamp,
  });
  const kinds = all.filter((each) => each.lane === lane);
  const active = kinds.filter(({ kind }) => !row.pausedKinds.includes(kind));
  return {
    lane,
    overdueMs,
    waiting,
    estimated,
    pending: sum(kinds, (each) => each.pending),
    pendingOverdue: sum(active, (each) => each.overdue),
    pendingOverdueMs: Math.max(
      0,
      ...active.map(({ readyMs }) => survey.nowMs - (readyMs ?? Infinity)),
      ...setAside.map((each) => (each.lane === lane ? each.overdueMs : 0)),
    ),
    pendingCapped: kinds.some((each) => each.capped),
  };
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

/** With no group to pass anything over, the end of `ready` tells. Those bound for target topics need no group. */
async function withoutGroups({ names }: Runtime, { logs, nowMs }: Survey): Promise<UnhandledKind[]> {
  const tails = await Promise.all(
    LANES.flatMap((lane) => logs.kept(names.ready(lane))).map(async (span) => {
      const tail = { ...span, offset: Math.max(span.offset, span.end - TAIL.records) };
      const { records } = await logs.head(tail, TAIL.bytes);
      const own = records.filter(({ headers }) => !headers.some(({ name }) => name === TARGET_HEADER));
      const reminders = Math.round(((span.end - span.offset) * own.length) / Math.max(records.length, 1));
      return { reminders, lastMs: own.at(-1)?.timestamp ?? 0 };
    }),
  );
  const lastMs = Math.max(0, ...tails.map((tail) => tail.lastMs));
  if (lastMs < nowMs - UNHANDLED_WITHIN_MS) return [];
  return [{ kind: null, reminders: sum(tails, (tail) => tail.reminders), lastMs }];
}

function sum<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}
