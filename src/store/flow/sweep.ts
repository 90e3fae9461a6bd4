/**
 * Deletes the parked reminders and series that a cancel by tag or kind has stopped. One such cancel may stop
 * millions, so the router leaves this to the scanner. Release would drop them anyway: this only frees the rows.
 */

import { leastOf, oneRow, type Sql } from '../pg/sql.js';
import { STOPS } from './mark-rule.js';
import { DECLARED_THROUGH_MS } from './series.js';
import { deleteParked, deleteSeriesAt } from './stopped-rows.js';
import { deleteFiled } from './unfiled-marks.js';

const MARKS_PER_STEP = 200;

export async function hasUnswept(sql: Sql): Promise<boolean> {
  const text = `select (select position from {ns}.tag_marks where not swept order by position limit 1) is not null
    or (select position from {ns}.kind_marks where not swept order by position limit 1) is not null
    or ${leastOf('bucket', 'unfiled_tag_marks')} is not null as found`;
  return (await oneRow<{ found: boolean }>(sql, text)).found;
}

/** One bounded step. Returns whether it did anything. It waits for declarations, which may take a tag off a series. */
export async function sweepCancelled(sql: Sql, limit: number): Promise<boolean> {
  await deleteFiled(sql);
  let changed = 0;
  for (const marks of ['tag_marks', 'kind_marks'] as const) {
    const stoppedIn = (table: string) => `select r.* from m, lateral (
      select ctid as address, id, position from {ns}.${table} r where ${STOPS[marks]('m', 'r')} offset 0) r
      limit $1`;
    const { count } = await oneRow<{ count: number }>(
      sql,
      `with m as materialized (
         select ctid as row, * from {ns}.${marks}
         where not swept
           and {ns}.position_ms(position) <= (select least(through_ms, ${DECLARED_THROUGH_MS}) from {ns}.watermark)
         order by position limit ${MARKS_PER_STEP} for update skip locked
       ), stopped_parked as (${stoppedIn('parked')}), stopped_series as (${stoppedIn('series')}),
       parked as (${deleteParked('stopped_parked')}), series as (${deleteSeriesAt('stopped_series')}),
       -- Found, not deleted: two marks may stop one row, and a step that reached its limit may have left some.
       found as (select (select count(*) from stopped_parked) + (select count(*) from stopped_series) as count),
       done as (
         update {ns}.${marks} set swept = true, swept_ms = {ns}.now_ms()
         where ctid = any(array(select row from m)) and (select count from found) < $1 returning 1
       )
       select count + (select count(*) from done) as count from found`,
      [limit],
    );
    changed += count;
  }
  return changed > 0;
}
