/** A broker that comes back without the end of its log, as after a power cut, and gives those offsets to new records. */
import { statSync, truncateSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startKafkaNode } from '../../../src/dev/kafka-node.js';
import { client, join, record, SEND, take, texts } from '../fixtures.js';

test('records that take the offsets of lost ones are read, and the loss is reported', async () => {
  const node = await startKafkaNode({ heapMb: 384 });
  onTestFinished(() => node.stop());
  const { kafka } = client({ brokers: [node.broker], sessionTimeoutMs: 120_000 });
  const topics = ['running', 'stopped', 'whole'];
  await kafka.admin.createTopics(topics.map((topic) => ({ topic, partitions: 1, replicationFactor: 1, config: {} })));
  const put = (values) =>
    Promise.all(topics.map((topic) => kafka.writer.send({ topic, partition: 0 }, values.map(record), SEND)));
  const fileOf = (topic) => joinPath(node.dir, 'data', `${topic}-0`, `${'0'.repeat(20)}.log`);
  const reported = [];
  const open = (topic) => join(kafka, topic, { onTruncation: async (lost) => void reported.push(lost) });

  await put(['kept']);
  const keptBytes = statSync(fileOf('running')).size;
  await put(['lost', 'lost']);
  const [running, stopped, whole] = topics.map(open);
  for (const reader of [running, stopped, whole]) {
    await take(reader, 3);
    await reader.claims()[0].commit(3);
    reader.claims()[0].pause();
  }
  await stopped.stop();

  await node.shutDown();
  for (const topic of ['running', 'stopped']) truncateSync(fileOf(topic), keptBytes);
  await node.restart();
  await put(['a', 'b', 'c']);
  for (const reader of [running, whole]) reader.claims()[0]?.resume();
  for (const reader of [running, open('stopped'), whole]) expect(texts(await take(reader, 3))).toEqual(['a', 'b', 'c']);
  expect(reported.sort((a, b) => a.topic.localeCompare(b.topic))).toEqual(
    ['running', 'stopped'].map((topic) => ({ topic, partition: 0, from: 1, to: 3 })),
  );
});
