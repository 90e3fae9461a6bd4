// Runs the commands of docs/recovery.md as they are written, one section after another, on one installation.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { findPostgres } from '../../src/dev/programs.js';
import { scratchFolder } from '../files/support.js';
import { install, until } from '../support/installation.js';
import { servers, uniqueNamespace } from '../support/servers.js';

const page = readFileSync('docs/recovery.md', 'utf8');
const commandsOf = (heading) => /```sh\n(.*?)```/s.exec(page.slice(page.indexOf(`## ${heading}\n`)))[1];

async function emptyDatabase() {
  const name = uniqueNamespace();
  const admin = new pg.Pool({ connectionString: servers.databaseUrl, max: 1 });
  await admin.query(`create database ${name}`);
  onTestFinished(() => admin.query(`drop database ${name} with (force)`).finally(() => admin.end()));
  return Object.assign(new URL(servers.databaseUrl), { pathname: name }).href;
}

test('a backup, a restore and both moves keep what waits and what was cancelled', async () => {
  const [first, restored, moved] = await Promise.all([emptyDatabase(), emptyDatabase(), emptyDatabase()]);
  const t = await install({ partitions: 1, tiers: ['5s', '1h'], horizon: '2h', settings: { databaseUrl: first } });
  const [cwd, PATH] = [scratchFolder(), `${await findPostgres()}:${process.env.PATH}`];
  function run(heading, env) {
    const ripen = `ripen() { "${process.execPath}" "${resolve('dist/cli/main.js')}" "$@"; }`;
    const commands = commandsOf(heading)
      .replace('--schema ripen', `--schema ${t.namespace}`)
      .replace('--partitions 6', '--partitions 1');
    return promisify(execFile)('bash', ['-euo', 'pipefail', '-c', `${ripen}\n${commands}`], {
      cwd,
      env: { ...t.env, PATH, ...env },
    });
  }
  /** Runs `serve` on a database until it knows the reminders to be in these states. */
  async function expectStates(databaseUrl, states) {
    const [server, client] = await Promise.all([t.serve({ databaseUrl }), t.client({ databaseUrl })]);
    for (const [id, state] of Object.entries(states)) {
      await until(async () => expect(await client.get(id), id).toMatchObject({ state }));
    }
    await Promise.all([server.stop(), client.close()]);
  }

  await t.ripen.schedule({ id: 'before', delay: '90m' });
  await expectStates(first, { before: 'waiting' });
  await run('Backing up', {});
  await t.ripen.scheduleMany([
    { id: 'near', delay: '90m' },
    { id: 'far', delay: '30d' },
  ]);
  await t.ripen.cancel('before');
  const states = { before: 'cancelled', near: 'waiting', far: 'waiting' };
  await expectStates(first, states);

  await run('Restoring Postgres', { DATABASE_URL: restored });
  await expectStates(restored, states);

  const old = new pg.Client(restored);
  await old.connect();
  await old.query(`select ${t.namespace}.schedule('in the outbox', delay => '90m')`);
  await run('Moving to another database', { DATABASE_URL: restored, NEW_DATABASE_URL: moved });
  await expect(old.query(`select ${t.namespace}.cancel('near')`).finally(() => old.end())).rejects.toThrow('is fenced');
  await expectStates(moved, { ...states, 'in the outbox': 'waiting' });

  // A cluster without the topics stands for the new one. test/flow/new-kafka.test.ts moves between two real clusters.
  const { admin } = t.kafka;
  const topics = async () => (await admin.listTopics()).filter((topic) => topic.startsWith(`${t.namespace}.`));
  await admin.deleteTopics(await topics());
  await until(async () => expect(await topics()).toEqual([]));
  const { stdout } = await run('Moving to another Kafka', {
    DATABASE_URL: moved,
    NEW_KAFKA_BROKERS: t.env.KAFKA_BROKERS,
  });
  expect(stdout).toContain('Kafka has lost');
  await expectStates(moved, states);
});
