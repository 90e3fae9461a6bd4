/** The id of each topic, and what must be forgotten when a topic turns out to have a new one. */
import type { Sql } from '../pg/sql.js';

export async function recordedTopicIds(sql: Sql): Promise<Map<string, string>> {
  const rows = await sql.rows<{ topic: string; topic_id: string }>('select * from {ns}.topics');
  return new Map(rows.map((row) => [row.topic, row.topic_id]));
}

export async function isFormerId(sql: Sql, topic: string, topicId: string): Promise<boolean> {
  const text = 'select from {ns}.topics where topic = $1 and topic_id <> $2 and $2 = any(former_ids)';
  return (await sql.rows(text, [topic, topicId])).length > 0;
}

/** For a topic that has no id yet. Offsets that were mirrored without one are taken to be its own. */
export async function addTopicId(sql: Sql, topic: string, topicId: string): Promise<void> {
  await sql.run(
    `with added as (insert into {ns}.topics values ($1, $2) on conflict do nothing returning topic)
     update {ns}.offsets set topic_id = $2 where topic in (select topic from added) and topic_id is null`,
    [topic, topicId],
  );
}

/** Drops every place in the old log. False, having changed nothing, if another process has recorded the id already. */
export async function replaceTopicId(tx: Sql, topic: string, topicId: string): Promise<boolean> {
  const changed = await tx.run(
    `insert into {ns}.topics as t values ($1, $2)
     on conflict (topic) do update set topic_id = $2, former_ids = t.former_ids || t.topic_id where t.topic_id <> $2`,
    [topic, topicId],
  );
  if (changed === 0) return false;
  await tx.run('delete from {ns}.offsets where topic = $1 and topic_id is distinct from $2', [topic, topicId]);
  await tx.run('delete from {ns}.starts where topic = $1', [topic]);
  await tx.run('update {ns}.replay_cursors set end_offset = next_offset, leased_until_ms = 0 where topic = $1', [
    topic,
  ]);
  // A source is unique, so an old letter would keep out the new log's letter from the same offset.
  await tx.run(
    `update {ns}.dead_letters set source = 'deleted/' || dead_no || '/' || source
     where starts_with(regexp_replace(source, '^group/[0-9]+/', ''), $1 || '/')`,
    [topic],
  );
  return true;
}

/** No router will move the watermark of a partition that is gone, and the lowest one holds back all delivery. */
export async function dropWatermarksFrom(sql: Sql, partition: number): Promise<void> {
  await sql.run('delete from {ns}.watermarks where partition >= $1', [partition]);
}
