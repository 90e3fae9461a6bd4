/**
 * The `pending` table, which has a row for each delivery that waits for an attempt or is in one. A process leases a row
 * before it makes the attempt, so that no other process does. Every change to a leased row is fenced by its lease.
 */

import type { Delivery, Failure, Outcome, QueueLane } from '../../core/model.js';
import { bigints, type Columns, selectRows } from '../pg/arrays.js';
import { storeFailures, storeGeneration } from '../pg/columns.js';
import { oneRow, type Sql, type Transaction } from '../pg/sql.js';
import { sameDelivery } from './delivery-rule.js';
import { recordFrom } from './ledger.js';
import { resumeInLine, runAtInLine } from './lines.js';

export interface Attempts {
  attempts: number;
  crashes: number;
  failed: number;
  failures: readonly Failure[];
  /** Until when its handler last put it off, if it ever has. */
  snoozedUntil?: number | null | undefined;
}

export interface Lease {
  pendingNo: number;
  lease: number;
}

/** Also the receipt that a pull worker is given. */
export const nameOf = ({ pendingNo, lease }: Lease): string => `${pendingNo}-${lease}`;

export const newLease = (random: () => number): number => Math.floor(random() * Number.MAX_SAFE_INTEGER);

export const leaseEnd = (clock: { now(): number }, leaseMs: number): number => Math.ceil(clock.now() + leaseMs);

export interface NewPending extends Attempts {
  delivery: Delivery;
  lane: QueueLane;
  runAt: number;
  rerun: number;
  replayNo: number | null;
  releasedMs: number;
  sinceMs: number | null;
  key: string | null;
  line: string | null;
}

const COLUMNS: Columns<NewPending> = {
  id: ['text', (r) => r.delivery.id],
  generation: ['bytea', (r) => storeGeneration(r.delivery.generation)],
  occurrence: ['bigint', (r) => r.delivery.occurrence],
  kind: ['text', (r) => r.delivery.kind],
  lane: ['text', (r) => r.lane],
  due_ms: ['bigint', (r) => r.delivery.dueAt],
  attempts: ['integer', (r) => r.attempts],
  crashes: ['integer', (r) => r.crashes],
  failed: ['integer', (r) => r.failed],
  rerun: ['integer', (r) => r.rerun],
  replay_no: ['integer', (r) => r.replayNo],
  released_ms: ['bigint', (r) => (r.replayNo === null ? r.releasedMs : null)],
  since_ms: ['bigint', (r) => r.sinceMs],
  key: ['text', (r) => r.key],
  line: ['text', (r) => r.line],
  position: ['bytea', (r) => (r.line === null ? null : r.delivery.position)],
  snoozed_until_ms: ['bigint', (r) => r.snoozedUntil ?? null],
};
const NAMES = Object.keys(COLUMNS).join(', ');

/**
 * An ordered delivery joins its line behind the head: call `advanceLines` after the commit. With `leasing`, the rows
 * are born leased, for attempts that have begun, and the answer has their leases in the same order.
 */
export async function addPending(
  tx: Transaction,
  groupNo: number,
  rows: readonly NewPending[],
  encode: (delivery: Delivery) => Buffer,
  leasing?: { lease: number; untilMs: number },
): Promise<Lease[]> {
  if (rows.length === 0) return [];
  const values = [groupNo, leasing?.untilMs ?? null];
  const columns: Columns<NewPending> = {
    ...COLUMNS,
    body: ['bytea', (r) => encode(r.delivery)],
    failures: ['text', (r) => storeFailures(r.failures)],
    run_at_ms: ['bigint', (r) => Math.ceil(r.runAt)],
    // Each row gets a number of its own, by which it is known again.
    lease: ['bigint', (_, index) => (leasing ? leasing.lease - rows.length + index : null)],
  };
  return tx.rows(
    `with added as (
       insert into {ns}.pending (group_no, ${NAMES}, body, lease, failures, leased_ms, run_at_ms, resume_ms)
       select $1, ${NAMES}, body, lease, failures::jsonb, case when lease is not null then now_ms end,
         coalesce($2::bigint, ${runAtInLine('run_at_ms')}), ${resumeInLine('run_at_ms')}
       from ${selectRows(rows, columns, values)} p, {ns}.now_ms()
       returning pending_no, lease
     )
     select pending_no as "pendingNo", lease from added where lease is not null order by lease`,
    values,
  );
}

