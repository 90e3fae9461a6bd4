/**
 * Brings the topics into being, on brokers that may have a policy on their settings. A managed service often refuses
 * settings that it looks after itself, and says which only in prose. So `setup` asks for all that it would like, and
 * then for less and less, down to those that the promises cannot do without.
 */
import { isRipenError, RipenError } from '../../core/errors.js';
import type { Admin, TopicSpec } from '../../kafka/types.js';
import { misconfigured } from './topics.js';

/** Settings that a topic may go without, and what to know then. The most dispensable comes first. */
const DISPENSABLE: Record<string, string> = {
  'segment.bytes': 'Disk is freed a segment at a time',
  'max.message.bytes': 'Ripen needs at least 1000000',
  'min.insync.replicas': 'With less than 2, a reminder can be acknowledged with one copy',
  'unclean.leader.election.enable': 'If that is true, a failover can drop acknowledged reminders',
};

/** Every choice of settings to leave out, the smallest first. */
const OMISSIONS: string[][] = [[]];
for (const name of Object.keys(DISPENSABLE)) OMISSIONS.push(...OMISSIONS.map((names) => [...names, name]));
OMISSIONS.sort((a, b) => a.length - b.length);

const isRefusal = (error: unknown): error is RipenError => isRipenError(error, 'invalid-settings');

/** One run of `setup`'s changes to topics. */
export class TopicChanges {
  readonly created: string[] = [];
  /** Topics that got more partitions, or whose settings were put right. */
  readonly changed = new Set<string>();
  /** Each refused setting, and a topic that goes without it. */
  readonly #refused = new Map<string, string>();

  constructor(private readonly admin: Admin) {}

  /** Asks Kafka only for what is lacking, so that it works with no right to create where the topics were made by hand. */
  async ensure(specs: readonly TopicSpec[], raiseTo?: number): Promise<void> {
    const { admin } = this;
    const found = await admin.describeTopics(specs.map(({ topic }) => topic));
    await this.#create(specs.filter((spec) => !found.some(({ topic }) => topic === spec.topic)));
    for (const { topic, partitions } of found) {
      if (raiseTo === undefined || partitions.length >= raiseTo) continue;
      await admin.addPartitions(topic, raiseTo);
      this.changed.add(topic);
    }
    for (const [topic, config] of await admin.topicConfigs(found.map(({ topic }) => topic))) {
      for (const { name, wanted } of misconfigured(config)) await this.#correct(topic, name, wanted);
    }
  }

  /** A sentence for each setting that was left out, with the value that the brokers use in its place. */
  async warnings(): Promise<string[]> {
    const configs = await this.admin.topicConfigs([...this.#refused.values()]);
    return Array.from(this.#refused, ([name, topic]) => {
      const value = configs.get(topic)?.[name];
      const inForce = value === undefined ? 'and does not say what it uses' : `and uses ${value}`;
      return `Left out ${name}: Kafka refuses to set it, ${inForce}. ${DISPENSABLE[name]}.`;
    });
  }

  async #create(specs: readonly TopicSpec[]): Promise<void> {
    const [first] = specs;
    if (!first) return;
    let refusal: RipenError | undefined;
    for (const omitted of OMISSIONS.filter((names) =>
      [...this.#refused.keys()].every((name) => names.includes(name)),
    )) {
      try {
        this.created.push(...(await this.admin.createTopics(specs.map((spec) => without(omitted, spec)))));
        for (const name of omitted) this.#refused.set(name, first.topic);
        return;
      } catch (error) {
        if (!isRefusal(error)) throw error;
        refusal = error;
      }
    }
    const needed = Object.entries(without(Object.keys(DISPENSABLE), first).config).map((pair) => pair.join('='));
    const way = `Check the service's limits on partitions and replicas, and that it allows ${needed.join(', ')}.`;
    throw new RipenError('invalid-settings', `${refusal?.message} ${way}`);
  }

  async #correct(topic: string, name: string, wanted: string): Promise<void> {
    try {
      await this.admin.setTopicConfig(topic, { [name]: wanted });
      this.changed.add(topic);
    } catch (error) {
      if (!isRefusal(error) || !(name in DISPENSABLE)) throw error;
      this.#refused.set(name, topic);
    }
  }
}

function without(names: readonly string[], spec: TopicSpec): TopicSpec {
  return { ...spec, config: Object.fromEntries(Object.entries(spec.config).filter(([name]) => !names.includes(name))) };
}
