/**
 * A **line** is a group's pending deliveries of one order key. Only its **head** can be leased, and a unique index allows
 * one head. The others wait with `run_at_ms` out of reach, so no search for work ever walks past them.
 *
 * Every row is added behind, and `advanceLines` makes the heads. It runs after the commit that added or removed a row:
 * of two such transactions at once, neither sees the other's change, but the later call sees both.
 */

import type { QueueLane } from '../../core/model.js';
import { texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';

/** The `run_at_ms` of a row that waits behind another. */
const OUT_OF_REACH_MS = 8_640_000_000_000_000;

/** The `run_at_ms` and `resume_ms` of a new row, from its `line` and the time at which it could be attempted. */
export const runAtInLine = (ms: string): string => `case when line is null then ${ms} else ${OUT_OF_REACH_MS} end`;
export const resumeInLine = (ms: string): string => `case when line is not null then ${ms} end`;

const BEHIND = '{ns}.pending where group_no = $1 and resume_ms is not null';
const HEAD = '{ns}.pending where group_no = $1 and resume_ms is null';
const NAMES = 'unnest($2::text[]) l(name)';

/** Those of the lines in which anything is pending. */
export async function busyLines(sql: Sql, groupNo: number, lines: readonly string[]): Promise<Set<string>> {
  const rows = await sql.rows<{ name: string }>(
    `select name from ${NAMES} where exists (select from ${HEAD} and line = name offset 0)
       or (select true from ${BEHIND} and line = name order by due_ms, position limit 1)`,
    [groupNo, texts(lines, String)],
  );
  return new Set(rows.map(({ name }) => name));
}

/** Gives each of the lines that has no head its next one, and returns the soonest of each kind. Safe to repeat. */
export function advanceLines(sql: Sql, groupNo: number, lines: readonly string[]) {
  return sql.rows<{ kind: string; lane: QueueLane; runAt: number }>(
    `with heads as (
       update {ns}.pending set run_at_ms = resume_ms, resume_ms = null
       where run_at_ms + 0 = ${OUT_OF_REACH_MS} and pending_no = any(array(
         select pending_no from ${NAMES}, lateral (
           select pending_no from ${BEHIND} and line = name and not exists (select from ${HEAD} and line = name offset 0)
           order by due_ms, position, pending_no limit 1) first))
       returning kind, lane, run_at_ms
     )
     select kind, lane, min(run_at_ms) as "runAt" from heads group by 1, 2`,
    [groupNo, texts(lines, String)],
  );
}

/** The next lines after `after` that have rows behind, by one index probe apiece. */
export async function pageOfLines(sql: Sql, groupNo: number, after: string, limit: number): Promise<string[]> {
  const next = (name: string) => `(select line from ${BEHIND} and line > ${name} order by line limit 1)`;
  const rows = await sql.rows<{ name: string }>(
    `with recursive lines(name) as (
       select ${next('$2')} union all select ${next('lines.name')} from lines where name is not null
     )
     select name from lines where name is not null limit $3`,
    [groupNo, after, limit],
  );
  return rows.map(({ name }) => name);
}

export interface BlockedLine {
  key: string;
  /** Of its head. */
  id: string;
  kind: string;
  snoozed: boolean;
  /** How many wait behind the head, counted up to 10,000, and when the first of them was due. */
  reminders: number;
  dueMs: number;
}

/** Lines that wait for a head which has failed or been snoozed, longest first, out of the group's first 10,000 heads. */
export function blockedLines(sql: Sql, groupNo: number, limit: number): Promise<BlockedLine[]> {
  const behind = `${BEHIND} and line = h.key order by due_ms, position`;
  return sql.rows(
    `select h.*, (select count(*) from (select from ${behind} limit 10000) b) as reminders from (
       select key, id, kind, snoozed, first.due_ms as "dueMs" from (
         select line as key, id, kind, failed, coalesce(snoozed_until_ms = run_at_ms, false) as snoozed
         from ${HEAD} and line is not null order by line limit 10000
       ) h, lateral (select due_ms from ${behind} limit 1) first
       where failed > 0 or snoozed order by first.due_ms limit $2
     ) h order by "dueMs"`,
    [groupNo, limit],
  );
}
