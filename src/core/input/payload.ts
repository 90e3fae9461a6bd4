/** Converts a payload between the value that a program passes or receives, and the bytes that are stored. */
import { isUtf8 } from 'node:buffer';
import { invalidInput, messageOf } from '../errors.js';
import { KEEP_FIRST_HEADER } from '../flow/keep-first.js';
import type { Header } from '../model.js';
import { printable } from './bad-input.js';
import { isLarge, parseExactly, stringifyExactly } from './payload-numbers.js';

/** Marks a payload that was given as bytes, so that it comes back as bytes even if it looks like JSON. */
export const BYTES_HEADER: Readonly<Header> = Object.freeze({ name: 'ripen-payload', value: Buffer.from('bytes') });

/** Carries a reminder's order key: see core/flow/order.ts. */
export const ORDER_KEY_HEADER = 'ripen-order-key';

/** Far below the depth at which JSON.stringify runs out of stack, so that whoever receives a payload can print it. */
export const MAX_PAYLOAD_DEPTH = 500;

/** The types that lose their contents in JSON even when they have properties of their own. */
const WAYS_OUT = new Map([
  ['Set', 'Write [...set].'],
  ['Map', 'Write Object.fromEntries(map), or [...map].'],
  ['Promise', 'Await it first.'],
  ['Error', 'Give its message.'],
]);
/** Types that JSON writes whole, though they may have no properties. */
const TRANSPARENT = /^(Number|String|Boolean|\w+\d+(Clamped)?Array)$/;

export function isBytesHeader(header: Header): boolean {
  return header.name === BYTES_HEADER.name && header.value?.toString('latin1') === 'bytes';
}

/** Whether it is one of the headers in which Ripen keeps a fact of its own. Those are passed on to nobody. */
export function isOwnHeader({ name }: Header): boolean {
  return name === BYTES_HEADER.name || name === ORDER_KEY_HEADER || name === KEEP_FIRST_HEADER;
}

/** Null for no payload, a copy of bytes, and JSON for anything else. Refuses what JSON cannot hold. */
export function encodePayload(payload: unknown): Buffer | null {
  if (payload === undefined) return null;
  if (payload instanceof Uint8Array) return Buffer.from(payload);
  let json: string | undefined;
  try {
    json = stringify(payload);
  } catch (error) {
    if (error instanceof RangeError && /call stack/.test(error.message)) throw tooDeep();
    throw notJson(printable(messageOf(error).split('\n')[0] ?? '', 120));
  }
  if (json === undefined) throw notJson(`it is of type ${typeof payload}`);
  const seen = { largeNumber: false };
  const loss = lossIn(payload, MAX_PAYLOAD_DEPTH, '', seen);
  if (loss) throw invalidInput('payload', `payload${printable(loss.path, 200)} ${loss.problem}`);
  return Buffer.from(seen.largeNumber ? stringifyExactly(payload) : json);
}

function stringify(payload: unknown): string | undefined {
  try {
    return JSON.stringify(payload);
  } catch (error) {
    if (!/BigInt/.test(messageOf(error))) throw error;
    return stringifyExactly(payload);
  }
}

interface Loss {
  path: string;
  problem: string;
}

/** The first value that JSON.stringify, which has accepted `given`, wrote without its contents. Also checks the depth. */
function lossIn(
  given: unknown,
  levels: number,
  key: string | number,
  seen: { largeNumber: boolean },
): Loss | undefined {
  let value = given;
  if (typeof given === 'object' && given !== null) {
    const { toJSON } = given as { toJSON?: unknown };
    if (toJSON === Buffer.prototype.toJSON) return undefined;
    if (toJSON === Date.prototype.toJSON)
      return Number.isNaN(given.valueOf()) ? notFinite('an Invalid Date') : undefined;
    if (typeof toJSON === 'function') value = toJSON.call(given, String(key));
  }
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) return notFinite(String(value));
    if (isLarge(value)) seen.largeNumber = true;
  }
  if (typeof value !== 'object' || value === null) return undefined;
  if (levels === 0) throw tooDeep();
  const isList = Array.isArray(value);
  const type = isList || Object.getPrototypeOf(value) === Object.prototype ? undefined : opaqueType(value);
  if (type) {
    const wayOut = WAYS_OUT.get(type) ?? 'Give plain data, such as an array or a string.';
    return { path: '', problem: `is of type ${printable(type, 60)}, whose contents JSON would drop. ${wayOut}` };
  }
  const members = value as Record<string | number, unknown>;
  for (const name of isList ? (value as unknown[]).keys() : Object.keys(value)) {
    const loss = lossIn(members[name], levels - 1, name, seen);
    if (loss) return { ...loss, path: stepTo(name) + loss.path };
  }
  return undefined;
}

