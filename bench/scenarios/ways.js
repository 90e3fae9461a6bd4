// Each way in, on inputs that nothing was tuned to, and two loads that are unlike the others: many kinds and many series.
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { freePort } from '../../dist/dev/ports.js';
import { API_HEADERS } from '../harness/api.js';
import { burst, timed } from '../harness/burst.js';
import { jobs, SHAPES, take } from '../harness/jobs.js';
import { perSecond } from '../harness/numbers.js';
import { requireNone } from '../harness/trial.js';
import { measure } from '../isolation/measure.js';
import { startRipen } from '../systems/ripen.js';

const KINDS = 1000;
const CALLS_AT_ONCE = 64;
const DAILY = { every: 'day', time: '09:00' };

const inAnHour = (job) => ({ id: job.id, kind: 'digest', payload: job, delay: '1h' });

/** Each gives how many there are for 100 plain ones, their shape, and the reminder of a job and its index. */
const INPUTS = {
  plain: [100, SHAPES.plain, inAnHour],
  random: [100, SHAPES.random, inAnHour],
  large: [5, SHAPES.large, inAnHour],
  kinds: [100, SHAPES.plain, (job, index) => ({ ...inAnHour(job), kind: `kind${index % KINDS}` })],
  replace: [100, SHAPES.plain, (job) => ({ ...inAnHour(job), replace: true })],
  series: [50, SHAPES.plain, (job) => ({ id: job.id, kind: 'digest', payload: job, repeat: DAILY })],
};

/** Gives `send` the items `size` at a time, in `width` calls at once. */
function inCalls(items, { size = 1, width = CALLS_AT_ONCE }, send) {
  const left = items.values();
  const work = async () => {
    for (let some = take(left, size); some.length > 0; some = take(left, size)) await send(some);
  };
  return Promise.all(Array.from({ length: width }, work));
}

/** A batch is about a megabyte at most. */
const batchesOf = (reminders) => ({ size: reminders[0].payload.pad.length > 1000 ? 80 : 2000, width: 2 });
const withoutFlag = ({ replace: _, ...reminder }) => reminder;

const byCalls = (client) => ({
  schedule: (all) => inCalls(all, {}, ([one]) => client[one.replace ? 'replace' : 'schedule'](withoutFlag(one))),
  cancel: (ids) => inCalls(ids, {}, ([id]) => client.cancel(id)),
});

/** Each opens a way in, and gives its `schedule` and, where it has one, its `cancel`. */
const WAYS = {
  library: ({ client }) => ({ lacks: ['replace'], schedule: (all) => client.scheduleMany(all) }),

  calls: ({ client }) => byCalls(client),

  tx({ client, trial }) {
    async function inTransaction(work) {
      const tx = await trial.db.connect();
      try {
        await tx.query('begin');
        await work(tx);
        await tx.query('commit');
      } finally {
        tx.release();
      }
    }
    return { lacks: ['replace'], schedule: (all) => inTransaction((tx) => client.scheduleMany(all, { tx })) };
  },

  sql: ({ trial }) => ({
    lacks: ['series'],
    schedule: (all) =>
      inCalls(all, batchesOf(all), (some) =>
        trial.sql(
          `select count({ns}.schedule(id, kind, payload, delay => '1 hour', replace => replace is true))
           from jsonb_to_recordset($1) r(id text, kind text, payload jsonb, replace boolean)`,
          [JSON.stringify(some)],
        ),
      ),
    cancel: (ids) => trial.sql('select count({ns}.cancel(id)) from unnest($1::text[]) id', [ids]),
  }),

  async http({ trial }, port) {
    const url = `http://127.0.0.1:${port}/v1/reminders`;
    async function call(method, path, body) {
      const headers = body ? API_HEADERS : { authorization: API_HEADERS.authorization };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      const text = await response.text();
      if (!response.ok) throw new Error(`${method} got ${response.status}: ${text}`);
    }
    const unanswered = () =>
      call('GET', '').then(
        () => 0,
        () => 1,
      );
    await trial.countDown('the HTTP server', unanswered, 100);
    // These take a request each, which `calls` measures for the library.
    return { lacks: ['replace'], schedule: (all) => inCalls(all, batchesOf(all), (some) => call('POST', '', some)) };
  },

  async records({ trial, names }) {
    const kafka = new Kafka({ brokers: trial.context.brokers, logLevel: logLevel.NOTHING });
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
    trial.defer(() => producer.disconnect());
    await producer.connect();
    const toRecord = ({ id, kind, payload, delay, repeat, replace }) => ({
      key: id,
      value: JSON.stringify(payload),
      headers: {
        'ripen-kind': kind,
        ...(repeat ? { 'ripen-repeat': JSON.stringify(repeat) } : { 'ripen-delay': delay }),
        ...(replace && { 'ripen-replace': 'true' }),
      },
    });
    const send = (messages) => producer.send({ topic: names.schedule, messages });
    return {
      schedule: (all) => inCalls(all.map(toRecord), batchesOf(all), send),
      cancel: (ids) =>
        inCalls(ids, { size: 2000, width: 2 }, (some) => send(some.map((key) => ({ key, value: null })))),
    };
  },

  import: (ripen) => ({
    schedule(all) {
      const command = ripen.cli(['import', '-', ...(all[0].replace ? ['--replace'] : [])]);
      // Its exit code says why, if it stops reading.
      command.process.stdin
        .on('error', () => {})
        .end(all.map((reminder) => JSON.stringify(withoutFlag(reminder))).join('\n'));
      return command.succeeded();
    },
    cancel: (ids) => inCalls(ids, { size: 20_000, width: 1 }, (some) => ripen.cli(['cancel', ...some]).succeeded()),
  }),
};

