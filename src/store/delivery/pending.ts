/**
 * The `pending` table, which has a row for each delivery that waits for an attempt or is in one. A process leases a row
 * before it makes the attempt, so that no other process does. Every change to a leased row is fenced by its lease.
 */

import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import type { Delivery, Failure, Lane, Outcome } from '../../core/model.js';
import { bigints, type Columns, selectRows } from '../pg/arrays.js';
import { type StoredFailure, storeFailures, storeGeneration } from '../pg/columns.js';
import type { Database } from '../pg/database.js';
import { leastOf, oneRow, type Sql, type Transaction, waitForLock } from '../pg/sql.js';
import { sameDelivery } from './delivery-rule.js';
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

export interface NewPending extends Attempts {
  delivery: Delivery;
  runAt: number;
  rerun: number;
  replayed: boolean;
  key: string | null;
  line: string | null;
}

type Encode = (delivery: Delivery) => Buffer;

const COLUMNS: Columns<NewPending> = {
  id: ['text', (r) => r.delivery.id],
  generation: ['bytea', (r) => storeGeneration(r.delivery.generation)],
  occurrence: ['bigint', (r) => r.delivery.occurrence],
  kind: ['text', (r) => r.delivery.kind],
  lane: ['text', (r) => r.delivery.lane],
  due_ms: ['bigint', (r) => r.delivery.dueAt],
  crashes: ['integer', (r) => r.crashes],
  failed: ['integer', (r) => r.failed],
  rerun: ['integer', (r) => r.rerun],
  replayed: ['boolean', (r) => r.replayed],
  key: ['text', (r) => r.key],
  snoozed_until_ms: ['bigint', (r) => r.snoozedUntil ?? null],
};
const NAMES = Object.keys(COLUMNS).join(', ');

/** An ordered delivery joins its line behind the head: call `advanceLines` after the commit. */
export async function addPending(tx: Sql, groupNo: number, rows: readonly NewPending[], encode: Encode): Promise<void> {
  if (rows.length === 0) return;
  const values = [groupNo];
  const columns: Columns<NewPending> = {
    ...COLUMNS,
    body: ['bytea', (r) => encode(r.delivery)],
    attempts: ['integer', (r) => r.attempts],
    failures: ['text', (r) => storeFailures(r.failures)],
    line: ['text', (r) => r.line],
    position: ['bytea', (r) => (r.line === null ? null : r.delivery.position)],
    run_at_ms: ['bigint', (r) => Math.ceil(r.runAt)],
  };
  await tx.run(
    `insert into {ns}.pending (group_no, ${NAMES}, body, attempts, failures, line, position, run_at_ms, resume_ms)
     select $1, ${NAMES}, body, attempts, failures::jsonb, line, position,
       ${runAtInLine('run_at_ms')}, ${resumeInLine('run_at_ms')}
     from ${selectRows(rows, columns, values)} p`,
    values,
  );
}

/** Adds rows that are leased for their first attempts, and returns the leases in the same order. None may be ordered. */
export async function addLeased(
  tx: Sql,
  { groupNo, lease, leaseMs }: Omit<LeaseOptions, 'takeOver'>,
  rows: readonly NewPending[],
  encode: Encode,
): Promise<Lease[]> {
  if (rows.length === 0) return [];
  // Each row gets a number of its own, by which it is known again.
  const leaseAt = (index: number) => lease - rows.length + index;
  const values = [groupNo, leaseMs];
  const columns: Columns<NewPending> = {
    ...COLUMNS,
    body: ['bytea', (r) => encode(r.delivery)],
    lease: ['bigint', (_, index) => leaseAt(index)],
  };
  const { numbers } = await oneRow<{ numbers: number[] }>(
    tx,
    `with added as (
       insert into {ns}.pending (group_no, ${NAMES}, body, lease, attempts, failures, run_at_ms)
       select $1, *, 1, '[]', (select {ns}.now_ms() + $2) from ${selectRows(rows, columns, values)} p
       returning pending_no, lease
     )
     select json_agg(pending_no order by lease) as numbers from added`,
    values,
  );
  return numbers.map((pendingNo, index) => ({ pendingNo, lease: leaseAt(index) }));
}

