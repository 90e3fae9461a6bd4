/** Creates, describes, changes and deletes topics. */

import type { Cluster } from '../connection/cluster.js';
import { Code, check, missingTopic, refusal, unavailable } from '../connection/failures.js';
import type { Call } from '../connection/kafkajs.js';
import * as requests from '../connection/requests.js';
import type { Admin, TopicState } from '../types.js';
import { offsetsAt } from './offsets.js';

const CONTROLLER_TIMEOUT_MS = 7000;
// A busy broker can take a while to open or delete a hundred logs.
const CHANGE_PATIENCE_MS = 60_000;

type TopicAdmin = Pick<
  Admin,
  | 'listTopics'
  | 'describeTopics'
  | 'topicConfigs'
  | 'createTopics'
  | 'setTopicConfig'
  | 'addPartitions'
  | 'deleteTopics'
>;

/** A change reaches the brokers a moment after the controller accepts it, so each change waits until it shows. */
export function topicAdmin(cluster: Cluster): TopicAdmin {
  const { brokers } = cluster;

  /** Only under KRaft does a broker pass a change on to the controller. Metadata then names any broker as that. */
  async function change<Answer>(call: Call<Answer>): Promise<Answer> {
    const controller = await cluster.findController();
    return brokers.askSlow(brokers.present().find((address) => address === controller) ?? brokers.responsive(), call);
  }

  /** The answers of all the brokers that give one. */
  async function askAll<Answer>(call: Call<Answer>): Promise<Answer[]> {
    const results = await Promise.allSettled(brokers.present().map((address) => brokers.ask(address, call)));
    return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  }

  async function expectEverywhere(topics: readonly string[], holds: (topic: requests.TopicMetadata) => boolean) {
    const answers = await askAll(requests.metadata({ topics, allowAutoTopicCreation: false }));
    const views = [...answers.flatMap((answer) => answer.topicMetadata), ...(await cluster.describe(topics))];
    const lagging = views.find((topic) => !holds(topic));
    if (lagging) throw unavailable(`The change to topic "${lagging.topic}" has not reached every broker.`);
  }

  async function expectLeaders(topics: readonly string[], atLeast: number): Promise<void> {
    await expectEverywhere(topics, ({ partitionMetadata }) => partitionMetadata.length >= atLeast);
    const partitions = (await describe(topics)).flatMap(({ topic, partitions }) =>
      partitions.map(({ partition }) => ({ topic, partition })),
    );
    // A leader that metadata names may not have opened its log yet.
    await offsetsAt(cluster, partitions, 'end');
  }

  async function describe(topics: readonly string[]): Promise<TopicState[]> {
    const found = new Map((await cluster.describe(topics)).map((each) => [each.topic, each]));
    return topics.flatMap((topic) => {
      const state = found.get(topic);
      if (!state || state.topicErrorCode === Code.unknownTopic) return [];
      if (state.topicErrorCode !== Code.none) throw refusal(state.topicErrorCode, `describe topic "${topic}"`);
      const partitions = state.partitionMetadata.map(({ partitionId, leader, replicas, isr }) => ({
        partition: partitionId,
        leader,
        replicas: replicas.length,
        inSync: isr.length,
      }));
      return [{ topic, topicId: state.topicId, partitions: partitions.sort((a, b) => a.partition - b.partition) }];
    });
  }

  function describeConfigs(topics: readonly string[]) {
    const resources = [...new Set(topics)].map((name) => ({ type: requests.TOPIC_RESOURCE, name }));
    return requests.describeConfigs({ resources });
  }

  async function configs(topics: readonly string[]): Promise<Map<string, Record<string, string>>> {
    const byName = new Map<string, Record<string, string>>();
    if (topics.length === 0) return byName;
    for (const resource of (await brokers.askAny(describeConfigs(topics))).resources) {
      if (resource.errorCode === Code.unknownTopic) await cluster.lookUp(resource.resourceName);
      check(resource, `describe the settings of topic "${resource.resourceName}"`);
      const entries = resource.configEntries.map((entry) => [entry.configName, entry.configValue ?? '']);
      byName.set(resource.resourceName, Object.fromEntries(entries));
    }
    return byName;
  }

  /** Kafka may spell a value otherwise than it was given, so this gives up quietly, after about 20 s. */
  async function awaitConfig(topic: string, config: Readonly<Record<string, string>>): Promise<void> {
    for (let pauseMs = 10; pauseMs < CHANGE_PATIENCE_MS / 8; pauseMs *= 1.5) {
      const entries = (await askAll(describeConfigs([topic]))).flatMap(({ resources }) =>
        resources.flatMap((resource) => resource.configEntries),
      );
      if (entries.every(({ configName, configValue }) => (config[configName] ?? configValue) === configValue)) return;
      await brokers.pause(pauseMs);
    }
  }

  return {
    listTopics: () => brokers.keepTrying(async () => (await cluster.describe('all')).map(({ topic }) => topic).sort()),
    describeTopics: (topics) => brokers.keepTrying(() => describe(topics)),
    topicConfigs: (topics) => brokers.keepTrying(() => configs(topics)),

    async createTopics(specs) {
      const names = specs.map(({ topic }) => topic);
      const created = new Set<string>();
      let accepted = false;
      if (specs.length === 0) return [];
      await brokers.keepTrying(async () => {
        // Only what is missing is asked for, so that a repeat needs no right to create.
        const existing = new Set(accepted ? names : (await describe(names)).map(({ topic }) => topic));
        const topics = specs
          .filter(({ topic }) => !existing.has(topic))
          .map(({ topic, partitions, replicationFactor, config }) => ({
            topic,
            numPartitions: partitions,
            replicationFactor,
            configEntries: Object.entries(config).map(([name, value]) => ({ name, value })),
          }));
        if (topics.length > 0) {
          const { topicErrors } = await change(requests.createTopics({ topics, timeout: CONTROLLER_TIMEOUT_MS }));
          for (const { topic, errorCode } of topicErrors) if (errorCode === Code.none) created.add(topic);
          for (const each of topicErrors) check(each, `create topic "${each.topic}"`, Code.topicExists);
        }
        accepted = true;
        await expectLeaders(names, 1);
      }, CHANGE_PATIENCE_MS);
      return names.filter((topic) => created.has(topic));
    },

    setTopicConfig: (topic, config) =>
      brokers.keepTrying(async () => {
        const answer = await change(requests.setTopicConfig(topic, config));
        if (answer.errorCode === Code.unknownTopic) throw missingTopic(topic);
        check(answer, `change the settings of topic "${topic}"`);
        await awaitConfig(topic, config);
      }),

    addPartitions: (topic, total) =>
      brokers.keepTrying(async () => {
        if ((await cluster.lookUp(topic)) < total) {
          const question = { topicPartitions: [{ topic, count: total }], timeout: CONTROLLER_TIMEOUT_MS };
          const { topicErrors } = await change(requests.createPartitions(question));
          // The count is "invalid" when another caller has just raised it.
          for (const each of topicErrors) check(each, `add partitions to topic "${topic}"`, Code.invalidPartitions);
        }
        await expectLeaders([topic], total);
      }, CHANGE_PATIENCE_MS),

    async deleteTopics(topics) {
      let accepted = false;
      if (topics.length === 0) return;
      await brokers.keepTrying(async () => {
        if (!accepted) {
          const question = { topics: [...new Set(topics)], timeout: CONTROLLER_TIMEOUT_MS };
          const { topicErrors } = await change(requests.deleteTopics(question));
          for (const each of topicErrors) check(each, `delete topic "${each.topic}"`, Code.unknownTopic);
        }
        accepted = true;
        await expectEverywhere(topics, ({ topicErrorCode }) => topicErrorCode !== Code.none);
      }, CHANGE_PATIENCE_MS);
    },
  };
}
