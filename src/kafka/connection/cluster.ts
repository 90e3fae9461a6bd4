/** Caches the cluster's metadata, so that each request can go to its partition's leader or its group's coordinator. */

import type { KafkaSettings, TopicPartition } from '../types.js';
import { Brokers } from './brokers.js';
import { Code, check, missingTopic, refusal, unavailable } from './failures.js';
import { metadataWithIds } from './metadata.js';
import * as requests from './requests.js';
import { addressOf } from './socket.js';

/** Brokers learn of a new topic one by one, so "no such topic" is believed only when repeated. */
const MISSING_TOPIC_PAUSES_MS = [50, 200];

/** A partition, and the broker to ask about it if that is not to come from the cache. */
export interface Addressed extends TopicPartition {
  askAt?: string | undefined;
}

/** Who leads each partition and coordinates each group. */
export class Cluster {
  readonly brokers: Brokers;
  /** Each is called as soon as metadata shows a topic under a new id. */
  readonly onNewTopicId = new Set<(topic: string, topicId: string) => void>();
  readonly #ids = new Map<string, string>();
  readonly #topics = new Map<string, { leaders: number[]; askedAtMs: number }>();
  readonly #lookups = new Map<string, Promise<number>>();
  #controllerId = -1;
  #renewal: Promise<unknown> | undefined;

  constructor(settings: KafkaSettings) {
    this.brokers = new Brokers(settings);
  }

  get schemaVersion(): number {
    return this.brokers.settings.schemaVersion?.() ?? 0;
  }

  /** Fresh metadata, in one request, which also renews the cache. */
  async describe(topics: readonly string[] | 'all'): Promise<requests.TopicMetadata[]> {
    if (topics.length === 0) return [];
    const askedAtMs = performance.now();
    const answer = await this.brokers.askAny(metadataWithIds(topics === 'all' ? [] : [...new Set(topics)]));
    this.brokers.learn(answer.brokers);
    this.#controllerId = answer.controllerId;
    if (topics === 'all') return answer.topicMetadata;
    for (const { topic, topicId, topicErrorCode, partitionMetadata } of answer.topicMetadata) {
      const leaders = partitionMetadata.map(() => -1);
      for (const { partitionId, leader } of partitionMetadata) leaders[partitionId] = leader;
      if (topicErrorCode === Code.none) this.#topics.set(topic, { leaders, askedAtMs });
      else this.#topics.delete(topic);
      if (topicId === undefined || topicId === this.#ids.get(topic)) continue;
      this.#ids.set(topic, topicId);
      for (const listener of this.onNewTopicId) listener(topic, topicId);
    }
    return answer.topicMetadata;
  }

  /** The addresses of the live brokers, from fresh metadata. */
  async liveBrokers(): Promise<string[]> {
    // Asking about no topic would fetch them all. Any name will do, known or not.
    await this.describe(['__consumer_offsets']);
    return this.brokers.known();
  }

  /** From fresh metadata. */
  async findController(): Promise<string | undefined> {
    await this.liveBrokers();
    return this.brokers.addressOf(this.#controllerId);
  }

  /** From the cache. */
  leaderOf(of: TopicPartition): string | undefined {
    return this.brokers.addressOf(this.leaderIdOf(of));
  }

  /** From the cache, or -1. */
  leaderIdOf({ topic, partition }: TopicPartition): number {
    return this.#topics.get(topic)?.leaders[partition] ?? -1;
  }

  /**
   * Broker `witness` knows of a later leader than the cache does. The cache is probably as wrong about other topics,
   * whose readers would get no error from a stale leader, so all of it is renewed from that broker.
   */
  correct({ topic, partition }: TopicPartition, { leader, witness }: { leader: number; witness: number }): void {
    const leaders = this.#topics.get(topic)?.leaders;
    if (leaders && partition < leaders.length) leaders[partition] = leader;
    this.brokers.prefer(witness);
    this.#renewal ??= this.describe([...this.#topics.keys()])
      .catch(() => {})
      .finally(() => (this.#renewal = undefined));
  }

  /** The last that was seen. Undefined if the brokers give no ids. */
  idOf(topic: string): string | undefined {
    return this.#ids.get(topic);
  }

  cachedCount(topic: string, maxAgeMs: number): number | undefined {
    const cached = this.#topics.get(topic);
    return cached && performance.now() - cached.askedAtMs <= maxAgeMs ? cached.leaders.length : undefined;
  }

  /** Renews one topic's leaders, and returns its partition count. Concurrent calls share a request. */
  lookUp(topic: string): Promise<number> {
    let lookup = this.#lookups.get(topic);
    if (!lookup) {
      lookup = this.#lookUp(topic).finally(() => this.#lookups.delete(topic));
      this.#lookups.set(topic, lookup);
    }
    return lookup;
  }

  /** From the cache if it is there. */
  async findLeader(of: TopicPartition): Promise<string> {
    if (this.leaderOf(of) === undefined) await this.lookUp(of.topic);
    const leader = this.leaderOf(of);
    if (leader === undefined) throw unavailable(`Partition ${of.partition} of topic "${of.topic}" has no leader.`);
    return leader;
  }

  /** After a failure: the next `findLeader` asks again, and asks another broker. */
  forgetLeader({ topic, partition }: TopicPartition): void {
    const leaders = this.#topics.get(topic)?.leaders;
    if (leaders === undefined || partition >= leaders.length) return;
    if (!leaders.includes(-1)) this.brokers.rotate();
    leaders[partition] = -1;
  }

  /** Runs `ask` once for each leader, with its partitions. A failure makes the next call look those leaders up. */
  async perLeader<P extends Addressed, T>(
    partitions: readonly P[],
    ask: (leader: string, partitions: P[]) => Promise<T>,
  ): Promise<T[]> {
    const led = new Map<string, P[]>();
    for (const partition of partitions) {
      const leader = partition.askAt ?? this.leaderOf(partition) ?? (await this.findLeader(partition));
      if (!led.get(leader)?.push(partition)) led.set(leader, [partition]);
    }
    return Promise.all(
      Array.from(led, ([leader, own]) =>
        ask(leader, own).catch((error) => {
          for (const partition of own) this.forgetLeader(partition);
          throw error;
        }),
      ),
    );
  }

  async findCoordinator(groupId: string): Promise<string> {
    const answer = await this.brokers.askAny(requests.findCoordinator({ groupId, coordinatorType: 0 }));
    check(answer, `use group "${groupId}"`);
    return addressOf(answer.coordinator);
  }

  async #lookUp(topic: string): Promise<number> {
    for (let attempt = 0; ; attempt++) {
      const [found] = await this.describe([topic]);
      if (found?.topicErrorCode === Code.none) return found.partitionMetadata.length;
      if (found && found.topicErrorCode !== Code.unknownTopic) {
        throw refusal(found.topicErrorCode, `describe topic "${topic}"`);
      }
      const pauseMs = MISSING_TOPIC_PAUSES_MS[attempt];
      if (pauseMs === undefined) throw missingTopic(topic);
      this.brokers.rotate();
      await this.brokers.pause(pauseMs);
    }
  }
}
