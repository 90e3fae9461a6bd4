import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import pg from 'pg';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { startStack } from '../../src/dev/stack.js';
import { stockKafka } from '../support/stock-client.js';

let home: string;
let scratch: string;

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), 'ripen-launcher-'));
  scratch = join(home, 'tmp');
  mkdirSync(scratch);
  // Under root, Postgres runs as another user.
  for (const dir of [home, scratch]) chmodSync(dir, 0o755);
  vi.stubEnv('TMPDIR', scratch);
});

afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

/** Every server and watchdog has its folder on its command line. */
function leftovers() {
  const processes = execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' }).split('\n');
  return [...processes.filter((line) => line.includes(scratch)), ...readdirSync(scratch)];
}

async function stackInChild(registry: boolean) {
  const program = `
    const { startStack } = await import(${JSON.stringify(new URL('../../dist/dev/stack.js', import.meta.url))});
    console.log(JSON.stringify(await startStack({ registry: ${registry} })));`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', program], { stdio: ['ignore', 'pipe', 2] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), once(child, 'exit')]);
  return { child, stack: JSON.parse(line) };
}

async function query(connectionString: string, sql: string) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

function fakeProgram(path: string, script: string) {
  mkdirSync(join(path, '..'), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}

test('all three servers answer, and kill -9 of their parent leaves nothing', async () => {
  for (const name of ['KAFKA_BROKERS', 'DATABASE_URL']) vi.stubEnv(name, undefined);
  const { child, stack } = await stackInChild(true);

  const admin = stockKafka({ brokers: stack.brokers }).admin();
  await admin.connect();
  const { brokers } = await admin.describeCluster().finally(() => admin.disconnect());
  expect(brokers.map(({ host, port }) => `${host}:${port}`)).toEqual(stack.brokers);
  const settings = ['listen_addresses', 'fsync', 'synchronous_commit'].map((name) => `current_setting('${name}')`);
  expect(await query(stack.databaseUrl, `select array[${settings}] as s`)).toEqual([{ s: ['127.0.0.1', 'on', 'on'] }]);
  expect(await (await fetch(`${stack.registryUrl}/subjects`)).json()).toEqual([]);

  expect(leftovers().filter((line) => /kafka\.Kafka|postgres -D|runner\.jar/.test(line))).toHaveLength(3);
  child.kill('SIGKILL');
  await expect.poll(leftovers).toEqual([]);
});

test.each(['SIGINT', 'SIGTERM'] as const)('%s to the parent leaves nothing', async (signal) => {
  vi.stubEnv('DATABASE_URL', undefined);
  const { child } = await stackInChild(false);
  expect(leftovers()).not.toEqual([]);
  child.kill(signal);
  await expect.poll(leftovers).toEqual([]);
});

test('servers named in the environment are used, and their addresses are not shown', async () => {
  vi.stubEnv('KAFKA_BROKERS', '127.0.0.1:1, 127.0.0.1:2');
  vi.stubEnv('DATABASE_URL', 'postgres://me:secret@127.0.0.1:3/db');
  const lines: string[] = [];
  const stack = await startStack({ registry: false, progress: (line) => lines.push(line) });
  expect(stack).toMatchObject({ brokers: ['127.0.0.1:1', '127.0.0.1:2'], databaseUrl: process.env.DATABASE_URL });
  expect(lines).toEqual(['Kafka: using KAFKA_BROKERS', 'Postgres: using DATABASE_URL']);
  expect(leftovers()).toEqual([]);
});

test('a data folder outlasts the stack', async () => {
  vi.stubEnv('DATABASE_URL', undefined);
  const first = await startStack({ registry: false, dataDir: join(home, 'kept') });
  await query(first.databaseUrl, 'create table kept as select 7 as n').finally(first.stop);
  const second = await startStack({ registry: false, dataDir: join(home, 'kept') });
  expect(await query(second.databaseUrl, 'table kept').finally(second.stop)).toEqual([{ n: 7 }]);
});

test('when one server fails, the error has its last words and the others are stopped', async () => {
  for (const name of ['KAFKA_BROKERS', 'DATABASE_URL']) vi.stubEnv(name, undefined);
  const go = join(home, 'go');
  vi.stubEnv('JAVA_HOME', home);
  fakeProgram(
    join(home, 'bin', 'java'),
    `case "$*" in
       -version) echo 'openjdk version "21.0.1"' ;;
       *kafka.Kafka*) until [ -e '${go}' ]; do sleep 0.1; done; echo 'no space left'; exit 1 ;;
     esac`,
  );
  const progress = (line: string) => line.startsWith('Postgres: ready') && writeFileSync(go, '');
  await expect(startStack({ registry: false, progress })).rejects.toMatchObject({
    code: 'kafka-unavailable',
    message: 'Kafka exited while starting.\n  no space left',
  });
  expect(leftovers()).toEqual([]);
});

test('an abort while starting leaves nothing', async () => {
  for (const name of ['KAFKA_BROKERS', 'DATABASE_URL']) vi.stubEnv(name, undefined);
  const control = new AbortController();
  const outcome = startStack({ registry: false, signal: control.signal }).catch((error) => error);
  await expect.poll(leftovers).not.toEqual([]);
  control.abort('enough');
  expect(await outcome).toBe('enough');
  expect(leftovers()).toEqual([]);
});
