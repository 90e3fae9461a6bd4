// Ripen as it is deployed: `serve` and each consumer in a process of its own, and this process as the producer.
import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Connections } from '../../dist/app/connections.js';
import { ROLES } from '../../dist/core/roles.js';
import { connect, setup } from '../../dist/index.js';
import { TOKEN } from '../harness/api.js';
import { LIVE, WARM, WITH_EFFECTS } from '../harness/jobs.js';
import { logBytes } from '../harness/log-bytes.js';
import { sum } from '../harness/numbers.js';
import { MAIN_GROUP, requireNone } from '../harness/trial.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

export const WITHOUT_CATALOG = ['--roles', ROLES.filter((role) => role !== 'catalog' && role !== 'targets').join(',')];

const toReminder = (job) => ({ id: job.id, kind: 'digest', payload: job, dueAt: new Date(job.due) });

function* toReminders(jobs, change) {
  for (const job of jobs) yield change ? change(toReminder(job)) : toReminder(job);
}

/** `handler` is one of those in harness/worker.js. With `serveArgs: null`, no `serve` is started. `size` goes to `setup`. */
export async function startRipen(trial, options = {}) {
  const ripen = new Ripen(trial, options);
  await ripen.install();
  await Promise.all([options.serveArgs === null || ripen.startServe(), ripen.startConsumers()]);
  return ripen;
}

class Ripen {
  constructor(
    trial,
    { groups = [MAIN_GROUP], processes = 1, serveArgs = [], handler = 'effect', size = {}, ...consumer },
  ) {
    Object.assign(this, { trial, groups, processes, serveArgs, handler, size, consumer });
    const { brokers } = trial.context;
    this.settings = { brokers, databaseUrl: trial.databaseUrl, namespace: trial.name };
    this.env = {
      KAFKA_BROKERS: brokers.join(','),
      DATABASE_URL: trial.remoteUrl,
      RIPEN_NAMESPACE: trial.name,
      RIPEN_HTTP_TOKEN: TOKEN,
    };
  }

  async install() {
    const { trial } = this;
    await trial.createDatabase(this.groups);
    this.connections = new Connections(this.settings);
    this.names = this.connections.names;
    this.admin = this.connections.kafka.admin;
    trial.defer(() => this.connections.close());
    trial.defer(async () => this.admin.deleteTopics(await this.topics('')));
    // A broker that is still removing the last run's topics can be too slow once. Setup is safe to repeat.
    const setUp = () => setup({ ...this.settings, ...this.size });
    await setUp().catch(() => sleep(5000).then(setUp));
    this.client = await connect(this.settings);
    trial.defer(() => this.client.close());
  }

  cli(args) {
    return this.trial.spawn(args[0], [CLI, ...args], { env: this.env });
  }

  startServe(args = this.serveArgs) {
    this.serve = this.cli(['serve', ...args]);
    this.trial.watched.add(this.serve);
  }

  /** Without a signal it drains and leaves its groups. */
  stopServe(signal = 'SIGTERM') {
    this.trial.watched.delete(this.serve);
    this.serve.process.kill(signal);
    return this.serve.exited;
  }

  startConsumers() {
    const { trial, handler, consumer, env } = this;
    const each = this.groups.flatMap((group) => Array(this.processes).fill(group));
    return Promise.all(each.map((group) => trial.startWorker({ ...consumer, handler, group, livePrefix: LIVE }, env)));
  }

  pids() {
    return { serve: [this.serve.pid], broker: [this.trial.context.brokerPid] };
  }

  add(jobs) {
    return this.client.scheduleMany(jobs.map(toReminder));
  }

  addOne(job) {
    return this.client.schedule(toReminder(job));
  }

  cancel(id) {
    return this.client.cancel(id);
  }

  /** `change` may alter each reminder. */
  scheduleAll(jobs, change) {
    return this.client.scheduleMany(toReminders(jobs, change));
  }

  /** Does what --cpu-prof does, for the part of this process that is Ripen's producer. */
  async profiled(work) {
    const { context, scenario } = this.trial;
    if (!context.profile) return work();
    const session = new Session();
    session.connect();
    await session.post('Profiler.enable');
    await session.post('Profiler.start');
    const result = await work();
    const { profile } = await session.post('Profiler.stop');
    session.disconnect();
    writeFileSync(join(context.profile, `${scenario}-producer-${Date.now()}.cpuprofile`), JSON.stringify(profile));
    return result;
  }

  /** Time to pass the router and a tier, as reminders that had really waited would have. */
  settleMs(count) {
    return 4000 + count / 100;
  }

