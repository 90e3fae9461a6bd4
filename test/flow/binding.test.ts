import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import pg from 'pg';
import { expect, test } from 'vitest';
import { Connections } from '../../src/app/connections.js';
import { runDoctor } from '../../src/app/doctor.js';
import { findPostgres } from '../../src/dev/programs.js';
import { setup } from '../../src/index.js';
import { migrationScript } from '../../src/store/installation/migrate.js';
import { install, until } from '../support/installation.js';
import { servers } from '../support/servers.js';
import { inTransaction, untilMembers } from './support.js';

const SMALL = { partitions: 1, tiers: ['5s'] };
const RELEASED = readFileSync(new URL('../fixtures/formats/0.1/schema.sql', import.meta.url), 'utf8');
const home = new URL(servers.databaseUrl).pathname.slice(1);

/** An installation, and an empty database beside it. */
async function withSecondDatabase(onTestFinished) {
  const t = await install({ finished: onTestFinished, ...SMALL, partitions: 1 });
  const name = `${t.namespace}_second`;
  await t.sql(`create database ${name}`);
  const url = new URL(servers.databaseUrl);
  url.pathname = `/${name}`;
  url.password ||= 'not-to-be-shown';
  const pool = new pg.Pool({ connectionString: url.href }).on('error', () => {});
  onTestFinished(async () => {
    await pool.end();
    await t.sql(`drop database ${name} with (force)`);
  });
  const sql = async (text, values?) => (await pool.query(text.replaceAll('{ns}', t.namespace), values)).rows;
  const hasSchema = async () => (await sql(`select to_regnamespace('{ns}') as found`))[0].found !== null;
  const settings = { databaseUrl: url.href };
  const options = { ...t.options, ...settings };
  async function copy() {
    await sql('drop schema if exists {ns} cascade');
    const script = '"$0/pg_dump" --format custom --schema "$1" "$2" | "$0/pg_restore" --exit-on-error --dbname "$3"';
    await promisify(execFile)('sh', ['-c', script, await findPostgres(), t.namespace, servers.databaseUrl, url.href]);
  }
  const namesBoth = new RegExp(
    `bound to database "${home}" of Postgres at .* this is database "${name}" of Postgres at`,
  );
  return { t, second: { name, url, pool, sql, hasSchema, settings, options, copy, namesBoth } };
}

/** Leaves tables as release 0.1 made them. */
const asReleased = (sql) =>
  sql(`drop schema if exists {ns} cascade; ${RELEASED.replaceAll('"fixture"', '{ns}')};
    insert into {ns}.installation values (true, '{5000}', '{}', 3600000, 3600000, false)`);

test.concurrent('every process refuses a second database, naming both', async ({ onTestFinished }) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  const ripen = await t.client(second.settings);
  const refused = { code: 'invalid-settings', message: expect.stringMatching(second.namesBoth) };
  const expectRefusals = async () => {
    await expect(setup(second.options)).rejects.toMatchObject(refused);
    await expect(t.serve(second.settings)).rejects.toMatchObject(refused);
    await expect(ripen.consume({ group: 'g', handlers: { '*': t.writeEffects('g') } })).rejects.toMatchObject(refused);
    const connections = new Connections(second.options);
    const { findings } = await runDoctor(connections).finally(() => connections.close());
    expect(findings.find(({ check }) => check === 'binding')).toMatchObject({
      status: 'problem',
      message: refused.message,
    });
    const sending = inTransaction(second, 'rollback', (tx) =>
      ripen.schedule({ id: 'lost', delay: '1s' }, { tx }).finally(() => tx.query('rollback')),
    );
    await expect(sending).rejects.toMatchObject({
      code: 'not-set-up',
      message: expect.stringContaining('as serviceDatabase'),
    });
  };
  await expectRefusals();
  expect(await second.hasSchema()).toBe(false);

  await second.sql(await migrationScript(t.namespace));
  await expectRefusals();
  await expect(second.sql(`select {ns}.cancel('x')`)).rejects.toThrow(`not set up in database "${second.name}"`);
  const listing = t.cli(['dead', 'list'], { DATABASE_URL: second.url.href });
  expect(await listing.exited).not.toBe(0);
  expect(listing.stderr).toMatch(second.namesBoth);
  expect(listing.stderr).not.toContain(`:${second.url.password}@`);
});

test.concurrent('a copy of the database is the same one', async ({ onTestFinished }) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  await second.sql(`${await migrationScript(t.namespace)}; truncate {ns}.migrations`);
  for (const table of ['migrations', 'installation', 'watermarks', 'topics']) {
    const [{ rows }] = await t.sql(`select json_agg(r)::text as rows from {ns}.${table} r`);
    await second.sql(`insert into {ns}.${table} select * from json_populate_recordset(null::{ns}.${table}, $1)`, [
      rows,
    ]);
  }
  await (await t.serve(second.settings)).stop();
  expect(await setup(second.options)).not.toHaveProperty('boundTo');
  await (await t.serve()).stop();
});

test.concurrent("an earlier release's topics go to the database that served them", async ({ onTestFinished }) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  await t.kafka.admin.deleteTopics([t.names.binding]);
  await asReleased(t.sql);
  await expect(setup(second.options)).rejects.toThrow(/has never served them.*--rebind/);
  expect(await second.hasSchema()).toBe(false);
  expect(await setup(t.options)).toMatchObject({ boundTo: expect.stringContaining(`database "${home}"`) });
  await asReleased(second.sql);
  await expect(setup(second.options)).rejects.toThrow(second.namesBoth);
});

