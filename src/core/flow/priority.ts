/**
 * Which of the router's two readers takes a command.
 *
 * The **front** does what delivery is about to wait for: it stores marks and series declarations, and sends urgent
 * reminders on. The **back** takes the other reminders, however long that lasts. The two run apart, so the split
 * depends on nothing but a command and the time of its arrival: not on a clock, a setting or the ladder. The arrival
 * is the time of the command's own position, before a resend is moved to its first one.
 */
import type { Command } from '../model.js';
import { keepsFirst } from './keep-first.js';
import { CANCEL_NOTICE_MS } from './marks.js';
import { orderKeyOf } from './order.js';
import { isSameRecord, positionMs } from './position.js';
import { dueAtOf, type Placed } from './reminder.js';

/** A reminder that is due later than this can afford to wait out a backlog. */
export const URGENT_WITHIN_MS = 15 * 60_000;
/** A large one costs the front as much as hundreds of others, so it has to be due sooner, unless the sequencer needs it. */
const LARGE = { payloadBytes: 16 << 10, urgentWithinMs: 60_000 };
const NOTED_WITHIN_MS = 2 * URGENT_WITHIN_MS;

/**
 * Whether the marks watermark vouches for the command. It does for a move, and for every declaration of a series, since
 * whether a replace by a series leaves a mark depends on those before it.
 */
export function bearsOnMarks({ verb, repeat, moves }: Command): boolean {
  return verb !== 'schedule' || repeat !== null || moves !== undefined;
}

/** Whether the back has work with a command even if it is urgent. It logs those that have `keepFirst`. */
export function alwaysConcernsBack(command: Command): boolean {
  return bearsOnMarks(command) || keepsFirst(command);
}

/** Whether the command brings a single reminder that the front sends on. */
export function isUrgent({ command, position }: Placed): boolean {
  return positionMs(position) >= urgentFromMs(command);
}

/** Whether the front has anything to do with a command, if only to note its resend key. */
export function concernsFront({ command, position }: Placed): boolean {
  return positionMs(position) >= frontFromMs(command);
}

/** The arrival times from which a bundle concerns the front, and from which it concerns nobody else. */
export interface FrontTimes {
  fromMs: number;
  aloneFromMs: number;
}

export function frontTimesOf(commands: readonly Command[]): FrontTimes {
  const times = { fromMs: Infinity, aloneFromMs: 0 };
  for (const command of commands) {
    times.fromMs = Math.min(times.fromMs, frontFromMs(command));
    times.aloneFromMs = Math.max(times.aloneFromMs, alwaysConcernsBack(command) ? Infinity : urgentFromMs(command));
  }
  return times;
}

/**
 * How far the back must have read before the front may ask for an urgent command's first position.
 *
 * A resend can be urgent when its first copy was not. Were the front to miss that copy, the resend would take a new
 * position, and undo a cancel between the two. So the front notes resend keys for twice as far ahead as it sends, and
 * this is the arrival time of the last copy that it can have missed. It is at least `URGENT_WITHIN_MS` ago.
 */
export function unnotedCopiesUntilMs(placed: Placed): number {
  return placed.command.resendKey === null ? 0 : dueAtOf(placed) - NOTED_WITHIN_MS;
}

/**
 * Leaves out each replace that a later command of its own record cancels in time. Its reminder could never fire, and
 * the later mark stops all that its own would. Only within a record, because a producer resends a record whole: a
 * replace that was resent without its successor would find no mark of its own, and pass for a new one.
 */
export function withoutSuperseded(placed: readonly Placed[]): Placed[] {
  const laterMarks = new Map<string, Buffer>();
  const kept: Placed[] = [];
  for (let index = placed.length - 1; index >= 0; index--) {
    const item = placed[index] as Placed;
    const { id, verb, repeat, target, resendKey, continues } = item.command;
    // The others may leave no mark, or leave it at an earlier position.
    if ((verb === 'replace' || verb === 'cancel') && repeat === null && target === null && resendKey === null) {
      const later = verb === 'replace' ? laterMarks.get(id) : undefined;
      if (later && isSameRecord(later, item.position) && positionMs(later) <= dueAtOf(item) - CANCEL_NOTICE_MS)
        continue;
      // One that continues a chain stops less than an earlier one may.
      if (!continues) laterMarks.set(id, item.position);
    }
    kept.push(item);
  }
  return kept.reverse();
}

function frontFromMs(command: Command): number {
  if (bearsOnMarks(command)) return 0;
  return command.resendKey === null ? urgentFromMs(command) : dueWithinFromMs(command, NOTED_WITHIN_MS);
}

function urgentFromMs(command: Command): number {
  if (command.moves || command.repeat !== null || (command.verb !== 'schedule' && command.verb !== 'replace'))
    return Infinity;
  const isLarge = (command.payload?.length ?? 0) > LARGE.payloadBytes && orderKeyOf(command) === null;
  return dueWithinFromMs(command, isLarge ? LARGE.urgentWithinMs : URGENT_WITHIN_MS);
}

/** The arrival time from which a reminder is on the ordinary lane and due within `withinMs`. */
function dueWithinFromMs({ lane, dueAt, delayMs }: Command, withinMs: number): number {
  if (lane === 'bulk') return Infinity;
  if (dueAt !== null) return Math.max(dueAt - withinMs, 0);
  return (delayMs ?? 0) <= withinMs ? 0 : Infinity;
}
