/**
 * The interface of Ripen's Kafka client: a writer, a reader and an admin. Code outside `src/kafka` relies on these
 * contracts.
 */

import type { ConnectionOptions } from 'node:tls';
import type { Header, RawRecord } from '../core/model.js';
import type { Clock, Logger } from '../core/ports.js';

export type Sasl =
  | { mechanism: 'plain' | 'scram-sha-256' | 'scram-sha-512'; username: string; password: string }
  | {
      mechanism: 'oauthbearer';
      /** Called for each connection, so it should cache its token. */
      token: () => Promise<string>;
      /** SASL extensions, such as Confluent Cloud's `logicalCluster` and `identityPoolId`. */
      extensions?: Readonly<Record<string, string>> | undefined;
    };

export interface KafkaSettings {
  brokers: readonly string[];
  clientId: string;
  ssl?: boolean | ConnectionOptions | undefined;
  sasl?: Sasl | undefined;
  sessionTimeoutMs: number;
  log: Logger;
  clock: Clock;
  /** Stamps this client's commits, and names the assignor of its own groups. Asked only when a group is read. */
  schemaVersion?(): number;
  /** Where the waits that quotas impose are added up, by the request's name. */
  throttledMs?: Map<string, number> | undefined;
}

/**
 * Ripen's whole use of Kafka. Nothing connects before its first use. Failures are `RipenError`s:
 * `kafka-unavailable` (naming the address), `not-set-up` (naming the topic) or `access-denied`.
 */
export interface Kafka {
  writer: Writer;
  admin: Admin;
  /** Joins a consumer group in the background. */
  reader(options: ReaderOptions): Reader;
  /** One read outside any group, without waiting for new records. An offset below the log's start reads from it. */
  read(from: PartitionOffset, maxBytes: number, isolation?: Isolation): Promise<Fetched>;
  close(): Promise<void>;
}

/**
 * What a read shows of Kafka transactions. `committed`, the default, hides aborted records and stops before the oldest
 * open transaction. `uncommitted` reads on, and shows every record with its transaction, and where each one ends.
 */
export type Isolation = 'committed' | 'uncommitted';

export interface TopicPartition {
  topic: string;
  partition: number;
}

export interface PartitionOffset extends TopicPartition {
  offset: number;
}

/** The next offset to read, and a note that the reader keeps with it. */
export interface Committed extends PartitionOffset {
  metadata: string;
  /** The topic that the offset counts in, if that is known. */
  topicId?: string | undefined;
}

/** An offset as Kafka holds it, whoever committed it. */
export interface Commit extends Committed {
  /** That of the Ripen process which made it. Absent if it does not say. */
  schemaVersion?: number;
  /** When it was saved in Postgres, if its reader keeps its progress there. */
  savedMs?: number | undefined;
  /** It goes back, because the log has lost its end. */
  isRewound?: boolean;
  /** A leader epoch that lasted at least up to the offset. */
  leaderEpoch?: number | undefined;
}

export interface OutRecord {
  key: Buffer | string | null;
  value: Buffer | null;
  headers?: readonly Header[] | undefined;
  /** Further headers, which many records share but for a number. `serial` is written over their last digits. */
  trailer?: Trailer | undefined;
  serial?: number | undefined;
}

/** Headers that are encoded once, by `encodeTrailer`. Objects for each record's own would halve a delay line's rate. */
export interface Trailer {
  count: number;
  bytes: Buffer;
}

export interface SendOptions {
  /** How long to keep retrying. */
  timeoutMs: number;
  /** Compress with lz4. */
  compress?: boolean;
  /** Rejects at the partition's first failure, for a caller that has another to try. */
  failFast?: boolean;
  /** Told of each further count of the records that is acknowledged, for a caller that goes on after a failure. */
  onWritten?(count: number): void;
  signal?: AbortSignal | undefined;
}

export interface Writer {
  /**
   * Resolves once every record is acknowledged under `acks=all`. Calls for one partition are written in order,
   * and concurrent calls share requests. A send that rejects may still have been written.
   */
  send(to: TopicPartition, records: readonly OutRecord[], options: SendOptions): Promise<void>;
  /** From metadata that is at most a few seconds old, unless Kafka is away. */
  partitionCount(topic: string): Promise<number>;
}

