/** Ripen among a database's other users, and under defaults that they have chosen. */
import pg from 'pg';
import { expect, test } from 'vitest';
import { Connections } from '../../src/app/connections.js';
import { runDoctor } from '../../src/app/doctor.js';
import { setup } from '../../src/index.js';
import { migrationScript } from '../../src/store/installation/migrate.js';
import { install, until } from '../support/installation.js';
import { servers, uniqueNamespace } from '../support/servers.js';
import { openDatabase, ownDatabase, SILENT, SMALL } from './support.js';

test.concurrent("a role's weaker or stricter defaults reach none of Ripen's commits", async ({ onTestFinished }) => {
  const { name, url, admin, sql } = await ownDatabase(onTestFinished);
  await admin.query(`alter role ${name} set synchronous_commit = off;
    alter role ${name} set default_transaction_isolation = serializable`);
  const db = openDatabase(onTestFinished, url, 8);
  const ask = `select current_setting('synchronous_commit') as commit, current_setting('transaction_isolation') as isolation`;
  const needed = [{ commit: 'on', isolation: 'read committed' }];
  expect(await db.rows(ask)).toEqual(needed);
  expect(await db.transaction((tx) => tx.rows(ask))).toEqual(needed);
  const afterHandler = await db.sharedTransaction(async (tx, boundary) => {
    await boundary.lend({ key: {}, onLateUse() {} }, (client) => client.query('set synchronous_commit = off'));
    await boundary.tidy();
    return tx.rows(ask);
  });
  expect(afterHandler).toEqual(needed);

  await sql('create table counter as select 0 as n');
  await Promise.all(Array.from({ length: 40 }, () => db.run('update counter set n = n + 1')));
  expect(await sql('select n from counter')).toEqual([{ n: 40 }]);
});

test.concurrent('a statement that is given up is cancelled', async ({ onTestFinished }) => {
  const { name, url, pool, sql } = await ownDatabase(onTestFinished);
  await sql('create table locked ()');
  const migration = await pool.connect();
  await migration.query('begin; lock table locked');
  await expect(openDatabase(onTestFinished, url).rows('select from locked')).rejects.toThrow(/unavailable/);
  const waiting = `select from pg_stat_activity where datname = '${name}' and wait_event_type = 'Lock'`;
  await until(async () => expect(await sql(waiting)).toEqual([]), 10_000).finally(() => migration.release(true));
});

test.concurrent('a connection that takes no writes is not used again', async ({ onTestFinished }) => {
  const { name, url, admin, sql } = await ownDatabase(onTestFinished);
  await sql('create table written (n integer)');
  const db = openDatabase(onTestFinished, url);
  const write = () => db.transaction((tx) => tx.run('insert into written values (1)'));
  await admin.query(`alter role ${name} set default_transaction_read_only = on`);
  await expect(write()).rejects.toThrow(/read-only/);
  await admin.query(`alter role ${name} reset default_transaction_read_only`);
  expect(await write()).toBe(1);

  await db.run('set default_transaction_read_only = on');
  await expect(write()).rejects.toThrow(/read-only/);
  expect(await write()).toBe(1);
});

test.concurrent("what a pool's listener set holds for every handler", async ({ onTestFinished }) => {
  const { url, sql } = await ownDatabase(onTestFinished);
  await sql(
    `create function act_as(who text) returns text language sql as $$ select set_config('app.user', who, true) $$`,
  );
  const pool = new pg.Pool({ connectionString: url });
  pool.on('connect', (client) =>
    client.query(`set app.tenant = 'acme'; set app."user" = 'robot'; set time zone 'Asia/Tokyo'`),
  );
  const db = openDatabase(onTestFinished, pool, 1);
  const look = `select current_setting('app.tenant') || ' ' || current_setting('app.user') || ' ' || current_setting('timezone')
    || ' ' || coalesce(current_setting('app.other', true), '') as seen`;
  const changes = [
    [`select act_as('ada')`],
    [`set local app.tenant = 'other'`],
    [`SET SESSION TIME ZONE 'UTC'`],
    [`select set_config($1, $2, false)`, ['app.other', 'x']],
    [`do $$ begin set app.tenant = 'other'; end $$`],
    [`set app."user" = 'bob'`],
    [`/* why */ reset app.tenant`],
  ];
  const seen = [];
  for (const [text, values] of changes) {
    await db.sharedTransaction(async (_, boundary) => {
      const call = (text, values?) => boundary.lend({ key: {}, onLateUse() {} }, (tx) => tx.query(text, values));
      await call(text, values);
      seen.push((await call(look)).rows[0].seen);
      await call(text, values);
    });
    seen.push((await db.rows(look))[0].seen);
  }
  expect(seen).toEqual(seen.map(() => 'acme robot Asia/Tokyo '));
});

