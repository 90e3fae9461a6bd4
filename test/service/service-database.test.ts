/** One installation and several services, each with a database of its own and a role that has only the documented rights. */
import pg from 'pg';
import { afterAll, beforeAll, test } from 'vitest';
import { Connections } from '../../src/app/connections.js';
import { runDoctor } from '../../src/app/doctor.js';
import { setupScript } from '../../src/app/setup-script.js';
import { idempotencyKey } from '../../src/core/flow/identity.js';
import { freePort, LOOPBACK } from '../../src/dev/ports.js';
import { connect, PermanentError, setup } from '../../src/index.js';
import { redriveDead } from '../../src/ops/dead-letters/dead-letters.js';
import { readLag } from '../../src/ops/lag/lag.js';
import { planReplay, startReplay } from '../../src/ops/replay.js';
import { startProxy, watchPostgres } from '../faults/rig/proxy.mjs';
import { install, until } from '../support/installation.js';
import { servers } from '../support/servers.js';

const cleanups = [];
let it;
let ns;
let role;
// Runs before the installation is removed, since it was added later.
const later = (cleanup) => cleanups.unshift(cleanup);

function urlOf(database, user?, port?) {
  const url = new URL(servers.databaseUrl);
  if (database) url.pathname = `/${database}`;
  if (user) Object.assign(url, { username: user, password: user });
  if (port) url.host = `${LOOPBACK}:${port}`;
  return url.href;
}

async function script(what, settings = {}) {
  const connections = new Connections({ ...it.options, ...settings });
  return setupScript(connections, what, { role, onlyMissing: false }).finally(() => connections.close());
}

beforeAll(async () => {
  it = await install({ finished: later, partitions: 1, tiers: ['5s'] });
  ns = it.namespace;
  role = `${ns}_role`;
  await it.sql(`create role ${role} login password '${role}'`);
  later(() => it.sql(`drop owned by ${role}; drop role ${role}`));
  await it.sql(await script('service-role'));
  await it.serve();
});

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

async function database(name) {
  const database = `${ns}_${name}`;
  await it.sql(`create database ${database}`);
  later(() => it.sql(`drop database ${database} with (force)`));
  const pool = new pg.Pool({ connectionString: urlOf(database), max: 3 }).on('error', () => {});
  later(() => pool.end());
  const sql = async (text, values?) => (await pool.query(text.replaceAll('{ns}', ns), values)).rows;
  async function transact(work, ending = 'commit') {
    const tx = await pool.connect();
    try {
      await tx.query('begin');
      await work(tx);
      await tx.query(ending);
    } finally {
      tx.release(true);
    }
  }
  return { database, pool, sql, transact };
}

/** Prepared from the printed SQL. Its clients reach it through a proxy. */
async function service(name) {
  const own = await database(name);
  await own.sql(await script('sql', { serviceDatabase: urlOf(own.database) }));
  await own.sql(`create table effects (id text); grant all on effects to ${role}`);
  const port = await freePort();
  const proxy = await startProxy(port, Number(new URL(servers.databaseUrl).port), watchPostgres);
  later(() => proxy.close());
  const options = { ...it.options, databaseUrl: urlOf('', role), serviceDatabase: urlOf(own.database, role, port) };
  async function client(extra = {}) {
    const ripen = await connect({ ...options, poolSize: 4, ...extra });
    later(() => ripen.close());
    return ripen;
  }
  const effects = async () => (await own.sql('select id from effects order by id collate "C"')).map(({ id }) => id);
  return { ...own, proxy, options, client, effects };
}

const write = ({ id }, { tx }) => tx.query('insert into effects values ($1)', [id]);
const outcomes = async (group) =>
  Object.fromEntries((await it.deliveries(group)).map((row) => [row.id, `${row.outcome} ${row.attempts}`]));

