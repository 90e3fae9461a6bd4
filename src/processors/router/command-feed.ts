/** Gives each command its position. The router, the relay and the catalog all do it here, so they agree. */

import {
  type Bookmark,
  COMMIT_LAG_MS,
  makeBookmark,
  readBookmark,
  roomForCommitMs,
  writeBookmark,
} from '../../core/flow/bookmark.js';
import { contentKeyOf } from '../../core/flow/import-ids.js';
import { makePosition } from '../../core/flow/position.js';
import type { Placed } from '../../core/flow/reminder.js';
import { placeEvents } from '../../core/flow/watching.js';
import type { RawRecord } from '../../core/model.js';
import type { Batch, Claim, InRecord } from '../../kafka/types.js';
import type { Running } from '../../runtime/context.js';
import { keepTrying } from '../../runtime/loops.js';
import { decoded, sourceOf, unreadableLetter } from '../../runtime/reading.js';
import type { DeadLetter } from '../../store/delivery/dead-letters.js';
import { placeImportedRows } from '../../store/flow/imported-rows.js';
import { firstPositions } from '../../store/flow/resends.js';
import type { Sql } from '../../store/pg/sql.js';
import { Refused, Unreadable, type Wire } from '../../wire/types.js';
import { nextTime, Stamps } from './stamps.js';
import { Transactions } from './transactions.js';

const CHUNK_COMMANDS = 2000;
const CHUNK_BYTES = 4 << 20;

export interface Commands {
  placed: Placed[];
  dead: DeadLetter[];
}

/** How far a partition has been read. No command that is still to come from it has a position before `atMs`. */
export interface Progress {
  nextOffset: number;
  atMs: number;
  /** What to commit, for the partition's next owner. */
  bookmark: Bookmark;
}

export interface Chunk extends Commands {
  progress: Map<Claim, Progress>;
  /** Of the records that were taken. Each chunk costs round trips, so those that are passed over do not end one. */
  bytes: number;
  /** It was cut off by its size, which means a burst. */
  isFull: boolean;
}

interface Times {
  /** The time of the position. */
  atMs: number;
  /** When the record was appended, if that is earlier. A missing command id is derived from this. */
  writtenMs?: number;
  commitLagMs?: number;
}

interface Place extends Times {
  stage: string;
  source: string;
  partition: number;
  offset: number;
}

/** Decodes one record into `into`. If it rejects, it has added nothing. */
export async function placeRecord(wire: Wire, record: RawRecord, place: Place, into: Commands): Promise<void> {
  const { stage, source, atMs, writtenMs = atMs, commitLagMs = 0, partition, offset } = place;
  const arrival = { appendedAt: atMs, position: makePosition(writtenMs, partition, offset, 0) };
  const commands = await wire.decodeCommands(record, arrival);
  if (commands instanceof Unreadable) {
    const position = makePosition(atMs, partition, offset, 0);
    into.dead.push({ source, stage, reason: 'unreadable', error: commands.reason, record, position });
    return;
  }
  commands.forEach((command, index) => {
    if (command instanceof Refused) {
      const { reason: error, id } = command;
      into.dead.push({ source: `${source}/${index}`, stage, reason: 'refused', error, id, record: command.record });
    } else into.placed.push({ command, position: makePosition(atMs, partition, offset, index), commitLagMs });
  });
}

/** Moves a watcher's command to its event's position, an imported row to its version's, and any other resend to its first. */
export async function placeResends(sql: Sql, all: readonly Placed[]): Promise<void> {
  const placed = await placeImportedRows(sql, placeEvents(all));
  const resends = await withFirstPositions(sql, placed, (command) => command.resendKey);
  if (resends.length === 0) return;
  for (const [item, first] of resends) item.position = first;
  // Second, so that a content key inherits the position of an import that was made without one.
  for (const [item, first] of await withFirstPositions(sql, placed, contentKeyOf)) {
    if (first.compare(item.position) < 0) item.position = first;
  }
}

async function withFirstPositions(
  sql: Sql,
  placed: readonly Placed[],
  keyOf: (command: Placed['command']) => Buffer | null,
): Promise<[Placed, Buffer][]> {
  const offers = new Map<string, { key: Buffer; position: Buffer }>();
  const keyed: [Placed, string][] = [];
  for (const item of placed) {
    const key = keyOf(item.command);
    if (!key) continue;
    const hex = key.toString('hex');
    if (!offers.has(hex)) offers.set(hex, { key, position: item.position });
    keyed.push([item, hex]);
  }
  if (offers.size === 0) return [];
  const first = await firstPositions(sql, [...offers.values()]);
  return keyed.map(([item, hex]) => [item, first.get(hex) ?? item.position]);
}

/** What a reader takes of a record: nothing, its good commands, or its dead letters too. */
export type Share = 'nothing' | 'commands' | 'everything';

/** For a reader that takes only some of the commands. It must call `placeResends` itself, on those that it keeps. */
export type ShareOf = (record: RawRecord, atMs: number) => Share;

/** What the feed knows of one partition. */
interface Reading {
  nextOffset: number;
  /** An earlier owner has applied all below this offset. It is read again only to find the open transactions. */
  appliedTo: number;
  /** The running maximum of the append times. */
  atMs: number;
  transactions: Transactions;
}

