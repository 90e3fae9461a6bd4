/** The record of a loss in Kafka, from when it is noticed until it is recovered. */
import { isInFuture } from '../flow/watermarks.js';
import { oneRow, type Sql, type Transaction } from '../pg/sql.js';

/** The row of the catalog, or the series, after which a recovery goes on. */
export interface Place {
  inSeries: boolean;
  afterId: string;
  afterCommandId: Buffer;
}

export interface KafkaLoss extends Place {
  noticedMs: number;
  topics: string[];
  /** Every command through this time had been applied. */
  routedMs: number;
  /** Every command through this time is in the catalog. Null if no catalog had run. */
  cataloguedMs: number | null;
  /** How many rows a recovery has been through. */
  done: number;
}

const LOSS = `select noticed_ms as "noticedMs", topics, routed_ms as "routedMs", catalogued_ms as "cataloguedMs",
  in_series as "inSeries", after_id as "afterId", after_command_id as "afterCommandId", done from {ns}.kafka_loss`;

/** Call before any reader goes on. A further loss makes a recovery that has begun start again. */
export async function addLoss(sql: Sql, topic: string): Promise<void> {
  await sql.run(
    `insert into {ns}.kafka_loss as old (noticed_ms, topics, routed_ms, catalogued_ms)
     select {ns}.now_ms(), array[$1], coalesce(through_ms, 0), (select through_ms from {ns}.catalog_watermark)
     from {ns}.watermark
     on conflict (singleton) do update set noticed_ms = excluded.noticed_ms, topics = array_remove(old.topics, $1) || $1::text,
       in_series = false, after_id = '', after_command_id = '', done = 0`,
    [topic],
  );
}

export async function readLoss(sql: Sql): Promise<KafkaLoss | undefined> {
  return (await sql.rows<KafkaLoss>(LOSS))[0];
}

/** So that several recoveries take their steps in turns. */
export async function lockLoss(tx: Transaction): Promise<KafkaLoss | undefined> {
  return (await tx.rows<KafkaLoss>(`${LOSS} for update`))[0];
}

export async function savePlace(tx: Transaction, place: Place, done: number): Promise<void> {
  const text = 'update {ns}.kafka_loss set in_series = $1, after_id = $2, after_command_id = $3, done = $4';
  await tx.run(text, [place.inSeries, place.afterId, place.afterCommandId, done]);
}

/** Also ends the alarms for topics that were made again. */
export async function endLoss(tx: Transaction): Promise<void> {
  await tx.run(`with ended as (delete from {ns}.kafka_loss) delete from {ns}.alarms where kind = 'recreated'`);
}

/**
 * Whether a single reminder that has not been handled was in Kafka, and not in a table, when a loss was noticed. A loss
 * in `readyTopics` alone touches only what was due.
 */
export async function mayBeLost(
  sql: Sql,
  { id, scheduledMs, dueAt }: { id: string; scheduledMs: number; dueAt: number },
  readyTopics: readonly string[],
): Promise<boolean> {
  const text = `select exists (select from {ns}.kafka_loss, {ns}.installation where $2 <= noticed_ms
      and ($3 <= noticed_ms or (not topics <@ $4::text[] and ($3 <= noticed_ms + longest_horizon_ms or $2 > routed_ms))))
    and not exists (select from {ns}.parked where id = $1)
    and not exists (select from {ns}.ordered where due_ms = $3 and id = $1) as lost`;
  return (await oneRow<{ lost: boolean }>(sql, text, [id, scheduledMs, dueAt, readyTopics])).lost;
}

/** What the catalog has read of a `schedule` with another id says nothing about this one. */
export async function advanceCatalogWatermark(
  sql: Sql,
  { throughMs, nowMs }: { throughMs: number; nowMs: number },
  of: { topic: string; topicId?: string | undefined },
) {
  await sql.run(
    `insert into {ns}.catalog_watermark as old (through_ms)
     select $1 where not exists (select from {ns}.topics where topic = $2 and topic_id <> $3)
     on conflict (singleton) do update set through_ms = excluded.through_ms
       where old.through_ms < excluded.through_ms or ${isInFuture('old.through_ms', '$4')}`,
    [throughMs, of.topic, of.topicId ?? null, Math.ceil(nowMs)],
  );
}

/** The router's front has stored these, and its back will never read them. */
export async function fileUnfiledMarks(tx: Transaction): Promise<void> {
  await tx.run(
    `insert into {ns}.tag_marks (tag, command_id, partition, position)
     select tag, command_id, get_byte(position, 6) * 256 + get_byte(position, 7), position
     from {ns}.unfiled_tag_marks u, unnest(u.tags, u.command_ids, u.positions) f(tag, command_id, position)
     order by 1, 2, 3, 4 on conflict do nothing`,
  );
}
