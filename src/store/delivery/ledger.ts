/** The ledger: one row per group and delivery, whose primary key is what makes an effect happen once. */

import { contentDigest, type Prior } from '../../core/flow/identity.js';
import type { Delivery, Outcome } from '../../core/model.js';
import { bigints, byteas, type Columns, selectRows, texts } from '../pg/arrays.js';
import { loadGeneration, storeGeneration } from '../pg/columns.js';
import { oneRow, type Sql, sqlState } from '../pg/sql.js';
import { isPrior, sameDelivery } from './delivery-rule.js';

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
const SAME_KEY = sameDelivery('l', 'r', '$1');

/** A plain insert, up to twice as fast as `on conflict`. It waits for a rival's uncommitted row, and then fails. */
export async function addToLedger(tx: Sql, groupNo: number, rows: readonly LedgerRow[]): Promise<void> {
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

/** How many rows were ever added, by Postgres's statistics. They are about a second behind, and can be reset. */
export async function countLedgerInserts(sql: Sql): Promise<number> {
  const text = `select pg_stat_get_tuples_inserted('{ns}.ledger'::regclass) as count`;
  return (await oneRow<{ count: number }>(sql, text)).count;
}

/** The rows that could make any of these deliveries a duplicate. */
export async function readPriors(sql: Sql, groupNo: number, deliveries: readonly Delivery[]): Promise<Prior[]> {
  if (deliveries.length === 0) return [];
  const rows = await sql.rows<Prior>(
    `select l.id, l.generation, l.occurrence, l.kind, l.command_id as "commandId", l.due_ms as "dueAt", l.outcome, l.digest
     from unnest($2::text[], $3::bytea[], $4::bytea[], $5::bigint[]) r(id, generation, command_id, due_ms), lateral (
       select * from {ns}.ledger l where l.group_no = $1 and ${isPrior('l', 'r')} offset 0
     ) l`,
    [
      groupNo,
      texts(deliveries, (d) => d.id),
      byteas(deliveries, (d) => storeGeneration(d.generation)),
      byteas(deliveries, (d) => d.commandId),
      bigints(deliveries, (d) => d.dueAt),
    ],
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

/** Corrects outcomes that this transaction wrote. */
export async function setOutcomes(tx: Sql, groupNo: number, rows: readonly LedgerRow[]): Promise<void> {
  if (rows.length === 0) return;
  const values = [groupNo];
  await tx.run(
    `update {ns}.ledger l set outcome = r.outcome, attempts = r.attempts
     from ${selectRows(rows, COLUMNS, values)} r where ${SAME_KEY}`,
    values,
  );
}

/** Stamps a rerun's number on finished rows that lack it, and returns the indexes of those rows. */
export async function stampRerun(tx: Sql, groupNo: number, rows: readonly LedgerRow[]): Promise<number[]> {
  if (rows.length === 0) return [];
  const values = [groupNo];
  const stamped = await tx.rows<{ index: number }>(
    `with stamped as (
       update {ns}.ledger l
       set rerun = r.rerun, outcome = r.outcome, attempts = r.attempts, recorded_at = statement_timestamp()
       from ${selectRows(rows, { ...COLUMNS, index: ['integer', (_, index) => index] }, values)} r
       where ${SAME_KEY} and l.rerun < r.rerun and l.outcome not in ('pending', 'cancelled')
       returning r.*
     ), revived as (
       delete from {ns}.dead_letters l using stamped r where ${SAME_KEY}
     )
     select index from stamped`,
    values,
  );
  return stamped.map(({ index }) => index);
}
