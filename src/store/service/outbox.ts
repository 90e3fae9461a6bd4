/** A service's outbox, and the cancels that have left it. */
import type { RawRecord } from '../../core/model.js';
import { bigints, byteas, isStoredHeaders, loadHeaders } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql, type Transaction } from '../pg/sql.js';

// A row may be a bundle of a thousand commands.
const BATCH = { rows: 5000, bytes: 2 << 20 };
const COUNTED_ROWS = 10_000;

export interface OutboxRow extends RawRecord {
  seq: number;
  /** When it was written, by the service's clock. */
  atMs: number;
  /** 16 random bytes. Null if the library wrote the row. */
  seed: Buffer | null;
}

export interface RelayedCancel {
  seq: number;
  atMs: number;
  subject: string;
  value: Buffer;
}

/** The last row that a client has written in a transaction. */
export interface OutboxWrite {
  seq: string;
  xid: string;
}

export interface OutboxFigures {
  waiting: number;
  /** There are more than `waiting`. */
  estimated: boolean;
  /** The age of the first row. */
  overdueMs: number;
}

const COLUMNS = 'seq, at_ms as "atMs", uuid_send(seed) as seed, key, value, headers';

export async function hasCommands(sql: Sql): Promise<boolean> {
  return (await sql.rows('select from {ns}.outbox_commands order by seq limit 1')).length > 0;
}

/** The number of the first row, or of the last. Null if there is none. */
export async function endOfOutbox(sql: Sql, end: 'min' | 'max'): Promise<number | null> {
  return (await oneRow<{ seq: number | null }>(sql, `select ${end}(seq) as seq from {ns}.outbox_commands`)).seq;
}

/** In the order asked. A transaction that rolled back is `relayed` once the rows before its own are. */
export async function readWriteStates(sql: Sql, writes: readonly OutboxWrite[]) {
  const rows = await sql.rows<{ state: 'open' | 'waiting' | 'relayed' }>(
    `select case when not pg_visible_in_snapshot(xid::xid8, pg_current_snapshot()) then 'open'
       when ${leastOf('seq', 'outbox_commands')} <= seq::bigint then 'waiting' else 'relayed' end as state
     from unnest($1::text[], $2::text[]) with ordinality w(xid, seq, place) order by place`,
    [writes.map(({ xid }) => xid), writes.map(({ seq }) => seq)],
  );
  return rows.map(({ state }) => state);
}

/** The first rows, or none while another relay has its turn. This one's turn lasts as long as the transaction. */
export async function takeTurn(tx: Transaction): Promise<OutboxRow[]> {
  // If the commit is lost, the rows are sent again, which is harmless.
  const [isOurs] = await tx.rows(`select set_config('synchronous_commit', 'off', true)
    where pg_try_advisory_xact_lock(hashtextextended('ripen service relay {ns}', 0))`);
  if (!isOurs) return [];
  const rows = await tx.rows<OutboxRow>(
    `select ${COLUMNS} from (
       select *, sum(coalesce(octet_length(value), 0) + pg_column_size(headers))
         over (order by seq rows between unbounded preceding and 1 preceding) as bytes
       from (select * from {ns}.outbox_commands order by seq limit ${BATCH.rows}) oldest
     ) c where coalesce(bytes, 0) < ${BATCH.bytes} order by seq`,
  );
  return rows.map(withHeaders);
}

/** Call it once Kafka has the rows. One statement, so that a reader finds each cancel in one table or the other. */
export async function finishTurn(tx: Transaction, rows: readonly OutboxRow[], cancels: readonly RelayedCancel[]) {
  await tx.run(
    `with sent as (delete from {ns}.outbox_commands where seq = any($1::bigint[]))
     insert into {ns}.relayed_cancels (seq, at_ms, subject, value)
     select * from unnest($2::bigint[], $3::bigint[], $4::bytea[], $5::bytea[])
     where (select has_groups from {ns}.service)`,
    [
      bigints(rows, (row) => row.seq),
      bigints(cancels, (c) => c.seq),
      bigints(cancels, (c) => c.atMs),
      byteas(cancels, (c) => Buffer.from(c.subject)),
      byteas(cancels, (c) => c.value),
    ],
  );
}

/** The rows that may cancel one of these ids, tags or kinds, and that were not relayed by `sinceMs`. */
export async function readCancelRows(sql: Sql, subjects: readonly string[], sinceMs: number) {
  const rows = await sql.rows<OutboxRow & { relayedMs: number | null }>(
    `select ${COLUMNS}, null::bigint as "relayedMs" from {ns}.outbox_commands where subject = any($1::bytea[])
     union all select seq, at_ms, null, null, value, '[["ripen-format", "MQ=="]]', relayed_ms
     from {ns}.relayed_cancels where subject = any($1::bytea[]) and relayed_ms > $2`,
    [byteas(subjects, (subject) => Buffer.from(subject)), Math.floor(sinceMs)],
  );
  return rows.map(withHeaders);
}

export function readOutboxFigures(sql: Sql): Promise<OutboxFigures> {
  return oneRow(
    sql,
    `select coalesce(sum(commands), 0) as waiting, count(*) = ${COUNTED_ROWS} as estimated,
       greatest({ns}.now_ms() - min(at_ms), 0) as "overdueMs"
     from (select commands, at_ms from {ns}.outbox_commands order by seq limit ${COUNTED_ROWS}) oldest`,
  );
}

/** Applications can write to the table. Headers that are no headers become a value, which the router refuses. */
function withHeaders<Row extends OutboxRow>(row: Row): Row {
  const stored: unknown = row.headers;
  if (isStoredHeaders(stored)) row.headers = loadHeaders(stored);
  else Object.assign(row, { value: row.value ?? Buffer.from(JSON.stringify(stored)), headers: [] });
  return row;
}
