/**
 * A delay line passes every record of one topic on to another, a fixed time later. Like a tier, it pauses a partition
 * until its first record is due, so the records that wait stay in Kafka. It needs no Postgres.
 */
import { isRipenError, RipenError } from '../../core/errors.js';
import { alignWait } from '../../core/shared-wakeups.js';
import { atMost } from '../../kafka/connection/waiting.js';
import type { Claim, Kafka, Loss, Reader } from '../../kafka/types.js';
import { keepRunning, keepTrying, together, untilStopped } from '../../runtime/loops.js';
import { Wakeup } from '../../runtime/wakeup.js';
import { type LineContext, LinePartition } from './partition.js';
import { checkSource, type Line } from './rules.js';
import { SIGHTINGS_PER_DELAY } from './sightings.js';

const FETCH_BUDGET_BYTES = 2 << 20;
// For the records that are being sent, and for those that are next to be due. The partitions share each.
const SENDING_BUDGET_BYTES = 12 << 20;
const WAITING_BUDGET_BYTES = 8 << 20;
const LOOK_AT_ENDS_EVERY_MS = { shortest: 50, longest: 1000 };
const STOP_GRACE_MS = 5000;

export interface PartitionStatus {
  partition: number;
  waiting: number;
  overdueMs: number;
}

/** Rejects unless both topics exist. */
export async function requireLineTopics(kafka: Kafka, line: Pick<Line, 'from' | 'to'>): Promise<void> {
  const found = await kafka.admin.describeTopics([line.from, line.to]);
  const missing = [line.from, line.to].find((name) => !found.some(({ topic }) => topic === name));
  if (missing) throw new RipenError('invalid-settings', `topic "${missing}" does not exist. Create it first.`);
}

/** Rejects if the line would lose records or loop. `reverseGroupId` is that of a line in the other direction. */
export async function checkLine(context: LineContext, reverseGroupId: string): Promise<void> {
  const { kafka, line } = context;
  await requireLineTopics(kafka, line);
  const config = (await kafka.admin.topicConfigs([line.from])).get(line.from) ?? {};
  checkSource(line, config);
  const members = await kafka.admin.groupMembers([reverseGroupId]).catch((error) => {
    // A line needs no right to other groups than its own.
    if (!isRipenError(error, 'access-denied')) throw error;
  });
  if (!members?.get(reverseGroupId)) return;
  const message = `another line runs from "${line.to}" to "${line.from}", so the two would loop. Stop that one first.`;
  throw new RipenError('invalid-settings', message);
}

export class RunningLine {
  readonly #reader: Reader;
  readonly #partitions = new WeakMap<Claim, LinePartition>();
  readonly #passes = new Set<Promise<void>>();

