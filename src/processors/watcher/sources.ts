/** The partitions that one watcher reads, as Kafka has them now and as Postgres has numbered them. */

import { RipenError } from '../../core/errors.js';
import { quote } from '../../core/input/bad-input.js';
import type { WatchSettings } from '../../core/input/watch.js';
import { keyOf } from '../../kafka/partitions.js';
import type { TopicPartition } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';
import { raiseAlarm } from '../../store/installation/alarms.js';
import { databaseNow } from '../../store/pg/sql.js';
import { addSources, declareSources, readSources, type Source } from '../../store/watchers/watched.js';

export class Sources {
  #known = new Map<string, Source>();
  #live: number[] = [];
  /** Kafka's id for each topic, at the last look. */
  topicIds = new Map<string, string | undefined>();

  constructor(
    private readonly rt: Runtime,
    private readonly settings: WatchSettings,
  ) {}

  /** Undefined for a partition that `refresh` has yet to find. */
  numberOf(partition: TopicPartition): number | undefined {
    return this.#known.get(keyOf(partition))?.sourceNo;
  }

  /** Records any partition that is new, and raises an alarm for a topic that was created again. */
  async refresh(): Promise<void> {
    const { db, kafka } = this.rt;
    const topics = [...this.settings.functions.keys()];
    const states = await kafka.admin.describeTopics(topics);
    const partitions = topics.flatMap((topic) => {
      const state = states.find((each) => each.topic === topic);
      if (!state)
        throw new RipenError('not-set-up', `topic ${quote(topic)} does not exist. Create it, or correct its name.`);
      const { topicId } = state;
      return state.partitions.map(({ partition }) => ({ topic, partition, topicId }));
    });
    const isRemade = ({ topic, topicId }: (typeof states)[number]) => this.topicIds.get(topic) !== topicId;
    if (states.some(isRemade) || partitions.some((each) => !this.#known.has(keyOf(each)))) {
      await this.#record(partitions, await readSources(db, this.settings.name));
    }
    this.topicIds = new Map(states.map(({ topic, topicId }) => [topic, topicId]));
    this.#live = partitions.flatMap((each) => this.numberOf(each) ?? []);
  }

  declare(): Promise<void> {
    return declareSources(this.rt.db, this.settings.name, this.#live);
  }

  async #record(
    partitions: readonly Omit<Source, 'sourceNo' | 'offset' | 'metadata'>[],
    stored: Source[],
  ): Promise<void> {
    const { db, kafka, log } = this.rt;
    const { name, from } = this.settings;
    const storedIds = new Map(stored.map(({ topic, topicId }) => [topic, topicId]));
    for (const [topic, topicId] of new Map(partitions.map((each) => [each.topic, each.topicId]))) {
      if (!storedIds.get(topic) || storedIds.get(topic) === topicId) continue;
      const message = `topic "${topic}" was deleted and created again. Events that watcher "${name}" had not read are lost, and it is read from its start.`;
      log.error({ topic }, message);
      await raiseAlarm(db, { kind: 'recreated', subject: `watcher ${name} ${topic} ${topicId}`, message });
    }
    const keys = new Set(stored.map(keyOf));
    const lacking = partitions.filter((each) => !keys.has(keyOf(each)));
    // A partition that is added to a known topic is read whole.
    for (const at of new Set(['start', from] as const)) {
      const some = lacking.filter(({ topic }) => (storedIds.has(topic) ? 'start' : from) === at);
      if (some.length === 0) continue;
      const throughMs = at === 'end' ? (await databaseNow(db)) - 1 : 0;
      const offsets = await kafka.admin.offsets(some, at);
      const starts = some.map((each, index) => ({ ...each, offset: offsets[index]?.offset ?? 0, metadata: '' }));
      await db.transaction((tx) => addSources(tx, name, starts, throughMs));
    }
    const sources = lacking.length > 0 ? await readSources(db, name) : stored;
    this.#known = new Map(sources.map((source) => [keyOf(source), source]));
  }
}
