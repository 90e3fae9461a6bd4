import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { expect, onTestFinished, vi } from 'vitest';
import { Connections } from '../../src/app/connections.js';
import { connect, serve, setup } from '../../src/index.js';
import { servers, uniqueNamespace } from './servers.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Repeats `check` until it stops throwing. Unlike `expect.poll`, it is safe in concurrent tests. */
export const until = (check, timeout = 90_000) => vi.waitFor(check, { timeout, interval: 100 });

export interface Child {
  process: ChildProcess;
  stdout: string;
  stderr: string;
  /** The exit code, or the name of the signal that ended it. */
  exited: Promise<number | string>;
}

/**
 * A namespace of its own on the real servers, set up with a short ladder and removed when the test ends.
 * A concurrent test passes its own context's `onTestFinished` as `finished`.
 */
export async function install({ finished = onTestFinished, settings = {}, ...setupOptions } = {}) {
  const namespace = uniqueNamespace();
  const logs: { level: string; message: string; fields: object }[] = [];
  const at = (level) => (fields, message) => {
    logs.push({ level, message, fields });
    if (process.env.RIPEN_TEST_LOGS) console.error(namespace, level, message, fields);
  };
  const logger = { debug() {}, info: at('info'), warn: at('warn'), error: at('error') };
  const { brokers } = servers;
  const { databaseUrl = servers.databaseUrl } = settings;
  const options = { brokers, databaseUrl, namespace, logger, poolSize: 6, ...settings };
  const env = {
    ...process.env,
    KAFKA_BROKERS: brokers.join(','),
    DATABASE_URL: databaseUrl,
    RIPEN_NAMESPACE: namespace,
    SCHEMA_REGISTRY_URL: settings.schemaRegistryUrl ?? '',
  };
  const connections = new Connections(options);
  const pool = new pg.Pool({ connectionString: databaseUrl, max: 4 }).on('error', () => {});
  const cleanups: (() => unknown)[] = [];

  /** `{ns}` stands for the namespace's schema. */
  const sql = async (text, values?) => (await pool.query(text.replaceAll('{ns}', namespace), values)).rows;

  finished(async () => {
    await Promise.all(cleanups.map((cleanup) => cleanup()));
    const { admin } = connections.kafka;
    await admin.deleteTopics((await admin.listTopics()).filter((topic) => topic.startsWith(`${namespace}.`)));
    await sql('drop schema if exists {ns} cascade');
    await Promise.all([connections.close(), pool.end()]);
  });

  await setup({ ...options, partitions: 2, tiers: ['5s', '10s'], horizon: '1h', ...setupOptions });
  await sql('create table {ns}.effects (group_name text, id text, at timestamptz default clock_timestamp())');

  async function client(extra = {}) {
    const ripen = await connect({ ...options, ...extra });
    cleanups.push(() => ripen.close());
    return ripen;
  }

  /** Runs a Node program with this namespace's settings. It is killed when the test ends. */
  function node(args: string[], extraEnv = {}): Child {
    const started = spawn(process.execPath, args, { env: { ...env, ...extraEnv } });
    const exited = once(started, 'close').then(([code, signal]) => code ?? signal);
    const child = { process: started, stdout: '', stderr: '', exited };
    started.stdout.setEncoding('utf8').on('data', (text) => (child.stdout += text));
    started.stderr.setEncoding('utf8').on('data', (text) => (child.stderr += text));
    cleanups.push(() => {
      started.kill('SIGKILL');
      return exited;
    });
    return child;
  }

  const ripen = await client();
  const deliveries = (group?) =>
    sql('select * from {ns}.deliveries where coalesce(group_name = $1, true) order by id, due_at', [group]);

  /** A handler that writes one row of `effects` per reminder, in the ledger's transaction. */
  const writeEffects = (group) => ({
    transactionBatch: (reminders, { tx }) =>
      tx.query(`insert into ${namespace}.effects select $1, unnest($2::text[])`, [
        group,
        reminders.map(({ id }) => id),
      ]),
  });

  return {
    namespace,
    options,
    env,
    logs,
    pool,
    sql,
    ripen,
    client,
    node,
    deliveries,
    writeEffects,
    connections,
    names: connections.names,
    kafka: connections.kafka,
    /** Runs the built command line. */
    cli: (args: string[], extraEnv = {}) => node([CLI, ...args], extraEnv),
    async serve(extra = {}) {
      const server = await serve({ ...options, ...extra });
      cleanups.push(() => server.stop());
      return server;
    },
    /** A group that writes an effect for every kind. */
    consumeAll: (group = 'g') => ripen.consume({ group, handlers: { '*': writeEffects(group) } }),
    /** The ids in `effects`, sorted, with any repeats. */
    effects: async (group = 'g') =>
      (await sql('select id from {ns}.effects where group_name = $1', [group])).map(({ id }) => id).sort(),
    /** Waits for this many final outcomes, checks that none was early, and returns the group's ledger. */
    async settled(count, group = 'g') {
      const text = `select count(*)::int from {ns}.deliveries where group_name = $1 and outcome <> 'pending'`;
      await until(async () => expect((await sql(text, [group]))[0].count).toBeGreaterThanOrEqual(count));
      const rows = await deliveries(group);
      expect(rows.filter((row) => row.recorded_at < row.due_at)).toEqual([]);
      return rows;
    },
  };
}
