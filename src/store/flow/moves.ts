/** The `moves` table, which has each id's latest move. ops/changes/reschedule.ts has the argument. */

import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import type { Move } from '../../core/flow/move.js';
import { keyHashOf } from '../../core/flow/order.js';
import { texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';
import { isStopped } from './mark-rule.js';
import { moveParked, type Stored } from './parked.js';

/** The latest move of each of these ids that has had one. With `lock`, none is moved again until the transaction ends. */
export async function readMoves(sql: Sql, ids: readonly string[], { lock = false } = {}): Promise<Map<string, Move>> {
  const moves = await sql.rows<Move>(
    `select id, command_id as "commandId", through, from_ms as "from", due_ms as "dueAt", moved_ms as "movedAt"
     from unnest($1::text[]) u(wanted),
       lateral (select * from {ns}.moves where id = u.wanted offset 0 ${lock ? 'for share' : ''}) m`,
    [texts(ids, String)],
  );
  return new Map(moves.map((move) => [move.id, move]));
}

/** A move, the copy that it brings, and its own position. */
export interface PlacedMove extends Stored {
  move: Move;
  position: Buffer;
}

// The soonest are taken, so this many reach a copy that is due soon, unless the scanner has a backlog ahead of it.
const UNPARKED = 100;

const isInTimeFor = (dueMs: string) => `{ns}.position_ms($10) <= ${dueMs} - ${CANCEL_NOTICE_MS}`;

// One statement, so that release never meets a copy before the row that makes it count.
const RECORD_MOVE = `
  with r as (
    select $1::text as id, $2::bytea as command_id, $6::bytea as position, $7::text as kind, $8::text[] collate "C" as tags
  ), moved as (
    insert into {ns}.moves as old (id, command_id, from_ms, due_ms, through, position, moved_ms)
    select id, command_id, $3, $4, $5, $10, {ns}.position_ms($10) from r
    where not ${isStopped('r')}
      and ${isInTimeFor('coalesce((select due_ms from {ns}.moves where id = $1 and command_id = $2), $3::bigint)')}
    on conflict (id) do update set command_id = $2, due_ms = $4, position = $10, moved_ms = excluded.moved_ms,
      from_ms = case when old.command_id = $2 then old.due_ms else $3 end, through = greatest(old.through, $5)
    where case when old.command_id = $2 then old.position < $10 and ${isInTimeFor('old.due_ms')} else old.through < $5 end
    returning through
  ), logged as (
    update {ns}.catalog set due_ms = $4 where id = $1 and command_id = $2 and exists (select from moved)
  ), removed as (
    delete from {ns}.parked using moved where id = $1 and (command_id = $2 or position <= through) returning 1
  )
  -- The count makes the delete come first.
  insert into {ns}.parked (due_ms, id, command_id, position, kind, tags, lane, body, key_hash)
  select $4, id, command_id, position, kind, tags, $9, $11, $12 from r, moved where (select count(*) from removed) >= 0`;

/**
 * Notes each move and parks its copy, unless it came too late, its reminder is cancelled, or a later move stands. So
 * applying one again changes nothing.
 */
export async function recordMoves(sql: Sql, moves: readonly PlacedMove[]): Promise<void> {
  for (const { move, position, reminder, body } of moves) {
    const { id, commandId, kind, tags, lane } = reminder;
    const values = [id, commandId, move.from, move.dueAt, move.through, reminder.position, kind, tags, lane, position];
    await sql.run(RECORD_MOVE, [...values, body, keyHashOf(reminder)]);
    // A cancel that came meanwhile has missed the copy, and its mark may be forgotten before that is due.
    await sql.run(`delete from {ns}.parked r where id = $1 and ${isStopped('r')}`, [id]);
  }
  // The scanner's next round would be too late for a copy that is due soon.
  if (moves.length > 0) await moveParked(sql, moves.length + UNPARKED);
}
