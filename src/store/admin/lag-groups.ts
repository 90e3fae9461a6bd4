/** What `lag` asks about the groups. Every count is bounded. */

import type { QueueLane } from '../../core/model.js';
import { pendingHeads } from '../delivery/queue.js';
import { texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';

const PENDING_ROWS_PER_GROUP = 100_000;
const KINDS_PER_GROUP = 500;
const DEFERRED_ROWS = 50_000;
const PUT_BACK_WITHIN_MS = 5000;
const DEAD_ROWS = 100_000;

export interface GroupRow {
  groupNo: number;
  name: string;
  paused: boolean;
  observes: boolean;
  seenMs: number;
  kinds: string[];
  pausedKinds: string[];
}

export function groupRows(sql: Sql): Promise<GroupRow[]> {
  return sql.rows(
    `select group_no as "groupNo", name, paused, observes, seen_ms as "seenMs",
       array(select kind from {ns}.group_kinds k where k.group_no = g.group_no and k.handled) as kinds,
       array(select kind from {ns}.group_kinds k where k.group_no = g.group_no and k.paused order by 1) as "pausedKinds"
     from {ns}.groups g order by name`,
  );
}

export interface PendingKind {
  kind: string;
  lane: QueueLane;
  pending: number;
  capped: boolean;
  overdue: number;
  /** Since when the most overdue has waited in this group, and since when in all. Null if each is excused. */
  readyMs: number | null;
  sinceMs: number | null;
  failing: number;
  error: string | null;
  /** The attempt that began first, of those under way. */
  attempt: { id: string; leasedMs: number } | null;
}

const UNTRIED = 'lease is null and failed + crashes = 0 and snoozed_until_ms is null';
// A first attempt is overdue from the release, even if a rate limit has given it a later time. Any other is overdue from
// its own time, which for a leased row is when the lease runs out. Behind a snooze or a pause, a line rests as asked.
const READY_MS = `case
  when resume_ms is not null and exists (
    select from {ns}.pending head where head.group_no = $1 and head.line = p.line and head.resume_ms is null
      and (head.snoozed_until_ms = head.run_at_ms and head.run_at_ms > $5 or head.kind = any($6)) offset 0) then null
  else coalesce(case when ${UNTRIED} then released_ms end, resume_ms, run_at_ms) end`;
// A row that has just been leased may yet be put back uncalled, so the wait that it has had still counts.
const SINCE_MS = `case when ${UNTRIED} then since_ms
  when lease is not null and attempts = 1 and snoozed_until_ms is null and leased_ms > $5::bigint - ${PUT_BACK_WITHIN_MS}
    then since_ms + $5::bigint - leased_ms end`;
const IS_FAILING = `failed + crashes > 0 and failures <> '[]' and snoozed_until_ms is distinct from run_at_ms`;

/** A row per kind and lane. The kinds share the budget, so that a flood of one hides no other. */
export async function pendingKinds(sql: Sql, { groupNo, pausedKinds }: GroupRow, nowMs: number) {
  const all = await pendingHeads(sql, groupNo);
  const isPaused = ({ kind }: { kind: string }) => Number(pausedKinds.includes(kind));
  const heads = all.sort((a, b) => isPaused(a) - isPaused(b) || a.runAt - b.runAt).slice(0, KINDS_PER_GROUP);
  if (heads.length === 0) return [];
  const rows = await sql.rows<PendingKind>(
    `select h.kind, h.lane, c.*, c.pending = $4 as capped
     from unnest($2::text[], $3::text[]) h(kind, lane), lateral (
       select count(*) as pending, count(*) filter (where ready_ms < $5) as overdue,
         min(ready_ms) as "readyMs", min(least(ready_ms, since_ms)) filter (where ready_ms is not null) as "sinceMs",
         count(error) as failing, max(error) as error,
         (array_agg(json_build_object('id', id, 'leasedMs', leased_ms) order by leased_ms)
           filter (where leased_ms is not null))[1] as attempt
       from (
         select id, ${READY_MS} as ready_ms, ${SINCE_MS} as since_ms,
           case when lease is not null and run_at_ms > $5 then leased_ms end as leased_ms,
           case when ${IS_FAILING} then left(coalesce(failures -> -1 ->> 'message', ''), 300) end as error
         from {ns}.pending p where p.group_no = $1 and p.kind = h.kind and p.lane = h.lane order by run_at_ms limit $4
       ) r
     ) c`,
    [
      groupNo,
      texts(heads, (head) => head.kind),
      texts(heads, (head) => head.lane),
      Math.floor(PENDING_ROWS_PER_GROUP / heads.length),
      nowMs,
      pausedKinds,
    ],
  );
  return all.length > heads.length ? rows.map((row) => ({ ...row, capped: true })) : rows;
}

export interface DeferredKind {
  lane: QueueLane;
  kind: string;
  /** Empty for none. */
  key: string;
  /** Whether these wait for an earlier delivery of their id, and not for room. */
  replacing: boolean;
  reminders: number;
  /** As for pending rows. Null for a paused kind, and for what a replay brings. */
  readyMs: number | null;
  sinceMs: number | null;
}

/** By lane, kind and key, the most overdue first. */
export function deferredKinds(sql: Sql, { groupNo, pausedKinds }: GroupRow, limit: number): Promise<DeferredKind[]> {
  const oldest = (isExcused: boolean) => `(
    select lane, kind, key, id, reminders, released_ms, since_ms, ${isExcused} as excused from {ns}.deferred
    where group_no = $1 and (kind = any($2) or lane = 'replay') = ${isExcused} order by released_ms limit ${DEFERRED_ROWS})`;
  return sql.rows(
    `select lane, kind, key, id is not null as replacing, sum(reminders)::bigint as reminders,
       min(released_ms) filter (where not excused) as "readyMs",
       min(least(released_ms, since_ms)) filter (where not excused) as "sinceMs"
     from (${oldest(false)} union all ${oldest(true)}) d group by 1, 2, 3, 4 order by 7, 5 desc, 2, 3 limit $3`,
    [groupNo, pausedKinds, limit],
  );
}

/**
 * Counts the latest dead letters by group. `groupNo` is null for those of the processors. The new ones, which nobody has
 * dismissed, are counted apart, so that no number of dismissed ones hides them.
 */
export function deadCounts(sql: Sql) {
  const latest = (isNew: boolean) =>
    `(select group_no, reason, dismissed from {ns}.dead_letters where ${isNew ? 'not' : ''} dismissed
      order by dead_no desc limit ${DEAD_ROWS})`;
  return sql.rows<{ groupNo: number | null; total: number; new: number; conflicts: number }>(
    `select group_no as "groupNo", count(*) as total, count(*) filter (where not dismissed) as new,
       count(*) filter (where not dismissed and reason = 'id-conflict') as conflicts
     from (${latest(true)} union all ${latest(false)}) d group by 1`,
  );
}
