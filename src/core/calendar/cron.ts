/**
 * Cron on a wall clock. cron-parser reads the expression; the search is here and knows nothing of zones, so that
 * cron and calendar rules share one treatment of clock changes, in rule.ts.
 */
import type { CronFieldCollection } from 'cron-parser';
import lazy from '#lazy';
import { BoundedMemo } from '../bounded-memo.js';
import { messageOf } from '../errors.js';
import { badValue, printable } from '../input/bad-input.js';
import { DAY_MS } from '../input/duration.js';
import { clockMs } from '../input/instant.js';
import { misreadingOf, respell } from './cron-dialects.js';
import { cronWords } from './cron-words.js';

export interface Cron {
  /** The expression with single spaces, in capitals unless it is a name such as `@daily`. */
  readonly text: string;
  /** Names all 24 hours, and so runs through both passes of a repeated hour. */
  readonly everyHour: boolean;
  /** How often it fires on a day that matches. */
  readonly timesADay: number;
  /** The first matching wall time at or after `wallMs`. */
  firstFrom(wallMs: number): number;
  /** When it fires, such as `at 09:30, Monday through Friday`. */
  words(): string;
}

const MAX_CHARACTERS = 512;
// The rarest day that cron can name, such as a fifth Monday in February, comes within 40 years.
const SEARCH_DAYS = 41 * 366;
const NEVER_FIRES = 'never fires: no such day is in those months. For the last day of a month, write L.';
const EXAMPLE = 'Write five fields, such as "30 9 * * MON-FRI", or six with seconds first.';

const parsed = new BoundedMemo<string, Cron>(4096);

/** Refuses what cron-parser does, and also too few fields, the random `H`, and an expression that never matches. */
export function parseCron(expression: unknown, field: string): Cron {
  if (typeof expression !== 'string' || expression.length > MAX_CHARACTERS) {
    throw badValue(field, expression, `is not a cron expression of at most ${MAX_CHARACTERS} characters. ${EXAMPLE}`);
  }
  return parsed.get(expression) ?? parsed.keep(expression, readCron(expression, field));
}

/** For a new rule: refuses an expression that would not do what its author meant. */
export function refuseMisreadCron(expression: unknown, field: string): void {
  if (typeof expression !== 'string' || expression.length > MAX_CHARACTERS) return;
  const misreading = misreadingOf(expression);
  if (misreading) throw badValue(field, expression, `${misreading.cause}. ${misreading.wayOut}`);
}

function readCron(expression: string, field: string): Cron {
  const words = expression.trim().toUpperCase().split(/\s+/);
  const named = words.length === 1 && expression.includes('@');
  if (!named && words.length !== 5 && words.length !== 6) {
    throw badValue(field, expression, `has the wrong number of fields. ${EXAMPLE}`);
  }
  const text = named ? words.join('').toLowerCase().replace('@midnight', '@daily') : respell(words).join(' ');
  if (/(?<!T)H|H(?!U)/.test(text)) throw badValue(field, expression, 'uses H. Give a fixed time and a spread instead.');
  let fields: CronFieldCollection;
  try {
    fields = lazy.cronParser().CronExpressionParser.parse(text).fields;
  } catch (error) {
    if (/explicit day of month/.test(messageOf(error))) throw badValue(field, expression, NEVER_FIRES);
    throw badValue(field, expression, `is not valid (${printable(messageOf(error), 120)}). ${EXAMPLE}`);
  }
  const cron = compile(text, fields);
  if (cron.firstFrom(0) === Infinity) throw badValue(field, expression, NEVER_FIRES);
  return cron;
}

function compile(text: string, fields: CronFieldCollection): Cron {
  const hours: readonly number[] = fields.hour.values;
  const minutes: readonly number[] = fields.minute.values;
  const seconds: readonly number[] = fields.second.values;
  const months: readonly number[] = fields.month.values;
  const matchesDay = dayMatcher(fields);
  // The search for one occurrence asks several times in the same stretch between two matches.
  let askedMs = Infinity;
  let foundMs = -Infinity;

  function firstTimeFrom(timeMs: number): number | undefined {
    for (const hour of hours) {
      if (clockMs(hour, 59, 59) < timeMs) continue;
      for (const minute of minutes) {
        if (clockMs(hour, minute, 59) < timeMs) continue;
        for (const second of seconds) if (clockMs(hour, minute, second) >= timeMs) return clockMs(hour, minute, second);
      }
    }
    return undefined;
  }

  function search(wallMs: number): number {
    const firstDay = Math.floor(wallMs / DAY_MS);
    for (let day = firstDay; day < firstDay + SEARCH_DAYS; day++) {
      const date = new Date(day * DAY_MS);
      const daysLeft = Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1, 0) / DAY_MS - day;
      if (!months.includes(date.getUTCMonth() + 1)) day += daysLeft;
      else if (matchesDay(date.getUTCDate(), date.getUTCDay(), daysLeft)) {
        const timeMs = firstTimeFrom(wallMs - day * DAY_MS);
        if (timeMs !== undefined) return day * DAY_MS + timeMs;
      }
    }
    return Infinity;
  }

  return {
    text,
    everyHour: hours.length === 24,
    timesADay: hours.length * minutes.length * seconds.length,
    words: () => cronWords(text, fields),
    firstFrom(wallMs) {
      if (wallMs < askedMs || wallMs > foundMs) {
        askedMs = wallMs;
        foundMs = search(wallMs);
      }
      return foundMs;
    },
  };
}

function dayMatcher({ dayOfMonth, dayOfWeek }: CronFieldCollection) {
  const dates = new Set<number | string>(dayOfMonth.values);
  const weekdays = new Set<number | string>(dayOfWeek.values);
  const lastWeekdays = [...weekdays].filter((value) => typeof value === 'string').map((value) => Number(value[0]) % 7);
  const { nthDay } = dayOfWeek;
  return (date: number, weekday: number, daysLeft: number): boolean => {
    const byDate = dates.has(date) || (daysLeft === 0 && dates.has('L'));
    if (dayOfWeek.isWildcard) return byDate;
    const byWeekday =
      (weekdays.has(weekday) && (nthDay <= 0 || Math.ceil(date / 7) === nthDay)) ||
      (daysLeft < 7 && lastWeekdays.includes(weekday));
    // As in every cron, a day matches either field when both are restricted.
    return byWeekday || (byDate && !dayOfMonth.isWildcard);
  };
}