const declared = (trial) => trial.countDown('storing series', () => trial.count('{ns}.series_commands'), 100);

/** Each rate runs from the first call until all is routed and in the catalog, so it counts the work that is put off. */
const wayIn = (open) => async (trial) => {
  const port = await freePort();
  const ripen = await startRipen(trial, { groups: [], serveArgs: ['--port', String(port)] });
  const { schedule, cancel, lacks = [] } = await open(ripen, port);
  let total = 0;
  async function rate(count, send) {
    total += count;
    const ms = await timed(async () => {
      await send();
      await trial.countDown('the relay', () => trial.count('(select from {ns}.outbox_commands limit 1) o'), 50);
      await trial.countDown('the outbox', () => trial.count('(select from {ns}.outbox limit 1) o'), 50);
      await ripen.routed();
      await ripen.caughtUp(ripen.names.catalogGroup, [ripen.names.schedule]);
      await declared(trial);
    });
    requireNone({ 'not stored': total - (await trial.count('{ns}.catalog')) });
    return perSecond(count, ms);
  }

  const size = trial.scaled(100_000);
  const make = (count, shape, toReminder) => [...jobs(shape, count, Date.now(), total)].map(toReminder);
  const warm = make(size / 10, SHAPES.plain, inAnHour);
  await rate(warm.length, () => schedule(warm));
  const figures = { count: size };
  let plain;
  for (const [name, [share, shape, toReminder]] of Object.entries(INPUTS)) {
    if (lacks.includes(name)) continue;
    const all = make((size * share) / 100, shape, toReminder);
    plain ??= all.map(({ id }) => id);
    figures[`${name}InPerS`] = await rate(all.length, () => schedule(all));
  }
  if (cancel) figures.cancelPerS = await rate(plain.length, () => cancel(plain));
  return figures;
};

/** The reminders take turns among the kinds, each of which has a handler of its own unless `named` is false. */
const manyKinds =
  (handler, count, named = true) =>
  async (trial) => {
    const kinds = Array.from({ length: count }, (_, index) => `kind${index}`);
    const ripen = await startRipen(trial, { handler, kinds: named ? kinds : ['*'] });
    let turn = 0;
    const change = (reminder) => Object.assign(reminder, { kind: kinds[turn++ % count] });
    return burst(trial, ripen, trial.scaled(50_000), { change });
  };

function seriesAt(time, count) {
  const toSeries = (job) => ({ id: job.id, kind: 'neighbour', payload: job, repeat: { ...DAILY, time } });
  return [...jobs(SHAPES.plain, count, 0)].map(toSeries);
}

/** Half a day from now, so that none falls due. */
const farTime = (minute) => `${String((new Date().getUTCHours() + 12) % 24).padStart(2, '0')}:${minute}`;

const seriesReplaced = {
  async prepare(site) {
    site.count = site.trial.scaled(200_000);
    await site.client.scheduleMany(seriesAt(farTime('00'), site.count));
    await site.ripen.stored(site.count);
    await declared(site.trial);
  },
  async disturb(site) {
    const { trial, client, count } = site;
    await inCalls(seriesAt(farTime('30'), count), { width: 5000 }, ([one]) => client.replace(one));
    await trial.countDown('the replaces', async () => count - (await trial.count('{ns}.marks')), 500);
    return { count, ended: 'absorbed' };
  },
};

const alone = (seconds, run) => ({ seconds: { ripen: seconds }, run });
const HANDLERS = { batch: 'effect', transaction: 'insert', run: 'nothing' };

export const WAYS_IN = Object.fromEntries(
  Object.entries(WAYS).map(([name, open]) => [`way-${name}`, alone(30, wayIn(open))]),
);

export const MANY_KINDS = Object.fromEntries(
  Object.entries(HANDLERS).flatMap(([name, handler]) => [
    [`kinds-2-${name}`, alone(12, manyKinds(handler, 2))],
    [`kinds-1000-${name}`, alone(15, manyKinds(handler, KINDS))],
    [`kinds-any-${name}`, alone(12, manyKinds(handler, KINDS, false))],
  ]),
);

export const SERIES_REPLACED = { 'isolation-series-replaced': alone(45, measure(seriesReplaced)) };
