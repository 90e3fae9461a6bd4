// Records what this release stores, as a fixture that every later release must read. Never rewrite a released one.
// Usage: node test/formats/capture.mjs FOLDER, with KAFKA_BROKERS, DATABASE_URL and SCHEMA_REGISTRY_URL set.
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import avro from 'avsc';
import pg from 'pg';
import { connect, PermanentError, SnoozeError, serve, setup } from 'ripen';
import { Connections } from '../../dist/app/connections.js';
import { digestOf } from '../../dist/ops/tokens.js';
import { addToken } from '../../dist/store/admin/tokens.js';
import { addDeferred } from '../../dist/store/delivery/deferred.js';
import { addRestamps } from '../../dist/store/flow/restamps.js';
import { addUnfiled } from '../../dist/store/flow/unfiled-marks.js';
import { migrationScript } from '../../dist/store/installation/migrate.js';
import { saveBlockers } from '../../dist/store/retention/blockers.js';
import { prepareScript } from '../../dist/store/service/schema.js';
import { meaningOf } from './meaning.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const PATIENCE_MS = 40_000;

const folder = process.argv[2];
if (!folder) throw new Error('Name the folder to write, such as test/fixtures/formats/0.3.');
const namespace = `fixture${Date.now()}`;
const options = { namespace, targetTopics: 'fixture-target' };
const events = `${namespace}-events`;
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const sql = async (text) => (await pool.query(text.replaceAll('{ns}', namespace))).rows;
async function until(...conditions) {
  const deadline = performance.now() + PATIENCE_MS;
  for (const condition of conditions) {
    while (!(await sql(`select exists (select from {ns}.${condition}) as met`))[0].met) {
      if (performance.now() > deadline) throw new Error(`No row came to ${namespace}.${condition}.`);
      await sleep(100);
    }
  }
}
const cli = (...args) => promisify(execFile)(process.execPath, [CLI, ...args, '--namespace', namespace]);
async function tablesOf(query) {
  const tables = {};
  const names = `select relname as name from pg_class where relnamespace = '{ns}'::regnamespace and relkind = 'r' order by oid`;
  for (const { name } of await query(names)) {
    tables[name] = (await query(`select coalesce(json_agg(t), '[]') as rows from {ns}.${name} t`))[0].rows;
  }
  return tables;
}
const connections = new Connections(options);
const { kafka, names } = connections;
const bytes = (value) => value?.toString('base64') ?? null;

await setup({ ...options, partitions: 1, tiers: ['5s', '10s'], horizon: '20s' });
const ownTopics = [options.targetTopics, events];
await kafka.admin.createTopics(ownTopics.map((topic) => ({ topic, partitions: 1, replicationFactor: 1, config: {} })));
const send = (topic, records) => kafka.writer.send({ topic, partition: 0 }, records, { timeoutMs: 10_000 });
const latestSchemaOf = async (topic) =>
  (await fetch(`${process.env.SCHEMA_REGISTRY_URL}/subjects/${topic}-value/versions/latest`)).json();
const far = '2099-01-01T00:00:00Z';
const ripen = await connect(options);
const unframed = await connect({ ...options, schemaRegistryUrl: '' });
// All of its occurrences pass before `serve` starts.
await ripen.schedule({ id: 'skipping', kind: 'plain', repeat: { every: '100ms', count: 3, missed: 'latest' } });
await sleep(500);
const server = await serve({
  ...options,
  roles: ['router', 'tier', 'release', 'scanner', 'relay', 'catalog', 'targets'],
});
await ripen.consume({
  group: 'billing',
  handlers: {
    plain: { transaction() {} },
    retried: {
      run: () => Promise.reject(Object.assign(new Error('declined'), { code: 'card' })),
      retry: ['3650d'],
      rate: '10/s',
    },
    snoozed: {
      run: () => Promise.reject(new SnoozeError({ delay: '3650d' })),
      concurrency: { limit: 1, key: () => 'k' },
    },
    doomed: { run: () => Promise.reject(new PermanentError('no such customer')) },
    chain: { transaction: ({ id, kind }, { tx }) => ripen.replace({ id, kind, dueAt: far }, { tx }) },
    link: { run: ({ id, kind }) => ripen.replace({ id, kind, dueAt: far }) },
  },
});
await ripen.consume({ group: 'auditor', observe: true, handlers: { '*': { run() {} } } });
const watcher = await ripen.watch({
  name: 'timeouts',
  topics: { [events]: ({ value }) => value },
});

