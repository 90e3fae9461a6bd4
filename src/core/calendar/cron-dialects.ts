/**
 * Cron as other schedulers write it. A spelling that can mean only one thing is rewritten as one that cron-parser
 * takes. An expression that Ripen would read otherwise than its author meant is named, with the way to write it.
 */
import { quote } from '../input/bad-input.js';

interface Field {
  units: string;
  first: number;
  /** How many different values it has. Weekdays have seven, though Sunday is both 0 and 7. */
  size: number;
  names?: readonly string[];
}

const WEEKDAYS = ['SUN', 'MON', 'TUE', 'WED', 'THU', 'FRI', 'SAT'];
const MONTHS = ['JAN', 'FEB', 'MAR', 'APR', 'MAY', 'JUN', 'JUL', 'AUG', 'SEP', 'OCT', 'NOV', 'DEC'];
const FIELDS: readonly Field[] = [
  { units: 'seconds', first: 0, size: 60 },
  { units: 'minutes', first: 0, size: 60 },
  { units: 'hours', first: 0, size: 24 },
  { units: 'days', first: 1, size: 31 },
  { units: 'months', first: 1, size: 12, names: MONTHS },
  { units: 'weekdays', first: 0, size: 7, names: WEEKDAYS },
];
const ITEM = /^(?:\*|(\d+|[A-Z]{3})(?:-(\d+|[A-Z]{3}))?)(?:\/([1-9]\d*))?$/;

/**
 * Five or six fields in capitals, with ranges that wrap round (`FRI-MON`) and lists that overlap (`0,7`) written out.
 * Any other field is left as it is, so a stored rule keeps its text, and every release can read what is stored.
 */
export function respell(words: readonly string[]): string[] {
  return words.map((word, index) => respellField(word, FIELDS.at(index - words.length) as Field));
}

function respellField(word: string, field: Field): string {
  const values = new Set<number>();
  const others = new Set<string>();
  let plain = true;
  for (const item of word.split(',')) {
    const range = rangeOf(item, field);
    if (!range) others.add(item);
    else if (range.wraps || range.values.some((value) => values.has(value))) plain = false;
    for (const value of range?.values ?? []) values.add(value);
  }
  return plain ? word : [listOf([...values], field), ...others].join(',');
}

/** The values of `5`, `MON-FRI` or `10/5`. Undefined for anything else, which cron-parser reads or refuses. */
function rangeOf(item: string, { first, size, names }: Field): { values: number[]; wraps: boolean } | undefined {
  const [matched, start, end, step] = ITEM.exec(item) ?? [];
  const last = names === WEEKDAYS ? 7 : first + size - 1;
  const numberOf = (text: string) => (names?.includes(text) ? first + names.indexOf(text) : Number(text));
  const from = start === undefined ? first : numberOf(start);
  const to = end !== undefined ? numberOf(end) : start === undefined || step ? last : from;
  if (!matched || ![from, to].every((value) => value >= first && value <= last)) return undefined;
  const values: number[] = [];
  for (let value = from; value <= (to < from ? to + size : to); value += Number(step ?? 1)) {
    values.push(first + ((value - first) % size));
  }
  return { values, wraps: to < from };
}

/** Values as a list in which runs are ranges: `1-5,9`. */
export function listOf(values: readonly number[], { first = 0, names }: Partial<Field> = {}): string {
  const has = new Set(values);
  const nameOf = (value: number) => names?.[value - first] ?? String(value);
  const starts = [...has].filter((value) => !has.has(value - 1)).sort((a, b) => a - b);
  const runs = starts.map((start) => {
    let end = start;
    while (has.has(end + 1)) end++;
    return end === start ? nameOf(start) : `${nameOf(start)}${end > start + 1 ? '-' : ','}${nameOf(end)}`;
  });
  return runs.join(',');
}

export interface Misreading {
  /** Follows the expression: `is written for AWS`. */
  cause: string;
  wayOut: string;
}

