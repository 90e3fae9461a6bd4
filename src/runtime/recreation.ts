/**
 * A topic that is deleted and created again keeps its name, but its offsets start from zero, so an old offset would
 * skip new records. Postgres holds Kafka's id for each topic. Whoever first sees a different id discards the offsets
 * stored for the old topic, raises an alarm, and records the loss for `ripen recover`.
 */
import { RipenError } from '../core/errors.js';
import type { TopicState } from '../kafka/types.js';
import { type Alarm, raiseAlarm } from '../store/installation/alarms.js';
import {
  addTopicId,
  dropWatermarksFrom,
  isFormerId,
  recordedTopicIds,
  replaceTopicId,
} from '../store/installation/topics.js';
import type { Transaction } from '../store/pg/sql.js';
import { addLoss, fileUnfiledMarks } from '../store/recovery/kafka-loss.js';
import type { Runtime } from './context.js';

function alarmFor(topic: string): Alarm {
  const message = `topic "${topic}" was deleted and created again. It is read from its start, and what it held unread is gone.`;
  return { kind: 'recreated', subject: topic, message };
}

/**
 * Call before using an offset that Postgres holds. Only `setup` gives `remade`, the topics that it knows to be new even
 * with no id on record, and only it may go back to a cluster that the installation has left.
 */
export async function noteTopics(
  { db, log, names }: Runtime,
  states: readonly TopicState[],
  remade?: readonly string[],
): Promise<void> {
  const recorded = await recordedTopicIds(db);
  for (const { topic, topicId, partitions } of states) {
    if (topicId === undefined || recorded.get(topic) === topicId) continue;
    if (!recorded.has(topic) && !remade?.includes(topic)) {
      await addTopicId(db, topic, topicId);
      continue;
    }
    if (!remade && (await isFormerId(db, topic, topicId))) {
      const message = `topic "${topic}" is in a Kafka that this installation has moved away from. Check KAFKA_BROKERS.`;
      throw new RipenError('invalid-settings', message);
    }
    const alarm = alarmFor(topic);
    const isFirst = await db.transaction(async (tx) => {
      if (!(await replaceTopicId(tx, topic, topicId))) return false;
      await recordLoss(tx, names, topic);
      if (topic === names.schedule) await dropWatermarksFrom(tx, partitions.length);
      await raiseAlarm(tx, alarm);
      return true;
    });
    if (isFirst) log.error({ topic, topicId }, alarm.message);
  }
}

/** For a topic that has lost only some records. Call before reading on. */
export function noteLoss({ db, names }: Runtime, topic: string): Promise<void> {
  return db.transaction((tx) => recordLoss(tx, names, topic));
}

async function recordLoss(tx: Transaction, names: Runtime['names'], topic: string): Promise<void> {
  await addLoss(tx, topic);
  if (topic === names.schedule) await fileUnfiledMarks(tx);
}

/** The alarms that `noteTopics` would raise, for those who only look. */
export async function unnotedTopics({ db, kafka }: Runtime): Promise<Alarm[]> {
  const recorded = await recordedTopicIds(db);
  return (await kafka.admin.describeTopics([...recorded.keys()]))
    .filter(({ topic, topicId }) => topicId !== undefined && topicId !== recorded.get(topic))
    .map(({ topic }) => alarmFor(topic));
}
