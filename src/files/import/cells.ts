/** Reads the cells that have a structure of their own: JSON, rules, durations, tags, base64 and headers. */

import { invalidInput } from '../../core/errors.js';
import { badValue, isRecord, quote } from '../../core/input/bad-input.js';
import type { Repeat } from '../../core/input/fields.js';
import type { Header } from '../../core/model.js';
import { jsonFault } from './json-text.js';

const BASE64 = /^[\w+/-]*={0,2}$/;
const POSTGRES_ELEMENT = /"((?:[^"\\]|\\.)*)"|([^,]+)/gs;
// As Postgres and Python print an interval, and as people write one: `1 day 02:00:00`, `2 hours 30 minutes`.
const LONG_DURATION = new RegExp(
  `^(?:@ )?${['weeks?', 'days?', 'hours?', 'min(?:ute)?s?', 'sec(?:ond)?s?'].map((unit) => `(?:([\\d.]+) ?${unit},? ?)?`).join('')}$`,
  'i',
);
const CLOCK = /(?<=^|\s)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$/;
const NO_RULE = /^(once|none|never|no|false|one-?off)$/;
const RULES = new Map<string, Repeat>([
  ['hourly', { every: '1h' }],
  ['daily', { every: 'day' }],
  ['weekly', { every: 'week' }],
  ['fortnightly', { every: 'week', interval: 2 }],
  ['monthly', { every: 'month' }],
  ['quarterly', { every: 'month', interval: 3 }],
  ['yearly', { every: 'year' }],
  ['annually', { every: 'year' }],
]);

/** The value of a cell that must hold JSON. */
export function readJson(cell: string, field: string, example: string): unknown {
  const fault = jsonFault(cell.trim());
  if (fault) throw invalidInput(field, `${field} ${fault}. Write it as ${example}.`);
  return JSON.parse(cell.trim());
}

/** A `repeat` cell that is not JSON: a word such as `daily`, or a cron expression. Undefined if it says "once". */
export function readPlainRule(cell: string): Repeat | undefined {
  const text = cell.trim().toLowerCase();
  if (NO_RULE.test(text)) return undefined;
  const rule = RULES.get(text) ?? (/^(@\w+$|[\d*][\d*,/-]*(\s+\S+){4})/.test(text) ? { cron: text } : undefined);
  if (rule) return rule;
  const words = [...RULES.keys()].join(', ');
  throw badValue(
    'repeat',
    cell,
    `is not a rule. Write once, ${words}, cron, or JSON such as {"every":"week","interval":2}.`,
  );
}

/** A duration in the library's spelling. What it does not know is left for the library's parser to read or refuse. */
export function respellDuration(cell: string): string {
  if (!/[:\s]|[a-z]{3}/i.test(cell)) return cell;
  const amounts = LONG_DURATION.exec(
    cell.trim().replace(/\s+/g, ' ').replace(CLOCK, '$1 hours $2 minutes $3 seconds'),
  )?.slice(1);
  return amounts?.map((amount, index) => (amount === undefined ? '' : amount + 'wdhms'.charAt(index))).join('') || cell;
}

export function readBoolean(cell: string, field: string): boolean {
  const text = cell.trim();
  if (/^(true|t|yes|y|1)$/i.test(text)) return true;
  if (/^(false|f|no|n|0)$/i.test(text)) return false;
  throw badValue(field, cell, 'is not understood. Write true or false.');
}

/** A topic's name, or `{ topic, key }` as JSON. A key that is not text is given as `keyBase64`. */
export function readTarget(cell: string): unknown {
  if (cell[0] !== '{') return cell;
  const { keyBase64, ...target } = readJson(cell, 'target', '{"topic":"mail"}') as Record<string, unknown>;
  return typeof keyBase64 === 'string' ? { ...target, key: readBase64(keyBase64, 'target.keyBase64') } : target;
}

/** Tags as a JSON array, a Postgres array, or a list separated by commas or semicolons. */
export function readTags(cell: string): unknown {
  if (cell[0] === '[') return readJson(cell, 'tags', '["user:9","plan:pro"]');
  if (cell[0] !== '{') {
    return cell
      .split(/[,;]/)
      .map((tag) => tag.trim())
      .filter(Boolean);
  }
  if (!cell.endsWith('}') || /^\{\s*"[^"]*"\s*:/.test(cell)) {
    throw invalidInput('tags', `tags ${quote(cell)} is not a list. Write it as ["user:9","plan:pro"].`);
  }
  const elements = [...cell.slice(1, -1).matchAll(POSTGRES_ELEMENT)];
  return elements.map(([, quoted, bare]) => quoted?.replace(/\\(.)/gs, '$1') ?? bare?.trim());
}

/** Node's decoder passes over what it cannot read, so the text is checked first. `=` alone is no bytes. */
export function readBase64(cell: string, field: string): Buffer {
  const text = cell.replace(/\s/g, '');
  if (BASE64.test(text) && text.replace(/=+$/, '').length % 4 !== 1) return Buffer.from(text, 'base64');
  throw invalidInput(field, `${field} is not valid base64. Encode the bytes again.`);
}

/** Headers as a list, which can say what an object cannot: order, repeats, null values and bytes. */
export function readHeaderList(list: unknown[]): Header[] {
  return list.map((item) => {
    if (isRecord(item) && typeof item.name === 'string') {
      const { name, value, base64 } = item;
      if (typeof base64 === 'string') return { name, value: readBase64(base64, 'headers') };
      if (typeof value === 'string') return { name, value: Buffer.from(value) };
      if (value === null) return { name, value };
    }
    throw invalidInput('headers', 'headers has an entry that is not {"name": …, "value": …}. Correct it.');
  });
}