function notFinite(what: string): Loss {
  return {
    path: '',
    problem: `is ${what}, which JSON would write as null. Check what it was made from, or give null.`,
  };
}

/** The type of an object that keeps its contents elsewhere than in its properties. By tag, which holds across realms. */
function opaqueType(value: object): string | undefined {
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  if (WAYS_OUT.has(tag)) return tag;
  if (Object.keys(value).length > 0 || TRANSPARENT.test(tag)) return undefined;
  if (tag !== 'Object') return tag;
  const holdsMore = Symbol.iterator in value || Symbol.asyncIterator in value || 'then' in value;
  return holdsMore ? value.constructor?.name || tag : undefined;
}

function stepTo(name: string | number): string {
  return typeof name === 'string' && /^[\p{L}_$][\p{L}\d_$]*$/u.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`;
}

function notJson(cause: string) {
  return invalidInput('payload', `payload cannot be written as JSON (${cause}). Give plain data, or a Uint8Array.`);
}

function tooDeep() {
  return invalidInput('payload', `payload is nested over ${MAX_PAYLOAD_DEPTH} levels deep. Flatten it, or give bytes.`);
}

/**
 * JSON.parse, with a BigInt for each integer beyond `Number.MAX_SAFE_INTEGER`. For JSON that no payload may be, it
 * throws a RangeError, whose message can follow the text's name in a sentence.
 */
export function parsePayloadJson(text: string, levels = MAX_PAYLOAD_DEPTH): unknown {
  let value: unknown = JSON.parse(text);
  if (largestIn(value, levels) <= Number.MAX_SAFE_INTEGER) return value;
  // A value can take thirty times the room of its text, so the first goes before the second is made.
  value = undefined;
  value = parseExactly(text);
  if (largestIn(value, levels) === Infinity) throw new RangeError('has a number that would be read as Infinity');
  return value;
}

/** The largest magnitude among the numbers of a value from JSON.parse, which takes any depth. */
function largestIn(value: unknown, levels: number): number {
  if (typeof value === 'number') return Math.abs(value);
  if (typeof value !== 'object' || value === null) return 0;
  if (levels === 0) throw new RangeError(`is nested over ${MAX_PAYLOAD_DEPTH} levels deep`);
  let largest = 0;
  if (Array.isArray(value)) for (const item of value) largest = Math.max(largest, largestIn(item, levels - 1));
  else for (const name in value) largest = Math.max(largest, largestIn(value[name as keyof object], levels - 1));
  return largest;
}

/** Undefined for no payload; bytes if marked so or not UTF-8; JSON if `parsePayloadJson` takes it; else text. */
export function decodePayload(bytes: Buffer | null, headers: readonly Header[]): unknown {
  if (bytes === null) return undefined;
  if (headers.some(isBytesHeader)) return bytes;
  const text = bytes.toString();
  if (text.includes('\ufffd') && !isUtf8(bytes)) return bytes;
  try {
    return parsePayloadJson(text);
  } catch {
    return text;
  }
}

/** Headers as a handler sees them: text, the last of a repeated name, in an object with no prototype. */
export function userHeaders(headers: readonly Header[]): Record<string, string> {
  const record: Record<string, string> = Object.create(null);
  for (const header of headers) {
    if (!isOwnHeader(header)) record[header.name] = header.value?.toString() ?? '';
  }
  return record;
}

const NO_HEADER_BYTES: Readonly<Record<string, Buffer>> = Object.freeze(Object.create(null));

/** The same headers as copies of their bytes. */
export function userHeaderBytes(headers: readonly Header[]): Readonly<Record<string, Buffer>> {
  if (headers.length === 0) return NO_HEADER_BYTES;
  const record: Record<string, Buffer> = Object.create(null);
  for (const header of headers) {
    if (!isOwnHeader(header)) record[header.name] = Buffer.from(header.value ?? []);
  }
  return record;
}
