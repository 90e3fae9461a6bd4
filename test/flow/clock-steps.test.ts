/** One server's clock is stepped by libfaketime, and put right. This machine's clock is the truth. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startKafkaNode } from '../../src/dev/kafka-node.js';
import { startPostgres } from '../../src/dev/postgres.js';
import { steppedClock, UNLINGERING } from '../faults/rig/clock.mjs';
import { install, until } from '../support/installation.js';
import { inTransaction, now, partitionsOf, recordsIn, sendPlain, untilTime } from './support.js';

const HOUR_MS = 3_600_000;
const SOON_MS = 30_000;
const clocks = { postgres: steppedClock(), broker: steppedClock() };
let postgres;
let broker;

beforeAll(async () => {
  [postgres, broker] = await Promise.all([
    startPostgres({ env: clocks.postgres.env, settings: { fsync: 'off', shared_buffers: '32MB' } }),
    startKafkaNode({ env: clocks.broker.env, heapMb: 384, properties: UNLINGERING }),
  ]);
});
afterAll(async () => {
  await Promise.all([postgres?.stop(), broker?.stop()]);
  for (const clock of Object.values(clocks)) clock.remove();
});

async function installation(finished) {
  const settings = { brokers: [broker.broker], databaseUrl: postgres.databaseUrl };
  const t = await install({ finished, partitions: 1, tiers: ['5s', '10s', '1m'], settings });
  finished(() => {
    for (const clock of Object.values(clocks)) clock.shift(0);
  });
  const calls = new Map();
  const run = ({ id, dueAt }) => void calls.set(id, { atMs: Date.now(), dueAt: dueAt.getTime() });
  await t.ripen.consume({ group: 'g', handlers: { '*': { run } } });
  const timeOf = {
    postgres: () => now(t),
    async broker() {
      const [probe] = await partitionsOf(t, t.names.binding);
      await t.kafka.writer.send(probe, [{ key: null, value: null }], { timeoutMs: SOON_MS });
      return (await recordsIn(t, t.names.binding)).at(-1).timestamp;
    },
  };
  await t.kafka.admin.setTopicConfig(t.names.binding, { 'message.timestamp.type': 'LogAppendTime' });
  return {
    ...t,
    calls,
    untilCalled: (...ids) => until(() => expect([...calls.keys()]).toEqual(expect.arrayContaining(ids)), SOON_MS),
    /** Each of Postgres's processes notices by itself, so the step is waited for twice, a second apart. */
    async step(server, byMs) {
      clocks[server].shift(byMs);
      const askedAt = Date.now();
      await until(async () => {
        expect(Date.now() - askedAt).toBeGreaterThan(2000);
        expect(Math.abs((await timeOf[server]()) - Date.now() - byMs)).toBeLessThan(SOON_MS);
      });
    },
  };
}

/** Reminders come on time by every way in, and a timely cancel wins, even one that the router is late to read. */
async function expectHealthy(t, router) {
  const sentAt = Date.now();
  await t.ripen.schedule({ id: 'after', delay: '5s' });
  await inTransaction(t, 'commit', (tx) => t.ripen.schedule({ id: 'after-in-tx', delay: '1s' }, { tx }));
  await inTransaction(t, 'commit', (tx) => t.ripen.schedule({ id: 'cancelled-in-tx', delay: '5s' }, { tx }));
  await t.ripen.cancel('cancelled-in-tx');
  await t.untilCalled('after', 'after-in-tx');
  expect(t.calls.get('after').dueAt).toBeGreaterThan(sentAt + 4000);

  const dueAt = Date.now() + 6000;
  await t.ripen.schedule({ id: 'cancelled-unread', dueAt });
  await t.ripen.schedule({ id: 'routed', delay: '0s' });
  await t.untilCalled('routed');
  await router.stop();
  await t.ripen.cancel('cancelled-unread');
  const isTimely = Date.now() < dueAt - 1000;
  await untilTime(t, dueAt + 1000);
  await t.serve({ roles: ['router'] });
  await t.ripen.schedule({ id: 'last', delay: '0s' });
  await t.untilCalled('last');
  const cancelled = [...t.calls.keys()].filter((id) => id.startsWith('cancelled'));
  expect({ cancelled, isTimely }).toEqual({ cancelled: [], isTimely: true });
  expect([...t.calls].filter(([, call]) => call.atMs < call.dueAt - 100)).toEqual([]);
}

const serveAll = (t) =>
  Promise.all([t.serve({ roles: ['router'] }), t.serve({ roles: ['tier', 'release', 'scanner', 'relay', 'catalog'] })]);

test.for([
  ['postgres', HOUR_MS],
  ['postgres', -HOUR_MS],
  ['broker', HOUR_MS],
  ['broker', -HOUR_MS],
])('a step of the clock of %s by %i ms leaves no lasting effect', async ([server, byMs], { onTestFinished }) => {
  const t = await installation(onTestFinished);
  const [router] = await serveAll(t);
  await t.ripen.scheduleMany([
    { id: 'distant', delay: '30m' },
    { id: 'distant-ordered', delay: '30m', orderKey: 'k' },
    { id: 'warm', delay: '0s' },
  ]);
  await inTransaction(t, 'commit', (tx) => t.ripen.schedule({ id: 'cancelled-during', delay: '30m' }, { tx }));
  await t.untilCalled('warm');

  await t.step(server, byMs);
  const sentAt = Date.now();
  await t.ripen.schedule({ id: 'during', delay: '6s' });
  await inTransaction(t, 'commit', (tx) => t.ripen.schedule({ id: 'during-in-tx', delay: '6s' }, { tx }));
  await sendPlain(t, 0, 'cancelled-during', null);
  await t.ripen.schedule({ id: 'cancelled-after', delay: '30m' });
  await until(
    async () => expect(await t.sql('select subject from {ns}.alarms')).toEqual([{ subject: server }]),
    SOON_MS,
  );
  await t.step(server, 0);

  await inTransaction(t, 'commit', (tx) => t.ripen.cancel('cancelled-after', { tx }));
  await expectHealthy(t, router);
  await t.untilCalled('during', 'during-in-tx');
  for (const id of ['during', 'during-in-tx']) expect(t.calls.get(id).atMs, id).toBeGreaterThan(sentAt + 4000);
  for (const id of ['distant', 'distant-ordered']) expect(await t.ripen.get(id)).toMatchObject({ state: 'waiting' });
  for (const id of ['cancelled-during', 'cancelled-after']) {
    expect(await t.ripen.get(id)).toMatchObject({ state: 'cancelled' });
  }
  // The catalog reads by itself, and must have placed it as the router did.
  expect((await t.ripen.get('during')).dueAt.getTime()).toBe(t.calls.get('during').dueAt);
});

test("watermarks come down again, when a process has started on Postgres's wrong clock", async ({ onTestFinished }) => {
  const t = await installation(onTestFinished);
  await t.step('postgres', HOUR_MS);
  const [router] = await serveAll(t);
  await untilTime(t, Date.now());
  const ahead = `select from {ns}.watermarks where applied_through_ms > ${Date.now() + HOUR_MS / 2}`;
  await until(async () => expect(await t.sql(ahead)).toHaveLength(2), SOON_MS);
  await t.step('postgres', 0);
  await until(async () => expect(await t.sql(ahead)).toEqual([]), SOON_MS);
  await expectHealthy(t, router);
});
