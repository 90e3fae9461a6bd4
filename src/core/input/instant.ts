/** Reads points in time, from a Date, epoch milliseconds or ISO 8601. */

import { checkTimeZone, offsetAt, startOfNextDay, wallToInstant } from '../calendar/time-zone.js';
import { badValue } from './bad-input.js';

/** The years 1000 to 9999, which Date, Postgres and four-digit ISO 8601 all read alike. */
export const MIN_INSTANT_MS = Date.UTC(1000, 0, 1);
export const MAX_INSTANT_MS = Date.UTC(10_000, 0, 1) - 1;

// As milliseconds this is 1973, and as seconds the year 5138.
const SMALLEST_EPOCH_MS = 1e11;
const MAX_CHARACTERS = 64;
const EPOCH = /^-?\d+(\.\d+)?$/;
const DATE = /^\d{4}-\d\d-\d\d$/;
const ISO =
  /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:(Z|UTC)|([+-])(\d\d)(?::?(\d\d)(?::(\d\d))?)?)?)?$/i;
const NOT_A_TIME = 'is not a time. Write ISO 8601 with an offset, such as 2027-03-15T09:00:00Z, or epoch milliseconds.';

/**
 * Epoch milliseconds of a Date, a number, a string of digits, or ISO 8601. Text with no offset needs `timeZone`:
 * a time that a clock change skips then moves forward by the gap, and a repeated one is the first.
 * A fraction of a millisecond rounds up, so that nothing is early.
 */
export function parseInstant(value: unknown, field: string, timeZone?: string): number {
  const ms = readInstant(value, field, timeZone);
  if (ms >= MIN_INSTANT_MS && ms <= MAX_INSTANT_MS) return ms;
  throw badValue(field, value, 'is outside the years 1000 to 9999. An epoch time must be in milliseconds.');
}

/** As `parseInstant`, for the end of a range. A date alone includes its day, in the checked zone or else in UTC. */
export function parseEnd(value: unknown, field: string, timeZone?: string): number {
  if (typeof value !== 'string' || !DATE.test(value.trim())) return parseInstant(value, field, timeZone);
  const zone = timeZone ?? 'UTC';
  return Math.min(startOfNextDay(zone, parseInstant(value, field, zone)) - 1, MAX_INSTANT_MS);
}

/** The wall time that `value` names in a checked zone. Text with no offset is taken as written, even in a gap. */
export function parseWallTime(value: unknown, field: string, timeZone: string): number {
  const ms = parseInstant(value, field, timeZone);
  if (typeof value === 'string' && !EPOCH.test(value.trim())) {
    const { wallMs, offsetMs } = readIso(value.trim(), field);
    if (offsetMs === null) return wallMs;
  }
  return ms + offsetAt(timeZone, ms);
}

function readInstant(value: unknown, field: string, timeZone: string | undefined): number {
  if (typeof value === 'number') return readEpoch(value, value, field);
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw badValue(field, value, 'is an Invalid Date. Check what it was made from.');
    return value.getTime();
  }
  if (typeof value !== 'string' || value.length > MAX_CHARACTERS) throw badValue(field, value, NOT_A_TIME);
  const text = value.trim();
  if (EPOCH.test(text)) return readEpoch(Number(text), value, field);
  const { wallMs, offsetMs } = readIso(text, field);
  if (offsetMs !== null) return wallMs - offsetMs;
  if (timeZone !== undefined) return wallToInstant(checkTimeZone(timeZone, 'timeZone'), wallMs);
  const example = text.length === 10 ? `${text}T00:00Z` : `${text}Z`;
  throw badValue(field, value, `has no offset. Add one, as in ${example}, or give a time zone.`);
}

function readEpoch(ms: number, value: unknown, field: string): number {
  if (!Number.isFinite(ms)) throw badValue(field, value, NOT_A_TIME);
  if (Math.abs(ms) < SMALLEST_EPOCH_MS) {
    throw badValue(field, value, 'looks like epoch seconds. Multiply it by 1000, or write ISO 8601 with an offset.');
  }
  return Math.ceil(ms);
}

function readIso(text: string, field: string): { wallMs: number; offsetMs: number | null } {
  const match = ISO.exec(text);
  if (!match) throw badValue(field, text, NOT_A_TIME);
  const part = (index: number) => Number(match[index] ?? 0);
  const [year, month, day] = [part(1), part(2), part(3)];
  if (year < 1000) throw badValue(field, text, 'is outside the years 1000 to 9999. Check the year.');
  const dateMs = Date.UTC(year, month - 1, day);
  if (month < 1 || month > 12 || day < 1 || dateMs >= Date.UTC(year, month, 1)) {
    throw badValue(field, text, 'is not a date on the calendar. Check the month and the day.');
  }
  if (part(4) > 23 || part(5) > 59 || part(6) > 59) {
    throw badValue(field, text, 'is not a time of day. Write one from 00:00:00 to 23:59:59.');
  }
  if (part(10) > 18 || part(11) > 59 || part(12) > 59) {
    throw badValue(field, text, 'has an impossible offset. Write one such as +09:00 or Z.');
  }
  const wallMs = dateMs + clockMs(part(4), part(5), part(6)) + fractionMs(match[7] ?? '');
  if (match[9] === undefined) return { wallMs, offsetMs: match[8] === undefined ? null : 0 };
  return { wallMs, offsetMs: (match[9] === '-' ? -1 : 1) * clockMs(part(10), part(11), part(12)) };
}

export function clockMs(hours: number, minutes: number, seconds: number): number {
  return ((hours * 60 + minutes) * 60 + seconds) * 1000;
}

function fractionMs(digits: string): number {
  return Number(digits.slice(0, 3).padEnd(3, '0')) + (/[1-9]/.test(digits.slice(3)) ? 1 : 0);
}