// A row looks its new values up in $2, by its lease's name. A join would not do: where the statistics say that the table
// is empty, as they mostly do, the planner compares every row of the batch with every other.
const NAME = `(pending_no || '-' || lease)`;
const GIVEN = `($2::jsonb -> ${NAME})`;
// The planner expects `?` to keep few rows. So it looks up their ledger rows, and does not read a young ledger whole.
const OWN_ROWS = `{ns}.pending where pending_no = any($1::bigint[]) and $2::jsonb ? ${NAME}`;
const LEDGER_ROW = sameDelivery('l', 'p');

/** `changes` is a `with`, whose part `held` gives the `name` of each lease that still holds. Returns those rows. */
async function changeLeased<Row extends Lease>(
  sql: Sql,
  rows: readonly Row[],
  given: (row: Row) => unknown,
  changes: string,
  ...values: unknown[]
): Promise<Row[]> {
  if (rows.length === 0) return [];
  const byName = `{${rows.map((row) => `"${nameOf(row)}":${JSON.stringify(given(row))}`)}}`;
  const text = `${changes} select coalesce(json_agg(name), '[]') as names from held`;
  const { names } = await oneRow<{ names: string[] }>(sql, text, [
    bigints(rows, (r) => r.pendingNo),
    byName,
    ...values,
  ]);
  if (names.length === rows.length) return [...rows];
  const held = new Set(names);
  return rows.filter((row) => held.delete(nameOf(row)));
}

/** Writes final outcomes. Returns the rows whose leases still held: no others have changed. */
export function finishPending<Row extends Lease & { outcome: Outcome; attempts: number }>(
  tx: Sql,
  rows: readonly Row[],
): Promise<Row[]> {
  return changeLeased(
    tx,
    rows,
    ({ outcome, attempts }) => [outcome, attempts],
    `with held as (
       delete from ${OWN_ROWS} returning ${NAME} as name, ${GIVEN} as given, id, group_no, occurrence, generation
     ), recorded as (
       update {ns}.ledger l set outcome = given ->> 0, attempts = (given -> 1)::integer, recorded_at = statement_timestamp()
       from held p where ${LEDGER_ROW}
     )`,
  );
}

/** Ends leases, to try again at `runAt`. Returns the rows whose leases still held. */
export function putBack<Row extends Lease & Attempts & Pick<NewPending, 'runAt' | 'key'>>(
  tx: Sql,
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
    `with held as (select pending_no, ${NAME} as name from ${OWN_ROWS} for update), p as (
       update {ns}.pending set lease = null, (run_at_ms, attempts, crashes, failed, failures, key, snoozed_until_ms) = (
         select run_at_ms, attempts, crashes, failed, failures::jsonb, key, snoozed_until_ms from jsonb_to_record(${GIVEN})
           r(run_at_ms bigint, attempts integer, crashes integer, failed integer, failures text, key text, snoozed_until_ms bigint))
       where pending_no = any(array(select pending_no from held))
       returning id, group_no, occurrence, generation, attempts
     ), recorded as (
       update {ns}.ledger l set attempts = p.attempts from p where ${LEDGER_ROW} and l.attempts <> p.attempts
     )`,
  );
}

/** Extends leases, and returns those that are still held. A row whose outcome is being written is left alone. */
export function renewLeases<Row extends Lease>(sql: Sql, leases: readonly Row[], leaseMs: number): Promise<Row[]> {
  return changeLeased(
    sql,
    leases,
    () => true,
    `with held as (select ${NAME} as name from ${OWN_ROWS}), renewed as (
       update {ns}.pending set run_at_ms = {ns}.now_ms() + $3
       where pending_no = any(array(select pending_no from ${OWN_ROWS} for update skip locked))
     )`,
    leaseMs,
  );
}

// Finding and leasing the pending deliveries that are due an attempt.

/** From this many crashes on, a delivery is attempted one at a time, to find out whether it is the cause. */
export const SUSPECT_CRASHES = 2;
/** A retry that is over an hour off takes no part of its kind's or key's share. */
export const COUNTS_AGAINST_SHARE = 'run_at_ms <= (select {ns}.now_ms() + 3600000)';

