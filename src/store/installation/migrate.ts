/** Applies the files in `migrations/`, and checks that a database's schema is the version that this release needs. */

import { isRipenError, RipenError } from '../../core/errors.js';
import type { Database } from '../pg/database.js';
import { isContention } from '../pg/errors.js';
import { inNamespace, oneRow, type Sql, type Transaction, waitForLock } from '../pg/sql.js';
import { admitFrom, awaitWriters, guardTables, MIGRATING } from './guard.js';
import { findInstallation } from './installation.js';
import { listMigrations, schemaVersion } from './migrations.js';
import { refuseShadowing, shadowingScript } from './shadowing.js';

const SETUP_TIMEOUT_MS = 10 * 60_000;
/** A migration can deadlock with the last transactions of the processes that it stops. */
const MOST_DEADLOCKS = 30;

// Postgres reads a whole text before it runs any of it, so this must reach it apart from the migrations.
export const LITERAL_BACKSLASHES = 'set local standard_conforming_strings = on;';

const CREATE_LOG = `create table if not exists {ns}.migrations (
  version integer primary key,
  applied_at timestamptz not null default now()
);`;

function missingAfter(installed: number) {
  return listMigrations().filter(({ version }) => version > installed);
}

/** What takes the tables from version `installed` to the current one. */
function stepsFrom(installed: number): string[] {
  const scripts = missingAfter(installed).map(
    ({ version, text }) => `${text}\ninsert into {ns}.migrations (version) values (${version});\n`,
  );
  if (scripts.length === 0) return [];
  return [...(installed > 0 ? [MIGRATING, awaitWriters()] : []), ...scripts, admitFrom(schemaVersion()), guardTables()];
}

export async function installedVersion(sql: Sql): Promise<number> {
  const text = 'select coalesce(max(version), 0) as installed from {ns}.migrations';
  return (await oneRow<{ installed: number }>(sql, text)).installed;
}

export function refuseNewer(namespace: string, installed: number): void {
  if (installed <= schemaVersion()) return;
  const message = `schema "${namespace}" is at version ${installed}, and this Ripen knows only ${schemaVersion()}. Upgrade Ripen.`;
  throw new RipenError('format-too-new', message);
}

/** Refuses a schema that is older or newer than this Ripen, and an upgrade that `setup` has not finished. */
export async function checkSchema(db: Database): Promise<void> {
  const installed = await installedVersion(db).catch((error) => {
    if (!isRipenError(error, 'not-set-up')) throw error;
    const way = 'Check DATABASE_URL and RIPEN_NAMESPACE. If this is a new installation, run `ripen setup`.';
    throw new RipenError('not-set-up', `the database has no Ripen tables in schema "${db.namespace}". ${way}`);
  });
  refuseNewer(db.namespace, installed);
  const needed = schemaVersion();
  const reached = installed < needed ? installed : ((await findInstallation(db))?.setUpVersion ?? needed);
  if (reached === needed) return;
  const message = `schema "${db.namespace}" is at version ${reached} of ${needed}. Run \`ripen setup\`.`;
  throw new RipenError('not-set-up', message);
}

/** A transaction that racing set-ups take in turns. */
export function inSetupTurn<T>(db: Database, work: (tx: Transaction) => Promise<T>): Promise<T> {
  const inTurn = async (tx: Transaction) => {
    await waitForLock(tx, `ripen setup ${db.namespace}`);
    // A backend caches which names exist, and hears of changes when it locks a table, but not at an advisory lock.
    await tx.run(`select from pg_class limit 0; ${LITERAL_BACKSLASHES}`);
    return work(tx);
  };
  return db.transaction(inTurn, { timeoutMs: SETUP_TIMEOUT_MS });
}

/**
 * Applies the missing migrations in one transaction, and returns their versions. Older processes are stopped first, so
 * that it need not fight them for its locks. If it fails, they are let go on.
 */
export async function migrate(db: Database): Promise<number[]> {
  const admit = (version: (installed: number) => number) =>
    inSetupTurn(db, async (tx) => {
      const installed = await openLog(tx, db.namespace, false);
      if (installed > 0 && installed < schemaVersion()) await tx.run(admitFrom(version(installed)));
    });
  await admit(schemaVersion);
  for (let deadlocks = 0; ; deadlocks++) {
    try {
      return await inSetupTurn(db, async (tx) => {
        const installed = await openLog(tx, db.namespace, true);
        for (const step of stepsFrom(installed)) await tx.run(step);
        return missingAfter(installed).map(({ version }) => version);
      });
    } catch (error) {
      if (isContention(error) && deadlocks < MOST_DEADLOCKS) continue;
      await admit((installed) => installed).catch(() => {});
      throw error;
    }
  }
}

/** The installed version. Where there is no log of migrations, it is zero, and `create` makes one. */
async function openLog(tx: Transaction, namespace: string, create: boolean): Promise<number> {
  const found = await oneRow<{ log: boolean }>(tx, `select to_regclass('{ns}.migrations') is not null as log`);
  if (found.log) {
    const installed = await installedVersion(tx);
    refuseNewer(namespace, installed);
    return installed;
  }
  if (create) {
    await createSchema(tx, namespace);
    await tx.run(CREATE_LOG);
  }
  return 0;
}

/** For Ripen's first tables in a database, be it a service's. Refuses one in which they would be wrong, or do harm. */
export async function createSchema(tx: Transaction, namespace: string): Promise<void> {
  const { exists, encoding } = await oneRow<{ exists: boolean; encoding: string }>(
    tx,
    `select to_regnamespace('{ns}') is not null as exists, current_setting('server_encoding') as encoding`,
  );
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    const message = `the database's encoding is ${encoding}, which cannot hold every id. Use a UTF8 database.`;
    throw new RipenError('invalid-settings', message);
  }
  await refuseShadowing(tx, namespace);
  // `if not exists` needs the right to create, which a role may lack where someone else made the schema.
  if (!exists) await tx.run('create schema {ns}');
}

/** One transaction, for an administrator to run. */
export function asScript(namespace: string, steps: readonly string[], isFirst: boolean): string {
  const opening = ['begin;', LITERAL_BACKSLASHES, 'create schema if not exists {ns};'];
  const closing = [...(isFirst ? [shadowingScript(namespace)] : []), 'commit;'];
  return inNamespace([...opening, ...steps, ...closing].join('\n'), namespace);
}

/** The SQL that takes a namespace from version `installed` to the current one. */
export async function migrationScript(namespace: string, installed = 0): Promise<string> {
  return asScript(namespace, [CREATE_LOG, ...stepsFrom(installed)], installed === 0);
}

export async function dropSchema(db: Database): Promise<void> {
  await inSetupTurn(db, (tx) => tx.run('drop schema if exists {ns} cascade'));
}