export interface InRecord extends RawRecord {
  /** Made when it is asked for, so a spread of the record leaves it out. */
  readonly key: Buffer | null;
  offset: number;
  timestamp: number;
  /** Set when the record's batch cannot be decoded: why not. `value` is then the raw batch. */
  unreadable?: string;
  /** In an `uncommitted` read: the producer in whose transaction the record is. A producer has one open at a time. */
  producerId?: string;
  /** Set on the record that Kafka itself writes to end that transaction. */
  ends?: 'commit' | 'abort';
}

export interface Fetched {
  /** In offset order. Empty when the range held only transaction markers or aborted records. */
  records: InRecord[];
  /** The oldest offset that the partition still holds. */
  logStart: number;
  /** Where the following read starts. */
  nextOffset: number;
  replicatedEnd: number;
  /** The memory that holding these records pins. */
  bytes: number;
  /** False if any record has a producer's timestamp instead of the broker's. */
  appendTime: boolean;
}

export interface Batch extends Fetched {
  claim: Claim;
  /** The last batch's `nextOffset`, unless the claim was rewound. */
  from: number;
}

/**
 * This member's ownership of one partition, from one assignment to the next. Once revoked, it does nothing.
 * It is also revoked, before the call returns, when any look at metadata shows that its topic was created again.
 */
export interface Claim extends TopicPartition {
  /** Where reading began. */
  readonly start: Committed;
  /** Aborts when a rebalance begins, and at the latest with `revoked`. Until then, commits still count. */
  readonly ending: AbortSignal;
  readonly revoked: AbortSignal;
  /** Stops fetching, and withholds from `poll` what is already fetched. */
  pause(): void;
  /** Takes effect at once, not when a long poll ends. */
  resume(): void;
  /** Drops what is fetched, and reads from `offset` next. */
  rewind(offset: number): void;
  /**
   * Commits in the background, merged with other commits, and never backwards.
   * Resolves when that is done or the claim is revoked. Never rejects.
   */
  commit(nextOffset: number, metadata?: string): Promise<void>;
}

/** The record that a reader keeps of its offsets beside its writes, for one assignment. See `runtime/lineage.ts`. */
export interface Progress {
  /** Names the database that keeps it. Members of another are removed, as are those of another schema version. */
  database: string;
  /** Names that database's server. Members that differ in this cannot share a group. */
  server: string;
  /** The assignment ends when this aborts. */
  replaced: AbortSignal;
  /** The partitions in which Kafka's commit is ahead of the record. They start from `fallbackOffsets` instead. */
  lostAmong(commits: readonly Commit[]): Promise<readonly TopicPartition[]>;
  /** Called before each commit to Kafka, which waits for it. Resolves with the time. */
  save(commits: readonly Commit[]): Promise<number>;
}

export interface ReaderOptions {
  groupId: string;
  topics: readonly string[];
  /** Bounds what is fetched ahead of `poll`. */
  budgetBytes: number;
  isolation?: Isolation;
  /**
   * Set for a group that is Ripen's alone. Members that are not of this schema version are then removed from it, and
   * their commits can move it back but never on. It is called before a removal, and rejects if this process is the one to go.
   */
  requireCurrent?(): Promise<unknown>;
  /** Where to read from, for a caller whose note says that it has read beyond the offset that it committed. */
  resumeAt?(committed: Committed): number;
  /** Called before each join. */
  openProgress?(): Promise<Progress>;
  /** Called at each assignment, before any offset is looked up. Nothing is read until it has resolved. */
  beforeReading?(): Promise<void>;
  /** Where to start a partition for which Kafka has no offset that counts. With no answer, its oldest record. */
  fallbackOffsets(): Promise<readonly Committed[]>;
  onLoss(loss: Loss): Promise<void>;
  /** The log has lost its end, and is read again from `from`. The group had got to `to`. */
  onTruncation?(lost: Loss): Promise<void>;
}

/** Records `from` up to but not including `to` were deleted before a group read them. */
export interface Loss extends TopicPartition {
  from: number;
  to: number;
}

