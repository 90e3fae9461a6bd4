/** Checks a `repeat` and turns it into a rule. */
import { badValue, checkChoice, checkFields, isRecord } from './complaints.js';
import { parseCron } from './cron.js';
import { DAY_MS, parseDuration } from './duration.js';
import { invalidInput } from './errors.js';
import type { Weekday } from './inputs.js';
import { clockMs, parseInstant, parseWallTime } from './instant.js';
import type { Missed } from './model.js';
import { dayWithin, firstOccurrence, timeOfDayMs } from './recurrence.js';
import type { CalendarSchedule, Rule, Schedule } from './rule.js';
import { checkTimeZone } from './time-zone.js';

export const WEEKDAYS: readonly Weekday[] = [
  'sunday',
  'monday',
  'tuesday',
  'wednesday',
  'thursday',
  'friday',
  'saturday',
];

const MIN_PERIOD_MS = 100;
const MAX_OFFSET_MS = 366 * DAY_MS;
// A cursor's index must fit a 32-bit integer wherever a count ends the series.
const MAX_COUNT = 2 ** 31 - 1;
const MISSED: readonly Missed[] = ['skip', 'latest', 'all'];
const FIELDS = new Set(['every', 'on', 'time', 'offset', 'cron', 'timeZone', 'startAt', 'until', 'count', 'missed']);
const TIME = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{3}))?)?$/;

/** The rule that `repeat` states, with no shift. `outerZone` serves if it names no zone of its own. */
export function readRepeat(repeat: unknown, outerZone: string | undefined): Rule {
  if (!isRecord(repeat)) {
    throw badValue('repeat', repeat, "is not an object. Write { every: '5m' } or { cron: '0 9 * * *' }.");
  }
  checkFields(repeat, FIELDS, 'repeat.');
  let givenZone: string | undefined;
  if (repeat.timeZone !== undefined) givenZone = checkTimeZone(repeat.timeZone, 'repeat.timeZone');
  else if (outerZone !== undefined) givenZone = checkTimeZone(outerZone, 'timeZone');
  const timeZone = givenZone ?? 'UTC';
  const rule: Rule = {
    startAt: repeat.startAt === undefined ? null : parseInstant(repeat.startAt, 'repeat.startAt', givenZone),
    until: repeat.until === undefined ? null : parseInstant(repeat.until, 'repeat.until', givenZone),
    schedule: readSchedule(repeat, timeZone),
    timeZone,
    offsetMs: repeat.offset === undefined ? 0 : readOffset(repeat.offset),
    count: repeat.count === undefined ? null : readWhole(repeat.count, 'repeat.count', MAX_COUNT),
    missed: repeat.missed === undefined ? 'latest' : checkChoice(repeat.missed, 'repeat.missed', MISSED),
    shiftMs: 0,
  };
  if (rule.startAt !== null && rule.until !== null && firstOccurrence(rule, rule.startAt) === null) {
    throw badValue(
      'repeat.until',
      repeat.until,
      'is before the first occurrence, so it never fires. Give a later end.',
    );
  }
  return rule;
}

function readSchedule(repeat: Record<string, unknown>, timeZone: string): Schedule {
  const { every, cron } = repeat;
  if ((every === undefined) === (cron === undefined)) {
    throw invalidInput(
      'repeat',
      `repeat has ${every === undefined ? 'neither every nor' : 'both every and'} cron. Give one.`,
    );
  }
  if (every === 'day' || every === 'week' || every === 'month') return readCalendar(every, repeat, timeZone);
  const schedule: Schedule =
    cron === undefined
      ? { type: 'period', periodMs: readPeriod(every) }
      : { type: 'cron', cron: parseCron(cron, 'repeat.cron') };
  for (const name of cron === undefined ? ['on', 'time', 'offset'] : ['on', 'time']) {
    if (repeat[name] === undefined) continue;
    const beside = cron === undefined ? 'a fixed period' : 'cron';
    throw badValue(`repeat.${name}`, repeat[name], `does not go with ${beside}. Repeat every day, week or month.`);
  }
  return schedule;
}

function readPeriod(every: unknown): number {
  if (typeof every === 'string' && !/\d/.test(every)) {
    throw badValue('repeat.every', every, 'is not a period. Write day, week, month, or a duration such as 1h.');
  }
  const periodMs = parseDuration(every, 'repeat.every');
  if (periodMs < MIN_PERIOD_MS)
    throw badValue('repeat.every', every, `is too short. Write ${MIN_PERIOD_MS}ms or more.`);
  return periodMs;
}

function readCalendar(unit: CalendarSchedule['unit'], repeat: Record<string, unknown>, timeZone: string): Schedule {
  let on = repeat.on === undefined ? null : readOn(unit, repeat.on);
  let timeMs = repeat.time === undefined ? null : readTime(repeat.time);
  if (repeat.startAt !== undefined) {
    const wallMs = parseWallTime(repeat.startAt, 'repeat.startAt', timeZone);
    if (unit !== 'day') on ??= dayWithin(unit, wallMs);
    timeMs ??= timeOfDayMs(wallMs);
  }
  return { type: 'calendar', unit, on, timeMs };
}

function readOn(unit: CalendarSchedule['unit'], on: unknown): number {
  if (unit === 'day') throw badValue('repeat.on', on, 'does not go with every day. Repeat every week or month.');
  if (unit === 'month') return readWhole(on, 'repeat.on', 31);
  return WEEKDAYS.indexOf(checkChoice(typeof on === 'string' ? on.toLowerCase() : on, 'repeat.on', WEEKDAYS));
}

function readTime(time: unknown): number {
  const match = typeof time === 'string' ? TIME.exec(time) : null;
  if (!match)
    throw badValue('repeat.time', time, 'is not a time of day. Write HH:MM or HH:MM:SS, from 00:00 to 23:59:59.');
  return clockMs(Number(match[1]), Number(match[2]), Number(match[3] ?? 0)) + Number(match[4] ?? 0);
}

function readOffset(offset: unknown): number {
  const sign = typeof offset === 'string' && /^[+-][\dP]/.test(offset) ? offset[0] : undefined;
  const ms = parseDuration(sign ? String(offset).slice(1) : offset, 'repeat.offset');
  if (ms > MAX_OFFSET_MS) throw badValue('repeat.offset', offset, 'is too large. Write at most 366d, either way.');
  return sign === '-' ? 0 - ms : ms;
}

function readWhole(value: unknown, field: string, max: number): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= max) return value;
  throw badValue(field, value, `is out of range or not a number. Give a whole number from 1 to ${max}.`);
}
