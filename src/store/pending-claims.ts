/** Finding and claiming the pending deliveries that are due an attempt. */
import { CANCEL_NOTICE_MS } from '../core/marks.js';
import type { Lane } from '../core/model.js';
import type { StoredFailure } from './columns.js';
import type { Lease } from './pending.js';
import { oneRow, type Sql } from './sql.js';

/** From this many crashes on, a delivery is attempted one at a time, to find out whether it is the cause. */
export const SUSPECT_CRASHES = 2;
const FAR_RETRY_MS = 3_600_000;

export interface PendingRow extends Lease {
  id: string;
  kind: string;
  /** Begun before this claim. */
  attempts: number;
  crashes: number;
  failed: number;
  rerun: number;
  replayed: boolean;
  failures: StoredFailure[];
  body: Buffer;
}

export interface Head {
  kind: string;
  lane: Lane;
  runAt: number;
}

export interface ClaimOptions {
  groupNo: number;
  lease: number;
  leaseMs: number;
  /** Whether to take rows whose lease has run out. */
  takeOver: boolean;
}

/** The soonest row of each kind and lane, by one index probe apiece. */
export function pendingHeads(sql: Sql, groupNo: number): Promise<Head[]> {
  const first = (after: string) =>
    `select kind, lane, run_at_ms from {ns}.pending where group_no = $1 ${after} order by kind, lane, run_at_ms limit 1`;
  return sql.rows(
    `with recursive head as (
       (${first('')})
       union all
       select n.* from head h, lateral (
         (${first(`and kind = h.kind and lane = 'ordinary' and h.lane = 'bulk'`)}) union all (${first('and kind > h.kind')})
         limit 1
       ) n
     )
     select kind, lane, run_at_ms as "runAt" from head`,
    [groupNo],
  );
}

const CRASHES = 'crashes + (lease is not null)::integer';

// A retry waits for the watermark as a reminder does, so a cancel sent during an outage still stops it.
const claim = (filter: string, limit: string) => `
  update {ns}.pending set lease = $2, run_at_ms = {ns}.now_ms() + $3, attempts = attempts + 1, crashes = ${CRASHES}
  where pending_no = any(array(
    select pending_no from {ns}.pending
    where group_no = $1 and ${filter} and run_at_ms <= (select {ns}.now_ms())
      and case when lease is null then run_at_ms <= (select through_ms + ${CANCEL_NOTICE_MS} from {ns}.watermark) else $4 end
    order by run_at_ms limit ${limit} for update skip locked))
  returning pending_no as "pendingNo", lease, id, kind, attempts - 1 as attempts, crashes, failed, rerun, failures, body,
    replayed`;

const CLAIM_DUE = claim(`kind = $5 and lane = $6 and ${CRASHES} < ${SUSPECT_CRASHES}`, '$7');
const CLAIM_SUSPECT = claim(`kind = any($5) and crashes > 0 and ${CRASHES} >= ${SUSPECT_CRASHES}`, '1');

export function claimPending(sql: Sql, options: ClaimOptions, head: Head, limit: number): Promise<PendingRow[]> {
  const { groupNo, lease, leaseMs, takeOver } = options;
  return sql.rows(CLAIM_DUE, [groupNo, lease, leaseMs, takeOver, head.kind, head.lane, limit]);
}

export function claimSuspect(sql: Sql, options: ClaimOptions, kinds: readonly string[]): Promise<PendingRow[]> {
  return sql.rows(CLAIM_SUSPECT, [options.groupNo, options.lease, options.leaseMs, options.takeOver, kinds]);
}

/** How many of a lane's rows count against its cap, up to `limit`. Paused kinds and distant retries do not. */
export async function countPending(sql: Sql, groupNo: number, lane: Lane, limit: number): Promise<number> {
  const kinds = (await pendingHeads(sql, groupNo)).filter((head) => head.lane === lane).map((head) => head.kind);
  const { count } = await oneRow<{ count: number }>(
    sql,
    `select count(*) from (
       select from unnest($2::text[]) k(kind), lateral (
         select from {ns}.pending where group_no = $1 and kind = k.kind and lane = $3
           and run_at_ms <= (select {ns}.now_ms() + ${FAR_RETRY_MS}) offset 0
       ) p
       where not exists (select from {ns}.group_kinds g where g.group_no = $1 and g.kind = k.kind and g.paused)
       limit $4
     ) counted`,
    [groupNo, kinds, lane, limit],
  );
  return count;
}

/** A page of all pending rows. `body` is set for the group's retries that wait and have a mark that may stop them. */
export function pageOfRetries(sql: Sql, groupNo: number, afterNo: number, limit: number) {
  return sql.rows<{ pendingNo: number; attempts: number; body: Buffer | null }>(
    `select pending_no as "pendingNo", attempts,
       case when group_no = $1 and lease is null and attempts > 0 and (
         (select true from {ns}.marks m where m.id = p.id and m.command_id <> p.generation limit 1)
         or exists (select from {ns}.tag_marks) or exists (select from {ns}.kind_marks)
       ) then body end as body
     from {ns}.pending p where pending_no > $2 order by pending_no limit $3`,
    [groupNo, afterNo, limit],
  );
}

/** Puts waiting rows under one lease, whatever their time, so that this transaction can finish them. */
export async function seize(tx: Sql, rows: readonly Lease[]): Promise<void> {
  await tx.run(
    `update {ns}.pending set lease = $2 where pending_no = any(array(
       select pending_no from {ns}.pending where pending_no = any($1) and lease is null for update skip locked))`,
    [rows.map((row) => row.pendingNo), rows[0]?.lease],
  );
}
