/**
 * The dead letters of events. Only a watcher has the function to read one again, so a redrive marks the letter, and the
 * watcher deletes it once its commands are sent.
 */

import type { RawRecord } from '../../core/model.js';
import { loadHeaders, type StoredHeaders, storableText } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';

export const WATCHER_STAGE = 'watcher';

export interface EventOrigin {
  topic: string;
  partition: number;
  offset: number;
  timestamp: number;
}

export interface RedrivenEvent extends EventOrigin, RawRecord {
  deadNo: number;
  position: Buffer;
}

/** With the timestamp, since a topic that is created again uses its offsets again. */
export function eventSource(watcher: string, { topic, partition, offset, timestamp }: EventOrigin): string {
  return `watch/${watcher}/${topic}/${partition}/${offset}/${timestamp}`;
}

export function askToRedrive(sql: Sql, deadNo: number): Promise<number> {
  return sql.run('update {ns}.dead_letters set notify_ms = 0 where dead_no = $1', [deadNo]);
}

export async function readRedriven(
  sql: Sql,
  watcher: string,
  topics: readonly string[],
  limit: number,
): Promise<RedrivenEvent[]> {
  type Row = Pick<RedrivenEvent, 'deadNo' | 'position' | 'key' | 'value'> & { source: string; headers: StoredHeaders };
  const rows = await sql.rows<Row>(
    `select dead_no as "deadNo", source, position, key, value, headers from {ns}.dead_letters
     where group_no is null and notify_ms is not null and stage = '${WATCHER_STAGE}'
       and split_part(source, '/', 2) = $1 and split_part(source, '/', 3) = any($2) limit $3`,
    [watcher, topics, limit],
  );
  return rows.map(({ source, headers, ...row }) => {
    const [, , topic = '', partition, offset, timestamp] = source.split('/');
    const origin = { topic, partition: Number(partition), offset: Number(offset), timestamp: Number(timestamp) };
    return { ...row, ...origin, headers: loadHeaders(headers) };
  });
}

/** With an error, the letter stays, and can be redriven again. */
export async function endRedrive(sql: Sql, deadNo: number, error: string | undefined): Promise<void> {
  if (error === undefined) await sql.run('delete from {ns}.dead_letters where dead_no = $1', [deadNo]);
  else {
    const text = 'update {ns}.dead_letters set notify_ms = null, error = $2 where dead_no = $1';
    await sql.run(text, [deadNo, storableText(error.slice(0, 4000))]);
  }
}
