/** The types of what programs pass to `schedule`, `replace` and `cancel`. */

import type { Lane, Missed } from '../model.js';

/** A number and a unit (`250ms`, `90s`, `1h30m`, `8d`, `2w`), or ISO 8601 (`PT3H`). A bare number is refused. */
export type Duration = string;

/** A Date, epoch milliseconds, or ISO 8601: with an offset, or without one beside a `timeZone`. */
export type Instant = Date | number | string;

export type Weekday = 'monday' | 'tuesday' | 'wednesday' | 'thursday' | 'friday' | 'saturday' | 'sunday';

/** When a series falls due. Give `every` or `cron`. */
export interface Repeat {
  /** A fixed period such as `5m`, or `day`, `week`, `month` or `year` on the calendar of `timeZone`. */
  every?: 'day' | 'week' | 'month' | 'year' | (Duration & {});
  /** Only every nth day, week, month or year, counted from `startAt`, or else from the declaration. */
  interval?: number;
  /** The weekday, the day of the month, or a year's `MM-DD`. A month that is too short gives its last day. */
  on?: Weekday | number | `${number}-${number}`;
  /** The wall-clock time, `HH:MM` or `HH:MM:SS`. */
  time?: string;
  /** Moves each occurrence after clamping: `1d` is the day after, `-2d` two days before. */
  offset?: Duration;
  cron?: string;
  timeZone?: string;
  startAt?: Instant;
  /** A date alone includes its day. */
  until?: Instant;
  count?: number;
  /**
   * What to do with occurrences that an outage passed over. Default `all`, but `latest` if they are under a day apart
   * and have no `count`.
   */
  missed?: Missed;
}

/** Everything about a reminder but its kind and payload. Give one of `delay`, `dueAt` and `repeat`. */
export interface ReminderFields {
  /** Names the reminder, whatever its kind: `cancel`, `replace` and `get` go by it. */
  id: string;
  delay?: Duration;
  dueAt?: Instant;
  /** The IANA zone in which to read a `dueAt` that has no offset. */
  timeZone?: string;
  repeat?: Repeat;
  tags?: readonly string[];
  headers?: Readonly<Record<string, string | Uint8Array>>;
  /** How long after its due time the reminder is still worth delivering. Covers retries. */
  expiresAfter?: Duration;
  /** Moves the due time forward by up to this much, by a hash of the id. */
  spread?: Duration;
  lane?: Lane;
  /** Reminders with the same key are handled one at a time in each group, in due order. Not for the bulk lane. */
  orderKey?: string;
  /** If the id is in use, drop this reminder, whatever its content or time, and report no conflict. Not for `replace`. */
  keepFirst?: boolean;
  /** Deliver to this Kafka topic instead of to the consumer groups. The key defaults to `orderKey`, or else the id. */
  target?: string | { topic: string; key?: string | Uint8Array | null };
  /** 32 hex digits or a UUID. Sending a command again under the same id changes nothing. */
  commandId?: string;
}

/** A reminder of any kind. A payload is stored as JSON, unless it is bytes. */
export interface AnyReminderInput extends ReminderFields {
  kind?: string;
  payload?: unknown;
}

/** What `cancel` stops: an id, all under a tag, or all of a kind that was scheduled in a range (both ends included). */
export type CancelInput = string | { tag: string } | { kind: string; scheduledFrom: Instant; scheduledTo: Instant };
