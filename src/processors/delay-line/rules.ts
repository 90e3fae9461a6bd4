/** What a delay line is, and the options and topics with which it refuses to start. No I/O. */
import { invalidInput, RipenError } from '../../core/errors.js';
import { badValue } from '../../core/input/bad-input.js';
import { formatDuration, parseDuration } from '../../core/input/duration.js';
import type { Duration } from '../../core/input/fields.js';
import { checkText, checkTopic } from '../../core/input/limits.js';
import type { Names } from '../../core/names.js';

const LOSS_CAUSES = ['compaction', 'retention.bytes'] as const;
type LossCause = (typeof LOSS_CAUSES)[number];

const LOSSES: Record<LossCause, string> = {
  compaction: 'is compacted, so a record that waits is lost if a later one has its key',
  'retention.bytes': 'has retention.bytes set, so Kafka deletes waiting records if too many wait',
};

export interface DelayLineOptions {
  /** The topic to read. */
  from: string;
  /** The topic to write. */
  to: string;
  /** How long after its arrival each record is passed on. */
  delay: Duration;
  /** The Kafka group whose processes share the work. Default `<namespace>.delay-line.<from>:<to>`. */
  group?: string | undefined;
  /** Ways in which the source may drop records that wait. A source that can is otherwise refused. */
  accept?: readonly LossCause[] | undefined;
}

export interface Line {
  from: string;
  to: string;
  delayMs: number;
  groupId: string;
  accept: readonly LossCause[];
}

const MAX_GROUP_BYTES = 1000;

export function toLine(options: DelayLineOptions, names: Names): Line {
  const from = checkTopic(options.from, 'from');
  const to = checkTopic(options.to, 'to');
  if (from === to) {
    throw invalidInput('to', `to is the topic that the line reads, "${to}", so it would loop. Name another topic.`);
  }
  if (!names.allowsTarget([to], to)) {
    throw invalidInput('to', `to names "${to}", which is Kafka's or Ripen's own. Name a topic of yours.`);
  }
  const groupId = checkText(options.group ?? names.delayLineGroup(from, to), 'group', MAX_GROUP_BYTES);
  const { accept = [] } = options;
  const stray = [accept].flat().find((name) => !LOSS_CAUSES.includes(name));
  if (stray !== undefined) throw badValue('accept', stray, `is not one of ${LOSS_CAUSES.join(' and ')}.`);
  return { from, to, delayMs: parseDuration(options.delay, 'delay'), groupId, accept };
}

/** Records wait in the source topic. Throws if it may drop them before they pass. */
export function checkSource({ from, delayMs, accept }: Line, config: Readonly<Record<string, string>>): void {
  const policy = config['cleanup.policy'] ?? 'delete';
  const limit = (name: string) => (policy.includes('delete') ? Number(config[name] ?? -1) : -1);
  const retentionMs = limit('retention.ms');
  if (retentionMs >= 0 && retentionMs <= delayMs) {
    throw new RipenError(
      'invalid-settings',
      `topic "${from}" keeps records for ${formatDuration(retentionMs)}, so Kafka could delete them during a delay of ` +
        `${formatDuration(delayMs)}. Raise its retention.ms to the delay plus the longest outage that the line must survive.`,
    );
  }
  const drops = { compaction: policy.includes('compact'), 'retention.bytes': limit('retention.bytes') >= 0 };
  const cause = LOSS_CAUSES.find((name) => drops[name] && !accept.includes(name));
  if (!cause) return;
  const way = `Change that on the topic, or accept the loss with --accept ${cause}.`;
  throw new RipenError('invalid-settings', `topic "${from}" ${LOSSES[cause]}. ${way}`);
}
