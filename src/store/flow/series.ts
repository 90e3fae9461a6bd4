/** The tables of series: declarations that wait to be applied, and each series with its next due time. */

import type { Cursor } from '../../core/calendar/rule.js';
import type { Subject } from '../../core/flow/marks.js';
import { orderKeyOf } from '../../core/flow/order.js';
import type { Series } from '../../core/flow/series.js';
import { bigints, booleans, byteas, textLists, texts } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql } from '../pg/sql.js';
import type { Stored } from './parked.js';

export interface SeriesRow {
  id: string;
  rule: string;
  body: Buffer;
  next: Cursor | null;
}

const COLUMNS = `id, rule, body,
  case when next_due_ms is not null then json_build_object('dueAt', next_due_ms, 'index', next_index) end as next`;

/** Bodies can be large, so a batch ends at this many bytes, whatever its count. */
const BATCH_BYTES = 8 << 20;

export async function addSeriesCommands(sql: Sql, items: readonly (Stored & { rule: string })[]): Promise<void> {
  if (items.length === 0) return;
  await sql.run(
    `insert into {ns}.series_commands (position, command_id, id, replaces, rule, body)
     select * from unnest($1::bytea[], $2::bytea[], $3::text[], $4::boolean[], $5::text[], $6::bytea[])
     order by 1, 2 on conflict do nothing`,
    [
      byteas(items, (s) => s.reminder.position),
      byteas(items, (s) => s.reminder.commandId),
      texts(items, (s) => s.reminder.id),
      booleans(items, (s) => s.reminder.replaces),
      texts(items, (s) => s.rule),
      byteas(items, (s) => s.body),
    ],
  );
}

/** Removes and returns, in order, the first declarations that the marks watermarks have passed. One taker at a time. */
export async function takeSeriesCommands(tx: Sql, limit: number): Promise<Omit<SeriesRow, 'next'>[]> {
  const lock = `select pg_try_advisory_xact_lock(hashtextextended('ripen series {ns}', 0)) as locked`;
  if (!(await oneRow<{ locked: boolean }>(tx, lock)).locked) return [];
  return tx.rows(
    `with first as (
       select ctid, position, sum(octet_length(body)) over (order by position, command_id) as bytes
       from (select ctid, * from {ns}.series_commands order by position, command_id limit $1) c
     ), taken as (
       delete from {ns}.series_commands where ctid = any(array(
         select ctid from first where bytes <= ${BATCH_BYTES}
           and {ns}.position_ms(position) <= (select min(applied_through_ms) from {ns}.marks_watermarks)))
       returning *
     )
     select id, rule, body from taken order by position, command_id`,
    [limit],
  );
}

export function lockSeries(tx: Sql, ids: readonly string[]): Promise<SeriesRow[]> {
  return tx.rows(
    `select ${COLUMNS} from unnest($1::text[]) u(wanted),
       lateral (select * from {ns}.series where id = u.wanted for update) s`,
    [texts(ids, String)],
  );
}

export function seriesUnder(sql: Sql, ids: readonly string[]): Promise<Subject[]> {
  return sql.rows(
    `select id, kind, tags, command_id as "commandId", position
     from unnest($1::text[]) u(wanted), lateral (select * from {ns}.series where id = u.wanted offset 0) s`,
    [texts(ids, String)],
  );
}

export function lockDueSeries(tx: Sql, throughMs: number, limit: number): Promise<SeriesRow[]> {
  return tx.rows(
    `select ${COLUMNS} from (
       select *, sum(octet_length(body)) over (rows unbounded preceding) as bytes from (
         select * from {ns}.series where next_due_ms <= $1 order by next_due_ms limit $2 for update skip locked
       ) due
     ) s where bytes <= ${BATCH_BYTES}`,
    [Math.floor(throughMs), limit],
  );
}

export async function hasDueSeries(sql: Sql, throughMs: number): Promise<boolean> {
  const text = `select ${leastOf('next_due_ms', 'series where next_due_ms <= $1')} is not null as due`;
  return (await oneRow<{ due: boolean }>(sql, text, [Math.floor(throughMs)])).due;
}

export async function saveSeries(tx: Sql, items: readonly { series: Series; body: Buffer }[]): Promise<void> {
  if (items.length === 0) return;
  await tx.run(
    `insert into {ns}.series (next_due_ms, next_index, id, command_id, position, kind, tags, rule, body, ordered)
     select next_due_ms, next_index, id, command_id, position, kind, tags::text[], rule, body, ordered
     from unnest($1::bigint[], $2::bigint[], $3::text[], $4::bytea[], $5::bytea[], $6::text[], $7::text[], $8::text[],
       $9::bytea[], $10::boolean[]) s(next_due_ms, next_index, id, command_id, position, kind, tags, rule, body, ordered)
     on conflict (id) do update set (next_due_ms, next_index, command_id, position, kind, tags, rule, body, ordered) =
       (excluded.next_due_ms, excluded.next_index, excluded.command_id, excluded.position, excluded.kind,
        excluded.tags, excluded.rule, excluded.body, excluded.ordered)`,
    [
      bigints(items, (s) => s.series.next?.dueAt ?? null),
      bigints(items, (s) => s.series.next?.index ?? null),
      texts(items, (s) => s.series.pattern.id),
      byteas(items, (s) => s.series.pattern.commandId),
      byteas(items, (s) => s.series.pattern.position),
      texts(items, (s) => s.series.pattern.kind),
      textLists(items, (s) => s.series.pattern.tags),
      texts(items, (s) => s.series.rule),
      byteas(items, (s) => s.body),
      booleans(items, (s) => orderKeyOf(s.series.pattern) !== null),
    ],
  );
}

export async function moveCursors(tx: Sql, moves: readonly { id: string; next: Cursor | null }[]): Promise<void> {
  if (moves.length === 0) return;
  await tx.run(
    `update {ns}.series s set next_due_ms = m.due_ms, next_index = m.index
     from unnest($1::text[], $2::bigint[], $3::bigint[]) m(id, due_ms, index) where s.id = m.id`,
    [
      texts(moves, (m) => m.id),
      bigints(moves, (m) => m.next?.dueAt ?? null),
      bigints(moves, (m) => m.next?.index ?? null),
    ],
  );
}

export async function deleteSeries(tx: Sql, ids: readonly string[]): Promise<void> {
  if (ids.length > 0) await tx.run('delete from {ns}.series where id = any($1::text[])', [texts(ids, String)]);
}
