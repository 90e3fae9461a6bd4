// No installation: a delay line needs only Kafka.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, test } from 'vitest';
import { Connections } from '../../../src/app/connections.js';
import { freePort } from '../../../src/dev/ports.js';
import { delayLine } from '../../../src/index.js';
import { partitionFor } from '../../../src/kafka/produce/partitioner.js';
import { recordsIn, untilMembers } from '../../flow/support.js';
import { until } from '../../support/installation.js';
import { openTransaction } from '../../support/kafka-transactions.js';
import { servers, uniqueNamespace } from '../../support/servers.js';
import { stockKafka } from '../../support/stock-client.js';

const { brokers } = servers;
const namespace = uniqueNamespace();
const connections = new Connections({ brokers, namespace }, {});
const { kafka, names } = connections;
const topics: string[] = [];
afterAll(() => kafka.admin.deleteTopics(topics).finally(() => connections.close()));

const header = (record, name) => record.headers.findLast((each) => each.name === name).value.toString();
const originalOf = (record) => Number(header(record, 'ripen-original-timestamp'));
const numbers = (count, first = 0) => Array.from({ length: count }, (_, index) => first + index);

async function pair(name, { counts = [1, 1], fromConfig = {}, toConfig = {} } = {}) {
  const [from, to] = ['in', 'out'].map((end) => `${namespace}.${name}.${end}`);
  topics.push(from, to);
  await kafka.admin.createTopics([
    { topic: from, partitions: counts[0], replicationFactor: 1, config: fromConfig },
    { topic: to, partitions: counts[1], replicationFactor: 1, config: toConfig },
  ]);
  const logs: string[] = [];
  const note = (_, message) => logs.push(message);
  const logger = { debug() {}, info() {}, warn: note, error: note };
  const groupId = names.delayLineGroup(from, to);
  return {
    from,
    to,
    logs,
    groupId,
    send: (partition, records) => kafka.writer.send({ topic: from, partition }, records, { timeoutMs: 60_000 }),
    read: async (partition) => (await kafka.read({ topic: to, partition, offset: 0 }, 8 << 20)).records,
    all: () => recordsIn({ kafka }, to),
    committed: () => kafka.admin.committed(groupId),
    async start(finished, options) {
      const line = await delayLine({ brokers, namespace, logger, from, to, ...options });
      finished(() => line.stop());
      return line;
    },
  };
}

test.concurrent('records pass whole, in their partition and not early', async ({ expect, onTestFinished }) => {
  const { send, read, start, from, to } = await pair('whole', { counts: [2, 2] });
  const line = await start(onTestFinished, { delay: '1500ms' });
  const headers = [Buffer.of(255), null, Buffer.alloc(0)].map((value) => ({ name: 'again', value }));
  const records = [
    { key: Buffer.of(0, 255), value: Buffer.of(200, 0), headers },
    { key: Buffer.of(0, 255), value: null, headers: [] },
    { key: null, value: Buffer.alloc(0), headers: [] },
  ];
  for (const record of records) await Promise.all([0, 1].map((partition) => send(partition, [record])));
  await until(async () => expect(await line.metrics()).toMatch(/^ripen_delay_line_records_total\{.*\} 6$/m));

  const copies = [await read(0), await read(1)];
  const withoutOurs = ({ key, value, headers }) => ({ key, value, headers: headers.slice(0, -2) });
  expect(copies.map((some) => some.map(withoutOurs))).toEqual([records, records]);
  const originals = await recordsIn({ kafka }, from);
  expect(copies.flat().map(originalOf)).toEqual(originals.map(({ timestamp }) => timestamp));
  expect(copies.flat().filter((copy) => copy.timestamp < originalOf(copy) + 1500)).toEqual([]);
  expect(new Set(copies.flat().map((copy) => header(copy, 'ripen-idempotency-key'))).size).toBe(6);
  await expect(start(onTestFinished, { from: to, to: from, delay: '1s' })).rejects.toThrow('the two would loop');
});

