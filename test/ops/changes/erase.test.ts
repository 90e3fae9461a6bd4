import { afterAll, beforeAll, expect, test } from 'vitest';
import { startHttp } from '../../../src/http/server.js';
import { PermanentError } from '../../../src/index.js';
import { discardDead, redriveDead } from '../../../src/ops/dead-letters/dead-letters.js';
import { setPaused } from '../../../src/ops/groups.js';
import { listReplays, planReplay, startReplay } from '../../../src/ops/replay.js';
import { TABLES } from '../../../src/store/admin/erasing.js';
import { erasedAmong } from '../../../src/store/flow/erasures.js';
import { caller } from '../../http/support.js';
import { install, until } from '../../support/installation.js';

const DAY_MS = 86_400_000;
let ns: Awaited<ReturnType<typeof install>>;
let rt;
let catalog;
let cleanUp = async () => {};
/** Every payload that a handler or a schema has been given. */
let seen = [];

const secretOf = (person) => `secret-of-${person}@example.com`;
const one = (person, kind, fields = {}) => ({
  id: `${kind}:${person}.`,
  kind,
  delay: '0s',
  tags: [`user:${person}`],
  payload: secretOf(person),
  headers: { to: secretOf(person) },
  ...fields,
});
const validate = (value) => seen.push(value) && { value };
const schema = { '~standard': { version: 1, vendor: 'test', validate } };
const failing = (Failure) => ({ retry: ['30m'], run: ({ payload }) => Promise.reject(new Failure(`no ${payload}`)) });
const handlers = {
  done: { schema, transaction: ({ payload }) => void seen.push(payload) },
  retried: failing(Error),
  dead: failing(PermanentError),
  discarded: failing(PermanentError),
};

beforeAll(async () => {
  ns = await install({ finished: (step) => (cleanUp = step), partitions: 1, tiers: ['5s'] });
  rt = await ns.connections.runtime();
  [catalog] = await Promise.all([
    ns.serve({ roles: ['catalog'] }),
    ns.serve({ roles: ['router', 'tier', 'release', 'scanner', 'relay', 'janitor'] }),
    ns.ripen.consume({ group: 'g', handlers }),
  ]);
});
afterAll(() => cleanUp());

/** The tables of the whole schema that have the text anywhere: plain, as bytes, or as a header's base64. */
async function tablesWith(text) {
  const forms = [text, Buffer.from(text).toString('hex'), Buffer.from(text).toString('base64')];
  const tables = await ns.sql('select tablename from pg_tables where schemaname = $1', [ns.namespace]);
  const searches = tables.map(
    ({ tablename }) =>
      `select '${tablename}' as name from {ns}.${tablename} t, unnest($1::text[]) form where strpos(t::text, form) > 0`,
  );
  return (await ns.sql(`${searches.join(' union ')} order by 1`, [forms])).map(({ name }) => name);
}

test('knows every table that has a column for content', async () => {
  const rows = await ns.sql(
    `select distinct table_name from information_schema.columns where table_schema = $1
       and column_name in ('body', 'payload', 'value', 'headers', 'error', 'failures')`,
    [ns.namespace],
  );
  // The relay has emptied it of earlier commands by the time that the watermark passes the cancel.
  expect(rows.map((row) => row.table_name).sort()).toEqual([...TABLES, 'outbox_commands'].sort());
});

