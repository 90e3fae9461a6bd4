/**
 * Finds out who really leads a partition.
 *
 * A broker that is cut off from its controller is not told that it has been replaced. It goes on answering as the
 * leader, from a log that has stopped growing, and its metadata agrees with it. So no one broker's word will do.
 *
 * Each election raises the partition's leader epoch, and picks one of its replicas, which takes no write until it has
 * heard of that epoch. So if every replica is asked, and none knows a later epoch than the leader does, then nobody
 * else had begun to lead when the asking began. That costs one small request per broker, and writes nothing.
 */

import type { Cluster } from '../connection/cluster.js';
import { unavailable } from '../connection/failures.js';
import { type Leadership, type LeadershipView, leadership } from '../connection/requests.js';
import { atMost } from '../connection/waiting.js';
import { keyOf } from '../partitions.js';
import type { TopicPartition } from '../types.js';

/** How long the other brokers are waited for, once one has answered. */
const STRAGGLER_MS = 250;

export interface Led extends TopicPartition {
  /** The address of the leader in the latest epoch that any broker knows. */
  askAt: string;
  /** Whether every replica bears that out. If not, one that is silent may have taken over. */
  isConfirmed: boolean;
}

/** What each broker that answered says of one partition, by the broker's id. */
export type Testimony = ReadonlyMap<number, Leadership>;

/** The latest that anyone knows, who knows it, and whether it is beyond doubt. Undefined if nobody knows anything. */
export function weigh(testimony: Testimony): (Leadership & { witness: number; isConfirmed: boolean }) | undefined {
  const [latest] = [...testimony].sort(([, a], [, b]) => b.epoch - a.epoch);
  if (!latest) return undefined;
  const [witness, known] = latest;
  // The leader's own list counts, because a new replica can be elected only after the leader has taken it in.
  const own = testimony.get(known.leader);
  if (own?.epoch !== known.epoch) return { ...known, witness, isConfirmed: false };
  return { ...own, witness: known.leader, isConfirmed: own.replicas.every((id) => testimony.has(id)) };
}

export class Leaders {
  /** Each partition's live replicas when last asked, so that one round of questions is usually enough. */
  readonly #replicas = new Map<string, number[]>();

  constructor(private readonly cluster: Cluster) {}

  /** One attempt. Answers in the order asked, and puts the cluster's cache right if a stale broker has misled it. */
  async find(partitions: readonly TopicPartition[]): Promise<{ led: Led[]; partitionCounts: Map<string, number> }> {
    const { cluster } = this;
    const topics = [...new Set(partitions.map(({ topic }) => topic))];
    const views = new Map<number, LeadershipView>();
    const asked = new Set<number>();
    for (const each of partitions) if (cluster.leaderOf(each) === undefined) await cluster.findLeader(each);
    let verdicts: ReturnType<typeof weigh>[] = [];
    let wanted = partitions.flatMap((each) => [cluster.leaderIdOf(each), ...(this.#replicas.get(keyOf(each)) ?? [])]);
    while (wanted.length > 0) {
      for (const id of wanted) asked.add(id);
      await this.#ask(new Set(wanted), topics, views);
      verdicts = partitions.map((each) => weigh(testimonyOn(each, views)));
      wanted = partitions.flatMap((each, index) => {
        const { witness = -1, replicas = [] } = verdicts[index] ?? {};
        const brokers = views.get(witness)?.brokers ?? [];
        cluster.brokers.learn(brokers);
        const live = replicas.filter((id) => brokers.some(({ nodeId }) => nodeId === id));
        this.#replicas.set(keyOf(each), live);
        return live.filter((id) => !asked.has(id));
      });
    }

    const led = partitions.map(({ topic, partition }, index): Led => {
      const verdict = verdicts[index];
      const leader = verdict && cluster.brokers.addressOf(verdict.leader);
      if (!verdict || leader === undefined) {
        cluster.forgetLeader({ topic, partition });
        throw unavailable(`No broker answers as the leader of partition ${partition} of topic "${topic}".`);
      }
      if (cluster.leaderOf({ topic, partition }) !== leader) cluster.correct({ topic, partition }, verdict);
      return { topic, partition, askAt: leader, isConfirmed: verdict.isConfirmed };
    });
    const countOf = (topic: string) => Math.max(...[...views.values()].map((v) => v.topics.get(topic)?.length ?? 0));
    return { led, partitionCounts: new Map(topics.map((topic) => [topic, countOf(topic)])) };
  }

  /** Adds the answers that come in time to `views`. A broker that fails is only silent. */
  async #ask(ids: Set<number>, topics: string[], views: Map<number, LeadershipView>): Promise<void> {
    const { brokers } = this.cluster;
    const answered = new Map<number, LeadershipView>();
    const answers = [...ids].flatMap((id) => {
      const address = brokers.addressOf(id);
      return address ? [brokers.ask(address, leadership(topics)).then((view) => answered.set(id, view))] : [];
    });
    const all = Promise.allSettled(answers);
    if (views.size === 0) await Promise.any(answers).catch(() => {});
    if (answered.size < answers.length) await atMost(STRAGGLER_MS, all);
    for (const [id, view] of answered) views.set(id, view);
  }
}

function testimonyOn({ topic, partition }: TopicPartition, views: Map<number, LeadershipView>): Testimony {
  const testimony = new Map<number, Leadership>();
  for (const [id, view] of views) {
    const known = view.topics.get(topic)?.[partition];
    if (known) testimony.set(id, known);
  }
  return testimony;
}
