import type { Sql } from '../pg/sql.js';

export interface CronSeries {
  cron: string;
  count: number;
  /** The first few, in order. */
  ids: string[];
}

/** The running series whose cron expression has a step, a range or a `?`, which are the ones that can be misread. */
export function seriesByCron(sql: Sql, maxIds: number): Promise<CronSeries[]> {
  return sql.rows(
    `select cron, count::integer, array_agg(id order by id) as ids
     from (
       select id, cron, row_number() over (partition by cron order by id) as nth, count(*) over (partition by cron)
       from {ns}.series, lateral (select rule::json ->> 'cron' as cron) c
       where next_due_ms is not null and rule ~ '^[{]"cron":"[^"]*[?/-]'
     ) s
     where nth <= $1 group by cron, count order by cron`,
    [maxIds],
  );
}
