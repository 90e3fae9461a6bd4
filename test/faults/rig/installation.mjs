/** A fresh namespace on the cluster, with its processes, and the evidence that they leave. */
import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { LATE_KIND, OBSERVER } from '../checker/audiences.mjs';
import { check } from '../checker/index.mjs';
import { SORT_NAMES } from '../checker/sorts.mjs';
import { UNRULY } from '../checker/unruly.mjs';
import { openJournal, readCommands, readJournals } from '../journal.mjs';
import { commandSender } from '../programs/commands.mjs';
import { cancelWhileAway } from './absence.mjs';
import { auditOf } from './audit.mjs';
import { Member } from './member.mjs';
import { startReplays } from './replays.mjs';
import { targetTopic } from './target-topic.mjs';
import { until } from './waiting.mjs';

export const GROUPS = ['billing', 'mail'];
const HORIZON_MS = 12_000;
const PROBE_SIZE = 24;
const WITNESSES = 20;
// Low, so that an ordinary fault takes reminders past it.
const LAG_LIMIT = '2s';
// Longer than the history, so that the janitor could take what is owed.
const DEPLOY_AFTER_MS = 25_000;
// Longer than any resend, since an id is only a duplicate within the history.
const HISTORY = '12s';
const ENVIRONMENT = {
  RIPEN_CLEAN_EVERY: '1500ms',
  RIPEN_SESSION_TIMEOUT: '3s',
  RIPEN_SEND_TIMEOUT: '10s',
  RIPEN_TARGET_RETRY: Array(40).fill('1s').join(),
  RIPEN_LOG_LEVEL: 'info',
};

const program = (name) => fileURLToPath(new URL(`../programs/${name}.mjs`, import.meta.url));

/**
 * `plan` reaches every process: `seed`, `rate`, `durationMs`, and for a soak `steady` and `sampleEveryMs`. Every sort of
 * reminder must be judged, but for the `optional` ones.
 */
