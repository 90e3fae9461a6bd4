/**
 * The fields that Command, Reminder and Delivery begin with.
 *
 * Our own schemas are read by hand, here and in commands.ts and reminders.ts, because avsc copies every
 * byte field and trusts every count. With a pass that checks the counts, it costs a drain about a tenth of its rate
 * (bench/libraries.js). Tests hold this code byte for byte against avsc and `schemas/`.
 */
import type { Header, Missed } from '../../core/model.js';
import type { Reader } from './reader.js';

/** In the order of the schemas' enum. */
export const MISSED: readonly Missed[] = ['skip', 'latest', 'all'];

export const NO_TAGS: readonly string[] = [];
export const NO_HEADERS: readonly Header[] = [];

// Neighbours nearly always share their kind.
let lastKind = '';

export function readKind(input: Reader): string {
  if (!input.skipString(lastKind)) lastKind = input.string('the kind');
  return lastKind;
}

export function readTags(input: Reader): readonly string[] {
  let count = input.block();
  if (count === 0) return NO_TAGS;
  const tags: string[] = [];
  for (; count > 0; count = input.block()) {
    while (count-- > 0) tags.push(input.string('a tag'));
  }
  return tags;
}

export function readHeaders(input: Reader): readonly Header[] {
  let count = input.block();
  if (count === 0) return NO_HEADERS;
  const headers: Header[] = [];
  for (; count > 0; count = input.block()) {
    while (count-- > 0) {
      headers.push({ name: input.string('a header name'), value: input.present() ? input.bytes() : null });
    }
  }
  return headers;
}

export function isZero(bytes: Buffer): boolean {
  for (let i = 0; i < bytes.length; i++) if (bytes[i] !== 0) return false;
  return true;
}

export function startsWith(value: Buffer, prefix: Buffer): boolean {
  if (value.length < prefix.length) return false;
  for (let i = 0; i < prefix.length; i++) if (value[i] !== prefix[i]) return false;
  return true;
}
