import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startKafkaNode } from '../../src/dev/kafka-node.js';
import { SnoozeError, setup } from '../../src/index.js';
import { findNewKafka } from '../../src/ops/recovery/new-kafka.js';
import { install, until } from '../support/installation.js';
import { count, now, numbered, untilApplied, untilCount, untilRead } from './support.js';

const LADDER = { partitions: 2, tiers: ['5s', '10s'], horizon: '10m' };

test('an installation moves to another cluster under load, and loses and repeats nothing', {
  timeout: 240_000,
}, async () => {
  const starting = startKafkaNode({ heapMb: 384 });
  onTestFinished(async () => (await starting).stop());
  const t = await install(LADDER);
  const { broker } = await starting;
  const calls = [];
  let hasMoved = false;
  const outside = (reminder, { idempotencyKey }) => {
    calls.push({ ...reminder, key: idempotencyKey, hasMoved });
    if (reminder.id === 'retried' && !hasMoved) throw new Error('not yet');
    if (reminder.id === 'snoozed' && !hasMoved) throw new SnoozeError({ delay: '1s' });
  };
  const join = (ripen, group, from = 'oldest') =>
    ripen.consume({
      group,
      from,
      handlers: {
        default: t.writeEffects(group),
        ...(group === 'g' && { outside: { run: outside, retry: Array(300).fill('1s') } }),
      },
    });
  const [server, live, behind] = await Promise.all([t.serve(), join(t.ripen, 'g'), join(t.ripen, 'behind')]);
  await behind.stop();

  // Commands in transactions go on through the move. Those for Kafka stop shortly before it.
  const sent = [];
  const sending = { kafka: true, sql: true };
  const send = async (way, one) => {
    for (let n = 0; sending[way]; n++) {
      await one(`${way}${n}`, [0, 3, 12][n % 3]);
      sent.push(`${way}${n}`);
      await sleep(20);
    }
  };
  const loads = {
    kafka: send('kafka', (id, seconds) => t.ripen.schedule({ id, delay: `${seconds}s` })),
    sql: send('sql', (id, seconds) => t.sql('select {ns}.schedule($1, delay => $2::interval)', [id, `${seconds} s`])),
  };
  onTestFinished(() => {
    Object.assign(sending, { kafka: false, sql: false });
    return Promise.all(Object.values(loads));
  });
  await t.ripen.scheduleMany([
    { id: 'early', delay: '0s' },
    { id: 'retried', kind: 'outside', delay: '0s' },
    { id: 'snoozed', kind: 'outside', delay: '0s' },
    { id: 'owed', kind: 'later', delay: '0s' },
    { id: 'series', repeat: { every: '2s', count: 15 } },
    ...['cancelled', 'cancelled unrouted', 'moved', 'in a tier'].map((id) => ({ id, delay: '5m' })),
    { id: 'tagged', tags: ['t'], delay: '5m' },
    { id: 'parked', delay: '30d' },
  ]);
  await until(async () => expect(await t.effects()).toContain('early'));
  await until(() => expect(new Set(calls.map(({ id }) => id)).size).toBe(2));
  await (await join(t.ripen, 'late', 'latest')).stop();
  await Promise.all([t.ripen.cancel('cancelled'), t.ripen.cancel({ tag: 't' })]);
  expect(await t.ripen.reschedule('moved', { delay: '20s' })).toBe(true);
  await t.ripen.replace({ id: 'replaced', kind: 'outside', payload: 'new', delay: '20s' });
  await untilApplied(t);
  await Promise.all([server.stop(), live.stop()]);

  // Only the catalog hears of the last ones.
  const catalog = await t.serve({ roles: ['catalog'] });
  await t.ripen.cancel('cancelled unrouted');
  await t.ripen.scheduleMany([
    { id: 'distant unrouted', delay: '30d' },
    { id: 'series unrouted', repeat: { every: '1s', count: 2 } },
  ]);
  sending.kafka = false;
  await loads.kafka;
  await untilRead(t, t.names.catalogGroup, t.names.schedule);
  await catalog.stop();

  async function ripen(...args) {
    const child = t.cli(args, { KAFKA_BROKERS: broker });
    return { code: await child.exited, out: child.stdout + child.stderr };
  }
  expect((await ripen('recover')).out).toContain('ripen setup');
  expect(await ripen('setup')).toMatchObject({ code: 0 });
  const moved = await t.client({ brokers: [broker] });
  expect(await moved.get('in a tier')).toMatchObject({ state: 'lost' });
  expect(await moved.get('parked')).toMatchObject({ state: 'waiting' });
  expect((await ripen('lag')).out).toMatch(/ripen recover[\s\S]*Verdict: CRITICAL/);
  expect((await ripen('recover')).out).toMatch(/took between \S+Z and \S+Z/);
  expect(await moved.get('in a tier')).toMatchObject({ state: 'lost' });
  expect(await ripen('recover', '--execute')).toMatchObject({ code: 0 });
  expect(await moved.get('in a tier')).toMatchObject({ state: 'waiting' });
  expect((await ripen('dismiss', 'alarms', '--execute')).out).toContain('cannot be had back');

  await expect(join(t.ripen, 'g')).rejects.toThrow('has moved away from');

  hasMoved = true;
  await t.serve({ brokers: [broker] });
  await Promise.all(['g', 'behind', 'late'].map((group) => join(moved, group)));
  await moved.consume({ group: 'gained', handlers: { later: t.writeEffects('gained') } });
  sending.sql = false;
  await loads.sql;
  expect(await moved.reschedule('in a tier', { delay: '0s' })).toBe(true);

  const singles = [...sent, 'early', 'moved', 'in a tier'];
  const expected = [...singles, ...Array(15).fill('series'), ...Array(2).fill('series unrouted')].sort();
  for (const group of ['g', 'behind']) await until(async () => expect(await t.effects(group)).toEqual(expected));
  await until(async () => expect(await t.effects('late')).toContain('in a tier'));
  expect(await t.effects('late')).not.toContain('early');
  expect(await t.effects('gained')).toEqual(['owed']);
  await untilCount(t, `deliveries where kind = 'outside' and outcome = 'delivered'`, 3);
  for (const id of ['retried', 'snoozed', 'replaced']) {
    const own = calls.filter((call) => call.id === id);
    const [{ idempotency_key: key }] = await t.sql('select * from {ns}.deliveries where id = $1', [id]);
    expect(new Set(own.map((call) => call.key))).toEqual(new Set([key]));
    expect(own.filter((call) => call.hasMoved)).toHaveLength(1);
  }
  for (const id of ['cancelled', 'cancelled unrouted', 'tagged'])
    expect(await moved.get(id)).toMatchObject({ state: 'cancelled' });
  expect(await count(t, `marks where id = 'cancelled unrouted'`)).toBe(1);
  expect(await t.sql('select id from {ns}.parked order by id')).toEqual([{ id: 'distant unrouted' }, { id: 'parked' }]);
  expect(await count(t, 'dead_letters')).toBe(0);
});

