/** The table `watched`: each watcher's partitions, with a copy of their offsets, and their watermarks. */

import { RipenError } from '../../core/errors.js';
import {
  type EventName,
  eventOffsetOf,
  FIRST_SOURCE_NO,
  LAST_SOURCE_NO,
  sourceNoOf,
} from '../../core/flow/watching.js';
import type { MirroredOffset } from '../flow/offsets.js';
import { bigints, integers, texts } from '../pg/arrays.js';
import { oneRow, type Sql, type Transaction, waitForLock } from '../pg/sql.js';

export interface Source extends MirroredOffset {
  sourceNo: number;
}

/** A topic that no process of its watcher has named for this long has been dropped from it. */
const DROPPED_AFTER_MS = 30_000;

/** Each watcher's watermark, given that the marks are complete through `marksMs`. One from a clock that has since been put back counts for nothing. */
export function watermarksAt(marksMs: string): string {
  return `select watcher,
      min(case when next_sent_ms <= ${marksMs} and next_through_ms <= {ns}.now_ms() then next_through_ms
        when sent_ms <= ${marksMs} and through_ms <= {ns}.now_ms() then through_ms else 0 end) as through_ms,
      max(declared_ms) as declared_ms, array_agg(source_no) as source_nos
    from {ns}.watched where declared_ms is not null group by watcher`;
}

export const WATERMARKS = watermarksAt('(select through_ms from {ns}.marks_watermark)');

export function readSources(sql: Sql, watcher: string): Promise<Source[]> {
  return sql.rows(
    `select source_no as "sourceNo", topic, partition, next_offset as offset, note as metadata, topic_id as "topicId"
     from {ns}.watched where watcher = $1 and declared_ms is not null`,
    [watcher],
  );
}

/**
 * Adds those of the partitions that the watcher lacks, in the given order. One that was added to a known topic had no
 * event before the others' watermark. A new topic's has `throughMs`.
 */
export async function addSources(
  tx: Transaction,
  watcher: string,
  starts: readonly MirroredOffset[],
  throughMs: number,
): Promise<void> {
  await waitForLock(tx, 'ripen watched partitions');
  const { last } = await oneRow<{ last: number | null }>(
    tx,
    `with added as (
       insert into {ns}.watched as w (source_no, watcher, topic, partition, declared_ms, topic_id, next_offset, through_ms, next_through_ms)
       select (select coalesce(max(source_no), ${FIRST_SOURCE_NO - 1}) from {ns}.watched) + nth, $1, topic, partition, {ns}.now_ms(),
         topic_id, next_offset, known.ms, known.ms
       from unnest($2::text[], $3::integer[], $4::text[], $5::bigint[]) with ordinality s(topic, partition, topic_id, next_offset, nth),
         lateral (select coalesce(min(through_ms), $6) as ms from {ns}.watched
           where watcher = $1 and topic = s.topic and declared_ms is not null) known
       on conflict (watcher, topic, partition) do update set declared_ms = excluded.declared_ms, topic_id = excluded.topic_id,
         next_offset = excluded.next_offset, note = '', through_ms = excluded.through_ms, next_through_ms = excluded.through_ms
         where w.declared_ms is null
       returning source_no
     ) select max(source_no) as last from added`,
    [
      watcher,
      texts(starts, (s) => s.topic),
      integers(starts, (s) => s.partition),
      texts(starts, (s) => s.topicId ?? null),
      bigints(starts, (s) => s.offset),
      throughMs,
    ],
  );
  if ((last ?? 0) <= LAST_SOURCE_NO) return;
  const most = LAST_SOURCE_NO - FIRST_SOURCE_NO + 1;
  throw new RipenError(
    'invalid-settings',
    `a namespace's watchers can read ${most} partitions in all. Use another namespace.`,
  );
}

/** Says that the watcher runs with these partitions, and forgets those that none of its processes has had for a while. */
export async function declareSources(sql: Sql, watcher: string, sourceNos: readonly number[]): Promise<void> {
  await sql.run(
    `update {ns}.watched set declared_ms = case when source_no = any($2) then {ns}.now_ms() end where source_no = any(array(
       select source_no from {ns}.watched
       where watcher = $1 and (source_no = any($2) or declared_ms < {ns}.now_ms() - ${DROPPED_AFTER_MS})
       for update skip locked))`,
    [watcher, sourceNos],
  );
}

/**
 * Stores how far partitions have been read. Their commands had been acknowledged by `sentMs`. A watermark that still waits
 * for the router keeps its place, or a busy watcher's would never take effect.
 */
export async function advanceSources(
  sql: Sql,
  reached: readonly (Source & { throughMs: number })[],
  sentMs: number,
): Promise<void> {
  await sql.run(
    `update {ns}.watched w set topic_id = r.topic_id, next_offset = r.next_offset, note = r.note,
       (through_ms, sent_ms, next_through_ms, next_sent_ms) = (
         select case when moves then w.next_through_ms else w.through_ms end, case when moves then w.next_sent_ms else w.sent_ms end,
           case when moves then r.through_ms else w.next_through_ms end, case when moves then $6 else w.next_sent_ms end
         from (select r.through_ms > w.next_through_ms and w.next_sent_ms <= m.through_ms
           or greatest(w.next_through_ms, w.next_sent_ms) > {ns}.now_ms() as moves from {ns}.marks_watermark m) m)
     from unnest($1::integer[], $2::text[], $3::bigint[], $4::text[], $5::bigint[]) r(source_no, topic_id, next_offset, note, through_ms)
     where w.source_no = r.source_no`,
    [
      integers(reached, (r) => r.sourceNo),
      texts(reached, (r) => r.topicId ?? null),
      bigints(reached, (r) => r.offset),
      texts(reached, (r) => r.metadata),
      bigints(reached, (r) => r.throughMs),
      sentMs,
    ],
  );
}

/** Its rows stay, so that its events can still be named. */
export async function retireSources(sql: Sql, watcher: string): Promise<void> {
  await sql.run('update {ns}.watched set declared_ms = null where watcher = $1', [watcher]);
}

/** The event whose position this is. It asks nothing of Postgres for any other position. */
export async function findEvent(sql: Sql, position: Buffer | undefined): Promise<EventName | undefined> {
  const sourceNo = position && sourceNoOf(position);
  if (!position || sourceNo === undefined) return undefined;
  const text = 'select watcher, topic, partition from {ns}.watched where source_no = $1';
  const [source] = await sql.rows<Omit<EventName, 'offset'>>(text, [sourceNo]);
  return source && { ...source, offset: eventOffsetOf(position) };
}