test('removes a tag from every table, spares its neighbour, and lets nothing put it back', async () => {
  const everywhere = ['catalog', 'dead_letters', 'deferred', 'discarded', 'ordered', 'parked', 'pending', 'series'];
  // Its one place in `pending` is taken, and the kind is paused, so the rest are deferred, in bundles under a key from the payload.
  const concurrency = { limit: 1, key: ({ payload }) => payload };
  const queued = { ...failing(Error), concurrency };
  const slow = await ns.ripen.consume({ group: 'slow', maxPending: 1, handlers: { queued } });
  await setPaused(rt, { group: 'slow', kind: 'queued' }, true);
  const dueAt = Date.now();
  for (const person of [9, 99]) {
    await ns.ripen.scheduleMany([
      ...['done', 'dead', 'discarded'].map((kind) => one(person, kind)),
      ...[1, 2, 3].map((n) => one(person, 'queued', { id: `queued-${n}:${person}.` })),
      one(person, 'retried', { delay: undefined, dueAt }),
      one(person, 'parked', { delay: '30d' }),
      one(person, 'ordered', { delay: '30m', orderKey: secretOf(person) }),
      one(person, 'series', { delay: undefined, repeat: { every: '1d' } }),
    ]);
    const headers = { 'ripen-delay': 'soon', 'ripen-tags': `user:${person}` };
    const refused = {
      key: `refused:${person}.`,
      value: Buffer.from(secretOf(person)),
      headers: Object.entries(headers).map(([name, value]) => ({ name, value: Buffer.from(value) })),
    };
    await ns.kafka.writer.send({ topic: ns.names.schedule, partition: 0 }, [refused], { timeoutMs: 60_000 });
  }
  await until(async () => {
    expect(await ns.sql('select from {ns}.dead_letters')).toHaveLength(6);
    expect(await ns.sql(`select from {ns}.pending where kind = 'retried' and failed = 1`)).toHaveLength(2);
  });
  await discardDead(rt, { kind: 'discarded' }, { execute: true });
  // Copies that wait for the retries to end, as a replace to the same due time does while they are in an attempt.
  await ns.sql(`insert into {ns}.deferred (released_ms, group_no, reminders, lane, kind, key, body, id, due_ms)
    select {ns}.now_ms() + 3600000, group_no, 1, lane, kind, '', body, id, due_ms from {ns}.pending where kind = 'retried'`);
  await until(async () => {
    for (const person of [9, 99]) expect(await tablesWith(secretOf(person))).toEqual(everywhere);
  });
  await slow.stop();

  // The catalog falls behind, and has lost the row by which a discarded letter could be traced to its tag.
  await catalog.stop();
  await ns.sql(`delete from {ns}.catalog where kind = 'discarded'`);
  await ns.ripen.schedule(one(9, 'uncatalogued', { delay: '30m' }));

  const preview = await ns.ripen.erase({ tag: 'user:9' }, { preview: true });
  expect(Object.keys(preview.rows).sort()).toEqual(everywhere);
  expect(await tablesWith(secretOf(9))).toEqual(everywhere);
  const report = await ns.ripen.erase({ tag: 'user:9' });
  expect(await tablesWith(secretOf(9))).toEqual([]);
  expect(await tablesWith(secretOf(99))).toEqual(everywhere);
  expect([preview, report]).toMatchObject([false, true].map((executed) => ({ executed, reminders: 11 })));
  // The other person's refused record has this tag as the start of its own.
  expect(await ns.sql('select id from {ns}.dead_letters where dead_no = any($1)', [report.unreadable])).toEqual([
    { id: 'refused:99.' },
  ]);
  // The history, and a week for the brokers to close the file.
  expect(Math.round((report.goneFromKafkaBy.getTime() - Date.now()) / DAY_MS)).toBe(37);

  seen = [];
  await ns.ripen.schedule(one(9, 'done', { id: 'afterwards', payload: 'new', headers: {} }));
  catalog = await ns.serve({ roles: ['catalog'] });
  await ns.ripen.consume({ group: 'late', from: 'oldest', maxPending: 1, handlers: { ...handlers, queued } });
  await redriveDead(rt, {}, { execute: true });
  await startReplay(rt, await planReplay(rt, { group: 'g', from: 'oldest', rerun: true }));
  await until(async () => {
    const [{ read, records }] = await listReplays(rt);
    expect(read).toBe(records);
    expect(await ns.deliveries('late')).toContainEqual(
      expect.objectContaining({ id: 'afterwards', outcome: 'delivered' }),
    );
    expect(await ns.ripen.get('uncatalogued:9.')).toMatchObject({ state: 'cancelled', erasedAt: expect.any(Date) });
  });
  expect(new Set(seen)).toEqual(new Set([secretOf(99), 'new']));
  expect(await tablesWith(secretOf(9))).toEqual([]);
  const outcomes = await ns.sql(`select group_name || ' ' || kind || ' ' || outcome as line from {ns}.deliveries
    where id in ('done:9.', 'retried:9.') and generation !~ '[^0]' order by 1`);
  expect(outcomes.map(({ line }) => line)).toEqual([
    'g done delivered',
    'g retried cancelled',
    'late done cancelled',
    'late retried cancelled',
  ]);
  expect(await ns.ripen.get('afterwards')).not.toHaveProperty('erasedAt');
});

