/** Cuts a partition's fetched bytes into checked batches, without decompressing or decoding any. */

import { type FetchedPartition, int64At } from '../connection/data-requests.js';
import type { Isolation } from '../types.js';
import { At, Attribute, MAGIC } from './batch-layout.js';
import { crc32c } from './checksum.js';
import { unpooled } from './compression.js';

/** A range of offsets, and the batch that holds its records. */
export interface Span {
  /** Records below this offset are not wanted. */
  from: number;
  nextOffset: number;
  /** Missing when there is nothing to deliver: a transaction's marker, or its aborted records. */
  batch?: Buffer;
  /** The leader epoch in which it was written. */
  epoch?: number;
  /** Why the batch cannot be trusted. */
  damage?: string;
  /** In an `uncommitted` read, the producer in whose transaction the batch is. */
  producerId?: string;
}

/** How many times damaged bytes are fetched again before the damage is taken to be in the log itself. */
export const DAMAGE_REFETCHES = 2;

/**
 * Returns the spans from offset `from` on, leaving out a batch that the fetch cut short. Stops before a damaged batch
 * and reports it, unless it is the first and `believeDamage` is set. The spans pin no other partition's bytes.
 */
export function splitBatches(
  fetched: Pick<FetchedPartition, 'bytes' | 'aborted' | 'replicatedEnd'>,
  from: number,
  believeDamage: boolean,
  isolation: Isolation = 'committed',
): { spans: Span[]; damaged: boolean } {
  const spans: Span[] = [];
  if (fetched.bytes.length === 0) return { spans, damaged: false };
  const bytes = unpooled(fetched.bytes);
  const upcoming = fetched.aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<bigint>();
  let fetchOffset = from;

  for (let at = 0; at + At.leaderEpoch <= bytes.length; ) {
    const size = At.leaderEpoch + bytes.readInt32BE(at + At.length);
    if (at + size > bytes.length) break;
    const batch = bytes.subarray(at, size > At.magic ? at + size : undefined);
    at += batch.length;

    const damage = damageOf(batch, fetched.replicatedEnd);
    if (damage) {
      if (!believeDamage || spans.length > 0) return { spans, damaged: true };
      const end = Math.min(endOfDamaged(batch, bytes.subarray(at)), fetched.replicatedEnd);
      return { spans: [{ from, nextOffset: Math.max(end, from + 1), batch, damage }], damaged: false };
    }

    const nextOffset = endOf(batch);
    const attributes = batch.readInt16BE(At.attributes);
    let hidden = (attributes & Attribute.control) !== 0;
    const span: Span = { from: fetchOffset, nextOffset, epoch: batch.readInt32BE(At.leaderEpoch) };
    if (attributes & Attribute.transactional && isolation === 'uncommitted') {
      span.producerId = String(batch.readBigInt64BE(At.producerId));
      hidden = false;
    } else if (attributes & Attribute.transactional) {
      for (let next = upcoming.at(-1); next && next.firstOffset < nextOffset; next = upcoming.at(-1)) {
        aborting.add(next.producerId);
        upcoming.pop();
      }
      const producerId = batch.readBigInt64BE(At.producerId);
      // A producer has one transaction open at a time, so any marker of its own ends the aborted one.
      if (hidden) aborting.delete(producerId);
      else hidden = aborting.has(producerId);
    }
    if (nextOffset <= fetchOffset) continue;
    if (!hidden) span.batch = batch;
    spans.push(span);
    fetchOffset = nextOffset;
  }
  return { spans, damaged: false };
}

function endOf(batch: Buffer): number {
  return int64At(batch, At.baseOffset) + batch.readInt32BE(At.lastOffsetDelta) + 1;
}

function damageOf(batch: Buffer, replicatedEnd: number): string | undefined {
  if (batch.length > At.magic && batch[At.magic] !== MAGIC) return `its format is ${batch[At.magic]}, not ${MAGIC}`;
  if (batch.length < At.records) return 'it is shorter than a batch header';
  if (crc32c(batch.subarray(At.attributes)) !== batch.readUInt32BE(At.crc)) return 'its checksum does not match';
  // The checksum does not cover the base offset, and a wrong one would skip every record up to it.
  if (int64At(batch, At.baseOffset) >= replicatedEnd) return "its offset is past the partition's end";
  return undefined;
}

/** A damaged header must not skip sound records, so it is believed only where two of its fields agree. */
function endOfDamaged(batch: Buffer, following: Buffer): number {
  const agree = batch.length >= At.records && batch.readInt32BE(At.lastOffsetDelta) + 1 === batch.readInt32BE(At.count);
  if (following.length > At.magic && following[At.magic] === MAGIC) return int64At(following, At.baseOffset);
  return agree && following.length === 0 ? endOf(batch) : 0;
}
