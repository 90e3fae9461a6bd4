/**
 * The watermarks: for each partition of `schedule`, and for the outbox, the time up to which every command has been
 * applied. `processors/router/watermark.ts` explains when one may move.
 */

import { STEP_MS } from '../../core/flow/steps.js';
import { bigints, integers } from '../pg/arrays.js';
import { oneRow, type Sql } from '../pg/sql.js';

/** The `partition` of the outbox's watermark. */
export const OUTBOX_WATERMARK = -1;

/** A partition that nobody owns yet gets a row at the lowest watermark, and holds the rest back. */
export async function addWatermarks(sql: Sql, partitions: number): Promise<void> {
  await sql.run(
    `insert into {ns}.watermarks
     select p, (select coalesce(min(applied_through_ms), {ns}.now_ms() - 1) from {ns}.watermarks)
     from generate_series(${OUTBOX_WATERMARK}, $1::integer - 1) p
     on conflict do nothing`,
    [partitions],
  );
}

export interface Reached {
  partition: number;
  throughMs: number;
}

export interface Advance extends Reached {
  /** The reader has applied all below this offset. */
  nextOffset: number;
}

/** The condition that a watermark was stored while the clocks were wrong, and must come down. `nowMs` is the process's time. */
export const isInFuture = (watermark: string, nowMs: string): string =>
  `${watermark} > greatest({ns}.now_ms(), ${nowMs}::bigint) + ${STEP_MS}`;

/**
 * That the marks are applied through a time stays true whoever says it, but only on the server that they were applied on.
 * Says whether that server has answered, and whether declarations of series are waiting.
 */
export async function advanceWatermarks(
  sql: Sql,
  server: string,
  { front, back }: Record<'front' | 'back', readonly Advance[]>,
  nowMs: number,
): Promise<{ isStored: boolean; waiting: boolean }> {
  return oneRow(
    sql,
    `with front as (
       insert into {ns}.front_watermarks as w select * from unnest($1::integer[], $2::bigint[], $7::bigint[])
       where {ns}.server_name() = $5 order by 1
       on conflict (partition) do update set applied_through_ms = excluded.applied_through_ms, next_offset = excluded.next_offset
       where w.applied_through_ms < excluded.applied_through_ms or ${isInFuture('w.applied_through_ms', '$6')}
     ), back as (
       update {ns}.watermarks w set applied_through_ms = r.through_ms
       from unnest($3::integer[], $4::bigint[]) r(partition, through_ms)
       where w.partition = r.partition and {ns}.server_name() = $5
         and (w.applied_through_ms < r.through_ms or ${isInFuture('w.applied_through_ms', '$6')})
     )
     select (select position from {ns}.series_commands order by position limit 1) is not null as waiting,
       {ns}.server_name() = $5 as "isStored"`,
    [
      ...[front, back].flatMap((reached) => [
        integers(reached, (r) => r.partition),
        bigints(reached, (r) => r.throughMs),
      ]),
      server,
      Math.ceil(nowMs),
      bigints(front, (r) => r.nextOffset),
    ],
  );
}

/** Whether the front reader has passed each of these times, in its partition. */
export async function hasFrontReached(sql: Sql, wanted: readonly Reached[]): Promise<boolean> {
  const { reached } = await oneRow<{ reached: boolean }>(
    sql,
    `select bool_and(coalesce(f.applied_through_ms between r.through_ms and (select {ns}.now_ms()) + ${STEP_MS}, false)) as reached
     from unnest($1::integer[], $2::bigint[]) r(partition, through_ms) left join {ns}.front_watermarks f using (partition)`,
    [integers(wanted, (r) => r.partition), bigints(wanted, (r) => r.throughMs)],
  );
  return reached;
}

/** How far the back reader has got in the partition of `schedule` where it is furthest behind. */
export async function readBackWatermark(sql: Sql): Promise<number> {
  const text = `select coalesce(min(applied_through_ms), 0) as ms from {ns}.watermarks where partition <> ${OUTBOX_WATERMARK}`;
  return (await oneRow<{ ms: number }>(sql, text)).ms;
}

/** Every mark, series declaration and parked reminder through this time is stored. */
export async function readWatermark(sql: Sql): Promise<number> {
  return (await oneRow<{ through_ms: number }>(sql, 'select through_ms from {ns}.watermark')).through_ms;
}

/** Every mark through this time is stored, but for those that declarations of series have yet to leave. */
export async function readAppliedWatermark(sql: Sql): Promise<number> {
  return (await oneRow<{ through_ms: number }>(sql, 'select {ns}.applied_through_ms() as through_ms')).through_ms;
}

/** Every cancel and replace through this time is in the marks. Other commands may still be on their way. */
export async function readMarksWatermark(sql: Sql): Promise<number> {
  return (await oneRow<{ through_ms: number }>(sql, 'select through_ms from {ns}.marks_watermark')).through_ms;
}
