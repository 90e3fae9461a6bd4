/**
 * The table `outbox_commands`: commands from callers' transactions. The relay's front takes the urgent rows, which
 * include every cancel and replace, and its back takes the others. Each has a lock and a watermark of its own.
 *
 * A row's position must not depend on which of the two gets to it first. It is the time at which the row was written,
 * unless a watermark had passed that time before the commit. The row is then **late**, and counts from just after the
 * watermark. Four rules keep the rows of one transaction in order, and before those of any that begins after it:
 *
 * 1. A watermark stops short of every row of its own that can be seen, so a row is late from its commit or never.
 * 2. The back's watermark never passes where the front's stood when the back looked. So a cancel is moved at least as
 *    far as a reminder that was written before it.
 * 3. When the front moves a late row, it notes the transaction, and the back moves that transaction's rows as far. So a
 *    reminder is moved as far as a cancel that was written before it.
 * 4. The back never passes an urgent row, so that the note is there in time.
 */
import { STEP_MS } from '../../core/flow/steps.js';
import type { RawRecord } from '../../core/model.js';
import { isStoredHeaders, loadHeaders } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql, type Transaction } from '../pg/sql.js';
import { isInFuture, OUTBOX_WATERMARK } from './watermarks.js';

// A row may be a bundle of a thousand commands. The back's batches are smaller, since the front shares its event loop.
const FRONT_BATCH = { rows: 1000, bytes: 1 << 20 };
const BACK_BATCH = { rows: 1000, bytes: 256 << 10 };
// A position has six bytes for it.
const MAX_OFFSET = 2 ** 48 - 1;
// Read once, and after the snapshot, so that no row which took its time from the default lies beyond it.
const CLOCK_MS = `(select floor(date_part('epoch', clock_timestamp()) * 1000)::bigint)`;
// Postgres's time, unless that has stepped away from the process's, $1. A row written meanwhile counts from when it is seen.
const steady = (ms: string) => `case when abs(${ms} - $1::bigint) > ${STEP_MS} then $1::bigint else ${ms} end`;
const BAD_HEADERS =
  'The headers of this row of outbox_commands are not a list of [name, base64 value] pairs. ' +
  "Write commands with Ripen's SQL functions schedule, cancel and cancel_tag.";

export interface OutboxCommand extends RawRecord {
  /** When it was written, or just after the watermark if it was committed later than that. */
  atMs: number;
  seq: number;
  /** Why the row is no record at all. Its `headers` column is then given as the one header. */
  flaw?: string;
}

type Row = Omit<OutboxCommand, 'headers'> & { headers: unknown };

const OUTBOX_ROW = `partition = ${OUTBOX_WATERMARK}`;
// `at_ms + 0` is how the index spells the time.
const URGENT = '{ns}.outbox_commands where urgent order by at_ms + 0, seq';
const ALL = '{ns}.outbox_commands order by at_ms, seq';
const FRONT_MS = '(select front_ms from goal)';
const LOCK_BACK = `pg_try_advisory_xact_lock(hashtextextended('ripen relay {ns}', 0))`;

/**
 * Advances the front's watermark as far as it can go, and says what work there is. It reads no row of the back's, of
 * which an open transaction may hold millions.
 *
 * The `ctid` matches only if the row is still as this statement's snapshot shows it. If another relay has taken commands
 * since, the snapshot may lack the rest of their transaction, and the watermark stays.
 */
export function advanceFront(sql: Sql, nowMs: number): Promise<{ commands: boolean; reminders: boolean }> {
  return oneRow(
    sql,
    `with oldest as (select at_ms from ${URGENT} limit 1), advanced as (
       update {ns}.front_watermarks
       set applied_through_ms = greatest(
         case when not ${isInFuture('applied_through_ms', '$1')} then applied_through_ms end,
         least(${steady('{ns}.now_ms()')}, (select at_ms from oldest)) - 1)
       where ctid = (select ctid from {ns}.front_watermarks where ${OUTBOX_ROW} for update skip locked)
     )
     select exists (select from oldest) as commands, ${leastOf('lane', 'outbox')} is not null as reminders`,
    [Math.floor(nowMs)],
  );
}

