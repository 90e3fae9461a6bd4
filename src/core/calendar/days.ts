/** The days on which a calendar rule falls. A day is counted from 1970-01-01, on a wall clock that knows no zones. */
import { DAY_MS } from '../input/duration.js';

export const CALENDAR_UNITS = ['day', 'week', 'month', 'year'] as const;
export type CalendarUnit = (typeof CALENDAR_UNITS)[number];

/** Which day of its unit: the weekday (0 is Sunday), or the day of the month. A year's has a month too (0 is January). */
export interface DayWithin {
  readonly day: number;
  readonly month: number;
}

export function dayWithin(unit: CalendarUnit, wallMs: number): DayWithin {
  const date = new Date(wallMs);
  return { day: unit === 'week' ? date.getUTCDay() : date.getUTCDate(), month: date.getUTCMonth() };
}

/**
 * The first day from `fromDay` that is `on` in every `interval`th unit. The units are counted from the first such day
 * that is not before `originDay`. A month that is too short gives its last day.
 */
export function firstDayFrom(
  { unit, interval }: { unit: CalendarUnit; interval: number },
  on: DayWithin,
  originDay: number,
  fromDay: number,
): number {
  const stepUp = (origin: number, step: number, from: number) => origin + Math.ceil((from - origin) / step) * step;
  if (unit === 'day') return stepUp(originDay, interval, fromDay);
  // Day 3 was a Sunday.
  if (unit === 'week') return stepUp(stepUp(3 + on.day, 7, originDay), 7 * interval, fromDay);
  const months = unit === 'year' ? 12 : 1;
  const originMonth = stepUp(on.month, months, firstMonthFrom(originDay, on));
  const month = stepUp(originMonth, months * interval, firstMonthFrom(fromDay, on));
  return Math.min(Date.UTC(1970, month, on.day), Date.UTC(1970, month + 1, 0)) / DAY_MS;
}

/** The first month, counted from January 1970, whose day `on` is not before `day`. */
function firstMonthFrom(day: number, on: DayWithin): number {
  const date = new Date(day * DAY_MS);
  return (date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth() + (date.getUTCDate() > on.day ? 1 : 0);
}