export async function install({ cluster, build, namespace, dir, plan, history = HISTORY, optional = [] }) {
  mkdirSync(dir, { recursive: true });
  const { Workspace } = await build.load('dev/workspace.js');
  const { freePort } = await build.load('dev/ports.js');
  const library = await import(build.library);
  const options = { ...cluster.settings, namespace, history, logLevel: 'silent', sendTimeout: '8s' };
  const audit = auditOf(cluster.pool, namespace);
  const target = targetTopic(cluster, `${namespace}.target`);
  const settings = {
    ...ENVIRONMENT,
    KAFKA_BROKERS: options.brokers.join(','),
    DATABASE_URL: options.databaseUrl,
    SCHEMA_REGISTRY_URL: options.schemaRegistryUrl,
    RIPEN_NAMESPACE: namespace,
    RIPEN_HISTORY: history,
    RIPEN_HTTP_TOKEN: randomUUID(),
    RIPEN_TARGET_TOPICS: target.topic,
  };
  // A soak leaves out what is kept for good.
  const absent = plan.steady
    ? ['target-topic', 'erased', 'conflict', 'revised', 'watched', 'cancelled-by-event']
    : optional;
  const required = SORT_NAMES.filter((sort) => !absent.includes(sort));
  // One more than there are of `serve`, for the one that joins.
  const ports = [await freePort(), await freePort(), await freePort()];
  const deployedFile = join(dir, 'deployed');
  const crashes = [];
  const members = [];
  let partitions = 3;
  let probes = 0;
  let rounds = 0;
  let replaying;
  let deploying;

  const setUp = () =>
    until('setup', () => library.setup({ ...options, partitions, tiers: ['5s', '10s'], horizon: `${HORIZON_MS}ms` }));
  await setUp();
  await Promise.all([
    audit.create(GROUPS),
    target.create(),
    ...['orders', 'payments'].map((name) => cluster.kafka.createTopic(`${namespace}.${name}`)),
  ]);
  const ripen = await library.connect(options);
  const send = commandSender({ ripen, kafka: { brokers: options.brokers, namespace }, dir, now: Date.now });

  const serves = [];

  function add(role) {
    const name = `${role}-${members.filter((member) => member.name.startsWith(role)).length + 1}`;
    const shared = {
      library: build.library,
      dir,
      audit: audit.schema,
      groups: GROUPS,
      horizonMs: HORIZON_MS,
      ports,
      deployedFile,
    };
    const port = ports.find((each) => !serves.some(({ args }) => args.includes(String(each))));
    const commands = {
      serve: ['serve', '--port', String(port)],
      lag: ['lag', '--watch', '--max', LAG_LIMIT, '--json'],
    };
    const env = {
      ...settings,
      FAULTS_PLAN: JSON.stringify({ ...plan, ...shared, target: target.topic, endMs: Date.now() + plan.durationMs }),
    };
    const args = [
      ...['--import', program('skew')],
      ...(plan.sampleEveryMs ? ['--expose-gc', '--import', program('vitals')] : []),
      ...(commands[role] ? [build.cli, ...commands[role]] : [program(role)]),
    ];
    const workspace = new Workspace({ title: name, errorCode: 'closed', dir: join(dir, name) });
    const greeting = role === 'lag' ? /"verdict"/ : undefined;
    members.push(new Member({ name, workspace, args, env, greeting, onCrash: (message) => crashes.push(message) }));
    return members.at(-1);
  }
  while (serves.length < 2) serves.push(add('serve'));

  let lag;
  const reports = () => lag.lines().flatMap((line) => (line.includes('"verdict"') ? [JSON.parse(line)] : []));

  /** Resolves with the time at which the consumers were told to take up the late kind. */
  async function deployLate() {
    const ids = Array.from({ length: PROBE_SIZE }, (_, index) => `owed:${index}`);
    await send({ op: 'schedule', ids, version: 1, kind: LATE_KIND, dueMs: Date.now() });
    const owedMs = Date.now();
    await sleep(DEPLOY_AFTER_MS);
    // Faults may have kept `lag` silent. The checker needs a report of the owed reminders, which outwait any stall after it.
    const isTelling = ({ atMs }, index, all) =>
      atMs > owedMs + 6000 && all[index + 1]?.atMs < atMs + 3500 && Date.now() > atMs + 16_000;
    await until('a report of what is owed', () => reports().some(isTelling), 60_000).catch(() => {});
    writeFileSync(deployedFile, '');
    return Date.now();
  }

  /** Resolves with whether reminders that are due at once, on every partition, reached every group in time. */
  async function probe(patienceMs) {
    const ids = Array.from({ length: PROBE_SIZE }, (_, index) => `probe-${probes}:${index}`);
    probes++;
    const dueMs = Date.now();
    let acked = false;
    const arrived = async () => {
      if (!acked) acked = await send({ op: 'schedule', ids, version: 1, kind: 'batch', dueMs });
      return (await audit.probeEffects(ids)) >= ids.length * GROUPS.length;
    };
    return until('a probe', arrived, patienceMs).catch(() => false);
  }

  /**
   * Schedules reminders for each half second of the faults to come. A fault's recovery is judged by what came due
   * during it, and the client may have nothing due for seconds, or only what it cancels.
   */
  async function sendWitnesses() {
    const name = `witness-${rounds++}`;
    const witness = (n) => send({ op: 'schedule', ids: [`${name}:${n}`], version: 1, kind: 'batch', delayMs: 500 * n });
    await Promise.all(Array.from({ length: WITNESSES }, (_, n) => witness(n)));
  }

  /** Returns a function that gives what the consumers have logged since. */
  async function sendCalmUnruly() {
    const earlier = run.consumers.map((consumer) => consumer.lines().length);
    for (const kind of Object.keys(UNRULY).filter((name) => UNRULY[name].calm)) {
      const command = { op: 'schedule', ids: [kind], version: 1, kind, dueMs: Date.now() };
      await until(`${kind} to be sent`, () => send(command));
    }
    return () => run.consumers.flatMap((consumer, index) => consumer.lines().slice(earlier[index]));
  }

  const run = {
    cluster,
    namespace,
    audit,
    ripen,
    send,
    add,
    probe,
    sendWitnesses,
    reports,
    serves,
    consumers: [add('consumer'), add('consumer')],
    watchers: [add('watcher')],
    clients: [],
    noteFault: openJournal(dir, 'faults'),
    noteGap: openJournal(dir, 'gaps'),
    noteStep: openJournal(dir, 'steps'),
    horizonMs: HORIZON_MS,
    noteMalformed: openJournal(dir, 'malformed'),

    async start() {
      await Promise.all(members.map((member) => member.start()));
      if (!(await probe(120_000))) throw new Error('nothing was delivered, even before any fault');
      deploying = deployLate();
      lag = add('lag');
      run.clients.push(add('client'));
      await Promise.all([lag.start(), run.clients[0].start()]);
      // A fault that freezes the client may need there to be no writes at all.
      const isPaused = () => run.clients[0].isFrozen;
      replaying = startReplays({ cli: build.cli, env: settings, send, audit, groups: GROUPS, isPaused });
    },

    addPartition() {
      partitions++;
      return setUp();
    },

    /** Stops the load and judges. While something is missing, it waits until nothing has arrived for `patienceMs`. */
    async finish(patienceMs) {
      const deployedMs = await deploying;
      await cancelWhileAway(run);
      const [replays] = await Promise.all([
        replaying.finish(patienceMs),
        ...run.clients.map((client) => client.stop()),
      ]);
      const warnings = await sendCalmUnruly();
      const lastDueMs = readCommands(dir).reduce((last, command) => Math.max(last, lastDueOf(command)), 0);
      await sleep(Math.max(lastDueMs - Date.now(), 0));
      await probe(patienceMs);
      const giveUpMs = Date.now() + 4 * patienceMs;
      for (let count, changedMs = Date.now(); ; await sleep(1000)) {
        const before = count;
        count = await audit.effectCount();
        const isLate = Date.now() > giveUpMs;
        if (count !== before) changedMs = Date.now();
        if (count !== before && !isLate) continue;
        const rows = await audit.read();
        const forwarded = await target.read();
        const journals = ['calls', 'snoozes', 'malformed', 'faults', 'gaps', 'steps'].map((name) => [
          name,
          readJournals(dir, name),
        ]);
        const logged = { ...Object.fromEntries(journals), commands: readCommands(dir), warnings: warnings() };
        const cast = { groups: GROUPS, observers: [OBSERVER], deployedMs, required };
        const verdict = check({ ...rows, ...logged, ...cast, forwarded, replays, reports: reports(), crashes });
        const isComplete = !verdict.violations.some(({ rule }) => rule === 'lost' || rule === 'groups-differ');
        if (isComplete || isLate || Date.now() - changedMs > patienceMs) return verdict;
      }
    },

    async remove() {
      await replaying?.stop();
      await Promise.all([...members.map((member) => member.close()), ripen.close()]);
      await Promise.all([audit.drop(), cluster.kafka.deleteTopics(namespace)]);
    },
  };
  return run;
}

function lastDueOf({ op, series, dueMs, delayMs, sentMs, ackedMs }) {
  if (op === 'cancel' || op === 'erase') return 0;
  return series ? series.startMs + (series.count - 1) * series.everyMs : (dueMs ?? (ackedMs ?? sentMs) + delayMs);
}
