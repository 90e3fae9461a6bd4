/**
 * The tables of replays. A replay is one row, with a cursor for each partition of `ready` that it must read, so that it
 * survives a restart.
 */
import { bigints, integers, texts } from '../pg/arrays.js';
import { oneRow, type Sql, type Transaction } from '../pg/sql.js';
import type { LostTime } from '../recovery/services.js';
import { dropReplayed } from './pending.js';

export interface ReplayRequest {
  groupNo: number;
  kind: string | null;
  rerun: boolean;
  fromMs: number;
  toMs: number;
}

/** From `start` up to but not including `end`. */
export interface OffsetRange {
  topic: string;
  partition: number;
  start: number;
  end: number;
}

export interface ReplayStatus extends Omit<ReplayRequest, 'groupNo'> {
  replayNo: number;
  group: string;
  createdMs: number;
  /** Records of `ready`, of any kind. It has read them all when `read` reaches `records`. */
  records: number;
  read: number;
  /** Reminders that it has brought, and that wait for their first attempt or are in it. */
  waiting: number;
}

export interface ReplayCursor {
  replayNo: number;
  topic: string;
  partition: number;
  offset: number;
}

export interface LeasedCursor extends ReplayCursor {
  end: number;
  kind: string | null;
  rerun: boolean;
  /** Set if it restores the effects that a service's database has lost. */
  restores: LostTime | null;
  /** Also names the lease, and fences `advanceCursor`. */
  leasedUntilMs: number;
}

/** No copy of a delivery that was handled before this time is still in Kafka. */
export async function readPrunedBefore(sql: Sql): Promise<number> {
  return (await oneRow<{ ms: number }>(sql, 'select pruned_before_ms as ms from {ns}.installation')).ms;
}

export async function addReplay(sql: Sql, request: ReplayRequest, ranges: readonly OffsetRange[]): Promise<number> {
  const { replay_no } = await oneRow<{ replay_no: number }>(
    sql,
    `with replay as (
       insert into {ns}.replays (group_no, kind, rerun, from_ms, to_ms) values ($1, $2, $3, $4, $5) returning replay_no
     ), cursors as (
       insert into {ns}.replay_cursors (replay_no, topic, partition, start_offset, next_offset, end_offset)
       select replay_no, topic, partition, first, first, past
       from replay, unnest($6::text[], $7::integer[], $8::bigint[], $9::bigint[]) r(topic, partition, first, past)
     )
     select replay_no from replay`,
    [
      ...[request.groupNo, request.kind, request.rerun, request.fromMs, request.toMs],
      texts(ranges, (r) => r.topic),
      integers(ranges, (r) => r.partition),
      bigints(ranges, (r) => r.start),
      bigints(ranges, (r) => r.end),
    ],
  );
  return replay_no;
}

/** All of them, or the one with that number. */
export function readReplays(sql: Sql, replayNo?: number): Promise<ReplayStatus[]> {
  return sql.rows(
    `with brought as materialized (
       select replay_no, sum(reminders)::bigint as waiting from (
         select replay_no, reminders from {ns}.deferred where lane = 'replay'
         union all
         select replay_no, 1 from {ns}.pending
         where lane = 'replay' and failed = 0 and snoozed_until_ms is null and resume_ms is null) b group by 1
     )
     select replay_no as "replayNo", g.name as group, kind, rerun, from_ms as "fromMs", to_ms as "toMs",
       r.created_ms as "createdMs", c.records, c.read, coalesce(b.waiting, 0) as waiting
     from {ns}.replays r join {ns}.groups g using (group_no) left join brought b using (replay_no), lateral (
       select coalesce(sum(end_offset - start_offset), 0)::bigint as records,
         coalesce(sum(next_offset - start_offset), 0)::bigint as read
       from {ns}.replay_cursors where replay_no = r.replay_no) c
     where coalesce(replay_no = $1::bigint, true) order by replay_no`,
    [replayNo],
  );
}

export async function deleteReplay(tx: Transaction, replayNo: number): Promise<void> {
  await tx.run('delete from {ns}.replays where replay_no = $1', [replayNo]);
  await dropReplayed(tx, replayNo);
}

export function unfinishedCursors(sql: Sql): Promise<ReplayCursor[]> {
  return sql.rows(
    `select replay_no as "replayNo", topic, partition, next_offset as offset from {ns}.replay_cursors
     where next_offset < end_offset`,
  );
}

/** Leases a cursor of the group's oldest replay: the one least far on, so that the partitions move together. */
export async function leaseCursor(sql: Sql, groupNo: number, untilMs: number): Promise<LeasedCursor | undefined> {
  const [cursor] = await sql.rows<LeasedCursor>(
    `with free as (
       select replay_no, topic, partition, kind, rerun, case when r.lost_from_ms is not null then
         json_build_object('fromMs', r.lost_from_ms, 'throughMs', r.lost_through_ms) end as restores
       from {ns}.replay_cursors c join {ns}.replays r using (replay_no) join {ns}.groups using (group_no)
       where group_no = $1 and not paused and next_offset < end_offset and leased_until_ms < {ns}.now_ms()
       order by replay_no, next_offset - start_offset limit 1 for update of c skip locked
     )
     update {ns}.replay_cursors c set leased_until_ms = $2 from free f
     where (c.replay_no, c.topic, c.partition) = (f.replay_no, f.topic, f.partition)
     returning c.replay_no as "replayNo", c.topic, c.partition, next_offset as offset, end_offset as end, kind, rerun, restores,
       leased_until_ms as "leasedUntilMs"`,
    [groupNo, untilMs],
  );
  return cursor;
}

/**
 * Moves the cursor to `offset`, and keeps it until `untilMs`, or with 0 lets it go.
 * Returns undefined if the lease has passed to another process, or the replay was cancelled.
 */
export async function advanceCursor(
  sql: Sql,
  cursor: LeasedCursor,
  offset: number,
  untilMs: number,
): Promise<LeasedCursor | undefined> {
  const [row] = await sql.rows<{ leasedUntilMs: number }>(
    `update {ns}.replay_cursors set next_offset = $5, leased_until_ms = $6
     where (replay_no, topic, partition, leased_until_ms) = ($1, $2, $3, $4)
     returning leased_until_ms as "leasedUntilMs"`,
    [cursor.replayNo, cursor.topic, cursor.partition, cursor.leasedUntilMs, offset, untilMs],
  );
  return row && { ...cursor, ...row, offset };
}
