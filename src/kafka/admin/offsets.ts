/**
 * Requests for offsets. Each is tried only once here, because the admin client and the reader retry in different ways.
 */

import type { Addressed, Cluster } from '../connection/cluster.js';
import { Code, check, unavailable } from '../connection/failures.js';
import { byTopic, flatten, listOffsets, offsetFetch } from '../connection/requests.js';
import { keyOf } from '../partitions.js';
import type { Commit, PartitionOffset, TopicPartition } from '../types.js';
import { inTopic, unstamp } from './stamp.js';

const TIMESTAMPS = { start: -2, end: -1 } as const;
/**
 * Who is asking decides where a log ends. A consumer is told of what is replicated, up to the high watermark. Kafka's
 * id for tools that inspect replicas is told of all that is appended, and needs no further right.
 */
const REPLICA_IDS = { replicated: -1, appended: -2 } as const;

/** In the order asked. For a time after the last record, the end. */
export async function offsetsAt(
  cluster: Cluster,
  partitions: readonly Addressed[],
  at: 'start' | 'end' | number,
  extent: keyof typeof REPLICA_IDS = 'replicated',
): Promise<PartitionOffset[]> {
  // The end is read first: a record that arrives between the two questions must not be passed over.
  const ends = typeof at === 'number' ? await offsetsAt(cluster, partitions, 'end', extent) : [];
  const timestamp = typeof at === 'number' ? Math.max(0, Math.ceil(at)) : TIMESTAMPS[at];
  const unique = new Map(
    partitions.map((p) => [keyOf(p), { topic: p.topic, partition: p.partition, askAt: p.askAt, timestamp }]),
  );
  const found = new Map<string, number>();
  await cluster.perLeader([...unique.values()], async (leader, own) => {
    const call = listOffsets({ replicaId: REPLICA_IDS[extent], isolationLevel: 0, topics: byTopic(own) });
    const { brokers } = cluster;
    const { responses } = await (timestamp < 0 ? brokers.ask(leader, call) : brokers.askSlow(leader, call));
    for (const answer of flatten(responses)) {
      check(answer, `list the offsets of topic "${answer.topic}"`);
      if (Number(answer.offset) >= 0) found.set(keyOf(answer), Number(answer.offset));
    }
  });
  return partitions.map(({ topic, partition }, index) => {
    const offset = found.get(keyOf({ topic, partition })) ?? ends[index]?.offset;
    if (offset === undefined) throw unavailable(`Kafka gave no offset for partition ${partition} of "${topic}".`);
    return { topic, partition, offset };
  });
}

export async function boundsOf(cluster: Cluster, of: TopicPartition): Promise<{ start: number; end: number }> {
  const [[start], [end]] = await Promise.all([offsetsAt(cluster, [of], 'start'), offsetsAt(cluster, [of], 'end')]);
  return { start: start?.offset ?? 0, end: end?.offset ?? 0 };
}

/** Leaves out partitions that have no offset, or one from an earlier topic of the name. With no partitions named, answers for all. */
export async function readCommits(
  cluster: Cluster,
  groupId: string,
  partitions: readonly TopicPartition[] = [],
): Promise<Commit[]> {
  const coordinator = await cluster.findCoordinator(groupId);
  const answer = await cluster.brokers.ask(coordinator, offsetFetch({ groupId, topics: byTopic(partitions) }));
  check(answer, `read the offsets of group "${groupId}"`, Code.groupNotFound);
  const committed = flatten(answer.responses).flatMap((each) => {
    const { topic, partition, offset, metadata } = each;
    check(each, `read the offsets of group "${groupId}" on topic "${topic}"`);
    return Number(offset) < 0 ? [] : [{ topic, partition, offset: Number(offset), metadata: metadata ?? '' }];
  });
  await cluster.describe(committed.map(({ topic }) => topic));
  return committed.flatMap((each) => inTopic(unstamp(each), cluster.idOf(each.topic)) ?? []);
}

/** Those that a process of this schema version made. */
export function ownAmong(cluster: Cluster, commits: readonly Commit[]): Commit[] {
  return commits.filter(({ schemaVersion }) => schemaVersion === cluster.schemaVersion);
}
