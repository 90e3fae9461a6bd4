// Several namespaces in one `serve`: what idle ones cost, and what one team's trouble costs another.
import { setTimeout as sleep } from 'node:timers/promises';
import { burst, warmUp } from '../harness/burst.js';
import { beside } from '../harness/steady.js';
import { Trial } from '../harness/trial.js';
import { idlePercent, residentMb } from '../harness/usage.js';
import { startRipen } from '../systems/ripen.js';

const IDLE_TEAMS = 20;

export async function idleTeams(trial) {
  const ripen = await startRipen(trial, { serveArgs: null, groups: [], size: { small: true } });
  const others = Array.from({ length: IDLE_TEAMS - 1 }, (_, index) => `${trial.name}_${index}`);
  const namespaces = ['--namespaces', [trial.name, ...others].join()];
  const { admin } = ripen;
  trial.defer(async () =>
    admin.deleteTopics((await admin.listTopics()).filter((topic) => others.includes(topic.split('.')[0]))),
  );
  await ripen.cli(['setup', '--small', ...namespaces]).succeeded();
  ripen.startServe([...namespaces, '--port', '0']);
  const { serve } = ripen;
  const served = async () => {
    const counts = await Promise.all([trial.name, ...others].map((name) => trial.count(`${name}.processes`)));
    return counts.filter(Boolean).length;
  };
  await trial.countDown('starting', async () => IDLE_TEAMS - (await served()), 500);
  return {
    count: IDLE_TEAMS,
    idlePercent: await idlePercent(trial, serve),
    serveMb: residentMb(serve.pid),
    connections: await trial.count(
      `pg_stat_activity where datname = current_database() and application_name = 'ripen'`,
    ),
  };
}

/** Two teams, each with a database and a consumer of its own, under one `serve`. */
async function twoTeams(trial) {
  const theirs = new Trial(trial.context, trial.scenario, trial.system);
  trial.defer(() => theirs.close());
  const [ripen, neighbour] = await Promise.all([trial, theirs].map((each) => startRipen(each, { serveArgs: null })));
  ripen.env[`RIPEN_${theirs.name.toUpperCase()}_DATABASE_URL`] = theirs.databaseUrl;
  ripen.startServe(['--namespaces', `${trial.name},${theirs.name}`]);
  neighbour.serve = ripen.serve;
  await warmUp(trial, ripen, trial.scaled(2000));
  return { ripen, theirs, neighbour };
}

export async function besideDrain(trial) {
  const { ripen, theirs, neighbour } = await twoTeams(trial);
  return beside(trial, ripen, async () => {
    const { count, drainPerS } = await burst(theirs, neighbour, trial.scaled(1_000_000));
    return { count, drainPerS };
  });
}

export async function besideOutage(trial) {
  const { ripen, theirs, neighbour } = await twoTeams(trial);
  const { admin } = trial.context;
  await warmUp(theirs, neighbour, 10);
  return beside(trial, ripen, async () => {
    await admin.query(`alter database ${theirs.name} allow_connections false`);
    await admin.query('select pg_terminate_backend(pid) from pg_stat_activity where datname = $1', [theirs.name]);
    await sleep(trial.scaled(15_000, 2000));
    return {};
  });
}
