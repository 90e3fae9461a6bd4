/**
 * Due reminders that wait for their watcher. They are rows of `parked`, so cancels, erasures and the janitor treat them
 * as any other. Their `due_ms` is set out of reach, so the scanner and the sequencer never see them.
 */

import { watermarkNeeded } from '../../core/flow/reminder.js';
import { moveParked, park, type Stored } from '../flow/parked.js';
import type { Columns } from '../pg/arrays.js';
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

type Awaiting = Stored & { watcher: string };

const COLUMNS: Columns<Awaiting> = {
  due_ms: ['bigint', (p) => p.reminder.dueAt + OUT_OF_REACH_MS],
  // A series' occurrences, and the copies of a moved reminder, share a command id and may all wait at once.
  command_id: ['bytea', (p) => Buffer.concat([p.reminder.commandId, Buffer.from(String(p.reminder.dueAt))])],
  watcher: ['text', (p) => p.watcher],
  needs_ms: ['bigint', (p) => watermarkNeeded(p.reminder)],
};

/** Safe to repeat. */
export function addAwaiting(sql: Sql, items: readonly Awaiting[]): Promise<void> {
  return park(sql, items, COLUMNS, 'order by id, command_id');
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
