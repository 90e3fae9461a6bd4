/** What `keepFirst` asks of the catalog. See processors/release/keeping-first.ts. */
import type { KindMark, Subject, TagMark } from '../../core/flow/marks.js';
import { byteas, textLists, texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';
import type { CatalogRow } from './catalog.js';
import { STOPS } from './mark-rule.js';

// The first decides, unless it was cancelled by tag or kind. If all these were, the ledger decides.
const USES_PER_ID = 20;

/** The earliest single reminders of each id since its latest cancel or replace. */
export function readFirstUses(sql: Sql, ids: readonly string[]): Promise<CatalogRow[]> {
  return sql.rows(
    `select id, command_id as "commandId", position, kind, due_ms as "dueAt", coalesce(tags, '{}') as tags,
       'schedule' as verb, null as "payloadBytes", details
     from unnest($1::text[]) u(wanted), lateral (
       select * from {ns}.catalog where id = u.wanted and due_ms is not null
         and position >= coalesce((select position from {ns}.marks where id = u.wanted order by position desc limit 1), '')
       order by position limit ${USES_PER_ID}) c`,
    [texts(ids, String)],
  );
}

/** For each subject the earliest cancel by tag, and by kind, that stops it. `readMarks` may give only a later one. */
export async function readFirstSweeps(sql: Sql, subjects: readonly Subject[]) {
  const first = <Mark>(table: 'tag_marks' | 'kind_marks', columns: string) =>
    sql.rows<Mark>(
      `select m.* from (select position, kind, tags::text[] collate "C" as tags
         from unnest($1::bytea[], $2::text[], $3::text[]) s(position, kind, tags)) r, lateral (
         select ${columns}, command_id as "commandId", position from {ns}.${table} m
         where ${STOPS[table]('m', 'r')} order by position limit 1) m`,
      [byteas(subjects, (s) => s.position), texts(subjects, (s) => s.kind), textLists(subjects, (s) => s.tags)],
    );
  return {
    byTag: await first<TagMark>('tag_marks', 'tag'),
    byKind: await first<KindMark>(
      'kind_marks',
      'kind, scheduled_from_ms as "scheduledFrom", scheduled_to_ms as "scheduledTo"',
    ),
  };
}

/** A reminder that has given way must not keep the id in use after the first one is forgotten. */
export async function forgetUses(sql: Sql, reminders: readonly Subject[]): Promise<void> {
  if (reminders.length === 0) return;
  await sql.run(
    `delete from {ns}.catalog where ctid = any(array(
       select c.ctid from unnest($1::text[], $2::bytea[]) r(id, command_id), lateral (
         select ctid from {ns}.catalog where id = r.id and command_id = r.command_id offset 0) c))`,
    [texts(reminders, (r) => r.id), byteas(reminders, (r) => r.commandId)],
  );
}