test.concurrent('waits for a writer that looked before the erasure, and clears what it wrote', async ({ expect }) => {
  let erased;
  await rt.db.transaction(
    async (tx) => {
      await erasedAmong(tx, [{ id: 'straggler', tags: [], position: Buffer.alloc(16) }]);
      erased = ns.ripen.erase('straggler');
      await until(async () =>
        expect(await ns.sql(`select from {ns}.erasures where name = 'straggler'`)).toHaveLength(1),
      );
      // Longer than a pass through the tables takes.
      await ns.ripen.erase('nobody', { preview: true });
      await ns.ripen.erase('nobody', { preview: true });
      await tx.run(`insert into {ns}.discarded (dead_no, dead_ms, attempts, id, source, reason, error, tags)
        values (-1, 0, 1, 'straggler', '', 'permanent', '${secretOf(7)}', '{}')`);
    },
    { timeoutMs: 90_000 },
  );
  expect(await erased).toMatchObject({ rows: { discarded: 1 } });
  expect(await tablesWith(secretOf(7))).toEqual([]);
});

test.concurrent('an attempt that is under way leaves no error behind', async ({ expect }) => {
  let fail;
  const run = ({ payload }) => new Promise((_, reject) => (fail = () => reject(new PermanentError(payload))));
  const consumer = await ns.ripen.consume({ group: 'busy', handlers: { running: { run, timeout: '5m' } } });
  await ns.ripen.schedule(one(8, 'running'));
  await until(() => expect(fail).toBeDefined());
  await ns.ripen.erase('running:8.');
  fail();
  await consumer.stop();
  expect(await ns.deliveries('busy')).toMatchObject([{ outcome: 'cancelled' }]);
  expect(await tablesWith(secretOf(8))).toEqual([]);
});

test.concurrent('only previews, from the command line and over HTTP, until told to execute', async (context) => {
  const { expect, onTestFinished } = context;
  await ns.ripen.schedule(one(6, 'parked', { delay: '30d' }));
  await until(async () => expect(await tablesWith(secretOf(6))).toEqual(['catalog', 'parked']));
  const http = await startHttp(ns.connections, { port: 0 });
  onTestFinished(() => http.stop());
  const post = (body) => caller(http.url)('POST', '/v1/erasures', body);
  const child = ns.cli(['erase', '--tag', 'user:6']);
  expect(await child.exited, child.stderr).toBe(0);
  expect(child.stdout).toContain('Would cancel and erase 1 reminder scheduled with the tag "user:6".\n  parked:6.\n');
  expect(await post({ id: 'a', tag: 'b', execute: true })).toMatchObject({ status: 400 });
  // A request is given up after ten seconds, which a loaded machine can take.
  await until(async () =>
    expect((await post({ tag: 'user:6' })).body).toMatchObject({ executed: false, reminders: 1 }),
  );
  await until(async () =>
    expect((await post({ id: 'parked:6.', execute: true })).body).toMatchObject({ executed: true }),
  );
  expect(await tablesWith(secretOf(6))).toEqual([]);
});
