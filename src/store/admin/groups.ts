/** What operators ask of groups: list, pause and remove. */

import { endingPending } from '../delivery/pending.js';
import { type BlockRange, IN_BLOCKS, tidsOf } from '../pg/blocks.js';
import { oneRow, type Sql } from '../pg/sql.js';

export interface GroupRow {
  groupNo: number;
  name: string;
  paused: boolean;
  observes: boolean;
  /** It has yet to take reminders that are older than the history, so `ready` and the ledger cannot shrink. */
  blocksCleanup: boolean;
  createdMs: number;
  /** When one of its processes last said that it was alive. */
  seenMs: number;
  /** A kind that is not `handled` is one that '*' covers, listed because it is paused. */
  kinds: { kind: string; handled: boolean; paused: boolean }[];
}

export function readGroups(sql: Sql): Promise<GroupRow[]> {
  return sql.rows(
    `select group_no as "groupNo", name, paused, observes, created_ms as "createdMs", seen_ms as "seenMs",
       exists (select from {ns}.blockers b where b.group_no = g.group_no) as "blocksCleanup",
       (select coalesce(json_agg(json_build_object('kind', kind, 'handled', handled, 'paused', k.paused) order by kind), '[]')
        from {ns}.group_kinds k where k.group_no = g.group_no and (handled or k.paused)) as kinds
     from {ns}.groups g order by name`,
  );
}

/** When the oldest delivery that the group has deferred reached `ready`. */
export async function oldestDeferred(sql: Sql, groupNo: number): Promise<number | null> {
  const text = 'select min(released_ms) as ms from {ns}.deferred where group_no = $1';
  return (await oneRow<{ ms: number | null }>(sql, text, [groupNo])).ms;
}

export async function savePause(sql: Sql, groupNo: number, kind: string | undefined, paused: boolean): Promise<void> {
  if (kind === undefined) {
    const text = 'update {ns}.groups set paused = $2, resumed_ms = {ns}.now_ms() where group_no = $1 and paused <> $2';
    await sql.run(text, [groupNo, paused]);
  } else {
    await sql.run(
      `insert into {ns}.group_kinds as k (group_no, kind, handled, paused) values ($1, $2, false, $3)
       on conflict (group_no, kind) do update set paused = $3, resumed_ms = {ns}.now_ms() where k.paused <> $3`,
      [groupNo, kind, paused],
    );
  }
}

export function countGroupRows(sql: Sql, groupNo: number): Promise<{ pending: number; deadLetters: number }> {
  return oneRow(
    sql,
    `select (select count(*) from {ns}.pending where group_no = $1) as pending,
       (select count(*) from {ns}.dead_letters where group_no = $1) as "deadLetters"`,
    [groupNo],
  );
}

export async function deleteGroup(sql: Sql, groupNo: number): Promise<void> {
  await sql.run('delete from {ns}.groups where group_no = $1', [groupNo]);
}

/** The tables whose rows do not go with the group's own row. */
export const GROUP_TABLES = ['pending', 'dead_letters', 'ledger'] as const;

export function deleteGroupRows(sql: Sql, table: (typeof GROUP_TABLES)[number], groupNo: number, blocks: BlockRange) {
  return sql.run(`delete from {ns}.${table} r where ${IN_BLOCKS} and group_no = $3`, [...tidsOf(blocks), groupNo]);
}

export async function deleteKind(sql: Sql, groupNo: number, kind: string): Promise<void> {
  await sql.run('delete from {ns}.group_kinds where group_no = $1 and kind = $2', [groupNo, kind]);
}

/** Pending rows that no handler covers once kind $2 is gone, and that are in no attempt. */
const STRANDED = `{ns}.pending p where group_no = $1 and $2 in (kind, '*') and (lease is null or run_at_ms < {ns}.now_ms())
  and not exists (select from {ns}.group_kinds k
    where k.group_no = $1 and k.handled and k.kind <> $2 and k.kind in (p.kind, '*'))`;

export async function countStranded(sql: Sql, groupNo: number, kind: string): Promise<number> {
  return (await oneRow<{ count: number }>(sql, `select count(*) from ${STRANDED}`, [groupNo, kind])).count;
}

/** Ends up to `limit` of them as `skipped`, and returns how many. */
export async function skipStranded(sql: Sql, groupNo: number, kind: string, limit: number): Promise<number> {
  const some = `pending_no = any(array(select pending_no from ${STRANDED} limit $3 for update of p skip locked))`;
  const { count } = await oneRow<{ count: number }>(
    sql,
    `with ${endingPending(some, `'skipped'`)} select count(*) from ended`,
    [groupNo, kind, limit],
  );
  return count;
}
