/** The names of Ripen's topics and Kafka groups, all derived from the namespace. */

import { type Ladder, readTiers, tierName } from './flow/ladder.js';
import { LANES, type Lane } from './model.js';

/** The group under which `serve` delivers to target topics. */
export const TARGETS_GROUP = 'ripen-targets';
/** On a `ready` record that is bound for a target topic, so that groups pass it over without decoding it. */
export const TARGET_HEADER = 'ripen-target';

/** On what Ripen writes to a user's topic. Copies of one record have the same value. */
export const IDEMPOTENCY_HEADER = 'ripen-idempotency-key';
/** On what a delay line writes: the record's timestamp in the source, in epoch milliseconds. */
export const ORIGINAL_TIMESTAMP_HEADER = 'ripen-original-timestamp';

const laneSuffix = (lane: Lane) => (lane === 'bulk' ? '.bulk' : '');

/** The topics and Kafka group ids of one namespace. */
export class Names {
  readonly schedule: string;
  /** Says which database the topics are bound to. It carries no reminders, and is not among `allTopics`. */
  readonly binding: string;
  /** The router's back reader. Its front reader has `frontGroup`. */
  readonly routerGroup: string;
  readonly frontGroup: string;
  readonly tierGroup: string;
  readonly catalogGroup: string;

  /** `neighbours` are the other namespaces that this process serves, and so has the right to write to. */
  constructor(
    readonly namespace: string,
    private readonly neighbours: readonly string[] = [],
  ) {
    this.schedule = `${namespace}.schedule`;
    this.binding = `${namespace}.binding`;
    this.routerGroup = `${namespace}.router`;
    this.frontGroup = `${namespace}.router.front`;
    this.tierGroup = `${namespace}.tier`;
    this.catalogGroup = `${namespace}.catalog`;
  }

  tier(tierMs: number): string {
    return `${this.namespace}.delay.${tierName(tierMs)}`;
  }

  final(lane: Lane): string {
    return `${this.namespace}.delay.final${laneSuffix(lane)}`;
  }

  ready(lane: Lane): string {
    return `${this.namespace}.ready${laneSuffix(lane)}`;
  }

  get scheduleReaders(): string[] {
    return [this.routerGroup, this.frontGroup, this.catalogGroup];
  }

  /** Whether a reader of these topics writes what it reads to Postgres, and so keeps its progress there. */
  keepsProgress(topics: readonly string[]): boolean {
    return topics.some((topic) => topic === this.schedule || LANES.some((lane) => topic === this.ready(lane)));
  }

  releaseGroup(lane: Lane): string {
    return `${this.namespace}.release${laneSuffix(lane)}`;
  }

  /** The lane comes before the name, so that no name can stand for another group's bulk lane. */
  consumerGroup(group: string, lane: Lane): string {
    return `${this.namespace}.${lane === 'bulk' ? 'bulk-group' : 'group'}.${group}`;
  }

  /** No topic's name has a colon. */
  delayLineGroup(from: string, to: string): string {
    return `${this.namespace}.delay-line.${from}:${to}`;
  }

  allTopics(ladder: Ladder): string[] {
    return [
      this.schedule,
      ...readTiers(ladder).map((tierMs) => this.tier(tierMs)),
      ...LANES.map((lane) => this.final(lane)),
      ...LANES.map((lane) => this.ready(lane)),
    ];
  }

  /** Whether `allowed` (names, or prefixes ending in `*`) lets a reminder go to `topic`. Ripen's own never are. */
  allowsTarget(allowed: readonly string[], topic: string): boolean {
    const [, namespace] = /^(\w+)\.(?:schedule$|binding$|delay\.|ready)/.exec(topic) ?? [];
    if (namespace === this.namespace || this.neighbours.includes(namespace ?? '') || topic.startsWith('__'))
      return false;
    return allowed.some((rule) => (rule.endsWith('*') ? topic.startsWith(rule.slice(0, -1)) : rule === topic));
  }
}
