/** Finds and leases the rows of `pending` that are due an attempt. */

import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import type { QueueLane } from '../../core/model.js';
import { bigints, texts } from '../pg/arrays.js';
import type { StoredFailure } from '../pg/columns.js';
import type { Database } from '../pg/database.js';
import { leastOf, type Sql, type Transaction, waitForLock } from '../pg/sql.js';
import type { Lease } from './pending.js';

/** From this many crashes on, a delivery is attempted one at a time, to find out whether it is the cause. */
export const SUSPECT_CRASHES = 2;

export interface PendingRow extends Lease {
  id: string;
  kind: string;
  /** Begun before this lease. */
  attempts: number;
  crashes: number;
  failed: number;
  rerun: number;
  replayNo: number | null;
  key: string | null;
  snoozedUntil: number | null;
  failures: StoredFailure[];
  body: Buffer;
}

export interface Head {
  kind: string;
  lane: QueueLane;
  runAt: number;
}

export interface LeaseOptions {
  groupNo: number;
  lease: number;
  /** Leases go by the process's clock, which rides out a step of Postgres's. */
  untilMs: number;
  /** Rows whose lease had run out by this time are taken over. */
  expiredMs: number;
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
         (${first(`and kind = h.kind and lane > h.lane`)}) union all (${first('and kind > h.kind')})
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
  and run_at_ms <= case when lease is null then (select through_ms + ${CANCEL_NOTICE_MS} from {ns}.marks_watermark) else $4::bigint end`;
const OF_HEAD = `kind = $5 and lane = $6 and ${CRASHES} < ${SUSPECT_CRASHES}`;

const LEASED_ROW = `pending_no as "pendingNo", lease, id, kind, attempts - 1 as attempts, crashes, failed, rerun, failures,
  body, replay_no as "replayNo", key, snoozed_until_ms as "snoozedUntil"`;

const due = (filter: string, limit: string, columns = 'pending_no') => `select ${columns} from {ns}.pending
  where group_no = $1 and ${filter} and ${IS_DUE} order by run_at_ms limit ${limit} for update skip locked`;
const leasing = (rows: string) => `
  update {ns}.pending set lease = $2, leased_ms = (select {ns}.now_ms()), run_at_ms = $3,
    attempts = attempts + 1, crashes = ${CRASHES}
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
      where group_no = $1 and key = name and lease is not null and run_at_ms > $4::bigint offset 0
    ) r
    where room > 0 and exists (select from {ns}.pending where group_no = $1 and key = name and ${OF_HEAD} and ${IS_DUE} offset 0)
    limit $7
  ) ${leasing(`select p.* from open, lateral (
    ${due(`key = name and ${OF_HEAD}`, 'least(room, $7 / (select count(*) from open))')}) p`)}`;

function headValues({ groupNo, lease, untilMs, expiredMs }: LeaseOptions, head: Head, limit: number): unknown[] {
  return [groupNo, lease, untilMs, expiredMs, head.kind, head.lane, limit];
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
  return sql.rows(LEASE_SUSPECT, [options.groupNo, options.lease, options.untilMs, options.expiredMs, kinds]);
}

/** Where to look for waiting rows that a cancel may have stopped. */
export interface Searched {
  /** A page of all the groups' rows. */
  afterNo: number;
  limit: number;
  /** The heads of these lines, and the rows of these ids, for which others wait. */
  lines: readonly string[];
  ids: readonly string[];
}

/** `body` is set for the group's rows that wait and have a mark that may stop them. `isOfPage` tells the page's rows. */
export function findStoppable(sql: Sql, groupNo: number, { afterNo, limit, lines, ids }: Searched) {
  const hasBegun = '(attempts > 0 or snoozed_until_ms is not null)';
  return sql.rows<{ pendingNo: number; isOfPage: boolean; body: Buffer | null }>(
    `select pending_no as "pendingNo", is_of_page as "isOfPage",
       case when is_wanted and coalesce(replay_no, 0) >= 0 and group_no = $1 and lease is null and (
         (select true from {ns}.marks m where m.id = p.id and m.command_id <> p.generation limit 1)
         or exists (select from {ns}.tag_marks) or exists (select from {ns}.kind_marks)
       ) then body end as body
     from (
       (select *, true as is_of_page, ${hasBegun} as is_wanted from {ns}.pending where pending_no > $2 order by pending_no limit $3)
       union all select h.*, false, ${hasBegun} from unnest($4::text[]) l(name), lateral (
         select * from {ns}.pending where group_no = $1 and resume_ms is null and line = name offset 0) h
       union all select w.*, false, crashes = 0 from unnest($5::text[]) i(name), lateral (
         select * from {ns}.pending where id = name offset 0) w
     ) p`,
    [groupNo, afterNo, limit, texts(lines, String), texts(ids, String)],
  );
}
