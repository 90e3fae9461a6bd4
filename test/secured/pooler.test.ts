/** Behind PgBouncer, Ripen's transactions run in sessions that the application's queries use next. */
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/dev/workspace.js';
import { setup } from '../../src/index.js';
import { numbered } from '../flow/support.js';
import { install } from '../support/installation.js';
import { makeCertificates, passwords, pgBouncer, securedPostgres } from './servers.js';

const PREPARED = `set search_path = shop; set app.region = eu; set statement_timeout = 77000; set role clerk;
  listen news; create temp table scratch ()`.replace(/\s+/g, ' ');
const LOOK = `select concat_ws(' ', current_setting('search_path'), current_setting('app.region'), current_user,
  current_setting('statement_timeout'), nullif(current_setting('app.user', true), ''), (select pg_listening_channels()),
  to_regclass('scratch'), (select count(*) from pg_locks where locktype = 'advisory' and objid = 7 and pid = pg_backend_pid())) as seen`;
const AS_PREPARED = 'shop eu clerk 77s news scratch 0';

test('a connection goes back as it was found', async () => {
  const files = new Workspace({ title: 'The certificates', errorCode: 'closed' });
  onTestFinished(() => files.close());
  await makeCertificates(files.dir);
  const postgres = await securedPostgres(files.dir);
  onTestFinished(() => postgres.stop());
  const dba = new pg.Client(postgres.databaseUrl);
  await dba.connect();
  await dba.query(`create role clerk; create role app login password '${passwords.postgres}' in role clerk;
    grant create on database postgres to clerk; create schema shop authorization clerk;
    create table shop.orders (id text); grant all on shop.orders to clerk`);
  await dba.end();
  const bouncer = await pgBouncer(postgres, `connect_query='${PREPARED}'`);
  onTestFinished(() => bouncer.stop());
  const databaseUrl = `postgres://app:${passwords.postgres}@127.0.0.1:${bouncer.port}/postgres`;
  const application = new pg.Pool({ connectionString: databaseUrl });
  onTestFinished(() => application.end());

  const t = await install({ partitions: 1, tiers: ['5s'] });
  await setup({ ...t.options, databaseUrl, rebind: true });
  await t.serve({ databaseUrl });
  const careless = [
    'select 1',
    `set search_path = pg_catalog; set app.region = 'us'; set statement_timeout = 5000`,
    `select set_config('app.user', 'ada', false), pg_advisory_lock(7)`,
    'reset role',
    'prepare mine as select 1',
    'prepare mine as select 2',
  ];
  const calls = { open: 0, most: 0 };
  async function transaction({ id }, { tx }) {
    calls.most = Math.max(calls.most, ++calls.open);
    await tx.query('insert into orders values ($1)', [id]).finally(() => calls.open--);
    if (careless[id]) await tx.query(careless[id]);
  }
  const orders = async () => (await application.query('select from shop.orders')).rowCount;
  const ripen = await t.client({ databaseUrl });
  await ripen.consume({ group: 'g', handlers: { '*': { transaction } } });
  // After enough calls of one statement each, they overlap.
  for (const [name, total] of [
    ['first', 150],
    ['overlapping', 300],
  ]) {
    await ripen.scheduleMany(numbered(name, 150).map((id) => ({ id, delay: '0s' })));
    await expect.poll(orders).toBe(total);
  }
  expect(calls.most).toBeGreaterThan(2);
  await ripen.scheduleMany(careless.map((_, id) => ({ id: String(id), delay: '0s' })));
  await expect.poll(orders).toBe(300 + careless.length);

  const looks = await Promise.all(Array.from({ length: 40 }, () => application.query(`${LOOK}, pg_sleep(0.01)`)));
  expect(new Set(looks.map(({ rows }) => rows[0].seen))).toEqual(new Set([AS_PREPARED]));
});