const full = {
  kind: 'plain',
  payload: { text: '한글 😀' },
  tags: ['user:9'],
  headers: { tenant: 'a', trace: Buffer.from([0, 255, 128]) },
  expiresAfter: '36000d',
};
const quarterly = {
  id: 'quarterly',
  kind: 'plain',
  repeat: { every: 'month', interval: 3, on: 31, time: '09:00', startAt: far },
};
await ripen.scheduleMany([
  { ...quarterly, payload: 'first' },
  { id: 'yearly', kind: 'plain', repeat: { every: 'year', on: '02-29', time: '09:00', startAt: '2095-01-01T00:00Z' } },
  ...['chain', 'link'].map((id) => ({ id, kind: id, delay: '0s' })),
  { id: 'given-up', kind: 'given-up', delay: '0s' },
  { id: 'first', kind: 'plain', payload: 1, dueAt: far, keepFirst: true },
  { id: 'first', kind: 'plain', payload: 2, delay: '0s', keepFirst: true },
  { ...full, id: 'through-tiers', delay: '14s' },
  { id: 'bulk', kind: 'plain', lane: 'bulk', payload: Buffer.from([0, 255]), delay: '0s' },
  { ...full, id: 'parked', dueAt: far, commandId: '0123456789abcdef0123456789abcdef' },
  { id: 'ended-series', kind: 'plain', repeat: { every: '1s', count: 2, missed: 'all' } },
  {
    id: 'monthly',
    kind: 'plain',
    repeat: { every: 'month', on: 31, time: '09:00', timeZone: 'Asia/Seoul', startAt: far },
  },
  { id: 'cron', kind: 'plain', repeat: { cron: '0 8 * * 0', timeZone: 'America/Chicago', startAt: far }, spread: '1m' },
  { id: 'targeted', target: { topic: options.targetTopics, key: 'k' }, delay: '0s' },
  ...['retried', 'doomed', 'unhandled'].map((kind) => ({ ...full, id: kind, kind, delay: '0s' })),
  { id: 'discarded', kind: 'doomed', delay: '0s' },
  ...['snoozed', 'behind-snoozed'].map((id) => ({ id, kind: 'snoozed', orderKey: 'line', delay: '0s' })),
  ...['moved', 'erased'].map((id) => ({ ...full, id, dueAt: '2098-01-01T00:00:00Z' })),
  ...['by-id', 'by-tag', 'by-kind'].map((id) => ({ id, kind: id, tags: [id], delay: '12s' })),
]);
await unframed.replace({ ...full, id: 'replaced', delay: '0s' });
await ripen.cancel('by-id');
await ripen.cancel({ tag: 'by-tag' });
await ripen.cancel({ kind: 'by-kind', scheduledFrom: Date.now() - 60_000, scheduledTo: Date.now() });
await unframed.scheduleMany([{ id: 'cancelled-late', kind: 'plain', delay: '950ms' }]);
await unframed.cancel('cancelled-late');
const record = (key, value, headers = {}) => ({
  key,
  value: Buffer.from(value),
  headers: Object.entries(headers).map(([name, content]) => ({ name, value: Buffer.from(content) })),
});
const commands = await latestSchemaOf(names.schedule);
const schemaId = Buffer.alloc(5);
schemaId.writeInt32BE(commands.id, 1);
const bare = avro.Type.forSchema(JSON.parse(commands.schema)).toBuffer({
  commands: [{ id: 'schema-in-header', kind: 'plain', delayMs: 0 }],
});
await send(names.schedule, [
  record('by-header', '{}', { 'ripen-delay': '1s' }),
  record('refused', '{}', { 'ripen-delay': '90' }),
  record('first', '3', { 'ripen-kind': 'plain', 'ripen-delay': '0s', 'ripen-keep-first': 'true' }),
  record('continued', '{}', { 'ripen-due-at': far, 'ripen-replace': 'true', 'ripen-continues': 'true' }),
  record(null, bare, { 'ripen-format': '1', __value_schema_id: schemaId }),
]);

// The watcher stops before `awaiting` is due, which then waits for it.
const actions = [
  { schedule: { id: 'awaiting', kind: 'plain', delay: '8s' } },
  { schedule: { id: 'paid', kind: 'plain', dueAt: far } },
  { cancel: 'paid' },
];
await send(events, [...actions.map((action) => record(null, JSON.stringify(action))), record(null, '"no command"')]);
await until('watched where next_offset = 4');
await watcher.stop();