/** Why an expression would not do what its author meant. Only new rules are refused for it: stored ones fire on. */
export function misreadingOf(expression: string): Misreading | undefined {
  const text = expression.trim().toUpperCase();
  if (/^(RATE\(|@EVERY\b)/.test(text)) return { cause: 'is a fixed period', wayOut: "Write it as every: '5m'." };
  if (/^(CRON_)?TZ=/.test(text)) return { cause: 'names a zone', wayOut: 'Give the zone as timeZone.' };
  const wrapped = /^CRON\((.*)\)$/.exec(text)?.[1];
  const words = (wrapped ?? text).trim().split(/\s+/);
  if (words.length < 5 || words.length > 7) return undefined;
  const foreign = unsupportedDay(words) ?? withYear(words, wrapped !== undefined);
  return (
    foreign ?? (words.length === 7 ? undefined : (overlongStep(words) ?? numberedWeekday(words) ?? weekOfMonth(words)))
  );
}

function unsupportedDay(words: readonly string[]): Misreading | undefined {
  for (const item of words.flatMap((word) => word.split(','))) {
    const days = /^L-(\d+)$/.exec(item)?.[1];
    if (days !== undefined) {
      const wayOut = `Write L as the day, with offset: '-${days}d'.`;
      return { cause: `uses ${item}, which Ripen's cron does not have`, wayOut };
    }
    if (/^(\d*|L|L-\d+)W$/.test(item)) {
      const wayOut = 'Name the day or L, and let the handler move a weekend to the weekday that you need.';
      return { cause: `uses ${item}, for the nearest weekday, which Ripen's cron does not have`, wayOut };
    }
  }
  return undefined;
}

/** AWS writes `?` for one of the two day fields. Read with seconds first, that is the hour or the month. */
function withYear(words: readonly string[], wrapped: boolean): Misreading | undefined {
  const last = words.at(-1) ?? '';
  const aws = words.length === 6 && (wrapped || words[2] === '?' || words[4] === '?' || /\d{4}/.test(last));
  const quartz = words.length === 7 && /^(\*|\d{4})[\d,/-]*$/.test(last);
  if (!aws && !quartz) return undefined;
  const ours = [...words.slice(0, -2), fromQuartzWeekdays(words.at(-2) ?? '')].join(' ').replaceAll('?', '*');
  const years = last === '*' ? '' : ', and give the years with startAt and until';
  return {
    cause: `is written for ${aws ? 'AWS, which has no seconds and' : 'Quartz, which'} ends with the year`,
    wayOut: `Write ${quote(ours)}${years}.`,
  };
}

/** `?` comes from Quartz, which counts weekdays from 1. Spring writes the same line, and counts from 0. */
function numberedWeekday(words: readonly string[]): Misreading | undefined {
  const weekdays = words.at(-1) ?? '';
  if (words.at(-3) !== '?' || !/(?<![\d#/])\d/.test(weekdays)) return undefined;
  const line = (named: string) => quote([...words.slice(0, -1), named].join(' '));
  const asHere = `${line(nameWeekdays(weekdays, 0))} if Sunday is 0, as in Spring`;
  const asQuartz = /(?<![\d#/])0/.test(weekdays)
    ? ''
    : `${line(fromQuartzWeekdays(weekdays))} if Sunday is 1, as in Quartz, or `;
  return {
    cause: 'has ? beside a weekday as a number, which schedulers count differently',
    wayOut: `Name the day. Write ${asQuartz}${asHere}.`,
  };
}

/** `1-7 * MON` is the first Monday in Spring, where both day fields must match. In cron it is eleven days a month. */
function weekOfMonth(words: readonly string[]): Misreading | undefined {
  const [dates = '', , weekdays = ''] = words.slice(-3);
  const week = ['1-7', '8-14', '15-21', '22-28'].indexOf(dates) + 1;
  if (week === 0 || !/^\w+$/.test(weekdays)) return undefined;
  return {
    cause: 'names both a week of the month and a weekday, and cron fires on a day that matches either',
    wayOut: `Write ${quote(words.with(-3, '*').with(-1, `${weekdays}#${week}`).join(' '))}.`,
  };
}

/** Quartz and AWS count from 1 for Sunday to 7 for Saturday, which they also write as L. */
function fromQuartzWeekdays(word: string): string {
  return nameWeekdays(word.replace(/^L$/, '7').replace(/(^|,)(\w+)\//g, '$1$2-7/'), 1);
}

function nameWeekdays(word: string, sunday: 0 | 1): string {
  return word
    .replace(/(^|,)0-7(?!\d)/g, (_, before) => `${before}0-6`)
    .replace(/(?<![\d#/])0?([0-7])(?!\d)/g, (_, day) => WEEKDAYS.at((day - sunday) % 7) as string);
}

/** A step starts again with its field, so one that is longer than the field is never taken. */
function overlongStep(words: readonly string[]): Misreading | undefined {
  for (const [index, word] of words.entries()) {
    const { units, size } = FIELDS.at(index - words.length) as Field;
    const step = [...word.matchAll(/\/(\d+)/g)].map((match) => Number(match[1])).find((each) => each > size);
    if (step === undefined) continue;
    const period = `${step}${units === 'weekdays' ? 'd' : units[0]}`;
    return {
      cause: `has a step of ${step} ${units}, but cron starts counting again after ${size}`,
      wayOut:
        units === 'months'
          ? `Write every: 'month' with interval: ${step}.`
          : `For a fixed period, write every: '${period}'.`,
    };
  }
  return undefined;
}
