/**
 * A series' rule, and its stored form: the `Repeat` that states it, as JSON with defaults filled in, one spelling for
 * each value, and fields in a fixed order. A spread adds `shiftMs`, last.
 */
import { BoundedMemo } from './bounded-memo.js';
import { badValue, isRecord } from './complaints.js';
import type { Cron } from './cron.js';
import { formatExactDuration, MAX_DURATION_MS } from './duration.js';
import type { Repeat } from './inputs.js';
import type { Missed } from './model.js';
import { readRepeat, WEEKDAYS } from './repeat.js';
import { formatLocal } from './time-zone.js';

/** `on` (a weekday, with 0 for Sunday, or a day of the month) and `timeMs` come from the anchor where null. */
export interface CalendarSchedule {
  readonly type: 'calendar';
  readonly unit: 'day' | 'week' | 'month';
  readonly on: number | null;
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

/** The stored form of `repeat`. Equal rules give equal strings, whenever they are declared. */
export function toRule(repeat: unknown, options: { timeZone?: string; shiftMs?: number } = {}): string {
  const json = JSON.stringify(toRepeat(readRepeat(repeat, options.timeZone)));
  const shiftMs = checkShift(options.shiftMs ?? 0);
  return shiftMs === 0 ? json : `${json.slice(0, -1)}${SHIFT_FIELD}${shiftMs}}`;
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
    if (schedule.on !== null) repeat.on = schedule.unit === 'week' ? WEEKDAYS[schedule.on] : schedule.on;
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

function formatTime(timeMs: number): string {
  const end = timeMs % 60_000 === 0 ? 16 : timeMs % 1000 === 0 ? 19 : 23;
  return new Date(timeMs).toISOString().slice(11, end);
}

/** The rule in words: `every month on day 31 at 09:00 (Asia/Seoul), 1d later, 12 times`. */
export function describeRule(rule: Rule): string {
  const { every, on, time, cron } = toRepeat(rule);
  let when = cron === undefined ? `every ${every}` : `cron ${cron}`;
  if (typeof on === 'number') when += ` on day ${on}`;
  else if (on !== undefined) when += ` on ${on.charAt(0).toUpperCase()}${on.slice(1)}`;
  if (time !== undefined) when += ` at ${time}`;
  const parts = [rule.schedule.type === 'period' ? when : `${when} (${rule.timeZone})`];
  if (rule.offsetMs !== 0) {
    parts.push(`${formatExactDuration(Math.abs(rule.offsetMs))} ${rule.offsetMs < 0 ? 'earlier' : 'later'}`);
  }
  if (rule.shiftMs !== 0) parts.push(`spread by ${formatExactDuration(rule.shiftMs)}`);
  if (rule.startAt !== null) parts.push(`from ${formatLocal(rule.startAt, rule.timeZone)}`);
  if (rule.until !== null) parts.push(`until ${formatLocal(rule.until, rule.timeZone)}`);
  if (rule.count !== null) parts.push(rule.count === 1 ? 'once' : `${rule.count} times`);
  if (rule.missed !== 'latest') parts.push(`${rule.missed === 'all' ? 'delivering all' : 'skipping'} missed runs`);
  return parts.join(', ');
}
