/** What `lag` asks about the groups. Every count is bounded. */

import type { QueueLane } from '../../core/model.js';
import { sameDelivery } from '../delivery/delivery-rule.js';
import { pendingHeads } from '../delivery/queue.js';
import { texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';

const PENDING_ROWS_PER_GROUP = 100_000;
const KINDS_PER_GROUP = 500;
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
  /** When the soonest could first have been attempted. */
  readyMs: number | null;
  failing: number;
  error: string | null;
}

/** A row per kind and lane. The kinds share the budget, so that a flood of one hides no other. */
export async function pendingKinds(sql: Sql, groupNo: number, at: { nowMs: number; failedSinceMs: number }) {
  const all = await pendingHeads(sql, groupNo);
  const heads = all.sort((a, b) => a.runAt - b.runAt).slice(0, KINDS_PER_GROUP);
  if (heads.length === 0) return [];
  const own = 'p.group_no = $1 and p.kind = h.kind and p.lane = h.lane';
  const rows = await sql.rows<PendingKind>(
    `select h.kind, h.lane, c.*, c.pending = $4 as capped,
       -- A reminder that was scheduled for the past has been waiting only since the group read it.
       (select greatest(p.run_at_ms, (
          select floor(date_part('epoch', l.recorded_at) * 1000)::bigint from {ns}.ledger l
          where p.attempts = 0 and ${sameDelivery('l', 'p')}))
        from {ns}.pending p where ${own} order by p.run_at_ms limit 1) as "readyMs"
     from unnest($2::text[], $3::text[]) h(kind, lane), lateral (
       select count(*) as pending, count(*) filter (where run_at_ms < $5) as overdue,
         count(error) as failing, max(error) as error
       from (
         select run_at_ms, case when failed + crashes > 0 and (failures -> -1 ->> 'at') >= $6 collate "C"
           then left(coalesce(failures -> -1 ->> 'message', ''), 300) end as error
         from {ns}.pending p where ${own} order by run_at_ms limit $4
       ) r
     ) c`,
    [
      groupNo,
      texts(heads, (head) => head.kind),
      texts(heads, (head) => head.lane),
      Math.floor(PENDING_ROWS_PER_GROUP / heads.length),
      at.nowMs,
      new Date(at.failedSinceMs).toISOString(),
    ],
  );
  return all.length > heads.length ? rows.map((row) => ({ ...row, capped: true })) : rows;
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
