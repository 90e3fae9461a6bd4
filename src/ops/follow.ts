/** Watches topics from outside any group, so it commits nothing and holds nothing back. */

import { keyOf } from '../kafka/partitions.js';
import type { InRecord, TopicPartition } from '../kafka/types.js';
import type { Running } from '../runtime/context.js';
import { keepTrying } from '../runtime/loops.js';

const IDLE_MS = 100;
const READ_BYTES = 1 << 20;
const DESCRIBE_EVERY_MS = 5000;

export type Seen = TopicPartition & { records: InRecord[] };

/** Resolves once the starting point is fixed. The records then come in each partition's order, until the signal. */
export async function follow(rt: Running, topics: string[], from: 'start' | 'end' | number) {
  const { clock, kafka, signal } = rt;
  const describe = async (): Promise<TopicPartition[]> =>
    (await kafka.admin.describeTopics(topics)).flatMap(({ topic, partitions }) =>
      partitions.map(({ partition }) => ({ topic, partition })),
    );
  let partitions = await describe();
  let describedAt = clock.now();
  const next = new Map((await kafka.admin.offsets(partitions, from)).map((start) => [keyOf(start), start.offset]));

  async function* read(): AsyncGenerator<Seen> {
    while (!signal.aborted) {
      if (clock.now() - describedAt > DESCRIBE_EVERY_MS) {
        partitions = await keepTrying(rt, 'list the partitions', describe);
        describedAt = clock.now();
      }
      let moved = false;
      for (const end of await keepTrying(rt, 'read the end offsets', () => kafka.admin.offsets(partitions, 'end'))) {
        // A partition that was added meanwhile is read from its start.
        const offset = next.get(keyOf(end)) ?? 0;
        if (offset >= end.offset || signal.aborted) continue;
        const fetched = await keepTrying(rt, `read ${end.topic}`, () => kafka.read({ ...end, offset }, READ_BYTES));
        next.set(keyOf(end), fetched.nextOffset);
        moved ||= fetched.nextOffset > offset;
        yield { topic: end.topic, partition: end.partition, records: fetched.records };
      }
      if (!moved) await clock.sleep(IDLE_MS, signal);
    }
  }

  return (async function* untilSignal(): AsyncGenerator<Seen> {
    try {
      yield* read();
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  })();
}
