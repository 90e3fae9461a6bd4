/** What operators do with dead letters and waiting retries. */

import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import type { Delivery, RawRecord } from '../../core/model.js';
import type { DeadReason } from '../delivery/dead-letters.js';
import { sameDelivery } from '../delivery/delivery-rule.js';
import { recordFrom } from '../delivery/ledger.js';
import { resumeInLine, runAtInLine } from '../delivery/lines.js';
import { bigints, type StoredHeaders, storeHeaders, textLists } from '../pg/arrays.js';
import { type StoredFailure, storeGeneration } from '../pg/columns.js';
import { oneRow, type Sql } from '../pg/sql.js';

// An attempt at this time waits for the watermark to pass now, so every cancel sent so far can stop it.
const AFTER_EARLIER_CANCELS = `{ns}.now_ms() + ${CANCEL_NOTICE_MS}`;

/** Null matches anything. */
export interface RetryMatch {
  groupNo: number | null;
  kind: string | null;
  id: string | null;
  dueMs: number | null;
}

export interface DeadMatch extends Omit<RetryMatch, 'dueMs'> {
  reason: DeadReason | null;
  error: string | null;
  sinceMs: number | null;
  untilMs: number | null;
  deadNos: readonly number[] | null;
}

/** How a letter goes back: as a group's delivery, as a command, or not at all. */
export type WayBack = 'delivery' | 'command' | null;

export interface DeadRow {
  deadNo: number;
  deadMs: number;
  source: string;
  stage: string;
  group: string | null;
  groupNo: number | null;
  position: Buffer | null;
  id: string | null;
  kind: string | null;
  dueMs: number | null;
  reason: DeadReason;
  error: string;
  attempts: number;
  failures: StoredFailure[];
  key: Buffer | null;
  value: Buffer | null;
  headers: StoredHeaders;
  wayBack: WayBack;
}

const RETRY_MATCH = `($1::integer is null or group_no = $1) and ($2::text is null or kind = $2)
  and ($3::text is null or id = $3)`;
const DEAD_MATCH = `${RETRY_MATCH} and ($4::text is null or reason = $4)
  and ($5::text is null or strpos(lower(error), lower($5)) > 0)
  and ($6::bigint is null or dead_ms >= $6) and ($7::bigint is null or dead_ms <= $7)
  and ($8::bigint[] is null or dead_no = any($8))`;
const WAY_BACK = `case
  when generation is not null and group_no in (select group_no from {ns}.groups) then 'delivery'
  when generation is null and reason = 'target-not-allowed' and group_no is null then 'command' end`;
const COLUMNS = `dead_no as "deadNo", dead_ms as "deadMs", source, stage, id, kind, due_ms as "dueMs", reason, error,
  attempts, failures, key, value, headers, position, group_no as "groupNo", ${WAY_BACK} as "wayBack",
  (select name from {ns}.groups g where g.group_no = d.group_no) as group`;

const retryValues = (m: RetryMatch) => [m.groupNo, m.kind, m.id, m.dueMs];
const deadValues = (m: DeadMatch) => [m.groupNo, m.kind, m.id, m.reason, m.error, m.sinceMs, m.untilMs, m.deadNos];

export function groupNumbers(sql: Sql): Promise<{ name: string; groupNo: number }[]> {
  return sql.rows('select name, group_no as "groupNo" from {ns}.groups order by name');
}

/** Newest first. */
export function pageOfDead(sql: Sql, match: DeadMatch, beforeNo: number, limit: number): Promise<DeadRow[]> {
  return sql.rows(
    `select ${COLUMNS} from {ns}.dead_letters d where ${DEAD_MATCH} and dead_no < $9 order by dead_no desc limit $10`,
    [...deadValues(match), beforeNo, limit],
  );
}

/** The letters that `pageOfDead` would give, each with about its size, and without fetching them. */
export function sizesOfDead(sql: Sql, match: DeadMatch, beforeNo: number, limit: number) {
  return sql.rows<{ deadNo: number; bytes: number }>(
    `select dead_no as "deadNo",
       coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0)
         + octet_length(concat(error, failures, headers)) as bytes
     from {ns}.dead_letters where ${DEAD_MATCH} and dead_no < $9 order by dead_no desc limit $10`,
    [...deadValues(match), beforeNo, limit],
  );
}

/** Stops counting at `limit`. */
export async function countDead(sql: Sql, match: DeadMatch, limit: number): Promise<number> {
  const text = `select count(*) from (select from {ns}.dead_letters where ${DEAD_MATCH} limit $9) d`;
  return (await oneRow<{ count: number }>(sql, text, [...deadValues(match), limit])).count;
}

export interface DeadTally {
  group: string | null;
  reason: DeadReason;
  wayBack: WayBack;
  count: number;
  lastNo: number;
}

export function tallyDead(sql: Sql, match: DeadMatch): Promise<DeadTally[]> {
  return sql.rows(
    `select g.name as group, reason, "wayBack", count(*), max(dead_no) as "lastNo"
     from (select dead_no, group_no, reason, ${WAY_BACK} as "wayBack" from {ns}.dead_letters where ${DEAD_MATCH}) d
     left join {ns}.groups g using (group_no) group by 1, 2, 3 order by 1, 2, 3`,
    deadValues(match),
  );
}

