/** The `backlog` table: bundles of deliveries that wait for their kind or key to have room in `pending`. */
import type { Lane } from '../../core/model.js';
import { bigints, byteas, integers, texts } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql } from '../pg/sql.js';
import { COUNTS_AGAINST_SHARE } from './pending.js';

export interface LaneKind {
  lane: Lane;
  kind: string;
}

export interface BacklogBundle extends LaneKind {
  /** Empty for none. */
  key: string;
  reminders: number;
  releasedMs: number;
  body: Buffer;
}

/** What one kind or key has of its share. */
export interface Usage {
  name: string;
  /** Its pending rows, counted up to the share. */
  rows: number;
  hasBacklog: boolean;
}

export async function addToBacklog(sql: Sql, groupNo: number, bundles: readonly BacklogBundle[]): Promise<void> {
  if (bundles.length === 0) return;
  await sql.run(
    `insert into {ns}.backlog (group_no, lane, kind, key, reminders, released_ms, body)
     select g.group_no, b.* from {ns}.groups g,
       unnest($2::text[], $3::text[], $4::text[], $5::integer[], $6::bigint[], $7::bytea[]) b
     where g.group_no = $1`,
    [
      groupNo,
      texts(bundles, (b) => b.lane),
      texts(bundles, (b) => b.kind),
      texts(bundles, (b) => b.key),
      integers(bundles, (b) => b.reminders),
      bigints(bundles, (b) => b.releasedMs),
      byteas(bundles, (b) => b.body),
    ],
  );
}

const hasBacklog = (kind: string, key: string) =>
  `exists (select from {ns}.backlog where group_no = $1 and lane = $2 and kind = ${kind} and key = ${key} offset 0)`;
const rowsOf = (match: string, limit: string) =>
  `(select count(*) from (select from {ns}.pending
     where group_no = $1 and lane = $2 and ${match} and ${COUNTS_AGAINST_SHARE} limit ${limit}) counted)`;

export function kindUsage(sql: Sql, groupNo: number, lane: Lane, kinds: string[], share: number): Promise<Usage[]> {
  return sql.rows(
    `select name, ${rowsOf('kind = name', '$4')} as rows, ${hasBacklog('name', "''")} as "hasBacklog"
     from unnest($3::text[]) name`,
    [groupNo, lane, texts(kinds, String), share],
  );
}

export function keyUsage(sql: Sql, groupNo: number, of: LaneKind, keys: string[], share: number): Promise<Usage[]> {
  return sql.rows(
    `select name, ${rowsOf('key = name', '$4')} as rows, ${hasBacklog('$5', 'name')} as "hasBacklog"
     from unnest($3::text[]) name`,
    [groupNo, of.lane, texts(keys, String), share, of.kind],
  );
}

/** By one index probe apiece. */
export function backlogKinds(sql: Sql, groupNo: number): Promise<LaneKind[]> {
  const first = (after: string) =>
    `select lane, kind from {ns}.backlog where group_no = $1 ${after} order by lane, kind limit 1`;
  return sql.rows(
    `with recursive k as ((${first('')}) union all select n.* from k, lateral (${first('and (lane, kind) > (k.lane, k.kind)')}) n)
     select * from k`,
    [groupNo],
  );
}

export interface Front {
  backlogNo: number;
  key: string;
  reminders: number;
  bytes: number;
}

/** The oldest bundles of a kind's next keys from `fromKey` on, `limit` in all: every key's first, then every second. */
export function backlogFronts(sql: Sql, groupNo: number, of: LaneKind, fromKey: string, limit: number) {
  const own = 'backlog where group_no = $1 and lane = $2 and kind = $3';
  return sql.rows<Front>(
    `with recursive k(key) as (
       select ${leastOf('key', `${own} and key >= $4`)}
       union all select ${leastOf('key', `${own} and key > k.key`)} from k where k.key is not null
     ), keys as materialized (select key from k where key is not null limit $5)
     select backlog_no as "backlogNo", keys.key, reminders, bytes from keys, lateral (
       select backlog_no, reminders, octet_length(body) as bytes, row_number() over (order by backlog_no) as turn
       from {ns}.${own} and key = keys.key order by backlog_no limit $5 / (select count(*) from keys)
     ) b order by turn, keys.key`,
    [groupNo, of.lane, of.kind, fromKey, limit],
  );
}

/** Removes and returns those of the bundles that no other process has taken, oldest first. */
export function takeFromBacklog(tx: Sql, backlogNos: readonly number[]) {
  return tx.rows<{ backlogNo: number; key: string; body: Buffer }>(
    `with taken as (
       delete from {ns}.backlog where backlog_no = any(array(
         select backlog_no from {ns}.backlog where backlog_no = any($1::bigint[]) for update skip locked))
       returning backlog_no as "backlogNo", key, body
     )
     select * from taken order by 1`,
    [backlogNos],
  );
}

/** Whether some group has set aside a delivery that reached `ready` by that time. */
export async function hasBacklogThrough(sql: Sql, throughMs: number): Promise<boolean> {
  const text = `select coalesce(${leastOf('released_ms', 'backlog')} <= $1, false) as found`;
  return (await oneRow<{ found: boolean }>(sql, text, [throughMs])).found;
}

const SUMMED_BUNDLES = 50_000;

/** A group's largest backlogs, by lane, kind and key. */
export function backlogSummary(sql: Sql, groupNo: number, limit: number) {
  return sql.rows<Omit<BacklogBundle, 'body'>>(
    `select lane, kind, key, sum(reminders)::bigint as reminders, min(released_ms) as "releasedMs"
     from (select * from {ns}.backlog where group_no = $1 order by released_ms limit ${SUMMED_BUNDLES}) b
     group by 1, 2, 3 order by 4 desc, 2, 3 limit $2`,
    [groupNo, limit],
  );
}
