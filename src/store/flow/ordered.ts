/** The table `ordered`, in which ordered reminders wait in place of the tiers. See processors/release/sequencer.ts. */

import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import { keyHashOf } from '../../core/flow/order.js';
import { URGENT_WITHIN_MS } from '../../core/flow/priority.js';
import { bigints, byteas, integers, texts } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql, type Transaction } from '../pg/sql.js';
import { erasedAmong } from './erasures.js';
import type { Stored } from './parked.js';

const BATCH = { count: 2500, bytes: 2 << 20 };

export interface OrderedRow {
  dueAt: number;
  position: Buffer;
  commandId: Buffer;
  /** Its key's partition of `ready`. */
  partition: number;
  body: Buffer;
}

/** Safe to repeat. Leaves out what has been erased. */
export async function addOrdered(tx: Transaction, offered: readonly Stored[]): Promise<void> {
  const erased = await erasedAmong(
    tx,
    offered.map(({ reminder }) => reminder),
  );
  const items = offered.filter(({ reminder }) => !erased.has(reminder));
  if (items.length === 0) return;
  await tx.run(
    `insert into {ns}.ordered (due_ms, position, command_id, key_hash, id, body)
     select * from unnest($1::bigint[], $2::bytea[], $3::bytea[], $4::integer[], $5::text[], $6::bytea[])
     order by 1, 2 on conflict do nothing`,
    [
      bigints(items, (o) => o.reminder.dueAt),
      byteas(items, (o) => o.reminder.position),
      byteas(items, (o) => o.reminder.commandId),
      integers(items, (o) => keyHashOf(o.reminder)),
      texts(items, (o) => o.reminder.id),
      byteas(items, (o) => o.body),
    ],
  );
}

/** Infinity if none waits. */
export async function soonestOrdered(sql: Sql): Promise<number> {
  return (await oneRow<{ ms: number | null }>(sql, `select ${leastOf('due_ms', 'ordered')} as ms`)).ms ?? Infinity;
}

/** How many partitions the keys are spread over: as many as `ready` had when this was first asked. */
export async function fixOrderPartitions(sql: Sql, partitions: number): Promise<number> {
  // Fewer only if the topic has been made again.
  const text =
    'update {ns}.installation set order_partitions = least(order_partitions, $1) returning order_partitions as n';
  return (await oneRow<{ n: number }>(sql, text, [partitions])).n;
}

// Every timely reminder that is due by `through_ms` is in the table, or has left it. Each term rules out one other
// place where it could be: with the router's or relay's front, with their back, parked, or in a series. Only the front's
// own watermark will do, since the back's vouches for the marks and not for urgent reminders.
const COMPLETE = `
  select least(front_ms, (select through_ms from {ns}.marks_watermark)) as front_ms, least(
    {ns}.now_ms(),
    front_ms + ${CANCEL_NOTICE_MS},
    (select min(applied_through_ms) from {ns}.watermarks) + ${URGENT_WITHIN_MS},
    (select min(at_ms) - 1 from {ns}.outbox_commands) + ${URGENT_WITHIN_MS},
    ${leastOf('due_ms', 'parked')} - 1,
    (select {ns}.position_ms(position) - 1 from {ns}.series_commands order by position limit 1) + ${CANCEL_NOTICE_MS},
    ${leastOf('next_due_ms', 'series where ordered')} - 1
  ) as through_ms
  from (
    select coalesce(min(coalesce(f.applied_through_ms, 0)), 0) as front_ms
    from {ns}.watermarks left join {ns}.front_watermarks f using (partition)
  ) w`;

/** The next reminders that may be released, in order, but for those of the `stalled` partitions. One reader at a time. */
export async function nextOrdered(
  tx: Transaction,
  partitions: number,
  stalled: readonly number[],
): Promise<OrderedRow[]> {
  // A table that has just filled has no statistics, and the planner would sort all of it for each batch.
  const lock = `select pg_try_advisory_xact_lock(hashtextextended('ripen order {ns}', 0)) as locked,
    set_config('enable_sort', 'off', true)`;
  if (!(await oneRow<{ locked: boolean }>(tx, lock)).locked) return [];
  return tx.rows(
    `with complete as materialized (${COMPLETE})
     select due_ms as "dueAt", position, command_id as "commandId", key_hash % $1 as partition, body from (
       select *, sum(octet_length(body)) over (order by due_ms, position, command_id rows unbounded preceding) as bytes
       from (
         select * from {ns}.ordered
         where due_ms <= (select through_ms from complete) and key_hash % $1 <> all($2::integer[])
           and {ns}.position_ms(position) <= (select front_ms from complete)
         order by due_ms, position, command_id limit ${BATCH.count}
       ) soonest
     ) o where bytes <= ${BATCH.bytes} order by due_ms, position, command_id`,
    [partitions, stalled],
  );
}

export async function deleteOrdered(sql: Sql, rows: readonly OrderedRow[]): Promise<void> {
  if (rows.length === 0) return;
  await sql.run(
    `delete from {ns}.ordered where ctid = any(array(
       select o.ctid from unnest($1::bigint[], $2::bytea[], $3::bytea[]) r(due_ms, position, command_id), lateral (
         select ctid from {ns}.ordered
         where due_ms = r.due_ms and position = r.position and command_id = r.command_id offset 0) o))`,
    [bigints(rows, (r) => r.dueAt), byteas(rows, (r) => r.position), byteas(rows, (r) => r.commandId)],
  );
}