/** Locks the next letters numbered after `afterNo` and up to `lastNo`. */
export function lockDead(tx: Sql, match: DeadMatch, range: { afterNo: number; lastNo: number; limit: number }) {
  return tx.rows<Pick<DeadRow, 'deadNo' | 'wayBack'>>(
    `select dead_no as "deadNo", ${WAY_BACK} as "wayBack" from {ns}.dead_letters
     where ${DEAD_MATCH} and dead_no > $9 and dead_no <= $10 order by dead_no limit $11 for update`,
    [...deadValues(match), range.afterNo, range.lastNo, range.limit],
  );
}

/** Deletes letters, and keeps the error of each that names an id, for that id's story. `erase` finds it by its tags. */
export async function discardLetters(
  sql: Sql,
  letters: readonly { deadNo: number; tags: readonly string[] }[],
): Promise<number> {
  const columns = 'dead_no, dead_ms, group_no, attempts, id, source, reason, error';
  const { count } = await oneRow<{ count: number }>(
    sql,
    `with gone as (delete from {ns}.dead_letters where dead_no = any($1::bigint[]) returning ${columns}),
     kept as (
       insert into {ns}.discarded (${columns}, tags) select gone.*, tags::text[]
       from gone join unnest($1::bigint[], $2::text[]) t(dead_no, tags) using (dead_no) where id is not null
     )
     select count(*) from gone`,
    [bigints(letters, (l) => l.deadNo), textLists(letters, (l) => l.tags)],
  );
  return count;
}

export function deleteDead(sql: Sql, deadNos: readonly number[]): Promise<number> {
  return sql.run('delete from {ns}.dead_letters where dead_no = any($1::bigint[])', [deadNos]);
}

/** Turns letters back into their own group's pending rows, with the whole retry rule before them. */
export async function redriveDeliveries(tx: Sql, deadNos: readonly number[]): Promise<number> {
  if (deadNos.length === 0) return 0;
  return tx.run(
    `with d as (
       delete from {ns}.dead_letters where dead_no = any($1::bigint[]) and generation is not null returning *
     ), reopened as (${recordFrom(`select *, 'pending' as outcome from d`)})
     insert into {ns}.pending (group_no, id, generation, occurrence, kind, lane, due_ms, run_at_ms,
       attempts, crashes, failed, rerun, body, failures, line, resume_ms)
     select group_no, id, generation, occurrence, kind, lane, due_ms, ${runAtInLine(AFTER_EARLIER_CANCELS)},
       attempts, 0, 0, rerun, value, failures, line, ${resumeInLine(AFTER_EARLIER_CANCELS)} from d`,
    [deadNos],
  );
}

/** Says which delivery an unreadable pending row was, which makes its letter one that `redriveDeliveries` takes. */
export async function identifyLetter(tx: Sql, deadNo: number, delivery: Delivery): Promise<void> {
  await tx.run(
    `update {ns}.dead_letters d set (generation, occurrence, due_ms, lane, rerun, attempts) =
       (r.generation, r.occurrence, $5, $6, l.rerun, l.attempts)
     from (select $2::text as id, $3::bytea as generation, $4::bigint as occurrence) r, {ns}.ledger l
     where d.dead_no = $1 and ${sameDelivery('l', 'r', 'd.group_no')} and l.outcome = 'dead'`,
    [deadNo, delivery.id, storeGeneration(delivery.generation), delivery.occurrence, delivery.dueAt, delivery.lane],
  );
}

/** Hands a record of commands to the relay. */
export async function resubmit(tx: Sql, record: RawRecord): Promise<void> {
  const values = [record.key, record.value, JSON.stringify(storeHeaders(record.headers))];
  await tx.run('insert into {ns}.outbox_commands (key, value, headers) values ($1, $2, $3)', values);
}

// Not one that waits behind another of its order key, or that its handler has snoozed.
const WAITING_RETRY = `${RETRY_MATCH} and ($4::bigint is null or due_ms = $4)
  and lease is null and attempts > 0 and run_at_ms > (select ${AFTER_EARLIER_CANCELS})
  and resume_ms is null and snoozed_until_ms is distinct from run_at_ms`;

export function tallyRetries(sql: Sql, match: RetryMatch) {
  return sql.rows<{ group: string; kind: string; count: number; lastNo: number }>(
    `select g.name as group, kind, count(*), max(pending_no) as "lastNo"
     from (select * from {ns}.pending where ${WAITING_RETRY}) p join {ns}.groups g using (group_no)
     group by 1, 2 order by 1, 2`,
    retryValues(match),
  );
}

/** Makes the next waiting retries due now. Returns how many, and the number of the last, or null if there were none. */
export function hastenRetries(sql: Sql, match: RetryMatch, range: { afterNo: number; lastNo: number; limit: number }) {
  return oneRow<{ count: number; reachedNo: number | null }>(
    sql,
    `with hastened as (
       update {ns}.pending set run_at_ms = ${AFTER_EARLIER_CANCELS} where pending_no = any(array(
         select pending_no from {ns}.pending where ${WAITING_RETRY} and pending_no > $5 and pending_no <= $6
         order by pending_no limit $7 for update skip locked))
       returning pending_no
     )
     select count(*), max(pending_no) as "reachedNo" from hastened`,
    [...retryValues(match), range.afterNo, range.lastNo, range.limit],
  );
}
