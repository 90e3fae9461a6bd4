/** The topics that an installation needs, and the settings that its promises rest on. */
import { RipenError } from '../../core/errors.js';
import { type Ladder, readTiers } from '../../core/flow/ladder.js';
import { parseDuration } from '../../core/input/duration.js';
import type { Names } from '../../core/names.js';
import type { TopicSpec } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';

const REQUIRED: Record<string, { wanted: string; because: string }> = {
  'retention.ms': { wanted: '-1', because: 'Kafka could delete reminders that still wait' },
  'retention.bytes': { wanted: '-1', because: 'Kafka could delete reminders that still wait' },
  'cleanup.policy': { wanted: 'delete', because: 'compaction drops commands, and refuses bundles' },
  'message.timestamp.type': { wanted: 'LogAppendTime', because: "delays would count from producers' clocks" },
  'unclean.leader.election.enable': { wanted: 'false', because: 'a failover could drop acknowledged reminders' },
};

const LARGEST_BATCH_BYTES = 1_048_588;
// Disk is freed a whole segment at a time, after the janitor has deleted its records.
const SEGMENT_BYTES = 128 << 20;

export interface Misconfiguration {
  name: string;
  found: string;
  wanted: string;
  because: string;
}

export function topicSpecs(
  names: Names,
  ladder: Ladder,
  size: { partitions: number; replicationFactor: number },
): [binding: TopicSpec, ...TopicSpec[]] {
  const config = {
    ...Object.fromEntries(Object.entries(REQUIRED).map(([name, { wanted }]) => [name, wanted])),
    'min.insync.replicas': size.replicationFactor >= 3 ? '2' : '1',
    'max.message.bytes': String(LARGEST_BATCH_BYTES),
    'segment.bytes': String(SEGMENT_BYTES),
  };
  const binding = { topic: names.binding, ...size, partitions: 1, config };
  return [binding, ...names.allTopics(ladder).map((topic) => ({ topic, ...size, config }))];
}

/** Retires the tiers that Kafka has and the ladder does not, as on a new database, so that what waits in them is read. */
export async function withStrayTiers({ kafka, names }: Runtime, ladder: Ladder): Promise<Ladder> {
  const found = (await kafka.admin.listTopics()).flatMap((topic) => {
    const name = /\.([1-9]\d{0,6}[smhd])$/.exec(topic)?.[1];
    const tierMs = name && topic.startsWith(`${names.namespace}.delay.`) ? parseDuration(name, 'tiers') : 0;
    return names.tier(tierMs) === topic ? tierMs : [];
  });
  return {
    ...ladder,
    retiredMs: [...ladder.retiredMs, ...found.filter((tierMs) => !readTiers(ladder).includes(tierMs))],
  };
}

export function misconfigured(config: Readonly<Record<string, string>>): Misconfiguration[] {
  const wrong = Object.entries(REQUIRED).flatMap(([name, rule]) => {
    const found = config[name];
    return found === undefined || found === rule.wanted ? [] : { name, found, ...rule };
  });
  const found = config['max.message.bytes'];
  if (found !== undefined && Number(found) < 1_000_000) {
    const because = 'a bundle could be refused';
    wrong.push({ name: 'max.message.bytes', found, wanted: String(LARGEST_BATCH_BYTES), because });
  }
  return wrong;
}

export async function requireTopics({ kafka, names }: Runtime, ladder: Ladder): Promise<void> {
  const topics = names.allTopics(ladder);
  const found = await kafka.admin.describeTopics(topics);
  const missing = topics.find((topic) => !found.some((state) => state.topic === topic));
  if (!missing) return;
  throw new RipenError(
    'not-set-up',
    `topic "${missing}" does not exist. Run \`ripen setup\`, or check RIPEN_NAMESPACE.`,
  );
}

/** A sentence for each wrong setting, with its fix. */
export async function topicProblems(
  { kafka, names }: Runtime,
  ladder: Ladder,
): Promise<{ topic: string; message: string }[]> {
  const configs = await kafka.admin.topicConfigs([...names.allTopics(ladder), names.binding]);
  return [...configs].flatMap(([topic, config]) =>
    misconfigured(config).map(({ name, found, wanted, because }) => ({
      topic,
      message: `topic "${topic}" has ${name}=${found}, so ${because}. Run \`ripen setup\` to set it to ${wanted}.`,
    })),
  );
}
