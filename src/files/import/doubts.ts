/**
 * A column that import does not know may have been meant to change when its row falls due, as `tz` or `frequency` is.
 * Taking it for data would schedule the wrong thing without a word, so the file is refused until the user says which.
 */

import { BoundedMemo } from '../../core/bounded-memo.js';
import { printable, quote } from '../../core/input/bad-input.js';
import { shellWord } from '../../core/input/shell-word.js';
import { isDateAlone, namesNoZone } from './due-at.js';
import { type Field, keyOf, type Row, type Suspect } from './fields.js';
import { badFile } from './problems.js';

interface Doubt {
  field: Field;
  /** Follows "looks like". */
  what: string;
  /** By their keys, the names that raise it, whatever the value. */
  names: RegExp;
  /** The values that raise it, whatever the name. */
  values?: RegExp;
  /** Whether the field would change this row, which lacks it. */
  bearsOn?(fields: Row['fields']): boolean;
}

const DOUBTS: readonly Doubt[] = [
  {
    field: 'timeZone',
    what: 'a time zone',
    names: /^tz|tz$|timezone|^(zone|zoneid|zonename|(utc|gmt)?offset)$/,
    values: /^(Africa|America|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US)\/[A-Z]/,
    bearsOn: ({ dueAt, repeat }) =>
      repeat === undefined ? dueAt !== undefined && namesNoZone(dueAt) : !repeat.includes('"timeZone"'),
  },
  {
    field: 'dueTime',
    what: "the time of day for dueAt's date",
    names: /^(time|timeofday|hour|at)$/,
    values: /^\d\d?(:\d\d|\s?[aApP]\.?[mM]\b)/,
    bearsOn: ({ dueAt }) => dueAt !== undefined && isDateAlone(dueAt),
  },
  {
    field: 'repeat',
    what: 'the rule of a series',
    names: /^(cron|rrule|recur|freq)|^(every|repeats|repeating|repeat(every|interval|rule)|cadence|periodicity)$/,
    values: /^(RRULE:)?FREQ=/,
  },
  { field: 'expiresAfter', what: 'an expiry', names: /^(ttl|expires|expiresin)$/ },
  { field: 'tags', what: 'a tag', names: /^tag$/ },
];
// These names mean many things, so they raise a doubt only with a value such as `daily`.
const PERIOD_NAME = /^(interval|period|schedule)$/;
const PERIOD = /^(every\b|(hour|dai|(bi-?)?week|fortnight|month|quarter|year|annual)ly$|([\d*?,/-]+ ){4})/i;
const NOTHING = /^(NULL|null|\\N|false|FALSE|[Nn]o|[Nn]one|[Nn]ever|[Oo]nce)?$/;
const ANY_VALUE = new RegExp(DOUBTS.flatMap(({ values }) => values?.source ?? []).join('|'));

const suspectNames = new BoundedMemo<string, boolean>(1024);

/** Notes a cell of a column that has no role, if it may raise a doubt. Most cannot, and cost one quick test. */
export function noteIfSuspect(row: Row, name: string, value: string, isLeftOut: boolean): void {
  const byName = suspectNames.get(name) ?? suspectNames.keep(name, isSuspectName(keyOf(name)));
  if (!(byName || ANY_VALUE.test(value)) || NOTHING.test(value)) return;
  row.suspects = [...(row.suspects ?? []), { name, value, isLeftOut }];
}

function isSuspectName(key: string): boolean {
  return PERIOD_NAME.test(key) || DOUBTS.some(({ names }) => names.test(key));
}

/** Refuses the whole file, since the answer holds for every row. */
export function refuseDoubts({ line, fields, suspects, problem }: Row): void {
  if (!suspects || problem) return;
  for (const suspect of suspects) {
    const doubt = DOUBTS.find(
      (each) => fields[each.field] === undefined && raises(suspect, each) && (each.bearsOn?.(fields) ?? true),
    );
    if (!doubt) continue;
    const { name, isLeftOut } = suspect;
    const otherwise = isLeftOut
      ? `${flag(name, 'ignore')} to leave it out`
      : `${flag(name, 'data')} to keep it in the payload`;
    throw badFile(
      `line ${line}: the column ${quote(name)} looks like ${doubt.what}. Give ${flag(name, doubt.field)} if it is, or ${otherwise}.`,
    );
  }
}

function raises({ name, value }: Suspect, { field, names, values }: Doubt): boolean {
  const key = keyOf(name);
  return names.test(key) || values?.test(value) || (field === 'repeat' && PERIOD_NAME.test(key) && PERIOD.test(value));
}

/** Safe to paste into a shell. */
function flag(name: string, use: string): string {
  return `--column ${shellWord(`${printable(name, 60)}=${use}`)}`;
}
