/**
 * How the events on a user's topics become commands.
 *
 * A watcher's command has the position of its event, and not that of its arrival on `schedule`: the event's time, a
 * number that stands for its topic and partition, its offset, and the command's index among those of the event. So
 * commands apply in the order of their events however they are read, and one that is sent again lands where it was.
 *
 * The position travels as the command id, and a fixed resend key says so.
 */
import { invalidInput } from '../errors.js';
import { isRecord } from '../input/bad-input.js';
import { toCancelCommand, toCommand } from '../input/command.js';
import type { Command } from '../model.js';
import { makePosition, OUTBOX_PARTITION, positionPartition } from './position.js';
import type { Placed } from './reminder.js';

/** The numbers from here up to the outbox's stand for watched partitions. */
export const FIRST_SOURCE_NO = 0x8000;
export const LAST_SOURCE_NO = OUTBOX_PARTITION - 1;

const EVENT_KEY = Buffer.from('ripen event 0001');
const MAX_COMMANDS = 10_000;
const FORMS = 'Return nothing, { schedule }, { replace }, { cancel }, or a list of them.';

/** Where an event stands among its watcher's. */
export interface EventPlace {
  /** The time of its position: the latest of its partition so far, so that positions follow offsets. */
  atMs: number;
  /** What a delay counts from: its own timestamp, but no later than when it was first seen. */
  fromMs: number;
  sourceNo: number;
  offset: number;
}

/** The event that a command came from. */
export interface EventName {
  watcher: string;
  topic: string;
  partition: number;
  offset: number;
}

/** The checked commands for what a watcher's function returned. */
export function commandsOfEvent(returned: unknown, place: EventPlace, nowMs: number): Command[] {
  const actions = (Array.isArray(returned) ? returned : [returned]).filter(
    (action) => action != null && action !== false,
  );
  if (actions.length > MAX_COMMANDS) throw invalidInput('watch', `an event may give at most ${MAX_COMMANDS} commands.`);
  return actions.map((action, index) => {
    const command = commandOf(action, nowMs, () => makePosition(place.atMs, place.sourceNo, place.offset, index));
    if (command.resendKey) throw invalidInput('commandId', 'commandId does not go with watch, which makes its own.');
    command.resendKey = EVENT_KEY;
    if (command.delayMs !== null) {
      command.dueAt = place.fromMs + command.delayMs;
      command.delayMs = null;
    }
    return command;
  });
}

function commandOf(action: unknown, nowMs: number, mintId: () => Buffer): Command {
  const verbs = isRecord(action) ? Object.keys(action) : [];
  const [verb] = verbs;
  const given = verb !== undefined && (action as Record<string, unknown>)[verb];
  if (verbs.length === 1 && verb === 'cancel') return toCancelCommand(given, nowMs, mintId);
  if (verbs.length === 1 && (verb === 'schedule' || verb === 'replace')) return toCommand(verb, given, nowMs, mintId);
  throw invalidInput('watch', `what it returned is not a command. ${FORMS}`);
}

/** Gives each of a watcher's commands its event's position, and returns the other commands. */
export function placeEvents(placed: readonly Placed[]): readonly Placed[] {
  return placed.filter((item) => {
    const position = eventPositionOf(item.command);
    if (position) item.position = position;
    return !position;
  });
}

/** Undefined unless the command is a watcher's. */
export function eventPositionOf({ resendKey, commandId }: Command): Buffer | undefined {
  return resendKey?.equals(EVENT_KEY) ? commandId : undefined;
}

/** Undefined unless the position is an event's. */
export function sourceNoOf(position: Buffer): number | undefined {
  const number = positionPartition(position);
  return number >= FIRST_SOURCE_NO && number <= LAST_SOURCE_NO ? number : undefined;
}

/** The offset in an event's position. */
export function eventOffsetOf(position: Buffer): number {
  return position.readUIntBE(8, 6);
}

/**
 * Gives one partition's events their times, the same at every reading. It is kept as the note of the committed offset.
 *
 * A timestamp from the future counts as the moment when its event was first seen. That moment is a **sighting**, which
 * must be committed before any of its commands is sent: a second reading would otherwise give them later positions.
 */
export class EventTimes {
  #atMs: number;
  /** The offsets below `to` were first seen at `seenMs`. In order. */
  #sightings: [to: number, seenMs: number][] = [];

  constructor(note: string) {
    const [atMs = 0, ...rest] = /^\d+( \d+ \d+)*$/.test(note) ? note.split(' ').map(Number) : [];
    this.#atMs = atMs;
    for (let at = 0; at < rest.length; at += 2) this.#sightings.push([rest[at] as number, rest[at + 1] as number]);
  }

  get note(): string {
    return [this.#atMs, ...this.#sightings.flat()].join(' ');
  }

  /** Call it with a batch before `timesOf`. If it answers true, commit the note at the batch's first offset first. */
  sight(records: readonly { offset: number; timestamp: number }[], nowMs: number): boolean {
    const known = this.#sightings.at(-1)?.[0] ?? 0;
    const last = records.findLast(({ timestamp }) => timestamp > nowMs || timestamp <= 0);
    if (!last || last.offset < known) return false;
    this.#sightings.push([last.offset + 1, nowMs]);
    return true;
  }

  /** Call it for each event, in order. */
  timesOf(offset: number, timestamp: number): Pick<EventPlace, 'atMs' | 'fromMs'> {
    const seenMs = this.#sightings.find(([to]) => offset < to)?.[1] ?? Infinity;
    const fromMs = timestamp > 0 ? Math.min(timestamp, seenMs) : seenMs;
    this.#atMs = Math.max(this.#atMs, fromMs);
    return { atMs: this.#atMs, fromMs };
  }

  /** Call it before the note is committed at `nextOffset`. */
  passed(nextOffset: number): void {
    this.#sightings = this.#sightings.filter(([to]) => to > nextOffset);
  }
}
