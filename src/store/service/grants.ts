/** The least rights that a service needs, on its own database and on Ripen's. */
import { grantsTo } from '../installation/grants.js';
import type { Sql } from '../pg/sql.js';

const ALL = ['select', 'insert', 'update', 'delete'];
const OWN_TABLES = {
  outbox_commands: ALL,
  relayed_cancels: ALL,
  inbox: ALL,
  service: ['select', 'update'],
};

const ANY_WRITE = 'insert, update, delete';
const UPSERT = 'insert, update';

/**
 * What a consumer and a relay write. The marks, the parked reminders, the series and the ladder are not among them, and
 * neither is what only an operator does: pausing or removing a group, ending a replay, or dismissing an alarm. A trigger
 * keeps its replays to those of what a group is owed.
 */
const WRITTEN_IN_RIPEN = {
  alarms: UPSERT,
  dead_letters: ANY_WRITE,
  deferred: ANY_WRITE,
  // Postgres lets only a role that may update some column take the lock with which a writer asks what is erased.
  erasures: 'update (erased_ms)',
  group_kinds: 'insert (group_no, kind, gained_ms), update (handled, gained_ms)',
  groups: `insert (name, service_id, pull, observes, consumer), update (seen_ms, start_ms, service_id, observes, consumer,
    resumed_ms, assumes_done, inbox_key, inbox_ms, lost_from_ms, lost_through_ms)`,
  kafka_loss: UPSERT,
  ledger: UPSERT,
  offsets: ANY_WRITE,
  owed: ANY_WRITE,
  pending: ANY_WRITE,
  rates: UPSERT,
  replay_cursors: 'insert, update (next_offset, end_offset, leased_until_ms)',
  replays: 'insert (group_no, kind, rerun, from_ms, to_ms), update (owed)',
  servers: UPSERT,
  services: UPSERT,
  starts: ANY_WRITE,
  tallies: UPSERT,
  topics: UPSERT,
};

const USE = ['grant usage on schema {ns} to', 'grant execute on all functions in schema {ns} to'];

export function grantsOnOwnDatabase(namespace: string, role: string): string {
  const tables = Object.entries(OWN_TABLES).map(([table, rights]) => `grant ${rights.join(', ')} on {ns}.${table} to`);
  return grantsTo(namespace, role, [...USE, ...tables]);
}

/** It begins by taking away what an earlier script may have granted. */
export function grantsOnRipensDatabase(namespace: string, role: string): string {
  return grantsTo(namespace, role, [
    ...USE,
    'revoke all on all tables in schema {ns} from',
    'grant select on all tables in schema {ns} to',
    'revoke select on {ns}.tokens from',
    ...Object.entries(WRITTEN_IN_RIPEN).map(([table, rights]) => `grant ${rights} on {ns}.${table} to`),
  ]);
}

/** What the current role lacks on a service's database, each as `insert on inbox`. */
export async function missingRights(sql: Sql): Promise<string[]> {
  const needed = Object.entries(OWN_TABLES).flatMap(([table, rights]) => rights.map((right) => [table, right]));
  const rows = await sql.rows<{ lack: string }>(
    `select privilege || ' on ' || name as lack from unnest($1::text[], $2::text[]) needed(name, privilege)
     where not has_table_privilege('{ns}.' || name, privilege)`,
    [needed.map(([table]) => table), needed.map(([, right]) => right)],
  );
  return rows.map(({ lack }) => lack);
}