mkdirSync(folder, { recursive: true });
const csv = join(folder, 'imported.csv');
writeFileSync(csv, 'id,kind,delay,room\nimported,plain,25000d,007\nimported-cancelled,plain,25000d,008\n');
await cli('import', csv);
await ripen.cancel('imported-cancelled');
await ripen.schedule({ ...quarterly, payload: 'revised' });
await cli('token', 'create', 'ada');
await cli('token', 'revoke', 'ada');
const { db, wire } = await connections.runtime();
await addToken(db, { name: 'reader', digest: digestOf('fixture-text-that-is-no-secret'), readOnly: true });

await until(`deliveries where id = 'through-tiers'`, `parked where watcher = 'timeouts'`);
await ripen.reschedule('moved', { dueAt: far });
await ripen.erase('erased');
const [{ dead_no: discarded }] = await sql(`select dead_no from {ns}.dead_letters where id = 'discarded'`);
await cli('dead', 'discard', discarded, '--execute');
await cli('dismiss', 'dead-letters', '--execute');
await cli('dismiss', 'owed', '--kind', 'given-up', '--execute');
for (const payload of [1, 2]) await ripen.schedule({ id: 'conflicted', kind: 'plain', payload, dueAt: far });
await until('reused_ids where in_conflict');

// A service's own database, with an effect in its inbox, a cancel that it has relayed, and commands that it has not.
await pool.query(`create database ${namespace}`);
const serviceDatabase = Object.assign(new URL(process.env.DATABASE_URL), { pathname: `/${namespace}` }).href;
const servicePool = new pg.Pool({ connectionString: serviceDatabase });
const serviceSql = async (text) => (await servicePool.query(text.replaceAll('{ns}', namespace))).rows;
const serviceConnections = new Connections({ ...options, serviceDatabase });
const serviceSchema = await prepareScript((await serviceConnections.service()).db);
await setup({ namespace, serviceDatabase, serviceName: 'orders' });
const service = await connect({ ...options, serviceDatabase });
await service.consume({ group: 'orders', from: 'latest', handlers: { own: { transaction() {} } } });
await serviceSql(`select {ns}.cancel('nothing'), {ns}.schedule('own', 'own', '{}', delay => '0')`);
await until(`deliveries where id = 'own'`, 'services');
await Promise.all([service.close(), serviceConnections.close()]);
await serviceSql(`select {ns}.schedule('unrelayed', 'own', '{"n": 1}', delay => '0')`);

const processes = await sql('select * from {ns}.processes');
await server.stop();

// Rows that pass too quickly to be seen while every role runs.
const partial = await serve({ ...options, roles: ['router', 'catalog'] });
await ripen.schedule({ id: 'undeclared-series', kind: 'plain', repeat: { every: '1h', startAt: far } });
await ripen.schedule({ id: 'ordered', kind: 'plain', orderKey: 'k', delay: '0s' });
await ripen.schedule({ id: 'lost', kind: 'plain', delay: '15s' });
await until('series_commands', 'ordered', `catalog where id = 'lost'`);
await partial.stop();
const tx = await pool.connect();
await tx.query('begin');
await ripen.schedule({ ...full, id: 'in-transaction', delay: '0s' }, { tx });
await tx.query(`select ${namespace}.schedule('from-sql', 'plain', '{"n": 1}', delay => '0');
  select ${namespace}.schedule('first', 'plain', '4', delay => '0', keep_first => true); commit`);
tx.release();
await Promise.all([ripen.close(), unframed.close()]);
await sql(`insert into {ns}.outbox (due_ms, id, lane, body) select due_ms, id, lane, body from {ns}.parked where id = 'parked';
  insert into {ns}.processes values ('${processes[0].process_id}', 'host', '{${processes[0].roles}}', 0, ${processes[0].seen_ms});
  insert into {ns}.starts select group_no, '${names.ready('ordinary')}', 0, 0, 1 from {ns}.groups;
  insert into {ns}.unparked select due_ms, id from {ns}.parked where id = 'parked';
  insert into {ns}.late_transactions values ('3', {ns}.now_ms());
  insert into {ns}.alarms (kind, subject, message) values ('retention', '${names.schedule}', 'has retention.ms=1');
  with replay as (insert into {ns}.replays (group_no, rerun, from_ms, to_ms)
    select group_no, false, 0, {ns}.now_ms() from {ns}.groups where name = 'billing' returning replay_no)
  insert into {ns}.replay_cursors select replay_no, '${names.ready('ordinary')}', 0, 0, 0, 1 from replay`);

