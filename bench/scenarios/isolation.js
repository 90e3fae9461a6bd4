// What one user of an installation can do to the others. isolation/measure.js runs each case beside ordinary reminders.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Partitioners } from 'kafkajs';
import { API_HEADERS } from '../harness/api.js';
import { requireBefore, sleepUntil } from '../harness/burst.js';
import { jobs, SHAPES } from '../harness/jobs.js';
import { sum } from '../harness/numbers.js';
import { requireNone } from '../harness/trial.js';
import { measure, TAG } from '../isolation/measure.js';

const HOLD_MS = 5000;
const ABSORB_WITHIN_MS = 20_000;
const IN_FLIGHT = 5000;
const SMALL_TENANTS = 199;
const MONTH_MS = 30 * 86_400_000;
const LARGE_BYTES = 256 << 10;

const hold = (trial) => sleep(trial.scaled(HOLD_MS, 1000));
const held = (count) => ({ count, ended: 'held' });

function requireAll(proofs) {
  const failed = Object.keys(proofs).filter((name) => !proofs[name]);
  if (failed.length > 0) throw new Error(`the disturbance is not proven. Not so: ${failed.join('; ')}.`);
}

/** Waits until `progress` reaches `count`, or for long enough. Fails if it never moved. */
async function absorb(count, progress, { withinMs = ABSORB_WITHIN_MS, everyMs = 250 } = {}) {
  const giveUpAt = Date.now() + withinMs;
  let done = await progress();
  for (; done < count && Date.now() < giveUpAt; done = await progress()) await sleep(everyMs);
  requireAll({ 'Ripen took some of it in': done > 0 });
  return { count, ended: done < count ? `${Math.floor((100 * done) / count)}% absorbed` : 'absorbed' };
}

function* neighbours(count, fieldsOf) {
  for (let index = 0; index < count; index++) yield { id: `neighbour:${index}`, kind: 'neighbour', ...fieldsOf(index) };
}

async function callMany(count, call) {
  for (let from = 0; from < count; from += IN_FLIGHT) {
    await Promise.all(Array.from({ length: Math.min(IN_FLIGHT, count - from) }, (_, index) => call(from + index)));
  }
}

const recorded = (trial, where) => trial.count(`{ns}.deliveries where kind = 'neighbour' and ${where}`);
const catalogued = (trial) => trial.count(`{ns}.catalog where kind = 'neighbour'`);

/** Waits until `ready` holds the backlog. The margin is for ordinary reminders that are due and not yet there. */
function requireReleased({ trial, ripen, ordinary }, count) {
  const unreleased = async () => {
    const others = await ordinary('due');
    const records = sum((await ripen.ends([ripen.names.ready('ordinary')])).map(({ offset }) => offset));
    return 0.9 * count - (records - others);
  };
  return trial.countDown('releasing the backlog', unreleased, 250);
}

const farBurst = (size, send) => ({
  async disturb(site) {
    const { trial } = site;
    const count = trial.scaled(size);
    await send(site, count);
    // Counting millions of rows is itself a load, so it is done seldom.
    return absorb(count, () => trial.count('{ns}.parked'), { everyMs: Math.max(250, count / 500) });
  },
});

async function byLibrary({ ripen }, count) {
  const change = (reminder) => Object.assign(reminder, { kind: 'neighbour', lane: 'bulk' });
  const sent = await ripen.scheduleAll(jobs(SHAPES.plain, count, Date.now() + MONTH_MS), change);
  requireNone({ unacknowledged: count - sent });
}

function bySql({ trial }, count) {
  return trial.sql(
    `select count({ns}.schedule('neighbour:' || n, 'neighbour', $2, delay => '30 days', lane => 'bulk'))
     from generate_series(1, $1::int) n`,
    [count, JSON.stringify(SHAPES.plain(0, Date.now()))],
  );
}

const tagCancels = {
  async disturb({ trial, client }) {
    const count = trial.scaled(45_000);
    await callMany(count, (index) => client.cancel({ tag: `user:${index}` }));
    return absorb(count, () => trial.count('{ns}.tag_marks'));
  },
};

const replaces = {
  async disturb({ trial, client }) {
    const count = trial.scaled(100_000);
    await callMany(count, (index) => client.replace({ id: 'one', kind: 'neighbour', delay: '1h', payload: index + 1 }));
    // Their marks cannot be counted, because a replace that is replaced within its own record leaves none.
    const applied = `{ns}.marks_watermark where through_ms >= ${Date.now()} and exists (select from {ns}.marks)`;
    return absorb(count, async () => count * (await trial.count(applied)));
  },
};

/** Random, so that nothing on the way can compress them. */
function scheduleLarge(client, count) {
  return client.scheduleMany(neighbours(count, () => ({ delay: '1h', payload: randomBytes(LARGE_BYTES) })));
}

