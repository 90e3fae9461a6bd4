/** The requests that kafkajs encodes, each at one version that Kafka 3 and 4 both accept. */

import type { TopicPartition } from '../types.js';
import { type Call, Decoder, Encoder, encoding, ownRequest } from './kafkajs.js';

interface Coded {
  errorCode: number;
  errorMessage?: string | null;
}
type ByTopic<Fields> = { topic: string; partitions: (Fields & { partition: number })[] }[];
type TopicErrors = { topicErrors: (Coded & { topic: string })[] };
type Node = { nodeId: number; host: string; port: number };

export const TOPIC_RESOURCE = 2;

/** Nests partitions under their topics, as most requests want them. */
export function byTopic<T extends TopicPartition>(items: Iterable<T>): { topic: string; partitions: T[] }[] {
  const topics = new Map<string, T[]>();
  for (const item of items) {
    const partitions = topics.get(item.topic);
    if (partitions) partitions.push(item);
    else topics.set(item.topic, [item]);
  }
  return Array.from(topics, ([topic, partitions]) => ({ topic, partitions }));
}

export function flatten<Fields>(topics: ByTopic<Fields>): (Fields & TopicPartition)[] {
  return topics.flatMap(({ topic, partitions }) => partitions.map((fields) => ({ ...fields, topic })));
}

export const apiVersions = encoding<
  object,
  Coded & { apiVersions: { apiKey: number; minVersion: number; maxVersion: number }[] }
>('ApiVersions', 0);

export interface TopicMetadata {
  topic: string;
  topicId?: string | undefined;
  topicErrorCode: number;
  partitionMetadata: { partitionId: number; leader: number; replicas: number[]; isr: number[] }[];
}

export interface Metadata {
  brokers: Node[];
  controllerId: number;
  topicMetadata: TopicMetadata[];
}

/** No topics means all of them. */
export const metadata = encoding<{ topics: readonly string[]; allowAutoTopicCreation: false }, Metadata>('Metadata', 5);

/** What one broker believes about one partition. `leader` is -1 if there is none. */
export interface Leadership {
  leader: number;
  epoch: number;
  replicas: number[];
}

export interface LeadershipView {
  /** The live brokers. */
  brokers: Node[];
  /** By partition. Empty for a topic that the broker does not know. */
  topics: Map<string, Leadership[]>;
}

/** Metadata in the first version that gives leader epochs, which kafkajs lacks. */
export function leadership(topics: readonly string[]): Call<LeadershipView> {
  const body = new Encoder().writeInt32(topics.length);
  for (const topic of topics) body.writeString(topic);
  body.writeInt8(0); // create missing topics: no
  return { request: ownRequest('Metadata', 3, 7, body), decode: decodeLeadership };
}

function decodeLeadership(payload: Buffer): LeadershipView {
  const answer = new Decoder(payload);
  const readIds = () => answer.readArray(() => answer.readInt32());
  answer.forward(4); // throttle time
  const brokers = answer.readArray(() => {
    const node = { nodeId: answer.readInt32(), host: answer.readString() ?? '', port: answer.readInt32() };
    answer.readString(); // rack
    return node;
  });
  answer.readString(); // cluster id
  answer.forward(4); // controller
  const topics = answer.readArray((): [string, Leadership[]] => {
    answer.forward(2); // error code
    const topic = answer.readString() ?? '';
    answer.forward(1); // whether it is internal
    const partitions: Leadership[] = [];
    answer.readArray(() => {
      answer.forward(2); // error code
      const partition = answer.readInt32();
      partitions[partition] = { leader: answer.readInt32(), epoch: answer.readInt32(), replicas: readIds() };
      readIds(); // in sync
      readIds(); // offline
    });
    return [topic, partitions];
  });
  return { brokers, topics: new Map(topics) };
}

export const listOffsets = encoding<
  { replicaId: -1 | -2; isolationLevel: 0; topics: ByTopic<{ timestamp: number }> },
  { responses: ByTopic<Coded & { offset: string }> }
>('ListOffsets', 2);