test.concurrent('between unequal topics a key maps as in Java', async ({ expect, onTestFinished }) => {
  const { send, read, all, start } = await pair('unequal', {
    counts: [2, 3],
    fromConfig: { 'cleanup.policy': 'compact' },
  });
  const keys = numbers(30).map(String);
  await send(
    1,
    keys.map((key) => ({ key, value: Buffer.from(key) })),
  );
  await expect(start(onTestFinished, { delay: '0s' })).rejects.toThrow('is compacted');
  await start(onTestFinished, { delay: '0s', accept: ['compaction'] });
  await until(async () => expect(await all()).toHaveLength(30));
  for (const partition of [0, 1, 2]) {
    const expected = keys.filter((key) => partitionFor(key, 3) === partition);
    expect((await read(partition)).map(({ key }) => `${key}`)).toEqual(expected);
  }
});

test.concurrent('only committed records pass', async ({ expect, onTestFinished }) => {
  const { from, all, send, start } = await pair('transactions');
  await start(onTestFinished, { delay: '0s' });
  await (await openTransaction(from, [{ value: 'aborted' }])).abort();
  await (await openTransaction(from, [{ value: 'committed' }])).commit();
  await send(0, [{ key: null, value: Buffer.from('last') }]);
  await until(async () => expect((await all()).map(({ value }) => `${value}`)).toEqual(['committed', 'last']));
});

test.concurrent('a timestamp from the future counts from its sighting, which a restart remembers', async (context) => {
  const { expect, onTestFinished } = context;
  const { from, all, start, committed } = await pair('future');
  const producer = stockKafka().producer({ createPartitioner: () => () => 0 });
  await producer.connect();
  const sentAt = Date.now();
  const messages = [{ value: 'ahead', timestamp: String(sentAt + 3_000_000) }, { value: 'behind it' }];
  await producer.send({ topic: from, messages }).finally(() => producer.disconnect());

  const first = await start(onTestFinished, { delay: '1h' });
  const notes = async () => (await committed()).map(({ metadata }) => metadata);
  await until(async () => expect(await notes()).toEqual([expect.stringMatching(/^seen 2@\d+$/)]));
  expect(await first.metrics()).toMatch(/^ripen_delay_line_waiting\{.*\} 2$/m);
  await first.stop();
  const noted = await notes();
  const second = await start(onTestFinished, { delay: '1h' });
  await until(async () => expect(await second.metrics()).toMatch(/^ripen_delay_line_waiting\{.*\} 2$/m));
  await second.stop();
  expect([await notes(), await all()]).toEqual([noted, []]);

  await start(onTestFinished, { delay: '2s' });
  await until(async () => expect(await all()).toHaveLength(2));
  expect((await all())[0].timestamp).toBeGreaterThanOrEqual(sentAt + 2000);
});

test.concurrent('a timestamp from the past does not shorten the wait', async ({ expect, onTestFinished }) => {
  const { from, all, start } = await pair('past');
  await start(onTestFinished, { delay: '2s' });
  const producer = stockKafka().producer({ createPartitioner: () => () => 0 });
  await producer.connect();
  onTestFinished(() => producer.disconnect());
  for (let count = 0; count < 5; count++) {
    const sentAt = Date.now();
    await producer.send({ topic: from, messages: [{ value: String(sentAt), timestamp: String(sentAt - 1_200_000) }] });
  }
  await until(async () => expect(await all()).toHaveLength(5));
  expect((await all()).filter(({ timestamp, value }) => timestamp < Number(value) + 2000)).toEqual([]);
});

test.concurrent("the broker's timestamp counts, though the line starts later", async ({ expect, onTestFinished }) => {
  const { send, start, committed } = await pair('appended', {
    fromConfig: { 'message.timestamp.type': 'LogAppendTime' },
  });
  await send(0, [{ key: null, value: null }]);
  await start(onTestFinished, { delay: '1h' });
  await until(async () => expect(await committed()).toMatchObject([{ offset: 0, metadata: '' }]));
});

