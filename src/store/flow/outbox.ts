/** The table `outbox`: reminders on their way from Postgres to the tiers. */
import { orderKeyOf } from '../../core/flow/order.js';
import type { Entry, Lane } from '../../core/model.js';
import { bigints, byteas, texts } from '../pg/arrays.js';
import type { Sql, Transaction } from '../pg/sql.js';
import { addOrdered } from './ordered.js';
import type { Stored } from './parked.js';

const REMINDER_BATCH_BYTES = 8 << 20;

export async function addToOutbox(sql: Sql, items: readonly Stored[]): Promise<void> {
  if (items.length === 0) return;
  await sql.run(
    `insert into {ns}.outbox (due_ms, id, lane, body)
     select * from unnest($1::bigint[], $2::text[], $3::text[], $4::bytea[])`,
    [
      bigints(items, (o) => o.reminder.dueAt),
      texts(items, (o) => o.reminder.id),
      texts(items, (o) => o.reminder.lane),
      byteas(items, (o) => o.body),
    ],
  );
}

/** Those that are ordered go to the table `ordered` instead. */
export async function addOccurrences(tx: Transaction, items: readonly Stored[]): Promise<void> {
  const isOrdered = ({ reminder }: Stored) => orderKeyOf(reminder) !== null;
  await addToOutbox(
    tx,
    items.filter((item) => !isOrdered(item)),
  );
  await addOrdered(tx, items.filter(isOrdered));
}

/** Removes and returns a lane's soonest reminders. Commit only once Kafka has them. */
export function takeFromOutbox(tx: Transaction, lane: Lane, limit: number): Promise<Entry[]> {
  return tx.rows(
    `delete from {ns}.outbox where ctid = any(array(
       select ctid from (
         select ctid, sum(octet_length(body)) over (rows unbounded preceding) as bytes from (
           select ctid, body from {ns}.outbox where lane = $1 order by due_ms limit $2 for update skip locked
         ) soonest
       ) o where bytes <= ${REMINDER_BATCH_BYTES}))
     returning due_ms as "dueAt", body`,
    [lane, limit],
  );
}