const LEDGER_KEY = 'id, group_no, occurrence, generation, rerun';

/**
 * The one way out of `pending`, as two parts of a `with`: deletes the rows that `where` picks, which the part `ended`
 * gives, and records their outcome. `outcome` and `attempts` are expressions over a row.
 */
export const endingPending = (where: string, outcome: string, attempts = 'attempts'): string => `ended as (
    delete from {ns}.pending where ${where}
    returning pending_no, lease, line, due_ms, replay_no, snoozed_until_ms, ${LEDGER_KEY}, ${outcome} as outcome,
      ${attempts} as attempts
  ), recorded as (${recordFrom('table ended')})`;

// A row looks its new values up in $2, by its lease's name. A join would not do: where the statistics say that the table
// is empty, as they mostly do, the planner compares every row of the batch with every other.
const NAME = `(pending_no || '-' || lease)`;
const GIVEN = `($2::jsonb -> ${NAME})`;
// The planner expects `?` to keep few rows. So it looks up their ledger rows, and does not read a young ledger whole.
const IS_OWN = `pending_no = any($1::bigint[]) and $2::jsonb ? ${NAME}`;
const OWN_ROWS = `{ns}.pending where ${IS_OWN}`;

function ownValues<Row extends Lease>(rows: readonly Row[], given: (row: Row) => unknown): unknown[] {
  return [
    bigints(rows, (r) => r.pendingNo),
    `{${rows.map((row) => `"${nameOf(row)}":${JSON.stringify(given(row))}`)}}`,
  ];
}

/** `changes` is a `with`, whose part `own` gives the `name` of each lease that still holds. Returns those rows. */
async function changeLeased<Row extends Lease>(
  sql: Sql,
  rows: readonly Row[],
  given: (row: Row) => unknown,
  changes: string,
  ...values: unknown[]
): Promise<Row[]> {
  if (rows.length === 0) return [];
  const text = `${changes} select coalesce(json_agg(name), '[]') as names from own`;
  const { names } = await oneRow<{ names: string[] }>(sql, text, [...ownValues(rows, given), ...values]);
  if (names.length === rows.length) return [...rows];
  const own = new Set(names);
  return rows.filter((row) => own.delete(nameOf(row)));
}

/** Writes final outcomes. Returns the rows whose leases still held: no others have changed. */
export function finishPending<Row extends Lease & { outcome: Outcome; attempts: number }>(
  tx: Transaction,
  rows: readonly Row[],
): Promise<Row[]> {
  return changeLeased(
    tx,
    rows,
    ({ outcome, attempts }) => [outcome, attempts],
    `with ${endingPending(IS_OWN, `${GIVEN} ->> 0`, `(${GIVEN} -> 1)::integer`)}, own as (select ${NAME} as name from ended)`,
  );
}

/** A lease's name, its row's line, and its due time if the attempt was a first one, whose lateness counts. */
type Delivered = [name: string, line: string | null, dueMs: number | null];

/** Records as delivered those of the group's leases that still hold. It needs no transaction, and reads no body. */
export async function deliverLeased(sql: Sql, groupNo: number, leases: readonly Lease[]): Promise<Delivered[]> {
  if (leases.length === 0) return [];
  const dueMs = 'case when attempts = 1 and replay_no is null and snoozed_until_ms is null then due_ms end';
  const text = `with ${endingPending(`${IS_OWN} and group_no + 0 = $3`, `'delivered'`)}
    select coalesce(json_agg(json_build_array(${NAME}, line, ${dueMs})), '[]') as rows from ended`;
  return (await oneRow<{ rows: Delivered[] }>(sql, text, [...ownValues(leases, () => true), groupNo])).rows;
}

