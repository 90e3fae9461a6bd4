import { decodeSpans, nothingFetched } from '../codec/batch-decoder.js';
import { DAMAGE_REFETCHES, type Span, splitBatches } from '../codec/batch-splitter.js';
import type { FetchedPartition } from '../connection/data-requests.js';
import { sharedController } from '../connection/waiting.js';
import type { Batch, Claim, Commit, Committed, Isolation, ReaderOptions } from '../types.js';
import { Epochs } from './epochs.js';

/** About what a queued span takes on the heap, beside its batch. */
const SPAN_BYTES = 160;

export interface ClaimOwner {
  readonly ending: AbortSignal;
  /** What can be fetched or polled has changed. */
  changed(): void;
  commit(commit: Commit): Promise<void>;
  /** Revokes every claim, and joins the group again. */
  rejoin(): void;
}

/** One partition's place and its queue. Batches wait as they came, compressed, and are decoded when polled. */
export class PartitionClaim implements Claim {
  readonly topic: string;
  readonly partition: number;
  readonly start: Committed;
  /** Where the next fetch starts. The queue runs without a gap from what was last polled up to here. */
  fetchOffset: number;
  /** Whether the group has a place in this partition, so that records missing at `fetchOffset` are a loss. */
  anchored: boolean;
  paused = false;
  queuedBytes = 0;
  replicatedEnd = Number.POSITIVE_INFINITY;
  readonly epochs = new Epochs();
  readonly #owner: ClaimOwner;
  readonly #revocation = sharedController();
  readonly #isolation: Isolation | undefined;
  #logStart = 0;
  #queue: Span[] = [];
  #refetches = 0;
  #isRestarting = false;
  #lastCommit: { offset: number; metadata: string; done: Promise<void> | undefined };

  /** `source` says where `committed` came from. */
  constructor(
    { leaderEpoch, schemaVersion: _, savedMs: _saved, ...committed }: Commit,
    source: 'kafka' | 'fallback' | 'log-start',
    owner: ClaimOwner,
    { isolation, resumeAt }: Pick<ReaderOptions, 'isolation' | 'resumeAt'> = {},
  ) {
    const start = { ...committed, offset: resumeAt?.(committed) ?? committed.offset };
    this.topic = start.topic;
    this.partition = start.partition;
    this.start = start;
    this.fetchOffset = start.offset;
    this.anchored = source !== 'log-start';
    if (leaderEpoch !== undefined) this.epochs.note(leaderEpoch, committed.offset);
    this.#owner = owner;
    this.#isolation = isolation;
    this.#lastCommit = { ...committed, done: source === 'kafka' ? Promise.resolve() : undefined };
  }

  get ending(): AbortSignal {
    return this.#owner.ending;
  }

  get revoked(): AbortSignal {
    return this.#revocation.signal;
  }

  /** The offset that was last committed, or at which it started. */
  get committed(): number {
    return this.#lastCommit.offset;
  }

  get pollable(): boolean {
    return !this.paused && this.#queue.length > 0;
  }

  pause(): void {
    if (this.paused) return;
    this.paused = true;
    // Its queue may now have to make room for the others.
    if (this.queuedBytes > 0) this.#owner.changed();
  }

  resume(): void {
    if (!this.paused || this.revoked.aborted) return;
    this.paused = false;
    this.#owner.changed();
  }

  rewind(offset: number): void {
    if (this.revoked.aborted) return;
    this.#moveTo(offset);
    this.#owner.changed();
  }

  commit(offset: number, metadata = this.#lastCommit.metadata): Promise<void> {
    const last = this.#lastCommit;
    if (this.revoked.aborted || this.#isRestarting) return Promise.resolve();
    if (offset < last.offset) return last.done ?? Promise.resolve();
    if (offset === last.offset && metadata === last.metadata && last.done) return last.done;
    const done = this.#owner.commit({ ...this.start, offset, metadata, leaderEpoch: this.epochs.reaching(offset) });
    this.#lastCommit = { offset, metadata, done };
    return done;
  }

  /** Queues the answer to a fetch from `fetchOffset`. False, having taken nothing, if the log must be checked first. */
  accept(fetched: FetchedPartition): boolean {
    const believeDamage = this.#refetches >= DAMAGE_REFETCHES;
    const { spans, damaged } = splitBatches(fetched, this.fetchOffset, believeDamage, this.#isolation);
    if (!this.epochs.admits(spans.at(-1)?.epoch ?? -1)) return false;
    if (spans.length > 0) this.#refetches = 0;
    if (damaged) this.#refetches++;
    this.replicatedEnd = fetched.replicatedEnd;
    this.#logStart = fetched.logStart;
    for (const span of spans) this.#enqueue(span);
    return true;
  }

  /** Passes over records that are gone. The caller is told by a batch's `nextOffset`, and can commit it. */
  skipTo(offset: number): void {
    this.#logStart = offset;
    this.#enqueue({ from: this.fetchOffset, nextOffset: offset });
  }

  /**
   * For a log that has lost its end, from `offset` on. Only then may a commit go backwards. The claim is then given up,
   * since what its holder remembers of offsets tells of records that are gone.
   */
  async restartAt(offset: number, logStart: number): Promise<void> {
    this.evict();
    this.#isRestarting = true;
    const from = Math.max(Math.min(offset, this.#lastCommit.offset), logStart);
    await this.#owner.commit({ ...this.start, offset: from, metadata: '', isRewound: true });
    this.#owner.rejoin();
  }

  /** Frees the queue, which will be fetched again. */
  evict(): void {
    this.#moveTo(this.#queue[0]?.from ?? this.fetchOffset);
  }

  /** Decodes from the front of the queue, until about `maxBytes`. */
  take(maxBytes: number): Batch {
    const known = Number.isFinite(this.replicatedEnd) ? this.replicatedEnd : 0;
    const nothing = nothingFetched(this.fetchOffset, Math.max(known, this.fetchOffset), this.#logStart);
    const batch = { ...nothing, claim: this, from: this.#queue[0]?.from ?? this.fetchOffset };
    const taken = decodeSpans(this.#queue, maxBytes, batch);
    for (const span of this.#queue.splice(0, taken)) this.queuedBytes -= bytesOf(span);
    return batch;
  }

  revoke(): void {
    this.evict();
    this.#revocation.abort();
  }

  #enqueue(span: Span): void {
    this.#queue.push(span);
    this.epochs.note(span.epoch ?? -1, span.nextOffset);
    this.queuedBytes += bytesOf(span);
    this.fetchOffset = span.nextOffset;
    this.anchored = true;
  }

  #moveTo(offset: number): void {
    this.#queue = [];
    this.queuedBytes = 0;
    this.#refetches = 0;
    this.fetchOffset = offset;
  }
}

function bytesOf(span: Span): number {
  return SPAN_BYTES + (span.batch?.length ?? 0);
}
