import { readServerFacts } from '../../store/admin/doctor.js';
import { checkSchema } from '../../store/installation/migrate.js';
import { schemaVersion } from '../../store/installation/migrations.js';
import { describeShadowing, isShadowing } from '../../store/installation/shadowing.js';
import type { Database } from '../../store/pg/database.js';
import { ok, problem, type Result, warning } from './finding.js';

const OLDEST_MAJOR = 14;

export async function checkPostgres(db: Database): Promise<Result[]> {
  const { major, standby } = await readServerFacts(db);
  if (standby) return [problem('Postgres is a standby, and takes no writes.', 'Point DATABASE_URL at the primary.')];
  if (major >= OLDEST_MAJOR) return [ok(`Postgres ${major} answers.`)];
  return [warning(`Postgres ${major} may be too old.`, `Upgrade to Postgres ${OLDEST_MAJOR} or later.`)];
}

/** Ripen turns `synchronous_commit` on for itself, but cannot do so for `fsync`. */
export async function checkDurability(db: Database): Promise<Result[]> {
  const { fsync } = await readServerFacts(db);
  if (fsync !== 'off') return [ok(`fsync is ${fsync}, and Ripen's commits wait for it.`)];
  const message = 'fsync is off, so a crash can lose reminders and cancels, and repeat effects.';
  return [problem(message, 'Set fsync = on in postgresql.conf.')];
}

export async function checkSearchPath(db: Database): Promise<Result[]> {
  if (!(await isShadowing(db))) return [ok("Ripen's tables hide none of an application's.")];
  const { message, fix } = describeShadowing(db.namespace);
  return [problem(message, fix)];
}

export async function checkMigrations(db: Database): Promise<Result[]> {
  await checkSchema(db);
  return [ok(`schema "${db.namespace}" is at version ${schemaVersion()}.`)];
}