const largePayloads = {
  async disturb({ trial, client }) {
    const count = trial.scaled(1500, 10);
    await scheduleLarge(client, count);
    return absorb(count, () => catalogued(trial));
  },
};

/** To a broker, a producer that says nothing more is one that has died. This one can commit at the end, as proof. */
const openTransaction = {
  async prepare(site) {
    const { trial, kafka } = site;
    site.producer = kafka.producer({ transactionalId: trial.name, createPartitioner: Partitioners.DefaultPartitioner });
    trial.defer(() => site.producer.disconnect());
    await site.producer.connect();
  },
  async disturb(site) {
    const headers = { 'ripen-kind': 'neighbour', 'ripen-delay': '0s' };
    site.transaction = await site.producer.transaction();
    await site.transaction.send({ topic: site.ripen.names.schedule, messages: [{ key: 'open', value: '1', headers }] });
    await hold(site.trial);
    return held(1);
  },
  async lift({ trial, transaction }) {
    requireAll({ 'its record waited for the commit': (await recorded(trial, 'true')) === 0 });
    await transaction.commit();
    await trial.countDown('its record', async () => 1 - (await recorded(trial, `outcome = 'delivered'`)), 100);
  },
};

const undeliverable = (options, fieldsOf = () => ({})) => ({
  ...options,
  async disturb(site) {
    const { trial, client } = site;
    const count = trial.scaled(12_000, 500);
    await client.scheduleMany(neighbours(count, () => ({ delay: '0s', ...fieldsOf(trial) })));
    await requireReleased(site, count);
    await hold(trial);
    return held(count);
  },
  /** Afterwards, because a first attempt at a missing topic takes a while to fail. */
  async lift({ trial }) {
    const unfailed = async () => 1 - (await trial.count(`{ns}.pending where kind = 'neighbour' and failures <> '[]'`));
    await trial.countDown('a failed attempt', unfailed, 250);
    requireAll({ 'none of the backlog was delivered': (await recorded(trial, `outcome = 'delivered'`)) === 0 });
  },
});

/** The small tenants fall due just after the large one, so they are behind all of its reminders. */
const tenants = (size, neighbour) => ({
  neighbour,
  async disturb(site) {
    const { trial, client, consumer } = site;
    const count = trial.scaled(size, 500);
    const due = Date.now() + (1000 + Math.ceil(count / 40)) * trial.context.leadFactor;
    await client.scheduleMany(neighbours(count, () => ({ dueAt: due, payload: { tenant: 'large' } })));
    const small = (index) => ({ id: `small:${index}`, dueAt: due + 1, payload: { tenant: `small:${index}` } });
    await client.scheduleMany(neighbours(SMALL_TENANTS, small));
    requireBefore(due, 'scheduling');
    await sleepUntil(due);
    const holding = hold(trial);
    let seen;
    const served = async () => {
      seen = await consumer.ask({});
      return Object.keys(seen.tenants).length;
    };
    await trial.countDown('the small tenants', async () => SMALL_TENANTS - (await served()), 100);
    await holding;
    await served();
    await requireReleased(site, count);
    const large = seen.calls - SMALL_TENANTS;
    requireAll({ 'the large tenant was served': large > 0, 'it was held to its limit': large < count });
    return { ...held(count), tenantsMs: Math.max(...Object.values(seen.tenants)) };
  },
});

const slowTransactions = {
  neighbour: 'slow',
  /** A fast burst first, after which a consumer has reason to take large batches. */
  async prepare({ trial, client }) {
    const count = trial.scaled(20_000);
    await client.scheduleMany(neighbours(count, (index) => ({ id: `fast:${index}`, delay: '0s', payload: {} })));
    await trial.countDown('the fast burst', async () => count - (await recorded(trial, 'true')), 250);
  },
  async disturb({ trial, client, consumer }) {
    const count = trial.scaled(750, 50);
    await client.scheduleMany(neighbours(count, () => ({ delay: '0s', payload: { ms: 20 } })));
    return absorb(count, async () => (await consumer.ask({})).calls, { withinMs: 2 * HOLD_MS });
  },
};

const failingBatch = {
  neighbour: 'halfFailing',
  async disturb({ trial, client, consumer }) {
    const count = 2 * trial.scaled(2500, 50);
    await client.scheduleMany(neighbours(count, (index) => ({ delay: '0s', payload: { fails: index % 2 === 1 } })));
    const figures = await absorb(count, () => recorded(trial, 'attempts > 0'));
    requireAll({
      'calls failed': (await consumer.ask({})).failures > 0,
      'no failing one was delivered': (await recorded(trial, `outcome = 'delivered' and id ~ '[13579]$'`)) === 0,
    });
    return figures;
  },
};

