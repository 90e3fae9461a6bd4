/**
 * When a series falls due. Each occurrence is worked out from the rule, never by adding to the one before, so month
 * ends and clock changes leave no drift. `anchorMs` is when the series was declared.
 */
import { DAY_MS } from './duration.js';
import { MAX_INSTANT_MS } from './instant.js';
import type { CalendarSchedule, Rule, Schedule } from './rule.js';
import { changeBetween, offsetAt } from './time-zone.js';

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
  const pattern = schedule.type === 'cron' ? schedule.cron : calendarPattern(schedule, rule.timeZone, anchorMs);
  // An offset's whole days keep the time on the wall clock. The rest is elapsed time.
  const elapsedMs = rule.offsetMs % DAY_MS;
  const ms = firstInstantFrom(pattern, rule.offsetMs - elapsedMs, rule.timeZone, fromMs - elapsedMs) + elapsedMs;
  if (!needsAnchor(schedule)) lastAnswers.set(schedule, { fromMs, ms });
  return ms;
}

function needsAnchor(schedule: WallSchedule): boolean {
  return (
    schedule.type === 'calendar' && (schedule.timeMs === null || (schedule.on === null && schedule.unit !== 'day'))
  );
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

function calendarPattern(schedule: CalendarSchedule, timeZone: string, anchorMs: number): WallPattern {
  const { unit } = schedule;
  const anchorWallMs = needsAnchor(schedule) ? anchorMs + offsetAt(timeZone, anchorMs) : 0;
  const timeMs = schedule.timeMs ?? timeOfDayMs(anchorWallMs);
  const on = schedule.on ?? dayWithin(unit, anchorWallMs);
  return {
    everyHour: false,
    firstFrom: (wallMs) => firstDayFrom(unit, on, Math.ceil((wallMs - timeMs) / DAY_MS)) * DAY_MS + timeMs,
  };
}

function firstDayFrom(unit: CalendarSchedule['unit'], on: number, day: number): number {
  if (unit === 'day') return day;
  if (unit === 'week') return day + ((on - dayWithin(unit, day * DAY_MS) + 7) % 7);
  const date = new Date(day * DAY_MS);
  const year = date.getUTCFullYear();
  const month = date.getUTCMonth() + (date.getUTCDate() > on ? 1 : 0);
  return Math.min(Date.UTC(year, month, on), Date.UTC(year, month + 1, 0)) / DAY_MS;
}

/** A wall time's weekday (0 is Sunday), or its day of the month. */
export function dayWithin(unit: CalendarSchedule['unit'], wallMs: number): number {
  if (unit === 'day') return 0;
  return unit === 'week' ? new Date(wallMs).getUTCDay() : new Date(wallMs).getUTCDate();
}

export function timeOfDayMs(wallMs: number): number {
  return wallMs - Math.floor(wallMs / DAY_MS) * DAY_MS;
}
