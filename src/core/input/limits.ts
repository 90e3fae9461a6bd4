/**
 * What a command may hold. Together the limits keep one under 400 KB, and every id, kind and tag fit for a Postgres
 * text column and a btree index, so that nothing accepted here can fail further on.
 */

import { isUtf8 } from 'node:buffer';
import { parseRule } from '../calendar/rule.js';
import { invalidInput } from '../errors.js';
import { KEEP_FIRST_HEADER } from '../flow/keep-first.js';
import { type Command, type Header, LANES, VERBS } from '../model.js';
import { badValue, checkChoice } from './bad-input.js';
import { MAX_DURATION_MS } from './duration.js';
import { MAX_INSTANT_MS, MIN_INSTANT_MS } from './instant.js';
import { isBytesHeader, ORDER_KEY_HEADER } from './payload.js';
import { checkTargetHeaders, isTargetHeader } from './target-headers.js';

export const MAX_PAYLOAD_BYTES = 256 * 1024;
export const MAX_ID_BYTES = 512;
export const MAX_KIND_BYTES = 256;
export const MAX_TAG_BYTES = 512;
export const MAX_TAGS = 32;
export const MAX_HEADERS = 256;
/** Names and values together. */
export const MAX_HEADER_BYTES = 32 * 1024;
export const MAX_TARGET_KEY_BYTES = 16 * 1024;
export const COMMAND_ID_BYTES = 16;

const TOPIC = /^(?!\.\.?$)[\w.-]{1,249}$/;
const RESERVED_HEADER = /^ripen-/i;
const LONE_SURROGATE = /\p{Surrogate}/u;
const ZERO_ID = Buffer.alloc(COMMAND_ID_BYTES);

/** The check that every way in shares. Throws `invalid-input`, naming the field as the library does. */
export function checkCommand(command: Command, nowMs: number): void {
  const { verb } = command;
  if (verb === 'schedule' || verb === 'replace') {
    checkText(command.id, 'id', MAX_ID_BYTES);
    checkText(command.kind, 'kind', MAX_KIND_BYTES);
    checkTiming(command, nowMs);
  } else {
    checkChoice(verb, 'verb', VERBS);
    checkCancel(command);
  }
  checkCommandId(command.commandId, 'commandId');
  if (command.resendKey !== null) checkCommandId(command.resendKey, 'resendKey');
  // A mark's command id is the generation of what follows it, and zero is the generation before any mark.
  if (verb !== 'schedule' && ZERO_ID.equals(command.commandId)) {
    throw invalidInput('commandId', 'commandId is all zeros, which is reserved. Use a random one.');
  }
  if (command.payload !== null && command.payload.length > MAX_PAYLOAD_BYTES) {
    throw tooLarge('payload', command.payload.length, MAX_PAYLOAD_BYTES, 'Store it elsewhere, and send a reference.');
  }
  if (command.tags.length > 0) checkTags(command.tags);
  if (command.headers.length > 0) {
    checkHeaders(withoutTargetHeaders(withoutKeepFirst(withoutOrderKey(command), command), command));
  }
  if (command.expiresAfterMs !== null) checkSpan(command.expiresAfterMs, 'expiresAfter');
  if (command.lane !== 'ordinary') checkChoice(command.lane, 'lane', LANES);
  if (command.target !== null) checkTopic(command.target, 'target');
  if (command.targetKey !== null && command.targetKey.length > MAX_TARGET_KEY_BYTES) {
    throw tooLarge('target.key', command.targetKey.length, MAX_TARGET_KEY_BYTES, 'Use a shorter key.');
  }
}

/** Returns `value` if it is text that Postgres and UTF-8 can hold unchanged: not empty, well-formed, with no NUL. */
export function checkText(value: unknown, field: string, maxBytes: number): string {
  if (value === undefined) throw invalidInput(field, `${field} is missing. Give a string.`);
  if (typeof value !== 'string') throw badValue(field, value, 'is not text. Give a string.');
  if (value === '') throw invalidInput(field, `${field} is empty. Give at least one character.`);
  // A UTF-16 unit takes at most three bytes, so short text needs no counting.
  if (value.length * 3 > maxBytes && Buffer.byteLength(value) > maxBytes) {
    throw tooLarge(field, Buffer.byteLength(value), maxBytes, 'Shorten it, or use a hash of it.');
  }
  if (value.includes('\0')) throw badValue(field, value, 'has a NUL character. Remove it, or encode the text.');
  if (LONE_SURROGATE.test(value)) {
    throw badValue(field, value, 'is not valid Unicode: it has half a surrogate pair. Cut text between characters.');
  }
  return value;
}

export function checkTopic(value: unknown, field: string): string {
  if (typeof value === 'string' && TOPIC.test(value)) return value;
  throw badValue(field, value, 'is not a topic name. Use 1 to 249 letters, digits, ".", "_" and "-".');
}

function tooLarge(field: string, bytes: number, maxBytes: number, wayOut: string) {
  const limit = maxBytes % 1024 === 0 ? `${maxBytes / 1024} KiB` : `${maxBytes} bytes`;
  return invalidInput(field, `${field} takes ${bytes} bytes, over the limit of ${limit}. ${wayOut}`);
}