  async topics(prefix) {
    return (await this.admin.listTopics()).filter((topic) => topic.startsWith(`${this.trial.name}.${prefix}`));
  }

  async ends(topics) {
    const states = await this.admin.describeTopics(topics);
    const all = states.flatMap(({ topic, partitions }) => partitions.map(({ partition }) => ({ topic, partition })));
    return this.admin.offsets(all, 'end');
  }

  /** Waits until a Kafka group has committed all of these topics. */
  caughtUp(groupId, topics) {
    const lag = async () => {
      const [ends, committed] = await Promise.all([this.ends(topics), this.admin.committed(groupId)]);
      const total = (offsets) => sum(offsets.filter(({ topic }) => topics.includes(topic)).map(({ offset }) => offset));
      return total(ends) - total(committed);
    };
    return this.trial.countDown(groupId, lag, 200);
  }

  async routed() {
    const { frontGroup, routerGroup, schedule } = this.names;
    // Release 0.1 has no front reader.
    if (frontGroup) await this.caughtUp(frontGroup, [schedule]);
    return this.caughtUp(routerGroup, [schedule]);
  }

  /** Waits until no copy of any reminder is left on its way, so that a late repeat cannot escape the check. */
  async emptied() {
    const { names } = this;
    const tiers = (await this.topics('delay.')).filter((topic) => !topic.includes('.final'));
    await this.routed();
    await this.caughtUp(names.tierGroup, tiers);
    await this.caughtUp(names.releaseGroup('ordinary'), [names.final('ordinary')]);
    await this.caughtUp(names.consumerGroup(MAIN_GROUP, 'ordinary'), [names.ready('ordinary')]);
  }

  async stored(count) {
    await this.routed();
    await this.caughtUp(this.names.catalogGroup, [this.names.schedule]);
    const catalogued = await this.trial.count(`{ns}.catalog where id not like '${WARM}%'`);
    requireNone({ 'not stored': count - catalogued });
  }

  async bytes() {
    const { trial } = this;
    await trial.sql('vacuum analyze');
    return { kafka: await logBytes(trial.context.brokers, `${trial.name}.`), postgres: await trial.databaseBytes() };
  }

  /** A handler returns before its transaction commits, so the clock runs until the last batches can be read. */
  async finishedAt({ all }, count) {
    const { trial, handler } = this;
    const handled = sum(all.map((worker) => worker.handled));
    if (handler === 'nothing' || handler === 'pull') {
      // Outcomes are recorded in no order, so all are counted. The count's own time is not the drain's.
      const isWarm = all.some(({ recent }) => recent[0]?.startsWith(WARM));
      const delivered = `{ns}.ledger where outcome = 'delivered' and (id like '${WARM}%') = ${isWarm}`;
      const expected = handled + sum(all.map(({ live }) => live));
      let countedAt;
      const unrecorded = async () => {
        countedAt = Date.now();
        return expected - (await trial.count(delivered));
      };
      await trial.countDown('recording', unrecorded, 5);
      return countedAt;
    }
    if (handler === 'insert') {
      // Its transactions overlap, and are too many to know by their last ids. `handled` can be too high, since
      // another process may take over a reminder whose transaction was rolled back.
      await trial.countDown('committing', async () => count - (await trial.effects()), 5);
    } else {
      for (const { group, recent } of all) {
        const table = handler === 'effect' ? `effects_${group}` : '{ns}.ledger';
        const ids = [...new Set(recent)];
        const unseen = async () => ids.length - (await trial.count(`${table} where id = any($1)`, [ids]));
        await trial.countDown('committing', unseen, 5);
      }
    }
    return Date.now();
  }

  /** Each group must have `count` deliveries, apart from the warm-up and any steady stream. */
  async check(count) {
    const { trial, groups } = this;
    const [ledger] = await trial.sql(
      `select count(*) filter (where outcome = 'delivered' and id not like '${LIVE}%')::int as delivered,
         count(*) filter (where recorded_at < {ns}.to_time(due_ms))::int as early,
         count(*) filter (where attempts > 1)::int as retried
       from {ns}.ledger where id not like '${WARM}%'`,
    );
    const effects = WITH_EFFECTS.includes(this.handler)
      ? await Promise.all(groups.map((group) => trial.effects(group)))
      : [];
    requireNone({
      'missing from the ledger': count * groups.length - ledger.delivered,
      'effects lost or extra': sum(effects.map((rows) => Math.abs(count - rows))),
      'early in the ledger': ledger.early,
      'tried again': ledger.retried,
      'dead letters': await trial.count('{ns}.dead_letters'),
    });
  }
}
