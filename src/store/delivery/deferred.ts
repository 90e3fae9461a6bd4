/**
 * The `deferred` table: deliveries that a group has read, and that have no ledger row yet. They wait here so that the
 * group can commit its offsets and read on. A row is one of two things:
 *
 * - A **bundle** of those that came while their kind or key had its share of `pending`.
 * - A single delivery that waits for another to end: a replace to the due time of one that is pending.
 */

import type { QueueLane } from '../../core/model.js';
import { bigints, byteas, integers, texts } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql, type Transaction } from '../pg/sql.js';
import { concerns } from './delivery-rule.js';

export interface LaneKind {
  lane: QueueLane;
  kind: string;
}

export interface Deferred extends LaneKind {
  /** Empty for none. */
  key: string;
  reminders: number;
  /** When the first of them reached `ready`, and since when it has been owed. */
  releasedMs: number;
  sinceMs: number | null;
  replayNo: number | null;
  rerun: number;
  /** Null for a bundle. */
  id: string | null;
  dueMs: number | null;
  body: Buffer;
}

const BUNDLES = 'deferred where group_no = $1 and id is null';

/** Nothing is stored for a group that has been removed. */
export async function addDeferred(sql: Sql, groupNo: number, rows: readonly Deferred[]): Promise<void> {
  if (rows.length === 0) return;
  await sql.run(
    `insert into {ns}.deferred (group_no, lane, kind, key, reminders, released_ms, since_ms, replay_no, rerun, id, due_ms, body)
     select g.group_no, d.* from {ns}.groups g, unnest($2::text[], $3::text[], $4::text[], $5::integer[], $6::bigint[],
       $7::bigint[], $8::integer[], $9::integer[], $10::text[], $11::bigint[], $12::bytea[]) d
     where g.group_no = $1`,
    [
      groupNo,
      texts(rows, (r) => r.lane),
      texts(rows, (r) => r.kind),
      texts(rows, (r) => r.key),
      integers(rows, (r) => r.reminders),
      bigints(rows, (r) => r.releasedMs),
      bigints(rows, (r) => r.sinceMs),
      integers(rows, (r) => r.replayNo),
      integers(rows, (r) => r.rerun),
      texts(rows, (r) => r.id),
      bigints(rows, (r) => r.dueMs),
      byteas(rows, (r) => r.body),
    ],
  );
}

/** One key of a kind, or with an empty key the whole kind, and how many untried rows of `pending` it may have. */
export interface Share extends LaneKind {
  key: string;
  size: number;
}

/** How much of each share is free. With `behindBundles`, none is while it has deferred bundles, which are older. */
export async function freeInShares(sql: Sql, groupNo: number, shares: readonly Share[], behindBundles: boolean) {
  const used = (also: string) => `(select count(*) from (select from {ns}.pending
    where group_no = $1 and kind || '' = s.kind and lane = s.lane and ${also}
      and failed = 0 and lease is null and snoozed_until_ms is null and resume_ms is null limit s.size) used)`;
  const rows = await sql.rows<{ free: number }>(
    `select case
       when $6 and exists (select from {ns}.${BUNDLES} and lane = s.lane and kind = s.kind and key = s.key offset 0) then 0
       when s.key = '' then s.size - ${used('true')}
       else s.size - ${used('key = s.key')} end as free
     from unnest($2::text[], $3::text[], $4::text[], $5::integer[]) with ordinality s(lane, kind, key, size)
     order by ordinality`,
    [
      groupNo,
      texts(shares, (s) => s.lane),
      texts(shares, (s) => s.kind),
      texts(shares, (s) => s.key),
      integers(shares, (s) => Math.min(s.size, 2 ** 30)),
      behindBundles,
    ],
  );
  return rows.map(({ free }) => free);
}

/** The lanes and kinds that have bundles, by one index probe apiece. */
export function bundledKinds(sql: Sql, groupNo: number): Promise<LaneKind[]> {
  const first = (after: string) => `select lane, kind from {ns}.${BUNDLES} ${after} order by lane, kind limit 1`;
  return sql.rows(
    `with recursive k as ((${first('')}) union all select n.* from k, lateral (${first('and (lane, kind) > (k.lane, k.kind)')}) n)
     select * from k`,
    [groupNo],
  );
}

export interface BundleSize extends LaneKind {
  deferredNo: number;
  key: string;
  reminders: number;
  bytes: number;
}

/** The oldest bundles of a kind's next keys from `fromKey` on, `limit` in all: every key's first, then every second. */
export function bundlesInTurn(sql: Sql, groupNo: number, of: LaneKind, fromKey: string, limit: number) {
  const own = `${BUNDLES} and lane = $2 and kind = $3`;
  return sql.rows<BundleSize>(
    `with recursive k(key) as (
       select ${leastOf('key', `${own} and key >= $4`)}
       union all select ${leastOf('key', `${own} and key > k.key`)} from k where k.key is not null
     ), keys as materialized (select key from k where key is not null limit $5)
     select deferred_no as "deferredNo", lane, kind, keys.key, reminders, bytes from keys, lateral (
       select deferred_no, lane, kind, reminders, octet_length(body) as bytes, row_number() over (order by deferred_no) as turn
       from {ns}.${own} and key = keys.key order by deferred_no limit $5 / (select count(*) from keys)
     ) b order by turn, keys.key`,
    [groupNo, of.lane, of.kind, fromKey, limit],
  );
}

/**
 * A page of the group's single deliveries. One can be judged when every cancel that was sent before it came is in the
 * marks, and nothing of its id and due time is pending.
 */
export function pageOfSingles(sql: Sql, groupNo: number, afterNo: number, limit: number) {
  return sql.rows<{ deferredNo: number; id: string; canBeJudged: boolean }>(
    `select deferred_no as "deferredNo", id, released_ms <= (select through_ms from {ns}.marks_watermark) and not exists (
       select from {ns}.pending p where ${concerns('p', 'd')} and p.group_no + 0 = $1 and p.due_ms = d.due_ms offset 0
     ) as "canBeJudged"
     from {ns}.deferred d where group_no = $1 and id is not null and deferred_no > $2 order by deferred_no limit $3`,
    [groupNo, afterNo, limit],
  );
}

export type TakenRow = Pick<Deferred, 'key' | 'releasedMs' | 'replayNo' | 'rerun' | 'id' | 'body'> & {
  deferredNo: number;
};

/** Removes and returns those of the rows that no other process has taken, oldest first. */
export function takeDeferred(tx: Transaction, deferredNos: readonly number[]): Promise<TakenRow[]> {
  return tx.rows(
    `with taken as (
       delete from {ns}.deferred where deferred_no = any(array(
         select deferred_no from {ns}.deferred where deferred_no = any($1::bigint[]) for update skip locked))
       returning deferred_no as "deferredNo", key, released_ms as "releasedMs", replay_no as "replayNo", rerun, id, body
     )
     select * from taken order by 1`,
    [deferredNos],
  );
}

/** Whether some group has deferred a delivery that reached `ready` by that time. */
export async function hasDeferredThrough(sql: Sql, throughMs: number): Promise<boolean> {
  const text = `select coalesce(${leastOf('released_ms', 'deferred')} <= $1, false) as found`;
  return (await oneRow<{ found: boolean }>(sql, text, [throughMs])).found;
}
