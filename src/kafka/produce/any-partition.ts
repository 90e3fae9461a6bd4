import { isTransient } from '../connection/failures.js';
import { keyOf } from '../partitions.js';
import type { OutRecord, SendOptions, Writer } from '../types.js';

const AVOID_MS = 10_000;

/** For each writer, when a send to `topic/partition` last failed. */
const failures = new WeakMap<Writer, Map<string, number>>();

/**
 * Sends to a partition chosen at random, and moves on to the next as soon as one fails, so that an offline partition
 * delays nobody. Those that have just failed are tried last. Only the very last is waited for, and `timeoutMs` covers all.
 */
export async function sendToAnyPartition(
  writer: Writer,
  topic: string,
  records: readonly OutRecord[],
  { random, ...options }: SendOptions & { random(): number },
): Promise<void> {
  const failedAt = failures.get(writer) ?? new Map<string, number>();
  failures.set(writer, failedAt);
  const count = await writer.partitionCount(topic);
  const startedAt = performance.now();
  const isAvoided = (partition: number) =>
    startedAt - (failedAt.get(keyOf({ topic, partition })) ?? -Infinity) < AVOID_MS;
  const first = Math.floor(random() * count);
  const partitions = Array.from({ length: count }, (_, index) => (first + index) % count);
  partitions.sort((a, b) => Number(isAvoided(a)) - Number(isAvoided(b)));

  const leftMs = () => startedAt + options.timeoutMs - performance.now();
  for (const partition of partitions) {
    const failFast = partition !== partitions.at(-1);
    try {
      return await writer.send({ topic, partition }, records, { ...options, timeoutMs: leftMs(), failFast });
    } catch (error) {
      failedAt.set(keyOf({ topic, partition }), performance.now());
      if (!failFast || !isTransient(error) || leftMs() < 1) throw error;
    }
  }
}
