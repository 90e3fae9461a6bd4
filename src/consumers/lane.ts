/** The ledger consumer for one lane: it writes the ledger, commits that, and only then commits offsets. */
import type { LaneGate } from '../core/lane-gate.js';
import type { Lane } from '../core/model.js';
import { persist, untilStopped } from '../core/persist.js';
import type { Batch, Claim } from '../kafka/types.js';
import { withReader } from '../reading.js';
import { countStart, forgetStart } from '../store/starts.js';
import type { ConsumerContext } from './context.js';
import { type Arrived, Intake } from './intake.js';

const BUDGET_BYTES = 4 << 20;
// A handler that kills its process leaves no trace in the ledger. Starting here again and again is that trace.
const STARTS_BEFORE_SUSPICION = 3;

export function consumeLane(context: ConsumerContext, lane: Lane, gate: LaneGate): Promise<void> {
  const { group, names, signal } = context;
  const groupId = names.consumerGroup(group.settings.name, lane);
  const intake = new Intake(context, lane);
  const starts = new Starts(context);
  return withReader(context, { groupId, topics: [names.ready(lane)], budgetBytes: BUDGET_BYTES }, (reader) =>
    untilStopped(signal, async () => {
      gate.idle(lane);
      const batches = await reader.poll(signal);
      let arrived: (Arrived & { from: Claim })[] = [];
      for (const batch of batches) {
        const suspect = await starts.isSuspect(batch);
        for (const record of batch.records) arrived.push({ from: batch.claim, record, suspect });
      }
      // Oldest first across partitions. The sort is stable, and append times within one all but never step back.
      if (batches.length > 1 && batches.every(isInTimeOrder))
        arrived.sort((a, b) => a.record.timestamp - b.record.timestamp);

      for (let next = 0; next < arrived.length && !signal.aborted; ) {
        await gate.turn(lane, next > 0, signal);
        const end = await intake.takeSlice(arrived, next).catch(async (error) => {
          // A stop in the middle of a slice is no crash.
          if (signal.aborted) await starts.forget(batches);
          throw error;
        });
        commitThrough(arrived.slice(next, end));
        next = end;
        if (arrived[next]?.from.revoked.aborted) {
          arrived = arrived.slice(next).filter(({ from }) => !from.revoked.aborted);
          next = 0;
        }
      }
      if (signal.aborted) return starts.forget(batches);
      const committed = batches.map(({ claim, nextOffset }) => claim.commit(nextOffset));
      if (starts.areOpen) await Promise.all(committed).then(() => starts.forget(batches));
    }),
  );
}

function isInTimeOrder({ records }: Batch): boolean {
  return records.every((record, index) => record.timestamp >= (records[index - 1]?.timestamp ?? 0));
}

function commitThrough(done: readonly (Arrived & { from: Claim })[]): void {
  const last = new Map<Claim, number>();
  for (const { from, record } of done) last.set(from, record.offset);
  for (const [claim, offset] of last) void claim.commit(offset + 1);
}

/** Counts how often each partition's first batch was begun and never finished. */
class Starts {
  readonly #seen = new WeakSet<Claim>();
  readonly #open = new Set<Claim>();

  constructor(private readonly context: ConsumerContext) {}

  get areOpen(): boolean {
    return this.#open.size > 0;
  }

  async isSuspect({ claim, records: [first] }: Batch): Promise<boolean> {
    const { db, group } = this.context;
    if (!first || this.#seen.has(claim) || !group.exists) return false;
    this.#seen.add(claim);
    this.#open.add(claim);
    const start = { groupNo: group.settings.groupNo, topic: claim.topic, partition: claim.partition };
    const tries = await persist(this.context, 'note a start', () => countStart(db, start, first.offset));
    return tries >= STARTS_BEFORE_SUSPICION;
  }

  /** Best effort: a count left behind only makes a later start more careful. */
  async forget(batches: readonly Batch[]): Promise<void> {
    const { db, group } = this.context;
    for (const { claim } of batches) {
      if (!this.#open.delete(claim)) continue;
      const start = { groupNo: group.settings.groupNo, topic: claim.topic, partition: claim.partition };
      await forgetStart(db, start).catch(() => {});
    }
  }
}