test.concurrent('commands commit while Kafka and Ripen are down, and `ripen relay` sends them', async ({ expect }) => {
  const orders = await service('outbox');
  const nowhere = await freePort();
  const ripen = await orders.client({ brokers: [`${LOOPBACK}:${nowhere}`], databaseUrl: urlOf('', role, nowhere) });
  const kind = 'outbox';
  await orders.transact((tx) => ripen.schedule({ id: 'rolled-back', kind, delay: '0s' }, { tx }), 'rollback');
  await orders.transact(async (tx) => {
    const many = ['cancelled', 'kept', 'replaced'].map((id) => ({ id, kind, delay: id === 'kept' ? '1s' : '0s' }));
    await ripen.scheduleMany(many, { tx });
    await ripen.schedule({ id: 'tagged', kind, delay: '0s', tags: ['outbox'] }, { tx });
    await ripen.cancel('cancelled', { tx });
    await ripen.replace({ id: 'replaced', kind, delay: '0s' }, { tx });
    await tx.query(`select ${ns}.schedule('from-sql', 'outbox', delay => '0s', order_key => 'k')`);
    await tx.query(`select ${ns}.schedule('sql-cancelled', 'outbox', delay => '0s'), ${ns}.cancel('sql-cancelled')`);
    await tx.query(`select ${ns}.cancel_tag('outbox')`);
    await tx.query(`insert into ${ns}.outbox_commands (key, headers) values ('junk', '{}')`);
  });
  await expect(orders.sql(`select {ns}.schedule('', delay => '1s')`)).rejects.toMatchObject({ code: '22023' });
  await ripen.close();
  await orders.sql('create table copy as select seq, at_ms, seed, key, value, headers from {ns}.outbox_commands');
  const [{ at_ms }] = await orders.sql('select at_ms from copy order by seq limit 1');

  const orderKeys = new Map();
  const transaction = ({ id, orderKey }) => orderKeys.set(id, orderKey);
  await it.ripen.consume({ group: 'everything', handlers: { outbox: { transaction } } });
  const relay = it.cli(['relay', '--service-database-url', orders.options.serviceDatabase]);
  const ids = ['from-sql', 'kept', 'replaced'];
  const delivered = () => it.deliveries('everything');
  await until(async () => expect((await delivered()).map(({ id }) => id)).toEqual(ids));
  expect((await delivered())[1].due_at.getTime()).toBe(Number(at_ms) + 1000);
  expect(orderKeys.get('from-sql')).toBe('k');

  // As after a relay that died before it could delete the rows. The copies must not undo the cancels.
  await orders.sql(`insert into {ns}.outbox_commands (at_ms, seed, key, value, headers)
    select at_ms, seed, key, value, headers from copy order by seq`);
  await orders.sql(`select {ns}.schedule('last', 'outbox', delay => '0s')`);
  await until(async () => expect((await delivered()).map(({ id }) => id)).toEqual([...ids, 'last'].sort()));
  await until(async () => expect(await it.sql(`select from {ns}.dead_letters where id = 'junk'`)).toHaveLength(2));
  const rt = await it.connections.runtime();
  const listed = expect.objectContaining({ name: orders.database, state: 'relayed' });
  await until(async () => expect((await readLag(rt)).services).toContainEqual(listed));
  relay.process.kill();
  expect(await relay.exited).toBe(0);
});

