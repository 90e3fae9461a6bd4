/**
 * The steps of a reminder's life, as pure functions: how a command becomes a reminder, when that may be released, and
 * the delivery that it then becomes.
 */

import type { Command, Delivery, Reminder } from '../model.js';
import { CANCEL_NOTICE_MS, type IdMark, type KindMark, type TagMark } from './marks.js';
import { positionMs } from './position.js';

/** A command and its place in the order of all commands. */
export interface Placed {
  command: Command;
  position: Buffer;
  /** For a command in a Kafka transaction, how long after its position the commit was appended. */
  commitLagMs?: number;
}

// With `missed: 'skip'`, an occurrence this late was missed, even if its successor is not due yet.
const SKIP_AFTER_MS = 60_000;

/** A delay counts from the command's position or commit, so no producer's clock matters. For a series this is its anchor. */
export function dueAtOf({ command, position, commitLagMs = 0 }: Placed): number {
  return command.dueAt ?? positionMs(position) + commitLagMs + (command.delayMs ?? 0);
}

/** The reminder of a `schedule` or `replace`. For a series, the pattern of its occurrences. */
export function reminderOf(placed: Placed): Reminder {
  const { command } = placed;
  return {
    id: command.id,
    kind: command.kind,
    commandId: command.commandId,
    payload: command.payload,
    tags: command.tags,
    headers: command.headers,
    expiresAfterMs: command.expiresAfterMs,
    lane: command.lane,
    target: command.target,
    targetKey: command.targetKey,
    position: placed.position,
    dueAt: dueAtOf(placed),
    replaces: command.verb === 'replace',
    occurrence: 0,
    nextDueAt: null,
    missed: null,
  };
}

/** The mark of a `cancel`, or of a `replace` by a single reminder. */
export function idMarkOf(placed: Placed): IdMark {
  const { id, commandId, verb, continues = false } = placed.command;
  const replaces = verb === 'replace';
  return { id, commandId, position: placed.position, replaces, dueAt: replaces ? dueAtOf(placed) : null, continues };
}

export function tagMarkOf({ command, position }: Placed): TagMark {
  return { tag: command.id, commandId: command.commandId, position };
}

export function kindMarkOf({ command, position }: Placed): KindMark {
  const { kind, commandId, scheduledFrom, scheduledTo } = command;
  return { kind, commandId, position, scheduledFrom: scheduledFrom ?? 0, scheduledTo: scheduledTo ?? 0 };
}

/** The watermark at which every timely cancel, and every mark that sets the generation, has been applied. */
export function watermarkNeeded(reminder: Reminder): number {
  return Math.max(reminder.dueAt - CANCEL_NOTICE_MS, positionMs(reminder.position));
}

/** Whether a series' `missed` rule drops this occurrence. */
export function isMissed(occurrence: Pick<Reminder, 'dueAt' | 'nextDueAt' | 'missed'>, nowMs: number): boolean {
  if (occurrence.missed === null || occurrence.missed === 'all') return false;
  if (occurrence.nextDueAt !== null && occurrence.nextDueAt <= nowMs) return true;
  return occurrence.missed === 'skip' && nowMs - occurrence.dueAt > SKIP_AFTER_MS;
}

export function isExpired(reminder: Pick<Reminder, 'dueAt' | 'expiresAfterMs'>, atMs: number): boolean {
  return reminder.expiresAfterMs !== null && atMs > reminder.dueAt + reminder.expiresAfterMs;
}

/** Fields are spelled out because a spread costs several times as much, once per reminder. */
export function deliveryOf(reminder: Reminder, generation: Buffer): Delivery {
  return {
    id: reminder.id,
    kind: reminder.kind,
    commandId: reminder.commandId,
    payload: reminder.payload,
    tags: reminder.tags,
    headers: reminder.headers,
    expiresAfterMs: reminder.expiresAfterMs,
    lane: reminder.lane,
    target: reminder.target,
    targetKey: reminder.targetKey,
    position: reminder.position,
    dueAt: reminder.dueAt,
    replaces: reminder.replaces,
    occurrence: reminder.occurrence,
    nextDueAt: reminder.nextDueAt,
    missed: reminder.missed,
    generation,
  };
}

/** A reminder that was scheduled for the past has been waiting only since it was scheduled. */
export const waitsSince = ({ dueAt, position }: Reminder): number => Math.max(dueAt, positionMs(position));
