/** What becomes of each due reminder, by one snapshot of the clock, the watermark and the marks. */

import { createHash } from 'node:crypto';
import { CANCEL_NOTICE_MS, type IdMark, NO_GENERATION } from '../../core/flow/marks.js';
import { isMovedAway, type Move } from '../../core/flow/move.js';
import { positionMs } from '../../core/flow/position.js';
import { deliveryOf, isMissed, watermarkNeeded } from '../../core/flow/reminder.js';
import { type Skip, skipOf } from '../../core/flow/series.js';
import type { Delivery, Entry, Reminder } from '../../core/model.js';
import type { DeadLetter } from '../../store/delivery/dead-letters.js';
import { awaitsDeclaration, type MarksView } from '../../store/flow/marks.js';
import { readMoves } from '../../store/flow/moves.js';
import type { Sql } from '../../store/pg/sql.js';
import { conflictLetter } from '../series/stored.js';
import type { Objection } from './objections.js';
import type { Queued } from './queue.js';

const UNDECIDED_POLL_MS = 100;

/** Where those go that may not be released yet. */
interface Queue<Item> {
  postpone(item: Item): void;
  block(item: Item, needsMs: number): void;
}

interface Candidates<Item> {
  entries: readonly Item[];
  /** What each of `entries` decodes to. */
  reminders: readonly Reminder[];
  objections: ReadonlyMap<Reminder, Objection>;
  /** By id. */
  moves: ReadonlyMap<string, Move>;
}

export interface Fired<Item = Queued> {
  entry: Item;
  delivery: Delivery;
}

export interface Decision<Item> {
  /** Those that neither fired nor went back to the queue. One that awaits its watcher has a copy in Postgres. */
  dropped: Item[];
  fired: Fired<Item>[];
  dead: DeadLetter[];
  cancelled: number;
  missed: Skip[];
  /** Those that asked for `keepFirst`, and were not the first. */
  notFirst: Reminder[];
  /** Cancelled too close to the due time for the marks alone to tell, later, that it worked. */
  cancelledLate: Reminder[];
  /** Marks in use that the janitor might otherwise take for spent. */
  oldGenerations: IdMark[];
}

/** Puts back in the queue what is not due within `aheadMs`, or waits for the watermark. */
export function decide<Item extends Entry>(
  queue: Queue<Item>,
  candidates: Candidates<Item>,
  view: MarksView,
  horizonMs: number,
  aheadMs = 0,
): Decision<Item> {
  const decision: Decision<Item> = {
    dropped: [],
    fired: [],
    dead: [],
    cancelled: 0,
    missed: [],
    notFirst: [],
    cancelledLate: [],
    oldGenerations: [],
  };
  const oldBefore = view.nowMs - horizonMs / 2;
  for (let index = 0; index < candidates.reminders.length; index++) {
    const reminder = candidates.reminders[index] as Reminder;
    const item = candidates.entries[index] as Item;
    const move = candidates.moves.get(reminder.id);
    // A copy that is due at once must still hear of every cancel that came before its move.
    const needsMs = Math.max(watermarkNeeded(reminder), move?.dueAt === reminder.dueAt ? move.movedAt : 0);
    const objection = candidates.objections.get(reminder);
    const isUndecided = objection?.is === 'undecided' || awaitsDeclaration(view, reminder.id, needsMs);
    item.dueAt = isUndecided ? view.nowMs + UNDECIDED_POLL_MS : reminder.dueAt;
    if (item.dueAt > view.nowMs + aheadMs) queue.postpone(item);
    else if (needsMs > view.watermarkMs) queue.block(item, needsMs);
    else if (isMovedAway(reminder, move) || objection?.is === 'awaits-watcher') decision.dropped.push(item);
    else {
      const { cancelledBy, generation } = view.marks.standing(reminder);
      if (cancelledBy) {
        decision.cancelled++;
        if (positionMs(cancelledBy.position) > reminder.dueAt - CANCEL_NOTICE_MS) decision.cancelledLate.push(reminder);
      } else if (objection?.is === 'conflict') {
        decision.dead.push(conflictLetter('release', { reminder, body: item.body }, objection.reason));
      } else if (objection?.is === 'not-first') decision.notFirst.push(reminder);
      else if (isMissed(reminder, view.nowMs)) decision.missed.push(skipOf(reminder));
      else if (objection?.is !== 'revised') {
        if (generation && positionMs(generation.position) < oldBefore) decision.oldGenerations.push(generation);
        decision.fired.push({ entry: item, delivery: deliveryOf(reminder, generation?.commandId ?? NO_GENERATION) });
        continue;
      }
      decision.dropped.push(item);
    }
  }
  return decision;
}

/**
 * Must be read after `view`. In a transaction it also keeps the ids from being moved again, so that a copy that is being
 * dropped cannot become the one that counts.
 */
export async function movesOf(sql: Sql, reminders: readonly Reminder[], view: MarksView): Promise<Map<string, Move>> {
  if (!view.hasMoves) return new Map();
  return readMoves(
    sql,
    reminders.map(({ id }) => id),
    { lock: true },
  );
}

export function unreadableEntry({ body }: Entry, error: string): DeadLetter {
  const source = `entry/${createHash('sha256').update(body).digest('hex')}`;
  return { source, stage: 'release', reason: 'unreadable', error, record: { key: null, value: body, headers: [] } };
}
