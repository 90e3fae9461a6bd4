/** How each watcher stands, for `lag` and `ripen watchers`. */

import type { Sql } from '../pg/sql.js';
import { headOf, OUT_OF_REACH_MS } from './awaiting.js';
import { WATERMARKS } from './watched.js';

export interface WatcherState {
  name: string;
  topics: string[];
  /** How far its watermark is behind the clock. Until it has first caught up, how long its oldest reminder has waited. */
  behindMs: number;
  /** How long since a process of it was heard from. A running one reports every second or so. */
  silentMs: number;
  /** Its due reminders that wait for it, counted up to 100,000. */
  held: number;
  /** Of the oldest of those, or 0. */
  overdueMs: number;
}

const COUNTED = 100_000;

export function readWatchers(sql: Sql): Promise<WatcherState[]> {
  return sql.rows(
    `select w.watcher as name,
       array(select distinct topic from {ns}.watched where source_no = any(source_nos) order by 1) as topics,
       case when through_ms = 0 then overdue.ms else greatest({ns}.now_ms() - through_ms, 0) end as "behindMs",
       greatest({ns}.now_ms() - declared_ms, 0) as "silentMs",
       (select count(*) from (select from {ns}.parked where watcher = w.watcher limit ${COUNTED}) p) as held,
       overdue.ms as "overdueMs"
     from (${WATERMARKS}) w, lateral (select greatest((
       select {ns}.now_ms() - greatest(due_ms - ${OUT_OF_REACH_MS}, needs_ms) from (${headOf('w.watcher')}) head), 0) as ms) overdue
     order by 1`,
  );
}

/** The watcher's waiting reminders, by kind. */
export function countAwaiting(sql: Sql, watcher: string): Promise<{ kind: string; count: number; firstId: string }[]> {
  return sql.rows(
    `select kind, count(*), min(id) as "firstId" from {ns}.parked where watcher = $1 group by kind order by 2 desc, 1`,
    [watcher],
  );
}
