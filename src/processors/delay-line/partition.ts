/**
 * One partition of a delay line's source. Its records leave in their order, one send at a time, and an offset is
 * committed only when Kafka has every record before it. So a crash can repeat records, but their first copies are in order.
 */
import { isRipenError } from '../../core/errors.js';
import { groupBy } from '../../core/lists.js';
import type { Batch, Claim, InRecord, Kafka, TopicPartition } from '../../kafka/types.js';
import { keepTrying, type Supervision } from '../../runtime/loops.js';
import { copiesOf, destinationOf, keptOf, keyPrefixOf } from './records.js';
import type { Line } from './rules.js';
import { Sightings } from './sightings.js';

export interface LineContext extends Supervision {
  kafka: Kafka;
  line: Line;
  /** Of this process, since it started. */
  totals: { passed: number; lost: number };
}

// Sleeps end on multiples of this, so that a steady stream's partitions share their requests.
const TICK_MS = 5;
// So that a step in the clock is noticed.
const LONGEST_SLEEP_MS = 60_000;

export class LinePartition {
  /** The memory that a fetch pins while it is being sent. Records that wait are within a share of their own. */
  fetchedBytes = 0;
  readonly #keyPrefix: string;
  readonly #sightings: Sightings;
  /** The first offset that has not been passed on. */
  #next: number;
  #logEnd = 0;
  /** The records in hand, when they were fetched, and the offset that follows them. */
  #records: InRecord[] = [];
  #fetchedAtMs = 0;
  #afterRecords = 0;
  /** Whether their timestamps are the broker's. */
  #isAppendTime = true;

  /** The signal of `context` must also abort when the claim is revoked. */
  constructor(
    private readonly context: LineContext,
    private readonly claim: Claim,
  ) {
    this.#keyPrefix = keyPrefixOf(context.line.groupId, claim.start);
    this.#sightings = new Sightings(context.line.delayMs, claim.start.metadata);
    this.#next = claim.start.offset;
  }

  get next(): number {
    return this.#next;
  }

  /** Records are arriving unread, and only a look at the log's end can tell when. */
  get countsFromSightings(): boolean {
    return !this.#isAppendTime && this.#records.length > 0;
  }