export interface PendingRow extends Lease {
  id: string;
  kind: string;
  /** Begun before this lease. */
  attempts: number;
  crashes: number;
  failed: number;
  rerun: number;
  replayed: boolean;
  key: string | null;
  snoozedUntil: number | null;
  failures: StoredFailure[];
  body: Buffer;
}

export const newLease = (random: () => number): number => Math.floor(random() * Number.MAX_SAFE_INTEGER);

export interface Head {
  kind: string;
  lane: Lane;
  runAt: number;
}

export interface LeaseOptions {
  groupNo: number;
  lease: number;
  leaseMs: number;
  /** Whether to take rows whose lease has run out. */
  takeOver: boolean;
}

/** The soonest row of each kind and lane, by one index probe apiece. */
export function pendingHeads(sql: Sql, groupNo: number): Promise<Head[]> {
  const first = (after: string) =>
    `select kind, lane, run_at_ms from {ns}.pending where group_no = $1 ${after} order by kind, lane, run_at_ms limit 1`;
  return sql.rows(
    `with recursive head as (
       (${first('')})
       union all
       select n.* from head h, lateral (
         (${first(`and kind = h.kind and lane = 'ordinary' and h.lane = 'bulk'`)}) union all (${first('and kind > h.kind')})
         limit 1
       ) n
     )
     select kind, lane, run_at_ms as "runAt" from head`,
    [groupNo],
  );
}

const CRASHES = 'crashes + (lease is not null)::integer';

// A retry waits for the watermark as a reminder does, so a cancel sent during an outage still stops it.
const IS_DUE = `run_at_ms <= (select {ns}.now_ms())
  and case when lease is null then run_at_ms <= (select through_ms + ${CANCEL_NOTICE_MS} from {ns}.marks_watermark) else $4 end`;
const OF_HEAD = `kind = $5 and lane = $6 and ${CRASHES} < ${SUSPECT_CRASHES}`;

const LEASED_ROW = `pending_no as "pendingNo", lease, id, kind, attempts - 1 as attempts, crashes, failed, rerun, failures,
  body, replayed, key, snoozed_until_ms as "snoozedUntil"`;

const due = (filter: string, limit: string, columns = 'pending_no') => `select ${columns} from {ns}.pending
  where group_no = $1 and ${filter} and ${IS_DUE} order by run_at_ms limit ${limit} for update skip locked`;
const leasing = (rows: string) => `
  update {ns}.pending set lease = $2, run_at_ms = {ns}.now_ms() + $3, attempts = attempts + 1, crashes = ${CRASHES}
  where pending_no = any(array(${rows}))
  returning ${LEASED_ROW}`;

const LEASE_WITHIN_BYTES = leasing(`select pending_no from (
  select pending_no, sum(bytes) over (rows unbounded preceding) - bytes as before
  from (${due(OF_HEAD, '$7', 'pending_no, octet_length(body) as bytes')}) d) s where before < $8`);
const LEASE_UNKEYED = leasing(due(`${OF_HEAD} and not coalesce(starts_with(key, $8), false)`, '$7'));
const LEASE_SUSPECT = leasing(due(`kind = any($5) and crashes > 0 and ${CRASHES} >= ${SUSPECT_CRASHES}`, '1'));

// Walks the keys after $8 that begin with $9, until it has found $7 that have a row due and fewer than $10 leased.
// Keys are compared bytewise, and a prefix ends in ':', which ';' follows.
const nextKey = (after: string) =>
  leastOf('key', `pending where group_no = $1 and key > ${after} and key < rtrim($9, ':') || ';'`);
const LEASE_IN_TURNS = `
  with recursive keys(name) as (
    select ${nextKey('$8')} union all select ${nextKey('keys.name')} from keys where name is not null
  ), open as materialized (
    select name, room from keys, lateral (
      select $10::integer - count(*) as room from {ns}.pending
      where group_no = $1 and key = name and lease is not null and (run_at_ms > (select {ns}.now_ms()) or not $4) offset 0
    ) r
    where room > 0 and exists (select from {ns}.pending where group_no = $1 and key = name and ${OF_HEAD} and ${IS_DUE} offset 0)
    limit $7
  ) ${leasing(`select p.* from open, lateral (
    ${due(`key = name and ${OF_HEAD}`, 'least(room, $7 / (select count(*) from open))')}) p`)}`;

