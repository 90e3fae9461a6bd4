/**
 * What a move means for the copies of a reminder. A record cannot be changed in Kafka, so a move brings a second copy
 * that differs only in its due time, and says which copy counts. Release, `show` and the test kit all ask here.
 */
import type { Command, Reminder } from '../model.js';
import { isAfter, positionMs } from './position.js';
import { type Placed, reminderOf } from './reminder.js';

export interface Move {
  id: string;
  /** Of the reminder that was moved. */
  commandId: Buffer;
  /** The id's reminders up to this position are duplicates of it, and are moved with it. */
  through: Buffer;
  /** The due time before this move. */
  from: number;
  dueAt: number;
  /** The time of the move's own position. */
  movedAt: number;
}

export interface MovePlan {
  move: Move;
  /** The copy that is to fire. */
  reminder: Reminder;
}

export function moveCommand({ move: { through, from }, reminder }: MovePlan): Command {
  const { position, replaces, occurrence, nextDueAt, missed, ...content } = reminder;
  const unused = { delayMs: null, repeat: null, scheduledFrom: null, scheduledTo: null, resendKey: null };
  return { ...content, ...unused, verb: 'schedule', moves: { position, replaces, through, from } };
}

/** The inverse of `moveCommand`. Undefined for any other command. */
export function movePlanOf(placed: Placed): MovePlan | undefined {
  if (!placed.command.moves) return undefined;
  const { position, replaces, through, from } = placed.command.moves;
  const reminder = { ...reminderOf(placed), position, replaces };
  const { id, commandId, dueAt } = reminder;
  return { move: { id, commandId, through, from, dueAt, movedAt: positionMs(placed.position) }, reminder };
}

type Copy = Pick<Reminder, 'commandId' | 'position' | 'occurrence' | 'dueAt'>;

/** Whether the move says when this reminder of its id is due. A resend may have any position. */
export function governs(move: Move, copy: Copy): boolean {
  return copy.occurrence === 0 && (copy.commandId.equals(move.commandId) || !isAfter(copy.position, move.through));
}

/** Whether another copy is to fire in this one's place. */
export function isMovedAway(copy: Copy, move: Move | undefined): boolean {
  return (
    move !== undefined && governs(move, copy) && !(copy.commandId.equals(move.commandId) && copy.dueAt === move.dueAt)
  );
}
