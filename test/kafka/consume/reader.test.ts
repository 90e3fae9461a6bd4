import { Partitioners } from 'kafkajs';
import { expect, test } from 'vitest';
import { stockKafka } from '../../support/stock-client.js';
import { Api, client, join, proxy, take, texts, withTopic } from '../fixtures.js';

const claimOn = (reader, partition) => reader.claims().find((claim) => claim.partition === partition);

test('a paused claim withholds its records without fetching them again, and a rewound one repeats them', async () => {
  const { topic, put } = await withTopic(2);
  let fetchesOfHeld = 0;
  const address = await proxy((api, frame) => {
    if (api === Api.fetch && frame.includes('held')) fetchesOfHeld++;
  });
  const reader = join(client({ brokers: [address] }).kafka, topic);
  await put(['held', 'too']);
  await expect.poll(() => fetchesOfHeld).toBe(1);
  const claim = claimOn(reader, 0);
  claim.pause();
  await put(['other'], 1);
  expect(texts(await take(reader, 1))).toEqual(['other']);
  claim.resume();
  expect(texts(await take(reader, 2))).toEqual(['held', 'too']);
  expect(fetchesOfHeld).toBe(1);
  claim.rewind(1);
  await put(['new']);
  expect(texts(await take(reader, 2))).toEqual(['too', 'new']);
});

test('a resumed claim does not wait for the long poll to end', async () => {
  const { topic, put } = await withTopic(2);
  // No fetch without this record is ever answered, so waiting for one would end in a timeout and its warning.
  const address = await proxy((api, frame) => (api === Api.fetch && !frame.includes('due') ? 'swallow' : undefined));
  const { kafka, logged } = client({ brokers: [address] });
  const reader = join(kafka, topic);
  await reader.joined;
  claimOn(reader, 0).pause();
  await put(['due']);
  claimOn(reader, 0).resume();
  expect(texts(await take(reader, 1))).toEqual(['due']);
  expect(logged.filter((line) => line.includes('no reply in 8000'))).toEqual([]);
});

test('a small budget bounds each poll, and paused claims do not starve the rest', async () => {
  const { kafka, topic, put } = await withTopic(3);
  const values = Array.from({ length: 10 }, (_, index) => String(index).repeat(20_000));
  for (const value of values) await Promise.all([0, 1, 2].map((partition) => put([value], partition)));
  const reader = join(kafka, topic, { budgetBytes: 50_000 });
  const read = [[], [], []];
  while (read.flat().length < 30) {
    const batches = await reader.poll(AbortSignal.timeout(60_000));
    expect(batches.reduce((sum, { bytes }) => sum + bytes, 0)).toSatisfy((bytes) => bytes > 0 && bytes < 75_000);
    for (const { claim, records } of batches) read[claim.partition].push(...texts(records));
    // Leaves time for the budget to fill with what is about to be paused.
    await kafka.admin.describeTopics([topic]);
    const unfinished = read.findLastIndex(({ length }) => length < 10);
    for (const claim of reader.claims()) claim[claim.partition === unfinished ? 'resume' : 'pause']();
  }
  expect(read).toEqual([values, values, values]);
});

test('`more` follows on from the last poll, and leaves out the claims that are busy', async () => {
  const { kafka, topic, put } = await withTopic(2);
  const reader = join(kafka, topic);
  await put(['first']);
  expect(texts(await take(reader, 1))).toEqual(['first']);
  await put(['second']);
  await put(['other'], 1);
  await expect.poll(() => reader.claims().map((claim) => claim.pollable)).toEqual([true, true]);
  const more = (...busy) => reader.more(1 << 20, new Set(busy)).flatMap(({ records }) => texts(records));
  expect(more(claimOn(reader, 0))).toEqual(['other']);
  expect(more(claimOn(reader, 0))).toEqual([]);
  expect(more()).toEqual(['second']);
});

test("a claim starts at Kafka's offset, else the fallback, else the start, and commits only forwards", async () => {
  const { kafka, topic, put } = await withTopic(3);
  await Promise.all([0, 1, 2].map((partition) => put(['a', 'b', 'c'], partition)));
  const earlier = join(kafka, topic);
  await earlier.joined;
  void claimOn(earlier, 0).commit(2, 'kept');
  void claimOn(earlier, 0).commit(1, 'backwards');
  await earlier.stop();

  let calls = 0;
  const reader = join(kafka, topic, {
    async fallbackOffsets() {
      if (calls++ === 0) throw new Error('away');
      return [0, 1].map((partition) => ({ topic, partition, offset: 1, metadata: 'mirrored' }));
    },
  });
  expect(texts(await take(reader, 6)).sort()).toEqual(['a', 'b', 'b', 'c', 'c', 'c']);
  expect(reader.claims().map(({ start }) => [start.offset, start.metadata])).toEqual([
    [2, 'kept'],
    [1, 'mirrored'],
    [0, ''],
  ]);
});

