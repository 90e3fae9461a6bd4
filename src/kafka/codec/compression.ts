/** Reads Kafka's four codecs. Each is loaded at first use, and none may produce more than the cap. */
import { gunzipSync } from 'node:zlib';
import * as codecs from '#codecs';
import lazy from '#lazy';
import { Codec } from './batch-layout.js';
import { readLz4Frame } from './lz4-frame.js';

export const MAX_BATCH_BYTES = 64 * 2 ** 20;

const OVER_CAP =
  `it decompresses to more than ${MAX_BATCH_BYTES / 2 ** 20} MiB, which is Ripen's limit for one batch. ` +
  "Lower the producer's batch size, and send its records again";

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;
const ZSTD_MAGIC = 0xfd2fb528;
const ZSTD_MAX_WINDOW_BYTES = 2 ** 27;
const ZSTD_MAX_MOVED_BYTES = 2 ** 31;

let uncompressSnappy: ((block: Uint8Array, length: number) => Uint8Array) | undefined;

/** Throws if the bytes are corrupt, or stand for more than `MAX_BATCH_BYTES`. */
export function decompress(codec: number, bytes: Buffer): Buffer {
  try {
    return decompressWith(codec, bytes);
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? new Error(OVER_CAP) : error;
  }
}

function decompressWith(codec: number, bytes: Buffer): Buffer {
  switch (codec) {
    case Codec.gzip:
      return unpooled(gunzipSync(bytes, { maxOutputLength: MAX_BATCH_BYTES }));
    case Codec.snappy:
      return decompressSnappy(bytes);
    case Codec.lz4:
      return decompressLz4(bytes);
    case Codec.zstd:
      return decompressZstd(bytes);
    default:
      throw new Error(`compression codec ${codec} is unknown`);
  }
}

/** A copy, if `bytes` would otherwise pin a larger allocation. */
export function unpooled(bytes: Buffer): Buffer {
  if (bytes.buffer.byteLength <= bytes.length * 1.05) return bytes;
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  bytes.copy(copy);
  return copy;
}

function capped(size: number): number {
  if (size > MAX_BATCH_BYTES) throw new Error(OVER_CAP);
  return size;
}

function joined(parts: Buffer[]): Buffer {
  return parts.length === 1 && parts[0] ? parts[0] : Buffer.concat(parts);
}

/** librdkafka writes one raw block. Java writes xerial's header, then blocks with a length before each. */
function decompressSnappy(bytes: Buffer): Buffer {
  let size = 0;
  const read = (block: Buffer) => {
    const length = snappyLength(block);
    size = capped(size + length);
    uncompressSnappy ??= lazy.snappy().snappyUncompressor();
    return Buffer.from(uncompressSnappy(block, length).buffer);
  };
  if (!bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return read(bytes);
  const parts: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < bytes.length; ) {
    const end = at + 4 + bytes.readUInt32BE(at);
    parts.push(read(bytes.subarray(at + 4, end)));
    at = end;
  }
  return joined(parts);
}

/** A block begins with the length of its content, as a varint of up to five bytes. */
function snappyLength(block: Buffer): number {
  let length = 0;
  for (const [index, byte] of block.subarray(0, 5).entries()) {
    length += (byte & 0x7f) * 128 ** index;
    if (byte < 0x80) return length;
  }
  throw new Error('its snappy block has no length');
}

/** The library takes no limit, so the frame is measured first. */
function decompressLz4(bytes: Buffer): Buffer {
  const frame = readLz4Frame(bytes);
  capped(frame.size);
  return codecs.decompressLz4(frame);
}

function decompressZstd(bytes: Buffer): Buffer {
  const zstd = lazy.zstd();
  checkZstdWindows(bytes);
  const parts: Buffer[] = [];
  let size = 0;
  const stream = new zstd.Decompress((part) => {
    size = capped(size + part.length);
    parts.push(Buffer.from(part));
  });
  stream.push(bytes, true);
  return unpooled(Buffer.concat(parts));
}

/** The library allocates whatever window a frame asks for, and moves all of it after each block. */
function checkZstdWindows(bytes: Buffer): void {
  let movedBytes = 0;
  for (let at = 0; at < bytes.length; ) {
    if (bytes.readUInt32LE(at) !== ZSTD_MAGIC) throw new Error('it is not a zstd frame');
    const flags = bytes.readUInt8(at + 4);
    const singleSegment = (flags >> 5) & 1;
    const descriptor = bytes.readUInt8(at + 5);
    const sizeBytes = flags >> 6 ? 1 << (flags >> 6) : singleSegment;
    at += 6 - singleSegment + (flags & 3 ? 1 << ((flags & 3) - 1) : 0);
    const windowBytes = singleSegment
      ? bytes.readUIntLE(at, Math.min(sizeBytes, 6))
      : 2 ** (10 + (descriptor >> 3)) * (1 + (descriptor & 7) / 8);
    at += sizeBytes;
    for (let last = 0; !last; ) {
      const header = bytes.readUIntLE(at, 3);
      const isRun = ((header >> 1) & 3) === 1;
      last = header & 1;
      at += 3 + (isRun ? 1 : header >> 3);
      movedBytes += windowBytes;
      if (windowBytes > ZSTD_MAX_WINDOW_BYTES || movedBytes > ZSTD_MAX_MOVED_BYTES) {
        throw new Error('its zstd window is too large');
      }
    }
    if (flags & 0x04) at += 4;
  }
}
