/**
 * Prepares a service's own database, and tells which database one is. It gets the files in `migrations/service`, and
 * those of Ripen's own migrations that hold only the SQL functions, so that both databases check commands alike.
 */
import packageFiles from '#package-files';
import { RipenError } from '../../core/errors.js';
import { identifyDatabase } from '../installation/installation.js';
import { LITERAL_BACKSLASHES } from '../installation/migrate.js';
import type { Database } from '../pg/database.js';
import { inNamespace, oneRow, type Sql, type Transaction, waitForLock } from '../pg/sql.js';

const SETUP_TIMEOUT_MS = 10 * 60_000;
const CREATE_LOG = `create table if not exists {ns}.service_migrations (
  file text primary key,
  applied_at timestamptz not null default now()
);`;

/** A service may also name Ripen's own database, as one does that only wants its ORM there. */
export type Identity = { is: 'service'; id: string; name: string } | { is: 'ripen'; id: string };

interface Found {
  database: string;
  encoding: string;
  hasSchema: boolean;
  hasLog: boolean;
  /** The files that it has yet to be given, in order. */
  missing: [file: string, text: string][];
  /** Set if this is Ripen's own database. */
  ripenId: string | undefined;
}

/** Each file's name and text, in the order in which they apply. */
function listFiles(): [string, string][] {
  const sorted = (files: Record<string, string>) => Object.entries(files).sort(([a], [b]) => (a < b ? -1 : 1));
  const functions = sorted(packageFiles('migrations')).filter(([file]) => file.endsWith('-sql-api.sql'));
  return [...sorted(packageFiles('migrations/service')), ...functions];
}

function scriptOf([file, text]: [string, string]): string {
  return `${text}\ninsert into {ns}.service_migrations (file) values ('${file}');\n`;
}

/** Rejects a database that a newer Ripen has prepared. */
async function survey(sql: Sql): Promise<Found> {
  const { name: database, id: ripenId } = await identifyDatabase(sql);
  const found = await oneRow<Pick<Found, 'encoding' | 'hasSchema' | 'hasLog'>>(
    sql,
    `select current_setting('server_encoding') as encoding, to_regnamespace('{ns}') is not null as "hasSchema",
       to_regclass('{ns}.service_migrations') is not null as "hasLog"`,
  );
  const rows = found.hasLog ? await sql.rows<{ file: string }>('select file from {ns}.service_migrations') : [];
  const files = listFiles();
  if (rows.some((row) => !files.some(([file]) => file === row.file))) {
    throw new RipenError('format-too-new', `a newer Ripen has prepared database "${database}". Upgrade this process.`);
  }
  const missing = ripenId ? [] : files.filter(([file]) => !rows.some((row) => row.file === file));
  return { ...found, database, ripenId, missing };
}

/** Rejects unless the database is prepared for this release. */
export async function identify(sql: Sql, namespace: string): Promise<Identity> {
  const { database, ripenId, hasLog, missing } = await survey(sql);
  if (ripenId) return { is: 'ripen', id: ripenId };
  if (missing.length === 0) return oneRow(sql, `select 'service' as is, id, name from {ns}.service`);
  const state = hasLog ? 'was prepared by an older Ripen' : `is not prepared for namespace "${namespace}"`;
  const way = 'Run `ripen setup --service-database-url URL` with its URL, or check RIPEN_NAMESPACE.';
  throw new RipenError('not-set-up', `the service's database "${database}" ${state}. ${way}`);
}

/** Safe to repeat and to race. Returns the files that it applied. Ripen's own database is left as it is. */
export function prepare(db: Database, name: string | undefined): Promise<string[]> {
  const work = async (tx: Transaction) => {
    await waitForLock(tx, `ripen setup ${db.namespace}`);
    const { ripenId, encoding, hasSchema, hasLog, missing } = await survey(tx);
    if (ripenId) return [];
    if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
      const message = `the encoding of the service's database is ${encoding}, which cannot hold every id. Use a UTF8 database.`;
      throw new RipenError('invalid-settings', message);
    }
    // `if not exists` needs the right to create, which a role may lack where someone else ran the printed SQL.
    if (!hasSchema) await tx.run('create schema {ns}');
    if (!hasLog) await tx.run(CREATE_LOG);
    await tx.run(LITERAL_BACKSLASHES);
    for (const file of missing) await tx.run(scriptOf(file));
    if (name !== undefined) await tx.run('update {ns}.service set name = $1', [name]);
    return missing.map(([file]) => file);
  };
  return db.transaction(work, { timeoutMs: SETUP_TIMEOUT_MS });
}

/** What `prepare` would run. Undefined for Ripen's own database. */
export async function prepareScript(db: Database): Promise<string | undefined> {
  const { ripenId, missing } = await survey(db);
  if (ripenId) return undefined;
  const scripts = missing.map(scriptOf);
  return inNamespace(
    ['begin;', LITERAL_BACKSLASHES, 'create schema if not exists {ns};', CREATE_LOG, ...scripts, 'commit;'].join('\n'),
    db.namespace,
  );
}

/** From now on the relay keeps the cancels that it has sent. */
export async function noteGroups(sql: Sql): Promise<void> {
  await sql.run('update {ns}.service set has_groups = true where not has_groups');
}
