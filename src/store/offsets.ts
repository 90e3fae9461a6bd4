/** The mirror of committed offsets, from which a reader starts when Kafka has none. */
import { bigints, integers, texts } from './arrays.js';
import type { Sql } from './sql.js';

export interface MirroredOffset {
  topic: string;
  partition: number;
  offset: number;
  metadata: string;
}

export function mirroredOffsets(sql: Sql, reader: string): Promise<MirroredOffset[]> {
  const text = 'select topic, partition, next_offset as offset, metadata from {ns}.offsets where reader = $1';
  return sql.rows(text, [reader]);
}

export async function forgetOffsets(sql: Sql, readers: readonly string[]): Promise<void> {
  await sql.run('delete from {ns}.offsets where reader = any($1)', [readers]);
}

/** Never moves an offset back, so a janitor that was frozen does no harm. */
export async function mirrorOffsets(sql: Sql, reader: string, offsets: readonly MirroredOffset[]): Promise<void> {
  if (offsets.length === 0) return;
  await sql.run(
    `insert into {ns}.offsets as o select $1, * from unnest($2::text[], $3::integer[], $4::bigint[], $5::text[])
     on conflict (reader, topic, partition) do update set next_offset = excluded.next_offset, metadata = excluded.metadata
     where o.next_offset < excluded.next_offset`,
    [
      reader,
      texts(offsets, (o) => o.topic),
      integers(offsets, (o) => o.partition),
      bigints(offsets, (o) => o.offset),
      texts(offsets, (o) => o.metadata),
    ],
  );
}
