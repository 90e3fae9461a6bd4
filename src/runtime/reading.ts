/**
 * What processors and consumers both add to the Kafka reader: starting from the offsets copied to Postgres when Kafka
 * has forgotten them, raising alarms, and reporting dead letters.
 */

import { isRipenError } from '../core/errors.js';
import { readBookmark } from '../core/flow/bookmark.js';
import type { InRecord, Loss, Reader, ReaderOptions, TopicPartition } from '../kafka/types.js';
import type { DeadLetter } from '../store/delivery/dead-letters.js';
import { mirroredOffsets } from '../store/flow/offsets.js';
import { raiseAlarm } from '../store/installation/alarms.js';
import { databaseNow } from '../store/pg/sql.js';
import { refuseOtherDatabase } from './binding.js';
import type { Running, Runtime } from './context.js';
import { lineageOf } from './lineage.js';
import { keepTrying } from './loops.js';
import { noteLoss, noteTopics } from './recreation.js';

export interface ReadOptions {
  groupId: string;
  topics: readonly string[];
  budgetBytes: number;
}

/** `schedule` is read past open Kafka transactions, and `CommandFeed` applies each when it commits. */
const PAST_TRANSACTIONS: Partial<ReaderOptions> = {
  isolation: 'uncommitted',
  resumeAt: (committed) => readBookmark(committed).readTo,
};

/** Rejects in a process that has outlived its schema, or a move to another database. */
export async function requireCurrent(rt: Runtime): Promise<void> {
  // The schema's guard does not tell an outdated process the time.
  await databaseNow(rt.db);
  await refuseOtherDatabase(rt);
}

/** Lends `work` a reader, and afterwards commits and leaves the group. One of `schedule` is for a `CommandFeed`. */
export async function withReader(rt: Running, options: ReadOptions, work: (reader: Reader) => Promise<void>) {
  const isSchedule = options.topics.includes(rt.names.schedule);
  const opened = rt.kafka.reader({
    ...options,
    ...(rt.names.keepsProgress(options.topics) && { openProgress: () => lineageOf(rt).progressOf(options.groupId) }),
    ...(isSchedule && PAST_TRANSACTIONS),
    get budgetBytes() {
      return options.budgetBytes * (rt.load?.share ?? 1);
    },
    requireCurrent: () => requireCurrent(rt),
    async beforeReading() {
      await requireCurrent(rt);
      await noteTopics(rt, await rt.kafka.admin.describeTopics(options.topics));
    },
    fallbackOffsets: () => mirroredOffsets(rt.db, options.groupId),
    onLoss: (loss) => reportLoss(rt, options.groupId, loss),
    onTruncation: (lost) => reportTruncation(rt, lost),
  });
  const reader = rt.load?.watch(rt.names.namespace, opened) ?? opened;
  try {
    await work(reader);
  } finally {
    await reader.stop();
  }
}

/** Lets a trickle of records collect, so that each does not cost a fetch and a commit of its own. */
export async function gather({ clock, signal }: Running, reader: Reader, forMs: number): Promise<void> {
  const claims = reader.claims();
  for (const claim of claims) claim.pause();
  await clock.sleep(forMs, signal);
  for (const claim of claims) claim.resume();
}

export async function reportLoss(rt: Running, reader: string, { topic, partition, from, to }: Loss): Promise<void> {
  const message =
    `offsets ${from} to ${to - 1} of ${topic} partition ${partition} were deleted before ${reader} ` +
    'read them, and their reminders are lost to it. Run `ripen doctor` to check retention.';
  rt.log.error({ topic, partition, from, to }, message);
  await noteLoss(rt, topic);
  await raiseAlarm(rt.db, { kind: 'loss', subject: `${reader} ${topic} ${partition} ${from}`, message });
}

async function reportTruncation(rt: Running, { topic, partition, from }: Loss): Promise<void> {
  const message =
    `${topic} partition ${partition} has lost records that Kafka had acknowledged, from offset ${from} or later, as after an ` +
    'unclean election or a power cut. Those that had yet to be read are lost. Run `ripen doctor` to check replication.';
  await noteLoss(rt, topic);
  await raiseAlarm(rt.db, { kind: 'loss', subject: `${topic} ${partition} truncated ${from}`, message });
}

/** Runs a decoder until it answers. A format that only a newer Ripen can read stalls here, with an alarm. */
export function decoded<T>(rt: Running, topic: string, decode: () => Promise<T>): Promise<T> {
  return keepTrying(rt, `decode a record of ${topic}`, async () => {
    try {
      return await decode();
    } catch (error) {
      if (isRipenError(error, 'format-too-new')) {
        await raiseAlarm(rt.db, { kind: 'format', subject: topic, message: `${topic} is stalled: ${error.message}` });
      }
      throw error;
    }
  });
}

export function sourceOf({ topic, partition }: TopicPartition, record: InRecord): string {
  return `${topic}/${partition}/${record.offset}`;
}

export function unreadableLetter(stage: string, from: TopicPartition, record: InRecord, error: string): DeadLetter {
  return { source: sourceOf(from, record), stage, reason: 'unreadable', error, record };
}

/** Call once the letters are written. */
export function reportDead(rt: Running, source: string, letters: readonly DeadLetter[]): void {
  const [first] = letters;
  if (!first) return;
  rt.meter.count('dead', source, letters.length);
  const fields = {
    count: letters.length,
    reason: first.reason,
    id: first.id,
    kind: first.kind,
    error: first.error.slice(0, 300),
  };
  rt.log.warn(fields, `${source} wrote dead letters. See them with \`ripen dead list\`.`);
}