  /** Begins to join the group. */
  constructor(private readonly context: LineContext) {
    this.#reader = context.kafka.reader({
      groupId: context.line.groupId,
      topics: [context.line.from],
      budgetBytes: FETCH_BUDGET_BYTES,
      fallbackOffsets: async () => [],
      onLoss: async (loss) => this.#reportLoss(loss, "Raise the topic's retention."),
      onTruncation: async (lost) => this.#reportTruncation(lost),
    });
  }

  get joined(): Promise<void> {
    return this.#reader.joined;
  }

  status(): PartitionStatus[] {
    const nowMs = this.context.clock.now();
    return this.#reader.claims().map((claim) => {
      const { waiting, dueAtMs } = this.#partitionOf(claim);
      return { partition: claim.partition, waiting, overdueMs: Math.max(nowMs - dueAtMs, 0) };
    });
  }

  /** After the signal, it finishes the sends under way, commits and leaves the group. */
  async run(): Promise<void> {
    try {
      await together(this.context.signal, [(signal) => this.#read(signal), (signal) => this.#watchEnds(signal)]);
      await atMost(STOP_GRACE_MS, Promise.all(this.#passes));
    } finally {
      await this.#reader.stop();
    }
  }

  #read(signal: AbortSignal): Promise<void> {
    const reader = this.#reader;
    const room = new Wakeup(this.context.clock);
    return untilStopped(signal, async () => {
      const sendingBytes = reader.claims().reduce((sum, claim) => sum + this.#partitionOf(claim).fetchedBytes, 0);
      if (sendingBytes > SENDING_BUDGET_BYTES) return room.sleep(20, signal);
      for (const batch of await reader.poll(signal)) {
        const { claim } = batch;
        claim.pause();
        const passing = this.#partitionOf(claim)
          .pass(batch, WAITING_BUDGET_BYTES / reader.claims().length)
          .then(
            () => claim.resume(),
            // The claim stays paused, so nothing is committed past the failure.
            (error) => this.#reportFailure(claim, error),
          )
          .finally(() => {
            this.#passes.delete(passing);
            room.ring();
          });
        this.#passes.add(passing);
      }
    });
  }

  /** A paused partition fetches nothing, so its end has to be asked for. */
  #watchEnds(signal: AbortSignal): Promise<void> {
    const { clock, kafka, line } = this.context;
    return keepRunning({ ...this.context, signal }, `find the ends of ${line.from}`, async () => {
      const claims = this.#reader.claims();
      const ends = claims.length > 0 ? await kafka.admin.offsets(claims, 'end') : [];
      for (const [index, claim] of claims.entries()) this.#partitionOf(claim).sawEnd(ends[index]?.offset ?? 0);
      const { shortest, longest } = LOOK_AT_ENDS_EVERY_MS;
      const isTimedByLooks = claims.some((claim) => this.#partitionOf(claim).countsFromSightings);
      const everyMs = isTimedByLooks
        ? Math.min(Math.max(line.delayMs / SIGHTINGS_PER_DELAY, shortest), longest)
        : longest;
      await clock.sleep(alignWait(clock, everyMs), signal);
    });
  }

  #partitionOf(claim: Claim): LinePartition {
    let partition = this.#partitions.get(claim);
    if (!partition) {
      const signal = AbortSignal.any([this.context.signal, claim.revoked]);
      partition = new LinePartition({ ...this.context, signal }, claim);
      this.#partitions.set(claim, partition);
      claim.revoked.addEventListener('abort', () => void this.#countIfGone(claim));
    }
    return partition;
  }

  /** Kafka forgets a deleted topic's offsets, so only the process that had the partition can know what was waiting there. */
  async #countIfGone(claim: Claim): Promise<void> {
    const { kafka, signal } = this.context;
    const { topic, partition, start } = claim;
    const { next, waiting } = this.#partitionOf(claim);
    if (waiting === 0 || signal.aborted) return;
    const found = await keepTrying(this.context, `look for ${topic}`, () => kafka.admin.describeTopics([topic])).catch(
      () => undefined,
    );
    if (!found || (found[0] && found[0].topicId === start.topicId)) return;
    this.#reportLoss({ topic, partition, from: next, to: next + waiting }, 'The topic itself was deleted.');
  }

  #reportTruncation(lost: Loss): void {
    const claim = this.#reader.claims().find(({ partition }) => partition === lost.partition);
    const { next = 0, waiting = 0 } = claim ? this.#partitionOf(claim) : {};
    const unpassed = { ...lost, from: Math.max(lost.from, next), to: Math.max(lost.to, next + waiting) };
    if (unpassed.from < unpassed.to) this.#reportLoss(unpassed, 'Its log has lost its end.');
  }

  #reportFailure({ topic, partition }: Claim, error: Error): void {
    if (isRipenError(error, 'closed')) return;
    this.context.log.error({ stack: error.stack }, `partition ${partition} of ${topic} has stopped. Restart the line.`);
  }

  #reportLoss({ topic, partition, from, to }: Loss, advice: string): void {
    this.context.totals.lost += to - from;
    const message = `offsets ${from} to ${to - 1} of ${topic} partition ${partition} were deleted before the line passed them on.`;
    this.context.log.error({ topic, partition, from, to }, `${message} ${advice}`);
  }
}
