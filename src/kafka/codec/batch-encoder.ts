import { compress, WRITTEN_CODEC } from '#codecs';
import type { Header } from '../../core/model.js';
import type { Fence } from '../produce/fence.js';
import type { OutRecord, Trailer } from '../types.js';
import { At, Codec, MAGIC } from './batch-layout.js';
import { crc32c } from './checksum.js';

const WORTH_COMPRESSING_BYTES = 512;
const SAMPLE = { bytes: 4096, fromBytes: 200_000 };
/** A record's length and its offset delta, at their longest. */
export const RECORD_FRAMING_BYTES = 10;

interface BatchOptions {
  timestampMs: number;
  compress: boolean;
  fence?: Fence | undefined;
}

/** The encoded size of a record, less its framing. */
export function recordBytes({ key, value, headers, trailer }: OutRecord): number {
  const count = (headers?.length ?? 0) + (trailer?.count ?? 0);
  let size = 2 + fieldBytes(key) + fieldBytes(value) + varintBytes(count) + (trailer?.bytes.length ?? 0);
  if (headers) for (const header of headers) size += fieldBytes(header.name) + fieldBytes(header.value);
  return size;
}

/** One batch of at least one record, written straight into one buffer. `sizes` are the records' `recordBytes`. */
export function encodeBatch(records: readonly OutRecord[], sizes: readonly number[], options: BatchOptions): Buffer {
  const out = Buffer.allocUnsafe(sizes.reduce((sum, size) => sum + size + RECORD_FRAMING_BYTES, At.records));
  let at: number = At.records;
  let index = 0;
  for (const { key, value, headers, trailer, serial = 0 } of records) {
    at = writeVarint(out, at, (sizes[index] ?? 0) + varintBytes(index));
    out[at++] = 0; // attributes
    out[at++] = 0; // timestamp delta
    at = writeVarint(out, at, index++);
    at = writeField(out, writeField(out, at, key), value);
    at = writeVarint(out, at, (headers?.length ?? 0) + (trailer?.count ?? 0));
    if (headers) for (const header of headers) at = writeField(out, writeField(out, at, header.name), header.value);
    if (trailer) at = writeTrailer(out, at, trailer, serial);
  }
  if (options.compress && isWorthCompressing(out.subarray(At.records, at))) {
    const packed = compress(out.subarray(At.records, at));
    if (At.records + packed.length < at) {
      const end = At.records + packed.copy(out, At.records);
      return seal(out.subarray(0, end), records.length, WRITTEN_CODEC, options);
    }
  }
  return seal(out.subarray(0, at), records.length, Codec.none, options);
}

/** Trying to compress what is encrypted or compressed takes longer than sending it, so a large batch is sampled first. */
function isWorthCompressing(bytes: Buffer): boolean {
  if (bytes.length < SAMPLE.fromBytes) return bytes.length >= WORTH_COMPRESSING_BYTES;
  const middle = bytes.length >> 1;
  return compress(bytes.subarray(middle, middle + SAMPLE.bytes)).length < SAMPLE.bytes;
}

/** The last header's value must end in as many zeros as a record's `serial` can have digits. */
export function encodeTrailer(headers: readonly Header[]): Trailer {
  const bytes = Buffer.allocUnsafe(headers.reduce((sum, h) => sum + fieldBytes(h.name) + fieldBytes(h.value), 0));
  headers.reduce((at, { name, value }) => writeField(bytes, writeField(bytes, at, name), value), 0);
  return { count: headers.length, bytes };
}

function writeTrailer(out: Buffer, from: number, { bytes }: Trailer, serial: number): number {
  out.set(bytes, from);
  const end = from + bytes.length;
  for (let at = end - 1, rest = serial; rest > 0; rest = Math.floor(rest / 10)) out[at--] = 0x30 + (rest % 10);
  return end;
}

function seal(batch: Buffer, count: number, codec: number, { timestampMs, fence }: BatchOptions): Buffer {
  const timestamp = BigInt(Math.floor(timestampMs));
  batch.fill(0, At.baseOffset, At.length);
  batch.writeInt32BE(batch.length - At.leaderEpoch, At.length);
  batch.writeInt32BE(-1, At.leaderEpoch);
  batch[At.magic] = MAGIC;
  batch.writeInt16BE(codec, At.attributes);
  batch.writeInt32BE(count - 1, At.lastOffsetDelta);
  batch.writeBigInt64BE(timestamp, At.firstTimestamp);
  batch.writeBigInt64BE(timestamp, At.maxTimestamp);
  batch.writeBigInt64BE(fence?.producerId ?? -1n, At.producerId);
  batch.writeInt16BE(fence?.epoch ?? -1, At.producerEpoch);
  batch.writeInt32BE(fence?.sequence ?? -1, At.baseSequence);
  batch.writeInt32BE(count, At.count);
  batch.writeUInt32BE(crc32c(batch.subarray(At.attributes)), At.crc);
  return batch;
}

function fieldBytes(field: Buffer | string | null): number {
  if (field === null) return 1;
  const length = typeof field === 'string' ? Buffer.byteLength(field) : field.length;
  return varintBytes(length) + length;
}

function writeField(out: Buffer, from: number, field: Buffer | string | null): number {
  if (field === null) return writeVarint(out, from, -1);
  if (typeof field === 'string') {
    const length = Buffer.byteLength(field);
    const at = writeVarint(out, from, length);
    if (length !== field.length || length > 64) return at + out.write(field, at);
    // For short ASCII, a loop costs less than the call into Node.
    for (let index = 0; index < length; index++) out[at + index] = field.charCodeAt(index);
    return at + length;
  }
  const at = writeVarint(out, from, field.length);
  out.set(field, at);
  return at + field.length;
}

/** For a value that is not negative. */
function varintBytes(value: number): number {
  return value < 64 ? 1 : Math.ceil((33 - Math.clz32(value)) / 7);
}

function writeVarint(out: Buffer, from: number, value: number): number {
  let at = from;
  let rest = ((value << 1) ^ (value >> 31)) >>> 0;
  for (; rest > 0x7f; rest >>>= 7) out[at++] = (rest & 0x7f) | 0x80;
  out[at++] = rest;
  return at;
}