/**
 * Reads the schedule topic. An append time can step back when a leader changes, but a position's time never does.
 *
 * A record in a Kafka transaction is applied when the commit is read. Its position has the time of the commit, which is
 * taken to be `COMMIT_LAG_MS` before the commit's append, or the record's own time if that is later. It keeps its own
 * offset, so a transaction's commands stay in their order. While one is open the watermark leaves that much room, so
 * none falls behind it. All this follows from the log, and from the corrections of stamps.ts, so every reader and every
 * reading gives the same positions.
 */
export class CommandFeed {
  readonly #readings = new WeakMap<Claim, Reading>();
  readonly #stamps: Stamps;

  constructor(
    private readonly rt: Running,
    private readonly shareOf?: ShareOf,
  ) {
    this.#stamps = new Stamps(rt);
  }

  async *chunks(batches: readonly Batch[]): AsyncGenerator<Chunk> {
    let chunk = emptyChunk();
    const cut = (claim: Claim, reading: Reading) => {
      const full = this.#noteProgress({ ...chunk, isFull: true }, claim, reading);
      chunk = emptyChunk();
      return this.#finish(full);
    };

    for (const batch of batches) {
      const { claim } = batch;
      const reading = await this.#readingOf(batch);
      const corrected = await this.#stamps.corrections(batch, reading.atMs);
      for (const record of batch.records) {
        if (claim.revoked.aborted) break;
        const isNew = record.offset >= reading.appliedTo;
        const atMs = record.unreadable
          ? reading.atMs
          : nextTime(reading.atMs, this.#stampOf(record, batch), corrected.get(record.offset));
        if (isNew && record.ends === 'commit') {
          for await (const { member, appendedMs } of reading.transactions.endedBy(record)) {
            await this.#place(claim, member, timesInTransaction(appendedMs, atMs), chunk);
            if (isFull(chunk)) yield await cut(claim, reading);
          }
        }
        reading.nextOffset = record.offset + 1;
        reading.atMs = atMs;
        if (record.producerId !== undefined) reading.transactions.follow(record.producerId, record, atMs);
        else if (isNew) {
          await this.#place(claim, record, { atMs }, chunk);
          if (isFull(chunk)) yield await cut(claim, reading);
        }
      }
      reading.nextOffset = batch.nextOffset;
      this.#noteProgress(chunk, claim, reading);
    }
    if (chunk.progress.size > 0) yield await this.#finish(chunk);
  }

  /** Call when the chunk is dealt with. */
  commit(chunk: Chunk): void {
    for (const [claim, { bookmark }] of chunk.progress) {
      const { offset, metadata } = writeBookmark(bookmark);
      void claim.commit(offset, metadata);
    }
  }

  async #readingOf({ claim, from, logStart }: Batch): Promise<Reading> {
    let reading = this.#readings.get(claim);
    if (!reading) {
      const { readTo, appliedTo, atMs, open } = readBookmark(claim.start);
      reading = { nextOffset: readTo, appliedTo, atMs, transactions: new Transactions(this.rt, claim, open, readTo) };
    }
    // The log was truncated, and is read from its start.
    if (from < reading.nextOffset) {
      const transactions = new Transactions(this.rt, claim, [], from);
      reading = { nextOffset: from, appliedTo: from, atMs: reading.atMs, transactions };
    }
    this.#readings.set(claim, reading);
    await reading.transactions.forgetBelow(logStart);
    return reading;
  }

  #stampOf({ timestamp }: InRecord, { appendTime }: Batch): number {
    // On a misconfigured topic the time is a producer's, and one from the future would hold back all after it.
    return appendTime ? timestamp : Math.min(timestamp, Math.floor(this.rt.clock.now()));
  }

  async #place(claim: Claim, record: InRecord, times: Times, chunk: Chunk): Promise<void> {
    const share = this.shareOf?.(record, times.atMs) ?? 'everything';
    if (share === 'nothing') return;
    chunk.bytes += record.value?.length ?? 0;
    const into: Commands = share === 'everything' ? chunk : { placed: chunk.placed, dead: [] };
    if (record.unreadable) {
      into.dead.push(unreadableLetter('router', claim, record, record.unreadable));
      return;
    }
    const { partition } = claim;
    const { offset } = record;
    const place = { stage: 'router', source: sourceOf(claim, record), partition, offset, ...times };
    await decoded(this.rt, claim.topic, () => placeRecord(this.rt.wire, record, place, into));
  }

  #noteProgress(chunk: Chunk, claim: Claim, { nextOffset, appliedTo, atMs, transactions }: Reading): Chunk {
    if (claim.revoked.aborted) return chunk;
    const bookmark = makeBookmark({ readTo: nextOffset, appliedTo, atMs }, transactions.open());
    chunk.progress.set(claim, { nextOffset, atMs: atMs - roomForCommitMs(bookmark), bookmark });
    return chunk;
  }

  async #finish(chunk: Chunk): Promise<Chunk> {
    if (this.shareOf) return chunk;
    await keepTrying(this.rt, 'look up resent commands', () => placeResends(this.rt.db, chunk.placed));
    return chunk;
  }
}

function timesInTransaction(appendedMs: number, commitMs: number): Times {
  const writtenMs = Math.min(appendedMs, commitMs);
  const atMs = Math.max(writtenMs, commitMs - COMMIT_LAG_MS);
  return { atMs, writtenMs, commitLagMs: commitMs - atMs };
}

function emptyChunk(): Chunk {
  return { placed: [], dead: [], progress: new Map(), bytes: 0, isFull: false };
}

function isFull({ placed, dead, bytes }: Chunk): boolean {
  return placed.length + dead.length >= CHUNK_COMMANDS || bytes >= CHUNK_BYTES;
}
