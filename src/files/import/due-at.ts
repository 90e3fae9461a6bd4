import { checkTimeZone, wallToInstant } from '../../core/calendar/time-zone.js';
import { badValue } from '../../core/input/bad-input.js';
import { clockMs, parseInstant } from '../../core/input/instant.js';
import { type DateOrder, readWallTime, refusal } from './dates.js';

const NUMBER = /^\d+(?:[.,]\d+)?$/;
const SERIAL = /^\d{5}(?:[.,]|$)/;
// An offset, perhaps with the bracketed zone name that Java, Temporal or JavaScript's Date print after it.
const OFFSET =
  /^(?:Z|UTC|GMT|(?:UTC|GMT)?\s?([+\-−])(\d\d?)(?::?([0-5]\d)(?::([0-5]\d))?)?)(?:\s?(?:\[.+\]|\(.+\)|UTC))?$/i;
const MIDNIGHT = /[T ](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)?\s?AM)\s*$/i;
const ENDS_AT_TIME = /(?:[T\s]\d\d?(?::\d\d){1,2}(?:[.,]\d+)?|T\d{6}|[ap]\.?m\.?)\s*$/i;
const ZONE_NAME = /^\[?([a-z]+\/[\w/+-]+)\]?$/i;

/** Whether a `dueAt` cell has a date, and no time of day but the midnight that a spreadsheet or a database adds. */
export function isDateAlone(cell: string): boolean {
  return !NUMBER.test(cell.trim()) && !/:|T\d|\d\s?[ap]\.?m\b/i.test(cell.replace(MIDNIGHT, ''));
}

/** Whether a `dueAt` cell means nothing without a zone. */
export function namesNoZone(cell: string): boolean {
  return isDateAlone(cell) || ENDS_AT_TIME.test(cell);
}

/** A `dueAt` cell with the time of day from a `dueTime` cell. */
export function withTimeOfDay(dueAt: string | undefined, dueTime: string): string {
  if (dueAt !== undefined && isDateAlone(dueAt)) return `${dueAt.replace(MIDNIGHT, '').trim()} ${dueTime.trim()}`;
  throw badValue(
    'dueTime',
    dueTime,
    'needs a dueAt that has a date alone. If it is no time of day, give --column NAME=data.',
  );
}

/** The epoch milliseconds of a `dueAt` cell. Whatever could mean two instants is refused, naming the flag to give. */
export function readDueAt(cell: string, timeZone: string | undefined, order: DateOrder | undefined): number {
  const value = cell.trim();
  if (NUMBER.test(value)) {
    if (!SERIAL.test(value)) return parseInstant(value, 'dueAt');
    throw refusal(
      value,
      "is a spreadsheet's serial number. Format the column as yyyy-mm-dd hh:mm:ss, and save it again.",
    );
  }
  const { wallMs, zone } = readWallTime(value, order);
  if (zone === 'Z') return wallMs;
  const offset = OFFSET.exec(zone);
  if (offset) {
    const [, sign, hours = '0', minutes = '0', seconds = '0'] = offset;
    if (+hours > 18) throw refusal(value, 'has an impossible offset. Write one such as +09:00 or Z.');
    return wallMs - (sign === '+' ? 1 : -1) * clockMs(+hours, +minutes, +seconds);
  }
  const name = zone === '' ? timeZone : ZONE_NAME.exec(zone)?.[1];
  if (name !== undefined) return wallToInstant(checkTimeZone(name, 'timeZone'), wallMs);
  if (zone === '')
    throw refusal(value, 'has no time zone. Give --time-zone, such as --time-zone Europe/Berlin or UTC.');
  throw refusal(value, 'does not end in an offset. Write one such as -05:00, or end at the time and give --time-zone.');
}