test.concurrent('every sort of handler commits there, with retries, dead letters, rerun and chaining', async (t) => {
  const billing = await service('handlers');
  // Set on connection, as applications do. The boundary's reset must not lose it.
  await billing.sql(`create schema own; alter table effects set schema own; grant usage on schema own to ${role}`);
  const pool = new pg.Pool({ connectionString: billing.options.serviceDatabase, max: 1 });
  pool.on('connect', (client) => void client.query('set search_path = own'));
  const ripen = await billing.client({ serviceDatabase: pool });
  let isMended = false;
  const handlers = {
    single: {
      guard: ({ id }) => id !== 'guarded',
      retry: ['100ms'],
      async transaction(reminder, { tx }) {
        await write(reminder, { tx });
        await ripen.schedule({ id: `after-${reminder.id}`, kind: 'batch', delay: '0s' }, { tx });
        await tx.query('set search_path = public');
        if (reminder.id === 'retried' && reminder.attempt === 1) throw new Error('once');
        if (reminder.id === 'dead' && !isMended) throw new PermanentError('broken');
        if (reminder.id === 'commits') await tx.query('commit');
      },
    },
    batch: { transactionBatch: (reminders, context) => Promise.all(reminders.map((each) => write(each, context))) },
    outside: { run: () => 'result', commit: ({ id }, result, context) => write({ id: `${id} ${result}` }, context) },
  };
  await ripen.consume({ group: 'billing', handlers, from: 'oldest' });
  const singles = ['plain', 'guarded', 'retried', 'dead', 'commits'].map((id) => ({ id, kind: 'single', delay: '0s' }));
  await billing.transact((tx) => ripen.scheduleMany([...singles, { id: 'ran', kind: 'outside', delay: '0s' }], { tx }));
  await until(async () =>
    t.expect(await outcomes('billing')).toEqual({
      plain: 'delivered 1',
      guarded: 'skipped 1',
      retried: 'delivered 2',
      dead: 'dead 1',
      commits: 'dead 2',
      ran: 'delivered 1',
      'after-plain': 'delivered 1',
      'after-retried': 'delivered 1',
    }),
  );
  const effects = async () => (await billing.sql('select id from own.effects')).map(({ id }) => id).sort();
  const once = ['after-plain', 'after-retried', 'plain', 'ran result', 'retried'];
  t.expect(await effects()).toEqual(once);

  isMended = true;
  const rt = await it.connections.runtime();
  await redriveDead(rt, { group: 'billing', id: 'dead' }, { execute: true });
  await startReplay(rt, await planReplay(rt, { group: 'billing', from: 'oldest', kind: 'outside', rerun: true }));
  await until(async () => t.expect(await effects()).toEqual([...once, 'after-dead', 'dead', 'ran result'].sort()));
  t.expect(pool.totalCount).toBe(0);
  t.expect(it.logs.filter(({ fields }) => fields.code === 'access-denied')).toEqual([]);
  await t
    .expect(new pg.Pool({ connectionString: urlOf('', role), idleTimeoutMillis: 1 }).query(`delete from ${ns}.marks`))
    .rejects.toMatchObject({ code: '42501' });
});

test.concurrent('an effect happens once, whatever is lost between its commit and the ledger', async ({ expect }) => {
  const shop = await service('crashes');
  const ripen = await shop.client();
  const calls = [];
  let repliesToDrop = 0;
  shop.proxy.dropsReply = () => repliesToDrop-- > 0;
  const transaction = async (reminder, context) => {
    calls.push(reminder.id);
    await write(reminder, context);
    if (reminder.id === 'reply-lost') repliesToDrop = 1;
  };
  let isRefusing = false;
  const validate = (value) => (isRefusing ? { issues: [{ message: 'refused' }] } : { value });
  const handlers = {
    crashes: { transaction, schema: { '~standard': { version: 1, vendor: 'test', validate } } },
    'crashes-run': { run: ({ id }) => calls.push(id), commit: (r, _, c) => write(r, c) },
  };
  const consumer = await ripen.consume({ group: 'crashes', handlers, from: 'oldest' });
  await it.ripen.schedule({ id: 'reply-lost', kind: 'crashes', delay: '0s' });
  await until(async () => expect(await outcomes('crashes')).toEqual({ 'reply-lost': 'delivered 1' }));

  // Another process has the key in a transaction that is still open.
  await shop.transact(async (tx) => {
    const key = idempotencyKey({ id: 'raced', generation: Buffer.alloc(16), occurrence: 0 });
    await tx.query(`insert into ${ns}.inbox (key, recorded_ms, group_name) values ($1, ${ns}.now_ms(), 'crashes')`, [
      key,
    ]);
    await write({ id: 'raced' }, { tx });
    await it.ripen.schedule({ id: 'raced', kind: 'crashes', delay: '0s' });
    const waiting = `select from pg_stat_activity where datname = current_database() and wait_event = 'transactionid'`;
    await until(async () => expect(await shop.sql(waiting)).not.toEqual([]));
  });

  // The ledger's commit fails after the service's, until the process has gone.
  await it.sql(`create table {ns}.refused as select 'ledger-%' as pattern;
    create function {ns}.refuse() returns trigger language plpgsql security definer as $$ begin
      if exists (select from {ns}.refused where new.id like pattern) then raise 'no commit'; end if; return null; end $$;
    create constraint trigger refuse after insert or update on {ns}.ledger initially deferred
      for each row when (new.outcome = 'delivered') execute function {ns}.refuse()`);
  await it.ripen.schedule({ id: 'ledger-run', kind: 'crashes-run', delay: '0s' });
  await until(async () => expect(await shop.effects()).toContain('ledger-run'));
  // The ordinary lane waits for that one's row.
  await it.ripen.schedule({ id: 'ledger-lost', kind: 'crashes', delay: '0s', lane: 'bulk' });
  await until(async () => expect(await shop.effects()).toContain('ledger-lost'));
  await consumer.stop();
  await it.sql('delete from {ns}.refused');
  // The lease runs out, and a new schema refuses the payload. Neither may be recorded as a failure.
  await it.sql(`update {ns}.pending set run_at_ms = 0 where id like 'ledger-%'`);
  isRefusing = true;
  await ripen.consume({ group: 'crashes', handlers });
  const ids = ['ledger-lost', 'ledger-run', 'raced', 'reply-lost'];
  const ended = async () => (await it.deliveries('crashes')).map(({ id, outcome }) => [id, outcome]);
  await until(async () => expect(await ended()).toEqual(ids.map((id) => [id, 'delivered'])));

  // As after a restore of Ripen's database.
  isRefusing = false;
  await it.sql(
    `delete from {ns}.ledger where kind = 'crashes' and group_no = (select group_no from {ns}.groups where name = 'crashes')`,
  );
  const rt = await it.connections.runtime();
  await startReplay(rt, await planReplay(rt, { group: 'crashes', from: 'oldest', kind: 'crashes' }));
  await until(async () => expect(await ended()).toEqual(ids.map((id) => [id, 'delivered'])));
  expect(await shop.effects()).toEqual(ids);
  expect(calls.sort()).toEqual(ids.filter((id) => id !== 'raced'));
});

