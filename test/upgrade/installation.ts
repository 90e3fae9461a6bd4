/** One namespace that two releases take turns on, each through its own library and command line. */
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import pg from 'pg';
import { expect, type TestContext, vi } from 'vitest';
import { openJournal, readCommands, readJournals } from '../faults/journal.mjs';
import { servers, uniqueNamespace } from '../support/servers.js';
import { stockKafka } from '../support/stock-client.js';
import type { Release } from './releases.js';

/** The first is paused during the upgrade. Handlers fail only in the second, and it gains a kind with the upgrade. */
export const GROUPS = ['paused', 'live'];
export const [PAUSED, LIVE] = GROUPS;

export const MAX_PENDING = 200;
/** Also the lease, so a snooze that was never stored ends no sooner. */
export const SNOOZE_MS = 6000;

export type Installation = Awaited<ReturnType<typeof openInstallation>>;

export const until = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 90_000, interval: 250 });

const program = (name: string) => fileURLToPath(new URL(`programs/${name}.mjs`, import.meta.url));
const ms = (time: string) => `floor(extract(epoch from ${time}) * 1000)::float8`;

async function deleteTopics(namespace: string): Promise<void> {
  const admin = stockKafka().admin();
  await admin.connect();
  const topics = (await admin.listTopics()).filter((topic) => topic.startsWith(`${namespace}.`));
  await admin.deleteTopics({ topics }).finally(() => admin.disconnect());
}

export async function openInstallation({ onTestFailed, onTestFinished }: TestContext, registryUrl: string) {
  const namespace = uniqueNamespace();
  const effects = `${namespace}_app.effects`;
  const dir = mkdtempSync(join(tmpdir(), 'ripen-upgrade-'));
  const pool = new pg.Pool({ connectionString: servers.databaseUrl, max: 2 });
  const env = {
    ...process.env,
    RIPEN_NAMESPACE: namespace,
    SCHEMA_REGISTRY_URL: registryUrl,
    RIPEN_POOL_SIZE: '4',
    RIPEN_LOG_LEVEL: 'info',
  };
  const started: { title: string; output(): string; kill(): Promise<unknown> }[] = [];
  const crashes: string[] = [];
  const databases: string[] = [];

  onTestFailed(() => {
    for (const { title, output } of started) console.error(`== ${title}\n${output().slice(-3000)}`);
  });
  onTestFinished(async () => {
    await Promise.all(started.map(({ kill }) => kill()));
    await pool.query(`drop schema if exists ${namespace}, ${namespace}_app cascade`);
    for (const name of databases) await pool.query(`drop database ${name} with (force)`);
    await Promise.all([pool.end(), deleteTopics(namespace)]);
    rmSync(dir, { recursive: true });
  });
  await pool.query(`
    create schema ${namespace}_app;
    create table ${effects} (
      release text, group_name text, id text, version int, due_ms bigint, at timestamptz default clock_timestamp())`);

  /** Resolves once the process is serving. One that ends in any way but a clean stop is a crash, unless it is retired. */
  async function start(release: Release, role: string, file: string, args: string[] = [], more = {}) {
    const title = `the ${release.name} ${role}`;
    const plan = JSON.stringify({ ...release, dir, effects, groups: GROUPS, ...more });
    const child = fork(file, args, { env: { ...env, UPGRADE_PLAN: plan }, execArgv: [], silent: true });
    let output = '';
    let isStopping = false;
    let isRetired = false;
    for (const stream of [child.stdout, child.stderr]) stream?.on('data', (text) => (output += text));
    const exited = once(child, 'exit').then(([code, signal]) => {
      if (isRetired) return;
      if (!isStopping || code !== 0) crashes.push(`${title} exited with ${code ?? signal}: ${output.slice(-600)}`);
    });
    const end = (signal: NodeJS.Signals) => {
      isStopping = true;
      child.kill(signal);
      return exited;
    };
    started.push({ title, output: () => output, kill: () => end('SIGKILL') });
    await until(() => expect(crashes.length > 0 || /^serving$|"serving"/m.test(output), title).toBe(true));
    expect(crashes).toEqual([]);
    return { child, exited, stop: () => end('SIGTERM'), retire: () => (isRetired = true) };
  }

  async function producer(release: Release, serviceDatabase?: string) {
    const { child, exited, stop } = await start(release, 'producer', program('producer'), [], { serviceDatabase });
    const waiting = new Map<number, (acked: boolean) => void>();
    child.on('message', ({ no, acked }) => waiting.get(no)?.(acked));
    /** Takes a command of the fault harness. No server fails here, so every one must be acknowledged. */
    async function send(command: object): Promise<void> {
      const no = waiting.size;
      const reply = new Promise((resolve) => waiting.set(no, resolve));
      // A failure to send means that it has exited.
      child.send({ no, command }, () => {});
      if (await Promise.race([reply, exited])) return;
      const why = [...readCommands(dir).flatMap(({ error }) => error ?? []), ...crashes].join('; ');
      throw new Error(`the ${release.name} producer could not send ${JSON.stringify(command)}: ${why}`);
    }
    return { send, stop };
  }

  /** Resolves with the lines of `--json`, and rejects unless the exit code is 0. */
  async function cli(release: Release, command: string) {
    const args = [release.cli, ...command.split(' '), '--json'];
    const { stdout } = await promisify(execFile)(process.execPath, args, { env, maxBuffer: 2 ** 26 });
    return stdout.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
  }

  /** Resolves with the URL of a service's own database. */
  async function addService(release: Release, name: string): Promise<string> {
    const database = `${namespace}_${name}`;
    await pool.query(`create database ${database}`);
    databases.push(database);
    const url = Object.assign(new URL(servers.databaseUrl), { pathname: `/${database}` }).href;
    await cli(release, `setup --service-database-url ${url}`);
    return url;
  }

  /** What the fault harness's checker judges, with the rows from one snapshot. */
  async function evidence() {
    const results = await pool.query(`
      begin isolation level repeatable read;
      select release, group_name as "group", id, version, due_ms::float8 as "dueMs", ${ms('at')} as "atMs" from ${effects};
      select group_name as "group", id, ${ms('due_at')} as "dueMs", ${ms('recorded_at')} as "atMs", outcome, attempts,
        idempotency_key as key from ${namespace}.deliveries;
      commit`);
    const logged = { commands: readCommands(dir), calls: readJournals(dir, 'calls'), crashes, groups: GROUPS };
    return { effects: results[1].rows, ledger: results[2].rows, ...logged };
  }

  return {
    namespace,
    addService,
    cli,
    evidence,
    noteCommand: openJournal(dir, 'commands'),
    count: async (table: string) => (await pool.query(`select from ${namespace}.${table}`)).rows.length,
    producer,
    serve: (release: Release) => start(release, 'serve', release.cli, ['serve']),
    consumer: (release: Release) =>
      start(release, 'consumer', program('consumer'), [], { maxPending: MAX_PENDING, snoozeMs: SNOOZE_MS }),
  };
}
