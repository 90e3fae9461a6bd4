/**
 * The tier processor. A tier holds every record for the same time from its append, so the first unread record of a
 * partition is always the first to be due. The processor pauses the partition, sleeps until then, sends the record's
 * reminders to their next tiers, commits, and goes on.
 */

import { holdMs, readTiers, tierName } from '../../core/flow/ladder.js';
import { alignWait } from '../../core/shared-wakeups.js';
import type { Batch, Claim, InRecord, Reader } from '../../kafka/types.js';
import { together, untilStopped } from '../../runtime/loops.js';
import { decoded, withReader } from '../../runtime/reading.js';
import { Wakeup } from '../../runtime/wakeup.js';
import { Unreadable } from '../../wire/types.js';
import type { ProcessorContext } from '../context.js';
import { openBundles } from './bundles.js';
import { forward } from './forward.js';
import { LADDER_MAX_AGE_MS } from './ladder-cache.js';

const FETCH_BUDGET_BYTES = 2 << 20;
const HELD_BUDGET_BYTES = 16 << 20;
// Records behind a nearer head stay in memory. Fetching them again for every head would read the log many times over.
const KEEP_WITHIN_MS = 30_000;
// Records this close together go in one forward, out of the second that each hop has to spare.
const GATHER_MS = 50;
const FORWARD_BYTES = 1 << 20;
// So that a step in Postgres's clock is noticed.
const LONGEST_SLEEP_MS = 60_000;

export function runTiers(context: ProcessorContext): Promise<void> {
  const { clock, ladder, names } = context;
  return untilStopped(context.signal, () => {
    const tiers = readTiers(ladder.current());
    const byTopic = new Map(tiers.map((tierMs) => [names.tier(tierMs), tierMs]));
    const changed = new AbortController();
    const options = { groupId: names.tierGroup, topics: [...byTopic.keys()], budgetBytes: FETCH_BUDGET_BYTES };
    return together(context.signal, [
      async (signal) => {
        while (!signal.aborted && String(readTiers(await ladder.reload())) === String(tiers)) {
          await clock.sleep(alignWait(clock, LADDER_MAX_AGE_MS), signal);
        }
        changed.abort();
      },
      () =>
        withReader(context, options, (reader) =>
          new Tiers({ ...context, signal: changed.signal }, byTopic).run(reader),
        ),
    ]);
  });
}

/** A paused partition. Behind a distant head it has no records: only the reader's offset, and this time. */
interface Waiting {
  batch: Batch;
  tierMs: number;
  wakeAt: number;
  dropped: boolean;
}

class Tiers {
  readonly #waiting = new Set<Waiting>();
  /** The head that was last dropped from memory, and the time that it counts from. */
  readonly #dropped = new WeakMap<Claim, { seenTo: number; seenAt: number }>();
  readonly #arrived: Wakeup;

  constructor(
    private readonly context: ProcessorContext,
    private readonly tiersByTopic: ReadonlyMap<string, number>,
  ) {
    this.#arrived = new Wakeup(context.clock);
  }

  run(reader: Reader): Promise<void> {
    return together(this.context.signal, [
      (signal) =>
        untilStopped(signal, async () => {
          for (const batch of await reader.poll(signal)) await this.#hold(batch);
          this.#arrived.ring();
        }),
      (signal) => untilStopped(signal, () => this.#serve({ ...this.context, signal })),
    ]);
  }

  async #hold(batch: Batch): Promise<void> {
    const tierMs = this.tiersByTopic.get(batch.claim.topic) ?? 0;
    batch.claim.pause();
    // A stamp from the future would block the partition. No record came after it was first seen, or after the next one.
    const { seenTo = 0, seenAt = Infinity } = this.#dropped.get(batch.claim) ?? {};
    let latestMs = this.context.clock.now();
    for (const record of batch.records.toReversed()) {
      if (record.offset < seenTo) latestMs = Math.min(latestMs, seenAt);
      if (!record.unreadable) latestMs = record.timestamp = Math.min(record.timestamp, latestMs);
    }
    await this.#waitForHead({ batch, tierMs, wakeAt: 0, dropped: false });
  }