test.concurrent("a service's handlers honour the cancels that were not relayed in time", async ({ expect }) => {
  const shop = await service('cancels');
  const ripen = await shop.client();
  const handlers = { cancels: { transaction: write }, 'cancels-run': { run() {}, commit: (r, _, c) => write(r, c) } };
  const start = () => ripen.consume({ group: 'cancels', handlers, from: 'oldest' });
  await (await start()).stop();
  const turn = await shop.pool.connect();
  const takeTurn = `select pg_advisory_lock(hashtextextended('ripen service relay "${ns}"', 0))`;
  await turn.query(takeTurn);

  // Written before their reminders' due time, and committed before any of them can be handled.
  const cancelAndSchedule = async (prefix) => {
    const id = (name) => `${prefix}-${name}`;
    await shop.transact(async (tx) => {
      await ripen.cancel(id('id'), { tx });
      await ripen.cancel(id('run'), { tx });
      await ripen.replace({ id: id('replaced'), kind: 'cancels', delay: '1h' }, { tx });
      await tx.query(`select ${ns}.cancel_tag($1), ${ns}.cancel($2)`, [id('tag'), id('sql')]);
    });
    const reminders = ['id', 'run', 'replaced', 'tag', 'sql', 'stands'].map((name) => ({
      id: id(name),
      kind: name === 'run' ? 'cancels-run' : 'cancels',
      tags: [id(name)],
      delay: '1s',
    }));
    await it.ripen.scheduleMany(reminders);
    return Object.fromEntries(reminders.map((r) => [r.id, r.id === id('stands') ? 'delivered 1' : 'cancelled 0']));
  };
  const unrelayed = await cancelAndSchedule('unrelayed');
  const consumer = await start();
  await until(async () => expect(await outcomes('cancels')).toEqual(unrelayed));
  await consumer.stop();

  // These are released, then their cancels leave the outbox, and only then does the group read them.
  await it.ripen.consume({ group: 'bystander', from: 'oldest', handlers: { '*': it.writeEffects('bystander') } });
  const late = await cancelAndSchedule('late');
  await until(async () => expect(await it.effects('bystander')).toEqual(expect.arrayContaining(Object.keys(late))));
  turn.release(true);
  await until(async () => expect(await shop.sql('select from {ns}.outbox_commands')).toEqual([]));
  // A cancel stops nothing that follows it.
  await shop.transact(async (tx) => {
    await ripen.cancel('again', { tx });
    await ripen.cancel({ tag: 'again' }, { tx });
    await ripen.schedule({ id: 'again', kind: 'cancels', tags: ['again'], delay: '1s' }, { tx });
  });
  await start();
  await until(async () => expect(await outcomes('cancels')).toEqual({ ...unrelayed, ...late, again: 'delivered 1' }));
  expect(await shop.effects()).toEqual(['again', 'late-stands', 'unrelayed-stands']);
});

