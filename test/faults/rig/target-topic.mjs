/** The topic that reminders with a target go to, and what arrived on it. */
import { randomUUID } from 'node:crypto';
import { withClient } from '../stock-client.mjs';
import { until } from './waiting.mjs';

export function targetTopic(cluster, topic) {
  const { brokers } = cluster.settings;
  const admin = (work) => withClient(brokers, (kafka) => kafka.admin(), work);
  const records = new Map();

  /** Nothing is deleted from the topic and no transaction writes to it, so its end offsets add up to its records. */
  async function catchUp() {
    const ends = await admin((client) => client.fetchTopicOffsets(topic));
    const isRead = () => records.size >= ends.reduce((sum, { high }) => sum + Number(high), 0);
    if (isRead()) return true;
    const open = (kafka) => kafka.consumer({ groupId: randomUUID(), maxWaitTimeInMs: 100 });
    return withClient(brokers, open, async (consumer) => {
      await consumer.subscribe({ topic, fromBeginning: true });
      const eachMessage = async ({ partition, message }) => records.set(`${partition}/${message.offset}`, message);
      await consumer.run({ autoCommit: false, eachMessage });
      return until('its records', isRead, 10_000);
    });
  }

  return {
    topic,
    // The broker's own time, so that a record that came early shows whatever the sender's clock said.
    create: () => cluster.kafka.createTopic(topic, [{ name: 'message.timestamp.type', value: 'LogAppendTime' }]),
    async read() {
      await until('the target topic to be read', catchUp);
      return [...records.values()].map(({ key, value, timestamp, headers }) => ({
        ...JSON.parse(value),
        id: String(key),
        atMs: Number(timestamp),
        key: headers['ripen-idempotency-key']?.toString(),
      }));
    },
  };
}