/** Advances the back's watermark as far as it can go, and says whether the oldest row is the back's to take. */
export async function advanceBack(sql: Sql): Promise<boolean> {
  const { commands } = await oneRow<{ commands: boolean }>(
    sql,
    `with oldest as (select at_ms, urgent from ${ALL} limit 1), goal as materialized (
       select least(applied_through_ms, (select at_ms - 1 from oldest)) as ms, applied_through_ms as front_ms
       from {ns}.front_watermarks where ${OUTBOX_ROW}
     ), advanced as (
       update {ns}.watermarks set applied_through_ms = (select ms from goal)
       where ${OUTBOX_ROW} and (select ${LOCK_BACK})
         -- After a step of the clock, it follows the front's down.
         and (applied_through_ms < (select ms from goal) or ${isInFuture('applied_through_ms', FRONT_MS)})
       returning applied_through_ms as ms
     ), forgotten as (delete from {ns}.late_transactions where at_ms <= (select ms + 1 from advanced)
       or ${isInFuture('at_ms', FRONT_MS)})
     select exists (select from oldest where not urgent) as commands`,
  );
  return commands;
}

/** Removes and returns the oldest urgent commands. The watermark's row admits one taker at a time, and stays put meanwhile. */
export async function takeUrgentCommands(tx: Transaction, nowMs: number): Promise<OutboxCommand[]> {
  const [front] = await tx.rows<{ ms: number }>(
    `update {ns}.front_watermarks set applied_through_ms = applied_through_ms where partition = (
       select partition from {ns}.front_watermarks where ${OUTBOX_ROW} for update skip locked)
     returning applied_through_ms as ms`,
  );
  if (!front) return [];
  const rows = await tx.rows<Row>(
    `with taken as (${taking(URGENT, FRONT_BATCH, 'true')}), noted as (
       insert into {ns}.late_transactions select distinct transaction_id, $2::bigint + 1 from taken where at_ms <= $2
       on conflict do nothing
     ) ${placing('$2::bigint + 1')}`,
    [Math.floor(nowMs), front.ms],
  );
  return rows.map(commandOf);
}

/** Removes and returns the oldest commands, up to the first urgent one. There is one taker at a time. */
export async function takeOtherCommands(tx: Transaction, nowMs: number): Promise<OutboxCommand[]> {
  const [mayTake] = await tx.rows(`select where ${LOCK_BACK}`);
  if (!mayTake) return [];
  const earliestMs = `greatest((select applied_through_ms + 1 from {ns}.watermarks where ${OUTBOX_ROW}),
    (select at_ms from {ns}.late_transactions where transaction_id = taken.transaction_id))`;
  const rows = await tx.rows<Row>(
    `with taken as (${taking(ALL, BACK_BATCH, 'not past_urgent')}) ${placing(earliestMs)}`,
    [Math.floor(nowMs)],
  );
  return rows.map(commandOf);
}

function taking(rows: string, limit: { rows: number; bytes: number }, condition: string): string {
  return `delete from {ns}.outbox_commands where ctid = any(array(
      select ctid from (
        select ctid, bool_or(urgent) over (rows unbounded preceding) as past_urgent,
          coalesce(sum(octet_length(value)) over (rows between unbounded preceding and 1 preceding), 0) as bytes
        from (select ctid, urgent, value from ${rows} limit ${limit.rows}) oldest
      ) c where bytes < ${limit.bytes} and ${condition}))
    returning *`;
}

/** Applications can write to this table, so no value in a row may make the batch fail. */
function placing(earliestMs: string): string {
  return `select greatest(least(at_ms, ${steady(CLOCK_MS)}), ${earliestMs}) as "atMs", seq & ${MAX_OFFSET} as seq, key, value, headers
    from taken order by 1, 2`;
}

function commandOf({ headers, ...row }: Row): OutboxCommand {
  return isStoredHeaders(headers)
    ? { ...row, headers: loadHeaders(headers) }
    : { ...row, headers: [{ name: 'headers', value: Buffer.from(JSON.stringify(headers)) }], flaw: BAD_HEADERS };
}
