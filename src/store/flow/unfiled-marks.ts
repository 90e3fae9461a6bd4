/**
 * Keeps a burst of cancels by tag where `readMarks` finds it, at a fraction of the cost of `tag_marks`.
 *
 * Each such cancel has a copy in every partition, and each copy is a row with three indexes: too slow for the front,
 * which all delivery waits for. So the front writes a burst as arrays, one row for each bucket of tags. The back files
 * the same marks in `tag_marks` in its own time, and once the full watermark has passed them the arrays are deleted.
 */
import type { TagMark } from '../../core/flow/marks.js';
import { isAfter, positionMs } from '../../core/flow/position.js';
import { byteas, texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';
import type { Suspect } from './deciding-marks.js';

/** A query for the command id and position of a tag's unfiled marks. */
export const unfiledOf = (tag: string): string => `select f.command_id, f.position
  from {ns}.unfiled_tag_marks u, unnest(u.tags, u.command_ids, u.positions) f(tag, command_id, position)
  where u.bucket = {ns}.bucket_of(${tag}) and ${tag} = any(u.tags) and f.tag = ${tag}`;

export async function addUnfiled(sql: Sql, marks: readonly TagMark[]): Promise<void> {
  await sql.run(
    `insert into {ns}.unfiled_tag_marks
     select {ns}.bucket_of(tag), $4, array_agg(tag), array_agg(command_id), array_agg(position)
     from (select unnest($1::text[]) tag, unnest($2::bytea[]) command_id, unnest($3::bytea[]) as position) m group by 1`,
    [
      texts(marks, (m) => m.tag),
      byteas(marks, (m) => m.commandId),
      byteas(marks, (m) => m.position),
      marks.reduce((ms, { position }) => Math.max(ms, positionMs(position)), 0),
    ],
  );
}

/**
 * Every copy, filed or not, of each cancel of these tags that has a copy after a suspect. It is one statement, so a mark
 * that is being filed is seen in one place or both. In order of position, since the first of a resent copy counts.
 */
export async function tagMarksAfter(sql: Sql, suspects: readonly Suspect[]): Promise<TagMark[]> {
  if (suspects.length === 0) return [];
  const oldest = new Map<string, Suspect>();
  for (const suspect of suspects) {
    const other = oldest.get(suspect.name);
    if (!other || isAfter(other.position, suspect.position)) oldest.set(suspect.name, suspect);
  }
  const asked = [...oldest.values()];
  return sql.rows(
    `select s.tag, copy.command_id as "commandId", copy.position
     from unnest($1::text[], $2::bytea[]) s(tag, position), lateral (
       with unfiled as materialized (${unfiledOf('s.tag')}), later as materialized (
         select command_id from unfiled where position > s.position
         union select command_id from {ns}.tag_marks where tag || '' = s.tag and position > s.position
       )
       select * from unfiled where (command_id in (select * from later)) is true
       union all select m.* from later, lateral (
         select command_id, position from {ns}.tag_marks where tag = s.tag and command_id = later.command_id offset 0) m
     ) copy order by copy.position`,
    [texts(asked, (s) => s.name), byteas(asked, (s) => s.position)],
  );
}

export async function deleteFiled(sql: Sql): Promise<void> {
  await sql.run('delete from {ns}.unfiled_tag_marks where through_ms <= (select through_ms from {ns}.watermark)');
}
