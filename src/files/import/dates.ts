/** Reads the many ways in which files write a date, and refuses those that could mean two days. */

import { invalidInput } from '../../core/errors.js';
import { quote } from '../../core/input/bad-input.js';
import { clockMs } from '../../core/input/instant.js';

export type DateOrder = 'dmy' | 'mdy' | 'ymd';

/** A date and time as a clock on the wall shows it. */
export interface WallTime {
  /** What the epoch milliseconds would be if the clock were in UTC. */
  wallMs: number;
  /** Whatever follows the time: an offset, a zone's name, or nothing. */
  zone: string;
}

const MONTHS = 'january february march april may june july august september october november december'.split(' ');

const PLAIN_ISO =
  /^2\d{3}-(?:0[1-9]|1[0-2])-(?!00)\d\d[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{3})?(?:$|Z$|[+-][\d:]+$)/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+/i;
const NUMERIC_DATE = /^(\d{1,4})(?:[-/]|\. ?)(\d{1,2})(?:[-/]|\. ?)(\d{1,4})\.?/;
const COMPACT = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)/;
const DAY_FIRST = /^(\d{1,2})(?:st|nd|rd|th|\.)?[\s-]?([a-z]{3,9})\.?,?[\s-]?(\d{4}|\d\d\b)/i;
const MONTH_FIRST = /^([a-z]{3,9})\.?\s(\d{1,2})(?:st|nd|rd|th)?,?\s(\d{4})/i;
const TIME =
  /^(?:T|,?\s+(?:at\s+)?)(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?|(?=\s?[ap]\.?m))(?:\s?([ap])\.?m\b\.?)?\s*(.*)$/i;

type Ymd = [year: number, month: number, day: number];

/** Reads a date as databases, spreadsheets and people write it. A date alone means the start of that day. */
export function readWallTime(value: string, order: DateOrder | undefined): WallTime {
  return readPlainIso(value) ?? readAnyForm(value, order);
}

/** The form that large exports have, read several times faster. Null leaves the value, and its faults, to the rest. */
function readPlainIso(value: string): WallTime | null {
  if (!PLAIN_ISO.test(value)) return null;
  const pair = (at: number) => (value.charCodeAt(at) - 48) * 10 + value.charCodeAt(at + 1) - 48;
  const year = pair(0) * 100 + pair(2);
  const dayMs = Date.UTC(year, pair(5) - 1, pair(8));
  if (pair(8) > 28 && dayMs >= Date.UTC(year, pair(5), 1)) return null;
  const ms = value[19] === '.' ? pair(20) * 10 + value.charCodeAt(22) - 48 : 0;
  return { wallMs: dayMs + clockMs(pair(11), pair(14), pair(17)) + ms, zone: value.slice(value[19] === '.' ? 23 : 19) };
}

function readAnyForm(value: string, order: DateOrder | undefined): WallTime {
  const text = value.replace(WEEKDAY, '').replace(COMPACT, '$1-$2-$3T$4:$5:$6');
  const date = NUMERIC_DATE.exec(text) ?? DAY_FIRST.exec(text) ?? MONTH_FIRST.exec(text);
  const rest = text.slice(date?.[0].length);
  const time = rest === '' ? [] : TIME.exec(rest);
  if (!date || !time) throw refusal(value, 'is not a date and time. Write it as 2027-03-15T09:00:00Z.');

  const [year, month, day] = orderDate(value, date[1] ?? '', date[2] ?? '', date[3] ?? '', order);
  const dayMs = Date.UTC(year, month - 1, day);
  if (year < 1000 || month < 1 || month > 12 || day < 1 || dayMs >= Date.UTC(year, month, 1)) {
    throw refusal(value, `is not a day on the calendar. Correct it${order ? `, or --date-order ${order}` : ''}.`);
  }
  const [, hours = '0', minutes = '0', seconds = '0', fraction, half, zone = ''] = time;
  if (+hours > (half ? 12 : 23) || +minutes > 59 || +seconds > 59) {
    throw refusal(value, 'is not a time of day. Write one from 00:00:00 to 23:59:59.');
  }
  const hour = half ? (+hours % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : +hours;
  // Rounded up, because a reminder is never early.
  const ms = fraction ? Math.ceil(+fraction.padEnd(9, '0') / 1e6) : 0;
  return { wallMs: dayMs + clockMs(hour, +minutes, +seconds) + ms, zone };
}

function orderDate(value: string, first: string, second: string, third: string, order: DateOrder | undefined): Ymd {
  const [a, b, c] = [+first, +second, +third];
  if (Number.isNaN(a)) return [c, monthNamed(value, first), b];
  if (Number.isNaN(b)) {
    const month = monthNamed(value, second);
    if (third.length > 2) return [c, month, a];
    // Excel and Oracle write 15-Mar-27.
    return order === 'ymd' ? [2000 + a, month, c] : [2000 + c, month, a];
  }
  if (first.length > 2) return [a, b, c];
  if (third.length <= 2 && !order) {
    throw refusal(value, 'has no four-digit year. Give --date-order dmy, mdy or ymd.');
  }
  if (third.length <= 2 && order === 'ymd') return [2000 + a, b, c];
  const year = third.length <= 2 ? 2000 + c : c;
  if (order === 'dmy') return [year, b, a];
  if (order === 'mdy') return [year, a, b];
  if (a <= 12 && b <= 12 && a !== b) {
    throw refusal(value, 'could have the day or the month first. Give --date-order dmy or --date-order mdy.');
  }
  return a > 12 ? [year, b, a] : [year, a, b];
}

function monthNamed(value: string, name: string): number {
  const index = MONTHS.findIndex((month) => month.startsWith(name.toLowerCase()));
  if (index < 0) throw refusal(value, 'has no English month name. Write it as 2027-03-15T09:00:00Z.');
  return index + 1;
}

export function refusal(value: string, fault: string): Error {
  return invalidInput('dueAt', `dueAt ${quote(value)} ${fault}`);
}
