import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { idempotencyKey } from '../../src/core/flow/identity.js';
import { setup } from '../../src/index.js';
import { digestOf } from '../../src/ops/tokens.js';
import { readTokens } from '../../src/store/admin/tokens.js';
import { LITERAL_BACKSLASHES, migrationScript } from '../../src/store/installation/migrate.js';
import { openWire } from '../../src/wire/index.js';
import { install, until } from '../support/installation.js';
import { meaningOf } from './meaning.mjs';

const FIXTURES = new URL('../fixtures/formats/', import.meta.url);
const bytes = (base64) => (base64 === null ? null : Buffer.from(base64, 'base64'));

/** The reminders in each release's tables that are still to be handled. */
const UNFINISHED = ['doomed', 'from-sql', 'in-transaction', 'retried'];
const UNFINISHED_AFTER_FIRST_RELEASE = ['behind-snoozed', 'held', 'ordered', 'set-aside', 'snoozed'];

/** Makes a release's tables, and fills them. */
async function restore(sql, schema, tables) {
  await sql(`drop schema if exists {ns} cascade; ${schema.replaceAll('"fixture"', '"{ns}"')}`);
  await sql(`truncate ${Object.keys(tables).map((table) => `{ns}.${table}`)}`);
  for (const [table, rows] of Object.entries(tables)) {
    expect(rows, table).not.toEqual([]);
    const [{ columns }] = await sql(`select string_agg(quote_ident(attname), ', ') as columns from pg_attribute
      where attrelid = '{ns}.${table}'::regclass and attnum > 0 and not attisdropped and attgenerated = ''`);
    const source = `select ${columns} from json_populate_recordset(null::{ns}.${table}, $1)`;
    await sql(`insert into {ns}.${table} (${columns}) overriding system value ${source}`, [JSON.stringify(rows)]);
  }
  await sql(`select setval(oid, 1000) from pg_class where relnamespace = '{ns}'::regnamespace and relkind = 'S'`);
}

const releases = readdirSync(FIXTURES);
const textOf = (release, name) => readFileSync(new URL(`${release}/${name}`, FIXTURES), 'utf8');
const jsonOf = (release, name) => JSON.parse(textOf(release, `${name}.json`));

/** A namespace with the release's tables, brought up to date, and empty topics. */
async function open(release) {
  const t = await install();
  await t.kafka.admin.deleteTopics([t.names.binding]);
  await restore(t.sql, textOf(release, 'schema.sql'), jsonOf(release, 'tables'));
  await t.sql('update {ns}.installation set uses_registry = false');
  await setup(t.options);
  return t;
}

test.for(releases.filter((release) => existsSync(new URL(`${release}/service-schema.sql`, FIXTURES))))(
  "a service's database of release %s opens, and its outbox is relayed",
  async (release) => {
    const t = await install({ partitions: 1, tiers: ['5s'] });
    await t.sql(`create database ${t.namespace}`);
    const serviceDatabase = Object.assign(new URL(t.options.databaseUrl), { pathname: `/${t.namespace}` }).href;
    const db = new pg.Client(serviceDatabase);
    await db.connect();
    const sql = async (text, values?) => (await db.query(text.replaceAll('{ns}', t.namespace), values)).rows;
    await restore(sql, textOf(release, 'service-schema.sql'), jsonOf(release, 'service-tables'));
    await setup({ namespace: t.namespace, serviceDatabase });
    await t.serve();
    const service = await t.client({ serviceDatabase });
    onTestFinished(() => Promise.all([db.end(), service.close()]).then(() => t.sql(`drop database ${t.namespace}`)));
    await service.consume({ group: 'g', handlers: { own: { transaction() {} } } });
    expect(await t.settled(1)).toMatchObject([{ id: 'unrelayed', outcome: 'delivered' }]);
    expect(await sql('select group_name from {ns}.inbox order by 1')).toEqual([
      { group_name: 'g' },
      { group_name: 'orders' },
    ]);
  },
);