function headValues({ groupNo, lease, leaseMs, takeOver }: LeaseOptions, head: Head, limit: number): unknown[] {
  return [groupNo, lease, leaseMs, takeOver, head.kind, head.lane, limit];
}

/** Leases the soonest rows that are due, and no further one once their bodies have reached `bytes`. */
export function leaseWithin(sql: Sql, options: LeaseOptions, head: Head, limit: { rows: number; bytes: number }) {
  return sql.rows<PendingRow>(LEASE_WITHIN_BYTES, [...headValues(options, head, limit.rows), limit.bytes]);
}

/** The rows, as they were leased, of those of the leases that still hold. */
export function readLeased(sql: Sql, groupNo: number, leases: readonly Lease[]): Promise<PendingRow[]> {
  return sql.rows(
    `select ${LEASED_ROW} from unnest($2::bigint[], $3::bigint[]) r(no, token), lateral (
       select * from {ns}.pending where pending_no = r.no offset 0) p
     where group_no = $1 and lease = r.token`,
    [groupNo, bigints(leases, (l) => l.pendingNo), bigints(leases, (l) => l.lease)],
  );
}

/** Leases rows that lack a key with this prefix: those that were redriven, or written by a process with other handlers. */
export function leaseUnkeyed(sql: Sql, options: LeaseOptions, head: Head, limit: number, prefix: string) {
  return sql.rows<PendingRow>(LEASE_UNKEYED, [...headValues(options, head, limit), prefix]);
}

export interface KeyTurn {
  prefix: string;
  /** The key that was served last, or empty. */
  after: string;
  /** How many of one key may be leased at a time, in all processes. */
  perKey: number;
}

/** Shares `limit` rows evenly between the next keys that have any due. */
export function leaseInTurns(db: Database, options: LeaseOptions, head: Head, limit: number, turn: KeyTurn) {
  const { prefix, after, perKey } = turn;
  const values = [...headValues(options, head, limit), after || prefix.slice(0, -1), prefix, Math.min(perKey, 2 ** 30)];
  if (perKey === Infinity) return db.rows<PendingRow>(LEASE_IN_TURNS, values);
  const lease = async (tx: Transaction) => {
    // Processes count and lease one at a time. The count comes in a later statement, so it sees the last one's leases.
    await waitForLock(tx, `ripen turns ${db.namespace} ${options.groupNo} ${prefix}`);
    return tx.rows<PendingRow>(LEASE_IN_TURNS, values);
  };
  // Short, because a process that freezes with the lock stops the others' dispatchers.
  return db.transaction(lease, { timeoutMs: 3000 });
}

export function leaseSuspect(sql: Sql, options: LeaseOptions, kinds: readonly string[]): Promise<PendingRow[]> {
  return sql.rows(LEASE_SUSPECT, [options.groupNo, options.lease, options.leaseMs, options.takeOver, kinds]);
}

/** A page of all pending rows. `body` is set for the group's retries that wait and have a mark that may stop them. */
export function pageOfRetries(sql: Sql, groupNo: number, afterNo: number, limit: number) {
  return sql.rows<{ pendingNo: number; attempts: number; body: Buffer | null }>(
    `select pending_no as "pendingNo", attempts,
       case when group_no = $1 and lease is null and (attempts > 0 or snoozed_until_ms is not null) and (
         (select true from {ns}.marks m where m.id = p.id and m.command_id <> p.generation limit 1)
         or exists (select from {ns}.tag_marks) or exists (select from {ns}.kind_marks)
       ) then body end as body
     from {ns}.pending p where pending_no > $2 order by pending_no limit $3`,
    [groupNo, afterNo, limit],
  );
}

/** Puts waiting rows under one lease, whatever their time, so that this transaction can finish them. */
export async function leaseAtOnce(tx: Sql, rows: readonly Lease[]): Promise<void> {
  await tx.run(
    `update {ns}.pending set lease = $2 where pending_no = any(array(
       select pending_no from {ns}.pending where pending_no = any($1) and lease is null for update skip locked))`,
    [rows.map((row) => row.pendingNo), rows[0]?.lease],
  );
}