test.concurrent('used topics are not taken because their binding was emptied', async ({ onTestFinished }) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  const [server] = await Promise.all([t.serve(), t.consumeAll(), t.ripen.schedule({ id: 'a', delay: '0s' })]);
  await t.settled(1);
  await server.stop();
  await t.kafka.admin.deleteRecords([{ topic: t.names.binding, partition: 0, offset: 1 }]);
  await expect(setup(second.options)).rejects.toThrow('has never served them');
  await expect(t.serve()).rejects.toThrow('names no database. Run `ripen setup`');
  expect(await setup(t.options)).toHaveProperty('boundTo');
});

test.concurrent('of two databases that race for a namespace, one wins', async ({ onTestFinished }) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  await t.kafka.admin.deleteTopics((await t.kafka.admin.listTopics()).filter((x) => x.startsWith(`${t.namespace}.`)));
  await t.sql('drop schema {ns} cascade');
  const results = await Promise.allSettled([t.options, second.options].map((each) => setup({ ...each, ...SMALL })));
  expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  const loser = results[0].status === 'rejected' ? t : second;
  await expect(loser.sql(`select {ns}.cancel('x')`)).rejects.toThrow(/not set up|does not exist/);
});

test.concurrent('rebind moves a namespace once serve has stopped, and the old database reads no more', async ({
  onTestFinished,
}) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  const [old, straggler] = await Promise.all([t.serve(), t.consumeAll()]);
  await untilMembers(t, t.names.routerGroup, 1);
  await expect(setup({ ...second.options, rebind: true })).rejects.toThrow('Stop every `ripen serve`');
  await old.stop();
  const moving = t.cli(['setup', '--rebind', '--tiers', '5s'], { DATABASE_URL: second.url.href });
  expect(await moving.exited, moving.stderr).toBe(0);
  expect(moving.stdout).toContain(`Bound the topics to database "${second.name}"`);
  await expect(t.serve()).rejects.toThrow(`bound to database "${second.name}"`);

  const [server, ripen] = await Promise.all([t.serve(second.settings), t.client(second.settings)]);
  const seen = [];
  const handlers = { '*': { transaction: async ({ id }) => void seen.push(id) } };
  await ripen.consume({ group: 'g', handlers });
  await until(() => expect(t.logs.map(({ message }) => message).join('\n')).toMatch(/bound to database/));
  await ripen.schedule({ id: 'moved', delay: '0s' });
  await until(() => expect(seen).toEqual(['moved']));
  await straggler.stop();
  expect(await t.effects()).toEqual([]);
  await Promise.all([server.stop(), ripen.close()]);
});

test.concurrent('a fence waits for open commands, refuses later ones, and passes to one copy', async ({
  onTestFinished,
}) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  await second.copy();
  expect(await t.cli(['fence']).exited).toBe(0);
  const [writing, reading] = await Promise.all([t.pool.connect(), t.pool.connect()]);
  try {
    await reading.query('begin isolation level repeatable read; select');
    await writing.query('begin');
    await t.ripen.schedule({ id: 'open', delay: '1h' }, { tx: writing });
    const fencing = t.cli(['fence', '--execute']);
    const waiting = `select from pg_locks where relation = '{ns}.outbox_commands'::regclass and not granted`;
    await until(async () => expect(await t.sql(waiting)).toHaveLength(1));
    await writing.query('commit');
    expect(await fencing.exited, fencing.stderr).toBe(0);
    // Its snapshot is older than the fence.
    await expect(t.ripen.cancel('open', { tx: reading })).rejects.toMatchObject({
      code: 'invalid-settings',
      message: expect.stringContaining('is fenced'),
    });
  } finally {
    for (const client of [writing, reading]) client.release(true);
  }
  await expect(t.serve()).rejects.toThrow('is fenced');
  await expect(setup(second.options)).rejects.toThrow('was copied before');

  await second.copy();
  await setup(second.options);
  await second.sql(`select {ns}.cancel('x')`);
  expect(await second.sql('select from {ns}.outbox_commands')).toHaveLength(2);
  expect(await t.cli(['fence', '--execute']).exited).toBe(0);
  await expect(setup(t.options)).rejects.toThrow(`moved to database "${second.name}"`);
  await expect(t.sql(`select {ns}.cancel('x')`)).rejects.toThrow('is fenced');
});

test.concurrent('setup on the fenced database calls the move off', async ({ onTestFinished }) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  expect(await t.cli(['fence', '--execute']).exited).toBe(0);
  await second.copy();
  await setup(t.options);
  await t.sql(`select {ns}.cancel('x')`);
  await expect(setup(second.options)).rejects.toThrow(`moved to database "${home}"`);
});

test.concurrent('a running client refuses tx once the topics have another database', async ({ onTestFinished }) => {
  const { t, second } = await withSecondDatabase(onTestFinished);
  const send = () =>
    inTransaction(t, 'rollback', (tx) => t.ripen.cancel('x', { tx }).finally(() => tx.query('rollback')));
  await Promise.all([send(), t.ripen.cancel('x')]);
  await setup({ ...second.options, ...SMALL, rebind: true });
  await until(() => expect(send()).rejects.toThrow(`bound to database "${second.name}"`));
  await setup({ ...t.options, rebind: true });
  await until(send);
});
