/**
 * The rule of a series, such as "every month on day 31 at 09:00". Three parts follow: the rule and its stored form,
 * how a user's `repeat` is checked and becomes one, and when its occurrences fall due.
 */
import { BoundedMemo } from '../bounded-memo.js';
import { invalidInput } from '../errors.js';
import { badValue, checkChoice, checkFields, isRecord } from '../input/bad-input.js';
import { DAY_MS, formatExactDuration, MAX_DURATION_MS, parseDuration } from '../input/duration.js';
import type { Repeat, Weekday } from '../input/fields.js';
import { clockMs, MAX_INSTANT_MS, parseEnd, parseInstant, parseWallTime } from '../input/instant.js';
import type { Missed } from '../model.js';
import { type Cron, parseCron, refuseMisreadCron } from './cron.js';
import { CALENDAR_UNITS, type CalendarUnit, type DayWithin, dayWithin, firstDayFrom } from './days.js';
import { changeBetween, checkTimeZone, formatLocal, offsetAt, startOfNextDay } from './time-zone.js';

// A series' rule, and its stored form: the `Repeat` that states it, as JSON with defaults filled in, one spelling for
// each value, and fields in a fixed order. A spread adds `shiftMs`, last.

/** `on` and `timeMs` come from the anchor where null. */
export interface CalendarSchedule {
  readonly type: 'calendar';
  readonly unit: CalendarUnit;
  readonly interval: number;
  readonly on: DayWithin | null;
  readonly timeMs: number | null;
}

export type Schedule =
  | CalendarSchedule
  | { readonly type: 'period'; readonly periodMs: number }
  | { readonly type: 'cron'; readonly cron: Cron };

export interface Rule {
  readonly schedule: Schedule;
  readonly timeZone: string;
  readonly offsetMs: number;
  readonly startAt: number | null;
  readonly until: number | null;
  readonly count: number | null;
  readonly missed: Missed;
  /** This id's share of a spread, added to every occurrence. */
  readonly shiftMs: number;
}

const MAX_CHARACTERS = 2048;
const SHIFT_FIELD = ',"shiftMs":';

const parsed = new BoundedMemo<string, Rule>(8192);

/** The stored form of a `repeat` that a user gives. Equal rules give equal strings, whenever they are declared. */
export function toRule(repeat: unknown, options: { timeZone?: string; shiftMs?: number } = {}): string {
  if (isRecord(repeat)) refuseMisreadCron(repeat.cron, 'repeat.cron');
  return storedForm(readRepeat(repeat, options.timeZone), checkShift(options.shiftMs ?? 0));
}

export function storedForm(rule: Rule, shiftMs = rule.shiftMs): string {
  const json = JSON.stringify(toRepeat(rule));
  return shiftMs === 0 ? json : `${json.slice(0, -1)}${SHIFT_FIELD}${shiftMs}}`;
}

/**
 * Whether two stored rules keep the same rhythm, so that a series can change from one to the other and keep its place.
 * They may differ in `missed`. They may also end at the start and at the end of one day: a date as `until` used to be
 * stored as the first, and the program that gave it now declares the second.
 */
export function isSameRule(a: string, b: string): boolean {
  return a === b || rhythmOf(parseRule(a)) === rhythmOf(parseRule(b));
}

function rhythmOf(rule: Rule): string {
  const { until, timeZone } = rule;
  const startsDay = until !== null && startOfNextDay(timeZone, until - 1) === until;
  return storedForm({ ...rule, missed: 'all', until: startsDay ? startOfNextDay(timeZone, until) - 1 : until });
}

/** Reads and checks a stored rule. */
export function parseRule(json: string): Rule {
  if (typeof json !== 'string' || json.length > MAX_CHARACTERS) {
    throw badValue('repeat', json, `is not a rule. Give JSON of at most ${MAX_CHARACTERS} characters.`);
  }
  // A spread gives each id its own shift. Cutting it off first lets them all share one entry in the memo.
  const at = json.lastIndexOf(SHIFT_FIELD);
  const tail = at < 0 ? '' : json.slice(at + SHIFT_FIELD.length);
  if (!/^[1-9]\d*\}$/.test(tail)) return readRule(json);
  return { ...readRule(`${json.slice(0, at)}}`), shiftMs: checkShift(Number(tail.slice(0, -1))) };
}

