/** Triggers in the drill's temporary schema, which log what the processors do and when, by Postgres's clock. */
import type { ClientBase } from 'pg';
import { statementMark } from '../installation/guard.js';
import { inNamespace, type Sql } from '../pg/sql.js';

export interface DrillEvent {
  event: 'parked' | 'unparked' | 'outbox' | 'scan' | 'effect';
  id: string | null;
  atMs: number;
  /** For a scan. */
  tookMs: number | null;
}

export async function addWitnesses(sql: Sql): Promise<void> {
  await sql.run(`
    create table {ns}.drill_events (event text not null, id text, took_ms bigint, at_ms bigint not null default {ns}.now_ms());
    create function {ns}.drill_witness() returns trigger language plpgsql as $$
    declare
      seen constant jsonb := case when tg_op = 'DELETE' then to_jsonb(old) else to_jsonb(new) end;
    begin
      insert into {ns}.drill_events values (tg_argv[0], seen->>'id', (seen->>'scan_took_ms')::bigint);
      return null;
    end $$;
    create trigger drill_in after insert on {ns}.parked for each row execute function {ns}.drill_witness('parked');
    create trigger drill_out after delete on {ns}.parked for each row execute function {ns}.drill_witness('unparked');
    create trigger drill_in after insert on {ns}.outbox for each row execute function {ns}.drill_witness('outbox');
    create trigger drill_scan after update of scanned_ms on {ns}.installation
      for each row execute function {ns}.drill_witness('scan')`);
}

/** In a handler's transaction. */
export async function addEffect(tx: ClientBase, namespace: string, id: string): Promise<void> {
  const text = `${statementMark()}insert into {ns}.drill_events (event, id) values ('effect', $1)`;
  await tx.query(inNamespace(text, namespace), [id]);
}

export function readEvents(sql: Sql): Promise<DrillEvent[]> {
  return sql.rows('select event, id, at_ms as "atMs", took_ms as "tookMs" from {ns}.drill_events order by at_ms');
}

export async function dropNamespace(sql: Sql): Promise<void> {
  await sql.run('drop schema if exists {ns} cascade');
}

/** Needs no schema. */
export async function ping(sql: Sql): Promise<void> {
  await sql.run('select');
}