function checkTiming({ dueAt, delayMs, repeat }: Command, nowMs: number): void {
  const given = Number(dueAt !== null) + Number(delayMs !== null) + Number(repeat !== null);
  if (given === 0) throw invalidInput('delay', 'delay, dueAt or repeat is missing. Give one of them.');
  if (given > 1) {
    const names = [delayMs !== null && 'delay', dueAt !== null && 'dueAt', repeat !== null && 'repeat'].filter(Boolean);
    throw invalidInput(String(names[0]), `${names.join(' and ')} are given together. Give only one of them.`);
  }
  if (delayMs !== null) checkSpan(delayMs, 'delay');
  if (dueAt !== null && Math.abs(checkInstant(dueAt, 'dueAt') - nowMs) > MAX_DURATION_MS) throw tooFar('dueAt', dueAt);
  if (repeat !== null) {
    const { startAt } = parseRule(repeat);
    if (startAt !== null && startAt - nowMs > MAX_DURATION_MS) throw tooFar('repeat.startAt', startAt);
  }
}

function tooFar(field: string, ms: number) {
  return badValue(field, new Date(ms).toISOString(), 'is over 100 years from now. Check the year, or the unit.');
}

function checkCancel(command: Command): void {
  const { verb, id, kind } = command;
  if (verb !== 'cancelKind' || id !== '') checkText(id, verb === 'cancelTag' ? 'tag' : 'id', MAX_ID_BYTES);
  if (verb === 'cancelKind' || kind !== '') checkText(kind, 'kind', MAX_KIND_BYTES);
  if (command.dueAt !== null || command.delayMs !== null || command.repeat !== null) {
    throw invalidInput('verb', `verb "${verb}" takes no delay, dueAt or repeat. Leave them out, or use replace.`);
  }
  if (verb !== 'cancelKind') return;
  if (checkInstant(command.scheduledFrom, 'scheduledFrom') > checkInstant(command.scheduledTo, 'scheduledTo')) {
    throw invalidInput('scheduledFrom', 'scheduledFrom is after scheduledTo, so nothing would match. Swap them.');
  }
}

function checkInstant(ms: number | null, field: string): number {
  if (ms !== null && Number.isInteger(ms) && ms >= MIN_INSTANT_MS && ms <= MAX_INSTANT_MS) return ms;
  throw badValue(field, ms, 'is not a time in the years 1000 to 9999. Give whole epoch milliseconds.');
}

function checkSpan(ms: number, field: string): void {
  if (Number.isInteger(ms) && ms >= 0 && ms <= MAX_DURATION_MS) return;
  throw badValue(field, ms, 'is out of range. Give whole milliseconds, from 0 to 100 years.');
}

function checkCommandId(id: Buffer, field: string): void {
  if (id instanceof Uint8Array && id.length === COMMAND_ID_BYTES) return;
  throw invalidInput(field, `${field} is not ${COMMAND_ID_BYTES} bytes long. Use the bytes of a UUID.`);
}

function checkTags(tags: readonly string[]): void {
  if (tags.length > MAX_TAGS) {
    throw invalidInput('tags', `tags has ${tags.length} entries, over the limit of ${MAX_TAGS}. Use fewer.`);
  }
  for (const tag of tags) checkText(tag, 'tags', MAX_TAG_BYTES);
}

/** Checks the order key, if there is one, and returns the other headers. */
function withoutOrderKey({ headers, lane }: Command): readonly Header[] {
  const header = headers.find(({ name }) => name === ORDER_KEY_HEADER);
  if (!header) return headers;
  if (header.value && !isUtf8(header.value)) throw invalidInput('orderKey', 'orderKey is not valid UTF-8. Send text.');
  checkText(header.value?.toString() ?? '', 'orderKey', MAX_ID_BYTES);
  if (lane === 'bulk') {
    const reason = 'which the ordinary lane overtakes';
    throw invalidInput('orderKey', `orderKey does not go with the bulk lane, ${reason}. Leave lane out.`);
  }
  return headers.filter((other) => other !== header);
}

/** Checks `keepFirst`, if it is set, and returns the other headers. */
function withoutKeepFirst(headers: readonly Header[], { verb }: Command): readonly Header[] {
  const header = headers.find(({ name }) => name === KEEP_FIRST_HEADER);
  if (!header) return headers;
  if (header.value?.toString() !== 'true') {
    throw invalidInput('keepFirst', `${KEEP_FIRST_HEADER} is not true. Write true, or leave it out.`);
  }
  if (verb === 'replace') {
    const way = 'Use schedule, or leave keepFirst out.';
    throw invalidInput('keepFirst', `keepFirst does not go with replace, which keeps the last. ${way}`);
  }
  return headers.filter((other) => other !== header);
}

/** Checks the headers that only a reminder with a target may have, and returns the others. */
function withoutTargetHeaders(headers: readonly Header[], { target }: Command): readonly Header[] {
  if (target === null || !headers.some(isTargetHeader)) return headers;
  checkTargetHeaders(headers);
  return headers.filter((header) => !isTargetHeader(header));
}

function checkHeaders(headers: readonly Header[]): void {
  // One marker for bytes is Ripen's own, and takes nothing from the user's allowance.
  const marker = headers.findIndex(isBytesHeader);
  const count = headers.length - (marker < 0 ? 0 : 1);
  if (count > MAX_HEADERS) {
    throw invalidInput('headers', `headers has ${count} entries, over the limit of ${MAX_HEADERS}. Use fewer.`);
  }
  let bytes = 0;
  headers.forEach(({ name, value }, index) => {
    if (index === marker) return;
    if (name === '') throw invalidInput('headers', 'headers has an empty name. Name every header.');
    checkText(name, 'headers', MAX_HEADER_BYTES);
    if (RESERVED_HEADER.test(name))
      throw badValue('headers', name, 'begins with ripen-, which is reserved. Rename it.');
    bytes += Buffer.byteLength(name) + (value?.length ?? 0);
  });
  if (bytes > MAX_HEADER_BYTES) throw tooLarge('headers', bytes, MAX_HEADER_BYTES, 'Move the data to the payload.');
}