/** They name the ordinary reminders' own kind and tag, and stop none, because those are scheduled afterwards. */
const pastCancels = {
  async prepare({ trial, client }) {
    const [byKind, byTag] = [trial.scaled(3000), trial.scaled(5000)];
    await client.schedule({ id: 'by-tag', kind: 'neighbour', tags: [TAG], delay: '1h' });
    await client.schedule({ id: 'by-kind', kind: 'ordinary', delay: '1h' });
    const now = Date.now();
    // With gaps between them, so that no range makes another needless. The last one is the present.
    const range = (index) => {
      const scheduledTo = now - (byKind - 1 - index) * 120_000;
      return { scheduledFrom: scheduledTo - 60_000, scheduledTo };
    };
    await callMany(byTag, () => client.cancel({ tag: TAG }));
    await callMany(byKind, (index) => client.cancel({ kind: 'ordinary', ...range(index) }));
    const standing = async () => {
      const stories = await Promise.all(['by-tag', 'by-kind'].map((id) => client.get(id)));
      const unmarked = byKind - (await trial.count('{ns}.kind_marks'));
      return unmarked + stories.filter((story) => story?.state !== 'cancelled').length;
    };
    await trial.countDown('the cancels', standing, 250);
  },
  async disturb({ trial }) {
    await hold(trial);
    return held(trial.scaled(3000) + trial.scaled(5000));
  },
};

/** Sends `width` requests at once, again and again for as long as a disturbance is held. */
async function inRounds(trial, width, request) {
  let count = 0;
  for (const until = Date.now() + trial.scaled(HOLD_MS, 1000); Date.now() < until; count += width) {
    await Promise.all(Array.from({ length: width }, (_, index) => request(index)));
  }
  return held(count);
}

const httpBodies = {
  http: true,
  disturb({ trial, url }) {
    const values = (value) =>
      `[${`${value},`.repeat(Math.floor(trial.scaled((4 << 20) - 100, 600_000) / (value.length + 1)))}0]`;
    const arrays = ['0', '{}'].map(values);
    const bodies = [...arrays, ...arrays.map((array) => `{"id":"a","delay":"1h","payload":${array}}`)];
    return inRounds(trial, 8, async (index) => {
      const response = await fetch(`${url}/v1/reminders`, {
        method: 'POST',
        headers: API_HEADERS,
        body: bodies[index % 4],
      });
      const { detail } = await response.json();
      requireAll({
        [`a body was refused for its content (${detail})`]: /over the limit of (10000|256 KiB)/.test(detail),
      });
    });
  },
};

const httpPages = {
  http: true,
  async prepare({ trial, client }) {
    const count = trial.scaled(200, 10);
    await scheduleLarge(client, count);
    await trial.countDown('the payloads', async () => count - (await catalogued(trial)), 250);
  },
  disturb: ({ trial, url }) =>
    inRounds(trial, 16, async () => {
      const response = await fetch(`${url}/v1/reminders?kind=neighbour&limit=200`, { headers: API_HEADERS });
      const { byteLength } = await response.arrayBuffer();
      requireAll({
        [`a page had large payloads (status ${response.status})`]: response.ok && byteLength > LARGE_BYTES,
      });
    }),
};

const control = { disturb: ({ trial }) => hold(trial).then(() => ({})) };

/** By name: the rough seconds of one run on two cores, and the case. */
const CASES = {
  control: [13, control],
  burst: [16, farBurst(200_000, byLibrary)],
  'burst-sql': [25, farBurst(200_000, bySql)],
  'burst-2m': [45, farBurst(2_000_000, byLibrary)],
  'tag-cancels': [12, tagCancels],
  replaces: [16, replaces],
  'large-payloads': [22, largePayloads],
  'open-transaction': [14, openTransaction],
  'missing-target': [17, undeliverable({ targets: true }, ({ name }) => ({ target: `${name}.out.missing` }))],
  'destination-down': [15, undeliverable({ neighbour: 'down' })],
  'tenant-rate': [15, tenants(20_000, 'rate')],
  'tenants-200k': [21, tenants(200_000, 'rate')],
  'tenants-200k-concurrency': [21, tenants(200_000, 'concurrency')],
  'slow-transactions': [20, slowTransactions],
  'failing-batch': [16, failingBatch],
  'past-cancels': [15, pastCancels],
  'http-bodies': [16, httpBodies],
  'http-pages': [17, httpPages],
};

export const ISOLATION = Object.fromEntries(
  Object.entries(CASES).map(([name, [ripen, spec]]) => [
    `isolation-${name}`,
    { seconds: { ripen }, run: measure(spec) },
  ]),
);
