/**
 * Prepares a service's own database, and tells which database one is. It gets the files in `migrations/service`, and
 * those of Ripen's own migrations that hold only the SQL functions, so that both databases check commands alike. The two
 * folders share one sequence of numbers.
 */
import { RipenError } from '../../core/errors.js';
import { LAST_UNMARKED_VERSION } from '../installation/guard.js';
import { identifyDatabase } from '../installation/installation.js';
import { asScript, createSchema, inSetupTurn } from '../installation/migrate.js';
import { listMigrations, type Migration, readMigrations } from '../installation/migrations.js';
import type { Database } from '../pg/database.js';
import { oneRow, type Sql } from '../pg/sql.js';

/** A service may also name Ripen's own database, as one does that only wants its ORM there. */
export type Identity = { is: 'service'; id: string; name: string } | { is: 'ripen'; id: string };

interface Found {
  database: string;
  isPrepared: boolean;
  /** The files that it has yet to be given, in order. */
  missing: Migration[];
  /** Set if this is Ripen's own database. */
  ripenId: string | undefined;
}

/** A database that a newer Ripen has prepared lacks nothing: producers go on through an upgrade. */
async function survey(sql: Sql): Promise<Found> {
  const { name: database, id: ripenId } = await identifyDatabase(sql);
  const { isPrepared } = await oneRow<{ isPrepared: boolean }>(
    sql,
    `select to_regclass('{ns}.service') is not null as "isPrepared"`,
  );
  const text = `select coalesce((to_json(s) ->> 'schema_version')::integer, ${LAST_UNMARKED_VERSION}) as version from {ns}.service s`;
  const installed = isPrepared ? (await oneRow<{ version: number }>(sql, text)).version : 0;
  const functions = listMigrations().filter(({ file }) => file.endsWith('-sql-api.sql'));
  const missing = [...readMigrations('migrations/service'), ...functions]
    .filter(({ version }) => !ripenId && version > installed)
    .sort((a, b) => a.version - b.version);
  return { database, ripenId, isPrepared, missing };
}

function stepsOf(missing: readonly Migration[]): string[] {
  const last = missing.at(-1);
  return last ? [...missing.map(({ text }) => text), `update {ns}.service set schema_version = ${last.version};`] : [];
}

/** Rejects unless the database is prepared for this release. */
export async function identify(sql: Sql, namespace: string): Promise<Identity> {
  const { database, ripenId, isPrepared, missing } = await survey(sql);
  if (ripenId) return { is: 'ripen', id: ripenId };
  if (missing.length === 0) return oneRow(sql, `select 'service' as is, id, name from {ns}.service`);
  const state = isPrepared ? 'was prepared by an older Ripen' : `is not prepared for namespace "${namespace}"`;
  const way = 'Run `ripen setup --service-database-url URL` with its URL, or check RIPEN_NAMESPACE.';
  throw new RipenError('not-set-up', `the service's database "${database}" ${state}. ${way}`);
}

/** Safe to repeat and to race. Returns the files that it applied. Ripen's own database is left as it is. */
export function prepare(db: Database, name: string | undefined): Promise<string[]> {
  return inSetupTurn(db, async (tx) => {
    const { ripenId, isPrepared, missing } = await survey(tx);
    if (ripenId) return [];
    if (!isPrepared) await createSchema(tx, db.namespace);
    for (const step of stepsOf(missing)) await tx.run(step);
    if (name !== undefined) await tx.run('update {ns}.service set name = $1', [name]);
    return missing.map(({ file }) => file);
  });
}

/** What `prepare` would run. Undefined for Ripen's own database. */
export async function prepareScript(db: Database): Promise<string | undefined> {
  const { ripenId, isPrepared, missing } = await survey(db);
  return ripenId ? undefined : asScript(db.namespace, stepsOf(missing), !isPrepared);
}

/** From now on the relay keeps the cancels that it has sent. */
export async function noteGroups(sql: Sql): Promise<void> {
  await sql.run('update {ns}.service set has_groups = true where not has_groups');
}
