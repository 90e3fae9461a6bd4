/** Who reads what, in the consumer protocol's standard bytes, so that Kafka's own tools can describe a group. */
import { Decoder, Encoder } from '../connection/kafkajs.js';
import { byTopic } from '../connection/requests.js';
import type { Progress, TopicPartition } from '../types.js';

/**
 * Kafka admits a member only if it names the same assignor as the group's others. That keeps out a stray console
 * consumer, and with a schema version in the name, a process of another version.
 */
export function assignorOf(schemaVersion: number | undefined): string {
  return schemaVersion === undefined ? 'ripen-spread' : `ripen-schema-${schemaVersion}`;
}

/** A reader that keeps its progress in a database names it and its server, which keeps out those that use another. */
export function onServer(assignor: string, progress: Progress | undefined): string {
  return progress ? `${assignor}/${progress.database}@${progress.server}` : assignor;
}

export function readAssignor(name: string): { base: string; server: string | undefined } {
  const [base = '', server] = name.split('@');
  return { base, server };
}

/**
 * A consumer with `group.protocol=consumer` names no assignor. Kafka would convert the group for it and give it
 * partitions, but refuses it if an assignment holds user data, which the conversion would lose.
 */
const USER_DATA = Buffer.from([0]);

export interface Subscriber {
  memberId: string;
  topics: readonly string[];
}

/** Gives each partition to the subscriber with the fewest of that topic, and then the fewest in all. */
export function spread(
  members: readonly Subscriber[],
  partitionCounts: ReadonlyMap<string, number>,
): Map<string, TopicPartition[]> {
  const shares = members
    .toSorted((a, b) => a.memberId.localeCompare(b.memberId))
    .map((member) => ({ ...member, partitions: [] as TopicPartition[] }));
  const topics = Array.from(partitionCounts, ([topic, count]) => ({
    topic,
    count,
    takers: shares.filter((share) => share.topics.includes(topic)),
  }));
  // Topics with little choice go first, and the others even out what they leave.
  topics.sort((a, b) => a.takers.length - b.takers.length || a.topic.localeCompare(b.topic));
  for (const { topic, count, takers } of topics) {
    takers.sort((a, b) => a.partitions.length - b.partitions.length);
    for (let partition = 0; partition < count; partition++) {
      takers[partition % takers.length]?.partitions.push({ topic, partition });
    }
  }
  return new Map(shares.map(({ memberId, partitions }) => [memberId, partitions]));
}

export function encodeSubscription(topics: readonly string[]): Buffer {
  const bytes = new Encoder().writeInt16(0).writeInt32(topics.length);
  for (const topic of topics) bytes.writeString(topic);
  return bytes.writeBytes(null).buffer;
}

export function decodeSubscription(bytes: Buffer): string[] {
  const decoder = new Decoder(bytes);
  decoder.readInt16(); // version
  return decoder.readArray(() => decoder.readString() ?? '');
}

export function encodeAssignment(assigned: readonly TopicPartition[]): Buffer {
  const topics = byTopic(assigned);
  const bytes = new Encoder().writeInt16(0).writeInt32(topics.length);
  for (const { topic, partitions } of topics) {
    bytes.writeString(topic).writeInt32(partitions.length);
    for (const { partition } of partitions) bytes.writeInt32(partition);
  }
  return bytes.writeBytes(USER_DATA).buffer;
}

export function decodeAssignment(bytes: Buffer | null): TopicPartition[] {
  if (!bytes?.length) return [];
  const decoder = new Decoder(bytes);
  decoder.readInt16(); // version
  const topics = decoder.readArray(() => {
    const topic = decoder.readString() ?? '';
    return decoder.readArray(() => ({ topic, partition: decoder.readInt32() }));
  });
  return topics.flat();
}