describe.each(releases)('what release %s stored', (release) => {
  const text = (name) => textOf(release, name);
  const json = (name) => jsonOf(release, name);

  test('its migrations are unchanged', async () => {
    // What follows the last migration is made anew by each release.
    const [released] = text('schema.sql')
      .replace(`${LITERAL_BACKSLASHES}\n`, '')
      .match(/^.*\.migrations \(version\) values \(\d+\);/s);
    const script = (await migrationScript('fixture')).replace(`${LITERAL_BACKSLASHES}\n`, '');
    expect(script.slice(0, released.length)).toBe(released);
  });

  test('its idempotency keys are unchanged', () => {
    for (const { id, generation, occurrence, rerun, key } of json('idempotency-keys')) {
      expect(idempotencyKey({ id, generation: Buffer.from(generation, 'hex'), occurrence }, rerun)).toBe(key);
    }
  });

  test('every record means what it did', async () => {
    const definitions = json('registry');
    const registry = createServer((request, reply) => {
      reply.setHeader('content-type', 'application/json');
      reply.end(JSON.stringify({ schema: definitions[request.url.split('/').at(-1)] }));
    });
    await new Promise((resolve) => registry.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => registry.close().closeAllConnections());
    const schemas = json('tables').schemas.map((row) => ({
      ...row,
      fingerprint: Buffer.from(row.fingerprint.slice(2), 'hex'),
    }));
    const recorded = {
      schema: async (fingerprint) => schemas.find((row) => row.fingerprint.equals(fingerprint)),
      hasFormat: async (format) => schemas.some((row) => row.format === format),
      usesRegistry: async () => true,
    };
    const wire = openWire({
      namespace: 'fixture',
      registryUrl: `http://127.0.0.1:${registry.address().port}`,
      recorded,
    });

    for (const [topic, records] of Object.entries(json('topics'))) {
      expect(records).not.toEqual([]);
      for (const { key, value, headers, timestamp, means } of records) {
        const list = headers.map(([name, content]) => ({ name, value: bytes(content) }));
        expect(
          await meaningOf(wire, topic, { key: bytes(key), value: bytes(value), headers: list, timestamp }),
        ).toMatchObject(means);
      }
    }
  });

  test('its tables open, and their work is finished', async () => {
    const t = await open(release);
    const released = await t.sql('select * from json_populate_recordset(null::{ns}.deliveries, $1)', [
      text('deliveries.json'),
    ]);
    expect(await t.deliveries()).toEqual(expect.arrayContaining(released));

    const seen = {};
    await t.serve({ roles: ['router', 'tier', 'release', 'scanner', 'relay'] });
    await t.sql('update {ns}.pending set run_at_ms = 0 where resume_ms is null');
    expect(await t.cli(['dead', 'redrive', '--group', 'billing', '--execute']).exited).toBe(0);
    await t.ripen.consume({
      group: 'billing',
      handlers: { '*': { run: (reminder) => (seen[reminder.id] = reminder) } },
    });
    const unfinished = [...UNFINISHED, ...(release === '0.1' ? [] : UNFINISHED_AFTER_FIRST_RELEASE)].sort();
    await until(() => expect(Object.keys(seen).sort()).toEqual(unfinished));
    expect(seen.retried).toMatchObject({ attempt: 2, payload: { text: '한글 😀' }, failures: [{ code: 'card' }] });
    for (const id of ['parked', 'monthly', 'cron', 'undeclared-series']) {
      await until(async () => expect((await t.ripen.get(id)).dueAt.getUTCFullYear()).toBe(2099));
    }
  });
});

