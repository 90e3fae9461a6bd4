/** The reminders that release holds in memory, and the offsets that may be committed behind them. */
import type { Entry } from '../../core/model.js';
import type { Batch, Claim } from '../../kafka/types.js';
import { Timetable } from './timetable.js';

// What holding one packed entry costs besides its bytes.
const ENTRY_OVERHEAD_BYTES = 100;

/** A stretch of a partition of `delay.final`, from offset `from` up to `to`. No commit passes it while it is open. */
interface Origin {
  claim: Claim;
  from: number;
  to: number;
  /** How many of its entries are in memory. */
  left: number;
  bytes: number;
}

/** A partition of `ready`, out of how many the topic had when it was chosen. */
export interface Destination {
  partition: number;
  partitions: number;
}

/** A stretch whose entries for one destination were dropped from memory unsent. See gaps.ts. */
export interface Gap extends Origin, Destination {
  /** No entry that was dropped is due later. */
  lastDueAt: number;
  /** Where the entries that are back in memory end. Once this is set, the gap grows no more. */
  readTo: number | undefined;
}

export interface Queued extends Entry {
  origin: Origin | Gap;
}

/** An entry that waits. A `Buffer` of its own would double its size. */
interface Packed extends Omit<Queued, 'body'> {
  bytes: ArrayBufferLike;
  start: number;
  length: number;
}

export class ReleaseQueue {
  bytes = 0;
  readonly #upcoming = new Timetable<Packed>();
  /** By the watermark that they wait for. */
  readonly #blocked = new Timetable<Packed>();
  /** What was due on arrival, in offset order. */
  readonly #overdue: Queued[][] = [];
  /** The batches that have entries in memory, oldest first, and where the last batch ended. */
  readonly #reading = new WeakMap<Claim, { open: Origin[]; to: number }>();
  /** At most two for a claim and a destination: one that is being read again, and one that grows. */
  #gaps: Gap[] = [];

  /** `onGap` is called when `nextGap` may have a new answer. */
  constructor(private readonly onGap: () => void) {}

  add(batch: Batch, entries: readonly Entry[], nowMs: number): void {
    const { claim, nextOffset } = batch;
    const bytes = batch.bytes + entries.length * ENTRY_OVERHEAD_BYTES;
    const origin = { claim, from: batch.records[0]?.offset ?? nextOffset, to: nextOffset, left: entries.length, bytes };
    const overdue: Queued[] = [];
    for (const { dueAt, body } of entries) {
      if (dueAt <= nowMs) overdue.push({ dueAt, body, origin });
      else this.postpone({ dueAt, body, origin });
    }
    if (overdue.length > 0) this.#overdue.push(overdue.reverse());
    const open = this.#reading.get(claim)?.open ?? [];
    open.push(origin);
    this.#reading.set(claim, { open, to: nextOffset });
    this.bytes += bytes;
    if (entries.length === 0) this.#finish(origin);
  }

  /** Removes what is due, within the limits. Each must come back through `done`, `postpone`, `block` or `evict`. */
  take(nowMs: number, limit: { count: number; bytes: number }): Queued[] {
    const taken: Queued[] = [];
    for (let bytes = 0; taken.length < limit.count && bytes < limit.bytes; ) {
      const entry = this.#nextDue(nowMs);
      if (!entry) break;
      // The partition's next owner reads it again.
      if (entry.origin.claim.revoked.aborted) this.done(entry);
      else {
        taken.push(entry);
        bytes += entry.body.length;
      }
    }
    return taken;
  }

  done({ origin }: Queued): void {
    if (--origin.left === 0) this.#finish(origin);
  }

  postpone(entry: Queued): void {
    this.#upcoming.add(entry.dueAt, pack(entry));
  }

  block(entry: Queued, needsMs: number): void {
    this.#blocked.add(needsMs, pack(entry));
  }