test.concurrent("setup does not put its tables first in a role's search_path", async ({ onTestFinished }) => {
  const { name, url, admin, sql } = await ownDatabase(onTestFinished);
  const options = { brokers: servers.brokers, databaseUrl: url, namespace: name, logger: SILENT };
  const refusal = new RegExp(`ALTER ROLE "${name}" SET search_path`);
  await expect(setup({ ...options, ...SMALL })).rejects.toThrow(refusal);
  await expect(setup({ ...options, serviceDatabase: url })).rejects.toThrow(refusal);
  const byAnother = Object.assign(new URL(servers.databaseUrl), { pathname: name }).href;
  await expect(setup({ ...options, ...SMALL, databaseUrl: byAnother })).rejects.toThrow(refusal);
  await expect(sql(await migrationScript(name))).rejects.toThrow(refusal);
  expect(await sql(`select to_regnamespace('${name}') as found`)).toEqual([{ found: null }]);

  await admin.query(`alter role ${name} set search_path = public`);
  await setup({ ...options, ...SMALL });
  const connections = new Connections(options, {});
  onTestFinished(async () => {
    const { admin } = connections.kafka;
    await admin.deleteTopics((await admin.listTopics()).filter((topic) => topic.startsWith(`${name}.`)));
    await connections.close();
  });
  await admin.query(`alter role ${name} reset search_path`);
  const { findings } = await runDoctor(connections);
  expect(findings.filter(({ check }) => check === 'search-path')).toMatchObject([{ status: 'problem', fix: refusal }]);
});

test.concurrent('every table has a key, so a publication of all tables refuses nothing', async ({ onTestFinished }) => {
  const { name, pool } = await ownDatabase(onTestFinished);
  const superuser = Object.assign(new URL(servers.databaseUrl), { pathname: name }).href;
  const [ripen, service] = [uniqueNamespace(), uniqueNamespace()];
  const db = openDatabase(onTestFinished, superuser);
  await db.run(await migrationScript(ripen));
  await setup({ namespace: service, serviceDatabase: superuser, logger: SILENT });
  await db.run('create publication everything for all tables');
  const { rows } = await pool.query(`select oid::regclass::text as table,
      exists (select from pg_index where indrelid = c.oid and indisprimary) as "hasKey"
    from pg_class c where relkind = 'r' and relnamespace in ('${ripen}'::regnamespace, '${service}'::regnamespace)`);
  expect(rows.map((row) => row.table)).toEqual(expect.arrayContaining([`${ripen}.ledger`, `${service}.inbox`]));
  expect(rows.filter((row) => !row.hasKey)).toEqual([]);
  for (const { table } of rows) await db.run(`delete from ${table}`);
});

test.concurrent('the history is what setup stored, whatever a process is told', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, ...SMALL, history: '1h' });
  expect(await setup(t.options)).toMatchObject({ historyMs: 3_600_000 });
  await expect(t.serve({ history: '2h' })).rejects.toThrow('Run `ripen setup --history 2h`');

  await t.serve({ history: '1ms', cleanEvery: '100ms' });
  expect(t.logs.map(({ message }) => message)).toContainEqual(expect.stringContaining('this installation keeps 1h'));
  await t.consumeAll();
  await t.ripen.schedule({ id: 'kept', delay: '1s' });
  await t.settled(1);
  // The janitor deletes what the tiers have passed on in the same call as what is older than the history.
  const startOf = async (topic) => (await t.kafka.admin.offsets([{ topic, partition: 0 }], 'start'))[0].offset;
  await until(async () => expect(await startOf(t.names.final('ordinary'))).toBe(1));
  expect(await startOf(t.names.schedule)).toBe(0);
});