test('a recovery of one lost tier can be interrupted, and goes on from where it was', async () => {
  const t = await install({ partitions: 1, tiers: ['5s', '10s'] });
  const rt = await t.connections.runtime();
  const first = await t.serve({ roles: ['router', 'relay', 'catalog'] });
  const ids = numbered('r', 2500);
  const dueAt = (await now(t)) + 14_000;
  // Large payloads are read apart from their page of the catalog.
  const payloadOf = (id) => `of ${id};`.repeat(id.endsWith('00') ? 400 : 1);
  await t.ripen.scheduleMany(ids.map((id) => ({ id, dueAt, payload: payloadOf(id) })));
  await untilApplied(t);
  await untilCount(t, 'catalog', ids.length);
  await untilCount(t, 'catalog_watermark', 1);
  await first.stop();
  expect(await findNewKafka(rt)).toEqual([]);
  await t.kafka.admin.deleteTopics([t.names.tier(10_000), t.names.tier(5000)]);
  await setup(t.options);

  expect(await t.ripen.get(ids[0])).toMatchObject({ state: 'lost' });

  const stop = new AbortController();
  await (await findNewKafka(rt))[0].execute(() => stop.abort(), stop.signal);
  expect([await count(t, 'parked'), await count(t, 'outbox')]).toEqual([0, 1000]);
  const [finding] = await findNewKafka(rt);
  expect(finding.plan.join()).toContain('1000 are done');
  const reported = [];
  await finding.execute((done) => reported.push(done), new AbortController().signal);
  expect(reported[0]).toBe(2000);
  const resent = await t.sql('select id, body from {ns}.outbox');
  expect(resent).toHaveLength(ids.length);
  expect(resent.filter(({ id, body }) => !body.includes(payloadOf(id)))).toEqual([]);
  expect(await findNewKafka(rt)).toEqual([]);
  expect(await count(t, 'alarms')).toBe(0);

  await Promise.all([t.serve(), t.consumeAll()]);
  await t.settled(ids.length);
  expect(await t.effects()).toEqual(ids);
});
