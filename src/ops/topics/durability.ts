/** `setup` makes topics that are weaker than the promises only when it is asked to by name. */
import { invalidInput, isRipenError, RipenError } from '../../core/errors.js';
import type { Admin, TopicState } from '../../kafka/types.js';

const REPLICAS = 3;

/** What a broker may force on a topic, and what that costs. */
export const WEAKNESSES = {
  'min.insync.replicas': { value: '1', cost: 'a reminder can be acknowledged with one copy' },
  'unclean.leader.election.enable': { value: 'true', cost: 'a failover can drop acknowledged reminders' },
} as const;

export type Weakness = keyof typeof WEAKNESSES;

interface Brokers {
  live: number;
  /** How many KAFKA_BROKERS lists. */
  named: number;
  /** Of the topic in which Kafka keeps offsets, or zero if that is not known. */
  offsetReplicas: number;
}

function replicasOf(topic: TopicState | undefined): number {
  return topic?.partitions[0]?.replicas ?? 0;
}

/** Kafka lists only its live brokers. Any sign of a second one is taken for a cluster of three, perhaps with some away. */
export function defaultReplicas({ live, named, offsetReplicas }: Brokers, chosenBefore: number): number {
  if (chosenBefore > 0) return Math.max(chosenBefore, Math.min(live, REPLICAS));
  return Math.max(live, named, offsetReplicas) > 1 ? REPLICAS : 1;
}

/** For the topics that are missing among `topics`. Rejects if too few brokers are live, since a topic keeps its replicas. */
export async function chooseReplicas(
  admin: Admin,
  topics: readonly string[],
  { asked, named }: { asked: number | undefined; named: number },
): Promise<number> {
  const [live, found] = await Promise.all([admin.brokerCount(), admin.describeTopics(topics)]);
  const [offsets] = await admin.describeTopics(['__consumer_offsets']).catch((error) => {
    if (!isRipenError(error, 'access-denied')) throw error;
    return [];
  });
  const replicas = asked ?? defaultReplicas({ live, named, offsetReplicas: replicasOf(offsets) }, replicasOf(found[0]));
  if (replicas <= live || found.length === topics.length) return replicas;
  const cause = `replicationFactor ${replicas} needs that many brokers, and ${live} ${live === 1 ? 'is' : 'are'} live`;
  const way = `Bring back any that is down, or ask for fewer replicas with --replication-factor ${live}.`;
  throw invalidInput('replicationFactor', `${cause}. ${way}`);
}

/** Rejects if a topic has a weakness that was not accepted. With under three replicas, one copy is what was asked for. */
export async function refuseWeakTopics(
  admin: Admin,
  topics: readonly string[],
  accepted: readonly string[] = [],
): Promise<void> {
  const [states, configs] = await Promise.all([admin.describeTopics(topics), admin.topicConfigs(topics)]);
  for (const state of states) {
    for (const [name, { value, cost }] of Object.entries(WEAKNESSES)) {
      if (configs.get(state.topic)?.[name] !== value || accepted.includes(name)) continue;
      if (name === 'min.insync.replicas' && replicasOf(state) < REPLICAS) continue;
      const way = `Have it changed on the brokers, or accept that with --accept ${name}.`;
      throw new RipenError('invalid-settings', `topic "${state.topic}" has ${name}=${value}, so ${cost}. ${way}`);
    }
  }
}