test('a rebalance revokes the claims and shares them out, and new partitions are picked up', async () => {
  const { kafka, topic, put } = await withTopic(2);
  const quick = client({ sessionTimeoutMs: 6000 }).kafka;
  const one = join(quick, topic);
  await put(['a']);
  await take(one, 1);
  const old = claimOn(one, 0);
  await old.commit(1);
  const two = join(quick, topic);
  const idle = Promise.all([one, two].map((reader) => reader.poll(new AbortController().signal)));
  const shares = () => [one, two].map((reader) => reader.claims().length);
  await expect.poll(shares).toEqual([1, 1]);
  expect(old.revoked.aborted).toBe(true);
  await old.commit(7);
  expect(await kafka.admin.committed(`${topic}.g`)).toMatchObject([{ partition: 0, offset: 1 }]);

  await kafka.admin.addPartitions(topic, 4);
  await expect.poll(shares).toEqual([2, 2]);
  await quick.close();
  expect(await idle).toEqual([[], []]);
  expect(await kafka.admin.groupMembers([`${topic}.g`])).toEqual(new Map([[`${topic}.g`, 0]]));
});

test('a member whose heartbeats go unanswered gives up its claims, and rejoins', async () => {
  const { topic } = await withTopic();
  let deaf = true;
  const address = await proxy((api) => (deaf && api === Api.heartbeat ? 'swallow' : undefined));
  const reader = join(client({ brokers: [address], sessionTimeoutMs: 2000 }).kafka, topic);
  await reader.joined;
  const [claim] = reader.claims();
  await expect.poll(() => claim.revoked.aborted).toBe(true);
  deaf = false;
  await expect.poll(() => reader.claims().length).toBe(1);
});

test('a member that has been replaced without knowing it cannot commit', async () => {
  const { kafka, topic } = await withTopic();
  // The coordinator's refusals are turned into successes, so only the commit itself can find out.
  let fooled = true;
  const address = await proxy((api, frame) => {
    if (fooled && api === Api.heartbeat) frame.writeInt16BE(0, 12);
  });
  const zombie = join(client({ brokers: [address], sessionTimeoutMs: 6000 }).kafka, topic);
  await zombie.joined;
  const [claim] = zombie.claims();
  await join(client({ sessionTimeoutMs: 6000 }).kafka, topic).joined;
  await claim.commit(5);
  fooled = false;
  expect(claim.revoked.aborted).toBe(true);
  expect(await kafka.admin.committed(`${topic}.g`)).toEqual([]);
});

test('records deleted before they were read raise the alarm, unless the group had no place there', async () => {
  const { kafka, topic, put, first } = await withTopic(2);
  await Promise.all([0, 1].map((partition) => put(['a', 'b', 'c', 'd'], partition)));
  await kafka.admin.deleteRecords([0, 1].map((partition) => ({ topic, partition, offset: 3 })));
  const losses = [];
  const reader = join(kafka, topic, {
    fallbackOffsets: async () => [{ ...first, offset: 1, metadata: '' }],
    async onLoss(loss) {
      if (losses.push(loss) === 1) throw new Error('away');
    },
  });
  expect(texts(await take(reader, 2))).toEqual(['d', 'd']);
  expect(losses).toEqual(Array(2).fill({ ...first, from: 1, to: 3 }));

  await claimOn(reader, 0).commit(3);
  claimOn(reader, 0).rewind(0);
  expect(texts(await take(reader, 1))).toEqual(['d']);
  expect(losses).toHaveLength(2);
});

test('an offset beyond the end is reported, and the log is read from its start', async () => {
  const { kafka, logged, topic, put, first } = await withTopic();
  await put(['a']);
  const reader = join(kafka, topic, { fallbackOffsets: async () => [{ ...first, offset: 50, metadata: '' }] });
  expect(texts(await take(reader, 1))).toEqual(['a']);
  expect(logged).toContainEqual(expect.stringMatching(/^error: .*offset 50 .*read again from offset 0/));
  await reader.claims()[0].commit(1);
  expect(await kafka.admin.committed(`${topic}.g`)).toMatchObject([{ offset: 1 }]);
});

test('bytes damaged on the way are fetched again', async () => {
  const { topic, put } = await withTopic();
  let damaged = 0;
  const address = await proxy((api, frame) => {
    if (api === Api.fetch && frame.includes('sound') && damaged++ === 0) frame.write('wound', frame.indexOf('sound'));
  });
  await put(['sound']);
  expect(texts(await take(join(client({ brokers: [address] }).kafka, topic), 1))).toEqual(['sound']);
  expect(damaged).toBe(2);
});

test('aborted records and markers are hidden, and the offset passes them', async () => {
  const { kafka, topic } = await withTopic();
  const producer = stockKafka().producer({
    transactionalId: topic,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  for (const [index, ending] of ['abort', 'commit', 'abort'].entries()) {
    const transaction = await producer.transaction();
    // This key is also what an abort marker's looks like.
    await transaction.send({ topic, messages: [{ key: Buffer.alloc(4), value: `${ending} ${index}` }] });
    await transaction[ending]();
  }
  await producer.disconnect();

  const reader = join(kafka, topic);
  const read = [];
  for (let nextOffset = 0; nextOffset < 6; ) {
    const [batch] = await reader.poll(AbortSignal.timeout(60_000));
    read.push(...texts(batch.records));
    nextOffset = batch.nextOffset;
  }
  expect(read).toEqual(['commit 1']);
});

test('joining for a topic that does not exist is refused', async () => {
  const { kafka, topic } = await withTopic();
  await expect(join(kafka, `${topic}.absent`).joined).rejects.toMatchObject({ code: 'not-set-up' });
});
