/** The tables of series: declarations that wait to be applied, each series with its next due time, revisions and skips. */

import type { Cursor } from '../../core/calendar/rule.js';
import type { Subject } from '../../core/flow/marks.js';
import { orderKeyOf } from '../../core/flow/order.js';
import type { Declaration, Series, Skip } from '../../core/flow/series.js';
import { bigints, booleans, byteas, textLists, texts } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql, type Transaction } from '../pg/sql.js';
import type { Stored } from './parked.js';

export interface SeriesRow {
  id: string;
  rule: string;
  body: Buffer;
  anchorMs: number;
  next: Cursor | null;
}

/** Through this time every cancel has left its mark, and every declaration has been applied. */
export const DECLARED_THROUGH_MS = `least((select through_ms from {ns}.marks_watermark),
  {ns}.position_ms(${leastOf('position', 'series_commands')}) - 1)`;

export const SERIES_COLUMNS = `id, rule, body, coalesce(anchor_ms, {ns}.position_ms(position)) as "anchorMs",
  case when next_due_ms is not null then json_build_object('dueAt', next_due_ms, 'index', next_index) end as next`;

/** Bodies can be large, so a batch ends at this many bytes, whatever its count. */
const BATCH_BYTES = 8 << 20;

export async function addSeriesCommands(
  sql: Sql,
  items: readonly (Stored & Pick<Declaration, 'rule' | 'continues'>)[],
): Promise<void> {
  if (items.length === 0) return;
  await sql.run(
    `insert into {ns}.series_commands (position, command_id, id, replaces, rule, body, continues)
     select * from unnest($1::bytea[], $2::bytea[], $3::text[], $4::boolean[], $5::text[], $6::bytea[], $7::boolean[])
     order by 1, 2 on conflict do nothing`,
    [
      byteas(items, (s) => s.reminder.position),
      byteas(items, (s) => s.reminder.commandId),
      texts(items, (s) => s.reminder.id),
      booleans(items, (s) => s.reminder.replaces),
      texts(items, (s) => s.rule),
      byteas(items, (s) => s.body),
      booleans(items, (s) => s.continues ?? false),
    ],
  );
}

/** Removes and returns, in order, the first declarations that the marks watermarks have passed. One taker at a time. */
export async function takeSeriesCommands(
  tx: Transaction,
  limit: number,
): Promise<(Pick<SeriesRow, 'id' | 'rule' | 'body'> & Pick<Declaration, 'continues'>)[]> {
  const lock = `select pg_try_advisory_xact_lock(hashtextextended('ripen series {ns}', 0)) as locked`;
  if (!(await oneRow<{ locked: boolean }>(tx, lock)).locked) return [];
  return tx.rows(
    `with first as (
       select ctid, position, sum(octet_length(body)) over (order by position, command_id) as bytes
       from (select ctid, * from {ns}.series_commands order by position, command_id limit $1) c
     ), taken as (
       delete from {ns}.series_commands where ctid = any(array(
         select ctid from first where bytes <= ${BATCH_BYTES}
           and {ns}.position_ms(position) <= (select {ns}.applied_through_ms())))
       returning *
     )
     select id, rule, body, continues from taken order by position, command_id`,
    [limit],
  );
}

export function lockSeries(tx: Transaction, ids: readonly string[]): Promise<SeriesRow[]> {
  return tx.rows(
    `select ${SERIES_COLUMNS} from unnest($1::text[]) u(wanted),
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

export function lockDueSeries(tx: Transaction, throughMs: number, limit: number): Promise<SeriesRow[]> {
  return tx.rows(
    `select ${SERIES_COLUMNS} from (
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

export async function saveSeries(tx: Transaction, items: readonly { series: Series; body: Buffer }[]): Promise<void> {
  if (items.length === 0) return;
  const columns = [
    'next_due_ms',
    'next_index',
    'command_id',
    'position',
    'kind',
    'rule',
    'body',
    'ordered',
    'anchor_ms',
  ];
  await tx.run(
    `insert into {ns}.series (id, tags, ${columns}) select id, tags::text[], ${columns}
     from unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bytea[], $6::bytea[], $7::text[], $8::text[],
       $9::bytea[], $10::boolean[], $11::bigint[]) s(id, tags, ${columns})
     on conflict (id) do update set (tags, ${columns}) = (excluded.tags, ${columns.map((name) => `excluded.${name}`)})`,
    [
      texts(items, (s) => s.series.pattern.id),
      textLists(items, (s) => s.series.pattern.tags),
      bigints(items, (s) => s.series.next?.dueAt ?? null),
      bigints(items, (s) => s.series.next?.index ?? null),
      byteas(items, (s) => s.series.pattern.commandId),
      byteas(items, (s) => s.series.pattern.position),
      texts(items, (s) => s.series.pattern.kind),
      texts(items, (s) => s.series.rule),
      byteas(items, (s) => s.body),
      booleans(items, (s) => orderKeyOf(s.series.pattern) !== null),
      bigints(items, (s) => s.series.anchorMs),
    ],
  );
}

export async function addRevisions(tx: Transaction, patterns: readonly Subject[]): Promise<void> {
  if (patterns.length === 0) return;
  await tx.run(
    'insert into {ns}.series_revisions select * from unnest($1::text[], $2::bytea[]) on conflict do nothing',
    [texts(patterns, (p) => p.id), byteas(patterns, (p) => p.position)],
  );
}

/** The positions of the first revision of a series after an occurrence's own, and of the first declaration that waits. */
export interface LaterDeclarations {
  revised: Buffer | null;
  waiting: Buffer | null;
}

/** In the order of the occurrences. One statement, so that a declaration which is being applied is seen as one of the two. */
export function readLaterDeclarations(sql: Sql, occurrences: readonly Subject[]): Promise<LaterDeclarations[]> {
  const firstIn = (table: string) => leastOf('position', `${table} where id = o.wanted and position > o.own`);
  return sql.rows(
    `select ${firstIn('series_revisions')} as revised, ${firstIn('series_commands')} as waiting
     from unnest($1::text[], $2::bytea[]) with ordinality o(wanted, own, place) order by place`,
    [texts(occurrences, (o) => o.id), byteas(occurrences, (o) => o.position)],
  );
}

export async function readDeclaredThrough(sql: Sql): Promise<number> {
  return (await oneRow<{ ms: number }>(sql, `select ${DECLARED_THROUGH_MS} as ms`)).ms;
}

/** Safe to repeat. */
export async function addSkips(sql: Sql, skips: readonly Skip[]): Promise<void> {
  if (skips.length === 0) return;
  await sql.run(
    `insert into {ns}.series_skips (id, due_ms, occurrences)
     select * from unnest($1::text[], $2::bigint[], $3::bigint[]) order by 1, 2 on conflict do nothing`,
    [texts(skips, (s) => s.id), bigints(skips, (s) => s.dueAt), bigints(skips, (s) => s.occurrences)],
  );
}

export async function moveCursors(
  tx: Transaction,
  moves: readonly { id: string; next: Cursor | null }[],
): Promise<void> {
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

export async function deleteSeries(tx: Transaction, ids: readonly string[]): Promise<void> {
  if (ids.length > 0) await tx.run('delete from {ns}.series where id = any($1::text[])', [texts(ids, String)]);
}
