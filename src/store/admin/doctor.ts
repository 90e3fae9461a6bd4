/** What `doctor` asks Postgres. Only `liveProcesses` needs Ripen's tables. */
import type { Presence } from '../installation/processes.js';
import { oneRow, type Sql } from '../pg/sql.js';

export interface ServerFacts {
  major: number;
  fsync: string;
  standby: boolean;
}

export function readServerFacts(sql: Sql): Promise<ServerFacts> {
  return oneRow(
    sql,
    `select current_setting('server_version_num')::integer / 10000 as major, current_setting('fsync') as fsync,
       pg_is_in_recovery() as standby`,
  );
}

export async function serverTimeMs(sql: Sql): Promise<number> {
  const text = `select floor(date_part('epoch', clock_timestamp()) * 1000)::bigint as now`;
  return (await oneRow<{ now: number }>(sql, text)).now;
}

export function liveProcesses(sql: Sql, aliveWithinMs: number): Promise<Omit<Presence, 'processId'>[]> {
  return sql.rows(
    `select host, roles, clock_skew_ms as "clockSkewMs" from {ns}.processes
     where seen_ms > {ns}.now_ms() - $1 order by host`,
    [aliveWithinMs],
  );
}
