/** The checksum and the compression of batches, by addons that load at first use. Bundlers get portable.ts instead. */
import { createRequire } from 'node:module';
import { Codec } from './batch-layout.js';
import type { Lz4Frame } from './lz4-frame.js';

const require = createRequire(import.meta.url);
let lz4Addon: typeof import('lz4-napi') | undefined;
let crcAddon: typeof import('@node-rs/crc32') | undefined;

function lz4(): typeof import('lz4-napi') {
  lz4Addon ??= require('lz4-napi') as typeof import('lz4-napi');
  return lz4Addon;
}

export function crc32c(bytes: Buffer): number {
  crcAddon ??= require('@node-rs/crc32') as typeof import('@node-rs/crc32');
  return crcAddon.crc32c(bytes);
}

/** The codec that `compress` writes. */
export const WRITTEN_CODEC: number = Codec.lz4;

export function compress(bytes: Buffer): Buffer {
  return lz4().compressFrameSync(bytes);
}

export function decompressLz4(frame: Lz4Frame): Buffer {
  const [block, ...others] = frame.blocks;
  if (!block?.compressed || others.length > 0 || frame.hasChecksums) return lz4().decompressFrameSync(frame.bytes);
  // Given the size, the addon allocates once, and takes half the time.
  const size = Buffer.alloc(4);
  size.writeUInt32LE(frame.size);
  return lz4().uncompressSync(Buffer.concat([size, block.bytes]));
}
