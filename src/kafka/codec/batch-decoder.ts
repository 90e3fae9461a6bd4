import { messageOf } from '../../core/errors.js';
import type { Header } from '../../core/model.js';
import { int64At } from '../connection/data-requests.js';
import type { Fetched, InRecord } from '../types.js';
import { At, Attribute, Codec } from './batch-layout.js';
import type { Span } from './batch-splitter.js';
import { decompress } from './compression.js';

/** About what the objects of one decoded record, or one header, take on the heap. */
const OBJECT_BYTES = 160;
/** Records and headers in one batch. Each can be a few bytes long, so the cap on bytes does not bound them. */
const MAX_OBJECTS = 1_000_000;
const TOO_MANY =
  `it counts over ${MAX_OBJECTS} records and headers, which is Ripen's limit for one batch. ` +
  "Lower the producer's batch size, and send its records again";
/** The key of a transaction's marker is a version and then a type, of two bytes each. */
const COMMIT_TYPE = Buffer.from([0, 1]);
const NO_HEADERS: readonly Header[] = [];

/**
 * Decodes spans from the front of the list until the result reaches `maxBytes`, and always at least one.
 * Never throws: a batch that cannot be decoded becomes one `unreadable` record.
 */
export function decodeSpans(spans: readonly Span[], maxBytes: number, into: Fetched): number {
  let taken = 0;
  for (const span of spans) {
    if (taken > 0 && span.batch && into.bytes >= maxBytes) break;
    if (span.batch) decodeSpan(span, span.batch, into);
    into.nextOffset = span.nextOffset;
    taken++;
  }
  return taken;
}

export function nothingFetched(nextOffset: number, replicatedEnd: number, logStart = 0): Fetched {
  return { records: [], logStart, nextOffset, replicatedEnd, bytes: 0, appendTime: true };
}

function decodeSpan(span: Span, batch: Buffer, into: Fetched): void {
  const before = into.records.length;
  try {
    if (span.damage) throw new Error(span.damage);
    decodeRecords(span, batch, into);
  } catch (error) {
    into.records.length = before;
    into.bytes += batch.length;
    into.records.push({
      key: null,
      value: batch,
      headers: NO_HEADERS,
      offset: Math.min(Math.max(span.from, int64At(batch, At.baseOffset)), span.nextOffset - 1),
      // A damaged timestamp could lie far ahead, and hold up everything behind it.
      timestamp: span.damage ? 0 : int64At(batch, At.maxTimestamp),
      unreadable: `The record batch cannot be decoded: ${messageOf(error)}.`,
    });
  }
  if (span.producerId === undefined) return;
  const isMarker = (batch.readInt16BE(At.attributes) & Attribute.control) !== 0;
  for (const record of into.records.slice(before)) {
    record.producerId = span.producerId;
    if (isMarker) record.ends = record.key?.subarray(2, 4).equals(COMMIT_TYPE) ? 'commit' : 'abort';
  }
}

function decodeRecords(span: Span, batch: Buffer, into: Fetched): void {
  const attributes = batch.readInt16BE(At.attributes);
  const codec = attributes & Attribute.codec;
  const appendTime = (attributes & Attribute.appendTime) !== 0;
  const baseOffset = int64At(batch, At.baseOffset);
  const baseTimestamp = int64At(batch, appendTime ? At.maxTimestamp : At.firstTimestamp);
  const count = batch.readInt32BE(At.count);
  // Compaction leaves empty batches behind.
  if (count === 0 && batch.length === At.records) return;
  const body = batch.subarray(At.records);
  const cursor = new Cursor(codec === Codec.none ? body : decompress(codec, body));
  const before = into.records.length;
  let objects = count;
  let previous = baseOffset - 1;

  for (let index = 0; index < count; index++) {
    const end = cursor.varint() + cursor.at;
    cursor.at++; // attributes
    const timestampDelta = cursor.varint();
    const offset = baseOffset + cursor.varint();
    const keyAt = cursor.at;
    cursor.skipField();
    const value = cursor.field();
    const headerCount = cursor.varint();
    objects += headerCount;
    if (headerCount < 0) throw new Error('a count of headers in it is negative');
    if (objects > MAX_OBJECTS) throw new Error(TOO_MANY);
    const headers = headerCount === 0 ? NO_HEADERS : cursor.headers(headerCount);
    if (cursor.at !== end) throw new Error("a record's length does not match its content");
    if (offset <= previous || offset >= span.nextOffset) throw new Error('its offsets are out of order');
    previous = offset;
    if (offset < span.from) continue;
    const timestamp = appendTime ? baseTimestamp : baseTimestamp + timestampDelta;
    into.records.push(new DecodedRecord(cursor.bytes, keyAt, value, headers, offset, timestamp));
  }
  if (cursor.at !== cursor.bytes.length) throw new Error('its count of records does not match its content');
  if (!appendTime && into.records.length > before) into.appendTime = false;
  into.bytes += At.records + cursor.bytes.length + objects * OBJECT_BYTES;
}

/** A class, since these are made by the batch: see "Objects of a batch" in ARCHITECTURE.md. */
class DecodedRecord implements InRecord {
  readonly #bytes: Buffer;
  readonly #keyAt: number;

  constructor(
    bytes: Buffer,
    keyAt: number,
    public value: Buffer | null,
    public headers: readonly Header[],
    public offset: number,
    public timestamp: number,
  ) {
    this.#bytes = bytes;
    this.#keyAt = keyAt;
  }

  /** A view costs more than the rest of a record, and a consumer of `ready` has no use for this one. */
  get key(): Buffer | null {
    return new Cursor(this.#bytes, this.#keyAt).field();
  }
}

class Cursor {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
  ) {}

  /** Zigzag. Not in 32-bit arithmetic, because a timestamp delta can be longer. */
  varint(): number {
    let byte = this.bytes[this.at++];
    if (byte !== undefined && byte < 0x80) return (byte >>> 1) ^ -(byte & 1);
    let value = 0;
    for (let scale = 1; byte !== undefined && scale <= 2 ** 63; scale *= 128) {
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
      byte = this.bytes[this.at++];
    }
    throw new Error('a number in it does not end');
  }

  field(): Buffer | null {
    const length = this.varint();
    return length === -1 ? null : this.bytes.subarray(this.#skip(length), this.at);
  }

  skipField(): void {
    const length = this.varint();
    if (length !== -1) this.#skip(length);
  }

  headers(count: number): Header[] {
    const headers: Header[] = [];
    while (headers.length < count) {
      const name = this.bytes.toString('utf8', this.#skip(this.varint()), this.at);
      headers.push({ name, value: this.field() });
    }
    return headers;
  }

  #skip(length: number): number {
    const start = this.at;
    if (length < 0 || start + length > this.bytes.length) throw new Error('a field in it runs past its end');
    this.at += length;
    return start;
  }
}
