/** The two `ready` topics, as seen from outside a group's lanes. */
import { RipenError } from '../core/errors.js';
import { endOfTime } from '../core/flow/log-times.js';
import { type Delivery, LANES } from '../core/model.js';
import type { InRecord, TopicPartition } from '../kafka/types.js';
import type { OffsetRange } from '../store/delivery/replays.js';
import { Unreadable } from '../wire/types.js';
import type { Runtime } from './context.js';

export async function readyPartitions({ kafka, names }: Runtime): Promise<TopicPartition[]> {
  const topics = LANES.map((lane) => names.ready(lane));
  const found = await kafka.admin.describeTopics(topics);
  const missing = topics.find((topic) => !found.some((state) => state.topic === topic));
  if (missing) {
    throw new RipenError(
      'not-set-up',
      `topic "${missing}" does not exist. Run \`ripen setup\`, or check RIPEN_NAMESPACE.`,
    );
  }
  return found.flatMap(({ topic, partitions }) => partitions.map(({ partition }) => ({ topic, partition })));
}

/** For every partition, even where that is empty: the records from the first of `from` to just before the first of `until`. */
export async function readyRanges(
  rt: Runtime,
  from: 'start' | 'end' | number,
  until: 'end' | number,
): Promise<OffsetRange[]> {
  const partitions = await readyPartitions(rt);
  const at = (time: typeof from) => rt.kafka.admin.offsets(partitions, time);
  const [starts, firsts] = await Promise.all([at(from), at(until)]);
  const ends = until === 'end' ? firsts : await at('end');
  return Promise.all(
    partitions.map(async (partition, index) => {
      const [start = 0, first = 0, last = 0] = [starts, firsts, ends].map((offsets) => offsets[index]?.offset);
      const stampAt = async (offset: number) =>
        (await rt.kafka.read({ ...partition, offset }, 1024)).records[0]?.timestamp ?? Infinity;
      const end = until === 'end' ? first : await endOfTime({ first, end: last }, until - 1, stampAt);
      return { ...partition, start, end: Math.max(end, start) };
    }),
  );
}

export const hasRecords = ({ start, end }: OffsetRange): boolean => start < end;

/** The deliveries that are for consumer groups. It leaves out those for target topics, and what cannot be read. */
export async function forGroups({ wire }: Runtime, records: readonly InRecord[]): Promise<Map<Delivery, InRecord>> {
  const results = await wire.decodeDeliveries(records.map((record) => (record.unreadable ? null : record.value)));
  return new Map(
    results.flatMap((each, index) =>
      each instanceof Unreadable || each.target !== null ? [] : [[each, records[index] as InRecord] as const],
    ),
  );
}

/** The Kafka groups in which a consumer group reads its lanes. */
export function readersOf({ names }: Runtime, group: string): string[] {
  return LANES.map((lane) => names.consumerGroup(group, lane));
}

/** Whether any process is a member of the group now, by Kafka's account. */
export async function hasMembers(rt: Runtime, group: string): Promise<boolean> {
  return [...(await rt.kafka.admin.groupMembers(readersOf(rt, group))).values()].some((members) => members > 0);
}
