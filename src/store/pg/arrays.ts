/**
 * Columns as arrays in Postgres's binary format, for `unnest`. pg sends a JavaScript array as text, with two
 * regular expression passes per element, but sends a Buffer as it is. Cast each to its exact type in the SQL.
 */
import type { Header } from '../../core/model.js';

const OID = { bool: 16, bytea: 17, int8: 20, int4: 23, text: 25, float8: 701 };
const HEADER_BYTES = 20;
const TWO_32 = 2 ** 32;

type ValueOf<T, V> = (item: T, index: number) => V | null;

/** `write` puts one value at an offset and returns its length. */
function encode<T, V>(
  oid: number,
  items: readonly T[],
  pick: ValueOf<T, V>,
  mostBytes: (value: V) => number,
  write: (out: Buffer, value: V, at: number) => number,
): Buffer {
  const values = items.map(pick);
  const { length: count } = values;
  let size = HEADER_BYTES + 4 * count;
  // By index: arrays of every type come here, and `for...of` would then allocate for each element.
  for (let index = 0; index < count; index++) if (values[index] !== null) size += mostBytes(values[index] as V);
  const out = Buffer.allocUnsafe(size);
  [1, 1, oid, count, 1].forEach((word, index) => void out.writeInt32BE(word, index * 4));
  let at = HEADER_BYTES;
  for (let index = 0; index < count; index++) {
    const value = values[index] as V | null;
    const length = value === null ? -1 : write(out, value, at + 4);
    out.writeInt32BE(length, at);
    at += 4 + Math.max(length, 0);
  }
  return out.subarray(0, at);
}

function writeText(out: Buffer, text: string, at: number): number {
  if (text.length > 48) return out.write(text, at);
  // For a short ASCII string a loop is several times faster than a call into Node.
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code > 127) return out.write(text, at);
    out[at + index] = code;
  }
  return text.length;
}

function writeBytes(out: Buffer, value: Buffer, at: number): number {
  out.set(value, at);
  return value.length;
}

function writeInt8(out: Buffer, value: number, at: number): number {
  const high = Math.floor(value / TWO_32);
  out.writeInt32BE(high, at);
  out.writeUInt32BE(value - high * TWO_32, at + 4);
  return 8;
}

export function texts<T>(items: readonly T[], pick: ValueOf<T, string>): Buffer {
  return encode(OID.text, items, pick, (text) => text.length * 3, writeText);
}

export function byteas<T>(items: readonly T[], pick: ValueOf<T, Buffer>): Buffer {
  return encode(OID.bytea, items, pick, (value) => value.length, writeBytes);
}

export function bigints<T>(items: readonly T[], pick: ValueOf<T, number>): Buffer {
  return encode(OID.int8, items, pick, () => 8, writeInt8);
}

export function integers<T>(items: readonly T[], pick: ValueOf<T, number>): Buffer {
  const write = (out: Buffer, value: number, at: number) => out.writeInt32BE(value, at) - at;
  return encode(OID.int4, items, pick, () => 4, write);
}

export function doubles<T>(items: readonly T[], pick: ValueOf<T, number>): Buffer {
  const write = (out: Buffer, value: number, at: number) => out.writeDoubleBE(value, at) - at;
  return encode(OID.float8, items, pick, () => 8, write);
}

export function booleans<T>(items: readonly T[], pick: ValueOf<T, boolean>): Buffer {
  const write = (out: Buffer, value: boolean, at: number) => out.writeUInt8(Number(value), at) - at;
  return encode(OID.bool, items, pick, () => 1, write);
}

const ARRAYS = { text: texts, bytea: byteas, bigint: bigints, integer: integers, boolean: booleans };

interface Values {
  text: string;
  bytea: Buffer;
  bigint: number;
  integer: number;
  boolean: boolean;
}

/** By a column's name: its type, and its value for an item. */
export type Columns<T> = Record<
  string,
  { [Type in keyof Values]: readonly [Type, ValueOf<T, Values[Type]>] }[keyof Values]
>;

/**
 * A query that gives a row for each of one or more items. It adds its parameters to `values`. A column whose values are
 * all the same, as most are in a burst, is sent once, which spares both sides most of their work.
 */
export function selectRows<T>(items: readonly T[], columns: Columns<T>, values: unknown[]): string {
  const selected = Object.entries(columns).map(([name, [type, pick]], column) => {
    const first = pick(items[0] as T, 0);
    let alike = 1;
    while (alike < items.length && pick(items[alike] as T, alike) === first) alike++;
    const isSame = column > 0 && alike === items.length;
    values.push(isSame ? first : ARRAYS[type](items, pick as ValueOf<T, never>));
    return isSame ? `$${values.length}::${type} as ${name}` : `unnest($${values.length}::${type}[]) as ${name}`;
  });
  return `(select ${selected})`;
}

/** An array as a literal, to be cast to `text[]`. */
export function listLiteral(list: readonly string[]): string {
  return `{${list.map((text) => `"${text.replace(/["\\]/g, '\\$&')}"`).join(',')}}`;
}

/** A `text[]` of array literals, since arrays cannot nest: cast each element to `text[]`. */
export function textLists<T>(items: readonly T[], pick: (item: T) => readonly string[]): Buffer {
  return texts(items, (item) => listLiteral(pick(item)));
}

/** Headers as `jsonb` holds them: pairs of a name and a base64 value. */
export type StoredHeaders = [name: string, value: string | null][];

export function storeHeaders(headers: readonly Header[]): StoredHeaders {
  return headers.map(({ name, value }) => [storableText(name), value?.toString('base64') ?? null]);
}

export function isStoredHeaders(headers: unknown): headers is StoredHeaders {
  const isPair = (pair: unknown) =>
    Array.isArray(pair) &&
    pair.length === 2 &&
    typeof pair[0] === 'string' &&
    (pair[1] === null || typeof pair[1] === 'string');
  return Array.isArray(headers) && headers.every(isPair);
}

export function loadHeaders(stored: StoredHeaders): Header[] {
  return stored.map(([name, value]) => ({ name, value: value === null ? null : Buffer.from(value, 'base64') }));
}

/** Postgres refuses NUL and lone surrogates, and would fail the whole batch. */
export function storableText(text: string): string {
  return Buffer.from(text).toString().replaceAll('\0', '\ufffd');
}
