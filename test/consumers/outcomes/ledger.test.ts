import { SchemaRegistry } from '@kafkajs/confluent-schema-registry';
import { Partitioners } from 'kafkajs';
import { expect, test } from 'vitest';
import { numbered, outcomes, recordsIn, sendPlain, untilCount, untilDrained } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';
import { servers } from '../../support/servers.js';
import { stockKafka } from '../../support/stock-client.js';

const insert = (t, tx, id) => tx.query(`insert into ${t.namespace}.effects values ('g', $1)`, [id]);

test.concurrent('two groups each get everything, and an id scheduled twice once', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  await t.consumeAll('g');
  const ids = numbered('r', 3000);
  async function* reminders() {
    for (const id of ids) yield { id, delay: '1s' };
  }
  expect(await t.ripen.scheduleMany(reminders())).toBe(3000);
  await Promise.all(ids.slice(0, 500).map((id) => t.ripen.schedule({ id, delay: '2s' })));
  await untilDrained(t);
  await t.ripen.consume({ group: 'late', from: 'oldest', handlers: { '*': t.writeEffects('late') } });
  await t.settled(3000, 'late');
  expect(await t.effects('g')).toEqual(ids);
  expect(await t.effects('late')).toEqual(ids);
  await untilCount(t, `tallies where event = 'duplicate' and total = 500`, 2);
  expect((await recordsIn(t, t.names.schedule)).length).toBeLessThan(100);
});

test.concurrent('a handler is given all that was scheduled', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const seen = {};
  const run = (reminder, { idempotencyKey }) => {
    seen[reminder.kind] = { ...reminder, idempotencyKey };
  };
  await t.ripen.consume({ group: 'g', handlers: { json: { run }, bytes: { run } } });
  const id = `o'"\\{,}; drop table 한글 😀`;
  const headers = { traceparent: '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01', tenant: 'ü' };
  const dueAt = new Date(Date.now() + 6000);
  await t.ripen.schedule({ id, kind: 'json', payload: { nul: '\0' }, dueAt, tags: [id], headers });
  await t.ripen.replace({ id: 'b', kind: 'bytes', payload: Buffer.from([0, 255]), delay: '0s' });
  await t.ripen.schedule({ id: 'c', kind: 'unregistered', delay: '0s' });
  const rows = await t.settled(2);

  expect(seen.json).toMatchObject({ id, payload: { nul: '\0' }, dueAt, tags: [id], headers, attempt: 1, failures: [] });
  expect(seen.bytes.payload).toEqual(Buffer.from([0, 255]));
  expect(rows.map((row) => row.idempotency_key)).toEqual([seen.bytes.idempotencyKey, seen.json.idempotencyKey]);
  await untilCount(t, `tallies where event = 'passed_over' and kind = 'unregistered'`, 1);
});

test.concurrent('a handler that fails rolls back its own effect, and no other', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.sql('create table {ns}.once (n int unique deferrable initially deferred)');
  const faults = {
    throws: () => Promise.reject(new Error('no')),
    'throws-nothing': () => Promise.reject(),
    swallows: (tx) => tx.query('select 1 / 0').catch(() => {}),
    'fails-at-commit': (tx) => tx.query(`insert into ${t.namespace}.once values (1), (1)`),
    hangs: () => new Promise(() => {}),
    'cuts-its-connection': (tx) => tx.query('select pg_terminate_backend(pg_backend_pid())'),
  };
  const handle = async ({ id }, { tx }) => {
    await insert(t, tx, id);
    await faults[id]?.(tx);
  };
  const good = numbered('r', 60);
  const ids = good.flatMap((id, index) => [id, ...Object.keys(faults).slice(index / 10, index / 10 + +!(index % 10))]);
  await t.ripen.scheduleMany(ids.map((id) => ({ id, delay: '0s' })));
  await t.serve();
  await t.ripen.consume({ group: 'g', handlers: { default: { transaction: handle, retry: [], timeout: '3s' } } });

  const rows = await t.settled(66);
  expect(await t.effects()).toEqual(good);
  expect(rows.filter((row) => row.outcome === 'dead').map(({ id }) => id)).toEqual(Object.keys(faults).sort());
  expect(rows.filter((row) => row.attempts !== 1)).toEqual([]);
});

