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

/** What a consumer and a relay write. The marks, the parked reminders, the series and the ladder are not among them. */
const WRITTEN_IN_RIPEN = [
  'alarms',
  'dead_letters',
  'deferred',
  'group_kinds',
  'groups',
  'ledger',
  'offsets',
  'owed',
  'pending',
  'rates',
  'replay_cursors',
  'replays',
  'servers',
  'services',
  'starts',
  'tallies',
  'topics',
];

const USE = ['grant usage on schema {ns} to', 'grant execute on all functions in schema {ns} to'];

export function grantsOnOwnDatabase(namespace: string, role: string): string {
  const tables = Object.entries(OWN_TABLES).map(([table, rights]) => `grant ${rights.join(', ')} on {ns}.${table} to`);
  return grantsTo(namespace, role, [...USE, ...tables]);
}

export function grantsOnRipensDatabase(namespace: string, role: string): string {
  const tables = WRITTEN_IN_RIPEN.map((table) => `grant insert, update, delete on {ns}.${table} to`);
  // Postgres lets only a role that may update some column take the lock with which a writer asks what is erased.
  const lock = 'grant update (erased_ms) on {ns}.erasures to';
  return grantsTo(namespace, role, [...USE, 'grant select on all tables in schema {ns} to', ...tables, lock]);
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
