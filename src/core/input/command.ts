/** From what a program passes to a checked command. Every `schedule` call runs this, so it allocates little. */

import { toRule } from '../calendar/rule.js';
import { checkTimeZone } from '../calendar/time-zone.js';
import { invalidInput } from '../errors.js';
import { withKeepFirst } from '../flow/keep-first.js';
import { withOrderKey } from '../flow/order.js';
import type { Command, Header, Lane, Verb } from '../model.js';
import { badValue, checkFields, isRecord, quote } from './bad-input.js';
import { parseDuration } from './duration.js';
import { parseInstant } from './instant.js';
import { checkCommand, checkText, MAX_ID_BYTES } from './limits.js';
import { BYTES_HEADER, encodePayload, isOwnHeader } from './payload.js';

export const DEFAULT_KIND = 'default';

const NONE: readonly never[] = [];
const ONLY_BYTES_HEADER: readonly Header[] = Object.freeze([BYTES_HEADER]);
const FIELDS = new Set([
  'id',
  'kind',
  'payload',
  'delay',
  'dueAt',
  'timeZone',
  'repeat',
  'tags',
  'headers',
  'expiresAfter',
  'spread',
  'lane',
  'orderKey',
  'keepFirst',
  'target',
  'commandId',
]);
const TARGET_FIELDS = new Set(['topic', 'key']);
const CANCEL_FIELDS = new Set(['tag', 'kind', 'scheduledFrom', 'scheduledTo']);
const COMMAND_ID = /^(?:[\da-f]{32}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/i;
const CANCEL_FORMS = 'Give an id as a string, { tag }, or { kind, scheduledFrom, scheduledTo }.';

/** Checks a reminder and copies all of it, so that the caller may reuse its objects. `mintId` gives 16 fresh bytes. */
export function toCommand(verb: 'schedule' | 'replace', input: unknown, nowMs: number, mintId: () => Buffer): Command {
  if (!isRecord(input)) throw badValue('reminder', input, "is not an object. Give one such as { id, delay: '15m' }.");
  checkFields(input, FIELDS);
  const { kind, payload, delay, dueAt, repeat, tags, headers, expiresAfter, spread, lane, target, commandId } = input;
  const id = checkText(input.id, 'id', MAX_ID_BYTES);
  const timeZone = input.timeZone === undefined ? undefined : checkTimeZone(input.timeZone, 'timeZone');
  const shiftMs = spread === undefined ? 0 : shiftWithin(parseDuration(spread, 'spread'), id);

  // The casts here and below are made good by checkCommand.
  const command = bareCommand(verb, id, commandId === undefined ? mintId() : parseCommandId(commandId, 'commandId'));
  if (commandId !== undefined) command.resendKey = command.commandId;
  if (kind !== undefined) command.kind = kind as string;
  if (lane !== undefined) command.lane = lane as Lane;
  if (delay !== undefined) command.delayMs = parseDuration(delay, 'delay') + shiftMs;
  if (dueAt !== undefined) command.dueAt = parseInstant(dueAt, 'dueAt', timeZone) + shiftMs;
  if (repeat !== undefined) command.repeat = toRule(repeat, { timeZone, shiftMs });
  if (expiresAfter !== undefined) command.expiresAfterMs = parseDuration(expiresAfter, 'expiresAfter');
  if (tags !== undefined) command.tags = readTags(tags);
  if (headers !== undefined) command.headers = readHeaders(headers);
  const orderKey = input.orderKey === undefined ? null : checkText(input.orderKey, 'orderKey', MAX_ID_BYTES);
  // A topic keeps order only within a partition, which the record's key chooses.
  if (target !== undefined) setTarget(command, target, orderKey ?? id);
  command.payload = encodePayload(payload);
  if (payload instanceof Uint8Array) {
    command.headers = headers === undefined ? ONLY_BYTES_HEADER : [...command.headers, BYTES_HEADER];
  }
  const { keepFirst = false } = input;
  if (typeof keepFirst !== 'boolean') throw badValue('keepFirst', keepFirst, 'is not true or false.');
  command.headers = withOrderKey(withKeepFirst(command.headers, keepFirst), orderKey);
  checkCommand(command, nowMs);
  return command;
}

/** Checks a `CancelInput`. */
export function toCancelCommand(input: unknown, nowMs: number, mintId: () => Buffer): Command {
  const command = typeof input === 'string' ? bareCommand('cancel', input, mintId()) : toBulkCancel(input, mintId);
  checkCommand(command, nowMs);
  return command;
}

function toBulkCancel(input: unknown, mintId: () => Buffer): Command {
  if (!isRecord(input)) throw badValue('id', input, `is not something to cancel. ${CANCEL_FORMS}`);
  if (input.id !== undefined) throw invalidInput('id', `id is not a field of a cancel. ${CANCEL_FORMS}`);
  checkFields(input, CANCEL_FIELDS);
  const missing = ['kind', 'scheduledFrom', 'scheduledTo'].filter((name) => input[name] === undefined);
  if (input.tag !== undefined) {
    if (missing.length < 3) throw invalidInput('tag', `tag does not go with a kind or a range. ${CANCEL_FORMS}`);
    return bareCommand('cancelTag', input.tag as string, mintId());
  }
  const field = missing.length === 3 ? 'tag' : missing[0];
  if (field !== undefined) throw invalidInput(field, `${field} is missing. ${CANCEL_FORMS}`);
  const command = bareCommand('cancelKind', '', mintId());
  command.kind = input.kind as string;
  command.scheduledFrom = parseInstant(input.scheduledFrom, 'scheduledFrom');
  command.scheduledTo = parseInstant(input.scheduledTo, 'scheduledTo');
  return command;
}

// The one place that builds a command here, so that all have one shape and the code that reads them stays fast.
function bareCommand(verb: Verb, id: string, commandId: Buffer): Command {
  return {
    verb,
    id,
    kind: DEFAULT_KIND,
    commandId,
    payload: null,
    tags: NONE,
    headers: NONE,
    expiresAfterMs: null,
    lane: 'ordinary',
    target: null,
    targetKey: null,
    dueAt: null,
    delayMs: null,
    repeat: null,
    scheduledFrom: null,
    scheduledTo: null,
    resendKey: null,
  };
}

/** The 16 bytes of 32 hex digits or a UUID. */
export function parseCommandId(text: unknown, field: string): Buffer {
  if (typeof text === 'string' && COMMAND_ID.test(text)) return Buffer.from(text.replaceAll('-', ''), 'hex');
  throw badValue(field, text, 'is not a command id. Write 32 hex digits or a UUID.');
}

// FNV-1a, then Murmur3's finaliser to scatter ids that differ in their last digit. It must never change:
// a series declared again would then have another rule.
function shiftWithin(spreadMs: number, id: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < id.length; i++) hash = Math.imul(hash ^ id.charCodeAt(i), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return Math.floor((((hash ^ (hash >>> 16)) >>> 0) / 2 ** 32) * spreadMs);
}

function readTags(tags: unknown): readonly string[] {
  if (!Array.isArray(tags)) throw badValue('tags', tags, "is not an array. Give one such as ['user:9'].");
  return tags.length < 2 ? tags.slice() : [...new Set(tags)];
}

function readHeaders(headers: unknown): readonly Header[] {
  // A Map or a fetch Headers has no entries of its own to list, and would arrive empty.
  if (!isRecord(headers) || Symbol.iterator in headers) {
    throw invalidInput('headers', "headers is not a plain object. Give one such as { tenant: 'acme' }.");
  }
  const list: Header[] = [];
  for (const name of Object.keys(headers)) {
    const value = headers[name];
    if (value === undefined) continue;
    if (isOwnHeader({ name, value: null }))
      throw badValue('headers', name, 'begins with ripen-, which is reserved. Rename it.');
    if (!isTextOrBytes(value)) {
      throw invalidInput('headers', `headers ${quote(name)} has a value of the wrong type. Give a string or bytes.`);
    }
    list.push({ name, value: Buffer.from(value) });
  }
  return list;
}

function setTarget(command: Command, target: unknown, defaultKey: string): void {
  const parts = typeof target === 'string' ? { topic: target } : target;
  if (!isRecord(parts)) throw badValue('target', target, 'is not a target. Give a topic name, or { topic, key }.');
  checkFields(parts, TARGET_FIELDS, 'target.');
  const { topic, key = defaultKey } = parts;
  if (typeof topic !== 'string') throw badValue('target.topic', topic, 'is not a topic name. Give a string.');
  if (key !== null && !isTextOrBytes(key)) {
    throw badValue('target.key', key, 'is not a key. Give a string, bytes or null.');
  }
  command.target = topic;
  command.targetKey = key === null ? null : Buffer.from(key);
}

function isTextOrBytes(value: unknown): value is string | Uint8Array {
  return typeof value === 'string' || value instanceof Uint8Array;
}
