/**
 * The ledger: one row per group and delivery, whose primary key is what makes an effect happen once. A row is made by
 * `addToLedger`, and its outcome is changed by `recordFrom` alone.
 */

import { contentDigest, isFirstGeneration, type Prior } from '../../core/flow/identity.js';
import type { Delivery, Outcome } from '../../core/model.js';
import { type Columns, selectRows, texts } from '../pg/arrays.js';
import { loadGeneration, storeGeneration } from '../pg/columns.js';
import { type Sql, sqlState, type Transaction } from '../pg/sql.js';
import { sameDelivery } from './delivery-rule.js';

export interface LedgerRow {
  delivery: Delivery;
  outcome: Outcome;
  attempts: number;
  rerun: number;
}

/** Some of the rows exist. The transaction has failed, and must start again by reading the priors. */
export class AlreadyRecorded extends Error {}

const UNIQUE_VIOLATION = '23505';

const COLUMNS: Columns<LedgerRow> = {
  id: ['text', (r) => r.delivery.id],
  occurrence: ['bigint', (r) => r.delivery.occurrence],
  generation: ['bytea', (r) => storeGeneration(r.delivery.generation)],
  command_id: ['bytea', (r) => r.delivery.commandId],
  kind: ['text', (r) => r.delivery.kind],
  due_ms: ['bigint', (r) => r.delivery.dueAt],
  outcome: ['text', (r) => r.outcome],
  attempts: ['integer', (r) => r.attempts],
  rerun: ['integer', (r) => r.rerun],
  digest: ['integer', (r) => contentDigest(r.delivery)],
};

/**
 * The statement that gives ledger rows the `outcome`, `attempts` and `rerun` of `rows`, a query that also has the columns
 * of their key. `also` may ask more of a ledger row `l` and its new values `r`.
 */
export const recordFrom = (rows: string, also = 'true'): string => `update {ns}.ledger l
  set outcome = r.outcome, attempts = r.attempts, rerun = r.rerun, recorded_at = statement_timestamp()
  from (${rows}) r where ${sameDelivery('l', 'r')} and ${also}`;

/** A plain insert, up to twice as fast as `on conflict`. It waits for a rival's uncommitted row, and then fails. */
export async function addToLedger(tx: Transaction, groupNo: number, rows: readonly LedgerRow[]): Promise<void> {
  if (rows.length === 0) return;
  const values = [groupNo];
  const text = `insert into {ns}.ledger (group_no, recorded_at, ${Object.keys(COLUMNS)})
    select $1, statement_timestamp(), * from ${selectRows(rows, COLUMNS, values)} r`;
  try {
    await tx.run(text, values);
  } catch (error) {
    throw sqlState(error) === UNIQUE_VIOLATION ? new AlreadyRecorded() : error;
  }
}

// Each probe reads only rows that it wants, however many the id has. The conditions are those of the partial indexes.
const ofId = (where: string) => `select * from {ns}.ledger where id = r.id and group_no = $1 and ${where}`;
const OWN_ROW = ofId('occurrence = r.occurrence and generation = r.generation');
const LATER_SINGLE = `occurrence = 0 and generation <> ''`;
const OF_LATER_GENERATION = [
  `occurrence = 0 and generation = ''`,
  'occurrence = 0 and generation = r.command_id',
  // Asking for the key's order keeps the planner to it, even where the statistics know of no other occurrence.
  'occurrence = r.due_ms order by generation desc limit 100',
  `${LATER_SINGLE} and due_ms = r.due_ms`,
  `${LATER_SINGLE} and generation <> command_id and command_id = r.command_id`,
].map((where) => ofId(`r.generation <> '' and ${where}`));

const PROBED: Columns<Delivery> = {
  id: ['text', (d) => d.id],
  occurrence: ['bigint', (d) => d.occurrence],
  generation: ['bytea', (d) => storeGeneration(d.generation)],
  command_id: ['bytea', (d) => d.commandId],
  due_ms: ['bigint', (d) => d.dueAt],
};

/** The rows that `novelty` needs to judge these deliveries. A row may come more than once. */
export async function readPriors(sql: Sql, groupNo: number, deliveries: readonly Delivery[]): Promise<Prior[]> {
  if (deliveries.length === 0) return [];
  const probes = deliveries.every(isFirstGeneration) ? [OWN_ROW] : [OWN_ROW, ...OF_LATER_GENERATION];
  const values = [groupNo];
  const rows = await sql.rows<Prior>(
    `select l.id, l.generation, l.occurrence, l.kind, l.command_id as "commandId", l.due_ms as "dueAt", l.outcome, l.digest, l.rerun,
       floor(date_part('epoch', l.recorded_at) * 1000)::bigint as "recordedMs"
     from ${selectRows(deliveries, PROBED, values)} r, lateral (${probes.map((rows) => `(${rows} offset 0)`).join(' union all ')}) l`,
    values,
  );
  for (const row of rows) row.generation = loadGeneration(row.generation);
  return rows;
}

/** The generations in which any group has had these ids as single reminders. */
export async function readFiredSingles(
  sql: Sql,
  ids: readonly string[],
): Promise<{ id: string; generation: Buffer }[]> {
  const rows = await sql.rows<{ id: string; generation: Buffer }>(
    `select u.id, l.generation from unnest($1::text[]) u(id), {ns}.groups g,
       lateral (select generation from {ns}.ledger where id = u.id and group_no = g.group_no and occurrence = 0 offset 0) l`,
    [texts(ids, String)],
  );
  return rows.map(({ id, generation }) => ({ id, generation: loadGeneration(generation) }));
}

function ofGroup(rows: readonly LedgerRow[], values: unknown[]): string {
  const columns: Columns<LedgerRow> = { ...COLUMNS, index: ['integer', (_, index) => index] };
  return `select $1::integer as group_no, * from ${selectRows(rows, columns, values)} given`;
}

/** Corrects outcomes that this transaction wrote. */
export async function correctOutcomes(tx: Transaction, groupNo: number, rows: readonly LedgerRow[]): Promise<void> {
  const values = [groupNo];
  if (rows.length > 0) await tx.run(recordFrom(ofGroup(rows, values)), values);
}

/**
 * Records a rerun on rows that have finished and have not had it, or that have stood since `lostThroughMs`. Returns the
 * indexes of those rows.
 */
export async function stampRerun(tx: Transaction, groupNo: number, rows: readonly LedgerRow[], lostThroughMs?: number) {
  if (rows.length === 0) return [];
  const values = [groupNo, lostThroughMs ?? null];
  const isWanted = `(l.rerun < r.rerun or l.recorded_at < {ns}.to_time($2::bigint + 1)) and l.outcome not in ('pending', 'cancelled')`;
  const stamped = await tx.rows<{ index: number }>(
    `with stamped as (
       ${recordFrom(ofGroup(rows, values), isWanted)} returning r.*
     ), revived as (
       delete from {ns}.dead_letters l using stamped r where ${sameDelivery('l', 'r')}
     )
     select index from stamped`,
    values,
  );
  return stamped.map(({ index }) => index);
}