describe.each(releases.filter((release) => !['0.1', '0.2'].includes(release)))('what %s added', (release) => {
  const TRACE = Buffer.from([0, 255, 128]);
  const FAR = new Date('2099-01-01T00:00:00Z');
  const days = (dates) => dates.slice(0, 3).map((date) => date.toISOString().slice(0, 10));

  // "Every record means what it did" holds the code to these meanings.
  test('its records include each sort of command', () => {
    const { schedule, binding } = jsonOf(release, 'topics');
    const expected = [
      { id: 'moved', dueAt: FAR.getTime(), moves: expect.objectContaining({ from: Date.UTC(2098, 0) }) },
      { id: 'erased', verb: 'cancel', erases: true },
      { id: 'link', verb: 'replace', continues: true },
      { id: 'continued', verb: 'replace', continues: true },
      { id: 'first', payload: '32', keepsFirst: true },
      { id: 'first', payload: '33', keepsFirst: true },
      { id: 'imported', isImportedRow: true },
      { id: 'paid', verb: 'cancel', eventPosition: expect.any(String) },
      { id: 'schema-in-header', delayMs: 0 },
      { id: 'parked', headers: expect.arrayContaining([{ name: 'trace', value: TRACE.toString('hex') }]) },
    ];
    const commands = schedule.flatMap(({ means }) => means);
    for (const command of expected) expect(commands).toContainEqual(expect.objectContaining(command));
    expect(binding.map(({ means }) => means.fence)).toEqual([null, expect.any(String), null]);
  });

  test('its tables tell the same stories', async () => {
    const t = await open(release);
    const story = (id) => t.ripen.get(id);
    expect(await story('moved')).toMatchObject({ dueAt: FAR, movedFrom: new Date('2098-01-01T00:00:00Z') });
    expect(await story('erased')).toMatchObject({ erasedAt: expect.any(Date), payloadBytes: null });
    expect(await story('first')).toMatchObject({ state: 'waiting', dueAt: FAR, payload: 1, deadLetters: [] });
    expect(await story('parked')).toMatchObject({ headerBytes: { trace: TRACE } });
    expect(await story('skipping')).toMatchObject({ missed: { count: 2 } });
    expect(await story('quarterly')).toMatchObject({ payload: 'revised' });
    expect(days((await story('quarterly')).nextDueAts)).toEqual(['2099-01-31', '2099-04-30', '2099-07-31']);
    expect(days((await story('yearly')).nextDueAts)).toEqual(['2095-02-28', '2096-02-29', '2097-02-28']);
    expect(await story('paid')).toMatchObject({
      state: 'cancelled',
      cancelledByEvent: { watcher: 'timeouts', topic: 'fixture-events', partition: 0, offset: 2 },
    });
    expect(await story('unhandled')).toMatchObject({
      owed: { status: 'unhandled' },
      deliveries: [{ group: 'auditor', observes: true, outcome: 'delivered' }],
    });
    expect(await story('given-up')).toMatchObject({ owed: { status: 'dismissed' } });
    expect(await story('conflicted')).toMatchObject({ payload: 1, deadLetters: [{ reason: 'id-conflict' }] });

    expect(await readTokens((await t.connections.runtime()).db)).toMatchObject([
      { name: 'reader', digest: digestOf('fixture-text-that-is-no-secret'), readOnly: true },
    ]);
    const audit = t.cli(['audit', '--json']);
    expect(await audit.exited).toBe(0);
    expect(
      audit.stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toContainEqual(
      expect.objectContaining({ who: 'operator@host', via: 'cli', action: 'token revoke', confirmed: true }),
    );
  });

  test('what was begun on its tables goes on', async () => {
    const t = await open(release);
    const run = async (...args) => expect(await t.cli(args).exited, args.join(' ')).toBe(0);
    const versions = () => t.sql('select id, position, digest from {ns}.imported_rows order by id');
    const imported = await versions();
    const seen = {};
    await t.serve({ roles: ['router', 'tier', 'release', 'scanner', 'relay', 'catalog'] });
    await t.ripen.consume({
      group: 'billing',
      handlers: { plain: { run: (reminder) => (seen[reminder.id] = reminder) } },
    });

    await run('import', fileURLToPath(new URL(`${release}/imported.csv`, FIXTURES)));
    await t.ripen.cancel('conflicted');
    await until(async () => expect(await t.ripen.get('conflicted')).toMatchObject({ deadLetters: [] }));
    expect(await versions()).toEqual(imported);
    expect(await t.ripen.get('imported')).toMatchObject({ state: 'waiting', payload: { room: '007' } });
    expect(await t.ripen.get('imported-cancelled')).toMatchObject({ state: 'cancelled' });

    await until(() => expect(seen['in-transaction']).toMatchObject({ headerBytes: { trace: TRACE } }));
    expect(Object.keys(seen)).not.toContain('lost');
    await run('recover', '--execute');
    await until(() => expect(Object.keys(seen)).toContain('lost'));

    expect(Object.keys(seen)).not.toContain('awaiting');
    await run('watchers', 'retire', 'timeouts', '--execute');
    await until(() => expect(Object.keys(seen)).toContain('awaiting'));

    expect(Object.keys(seen)).not.toContain('first');
    expect(await t.ripen.get('first')).toMatchObject({ state: 'waiting', payload: 1, deadLetters: [] });
  });
});
