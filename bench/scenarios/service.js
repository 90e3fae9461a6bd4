import pg from 'pg';
import { connect, setup } from '../../dist/index.js';
import { burst, sleepUntil, timed } from '../harness/burst.js';
import { jobs, SHAPES } from '../harness/jobs.js';
import { ascending, percentile, perSecond, rounded } from '../harness/numbers.js';
import { MAIN_GROUP, requireNone, Trial } from '../harness/trial.js';
import { idlePercent } from '../harness/usage.js';
import { startRipen } from '../systems/ripen.js';

const COMMITS_PER_S = 100;
const IDLE_CLIENT = `import { connect } from '${new URL('../../dist/index.js', import.meta.url)}';
  await connect(); process.on('disconnect', () => process.exit()).send('ready');`;

/** A trial with a second database on the same server, the service's, which has the effect rows. */
class ServiceTrial extends Trial {
  async createDatabase(groups) {
    this.service = new Trial(this.context, this.scenario, this.system);
    this.defer(() => this.service.close());
    await this.service.createDatabase(groups);
    await super.createDatabase([]);
  }

  sql(text, values) {
    return /\beffects_/.test(text) ? this.service.sql(text, values) : super.sql(text, values);
  }
}

/** Runs `work` in a trial of its own, which is gone before the next begins. */
async function apart(outer, Kind, work) {
  const trial = new Kind(outer.context, outer.scenario, outer.system);
  outer.defer(() => trial.close());
  return work(trial).finally(() => trial.close());
}

/** Starts no consumer. */
async function startService(trial, options) {
  const ripen = await startRipen(trial, { ...options, processes: 0 });
  const settings = { ...ripen.settings, serviceDatabase: trial.service.databaseUrl };
  await setup(settings);
  return { ripen, settings, env: { ...ripen.env, RIPEN_SERVICE_DATABASE_URL: trial.service.databaseUrl } };
}

export async function serviceDrain(outer) {
  const count = outer.scaled(200_000);
  const direct = await apart(outer, Trial, async (trial) => burst(trial, await startRipen(trial), count));
  const figures = await apart(outer, ServiceTrial, async (trial) => {
    const { ripen, env } = await startService(trial);
    await Object.assign(ripen, { env, processes: 1 }).startConsumers();
    // The clock runs until the later of the two commits, which is the ledger's.
    ripen.handler = 'ledger';
    const measured = await burst(trial, ripen, count);
    requireNone({
      'effects lost or extra': count - (await trial.effects(MAIN_GROUP)),
      'runs that passed the inbox by': (await trial.service.count(`${trial.name}.inbox`)) >= count ? 0 : 1,
    });
    return measured;
  });
  return { ...figures, directPerS: direct.drainPerS, shareOfDirect: rounded(figures.drainPerS / direct.drainPerS) };
}

export const serviceOutbox = (outer) =>
  apart(outer, ServiceTrial, async (trial) => {
    const count = trial.scaled(100_000);
    const { ripen, settings, env } = await startService(trial, { serveArgs: null });
    const client = await connect(settings);
    trial.defer(() => client.close());
    const tx = new pg.Client(trial.service.databaseUrl);
    await tx.connect();
    trial.defer(() => tx.end());
    const outbox = `${trial.name}.outbox_commands`;
    // A row is deleted once Kafka has acknowledged it.
    const firstUnsent = async () =>
      Number((await trial.service.sql(`select min(seq) from ${outbox}`))[0].min ?? Infinity);

    /** From the commit of `count` commands until the last is acknowledged. */
    async function relayRate(write) {
      await tx.query('begin');
      await write();
      await tx.query('commit');
      const emptied = () => trial.countDown('the relay', async () => ((await firstUnsent()) === Infinity ? 0 : 1));
      return perSecond(count, await timed(emptied));
    }

    const reminder = (job) => ({ id: job.id, kind: 'digest', payload: job, delay: '1h' });
    const [sample] = jobs(SHAPES.plain, 1, Date.now());
    const bySql = `select count(${trial.name}.schedule('sql:' || n, 'digest', $2, delay => '1 hour'))
      from generate_series(1, $1) n`;
    const relayRowsPerS = await relayRate(() => tx.query(bySql, [count, sample]));
    const relayBundlesPerS = await relayRate(() =>
      client.scheduleMany([...jobs(SHAPES.plain, count, Date.now())].map(reminder), { tx }),
    );

    await trial.service.sql(`vacuum ${outbox}`);
    ripen.startServe([]);
    await ripen.stored(2 * count);
    const commits = trial.scaled(15 * COMMITS_PER_S);
    const waits = await acknowledgementWaits(trial, commits, firstUnsent, async (index) => {
      await tx.query('begin');
      await client.schedule(reminder(SHAPES.live(index, Date.now())), { tx });
      const [{ rows }] = await tx.query(`select lastval(); commit`);
      return Number(rows[0].lastval);
    });
    await ripen.stored(2 * count + commits);
    await Promise.all([client.close(), ripen.stopServe()]);

    const [ackP50Ms, ackP99Ms] = [0.5, 0.99].map((share) => rounded(percentile(waits, share), 1));
    return {
      count,
      relayRowsPerS,
      relayBundlesPerS,
      ackP50Ms,
      ackP99Ms,
      idlePercent: await idleClientPercent(trial, env),
    };
  });

/** Each wait ends at the first look that finds the row gone, so it is a few milliseconds too long. Sorted. */
async function acknowledgementWaits(trial, commits, firstUnsent, commitOne) {
  const unsent = [];
  const waits = [];
  async function write() {
    const startedAt = Date.now();
    for (let index = 0; index < commits; index++) {
      await sleepUntil(startedAt + (index * 1000) / COMMITS_PER_S);
      unsent.push({ seq: await commitOne(index), at: performance.now() });
    }
    const isTooSlow = Date.now() - startedAt > (commits * 1100) / COMMITS_PER_S;
    requireNone({ 'runs that fell behind their rate': isTooSlow ? 1 : 0 });
  }
  async function look() {
    const committed = unsent.length;
    const first = await firstUnsent();
    for (let left = committed; left > 0 && unsent[0].seq < first; left--)
      waits.push(performance.now() - unsent.shift().at);
    return commits - waits.length;
  }
  await Promise.all([write(), trial.countDown('acknowledgements', look, 5)]);
  return ascending(waits);
}

async function idleClientPercent(trial, env) {
  const child = trial.spawn('idle-client', ['--input-type=module', '--eval', IDLE_CLIENT], { env, ipc: true });
  await child.message();
  return idlePercent(trial, child);
}
