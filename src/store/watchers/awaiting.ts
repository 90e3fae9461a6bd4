/**
 * Due reminders that wait for their watcher. They are rows of `parked`, so cancels, erasures and the janitor treat them
 * as any other. Their `due_ms` is set out of reach, so the scanner and the sequencer never see them.
 */

import { keyHashOf } from '../../core/flow/order.js';
import { watermarkNeeded } from '../../core/flow/reminder.js';
import { moveParked, type Stored } from '../flow/parked.js';
import { bigints, byteas, integers, textLists, texts } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql, type Transaction } from '../pg/sql.js';
import { WATERMARKS, watermarksAt } from './watched.js';

/** Puts any due time beyond the year 9999. */
export const OUT_OF_REACH_MS = 2 ** 49;

export interface WatcherMark {
  watcher: string;
  throughMs: number;
  sourceNos: number[];
  /** The first of its reminders that wait. */
  headNeedsMs: number | null;
  headPosition: Buffer | null;
}

export function headOf(watcher: string): string {
  return `select * from {ns}.parked where watcher = ${watcher} order by needs_ms, position limit 1`;
}

/** The watermarks that hold for marks which are complete through `marksMs`. A retired watcher has none. */
export function readWatcherMarks(sql: Sql, marksMs: number): Promise<WatcherMark[]> {
  return sql.rows(
    `select w.watcher, through_ms as "throughMs", source_nos as "sourceNos", needs_ms as "headNeedsMs", position as "headPosition"
     from (select watcher, through_ms, array(select source_no from {ns}.watched where watcher = m.watcher) as source_nos
       from (${watermarksAt('$1')}) m) w
     left join lateral (${headOf('w.watcher')}) head on true`,
    [marksMs],
  );
}

/** Safe to repeat. */
export async function addAwaiting(sql: Sql, items: readonly (Stored & { watcher: string })[]): Promise<void> {
  if (items.length === 0) return;
  await sql.run(
    `insert into {ns}.parked (due_ms, id, command_id, position, kind, tags, lane, body, key_hash, watcher, needs_ms)
     select due_ms, id, command_id, position, kind, tags::text[], lane, body, key_hash, watcher, needs_ms
     from unnest($1::bigint[], $2::text[], $3::bytea[], $4::bytea[], $5::text[], $6::text[], $7::text[], $8::bytea[],
       $9::integer[], $10::text[], $11::bigint[]) p(due_ms, id, command_id, position, kind, tags, lane, body, key_hash, watcher, needs_ms)
     order by 2, 3 on conflict do nothing`,
    [
      bigints(items, (p) => p.reminder.dueAt + OUT_OF_REACH_MS),
      texts(items, (p) => p.reminder.id),
      // A series' occurrences, and the copies of a moved reminder, share a command id and may all wait at once.
      byteas(items, (p) => Buffer.concat([p.reminder.commandId, Buffer.from(String(p.reminder.dueAt))])),
      byteas(items, (p) => p.reminder.position),
      texts(items, (p) => p.reminder.kind),
      textLists(items, (p) => p.reminder.tags),
      texts(items, (p) => p.reminder.lane),
      byteas(items, (p) => p.body),
      integers(items, (p) => keyHashOf(p.reminder)),
      texts(items, (p) => p.watcher),
      bigints(items, (p) => watermarkNeeded(p.reminder)),
    ],
  );
}

/** Whether any reminder waits, and the watchers that have got far enough for one, or are retired. */
export function readReturnable(
  sql: Sql,
): Promise<{ anyWaits: boolean; ready: { watcher: string; throughMs: number }[] }> {
  return oneRow(
    sql,
    `select ${leastOf('watcher', 'parked where watcher is not null')} is not null as "anyWaits", array(
       select json_build_object('watcher', watcher, 'throughMs', coalesce(through_ms, ${Number.MAX_SAFE_INTEGER}))
       from (select distinct watcher from {ns}.watched) every left join (${WATERMARKS}) w using (watcher)
       where (select needs_ms <= coalesce(through_ms, needs_ms) from (${headOf('every.watcher')}) head)) as ready`,
  );
}

/** Sends up to `limit` of them on their way again, oldest first, and returns how many. */
export async function returnAwaiting(
  tx: Transaction,
  watcher: string,
  throughMs: number,
  limit: number,
): Promise<number> {
  // The sequencer's lock: it must not take a later reminder, and then find that this one waits no more.
  await tx.run(
    `select pg_advisory_xact_lock(hashtextextended('ripen order {ns}', 0)), set_config('enable_sort', 'off', true)`,
  );
  const returned = await tx.run(
    `update {ns}.parked set due_ms = due_ms - ${OUT_OF_REACH_MS}, watcher = null, needs_ms = null where ctid = any(array(
       select ctid from {ns}.parked where watcher = $1 and needs_ms <= $2 order by needs_ms, position limit $3 for update skip locked))`,
    [watcher, throughMs, limit],
  );
  await moveParked(tx, returned);
  return returned;
}