/** Ends leases, to try again at `runAt`. Returns the rows whose leases still held. */
export function putBack<Row extends Lease & Attempts & Pick<NewPending, 'runAt' | 'key'>>(
  tx: Transaction,
  rows: readonly Row[],
): Promise<Row[]> {
  return changeLeased(
    tx,
    rows,
    (r) => ({
      run_at_ms: Math.ceil(r.runAt),
      attempts: r.attempts,
      crashes: r.crashes,
      failed: r.failed,
      failures: storeFailures(r.failures),
      key: r.key,
      snoozed_until_ms: r.snoozedUntil,
    }),
    `with own as (select pending_no, ${NAME} as name from ${OWN_ROWS} for update), p as (
       update {ns}.pending set lease = null, (run_at_ms, attempts, crashes, failed, failures, key, snoozed_until_ms) = (
         select run_at_ms, attempts, crashes, failed, failures::jsonb, key, snoozed_until_ms from jsonb_to_record(${GIVEN})
           r(run_at_ms bigint, attempts integer, crashes integer, failed integer, failures text, key text, snoozed_until_ms bigint))
       where pending_no = any(array(select pending_no from own))
       returning ${LEDGER_KEY}, 'pending' as outcome, attempts
     ), recorded as (${recordFrom('table p', 'l.attempts <> r.attempts')})`,
  );
}

/** Makes leases last until that time, and returns those that are still held. A row whose outcome is being written is left alone. */
export function renewLeases<Row extends Lease>(sql: Sql, leases: readonly Row[], untilMs: number): Promise<Row[]> {
  return changeLeased(
    sql,
    leases,
    () => true,
    `with own as (select ${NAME} as name from ${OWN_ROWS}), renewed as (
       update {ns}.pending set run_at_ms = $3
       where pending_no = any(array(select pending_no from ${OWN_ROWS} for no key update skip locked))
     )`,
    untilMs,
  );
}

/**
 * Returns the rows whose leases still hold, and keeps them so until the transaction ends. They can be renewed meanwhile,
 * so a transaction that rolls back after a long call leaves leases that are still good.
 */
export function keepLeases<Row extends Lease>(tx: Transaction, leases: readonly Row[]): Promise<Row[]> {
  return changeLeased(tx, leases, () => true, `with own as (select ${NAME} as name from ${OWN_ROWS} for key share)`);
}

/** Ends as cancelled those of the rows that are in no attempt, and returns the line of each. */
export async function cancelWaiting(sql: Sql, pendingNos: readonly number[]): Promise<(string | null)[]> {
  const waiting = `pending_no = any(array(
    select pending_no from {ns}.pending where pending_no = any($1::bigint[]) and lease is null for update skip locked))`;
  const text = `with ${endingPending(waiting, `'cancelled'`)} select line from ended`;
  return (await sql.rows<{ line: string | null }>(text, [pendingNos])).map(({ line }) => line);
}

/**
 * Drops what a replay has brought and no attempt has begun on. What the group had not had goes without a trace, so that
 * another replay can bring it. A rerun ends as skipped.
 */
export async function dropReplayed(tx: Transaction, replayNo: number): Promise<void> {
  const untried = 'replay_no = $1 and lease is null and attempts = 0 and snoozed_until_ms is null';
  await tx.run('delete from {ns}.deferred where replay_no = $1', [replayNo]);
  await tx.run(
    `with ${endingPending(`${untried} and rerun > 0`, `'skipped'`)},
       dropped as (delete from {ns}.pending where ${untried} and rerun = 0 returning ${LEDGER_KEY})
     delete from {ns}.ledger l using dropped p where ${sameDelivery('l', 'p')}`,
    [replayNo],
  );
}
