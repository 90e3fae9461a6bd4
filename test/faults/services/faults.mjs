/** The faults of the services' workload, in the form of those in ../faults.mjs. */
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { behindGate, FAULTS as COMMON, memberFaults, networkFaults, serverFaults } from '../faults.mjs';
import { until } from '../rig/waiting.mjs';
import { SERVICES } from './checker.mjs';
import { LEDGER_GATE } from './databases.mjs';

const exec = promisify(execFile);
const only = (faults, ...names) => Object.fromEntries(names.map((name) => [name, faults[name]]));

function databaseFaults(name) {
  const all = {
    ...serverFaults(name, [name], (cluster) => cluster.databases[name].server),
    ...networkFaults(name, `${name}-commit`),
  };
  return only(all, `kill-${name}`, `freeze-${name}`, `cut-${name}`, `drop-${name}-commit-reply`);
}

/** A transaction that waits at the ledger's gate has had its effects committed in the service's database. */
async function killBetweenCommits(run) {
  // Postgres would go on with the COMMIT of a client that has died.
  const abort = `select pg_terminate_backend(pid, 10000) from pg_locks
    where locktype = 'advisory' and objid = $1 and not granted`;
  const kill = async () => {
    await Promise.all(run.services.map((service) => service.kill()));
    await run.cluster.pool.query(abort, [LEDGER_GATE]);
  };
  await until('a commit to wait at the gate', () => behindGate(run, LEDGER_GATE, kill));
  await Promise.all(run.services.map((service) => service.start()));
}

/** Goes back to a dump that is a few seconds old, rewinds the router and replays, as docs/runbook.md says to. */
async function restorePostgres(run, random) {
  const { cluster, namespace, build, dir } = run;
  const { findPostgres } = await build.load('dev/programs.js');
  const bin = await findPostgres();
  const { databaseUrl } = cluster.postgres;
  const dump = join(dir, 'dump.sql');
  const noteOffsets = (group) => cluster.kafka.rewinder(`${namespace}.${group}`, `${namespace}.schedule`);
  const rewinders = await Promise.all(['router', 'router.front'].map(noteOffsets));
  await exec(join(bin, 'pg_dump'), ['--schema', namespace, '--file', dump, databaseUrl]);
  await sleep(random.between(2000, 4000));

  const members = [...run.serves, ...run.services];
  await Promise.all(members.map((member) => member.kill()));
  const drop = `drop schema ${namespace} cascade`;
  const restore = ['-X', '--single-transaction', '--set', 'ON_ERROR_STOP=1', '--command', drop, '--file', dump];
  await until('the restore', () => exec(join(bin, 'psql'), [...restore, databaseUrl]));
  await Promise.all(rewinders.map((rewind) => rewind()));
  await Promise.all(members.map((member) => member.start()));

  const from = new Date(run.startedMs).toISOString();
  const replay = (group) => [build.cli, 'replay', '--group', group, '--from', from, '--detach', '--execute'];
  const env = { ...process.env, ...run.settings };
  await Promise.all(SERVICES.map((group) => until('a replay', () => exec(process.execPath, replay(group), { env }))));
}

export const FAULTS = {
  ...Object.assign({}, ...SERVICES.map(databaseFaults)),
  ...memberFaults('service'),
  ...only(COMMON, 'kill-postgres', 'drop-commit-reply'),
  // A service refuses to start while a database is away.
  'kill-between-commits': { uses: ['service', 'postgres', ...SERVICES], inject: killBetweenCommits },
  'restore-postgres': { uses: ['service', 'postgres', ...SERVICES], inject: restorePostgres },
};