test.concurrent('a failing batch is split until the guilty reminder is alone', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const ids = numbered('r', 500);
  await t.ripen.scheduleMany(ids.map((id) => ({ id, delay: '0s' })));
  await t.serve();
  async function transactionBatch(reminders, context) {
    await t.writeEffects('g').transactionBatch(reminders, context);
    if (reminders.some(({ id, attempt }) => id === ids[333] && attempt < 3)) throw new Error('not yet');
  }
  await t.ripen.consume({ group: 'g', handlers: { default: { transactionBatch, retry: ['100ms', '100ms'] } } });
  const rows = await t.settled(500);
  expect(await t.effects()).toEqual(ids);
  expect(rows.filter((row) => row.attempts !== 1)).toMatchObject([{ id: ids[333], attempts: 3 }]);
});

test.concurrent('a bad record at any stage is a dead letter, and stops nothing', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1 });
  const junk = Buffer.from([0, 0, 0, 0, 9, 255, 254]);
  for (const topic of [t.names.tier(5000), t.names.final('ordinary'), t.names.ready('ordinary')]) {
    await t.kafka.writer.send({ topic, partition: 0 }, [{ key: null, value: junk }], { timeoutMs: 30_000 });
  }
  await sendPlain(t, 0, 'before', '{}', { 'ripen-delay': '5s' });
  await sendPlain(t, 0, 'no-unit', junk, { 'ripen-delay': '90' });
  await sendPlain(t, 0, 'nul\0', junk, { 'ripen-delay': '1s', 'odd\0': 'x' });
  await sendPlain(t, 0, 'unknown-format', junk, { 'ripen-format': '7' });
  await sendPlain(t, 0, 'after', '{}', { 'ripen-delay': '1s' });
  await t.serve();
  await t.consumeAll();

  expect(outcomes(await t.settled(2))).toEqual({ before: 'delivered', after: 'delivered' });
  await untilCount(t, 'dead_letters', 6);
  const letters = await t.sql('select stage, value, error from {ns}.dead_letters order by stage, source');
  expect(letters.map(({ stage }) => stage)).toEqual(['consumer', 'release', 'router', 'router', 'router', 'tier']);
  for (const { value } of letters) expect(value).toEqual(junk);
  expect(letters[2].error).toMatch(/"90" has no unit/);
});

test.concurrent('a recorded format that is too new stalls and alerts', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1 });
  await t.sql(`insert into {ns}.schemas values ('\\x0102030405060708', 'ripen.Commands', 2, '{}')`);
  await sendPlain(t, 0, null, 'from a newer Ripen', { 'ripen-format': '2' });
  await t.serve();
  await untilCount(t, `alarms where kind = 'format'`, 1);
  expect(await t.sql('select from {ns}.dead_letters')).toEqual([]);
  expect(await t.kafka.admin.committed(t.names.routerGroup)).toEqual([]);
});

test.concurrent('a reused id is a dead letter that names replace', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  await t.consumeAll();
  await t.ripen.scheduleMany(['kind', 'time'].map((id) => ({ id, delay: '0s' })));
  await t.settled(2);
  await t.ripen.schedule({ id: 'kind', kind: 'other', delay: '0s' });
  await t.ripen.schedule({ id: 'time', dueAt: Date.now() - 600_000 });
  await untilCount(t, `dead_letters where reason = 'id-conflict' and error like '%Use replace%'`, 2);
  expect(await t.effects()).toEqual(['kind', 'time']);
});

test.concurrent('plain kafkajs and the registry client can schedule and read', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, settings: { schemaRegistryUrl: servers.registryUrl } });
  await t.serve();
  await t.consumeAll();
  const registry = new SchemaRegistry({ host: servers.registryUrl });
  const kafka = stockKafka();
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  const schemaId = await registry.getLatestSchemaId(`${t.names.schedule}-value`);
  const commands = [{ id: 'foreign', kind: 'k', payload: Buffer.from('{"n":1}'), delayMs: 500 }];
  const value = await registry.encode(schemaId, { commands });
  await producer.send({ topic: t.names.schedule, messages: [{ value, headers: { 'ripen-format': '1' } }] });
  await producer.disconnect();
  await t.ripen.scheduleMany(numbered('own', 200).map((id) => ({ id, delay: '0s' })));
  await t.settled(201);

  const read = new Map();
  const consumer = kafka.consumer({ groupId: `${t.namespace}.plain`, maxWaitTimeInMs: 200 });
  onTestFinished(() => consumer.disconnect());
  await consumer.subscribe({ topic: t.names.ready('ordinary'), fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ message }) => void read.set(String(message.key), await registry.decode(message.value)),
  });
  await until(() => expect(read.size).toBe(201), 40_000);
  expect(read.get('foreign')).toMatchObject({ id: 'foreign', kind: 'k', payload: Buffer.from('{"n":1}') });
});
