/**
 * A copy of the committed offsets in Postgres. Kafka forgets an idle group's offsets, and a reader then starts from
 * this copy. The janitor makes it, except for readers that keep their own: see `store/recovery/progress.ts`.
 */
import { bigints, integers, texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';

export interface MirroredOffset {
  topic: string;
  partition: number;
  offset: number;
  metadata: string;
  topicId?: string | undefined;
}

export function mirroredOffsets(sql: Sql, reader: string): Promise<MirroredOffset[]> {
  const text = `select topic, partition, next_offset as offset, metadata, o.topic_id as "topicId"
    from {ns}.offsets o left join {ns}.topics t using (topic) where reader = $1 and coalesce(o.topic_id = t.topic_id, true)`;
  return sql.rows(text, [reader]);
}

export async function forgetOffsets(sql: Sql, readers: readonly string[]): Promise<void> {
  await sql.run('delete from {ns}.offsets where reader = any($1)', [readers]);
}

/** Never moves an offset back within one topic, so a janitor that was frozen does no harm. */
export async function mirrorOffsets(sql: Sql, reader: string, offsets: readonly MirroredOffset[]): Promise<void> {
  if (offsets.length === 0) return;
  await sql.run(
    `insert into {ns}.offsets as o (reader, topic, partition, next_offset, metadata, topic_id)
     select $1, topic, partition, next_offset, metadata,
       coalesce(nullif(id, ''), (select topic_id from {ns}.topics t where t.topic = n.topic))
     from unnest($2::text[], $3::integer[], $4::bigint[], $5::text[], $6::text[]) n(topic, partition, next_offset, metadata, id)
     on conflict (reader, topic, partition) do update
       set next_offset = excluded.next_offset, metadata = excluded.metadata, topic_id = excluded.topic_id
     where o.next_offset < excluded.next_offset or o.topic_id <> excluded.topic_id`,
    [
      reader,
      texts(offsets, (o) => o.topic),
      integers(offsets, (o) => o.partition),
      bigints(offsets, (o) => o.offset),
      texts(offsets, (o) => o.metadata),
      texts(offsets, (o) => o.topicId ?? ''),
    ],
  );
}
