import { expect, test } from 'vitest';
import {
  count,
  inTransaction,
  now,
  serveWith,
  untilApplied,
  untilCount,
  untilDrained,
  untilTime,
} from '../../flow/support.js';
import { install } from '../../support/installation.js';

const gaps = (rows) => rows.slice(1).map((row, index) => row.due_at - rows[index].due_at);

test.concurrent('declaring the same series again changes nothing, ended or not', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  await t.consumeAll();
  const series = { id: 's', payload: 1, repeat: { every: '1s', count: 3, missed: 'all' } };
  const declare = () =>
    Promise.all([
      t.ripen.schedule(series),
      t.ripen.replace(series),
      inTransaction(t, 'commit', (tx) => t.ripen.replace(series, { tx })),
    ]);
  await declare();
  await t.settled(1);
  await declare();
  await t.settled(3);
  await untilDrained(t);
  const stored = await t.sql('select * from {ns}.series');
  await declare();
  await t.ripen.schedule({ ...series, repeat: { every: '2s' } });
  await untilCount(t, `dead_letters where reason = 'id-conflict'`, 1);
  await untilDrained(t);
  expect(await t.sql('select * from {ns}.series')).toEqual(stored);
  expect(gaps(await t.deliveries())).toEqual([1000, 1000]);
});

test.concurrent('Id reuse: cancelled and made again by three clients, one series lives', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  await t.consumeAll();
  const series = { id: 's', repeat: { every: '1s', missed: 'all' } };
  await t.ripen.schedule(series);
  await t.settled(1);
  const clients = await Promise.all([t.client(), t.client(), t.client()]);
  await Promise.all(clients.map((client) => client.cancel('s').then(() => client.schedule(series))));
  const at = await now(t);
  await untilCount(t, `watermark where exists (select from {ns}.ledger where due_ms > ${at + 5000})`, 1);
  const later = (await t.deliveries()).filter((row) => row.due_at > at + 1000 && row.due_at < at + 4500);
  expect(new Set(later.map((row) => row.generation)).size).toBe(1);
  expect(new Set(gaps(later))).toEqual(new Set([1000]));
  expect(await count(t, 'series')).toBe(1);
});

test.concurrent('replace, cancel and tags act on a series', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  await t.consumeAll();
  const ids = ['by-id', 'by-tag', 'new-rule', 'now-single'];
  await t.ripen.scheduleMany(ids.map((id) => ({ id, tags: [id], repeat: { every: '1s' } })));
  await t.settled(4);
  await t.ripen.cancel('by-id');
  await t.ripen.cancel({ tag: 'by-tag' });
  await t.ripen.replace({
    id: 'new-rule',
    repeat: { every: 'month', on: 31, time: '09:00', startAt: '2090-01-01T00:00Z' },
  });
  await t.ripen.replace({ id: 'now-single', delay: '4s' });
  const at = await now(t);
  await untilCount(t, `deliveries where id = 'now-single' and occurrence = 0`, 1);
  await untilCount(t, 'series', 1);
  expect(await count(t, `ledger where occurrence > ${at + 1000}`)).toBe(0);
});

test.concurrent('Early wake-up: early timers and a clock that steps back leave no gap', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, horizon: '5s' });
  let stepMs = 0;
  await serveWith(t, onTestFinished, undefined, async (connections) => {
    const { clock } = await connections.runtime();
    const { sleep } = clock;
    const trueNow = clock.now.bind(clock);
    clock.sleep = (ms, signal) => sleep(ms - 15, signal);
    clock.now = () => trueNow() + stepMs;
  });
  await t.consumeAll();
  await t.ripen.schedule({ id: 's', repeat: { every: '1s', count: 10, missed: 'all' } });
  for (const [reached, step] of [
    [2, 1000],
    [4, 0],
    [6, -1000],
  ]) {
    await t.settled(reached);
    stepMs = step;
  }
  await t.settled(10);
  await untilDrained(t);
  expect(gaps(await t.deliveries())).toEqual(Array(9).fill(1000));
});

test.concurrent('Missed runs: after three hours, 0, 1 or 36, in phase', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.consumeAll();
  // Declared three hours and two minutes ago, and not served since.
  const declaredAt = (await now(t)) - 182 * 60_000;
  await inTransaction(t, 'commit', async (tx) => {
    for (const id of ['skip', 'latest', 'all'])
      await t.ripen.schedule({ id, repeat: { every: '5m', missed: id } }, { tx });
  });
  await t.sql(
    `update {ns}.outbox_commands set at_ms = ${declaredAt}; update {ns}.watermarks set applied_through_ms = 0;
     update {ns}.front_watermarks set applied_through_ms = 0`,
  );
  await t.serve();
  const nextDueAt = declaredAt + 185 * 60_000;
  await untilCount(t, `series where next_due_ms = ${nextDueAt}`, 3);
  await untilDrained(t);
  const rows = await t.deliveries();
  expect(gaps(rows.filter(({ id }) => id === 'all'))).toEqual(Array(35).fill(300_000));
  expect(rows.filter(({ id }) => id !== 'all')).toMatchObject([
    { id: 'latest', due_at: new Date(nextDueAt - 300_000) },
  ]);
});

test.concurrent('release applies `missed` to occurrences already on their way', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.consumeAll();
  await t.serve({ roles: ['router', 'relay', 'scanner', 'tier'] });
  await t.ripen.scheduleMany(['latest', 'all'].map((id) => ({ id, repeat: { every: '1s', count: 4, missed: id } })));
  await untilCount(t, 'series where next_due_ms is null', 2);
  await untilTime(t, (await now(t)) + 4000);
  await untilApplied(t);
  await t.serve({ roles: ['release'] });
  await untilDrained(t);
  expect(await t.effects()).toEqual(['all', 'all', 'all', 'all', 'latest']);
});