  get waiting(): number {
    return Math.max(this.#logEnd - this.#next, 0);
  }

  /** When the next record is due, or the latest that this can be if it is not fetched. Infinity if none waits. */
  get dueAtMs(): number {
    const [head] = this.#records;
    return head ? this.#dueAt(head) : this.#sightings.firstSeenMs(this.#next) + this.context.line.delayMs;
  }

  sawEnd(end: number): void {
    // A lower end is that of a new topic, or of a truncated log, and the claim is about to be revoked.
    this.#logEnd = Math.max(end, this.#logEnd);
    if (end > this.#next) this.#sightings.add(end, this.context.clock.now());
    this.#commit();
  }

  /** Passes on each record of a batch when it is due. Keeps about `shareBytes` while it waits, and rewinds for the rest. */
  async pass(batch: Batch, shareBytes: number): Promise<void> {
    const { clock, signal, totals } = this.context;
    this.#hold(batch);
    for (let isFirstTurn = true; !signal.aborted; isFirstTurn = false) {
      const nowMs = clock.now();
      const later = this.#records.findIndex((record) => record.unreadable || this.#dueAt(record) > nowMs);
      const due = later < 0 ? this.#records : this.#records.slice(0, later);
      if (due.length > 0) await this.#send(due);
      totals.passed += due.length;
      this.#records = this.#records.slice(due.length);
      if (isFirstTurn) this.#keepOnly(shareBytes);
      const [head] = this.#records;
      this.#next = head?.offset ?? this.#afterRecords;
      this.#sightings.forgetBefore(this.#next);
      this.#commit();
      if (!head) return;
      if (head.unreadable) this.context.log.error({}, this.#stuckAt(head, head.unreadable));
      const wakeAt = head.unreadable ? Infinity : Math.ceil(this.#dueAt(head) / TICK_MS) * TICK_MS;
      await clock.sleep(Math.min(wakeAt - clock.now(), LONGEST_SLEEP_MS), signal);
    }
  }

  #hold(batch: Batch): void {
    this.#next = batch.from;
    this.#records = batch.records;
    this.#isAppendTime = batch.appendTime;
    this.#fetchedAtMs = this.context.clock.now();
    this.#afterRecords = batch.nextOffset;
    this.fetchedBytes = batch.bytes;
    this.sawEnd(batch.replicatedEnd);
  }

  #keepOnly(shareBytes: number): void {
    const kept = keptOf(this.#records, shareBytes);
    const dropped = this.#records[kept.length];
    if (dropped) {
      this.claim.rewind(dropped.offset);
      this.#afterRecords = dropped.offset;
    }
    this.#records = kept;
    this.fetchedBytes = 0;
  }

  #dueAt({ timestamp, offset }: InRecord): number {
    const seenMs = Math.min(this.#sightings.firstSeenMs(offset), this.#fetchedAtMs);
    return (this.#isAppendTime ? Math.min(timestamp, seenMs) : seenMs) + this.context.line.delayMs;
  }

  /** The next owner needs the sightings only if timestamps will not do. */
  #commit(): void {
    const [head] = this.#records;
    const isNeeded = head && (!this.#isAppendTime || this.#dueAt(head) !== head.timestamp + this.context.line.delayMs);
    // With no record in hand, the note stays as it is.
    void this.claim.commit(this.#next, head && (isNeeded ? this.#sightings.toNote() : ''));
  }

  async #send(records: readonly InRecord[]): Promise<void> {
    const { kafka, line } = this.context;
    const counts = await this.#keepTrying(async () => ({
      from: await kafka.writer.partitionCount(line.from),
      to: await kafka.writer.partitionCount(line.to),
    }));
    const shares = groupBy(records, ({ key }) => destinationOf(key, this.claim.partition, counts));
    await Promise.all([...shares].map(([partition, own]) => this.#write({ topic: line.to, partition }, own)));
  }

  /** A record that Kafka refuses is tried compressed, since it may have fitted in the source only so. */
  async #write(to: TopicPartition, records: readonly InRecord[]): Promise<void> {
    const { kafka, line } = this.context;
    const copies = copiesOf(records, line.groupId, this.#keyPrefix);
    let written = 0;
    const onWritten = (count: number) => (written += count);
    const sendUpTo = (end: number, compress: boolean) =>
      kafka.writer.send(to, copies.slice(written, end), {
        timeoutMs: Infinity,
        compress,
        onWritten,
        signal: this.claim.revoked,
      });
    await this.#keepTrying(async () => {
      while (written < copies.length) {
        await sendUpTo(copies.length, false).catch((error) => {
          if (!isRipenError(error, 'invalid-input')) throw error;
          return sendUpTo(written + 1, true).catch((cause) => {
            // It may wait for days, and must not use up the budget of the partitions that move.
            this.fetchedBytes = 0;
            throw new Error(this.#stuckAt(records[written] as InRecord, cause.message));
          });
        });
      }
    });
  }

  #keepTrying<T>(step: () => Promise<T>): Promise<T> {
    return keepTrying(this.context, `write to ${this.context.line.to}`, () =>
      step().catch((error) => {
        // `ripen setup` makes Ripen's topics, not these.
        throw isRipenError(error, 'not-set-up') ? new Error('a topic of the line has been deleted.') : error;
      }),
    );
  }

  /** A line has no dead letters, and must not lose a record by itself. */
  #stuckAt({ offset }: InRecord, cause: string): string {
    const { topic, partition } = this.claim;
    return (
      `partition ${partition} of ${topic} waits at offset ${offset}. ${cause} Mend that, or to pass over the record, ` +
      `stop the line and move the offset of group "${this.context.line.groupId}" beyond it.`
    );
  }
}