test.concurrent('what waited in a source that is made anew is counted as lost', async ({ expect, onTestFinished }) => {
  const { from, send, start, logs } = await pair('anew');
  const line = await start(onTestFinished, { delay: '1h' });
  await send(
    0,
    numbers(60).map(() => ({ key: null, value: null })),
  );
  await until(async () => expect(await line.metrics()).toMatch(/^ripen_delay_line_waiting\{.*\} 60$/m));
  await kafka.admin.deleteTopics([from]);
  await kafka.admin.createTopics([{ topic: from, partitions: 1, replicationFactor: 1, config: {} }]);
  await until(async () => expect(await line.metrics()).toMatch(/^ripen_delay_line_lost_total\{.*\} 60$/m));
  expect(logs).toContainEqual(expect.stringContaining('offsets 0 to 59'));
});

test.concurrent('a record that the destination refuses holds its partition, and shows', async (context) => {
  const { expect, onTestFinished } = context;
  const { to, send, all, start, logs } = await pair('refused', { toConfig: { 'cleanup.policy': 'compact' } });
  await send(
    0,
    ['a', null, 'c'].map((key) => ({ key, value: Buffer.from(`${key}`) })),
  );
  const line = await start(onTestFinished, { delay: '0s' });
  await until(() => expect(logs).toContainEqual(expect.stringContaining('waits at offset 1')));
  const overdue = /^ripen_delay_line_overdue_seconds\{.*\} (.*)$/m.exec(await line.metrics())[1];
  expect(Number(overdue)).toBeGreaterThan(0);
  await kafka.admin.setTopicConfig(to, { 'cleanup.policy': 'delete' });
  await until(async () => expect((await all()).map(({ value }) => `${value}`)).toEqual(['a', 'null', 'c']));
});

test.concurrent('it refuses a missing topic, and one that forgets too soon', async ({ expect, onTestFinished }) => {
  const { start } = await pair('short', { fromConfig: { 'retention.ms': '60000' } });
  await expect(start(onTestFinished, { delay: '10m' })).rejects.toThrow('keeps records for 1m');
  await expect(start(onTestFinished, { delay: '1s', to: `${namespace}.none` })).rejects.toThrow('does not exist');
});

test.concurrent('when one of two is killed, nothing is lost, early or out of order', async (context) => {
  const { expect, onTestFinished } = context;
  const { from, to, groupId, send, read, start } = await pair('killed', { counts: [2, 2] });
  const port = await freePort();
  const flags = ['--from', from, '--to', to, '--delay', '2s', '--port', port, '--session-timeout', '6s'];
  const env = { PATH: process.env.PATH, KAFKA_BROKERS: brokers.join(), RIPEN_NAMESPACE: namespace };
  const child = spawn(process.execPath, ['dist/cli/main.js', 'delay-line', ...flags], { env, stdio: 'ignore' });
  onTestFinished(() => void child.kill('SIGKILL'));
  await start(onTestFinished, { delay: '2s' });
  await untilMembers({ kafka }, groupId, 2);
  const get = async (path) => (await fetch(`http://127.0.0.1:${port}${path}`)).text();
  await until(async () => expect(JSON.parse(await get('/readyz'))).toEqual({ ready: true, kafka: 'ok' }));

  let sent = 0;
  const sendMore = async () => {
    const records = numbers(10, sent).map((n) => ({ key: 'one', value: Buffer.from(String(n)) }));
    sent += records.length;
    await Promise.all([0, 1].map((partition) => send(partition, records)));
  };
  await until(async () => {
    await sendMore();
    expect(await get('/metrics')).toMatch(/^ripen_delay_line_records_total\{.*\} [1-9]/m);
  });
  child.kill('SIGKILL');
  await Promise.all([once(child, 'close'), sendMore()]);

  for (const partition of [0, 1]) {
    await until(async () => expect((await read(partition)).map(({ value }) => Number(value))).toContain(sent - 1));
    const copies = await read(partition);
    const keys = new Map(copies.map((copy) => [header(copy, 'ripen-idempotency-key'), Number(copy.value)]));
    expect([...keys.values()]).toEqual(numbers(sent));
    expect(copies.filter((copy) => copy.timestamp < originalOf(copy) + 2000)).toEqual([]);
  }
});
