/** The harness's own use of Kafka: a stock client, on the listener that no proxy disturbs. */
import { once } from 'node:events';
import net from 'node:net';
import kafkajs from 'kafkajs';
import { LOOPBACK } from './proxy.mjs';
import { until } from './waiting.mjs';

export function kafkaTools(ports) {
  const kafka = (asked = ports) =>
    new kafkajs.Kafka({
      brokers: asked.map((port) => `${LOOPBACK}:${port}`),
      logLevel: kafkajs.logLevel.NOTHING,
      requestTimeout: 5000,
      retry: { retries: 2, initialRetryTime: 50 },
    });

  // Connected only while in use, because an idle kafkajs connection keeps a core busy.
  async function using(client, work) {
    try {
      await client.connect();
      return await work(client);
    } finally {
      await client.disconnect();
    }
  }
  const admin = (work) => using(kafka().admin(), work);
  const topics = () => admin(async (client) => (await client.fetchTopicMetadata()).topics);
  const leadersOf = (found) =>
    found.flatMap(({ name, partitions }) => partitions.map((p) => `${name}/${p.partitionId}@${p.leader}`));

  return {
    inSync: () =>
      until('every replica to be in sync', async () => {
        const { brokers } = await admin((client) => client.describeCluster());
        const partitions = (await topics()).flatMap((topic) => topic.partitions);
        return brokers.length === ports.length && partitions.every((p) => p.isr.length === p.replicas.length);
      }),

    /** The leader of each of the topic's partitions, according to one broker or to any. */
    leaders: (topic, brokerId) =>
      until('metadata', () =>
        using(kafka(brokerId ? [ports[brokerId - 1]] : ports).admin(), async (client) => {
          const [{ partitions }] = (await client.fetchTopicMetadata({ topics: [topic] })).topics;
          return partitions.map(({ leader }) => leader);
        }),
      ),

    /** Makes another replica the preferred one of every partition, those of group coordinators too, and elects it. */
    async moveLeaders() {
      const before = await until('metadata', topics);
      const moves = before.map(({ name, partitions }) => ({
        topic: name,
        partitionAssignment: partitions.map(({ partitionId, replicas, leader }) => ({
          partition: partitionId,
          replicas: [...replicas.filter((id) => id !== leader), ...replicas.filter((id) => id === leader)],
        })),
      }));
      await until('leaders to move', async () => {
        await admin((client) => client.alterPartitionReassignments({ topics: moves, timeout: 5000 }));
        // With ZooKeeper, only the controller takes this request.
        const { controller } = await admin((client) => client.describeCluster());
        await electPreferred(ports[controller - 1]);
        return leadersOf(await topics()).some((leader) => !leadersOf(before).includes(leader));
      });
    },

    createTopic(topic, configEntries = []) {
      const topics = [{ topic, numPartitions: 2, replicationFactor: ports.length, configEntries }];
      return until(topic, () => admin((client) => client.createTopics({ topics })).then(() => true));
    },

    produce: (topic, message) =>
      using(kafka().producer({ createPartitioner: () => () => message.partition }), (producer) =>
        producer.send({ topic, acks: -1, messages: [message] }),
      ),

    /** How many records each of the namespace's topics keeps. */
    records: (namespace) =>
      admin(async (client) => {
        const counts = {};
        for (const topic of (await client.listTopics()).filter((name) => name.startsWith(`${namespace}.`))) {
          const offsets = await client.fetchTopicOffsets(topic);
          counts[topic.slice(namespace.length + 1)] = offsets.reduce((sum, { high, low }) => sum + (high - low), 0);
        }
        return counts;
      }),

    deleteTopics: (namespace) =>
      until('topics to be deleted', () =>
        admin(async (client) => {
          const own = (await client.listTopics()).filter((name) => name.startsWith(`${namespace}.`));
          if (own.length > 0) await client.deleteTopics({ topics: own });
          return own.length === 0;
        }),
      ),
  };
}

/** kafkajs lacks ElectLeaders. Version 1, with no client id: a preferred election, of all partitions, within 5 s. */
async function electPreferred(port) {
  const socket = net.connect(port, LOOPBACK);
  socket.write(Buffer.from('00000013 002b 0001 00000001 ffff 00 ffffffff 00001388'.replaceAll(' ', ''), 'hex'));
  await once(socket, 'data', { signal: AbortSignal.timeout(6000) }).finally(() => socket.destroy());
}
