/** The `parked` table, which holds reminders that are due beyond the horizon until they come within it. */

import { keyHashOf } from '../../core/flow/order.js';
import type { Reminder } from '../../core/model.js';
import { concerns } from '../delivery/delivery-rule.js';
import { type Columns, listLiteral, selectRows } from '../pg/arrays.js';
import { oneRow, type Sql } from '../pg/sql.js';

/** A reminder and its encoding. */
export interface Stored {
  reminder: Reminder;
  body: Buffer;
}

const COLUMNS: Columns<Stored> = {
  due_ms: ['bigint', (p) => p.reminder.dueAt],
  id: ['text', (p) => p.reminder.id],
  command_id: ['bytea', (p) => p.reminder.commandId],
  position: ['bytea', (p) => p.reminder.position],
  kind: ['text', (p) => p.reminder.kind],
  lane: ['text', (p) => p.reminder.lane],
  body: ['bytea', (p) => p.body],
  key_hash: ['integer', (p) => keyHashOf(p.reminder)],
};

/** The names of the columns, and a query that gives their rows. It adds its parameters to `values`. */
function rowsOf<Item extends Stored>(items: readonly Item[], columns: Columns<Item>, values: unknown[]) {
  const names = Object.keys(columns);
  const rows = selectRows(items, { ...columns, tags: ['text', (p) => listLiteral(p.reminder.tags)] }, values);
  return { names: `${names}, tags`, rows: `select ${names}, tags::text[] from ${rows} p` };
}

/** Safe to repeat. `own` adds columns, or gives other values to the usual ones. `order` is an `order by` clause. */
export async function park<Item extends Stored>(
  sql: Sql,
  items: readonly Item[],
  own: Columns<Item> = {},
  order = '',
): Promise<void> {
  if (items.length === 0) return;
  const values: unknown[] = [];
  const { names, rows } = rowsOf(items, { ...COLUMNS, ...own }, values);
  await sql.run(`insert into {ns}.parked (${names}) ${rows} ${order} on conflict do nothing`, values);
}

const IS_NEAR = 'due_ms <= (select {ns}.now_ms() + horizon_ms from {ns}.installation)';

/** The rest of a `with`, which sends the rows of `moved` to the outbox or `ordered`. */
const SEND_ON = `touched as (
    -- The parked row kept the janitor off its id's marks, which must now last until its release.
    update {ns}.marks set used_ms = {ns}.now_ms() where ctid = any(array(
      select m.ctid from moved, lateral (select ctid from {ns}.marks where id = moved.id for update skip locked) m))
  ), traced as (
    -- So must its id's ledger rows, which may make it a duplicate.
    insert into {ns}.unparked (due_ms, id) select due_ms, id from moved
    where exists (select from {ns}.ledger l where ${concerns('l', 'moved')} offset 0) on conflict do nothing
  ), unordered as (
    insert into {ns}.outbox (due_ms, id, lane, body) select due_ms, id, lane, body from moved where key_hash is null
  ), ordered as (
    insert into {ns}.ordered (due_ms, position, command_id, key_hash, id, body)
    select due_ms, position, command_id, key_hash, id, body from moved where key_hash is not null on conflict do nothing
  )`;

/**
 * Moves up to `limit` reminders that are within the horizon to the outbox or `ordered`, and returns how many. Rows are locked
 * by their state alone, so a missed scan or a late commit loses nothing.
 */
export async function moveParked(sql: Sql, limit: number): Promise<number> {
  const { count } = await oneRow<{ count: number }>(
    sql,
    `with moved as (
       delete from {ns}.parked where ctid = any(array(
         select ctid from {ns}.parked where ${IS_NEAR} order by due_ms limit $1 for update skip locked))
       returning *
     ), ${SEND_ON}
     select count(*) from moved`,
    [limit],
  );
  return count;
}

/** Has the effect of `park` and then `moveParked`, without a parked row for those that are within the horizon. */
export async function parkOrSendOn(sql: Sql, items: readonly Stored[]): Promise<void> {
  if (items.length === 0) return;
  const values: unknown[] = [];
  const { names, rows } = rowsOf(items, COLUMNS, values);
  await sql.run(
    `with given as materialized (select *, ${IS_NEAR} as is_near from (${rows}) r),
       moved as not materialized (select * from given where is_near), ${SEND_ON}
     insert into {ns}.parked (${names}) select ${names} from given where not is_near on conflict do nothing`,
    values,
  );
}
