// Databases that go back in time, by the commands of the runbook: pg_dump, pg_restore and `ripen recover`.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { afterAll, test } from 'vitest';
import { findPostgres } from '../../../src/dev/programs.js';
import { connect, serve, setup } from '../../../src/index.js';
import { readLag } from '../../../src/ops/lag/lag.js';
import { count, now, numbered, untilApplied, untilCount, untilRead } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';
import { servers } from '../../support/servers.js';

const admin = new pg.Pool({ connectionString: servers.databaseUrl, max: 2 });
afterAll(() => admin.end());

const urlOf = (name) => Object.assign(new URL(servers.databaseUrl), { pathname: `/${name}` }).href;

/** A database of its own. A backup is another, and `restore` puts that in its place under whoever is connected. */
async function database(onTestFinished) {
  const name = `d${randomBytes(5).toString('hex')}`;
  await admin.query(`create database ${name}`);
  onTestFinished(async () => {
    for (const each of [name, `${name}_copy`]) await admin.query(`drop database if exists ${each} with (force)`);
  });
  return {
    url: urlOf(name),
    copyUrl: urlOf(`${name}_copy`),
    async backUp() {
      const bin = await findPostgres();
      await admin.query(`create database ${name}_copy`);
      const script = `set -o pipefail; "$0" --format custom "$2" | "$1" --exit-on-error --dbname "$3"`;
      const args = [join(bin, 'pg_dump'), join(bin, 'pg_restore'), urlOf(name), urlOf(`${name}_copy`)];
      await promisify(execFile)('bash', ['-c', script, ...args]);
    },
    async restore() {
      await admin.query(`drop database ${name} with (force)`);
      await admin.query(`alter database ${name}_copy rename to ${name}`);
    },
  };
}

async function installed(onTestFinished) {
  const db = await database(onTestFinished);
  const t = await install({ finished: onTestFinished, tiers: ['5s'], settings: { databaseUrl: db.url } });
  async function ripen(args, env = {}) {
    const child = t.cli(args, env);
    return { code: await child.exited, out: child.stdout + child.stderr };
  }
  const verdict = async () => (await readLag(await t.connections.runtime())).verdict;
  return { t, db, ripen, verdict };
}

const many = (name, size, fields = {}) => numbered(name, size).map((id) => ({ id, delay: '0s', ...fields }));
const untilCommitted = (t) => untilRead(t, t.names.consumerGroup('g', 'ordinary'), t.names.ready('ordinary'));

test.concurrent('a failover heals under running processes', async ({ expect, onTestFinished }) => {
  const { t, db, ripen, verdict } = await installed(onTestFinished);
  await t.serve();
  await t.consumeAll();
  await t.ripen.scheduleMany([
    { id: 'cancelled', delay: '50m' },
    { id: 'moved', delay: '30d' },
    { id: 'erased', delay: '30d', payload: 'ada@example.com' },
  ]);
  await untilCount(t, 'parked', 2);
  await db.backUp();

  await t.ripen.scheduleMany([...many('lost', 300), { id: 'parked', delay: '30d' }]);
  await t.ripen.schedule({ id: 'series', repeat: { every: '1d' } });
  await t.ripen.cancel('cancelled');
  const movedTo = (await now(t)) + 40 * 86_400_000;
  expect(await t.ripen.reschedule('moved', { dueAt: movedTo })).toBe(true);
  await t.ripen.erase('erased');
  await t.settled(300);
  await untilCommitted(t);
  await db.restore();

  await until(async () => {
    const stories = await Promise.all(['cancelled', 'parked', 'series', 'moved'].map((id) => t.ripen.get(id)));
    expect(stories.map((story) => story?.state)).toEqual(['cancelled', 'waiting', 'waiting', 'waiting']);
    expect(stories[3].dueAt.getTime()).toBe(movedTo);
    expect((await t.sql('select distinct id from {ns}.parked order by 1')).map(({ id }) => id)).toEqual([
      'moved',
      'parked',
    ]);
    expect(await count(t, `catalog where position('ada@'::bytea in payload) > 0`)).toBe(0);
  });
  await t.ripen.schedule({ id: 'new', delay: '1s' });
  await t.settled(301);
  expect(await t.effects()).toEqual([...numbered('lost', 300), 'new']);
  await until(async () =>
    expect((await verdict()).summary).toMatch(/went back in time, and lost what was committed from 20.* to 20/),
  );
  expect((await ripen(['dismiss', 'alarms', '--execute'])).code).toBe(0);
  await until(async () => expect((await verdict()).status).toBe('ok'));
});