function readRule(json: string): Rule {
  const known = parsed.get(json);
  if (known) return known;
  let stored: unknown;
  try {
    stored = JSON.parse(json);
  } catch {
    stored = undefined;
  }
  if (!isRecord(stored)) throw badValue('repeat', json, 'is not a JSON object. Write one such as {"every":"5m"}.');
  const { shiftMs = 0, ...repeat } = stored;
  return parsed.keep(json, { ...readRepeat(repeat, undefined), shiftMs: checkShift(shiftMs) });
}

function checkShift(ms: unknown): number {
  if (typeof ms === 'number' && Number.isInteger(ms) && ms >= 0 && ms <= MAX_DURATION_MS) return ms;
  throw badValue('repeat.shiftMs', ms, 'is out of range. Give whole milliseconds, from 0 to 100 years.');
}

/** A `repeat` that states this rule, less its shift. */
export function toRepeat(rule: Rule): Repeat {
  const { schedule } = rule;
  const repeat: Repeat = {};
  if (schedule.type === 'cron') repeat.cron = schedule.cron.text;
  else if (schedule.type === 'period') repeat.every = formatExactDuration(schedule.periodMs);
  else {
    repeat.every = schedule.unit;
    if (schedule.interval > 1) repeat.interval = schedule.interval;
    if (schedule.on !== null) repeat.on = formatOn(schedule.unit, schedule.on);
    if (schedule.timeMs !== null) repeat.time = formatTime(schedule.timeMs);
  }
  if (rule.offsetMs !== 0) repeat.offset = formatExactDuration(rule.offsetMs);
  repeat.timeZone = rule.timeZone;
  if (rule.startAt !== null) repeat.startAt = new Date(rule.startAt).toISOString();
  if (rule.until !== null) repeat.until = new Date(rule.until).toISOString();
  if (rule.count !== null) repeat.count = rule.count;
  repeat.missed = rule.missed;
  return repeat;
}

function formatOn(unit: CalendarUnit, { day, month }: DayWithin): Repeat['on'] {
  if (unit === 'year') return new Date(Date.UTC(LEAP_YEAR, month, day)).toISOString().slice(5, 10) as Repeat['on'];
  return unit === 'week' ? WEEKDAYS[day] : day;
}

function formatTime(timeMs: number): string {
  const end = timeMs % 60_000 === 0 ? 16 : timeMs % 1000 === 0 ? 19 : 23;
  return new Date(timeMs).toISOString().slice(11, end);
}

/** The rule in words: `every month on day 31 at 09:00 (Asia/Seoul), 1d later, 12 times`. */
export function describeRule(rule: Rule): string {
  const { every, interval, on, time, cron } = toRepeat(rule);
  let when = cron === undefined ? `every ${interval ? `${interval} ${every}s` : every}` : `cron ${cron}`;
  if (typeof on === 'number') when += ` on day ${on}`;
  else if (on !== undefined)
    when += ` on ${every === 'year' ? dayAndMonth(on) : on.charAt(0).toUpperCase() + on.slice(1)}`;
  if (time !== undefined) when += ` at ${time}`;
  const parts = [rule.schedule.type === 'period' ? when : `${when} (${rule.timeZone})`];
  if (rule.schedule.type === 'cron') parts[0] += `: ${rule.schedule.cron.words()}`;
  if (rule.offsetMs !== 0) {
    parts.push(`${formatExactDuration(Math.abs(rule.offsetMs))} ${rule.offsetMs < 0 ? 'earlier' : 'later'}`);
  }
  if (rule.shiftMs !== 0) parts.push(`spread by ${formatExactDuration(rule.shiftMs)}`);
  if (rule.startAt !== null) parts.push(`from ${formatLocal(rule.startAt, rule.timeZone)}`);
  if (rule.until !== null) parts.push(`until ${formatLocal(rule.until, rule.timeZone)}`);
  if (rule.count !== null) parts.push(rule.count === 1 ? 'once' : `${rule.count} times`);
  if (rule.missed !== defaultMissed(rule.schedule, rule.count)) parts.push(MISSED_WORDS[rule.missed]);
  return parts.join(', ');
}

const MISSED_WORDS: Readonly<Record<Missed, string>> = {
  skip: 'skipping missed runs',
  latest: 'delivering only the latest missed run',
  all: 'delivering all missed runs',
};

