/**
 * The queries of `lag` about reminders on their way to release. Each is an index probe or a bounded count, so it stays
 * cheap however many rows wait.
 */
import { type Alarm, IS_RENEWED } from '../installation/alarms.js';
import { leastOf, oneRow, type Sql } from '../pg/sql.js';

const COUNT_LIMIT = 100_000;
const ALARMS_SHOWN = 50;
const ALARM_FADES_MS = 120_000;

export interface FlowState {
  nowMs: number;
  scannedMs: number | null;
  scanEveryMs: number | null;
  soonestParked: { id: string; dueMs: number; scheduledMs: number } | null;
  soonestSeries: { dueMs: number; declaredMs: number } | null;
  /** When the first ordered reminder was both scheduled and due, or will be. */
  soonestOrderedMs: number | null;
  oldestCommandMs: number | null;
  oldestOutboxMs: number | null;
  /** The earliest due time in the outbox. It is past only if the scanner or the relay is behind. */
  soonestOutboxMs: number | null;
  watermarks: { partition: number; throughMs: number }[];
  /** Below every row of `watermarks` while a series waits to replace another. */
  throughMs: number | null;
  /** One list per live process. */
  roles: string[][];
}

export function readFlowState(sql: Sql, aliveWithinMs: number): Promise<FlowState> {
  // The outbox is indexed by due time, so its age is taken from the rows that the relay would send next.
  const nextSent = (lane: string) =>
    `(select min(added_ms) from (select added_ms from {ns}.outbox where lane = '${lane}' order by due_ms limit 10000) o)`;
  const soonest = (lane: string) => leastOf('due_ms', `outbox where lane = '${lane}'`);
  return oneRow(
    sql,
    `select {ns}.now_ms() as "nowMs", scanned_ms as "scannedMs", scan_every_ms as "scanEveryMs",
       (select json_build_object('id', id, 'dueMs', due_ms, 'scheduledMs', {ns}.position_ms(position))
        from {ns}.parked order by due_ms limit 1) as "soonestParked",
       (select json_build_object('dueMs', next_due_ms, 'declaredMs', {ns}.position_ms(position))
        from {ns}.series where next_due_ms is not null order by next_due_ms limit 1) as "soonestSeries",
       (select greatest(due_ms, {ns}.position_ms(position)) from {ns}.ordered order by due_ms limit 1) as "soonestOrderedMs",
       (select min(at_ms) from {ns}.outbox_commands) as "oldestCommandMs",
       least(${nextSent('ordinary')}, ${nextSent('bulk')}) as "oldestOutboxMs",
       least(${soonest('ordinary')}, ${soonest('bulk')}) as "soonestOutboxMs",
       (select coalesce(json_agg(json_build_object('partition', partition, 'throughMs', applied_through_ms)
          order by applied_through_ms, partition), '[]') from {ns}.marks_watermarks) as watermarks,
       (select through_ms from {ns}.marks_watermark) as "throughMs",
       (select coalesce(json_agg(roles), '[]') from {ns}.processes where seen_ms > {ns}.now_ms() - $1) as roles
     from {ns}.installation`,
    [aliveWithinMs],
  );
}

export interface Count {
  count: number;
  estimated: boolean;
}

/** Exact up to a limit, and beyond it the planner's figure. */
export async function countRows(
  sql: Sql,
  table: 'parked' | 'series' | 'ordered' | 'outbox' | 'outbox_commands' | 'dead_letters',
): Promise<Count> {
  const where = table === 'series' ? 'where next_due_ms is not null' : '';
  const { counted, planned } = await oneRow<{ counted: number; planned: number }>(
    sql,
    `select (select count(*) from (select from {ns}.${table} ${where} limit ${COUNT_LIMIT + 1}) r) as counted,
       (case when relpages > 0 and reltuples > 0
          then reltuples / relpages * (pg_relation_size(oid) / current_setting('block_size')::integer)
          else pg_stat_get_live_tuples(oid) end)::bigint as planned
     from pg_class where oid = '{ns}.${table}'::regclass`,
  );
  if (counted <= COUNT_LIMIT) return { count: counted, estimated: false };
  return { count: Math.max(counted, planned), estimated: true };
}

export function activeAlarms(sql: Sql): Promise<(Alarm & { raisedMs: number })[]> {
  return sql.rows(
    `select kind, subject, message, raised_ms as "raisedMs" from (
       select *, row_number() over (partition by kind order by raised_ms, subject) as nth from {ns}.alarms
       where not ${IS_RENEWED} or seen_ms > {ns}.now_ms() - ${ALARM_FADES_MS}
     ) a where nth <= ${ALARMS_SHOWN} order by kind, nth`,
  );
}

/** Returns what it removed. An alarm whose cause remains is soon raised again. */
export function clearAlarms(sql: Sql): Promise<Alarm[]> {
  return sql.rows('delete from {ns}.alarms returning kind, subject, message');
}
