/** The faults of the services' workload, in the form of those in ../faults.mjs. */
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { behindGate, FAULTS as COMMON, memberFaults, networkFaults, serverFaults } from '../faults.mjs';
import { RECOVERIES } from '../recoveries.mjs';
import { until } from '../rig/waiting.mjs';
import { SERVICES } from './checker.mjs';
import { LEDGER_GATE } from './databases.mjs';

const exec = promisify(execFile);
const only = (faults, ...names) => Object.fromEntries(names.map((name) => [name, faults[name]]));

function databaseFaults(name) {
  const all = {
    ...serverFaults(name, [name], (cluster) => cluster.databases[name]),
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

/** The service's standby is promoted a few seconds behind, and an operator recovers its lost effects. */
const promoteStandbyOf = (service) => ({
  uses: ['service', 'postgres', ...SERVICES],
  async inject({ cluster, build, settings, noteGap }, random) {
    const gap = await cluster.databases[service].failOver(() => sleep(random.between(2000, 4000)));
    noteGap({ service, ...gap });
    const ripen = (...args) => exec(process.execPath, [build.cli, ...args], { env: { ...process.env, ...settings } });
    const isRaised = ({ raisedMs }) => raisedMs >= gap.toMs;
    const isNoticed = async () => JSON.parse((await ripen('lag', '--json')).stdout).alarms.some(isRaised);
    await until(`an alarm about ${service}`, isNoticed, 30_000);
    await until('the recovery', () => ripen('recover', '--execute'), 30_000);
  },
});

export const FAULTS = {
  ...Object.assign({}, ...SERVICES.map(databaseFaults)),
  ...memberFaults('service'),
  ...only(COMMON, 'kill-postgres', 'drop-commit-reply'),
  // A service refuses to start while a database is away.
  'kill-between-commits': { uses: ['service', 'postgres', ...SERVICES], inject: killBetweenCommits },
  ...only(RECOVERIES, 'promote-standby'),
  'promote-standby-of-orders': promoteStandbyOf('orders'),
};
