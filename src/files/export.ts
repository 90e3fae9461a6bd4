// The formats of `list`, which `import` reads back to the same reminders, byte for byte.

import { isUtf8 } from 'node:buffer';
import { KEEP_FIRST_HEADER, keepsFirst } from '../core/flow/keep-first.js';
import { orderKeyOf } from '../core/flow/order.js';
import { formatExactDuration } from '../core/input/duration.js';
import type { Repeat } from '../core/input/fields.js';
import { isBytesHeader, ORDER_KEY_HEADER } from '../core/input/payload.js';
import type { Header, Lane } from '../core/model.js';
import { csvCell } from './csv-cell.js';
import { jsonFault } from './import/json-text.js';

export interface ExportRow {
  id: string;
  kind: string;
  /** For a series, its next due time. */
  dueAt: Date | null;
  state: string;
  tags: readonly string[];
  payload: Buffer | null;
  headers: readonly Header[];
  lane: Lane;
  expiresAfterMs: number | null;
  repeat: Repeat | null;
  target: string | null;
  targetKey: Buffer | null;
}

const COLUMNS =
  'id,kind,dueAt,state,tags,payload,payloadBase64,headers,lane,expiresAfter,repeat,target,orderKey,keepFirst';
const PLAIN_TAG = /^[\p{L}\p{N}_:./@#-]+$/u;

/** The first line of a CSV export, without a line break. */
export function csvHeader(): string {
  return COLUMNS;
}

/** A CSV record, without a line break, in which a spreadsheet finds no formula. */
export function toCsvLine(row: ExportRow): string {
  const json = payloadJson(row);
  const { payloadBase64, headers, lane, expiresAfter, repeat, target, orderKey, keepFirst } = optionalFields(row, json);
  const tags = row.tags.every((tag) => PLAIN_TAG.test(tag)) ? row.tags.join(',') : JSON.stringify(row.tags);
  const cells = [row.id, row.kind, row.dueAt?.toISOString(), row.state, tags, json, payloadBase64];
  cells.push(
    headers && JSON.stringify(headers),
    lane,
    expiresAfter,
    repeat && JSON.stringify(repeat),
    typeof target === 'object' ? JSON.stringify(target) : target,
    orderKey,
    keepFirst && 'true',
  );
  return cells.map((cell) => csvCell(cell ?? '')).join(',');
}

/** A JSON object, without a line break. Its `payload` is null if there is none, or if it is in `payloadBase64`. */
export function toJsonLine(row: ExportRow): string {
  const text = payloadJson(row);
  // Here `null` says that there is no payload, so a payload that is itself null goes as base64.
  const json = text === 'null' ? undefined : text;
  const { id, kind, dueAt, state, tags } = row;
  const always = JSON.stringify({ id, kind, dueAt, state, tags }).slice(0, -1);
  const optional = JSON.stringify(optionalFields(row, json)).slice(1);
  return `${always},"payload":${json ?? 'null'}${optional === '}' ? '' : ','}${optional}`;
}

/** The payload's own text, if it is JSON that fits in a line as it is. */
function payloadJson({ payload, headers }: ExportRow): string | undefined {
  if (payload === null || headers.some(isBytesHeader) || !isUtf8(payload)) return undefined;
  const text = payload.toString();
  return text === text.trim() && !/[\r\n]/.test(text) && jsonFault(text) === null ? text : undefined;
}

function optionalFields(row: ExportRow, json: string | undefined) {
  const bytes = json === undefined ? row.payload : null;
  return {
    // An empty cell means no payload, so a payload of no bytes is written as bare padding.
    payloadBase64: bytes ? bytes.toString('base64') || '=' : undefined,
    headers: headersOf(
      row.headers.filter(({ name }) => name !== ORDER_KEY_HEADER && name !== KEEP_FIRST_HEADER),
      bytes !== null,
    ),
    lane: row.lane === 'ordinary' ? undefined : row.lane,
    expiresAfter: row.expiresAfterMs === null ? undefined : formatExactDuration(row.expiresAfterMs),
    repeat: row.repeat ?? undefined,
    target: targetOf(row),
    orderKey: orderKeyOf(row) ?? undefined,
    keepFirst: keepsFirst(row) || undefined,
  };
}

/** The topic's name is enough where the record's key is the one that import would give it. */
function targetOf(row: ExportRow): string | object | undefined {
  const { target: topic, targetKey: key } = row;
  if (topic === null || key?.equals(Buffer.from(orderKeyOf(row) ?? row.id))) return topic ?? undefined;
  return key && !isUtf8(key) ? { topic, keyBase64: key.toString('base64') } : { topic, key: key?.toString() ?? null };
}

/** An object where import would make the same headers of it, with the marker that it adds for base64. Else a list. */
function headersOf(headers: readonly Header[], base64: boolean): object | undefined {
  const marked = headers.length > 0 && headers.findIndex(isBytesHeader) === headers.length - 1;
  const own = marked ? headers.slice(0, -1) : headers;
  const object = Object.fromEntries(own.map(({ name, value }) => [name, value?.toString()]));
  const names = Object.keys(object);
  const fits = own.every(
    (each, i) => each.name === names[i] && each.value && isUtf8(each.value) && !isBytesHeader(each),
  );
  if (fits && marked === base64) return own.length > 0 ? object : undefined;
  return headers.map(({ name, value }) =>
    value && !isUtf8(value) ? { name, base64: value.toString('base64') } : { name, value: value?.toString() ?? null },
  );
}
