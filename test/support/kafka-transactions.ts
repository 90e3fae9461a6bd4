import { randomUUID } from 'node:crypto';
import { connect } from 'node:net';
import type kafkajs from 'kafkajs';
import { stockKafka } from './stock-client.js';

export const schedule = (key: string, delay = '0s', value = '{}') => ({
  key,
  value,
  headers: { 'ripen-delay': delay },
});
export const cancel = (key: string) => ({ key, value: null });

/** Writes the messages to partition 0 in a Kafka transaction, by a stock client, and leaves it open. */
export async function openTransaction(topic: string, messages: kafkajs.Message[]) {
  const closings: Promise<unknown>[] = [];
  const kafka = stockKafka({
    socketFactory({ host, port, onConnect }) {
      const socket = connect({ host, port }, onConnect);
      closings.push(new Promise((closed) => socket.once('close', closed)));
      return socket;
    },
  });
  const options = { transactionalId: randomUUID(), transactionTimeout: 300_000, createPartitioner: () => () => 0 };
  const producer = kafka.producer(options);
  // Connected only while in use, because an idle kafkajs connection keeps a core busy.
  async function connected<T>(work: () => Promise<T>): Promise<T> {
    // kafkajs would take the late end of an earlier socket for that of the new one, and fail its requests.
    await Promise.all(closings);
    await producer.connect();
    return work().finally(() => producer.disconnect());
  }
  const transaction = await connected(async () => {
    const begun = await producer.transaction();
    for (let at = 0; at < messages.length; at += 500)
      await begun.send({ topic, messages: messages.slice(at, at + 500) });
    return begun;
  });
  const end = (how: 'commit' | 'abort') => async () => {
    await connected(() => transaction[how]());
    // Kafka answers before it has written to the partition. It admits a successor only afterwards.
    const successor = kafka.producer(options);
    await successor.connect();
    await successor.transaction().finally(() => successor.disconnect());
  };
  return { commit: end('commit'), abort: end('abort') };
}