function dayAndMonth(on: string): string {
  return new Date(`${LEAP_YEAR}-${on}`).toLocaleDateString('en-GB', { day: 'numeric', month: 'long', timeZone: 'UTC' });
}

// Checks a `repeat` and turns it into a rule.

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
const MAX_INTERVAL = 1000;
const LEAP_YEAR = 2000;
const MISSED: readonly Missed[] = ['skip', 'latest', 'all'];
const FIELDS = new Set([
  'every',
  'interval',
  'on',
  'time',
  'offset',
  'cron',
  'timeZone',
  'startAt',
  'until',
  'count',
  'missed',
]);
const TIME = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{3}))?)?$/;

/** The rule that `repeat` states, with no shift. `outerZone` serves if it names no zone of its own. */
function readRepeat(repeat: unknown, outerZone: string | undefined): Rule {
  if (!isRecord(repeat)) {
    throw badValue('repeat', repeat, "is not an object. Write { every: '5m' } or { cron: '0 9 * * *' }.");
  }
  checkFields(repeat, FIELDS, 'repeat.');
  let givenZone: string | undefined;
  if (repeat.timeZone !== undefined) givenZone = checkTimeZone(repeat.timeZone, 'repeat.timeZone');
  else if (outerZone !== undefined) givenZone = checkTimeZone(outerZone, 'timeZone');
  const timeZone = givenZone ?? 'UTC';
  const startAt = repeat.startAt === undefined ? null : parseInstant(repeat.startAt, 'repeat.startAt', givenZone);
  const schedule = readSchedule(repeat, timeZone);
  const count = repeat.count === undefined ? null : readWhole(repeat.count, 'repeat.count', MAX_COUNT);
  const { missed = defaultMissed(schedule, count) } = repeat;
  const rule: Rule = {
    startAt,
    until: repeat.until === undefined ? null : parseEnd(repeat.until, 'repeat.until', givenZone),
    schedule,
    timeZone,
    offsetMs: repeat.offset === undefined ? 0 : readOffset(repeat.offset),
    count,
    missed: checkChoice(missed, 'repeat.missed', MISSED),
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

/** Instalments and daily, weekly or monthly work are each owed. Of a frequent poll, only the newest is of any use. */
function defaultMissed(schedule: Schedule, count: number | null): Missed {
  const isFrequent =
    schedule.type === 'period' ? schedule.periodMs < DAY_MS : schedule.type === 'cron' && schedule.cron.timesADay > 1;
  return isFrequent && count === null ? 'latest' : 'all';
}

function readSchedule(repeat: Record<string, unknown>, timeZone: string): Schedule {
  const { every, cron } = repeat;
  if ((every === undefined) === (cron === undefined)) {
    throw invalidInput(
      'repeat',
      `repeat has ${every === undefined ? 'neither every nor' : 'both every and'} cron. Give one.`,
    );
  }
  const unit = CALENDAR_UNITS.find((each) => each === every);
  if (unit) return readCalendar(unit, repeat, timeZone);
  const schedule: Schedule =
    cron === undefined
      ? { type: 'period', periodMs: readPeriod(every) }
      : { type: 'cron', cron: parseCron(cron, 'repeat.cron') };
  for (const name of cron === undefined ? ['interval', 'on', 'time', 'offset'] : ['interval', 'on', 'time']) {
    if (repeat[name] === undefined) continue;
    const beside = cron === undefined ? 'a fixed period' : 'cron';
    throw badValue(
      `repeat.${name}`,
      repeat[name],
      `does not go with ${beside}. Repeat every day, week, month or year.`,
    );
  }
  return schedule;
}

function readPeriod(every: unknown): number {
  if (typeof every === 'string' && !/\d/.test(every)) {
    throw badValue('repeat.every', every, 'is not a period. Write day, week, month, year, or a duration such as 1h.');
  }
  const periodMs = parseDuration(every, 'repeat.every');
  if (periodMs < MIN_PERIOD_MS)
    throw badValue('repeat.every', every, `is too short. Write ${MIN_PERIOD_MS}ms or more.`);
  return periodMs;
}

function readCalendar(unit: CalendarUnit, repeat: Record<string, unknown>, timeZone: string): Schedule {
  const interval = repeat.interval === undefined ? 1 : readWhole(repeat.interval, 'repeat.interval', MAX_INTERVAL);
  let on = repeat.on === undefined ? null : readOn(unit, repeat.on);
  let timeMs = repeat.time === undefined ? null : readTime(repeat.time);
  if (repeat.startAt !== undefined) {
    const wallMs = parseWallTime(repeat.startAt, 'repeat.startAt', timeZone);
    if (unit !== 'day') on ??= dayWithin(unit, wallMs);
    timeMs ??= timeOfDayMs(wallMs);
  }
  return { type: 'calendar', unit, interval, on, timeMs };
}

function readOn(unit: CalendarUnit, on: unknown): DayWithin {
  if (unit === 'day') throw badValue('repeat.on', on, 'does not go with every day. Repeat every week, month or year.');
  if (unit === 'month') return { day: readWhole(on, 'repeat.on', 31), month: 0 };
  if (unit === 'week') {
    const name = checkChoice(typeof on === 'string' ? on.toLowerCase() : on, 'repeat.on', WEEKDAYS);
    return { day: WEEKDAYS.indexOf(name), month: 0 };
  }
  const [, month, day] = (typeof on === 'string' && /^(\d\d)-(\d\d)$/.exec(on)) || [];
  const date = dayWithin(unit, Date.UTC(LEAP_YEAR, Number(month) - 1, Number(day)));
  if (date.month + 1 === Number(month)) return date;
  throw badValue('repeat.on', on, 'is not a day of the year. Write the month and then the day, such as 03-15.');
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

// When a series falls due. Each occurrence is worked out from the rule, never by adding to the one before, so month
// ends and clock changes leave no drift. `anchorMs` is when the series was declared.

/** An occurrence. `index` counts from 0, at the first that is not before the anchor. */
export interface Cursor {
  dueAt: number;
  index: number;
}

/** Wall times, with no regard to zones. */
interface WallPattern {
  readonly everyHour: boolean;
  firstFrom(wallMs: number): number;
}

type WallSchedule = Exclude<Schedule, { type: 'period' }>;

const MAX_CATCH_UP_STEPS = 10_000;
// No clock change is larger than a day, so none this far from a time has any bearing on it.
const CHANGE_REACH_MS = 2 * DAY_MS;

// Rules share a schedule object only if they differ in nothing but their shift. Such series fall due together and
// ask the same question, so one search serves them all.
const lastAnswers = new WeakMap<WallSchedule, { fromMs: number; ms: number }>();

/** The first occurrence that is not before the anchor, or null if the series ended before it. */
export function firstOccurrence(rule: Rule, anchorMs: number): Cursor | null {
  const { schedule } = rule;
  // A rule that takes its time from the anchor begins one period later, not at the moment it is declared.
  const timedByAnchor = schedule.type === 'calendar' && schedule.timeMs === null;
  const fromMs = timedByAnchor ? anchorMs + 1 : anchorMs - rule.shiftMs;
  return occurrenceFrom(rule, anchorMs, Math.max(fromMs, rule.startAt ?? fromMs), 0);
}

/** The occurrence after `cursor`, always strictly later, or null past `until` or `count`. */
export function nextOccurrence(rule: Rule, anchorMs: number, cursor: Cursor): Cursor | null {
  if (rule.count !== null && cursor.index + 1 >= rule.count) return null;
  return occurrenceFrom(rule, anchorMs, cursor.dueAt - rule.shiftMs + 1, cursor.index + 1);
}

/**
 * The last occurrence at or before `nowMs`, or `cursor` itself if none follows it by then.
 * The work is bounded: after a long outage a calendar or cron rule may stop short, so call again until it stays put.
 */
export function latestOccurrence(rule: Rule, anchorMs: number, cursor: Cursor, nowMs: number): Cursor {
  const { schedule } = rule;
  if (schedule.type === 'period') {
    const endMs = Math.min(nowMs, (rule.until ?? MAX_INSTANT_MS) + rule.shiftMs);
    const left = (rule.count ?? Infinity) - 1 - cursor.index;
    const steps = Math.min(Math.floor((endMs - cursor.dueAt) / schedule.periodMs), left);
    return steps > 0 ? { dueAt: cursor.dueAt + steps * schedule.periodMs, index: cursor.index + steps } : cursor;
  }
  let latest = cursor;
  for (let step = 0; step < MAX_CATCH_UP_STEPS; step++) {
    const next = nextOccurrence(rule, anchorMs, latest);
    if (next === null || next.dueAt > nowMs) break;
    latest = next;
  }
  return latest;
}

// `fromMs` and `until` apply before the shift, so that a spread changes when each id fires and never how often.
function occurrenceFrom(rule: Rule, anchorMs: number, fromMs: number, index: number): Cursor | null {
  const { schedule } = rule;
  let ms: number;
  if (schedule.type === 'period') {
    const originMs = rule.startAt ?? anchorMs + schedule.periodMs;
    ms = originMs + Math.max(0, Math.ceil((fromMs - originMs) / schedule.periodMs)) * schedule.periodMs;
  } else {
    ms = wallClockFrom(rule, schedule, anchorMs, fromMs);
  }
  return ms > (rule.until ?? MAX_INSTANT_MS) ? null : { dueAt: ms + rule.shiftMs, index };
}

function wallClockFrom(rule: Rule, schedule: WallSchedule, anchorMs: number, fromMs: number): number {
  const last = lastAnswers.get(schedule);
  if (last && last.fromMs <= fromMs && fromMs <= last.ms) return last.ms;
  const pattern = schedule.type === 'cron' ? schedule.cron : calendarPattern(schedule, rule, anchorMs);
  // An offset's whole days keep the time on the wall clock. The rest is elapsed time.
  const elapsedMs = rule.offsetMs % DAY_MS;
  const ms = firstInstantFrom(pattern, rule.offsetMs - elapsedMs, rule.timeZone, fromMs - elapsedMs) + elapsedMs;
  if (!needsAnchor(schedule, rule)) lastAnswers.set(schedule, { fromMs, ms });
  return ms;
}

function needsAnchor(schedule: WallSchedule, { startAt }: Rule): boolean {
  if (schedule.type === 'cron' || startAt !== null) return false;
  return schedule.interval > 1 || schedule.timeMs === null || (schedule.on === null && schedule.unit !== 'day');
}

/** The first instant from `startMs` at which the zone's clocks match the pattern, moved by `daysMs`. */
function firstInstantFrom(pattern: WallPattern, daysMs: number, timeZone: string, startMs: number): number {
  const matchFrom = (ms: number, offsetMs: number) => pattern.firstFrom(ms + offsetMs - daysMs) + daysMs - offsetMs;
  let fromMs = startMs;
  while (fromMs <= MAX_INSTANT_MS) {
    const offsetMs = offsetAt(timeZone, fromMs);
    let matchMs = matchFrom(fromMs, offsetMs);
    const recent = changeBetween(timeZone, fromMs - DAY_MS, fromMs);
    const settledMs = recent ? recent.at + Math.abs(offsetMs - recent.beforeMs) : fromMs;
    if (recent && fromMs < settledMs) {
      if (offsetMs > recent.beforeMs) {
        // Skipped times move forward by the gap, which is where the old offset puts them.
        const skippedMs = matchFrom(fromMs, recent.beforeMs);
        if (skippedMs < settledMs) matchMs = Math.min(matchMs, skippedMs);
      } else if (!pattern.everyHour) {
        // Repeated times had their turn before the change.
        matchMs = matchFrom(settledMs, offsetMs);
      }
    }
    const reachMs = fromMs + CHANGE_REACH_MS;
    const coming = changeBetween(timeZone, fromMs, Math.min(matchMs, reachMs));
    if (!coming && matchMs <= reachMs) return matchMs;
    fromMs = coming ? coming.at : Math.max(reachMs, matchMs - CHANGE_REACH_MS);
  }
  return Infinity;
}

function calendarPattern(schedule: CalendarSchedule, { timeZone, startAt }: Rule, anchorMs: number): WallPattern {
  const originMs = startAt ?? anchorMs;
  const originWallMs = originMs + offsetAt(timeZone, originMs);
  const originDay = Math.floor(originWallMs / DAY_MS);
  const timeMs = schedule.timeMs ?? timeOfDayMs(originWallMs);
  const on = schedule.on ?? dayWithin(schedule.unit, originWallMs);
  return {
    everyHour: false,
    firstFrom: (wallMs) =>
      firstDayFrom(schedule, on, originDay, Math.ceil((wallMs - timeMs) / DAY_MS)) * DAY_MS + timeMs,
  };
}

function timeOfDayMs(wallMs: number): number {
  return wallMs - Math.floor(wallMs / DAY_MS) * DAY_MS;
}
