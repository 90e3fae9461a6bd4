/** The `blockers` table, through which the janitor tells `lag` and `doctor` what holds back clean-up. */
import type { Sql } from '../pg/sql.js';

const NAMED = 20;

export interface Blocker {
  message: string;
  /** What to do. */
  advice: string;
  groupNo?: number | undefined;
}

/** Makes these the only ones. Their messages must differ. */
export async function saveBlockers(sql: Sql, blockers: readonly Blocker[]): Promise<void> {
  await sql.run(
    `with found as (select * from jsonb_to_recordset($1) b(message text, advice text, "groupNo" integer)),
       gone as (delete from {ns}.blockers where message not in (select message from found))
     insert into {ns}.blockers as b
     select * from found where "groupNo" is null or "groupNo" in (select group_no from {ns}.groups) order by 1
     on conflict (message) do update set advice = excluded.advice where b.advice <> excluded.advice`,
    [JSON.stringify(blockers)],
  );
}

export function readBlockers(sql: Sql): Promise<Omit<Blocker, 'groupNo'>[]> {
  return sql.rows(`select message, advice from {ns}.blockers order by 1 limit ${NAMED}`);
}

/** The kinds of which a group has deferred deliveries that reached `ready` before that time. */
export function deferredBefore(sql: Sql, beforeMs: number) {
  return sql.rows<{ groupNo: number; group: string; kind: string; paused: boolean }>(
    `select group_no as "groupNo", g.name as group, kind, g.paused or coalesce(k.paused, false) as paused
     from (select distinct group_no, kind from (
       select * from {ns}.deferred where released_ms < $1 order by released_ms limit 10000) oldest) b
     join {ns}.groups g using (group_no) left join {ns}.group_kinds k using (group_no, kind) limit ${NAMED}`,
    [Math.floor(beforeMs)],
  );
}
