/** What `setup` records so that all processes agree: the tiers, the horizon, the history, and the record formats in use. */
import { RipenError } from '../../core/errors.js';
import type { Ladder } from '../../core/flow/ladder.js';
import { oneRow, type Sql } from '../pg/sql.js';

export interface Installation {
  ladder: Ladder;
  longestHorizonMs: number;
  usesRegistry: boolean;
  /** How long commands and deliveries are kept. */
  historyMs: number;
  /** The schema version at which `setup` last finished, or zero if that was not recorded. */
  setUpVersion: number;
}

interface SchemaRow {
  fingerprint: Buffer;
  name: string;
  format: number;
  definition: string;
}

/**
 * A database's id comes from the microsecond of its first migration. That is a row, so every dump, backup and standby
 * has it. There is no id before there are tables.
 */
export async function identifyDatabase(sql: Sql): Promise<{ name: string; id: string | undefined }> {
  const { name, hasTables } = await oneRow<{ name: string; hasTables: boolean }>(
    sql,
    `select current_database() as name, to_regclass('{ns}.migrations') is not null as "hasTables"`,
  );
  if (!hasTables) return { name, id: undefined };
  const [first] = await sql.rows<{ id: string }>(
    `select left(encode(sha256(timestamptz_send(applied_at)), 'hex'), 16) as id from {ns}.migrations where version = 1`,
  );
  return { name, id: first?.id };
}

export async function findInstallation(sql: Sql): Promise<Installation | undefined> {
  const [row] = await sql.rows<Ladder & Omit<Installation, 'ladder'>>(
    `select to_json(tiers_ms) as "tiersMs", to_json(retired_ms) as "retiredMs", horizon_ms as "horizonMs",
       longest_horizon_ms as "longestHorizonMs", uses_registry as "usesRegistry", history_ms as "historyMs",
       set_up_version as "setUpVersion"
     from {ns}.installation`,
  );
  if (!row) return undefined;
  const { tiersMs, retiredMs, horizonMs, ...rest } = row;
  return { ladder: { tiersMs, retiredMs, horizonMs }, ...rest };
}

export async function readInstallation(sql: Sql): Promise<Installation> {
  const installation = await findInstallation(sql);
  if (!installation) throw new RipenError('not-set-up', 'the tables exist, but hold no ladder. Run `ripen setup`.');
  return installation;
}

export async function saveInstallation(sql: Sql, installation: Omit<Installation, 'longestHorizonMs'>): Promise<void> {
  const { ladder, usesRegistry, historyMs, setUpVersion } = installation;
  await sql.run(
    `insert into {ns}.installation as i (tiers_ms, retired_ms, horizon_ms, longest_horizon_ms, uses_registry, history_ms, set_up_version)
     values ($1, $2, $3, $3, $4, $5, $6)
     on conflict (singleton) do update set tiers_ms = $1, retired_ms = $2, horizon_ms = $3,
       longest_horizon_ms = greatest(i.longest_horizon_ms, $3), uses_registry = i.uses_registry or $4,
       history_ms = $5, set_up_version = $6`,
    [ladder.tiersMs, ladder.retiredMs, ladder.horizonMs, usesRegistry, historyMs, setUpVersion],
  );
}

export async function recordScan(sql: Sql, scan: { tookMs: number; everyMs: number }): Promise<void> {
  const text = 'update {ns}.installation set scanned_ms = {ns}.now_ms(), scan_took_ms = $1, scan_every_ms = $2';
  await sql.run(text, [Math.max(Math.round(scan.tookMs), 0), Math.round(scan.everyMs)]);
}

export async function saveSchemas(sql: Sql, schemas: readonly SchemaRow[]): Promise<void> {
  for (const { fingerprint, name, format, definition } of schemas) {
    const text = 'insert into {ns}.schemas values ($1, $2, $3, $4) on conflict do nothing';
    await sql.run(text, [fingerprint, name, format, definition]);
  }
}

/** Before the migrations, which `findInstallation` cannot be. */
export async function wasSetUp(sql: Sql): Promise<boolean> {
  return (await sql.rows('select from {ns}.installation')).length > 0;
}

export async function findSchema(sql: Sql, fingerprint: Buffer): Promise<SchemaRow | undefined> {
  return (await sql.rows<SchemaRow>('select * from {ns}.schemas where fingerprint = $1', [fingerprint]))[0];
}

export async function hasFormat(sql: Sql, format: number): Promise<boolean> {
  return (await sql.rows('select from {ns}.schemas where format = $1::numeric limit 1', [format])).length > 0;
}