  /** Forgets an entry, and keeps its place in the log. Refuses one that was read again, so that a gap always shrinks. */
  evict(entry: Queued, { partition, partitions }: Destination): boolean {
    const { origin, dueAt } = entry;
    if (isGap(origin)) return false;
    const { claim, from, to } = origin;
    const fresh = { claim, from, to, left: 0, bytes: 0, lastDueAt: dueAt, readTo: undefined, partition, partitions };
    const gap = this.#gaps.find((other) => other.readTo === undefined && isSameRoute(other, fresh));
    if (gap) {
      gap.from = Math.min(gap.from, from);
      gap.to = Math.max(gap.to, to);
      gap.lastDueAt = Math.max(gap.lastDueAt, dueAt);
    } else {
      this.#gaps.push(fresh);
      this.onGap();
    }
    this.done(entry);
    return true;
  }

  /** A gap that has nothing in memory, to be read from `from` and passed to `refill`. Gaps take turns. */
  nextGap(): Gap | undefined {
    const gaps = this.#gaps.filter(({ claim }) => !claim.revoked.aborted);
    const isBehind = (gap: Gap) =>
      gap.readTo === undefined && gaps.some((other) => other.readTo !== undefined && isSameRoute(other, gap));
    const next = gaps.find((gap) => gap.left === 0 && !isBehind(gap));
    this.#gaps = next ? [...gaps.filter((gap) => gap !== next), next] : gaps;
    if (next) next.readTo = next.from;
    return next;
  }

  /** Takes back a gap's entries below `nextOffset`. They are outside `bytes`, so they keep nothing else out. */
  refill(gap: Gap, entries: readonly Entry[], nextOffset: number): void {
    gap.readTo = nextOffset;
    gap.left = entries.length;
    if (entries.length === 0) this.#finish(gap);
    else this.#overdue.push(entries.map(({ dueAt, body }) => ({ dueAt, body, origin: gap })).reverse());
  }

  unblock(watermarkMs: number): void {
    for (let entry = this.#blocked.take(watermarkMs); entry; entry = this.#blocked.take(watermarkMs))
      this.#upcoming.add(entry.dueAt, entry);
  }

  /** How many entries were due on arrival, and have yet to be taken. */
  get backlog(): number {
    return this.#overdue.reduce((count, entries) => count + entries.length, 0);
  }

  get isBlocked(): boolean {
    return this.#blocked.soonest < Infinity;
  }

  get nextDueAt(): number {
    return this.#overdue.length > 0 ? -Infinity : this.#upcoming.soonest;
  }

  #nextDue(nowMs: number): Queued | undefined {
    const packed = this.#upcoming.take(nowMs);
    const entry = packed ? unpack(packed) : this.#overdue[0]?.pop();
    if (this.#overdue[0]?.length === 0) this.#overdue.shift();
    return entry;
  }

  /** Commits up to the oldest batch or gap that still has an entry unreleased. */
  #finish(origin: Origin | Gap): void {
    const { claim } = origin;
    const { open, to } = this.#reading.get(claim) as { open: Origin[]; to: number };
    if (isGap(origin)) {
      origin.from = origin.readTo ?? origin.from;
      if (origin.from >= origin.to) this.#gaps = this.#gaps.filter((gap) => gap !== origin);
      this.onGap();
    } else {
      this.bytes -= origin.bytes;
      open.splice(open.indexOf(origin), 1);
    }
    const gapStarts = this.#gaps.filter((gap) => gap.claim === claim).map(({ from }) => from);
    void claim.commit(Math.min(open[0]?.from ?? to, ...gapStarts));
  }
}

function pack({ dueAt, origin, body }: Queued): Packed {
  return { dueAt, origin, bytes: body.buffer, start: body.byteOffset, length: body.length };
}

function unpack({ dueAt, origin, bytes, start, length }: Packed): Queued {
  return { dueAt, body: Buffer.from(bytes, start, length), origin };
}

function isGap(origin: Origin | Gap): origin is Gap {
  return 'lastDueAt' in origin;
}

function isSameRoute(a: Gap, b: Gap): boolean {
  return a.claim === b.claim && a.partition === b.partition && a.partitions === b.partitions;
}
