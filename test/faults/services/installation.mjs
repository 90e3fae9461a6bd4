/** A fresh namespace with `serve` and two services, each with a Postgres server of its own. */
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { openJournal, readJournals } from '../journal.mjs';
import { auditOf } from '../rig/audit.mjs';
import { Member } from '../rig/member.mjs';
import { until } from '../rig/waiting.mjs';
import { check, SERVICES } from './checker.mjs';
import { gateLedger, startServiceDatabase } from './databases.mjs';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
// For each service. A reminder here costs two groups a transaction in each of two databases.
const SHARE_OF_RATE = 1 / 20;

/** Takes and returns what ../rig/installation.mjs does. */
export async function install({ cluster, build, namespace, dir, plan }) {
  mkdirSync(dir, { recursive: true });
  const { Workspace } = await build.load('dev/workspace.js');
  const library = await import(build.library);
  // A soak must see the inbox pruned. A restore must lie within the history.
  const history = plan.steady ? '12s' : '1d';
  const options = { ...cluster.settings, namespace, history, logLevel: 'silent', sendTimeout: '8s' };
  const settings = {
    KAFKA_BROKERS: options.brokers.join(','),
    DATABASE_URL: options.databaseUrl,
    SCHEMA_REGISTRY_URL: options.schemaRegistryUrl,
    RIPEN_NAMESPACE: namespace,
    RIPEN_HISTORY: history,
    RIPEN_CLEAN_EVERY: '1500ms',
    RIPEN_SESSION_TIMEOUT: '3s',
    RIPEN_LOG_LEVEL: 'info',
  };
  const [all] = await Promise.all([
    Promise.all(SERVICES.map((service) => startServiceDatabase(build, service))),
    until('setup', () => library.setup({ ...options, partitions: 2, tiers: ['5s'], horizon: '12s' })),
  ]);
  const databases = Object.fromEntries(SERVICES.map((service, index) => [service, all[index]]));
  for (const [serviceName, { url }] of Object.entries(databases)) {
    await library.setup({ ...options, serviceDatabase: url, serviceName });
  }
  await gateLedger(cluster.pool, namespace);
  const ripen = await library.connect(options);
  const crashes = [];
  const probes = [];

  function member(name, args, own) {
    const shared = { ...plan, rate: plan.rate * SHARE_OF_RATE, library: build.library, dir };
    const env = { ...settings, FAULTS_PLAN: JSON.stringify({ ...shared, ...own }) };
    const vitals = plan.sampleEveryMs ? ['--expose-gc', '--import', path('../programs/vitals.mjs')] : [];
    const workspace = new Workspace({ title: name, errorCode: 'closed', dir: join(dir, name) });
    return new Member({ name, workspace, args: [...vitals, ...args], env, onCrash: (line) => crashes.push(line) });
  }
  const serves = [member('serve', [build.cli, 'serve'])];
  const services = SERVICES.map((service) =>
    member(`${service}-service`, [path('program.mjs')], { service, url: databases[service].url }),
  );
  const members = [...serves, ...services];

  /** Resolves with whether reminders that are due at once took effect in both databases in time. */
  async function probe(patienceMs) {
    const dueMs = Date.now();
    const ids = Array.from({ length: 8 }, (_, index) => `probe-${probes.length + index}`);
    probes.push(...ids.map((id) => ({ id, kind: 'batch', dueMs })));
    await until('Kafka', () => ripen.scheduleMany(ids.map((id) => ({ id, kind: 'batch', dueAt: new Date(dueMs) }))));
    const arrived = async () => (await Promise.all(all.map((each) => each.hasEffects(ids)))).every(Boolean);
    return until('a probe', arrived, patienceMs).catch(() => false);
  }

  /** Each record is read before those that must precede it, so that a run which is still moving shows no phantom. */
  async function judge() {
    const fromAll = async (table) => (await Promise.all(all.map((each) => each[table]()))).flat();
    const fromRipen = async (text) => (await cluster.pool.query(text)).rows;
    const ledger = await fromRipen(`select group_name as "group", id, outcome from ${namespace}.deliveries`);
    const dead = await fromRipen(`select id, reason, error from ${namespace}.dead_letters`);
    const effects = await fromAll('effects');
    const sent = [...probes, ...(await fromAll('sent'))];
    const cancels = new Map([...(await fromAll('cancels')), ...readJournals(dir, 'cancels')].map((c) => [c.id, c]));
    const evidence = {
      sent,
      effects,
      dead,
      crashes,
      cancels: [...cancels.values()],
      ...Object.fromEntries(['faults', 'gaps', 'tried'].map((name) => [name, readJournals(dir, name)])),
    };
    return check({ ...evidence, ledger: plan.steady ? undefined : ledger });
  }

  const proxies = Object.fromEntries(SERVICES.map((service) => [service, [databases[service].proxy]]));
  return {
    cluster: { ...cluster, databases, proxies: { ...cluster.proxies, ...proxies } },
    namespace,
    settings,
    serves,
    services,
    probe,
    noteFault: openJournal(dir, 'faults'),
    noteGap: openJournal(dir, 'gaps'),
    audit: {
      prunedCount: async () => 0,
      async tables() {
        const tables = await auditOf(cluster.pool, namespace).tables();
        for (const [service, { pool }] of Object.entries(databases)) {
          const own = await auditOf(pool, namespace).tables();
          tables.push(...own.map((table) => ({ ...table, name: `${table.name} of ${service}` })));
        }
        return tables;
      },
    },

    async start() {
      await Promise.all(members.map((each) => each.start()));
      if (!(await probe(120_000))) throw new Error('nothing was delivered, even before any fault');
    },

    /** Stops the load and judges. While something is missing, it waits until nothing has changed for `patienceMs`. */
    async finish(patienceMs) {
      for (const service of services) service.signal('SIGHUP');
      await until('the load to stop', () => services.every((service) => service.lines().includes('quiet')));
      await probe(patienceMs);
      for (let missing, changedMs = Date.now(); Date.now() - changedMs < patienceMs; await sleep(1000)) {
        const before = missing;
        missing = (await judge()).violations.filter(({ rule }) => rule === 'lost' || rule === 'unrecorded').length;
        if (missing === 0) break;
        if (missing !== before) changedMs = Date.now();
      }
      await Promise.all(services.map((service) => service.stop()));
      return judge();
    },

    async remove() {
      await Promise.all([...members.map((each) => each.close()), ripen.close()]);
      for (const service of SERVICES) databases[service].keepLog(join(dir, `${service}-postgres.log`));
      await Promise.all([
        ...all.map((each) => each.stop()),
        cluster.pool.query(`drop schema if exists ${namespace} cascade`),
        cluster.kafka.deleteTopics(namespace),
      ]);
    },
  };
}