const [{ group_no: groupNo, body }] = await sql(`select group_no, body from {ns}.pending where id = 'retried'`);
const [stored] = await wire.decodeDeliveries([body]);
const copyAs = (id) => ({ delivery: { ...stored, id }, body: wire.encodeStoredDelivery({ ...stored, id }) });
const bundle = wire.encodeBundle({
  lane: 'ordinary',
  entries: [{ dueAt: stored.dueAt, body: copyAs('set-aside').body }],
});
const place = { lane: 'ordinary', kind: stored.kind, key: '', reminders: 1 };
const origin = { releasedMs: stored.dueAt, sinceMs: stored.dueAt, replayNo: null, rerun: 0 };
await addDeferred(db, groupNo, [
  { ...place, ...origin, id: null, dueMs: null, body: bundle },
  { ...place, ...origin, id: 'held', dueMs: stored.dueAt, body: copyAs('held').body },
]);

// A move that is called off.
await cli('fence', '--execute');
await setup(options);

const topics = {};
for (const topic of (await kafka.admin.listTopics()).filter((name) => name.startsWith(`${namespace}.`)).sort()) {
  const name = topic.slice(namespace.length + 1);
  topics[name] = [];
  for (const each of (await kafka.read({ topic, partition: 0, offset: 0 }, 1 << 20)).records) {
    topics[name].push({
      key: bytes(each.key),
      value: bytes(each.value),
      headers: each.headers.map((header) => [header.name, bytes(header.value)]),
      timestamp: each.timestamp,
      means: await meaningOf(wire, name, each),
    });
  }
}
const registry = {};
for (const topic of [names.schedule, names.ready('ordinary')]) {
  const { id, schema } = await latestSchemaOf(topic);
  registry[id] = schema;
}

const janitor = await serve({ ...options, roles: ['janitor'] });
await until('checkpoints', 'pruning');
await janitor.stop();

await addUnfiled(db, [{ tag: 'unfiled', commandId: stored.commandId, position: stored.position }]);
await addRestamps(db, 0, [{ offset: 1000, stampMs: 0, atMs: stored.dueAt }]);
await saveBlockers(db, [{ message: 'group "billing" blocks clean-up.', advice: 'Start it.', groupNo }]);

// Kafka loses the topic in which `lost` waits.
await kafka.admin.deleteTopics([names.tier(10_000)]);
while ((await kafka.admin.listTopics()).includes(names.tier(10_000))) await sleep(100);
await setup(options);

// Nothing may name the machine.
await sql(`update {ns}.audit set who = 'operator@host', role = 'postgres'; update {ns}.processes set host = 'host'`);

const tables = await tablesOf(sql);
const serviceTables = await tablesOf(serviceSql);
const deliveries = (await sql(`select json_agg(d order by id, due_at) as rows from {ns}.deliveries d`))[0].rows;

writeFileSync(join(folder, 'schema.sql'), await migrationScript('fixture'));
writeFileSync(join(folder, 'service-schema.sql'), serviceSchema.replaceAll(namespace, 'fixture'));
const keys = await sql(
  'select id, generation, occurrence::float8, 0 as rerun, idempotency_key as key from {ns}.deliveries',
);
const files = { topics, registry, tables, deliveries, 'service-tables': serviceTables, 'idempotency-keys': keys };
for (const [name, content] of Object.entries(files)) {
  writeFileSync(join(folder, `${name}.json`), `${JSON.stringify(content, null, 1).replaceAll(namespace, 'fixture')}\n`);
}
console.log(
  'empty:',
  [tables, serviceTables, topics]
    .flatMap(Object.entries)
    .filter(([, rows]) => rows.length === 0)
    .map(([name]) => name),
);

await kafka.admin.deleteTopics([...ownTopics, ...Object.keys(topics).map((name) => `${namespace}.${name}`)]);
await sql('drop schema {ns} cascade');
await servicePool.end();
await pool.query(`drop database ${namespace}`);
await Promise.all([connections.close(), pool.end()]);
