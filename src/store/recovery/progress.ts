/** How far the readers that write to Postgres have got, by Postgres's own account. Their rows are in `offsets`. */
import type { MirroredOffset } from '../flow/offsets.js';
import { bigints, booleans, integers, texts } from '../pg/arrays.js';
import { oneRow, type Sql } from '../pg/sql.js';

export interface Reached extends MirroredOffset {
  readTo: number;
  /** The log has lost its end. Nothing else moves a row back, so an owner that was frozen does no harm. */
  isRewound: boolean;
}

/** Returns the time, or undefined, having written nothing, if another server has answered than `server`. */
export async function saveProgress(sql: Sql, server: string, reader: string, reached: readonly Reached[]) {
  const { nowMs } = await oneRow<{ nowMs: number | null }>(
    sql,
    `with given as (
       select * from unnest($3::text[], $4::integer[], $5::bigint[], $6::text[], $7::text[], $8::bigint[], $9::boolean[])
         n(topic, partition, next_offset, metadata, topic_id, read_to, is_rewound)
       where {ns}.server_name() = $1
     ), saved as (
       insert into {ns}.offsets as o (reader, topic, partition, next_offset, metadata, topic_id, read_to)
       select $2, topic, partition, next_offset, metadata, topic_id, read_to from given order by topic, partition
       on conflict (reader, topic, partition) do update
         set next_offset = excluded.next_offset, metadata = excluded.metadata, topic_id = excluded.topic_id,
           read_to = excluded.read_to, lost_to = case when o.next_offset <= excluded.next_offset then o.lost_to end
       where (o.next_offset, o.read_to) <= (excluded.next_offset, excluded.read_to) or o.topic_id <> excluded.topic_id
         or exists (select from given g where g.is_rewound and g.topic = o.topic and g.partition = o.partition)
     )
     select case when exists (table given) then {ns}.now_ms() end as "nowMs"`,
    [
      server,
      reader,
      texts(reached, (r) => r.topic),
      integers(reached, (r) => r.partition),
      bigints(reached, (r) => r.offset),
      texts(reached, (r) => r.metadata),
      texts(reached, (r) => r.topicId ?? null),
      bigints(reached, (r) => r.readTo),
      booleans(reached, (r) => r.isRewound),
    ],
  );
  return nowMs ?? undefined;
}

/** Records, up to `to`, that a reader had read and whose writes are gone. */
export interface Stretch {
  topic: string;
  partition: number;
  from: number;
  to: number;
  topicId?: string | undefined;
}

export async function addLostStretches(sql: Sql, reader: string, stretches: readonly Stretch[]): Promise<void> {
  await sql.run(
    `insert into {ns}.offsets as o (reader, topic, partition, next_offset, metadata, topic_id, lost_from, lost_to)
     select $1, topic, partition, first, '', topic_id, first, past
     from unnest($2::text[], $3::integer[], $4::bigint[], $5::bigint[], $6::text[]) n(topic, partition, first, past, topic_id)
     order by topic, partition
     on conflict (reader, topic, partition) do update set lost_from = excluded.lost_from, lost_to = greatest(o.lost_to, excluded.lost_to)`,
    [
      reader,
      texts(stretches, (s) => s.topic),
      integers(stretches, (s) => s.partition),
      bigints(stretches, (s) => s.from),
      bigints(stretches, (s) => s.to),
      texts(stretches, (s) => s.topicId ?? null),
    ],
  );
}

/** The offset up to which the reader has yet to read the partition again, or 0. */
export async function readLostTo(sql: Sql, reader: string, at: { topic: string; partition: number }): Promise<number> {
  const text = 'select lost_to as offset from {ns}.offsets where reader = $1 and topic = $2 and partition = $3';
  return (await sql.rows<{ offset: number | null }>(text, [reader, at.topic, at.partition]))[0]?.offset ?? 0;
}

export interface Rereading {
  reader: string;
  /** Records of Kafka. */
  done: number;
  total: number;
}

/** The readers that have yet to get back to where they had been. */
export function readRereading(sql: Sql): Promise<Rereading[]> {
  return sql.rows(
    `select reader, sum(least(next_offset, lost_to) - lost_from)::bigint as done, sum(lost_to - lost_from)::bigint as total
     from {ns}.offsets where lost_to > lost_from group by 1 having bool_or(next_offset < lost_to) order by 1`,
  );
}