test.concurrent("an outage of a service's database uses no attempts, and delays nobody else", async ({ expect }) => {
  const shop = await service('outage');
  const logs = [];
  const note = (_, message) => logs.push(message);
  const ripen = await shop.client({ logger: { debug() {}, info() {}, warn: note, error: note } });
  let fullDisks = 6;
  const cut = () => {
    shop.proxy.refuses = () => true;
    for (const link of shop.proxy.links) link.cut();
  };
  let isCut = false;
  const handlers = {
    outage: {
      retry: [],
      async transaction(reminder, context) {
        await write(reminder, context);
        if (fullDisks-- > 0) await context.tx.query(`do $$ begin raise disk_full; end $$`);
        if (!isCut) cut();
        isCut = true;
      },
    },
    'outage-rated': { retry: [], rate: '1000/s', transaction: write },
    'outage-run': { retry: [], run() {}, commit: (r, _, c) => write(r, c) },
  };
  await it.ripen.consume({ group: 'healthy', handlers: { 'outage-run': it.writeEffects('healthy') } });
  const consumer = await ripen.consume({ group: 'outage', handlers, from: 'oldest' });
  await it.ripen.schedule({ id: 'under-handler', kind: 'outage', delay: '0s' });
  await until(() => expect(isCut).toBe(true));
  await it.ripen.scheduleMany(['outage-rated', 'outage-run'].map((kind) => ({ id: kind, kind, delay: '0s' })));
  await until(async () => expect(await it.effects('healthy')).toEqual(['outage-run']));
  await until(() => expect(logs.join()).toMatch(/service's Postgres at .* is unavailable.*RIPEN_SERVICE_DATABASE_URL/));
  await consumer.stop();
  expect(await shop.effects()).toEqual([]);

  shop.proxy.refuses = () => false;
  await ripen.consume({ group: 'outage', handlers });
  const ids = ['outage-rated', 'outage-run', 'under-handler'];
  await until(async () =>
    expect(await outcomes('outage')).toEqual(Object.fromEntries(ids.map((id) => [id, 'delivered 1']))),
  );
  expect(await shop.effects()).toEqual(ids);
});

test.concurrent('the wrong database, an unprepared one and a moved group are refused', async ({ expect }) => {
  const [first, second] = await Promise.all([service('first'), database('second')]);
  const ripen = await first.client();
  const reminder = { id: 'refused', kind: 'refused', delay: '1h' };
  const scheduleOn = ({ transact }, client) => transact((tx) => client.schedule(reminder, { tx }));
  const serviceDatabase = urlOf(second.database);
  const other = await first.client({ serviceDatabase });
  const diagnose = async (url) => {
    const connections = new Connections({ ...it.options, serviceDatabase: url });
    const { findings } = await runDoctor(connections).finally(() => connections.close());
    return findings.filter(({ check }) => check === 'service');
  };
  const handlers = { moved: { transaction() {} } };

  const unprepared = /is not prepared.*ripen setup --service-database-url/;
  await expect(scheduleOn(second, other)).rejects.toThrow(unprepared);
  await expect(other.consume({ group: 'moved', handlers })).rejects.toThrow(unprepared);
  await expect(scheduleOn(second, ripen)).rejects.toThrow(`another database than this client's`);
  expect(await diagnose(serviceDatabase)).toMatchObject([
    { status: 'problem', fix: expect.stringMatching(/ripen setup/) },
  ]);

  await expect(setup({ ...it.options, serviceDatabase, partitions: 3 })).rejects.toThrow('is for the installation');
  const reports = await Promise.all([1, 2].map(() => setup({ ...it.options, serviceDatabase, serviceName: 'second' })));
  expect(reports.map(({ migrations }) => migrations.length > 0).sort()).toEqual([false, true]);
  expect(await diagnose(serviceDatabase)).toMatchObject([{ status: 'ok' }]);
  await expect(scheduleOn(second, ripen)).rejects.toThrow(`that of service "${first.database}"`);
  await expect(scheduleOn(second, it.ripen)).rejects.toThrow('give it to connect as serviceDatabase');
  expect(await second.sql('select from {ns}.outbox_commands')).toEqual([]);

  await ripen.consume({ group: 'moved', handlers });
  await expect(other.consume({ group: 'moved', handlers })).rejects.toThrow(/service "second".*moved: true/);
  await expect(it.ripen.consume({ group: 'moved', handlers })).rejects.toThrow("would use Ripen's database");
  await (await other.consume({ group: 'moved', handlers, moved: true })).stop();
  await it.ripen.schedule({ id: 'after-moving', kind: 'moved', delay: '0s' });
  await until(() => expect(it.logs.map(({ message }) => message).join()).toContain('has moved to another database'));
  await ripen.close();
  await other.consume({ group: 'moved', handlers });
  await until(async () => expect(await outcomes('moved')).toEqual({ 'after-moving': 'delivered 1' }));
  expect(await first.sql('select from {ns}.inbox')).toEqual([]);
});

test.concurrent("Ripen's own database may be named as the service's", async ({ expect }) => {
  expect(await setup({ ...it.options, serviceDatabase: it.pool })).toEqual({ service: null, migrations: [] });
  const ripen = await it.client({ serviceDatabase: it.pool });
  const transaction = ({ id }, { tx }) =>
    id === 'own' && ripen.schedule({ id: 'own-next', kind: 'own', delay: '0s' }, { tx });
  await ripen.consume({ group: 'own', handlers: { own: { transaction } } });
  await ripen.schedule({ id: 'own', kind: 'own', delay: '0s' });
  await until(async () => expect(await outcomes('own')).toEqual({ own: 'delivered 1', 'own-next': 'delivered 1' }));
});

// Last and alone, since the cutoff is the whole installation's.
test('the inbox is pruned to the cutoff, but for deliveries that are still pending', async ({ expect }) => {
  const shop = await service('pruned');
  const ripen = await shop.client();
  const failing = { retry: ['1h'], transaction: () => Promise.reject(new Error('later')) };
  await ripen.consume({ group: 'pruned', handlers: { pruned: { transaction: write }, failing } });
  await shop.transact(async (tx) => {
    await ripen.cancel('unknown', { tx });
    await ripen.scheduleMany(
      ['pruned', 'failing'].map((kind) => ({ id: kind, kind, delay: '0s' })),
      { tx },
    );
  });
  await until(async () => expect(await outcomes('pruned')).toEqual({ failing: 'pending 1', pruned: 'delivered 1' }));
  const [pending, delivered] = (await it.deliveries('pruned')).map((row) => row.idempotency_key);
  const keys = async () =>
    (await shop.sql(`select replace(key::text, '-', '') from {ns}.inbox order by recorded_ms`)).map(
      (row) => row.replace,
    );
  expect(await keys()).toEqual([delivered]);
  await until(async () => expect(await shop.sql('select from {ns}.relayed_cancels')).toHaveLength(1));

  const recent = 'f'.repeat(32);
  const add = `insert into {ns}.inbox (key, recorded_ms, group_name) values ($1, {ns}.now_ms() + $2, 'pruned')`;
  await shop.sql(add, [pending, -1000]);
  await shop.sql(add, [recent, 3_600_000]);
  await it.sql('update {ns}.installation set pruned_before_ms = {ns}.now_ms() + 1');
  await until(async () => expect(await keys()).toEqual([pending, recent]));
  await until(async () => expect(await shop.sql('select from {ns}.relayed_cancels')).toEqual([]));
});