test.concurrent('a copy beside the live database is refused, until it replaces that', async (context) => {
  const { expect, onTestFinished } = context;
  const { t, db, ripen } = await installed(onTestFinished);
  const live = [await t.serve(), await t.consumeAll()];
  const sending = t.ripen.scheduleMany(many('far', 20_000, { delay: '30d', lane: 'bulk' }));
  await until(async () => expect(await count(t, 'parked')).toBeGreaterThan(0));
  await db.backUp();
  await sending;
  await t.ripen.scheduleMany([...many('near', 100), ...many('later', 100, { delay: '30d' })]);
  await t.settled(100);
  await untilCount(t, 'parked', 20_100);

  const onCopy = { ...t.options, databaseUrl: db.copyUrl };
  const env = { DATABASE_URL: db.copyUrl };
  const client = await t.client(onCopy);
  const consume = () => client.consume({ group: 'g', handlers: { '*': t.writeEffects('g') } });
  await expect(serve(onCopy)).rejects.toThrow('are using another server of this database');
  await expect(consume()).rejects.toThrow('If it is a copy');
  expect(await ripen(['recover', '--execute'], env)).toMatchObject({
    code: 2,
    out: expect.stringMatching(/is a copy/),
  });
  for (const each of live) await each.stop();
  await expect(serve(onCopy)).rejects.toThrow('this database is behind Kafka');

  expect((await ripen(['recover'], env)).out).toMatch(
    /went back in time.*\n {2}Read \d+ records.*Nothing was changed/s,
  );
  await expect(serve(onCopy)).rejects.toThrow('this database is behind Kafka');
  expect(await ripen(['recover', '--execute'], env)).toMatchObject({
    code: 0,
    out: expect.stringMatching(/Start the/),
  });
  await t.serve(onCopy);
  await consume();
  const copy = new pg.Pool({ connectionString: db.copyUrl }).on('error', () => {});
  onTestFinished(() => copy.end());
  const counts = `select (select count(*) from ${t.namespace}.parked)::int as parked,
    (select count(*) from ${t.namespace}.effects)::int as effects`;
  await until(async () => expect((await copy.query(counts)).rows).toEqual([{ parked: 20_100, effects: 100 }]));
  await until(async () => expect((await ripen(['recover'], env)).out).toContain('nothing to recover'));
});

test.concurrent('after a long gap, outside effects wait for a decision', async ({ expect, onTestFinished }) => {
  const { t, db, ripen, verdict } = await installed(onTestFinished);
  const keys = { again: [], assumed: [] };
  const start = async () => [
    await t.serve(),
    ...(await Promise.all(
      Object.keys(keys).map((group) => {
        const run = (_, { idempotencyKey }) => keys[group].push(idempotencyKey);
        return t.ripen.consume({ group, from: 'oldest', handlers: { mail: { run }, default: t.writeEffects(group) } });
      }),
    )),
  ];
  const running = await start();
  await untilApplied(t);
  await db.backUp();
  await t.ripen.scheduleMany([...many('mail', 5, { kind: 'mail' }), ...many('row', 5)]);
  for (const group of Object.keys(keys)) await t.settled(10, group);
  for (const each of running) await each.stop();
  await db.restore();
  await until(() => t.sql('update {ns}.watermarks set applied_through_ms = applied_through_ms - 3600000'));

  await start();
  await t.ripen.schedule({ id: 'new', kind: 'mail', delay: '0s' });
  await untilCount(t, 'pending', 12);
  await until(async () => expect(await t.effects('again')).toEqual(numbered('row', 5)));
  expect(await verdict()).toMatchObject({ status: 'critical', summary: expect.stringMatching(/until you decide/) });
  expect(keys.again).toHaveLength(5);

  expect((await ripen(['recover', '--group', 'assumed', '--assume-done', '--execute'])).code).toBe(0);
  await t.settled(11, 'assumed');
  expect([keys.again.length, keys.assumed.length]).toEqual([5, 6]);
  expect((await ripen(['recover', '--execute'])).code).toBe(0);
  await t.settled(11, 'again');
  expect([keys.again.length, new Set(keys.again).size]).toEqual([11, 6]);
});

test.concurrent("a service's lost effects are made again under their own keys", async (context) => {
  const { expect, onTestFinished } = context;
  const own = await database(onTestFinished);
  const t = await install({ finished: onTestFinished, tiers: ['5s'] });
  await setup({ ...t.options, serviceDatabase: own.url });
  const pool = new pg.Pool({ connectionString: own.url }).on('error', () => {});
  await pool.query('create table payments (id text)');
  await t.serve();
  const [charges, mails] = [[], []];
  const record = ({ id }, { tx }) => tx.query('insert into payments values ($1)', [id]);
  const client = await connect({ ...t.options, serviceDatabase: own.url });
  onTestFinished(() => Promise.all([client.close(), pool.end()]));
  const handlers = {
    charge: {
      run: (_, { idempotencyKey }) => charges.push(idempotencyKey),
      commit: (one, _, given) => record(one, given),
    },
    credit: { transaction: record },
    mail: { run: ({ id }) => mails.push(id) },
  };
  await client.consume({ group: 'g', handlers });
  const round = (name) => Object.keys(handlers).flatMap((kind) => many(`${name}-${kind}`, 5, { kind }));
  await t.ripen.scheduleMany(round('kept'));
  await t.settled(15);
  await own.backUp();
  await t.ripen.scheduleMany(round('lost'));
  await t.settled(30);
  await t.ripen.cancel('lost-credit000000');
  await own.restore();

  const alarms = `alarms where kind = 'setback'`;
  await untilCount(t, alarms, 1);
  expect((await readLag(await t.connections.runtime())).verdict.summary).toMatch(/group "g" went back in time/);
  for (const _ of ['once', 'again']) expect(await t.cli(['recover', '--execute']).exited).toBe(0);
  const paid = [...round('kept'), ...round('lost')].flatMap(({ id, kind }) => (kind === 'mail' ? [] : id));
  await until(async () =>
    expect((await pool.query('select id from payments')).rows.map(({ id }) => id).sort()).toEqual(paid.sort()),
  );
  expect([charges.length, new Set(charges).size, mails.length]).toEqual([15, 10, 10]);
  expect(await count(t, alarms)).toBe(0);
});