/** OffsetForLeaderEpoch, which kafkajs lacks: the log's latest epoch up to this one, and where it ends. Both -1 if unknown. */
export function endOfEpoch(
  { topic, partition }: TopicPartition,
  epoch: number,
): Call<Coded & { epoch: number; end: number }> {
  const body = new Encoder().writeInt32(-1).writeInt32(1).writeString(topic).writeInt32(1); // asked by no replica
  body.writeInt32(partition).writeInt32(-1).writeInt32(epoch); // of whoever leads now
  return {
    request: ownRequest('OffsetForLeaderEpoch', 23, 3, body),
    decode(payload) {
      // The one partition's error code, number, epoch and end are the last 18 bytes.
      const last = payload.subarray(-18);
      return { errorCode: last.readInt16BE(0), epoch: last.readInt32BE(6), end: Number(last.readBigInt64BE(10)) };
    },
  };
}

export const findCoordinator = encoding<{ groupId: string; coordinatorType: 0 }, Coded & { coordinator: Node }>(
  'GroupCoordinator',
  1,
);

export const joinGroup = encoding<
  {
    groupId: string;
    memberId: string;
    sessionTimeout: number;
    rebalanceTimeout: number;
    protocolType: 'consumer';
    groupProtocols: { name: string; metadata: Buffer }[];
  },
  Coded & {
    generationId: number;
    leaderId: string;
    memberId: string;
    members: { memberId: string; memberMetadata: Buffer }[];
  }
>('JoinGroup', 5);

export const syncGroup = encoding<
  {
    groupId: string;
    generationId: number;
    memberId: string;
    groupAssignment: { memberId: string; memberAssignment: Buffer }[];
  },
  Coded & { memberAssignment: Buffer | null }
>('SyncGroup', 3);

export interface Member {
  groupId: string;
  groupGenerationId: number;
  memberId: string;
}

export const heartbeat = encoding<Member, Coded>('Heartbeat', 1);
export const leaveGroup = encoding<{ groupId: string; memberId: string }, Coded>('LeaveGroup', 1);

export const offsetCommit = encoding<
  Member & { topics: ByTopic<{ offset: number; metadata: string }> },
  { responses: ByTopic<Coded> }
>('OffsetCommit', 5);

/** No topics means all of them. */
export const offsetFetch = encoding<
  { groupId: string; topics: ByTopic<object> },
  Coded & { responses: ByTopic<Coded & { offset: string; metadata: string | null }> }
>('OffsetFetch', 3);

export const createTopics = encoding<
  {
    timeout: number;
    topics: {
      topic: string;
      numPartitions: number;
      replicationFactor: number;
      configEntries: { name: string; value: string }[];
    }[];
  },
  TopicErrors
>('CreateTopics', 3);

export const deleteTopics = encoding<{ topics: readonly string[]; timeout: number }, TopicErrors>('DeleteTopics', 1);

export const createPartitions = encoding<
  { topicPartitions: { topic: string; count: number }[]; timeout: number },
  TopicErrors
>('CreatePartitions', 1);

export const describeConfigs = encoding<
  { resources: { type: number; name: string }[] },
  {
    resources: (Coded & {
      resourceName: string;
      configEntries: { configName: string; configValue: string | null }[];
    })[];
  }
>('DescribeConfigs', 1);

export const deleteRecords = encoding<
  { topics: ByTopic<{ offset: number }>; timeout: number },
  { topics: ByTopic<Coded> }
>('DeleteRecords', 0);

export interface GroupDescription {
  /** The assignor. Empty during a rebalance. */
  protocol: string;
  members: { memberId: string; clientHost: string }[];
}

export const describeGroups = encoding<{ groupIds: string[] }, { groups: (Coded & GroupDescription)[] }>(
  'DescribeGroups',
  1,
);

export const deleteGroups = encoding<string[], { results: Coded[] }>('DeleteGroups', 0);

/** IncrementalAlterConfigs, which kafkajs lacks. Its AlterConfigs erases every setting that is not named. */
export function setTopicConfig(topic: string, config: Readonly<Record<string, string>>): Call<Coded> {
  const SET = 0;
  const entries = Object.entries(config);
  const body = new Encoder().writeInt32(1).writeInt8(TOPIC_RESOURCE).writeString(topic).writeInt32(entries.length);
  for (const [name, value] of entries) body.writeString(name).writeInt8(SET).writeString(value);
  body.writeInt8(0); // validate only: no
  return {
    request: ownRequest('IncrementalAlterConfigs', 44, 0, body),
    decode(payload) {
      const answer = new Decoder(payload);
      answer.forward(8); // throttle time, count of resources
      return { errorCode: answer.readInt16(), errorMessage: answer.readString() };
    },
  };
}
