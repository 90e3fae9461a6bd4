// Runs one of the adapters in ../peers.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { freePort } from '../../dist/dev/ports.js';
import { findProgram } from '../../dist/dev/programs.js';
import { Workspace } from '../../dist/dev/workspace.js';
import { LIVE, take, WITH_EFFECTS } from '../harness/jobs.js';
import { MAIN_GROUP, requireNone } from '../harness/trial.js';

const FOLDER = new URL('../peers/', import.meta.url);
const manifest = (path) => JSON.parse(readFileSync(new URL(`${path}package.json`, FOLDER), 'utf8'));

/** Why a peer cannot run here, if it cannot. */
export function obstacleTo(peer) {
  if (Number.parseInt(process.versions.node, 10) < 22) return `it needs Node 22 or later, not ${process.version}`;
  if (peer === 'bullmq' && !findProgram('redis-server')) return 'redis-server is not installed';
  return undefined;
}

/** What follows a plus sign names a way to use the package. */
export const peerVersion = (name) => manifest(`node_modules/${name.split('+')[0]}/`).version;

export function installPeers() {
  const isThere = ([name, version]) =>
    existsSync(new URL(`node_modules/${name}/package.json`, FOLDER)) && peerVersion(name) === version;
  if (Object.entries(manifest('').dependencies).every(isThere)) return;
  console.error('Installing the peers in bench/peers');
  execFileSync('npm', ['install', '--no-package-lock', '--no-audit', '--no-fund'], { cwd: FOLDER, stdio: [0, 2, 2] });
}

async function startRedis(trial, extraArgs) {
  const workspace = new Workspace({ title: 'Redis', errorCode: 'closed' });
  trial.defer(() => workspace.close());
  const port = await freePort();
  const durability = ['--appendonly', 'yes', '--appendfsync', 'everysec', '--save', ''];
  const redis = workspace.spawn('redis-server', ['--bind', '127.0.0.1', '--port', port, ...durability, ...extraArgs]);
  await trial.countDown('Redis', () => {
    if (!redis.isAlive()) throw workspace.failure('did not start', redis);
    return redis.output().includes('Ready to accept') ? 0 : 1;
  });
  return { pid: redis.pid, url: `redis://127.0.0.1:${port}` };
}

/** `tuning` names one of the adapter's sets of settings. */
export async function startPeer(trial, { handler = 'effect', tuning = 'forDrain', hotRows, threeStatements } = {}) {
  const adapter = await import(`../peers/${trial.system}.js`);
  const config = adapter[tuning];
  await trial.createDatabase([MAIN_GROUP]);
  const redis = config.redisArgs && (await startRedis(trial, config.redisArgs));
  const queue = await adapter.producer({
    databaseUrl: trial.databaseUrl,
    redisUrl: redis?.url,
    config,
    count: (from) => trial.count(from),
    onError: (error) => console.error(`${trial.system}: ${error.message}`),
  });
  trial.defer(() => queue.close());
  const settings = { config, handler, hotRows, threeStatements, livePrefix: LIVE, redisUrl: redis?.url };
  for (let started = 0; started < config.processes; started++) await trial.startWorker(settings);
  const acknowledged = () => trial.countDown('acknowledging', queue.unacknowledged, redis ? 25 : 100);

  return {
    groups: [MAIN_GROUP],
    add: queue.add,
    addOne: queue.addOne,
    cancel: queue.cancel,
    oldestDue: queue.oldestDue,
    emptied: acknowledged,
    profiled: (work) => work(),
    pids: () => (redis ? { redis: [redis.pid] } : {}),
    scheduleAll: (jobs) =>
      Promise.all(
        Array.from({ length: config.addParallel }, async () => {
          const next = () => take(jobs, config.addBatch);
          for (let batch = next(); batch.length > 0; batch = next()) await queue.add(batch);
        }),
      ),
    settleMs: (count) => (redis ? 1000 : 1500 + count / 250),
    // Autovacuum would have seen jobs that had really waited, so the planner gets its statistics.
    settle: () => (redis ? undefined : trial.sql('vacuum analyze')),
    async bytes() {
      if (redis) return { memory: await queue.bytes() };
      await trial.sql('vacuum analyze');
      return { postgres: await trial.databaseBytes() };
    },
    async stored(count) {
      requireNone({ 'not stored': count - (await queue.unacknowledged()) });
    },

    /** When the last effect was committed or, with no effect, the last job acknowledged. */
    async finishedAt({ lastEffectAt }) {
      if (WITH_EFFECTS.includes(handler)) return lastEffectAt;
      await acknowledged();
      return Date.now();
    },
    async check(count) {
      await acknowledged();
      const { handled } = await trial.stats();
      const effects = WITH_EFFECTS.includes(handler) ? await trial.effects() : count;
      requireNone({ lost: count - effects, repeated: handled - count });
    },
  };
}
