import type { Sql } from '../pg/sql.js';

export interface Presence {
  processId: string;
  host: string;
  roles: readonly string[];
  clockSkewMs: number;
}

export async function announceProcess(sql: Sql, presence: Presence): Promise<void> {
  await sql.run(
    `insert into {ns}.processes values ($1, $2, $3, $4, {ns}.now_ms())
     on conflict (process_id) do update set clock_skew_ms = excluded.clock_skew_ms, seen_ms = excluded.seen_ms`,
    [presence.processId, presence.host, presence.roles, Math.round(presence.clockSkewMs)],
  );
}

export async function withdrawProcess(sql: Sql, processId: string): Promise<void> {
  await sql.run('delete from {ns}.processes where process_id = $1', [processId]);
}
