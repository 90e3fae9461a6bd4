/** Sorts a plain record's headers into Ripen's and the user's. Throws `invalid-input`. */
import { isUtf8 } from 'node:buffer';
import { invalidInput } from '../../core/errors.js';
import { KEEP_FIRST_HEADER } from '../../core/flow/keep-first.js';
import { quote } from '../../core/input/bad-input.js';
import { isBytesHeader } from '../../core/input/payload.js';
import { ATTEMPT_HEADER, ERROR_HEADER, PARTITION_HEADER, RETRY_HEADER } from '../../core/input/target-headers.js';
import type { Header } from '../../core/model.js';
import { IDEMPOTENCY_HEADER, ORIGINAL_TIMESTAMP_HEADER } from '../../core/names.js';
import { NO_HEADERS, NO_TAGS } from '../avro/content.js';
import { CONTINUES_HEADER } from '../avro/intents.js';

const SINGLE = [
  'ripen-id',
  'ripen-kind',
  'ripen-due-at',
  'ripen-delay',
  'ripen-repeat',
  'ripen-time-zone',
  'ripen-spread',
  'ripen-replace',
  CONTINUES_HEADER,
  'ripen-expires-after',
  'ripen-lane',
  'ripen-order-key',
  KEEP_FIRST_HEADER,
  'ripen-command-id',
  'ripen-target',
  PARTITION_HEADER,
  RETRY_HEADER,
  'ripen-cancel-tag',
] as const;
const TAGS = 'ripen-tags';
/** A record that Ripen wrote to a user's topic, or that failed there, may be sent round again with these on it. */
const ECHOED: readonly string[] = [IDEMPOTENCY_HEADER, ORIGINAL_TIMESTAMP_HEADER, ATTEMPT_HEADER, ERROR_HEADER];
/** In any case, so that `Ripen-Lane` is refused rather than passed on without effect. */
const RESERVED = /^ripen-/i;

export type Setting = (typeof SINGLE)[number];

export interface PlainHeaders {
  settings: Map<Setting, string>;
  tags: readonly string[];
  others: readonly Header[];
  /** The last value of each. They are never a reason to refuse a record by themselves. */
  echoed: Map<string, Buffer | null>;
}

export function sortHeaders(headers: readonly Header[]): PlainHeaders {
  const settings = new Map<Setting, string>();
  const tags: string[] = [];
  const others: Header[] = [];
  const echoed = new Map<string, Buffer | null>();
  for (const header of headers) {
    const { name, value } = header;
    if (isSetting(name)) {
      // A consumer that retries adds its headers to those that the record came with, and the last counts.
      if (settings.has(name) && !headers.some((each) => each.name === RETRY_HEADER)) {
        throw invalidInput(name, `${name} is given more than once. Send it once.`);
      }
      const text = textOf(value, name);
      if (text === '') throw invalidInput(name, `${name} is empty. Give it a value, or leave it out.`);
      settings.set(name, text);
    } else if (name === TAGS) {
      for (const tag of parseTags(textOf(value, name))) tags.push(tag);
    } else if (!RESERVED.test(name) || isBytesHeader(header)) {
      others.push(header);
    } else if (ECHOED.includes(name)) {
      echoed.set(name, value);
    } else {
      throw invalidInput('headers', `The header ${quote(name)} is unknown. Ripen's are ${SINGLE.join(', ')}, ${TAGS}.`);
    }
  }
  return {
    settings,
    echoed,
    tags: tags.length > 0 ? [...new Set(tags)] : NO_TAGS,
    others: others.length > 0 ? others : NO_HEADERS,
  };
}

/** The tags of a record that was refused, as far as they can be made out. */
export function tagsIn(headers: readonly Header[]): string[] {
  try {
    return headers.flatMap(({ name, value }) => (name === TAGS ? parseTags(textOf(value, name)) : []));
  } catch {
    return [];
  }
}

function isSetting(name: string): name is Setting {
  return (SINGLE as readonly string[]).includes(name);
}

function textOf(value: Buffer | null, name: string): string {
  if (value !== null && !isUtf8(value)) throw invalidInput(name, `${name} is not valid UTF-8. Send it as text.`);
  return value?.toString() ?? '';
}

function parseTags(text: string): string[] {
  if (!text.trimStart().startsWith('[')) {
    return text
      .split(',')
      .map((tag) => tag.trim())
      .filter((tag) => tag !== '');
  }
  let tags: unknown;
  try {
    tags = JSON.parse(text);
  } catch {
    tags = null;
  }
  if (Array.isArray(tags) && tags.every((tag) => typeof tag === 'string')) return tags;
  throw invalidInput(TAGS, `${TAGS} ${quote(text)} is not a JSON array of strings. Write ["a","b"] or a,b.`);
}