/** The supervised partition reader under every processor and consumer. It waits out any outage. */
export interface Reader {
  /** Resolves at the first assignment, even an empty one. Rejects if the reader is refused or stopped first. */
  readonly joined: Promise<void>;
  /**
   * Waits for records, and returns at most one batch per claim, each following on from that claim's last.
   * Returns nothing once `signal` aborts or the reader stops. Never rejects. One call at a time.
   */
  poll(signal: AbortSignal): Promise<Batch[]>;
  /**
   * For a caller that is still at work on some claims: about `bytes` of what the others have at hand, from as few as will
   * do. Unlike `poll`, it does not tell a rebalance that the caller has finished.
   */
  more(bytes: number, busy: ReadonlySet<Claim>): Batch[];
  claims(): readonly Claim[];
  /** Flushes commits and leaves the group, within a few seconds even if Kafka is away. */
  stop(): Promise<void>;
}

export interface TopicSpec {
  topic: string;
  partitions: number;
  replicationFactor: number;
  config: Readonly<Record<string, string>>;
}

export interface TopicState {
  topic: string;
  /** A topic that is deleted and created again gets a new one. Brokers before Kafka 2.8 give none. */
  topicId?: string | undefined;
  partitions: { partition: number; leader: number; replicas: number; inSync: number }[];
}

/** Something that the brokers lack, or withhold from this user. */
export interface Shortfall {
  what: string;
  /** What follows from it. Undefined if Ripen cannot work at all. */
  cost: string | undefined;
  fix: string;
}

/** Each call gives up within 10 s, or a minute if it changes topics on a cluster that has answered. */
export interface Admin {
  brokerCount(): Promise<number>;
  listTopics(): Promise<string[]>;
  /** From fresh metadata. Topics that do not exist are left out. */
  describeTopics(topics: readonly string[]): Promise<TopicState[]>;
  /** Every setting in force, by topic. */
  topicConfigs(topics: readonly string[]): Promise<Map<string, Record<string, string>>>;
  /** Safe to repeat and to race. Resolves when every partition has a leader, with the names of the new topics. */
  createTopics(specs: readonly TopicSpec[]): Promise<string[]>;
  /** Changes the given settings and keeps the topic's others. */
  setTopicConfig(topic: string, config: Readonly<Record<string, string>>): Promise<void>;
  /** Raises the count to `total`. Never lowers it. */
  addPartitions(topic: string, total: number): Promise<void>;
  deleteTopics(topics: readonly string[]): Promise<void>;
  /**
   * `end` is the high watermark. For a time, the first record at or after it, or the end if there is none.
   * Answers are in the order asked. They come from the latest leader that any replica within reach knows of, which
   * is enough for a report. A promise needs one of the next two.
   */
  offsets(partitions: readonly TopicPartition[], at: 'start' | 'end' | number): Promise<PartitionOffset[]>;
  /**
   * For each partition, an offset above every record that was appended before this call and will be kept, whether
   * or not it is replicated yet. While a replica is silent, that takes a write: `marker` gives a record that the
   * topic's readers pass over. `partitionCount` is the highest that any of the replicas knows.
   */
  provenEnds(
    topic: string,
    partitions: readonly number[],
    marker: () => Promise<OutRecord>,
  ): Promise<{ ends: number[]; partitionCount: number }>;
  /** Like `offsets` for a time, from a proven leader. Writes nothing, so it gives undefined while a replica is silent. */
  provenOffsets(partitions: readonly TopicPartition[], atMs: number): Promise<(number | undefined)[]>;
  /** Only partitions that have an offset in the topic that now bears the name. Writes nothing. */
  commits(groupId: string): Promise<Commit[]>;
  /** Those of `commits` that a process of this schema version made. */
  committed(groupId: string): Promise<Commit[]>;
  /** Deletes each partition's records below the offset. */
  deleteRecords(below: readonly PartitionOffset[]): Promise<void>;
  /** The `Progress.server` of the group's members, if it has any that use that database. */
  groupServer(groupId: string, database: string): Promise<string | undefined>;
  /** How many members each group has. */
  groupMembers(groupIds: readonly string[]): Promise<Map<string, number>>;
  /** A group that does not exist is no error. One with members is. */
  deleteGroups(groupIds: readonly string[]): Promise<void>;
  /** The oldest Kafka release that the brokers' API versions prove, such as `3.9`. */
  version(): Promise<string>;
  /** Given one of Ripen's topics, it also tries the user's rights. It changes no record. */
  shortfalls(topic?: string): Promise<Shortfall[]>;
}