  async #waitForHead(waiting: Waiting): Promise<void> {
    const { batch } = waiting;
    const [head] = batch.records;
    if (!head) {
      void batch.claim.commit(batch.nextOffset);
      this.#resume(waiting);
      return;
    }
    if (dueOut(head, waiting.tierMs) - this.context.clock.now() > KEEP_WITHIN_MS)
      await this.#boundByContent(head, waiting);
    waiting.wakeAt = dueOut(head, waiting.tierMs);
    this.#waiting.add(waiting);
    const waitMs = waiting.wakeAt - this.context.clock.now();
    const budgetBytes = HELD_BUDGET_BYTES * (this.context.load?.share ?? 1);
    if (batch.appendTime && (waitMs > KEEP_WITHIN_MS || (waitMs > 0 && this.#heldBytes() > budgetBytes))) {
      this.#dropped.set(batch.claim, { seenTo: head.offset + 1, seenAt: head.timestamp });
      batch.claim.rewind(head.offset);
      Object.assign(waiting, { dropped: true, batch: { ...batch, records: [], bytes: 0 } });
    }
  }

  /** Whatever its stamp says, a record must leave before its first reminder is due. It was sent here with that to spare. */
  async #boundByContent(head: InRecord, { batch, tierMs }: Waiting): Promise<void> {
    const bundle = await decoded(this.context, batch.claim.topic, () => this.context.wire.decodeBundle(head.value));
    if (bundle instanceof Unreadable) return;
    for (const { dueAt } of bundle.entries) head.timestamp = Math.min(head.timestamp, dueAt - holdMs(tierMs));
  }

  #resume(waiting: Waiting): void {
    this.#waiting.delete(waiting);
    waiting.batch.claim.resume();
  }

  #heldBytes(): number {
    let bytes = 0;
    for (const { batch } of this.#waiting) bytes += batch.bytes;
    return bytes;
  }

  /** Forwards from the partition whose head has been due longest, or sleeps until there is one. */
  async #serve(context: ProcessorContext): Promise<void> {
    const nowMs = context.clock.now();
    let first: Waiting | undefined;
    for (const waiting of this.#waiting) {
      if (waiting.batch.claim.revoked.aborted) this.#waiting.delete(waiting);
      else if (waiting.dropped && waiting.wakeAt <= nowMs) this.#resume(waiting);
      else if (!first || waiting.wakeAt < first.wakeAt) first = waiting;
    }
    if (!first || first.wakeAt > nowMs) {
      return this.#arrived.sleep(Math.min((first?.wakeAt ?? Infinity) - nowMs, LONGEST_SLEEP_MS), context.signal);
    }
    const { claim, records } = first.batch;
    const due = records.splice(0, countDue(records, first.tierMs, nowMs + GATHER_MS));
    const bundles = await openBundles(context, 'tier', claim, due);
    await forward(context, bundles);
    const reminders = bundles.reduce((sum, bundle) => sum + bundle.entries.length, 0);
    context.meter.count('forwarded', tierName(first.tierMs), reminders);
    if (records[0]) void claim.commit(records[0].offset);
    await this.#waitForHead(first);
  }
}

function dueOut(record: InRecord, tierMs: number): number {
  return record.unreadable ? 0 : record.timestamp + holdMs(tierMs);
}

function countDue(records: readonly InRecord[], tierMs: number, byMs: number): number {
  let count = 0;
  let bytes = 0;
  for (const record of records) {
    if (dueOut(record, tierMs) > byMs || bytes >= FORWARD_BYTES) break;
    bytes += record.value?.length ?? 0;
    count++;
  }
  return count;
}
