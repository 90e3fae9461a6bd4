import type { Sql } from '../pg/sql.js';

export const ALARM_KINDS = ['loss', 'recreated', 'setback', 'clock', 'format', 'retention'] as const;

/** These are raised again for as long as their cause lasts. The others tell of the past, and stay until they are dismissed. */
export const IS_RENEWED = `kind in ('format', 'retention')`;

export interface Alarm {
  kind: (typeof ALARM_KINDS)[number];
  subject: string;
  message: string;
}

export async function raiseAlarm(sql: Sql, alarm: Alarm): Promise<void> {
  await sql.run(
    `insert into {ns}.alarms (kind, subject, message) values ($1, $2, $3)
     on conflict (kind, subject) do update set message = excluded.message, seen_ms = excluded.seen_ms`,
    [alarm.kind, alarm.subject, alarm.message],
  );
}
