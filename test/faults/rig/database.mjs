/**
 * A Postgres server behind a proxy, which a copy that is behind can replace. Ripen reaches it at `url`, which stays the
 * same, and the harness through `pool`.
 */
import { execFile } from 'node:child_process';
import { chownSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { LOOPBACK, startProxy, watchPostgres } from './proxy.mjs';
import { until } from './waiting.mjs';

const exec = promisify(execFile);
const at = (port) => ({ host: LOOPBACK, port, user: 'postgres', database: 'postgres' });

async function ask({ port }, text) {
  const client = new pg.Client(at(port)).on('error', () => {});
  await client.connect();
  const { rows } = await client.query({ text, rowMode: 'array' }).finally(() => client.end());
  return rows[0][0];
}

export async function startDatabase(build, settings, env) {
  const { freePort } = await build.load('dev/ports.js');
  const { startPostgres } = await build.load('dev/postgres.js');
  const { findPostgres } = await build.load('dev/programs.js');
  // A recovery reads the log that the lost server has kept.
  const start = (configure) => startPostgres({ settings: { ...settings, wal_keep_size: '512MB' }, env, configure });
  let server = await start();
  let earlierLogs = '';
  const port = await freePort();
  const proxy = await startProxy(port, server.port, watchPostgres);
  const pool = new pg.Pool({ ...at(server.port), connectionTimeoutMillis: 10_000 });
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));

  /** Starts a server on a base backup. `configuration` is awaited between the backup and the start. */
  const startCopy = (signalFile, configuration) =>
    start(async (data, owner) => {
      rmSync(data, { recursive: true });
      const from = ['--dbname', server.databaseUrl, '--checkpoint=fast', '--no-sync'];
      await exec(join(await findPostgres(), 'pg_basebackup'), [...from, '--pgdata', data], { ...owner, cwd: '/' });
      writeFileSync(join(data, 'postgresql.auto.conf'), await configuration());
      writeFileSync(join(data, signalFile), '');
      if (owner) chownSync(join(data, signalFile), owner.uid, owner.gid);
    });

  async function switchTo(copy) {
    await until('the end of recovery', async () => !(await ask(copy, 'select pg_is_in_recovery()')));
    earlierLogs += readFileSync(server.logFile, 'utf8');
    await server.stop();
    server = copy;
    proxy.targetPort = pool.options.port = copy.port;
  }

  const delegated = ['kill', 'restart', 'freeze', 'thaw'].map((name) => [name, () => server[name]()]);
  return {
    ...Object.fromEntries(delegated),
    proxy,
    pool,
    url: `postgres://postgres@${LOOPBACK}:${port}/postgres`,
    keepLog: (file) => writeFileSync(file, earlierLogs + readFileSync(server.logFile, 'utf8')),

    /**
     * Starts an asynchronous standby, cuts it off for as long as `behind` takes, and promotes it. Resolves with the gap
     * in which commits may have been lost: `{ fromMs, toMs }`.
     */
    async failOver(behind) {
      const wirePort = await freePort();
      const wire = await startProxy(wirePort, server.port, watchPostgres);
      const source = `host=${LOOPBACK} port=${wirePort} user=postgres`;
      const standby = await startCopy('standby.signal', () => `primary_conninfo = '${source}'\n`);
      const fromMs = Date.now();
      const written = await ask(server, 'select pg_current_wal_flush_lsn()');
      await until('the standby', () => ask(standby, `select pg_last_wal_replay_lsn() >= '${written}'`));
      wire.close();
      await behind();
      await server.kill();
      const toMs = Date.now();
      await ask(standby, 'select pg_promote(false)');
      await switchTo(standby);
      return { fromMs, toMs };
    },

    /** Takes a backup, and recovers from it to the moment at which `during` calls its argument. Resolves with the gap. */
    async recoverToPoint(during) {
      const gap = {};
      const point = `point ${Date.now()}`;
      const copy = await startCopy('recovery.signal', async () => {
        await during(() => {
          gap.fromMs = Date.now();
          return ask(server, `select pg_create_restore_point('${point}')`);
        });
        await ask(server, 'select pg_switch_wal()');
        await server.kill();
        gap.toMs = Date.now();
        const restore = `restore_command = 'cp "${join(server.dir, 'data/pg_wal')}/%f" "%p"'`;
        return `${restore}\nrecovery_target_name = '${point}'\nrecovery_target_action = promote\n`;
      });
      await switchTo(copy);
      return gap;
    },

    async stop() {
      proxy.close();
      await pool.end();
      await server.stop();
    },
  };
}
