import { expect, test } from 'vitest';
import { unstamp } from '../../../src/kafka/admin/stamp.js';
import { client, join, proxy, take, texts, withTopic } from '../fixtures.js';

const API_VERSIONS = 18;

async function recreate(kafka, topic) {
  await kafka.admin.deleteTopics([topic]);
  await kafka.admin.createTopics([{ topic, partitions: 1, replicationFactor: 1, config: {} }]);
}

test('a reader that slept through a new topic reads it whole, and its late commit counts for nothing', async () => {
  const { kafka, topic, put } = await withTopic();
  await put(['old', 'old']);
  const reader = join(client().kafka, topic);
  await take(reader, 2);
  const [claim] = reader.claims();
  claim.pause();
  await recreate(kafka, topic);
  await put(['a', 'b', 'c']);
  await claim.commit(2);
  expect(await kafka.admin.committed(`${topic}.g`)).toEqual([]);
  await expect.poll(() => claim.revoked.aborted).toBe(true);
  expect(texts(await take(reader, 3))).toEqual(['a', 'b', 'c']);
});

test('a broker too old to give topic ids is still used', async () => {
  const { topic, put, first } = await withTopic();
  await put(['a']);
  const address = await proxy((api, frame) => {
    // After the size, the correlation id, the error code and the count: a key and two versions for each request.
    for (let at = 14; api === API_VERSIONS && at < frame.length; at += 6) {
      if (frame.readInt16BE(at) === 3) frame.writeInt16BE(9, at + 4);
    }
  });
  const { kafka } = client({ brokers: [address] });
  expect(await kafka.admin.describeTopics([topic])).toMatchObject([{ topic, topicId: undefined }]);
  const reader = join(kafka, topic);
  expect(texts(await take(reader, 1))).toEqual(['a']);
  await reader.claims()[0].commit(1, 'note');
  expect(await kafka.admin.committed(`${topic}.g`)).toEqual([{ ...first, offset: 1, metadata: 'note' }]);
});

test('a commit that names no schema version still gives its note and its topic', () => {
  const topicId = Buffer.alloc(16, 0xff).toString('base64url');
  const place = { topic: 't', partition: 0, offset: 1 };
  const metadata = `1800000000000.00000000${2n ** 128n - 1n}`;
  expect(unstamp({ ...place, metadata })).toEqual({ ...place, metadata: '1800000000000', topicId });
});
