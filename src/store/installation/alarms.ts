import type { Sql } from '../pg/sql.js';

export interface Alarm {
  kind: 'loss' | 'recreated' | 'setback' | 'format' | 'retention';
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
