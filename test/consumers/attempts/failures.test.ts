import net from 'node:net';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { PermanentError, RetryError } from '../../../src/index.js';
import { count, now, numbered, outcomes, untilCount, untilDrained, untilGroupHasRead } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

const fail = (error) => () => Promise.reject(error);

test.concurrent('each way of failing leaves its outcome', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const dead = new Map();
  let timedOut;
  let onDeadFailed = false;
  const onDead = ({ id }, { reason }) => {
    if (!onDeadFailed) {
      onDeadFailed = true;
      throw new Error('called again');
    }
    dead.set(id, reason);
  };
  const declined = Object.assign(new Error('declined'), { code: 'card' });
  const handlers = {
    permanent: { run: fail(new PermanentError('no such user')), onDead },
    exhausted: { run: fail(new Error('down')), retry: { initial: '20ms', attempts: 3 }, onDead },
    'by-function': { run: fail(declined), retry: (_, earlier) => earlier[0]?.code !== 'card' && '20ms', onDead },
    'asks-sooner': { run: ({ attempt }) => attempt > 1 || fail(new RetryError({ delay: '50ms' }))() },
    'times-out': {
      run: (_, { signal }) => new Promise(() => (timedOut = signal)),
      timeout: '200ms',
      retry: [],
      onDead,
    },
    'guarded-run': { guard: () => false, run: fail(new Error('must not run')) },
    'guarded-transaction': { guard: async () => false, transaction: fail(new Error('must not run')) },
    misfit: { schema: z.object({ n: z.number() }), run() {}, onDead },
    coerced: { schema: z.object({ n: z.coerce.number() }), transaction: ({ payload }) => expect(payload.n).toBe(1) },
    'expires-first': { run: fail(new Error('down')), retry: ['2h'] },
    'commit-fails-once': {
      run: ({ attempt }) => attempt,
      commit: (_, result) => expect(result).toBe(2),
      retry: ['20ms'],
    },
    'outlives-its-lease': { run: () => new Promise((resolve) => setTimeout(resolve, 7000)) },
  };
  await t.ripen.consume({ group: 'g', handlers, lease: '3s' });
  const kinds = Object.keys(handlers);
  await t.ripen.scheduleMany(
    kinds.map((id) => ({ id, kind: id, payload: { n: '1' }, delay: '0s', expiresAfter: '1h' })),
  );

  const rows = await t.settled(kinds.length);
  expect(Object.fromEntries(rows.map((row) => [row.id, `${row.outcome} ${row.attempts}`]))).toEqual({
    permanent: 'dead 1',
    exhausted: 'dead 3',
    'by-function': 'dead 2',
    'asks-sooner': 'delivered 2',
    'times-out': 'dead 1',
    'guarded-run': 'skipped 1',
    'guarded-transaction': 'skipped 1',
    misfit: 'dead 0',
    coerced: 'delivered 1',
    'expires-first': 'expired 1',
    'commit-fails-once': 'delivered 2',
    'outlives-its-lease': 'delivered 1',
  });
  expect(timedOut.reason).toMatchObject({ code: 'timeout' });
  await until(() => expect(dead.size).toBe(5));
  expect(Object.fromEntries(dead)).toMatchObject({ permanent: 'permanent', misfit: 'invalid-payload' });
});

test.concurrent('Overdue on arrival: fires at once unless expired, and only once', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const at = await now(t);
  await t.ripen.scheduleMany([
    { id: 'now', dueAt: at },
    { id: 'just-past', dueAt: at - 2000 },
    { id: 'yesterday', dueAt: at - 86_400_000 },
    { id: 'stale', dueAt: at - 86_400_000, expiresAfter: '1h' },
  ]);
  const first = [await t.serve(), await t.consumeAll()];
  const rows = await t.settled(4);
  expect(outcomes(rows)).toEqual({
    now: 'delivered',
    'just-past': 'delivered',
    yesterday: 'delivered',
    stale: 'expired',
  });
  await Promise.all(first.map((running) => running.stop()));
  await t.serve();
  await t.consumeAll();
  await untilDrained(t);
  expect(await t.deliveries()).toEqual(rows);
  expect(await count(t, 'tallies')).toBe(0);
});

test.concurrent('Growing record: the largest payload survives tiers and 50 failures', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const payload = Buffer.from(Array.from({ length: 256 << 10 }, (_, index) => Math.imul(index, 2654435761) >>> 24));
  let last;
  const run = fail(new Error(`\0\ud800${'long '.repeat(100_000)}`));
  const retry = { initial: '0s', attempts: 50 };
  await t.ripen.consume({ group: 'g', handlers: { default: { run, retry, onDead: (reminder) => (last = reminder) } } });
  await t.ripen.schedule({ id: 'big', payload, delay: '13s' });
  await until(() => expect(last).toBeDefined());
  expect(last.payload.equals(payload)).toBe(true);
  expect(last.failures).toHaveLength(50);
});

test.concurrent('Noisy neighbour: a kind that keeps failing delays no other', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  let isDown = true;
  const digest = { run: () => isDown && fail(new Error('down'))(), retry: { initial: '1s', factor: 1, attempts: 500 } };
  await t.ripen.consume({ group: 'g', maxPending: 200, handlers: { digest, order: t.writeEffects('g') } });
  await t.ripen.scheduleMany(numbered('digest', 3000).map((id) => ({ id, kind: 'digest', lane: 'bulk', delay: '0s' })));
  await untilCount(t, 'pending where failed >= 2', 3000);
  await t.ripen.schedule({ id: 'order', kind: 'order', delay: '1s' });
  expect(await t.settled(1)).toHaveLength(3001);
  isDown = false;
  await t.settled(3001);
});

test.concurrent('concurrency and rates hold, across processes and per key', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const starts = { whole: [], a: [], b: [] };
  const note = ({ payload }) => starts[payload].push(Date.now());
  let running = 0;
  let most = 0;
  async function slow() {
    most = Math.max(most, ++running);
    await new Promise((resolve) => setTimeout(resolve, 100));
    running--;
  }
  const handlers = {
    whole: { run: note, rate: '20/s' },
    keyed: { run: note, rate: { limit: '10/s', key: (r) => r.payload } },
  };
  await t.ripen.consume({ group: 'g', handlers });
  await (await t.client()).consume({ group: 'g', handlers: { ...handlers, slow: { run: slow, concurrency: 3 } } });
  const before = Date.now();
  const batch = (kind, payload, size) => numbered(payload, size).map((id) => ({ id, kind, payload, delay: '1s' }));
  await t.ripen.scheduleMany([
    ...batch('whole', 'whole', 100),
    ...batch('keyed', 'a', 50),
    ...batch('keyed', 'b', 10),
    ...batch('slow', 'slow', 30),
  ]);
  expect((await t.settled(190)).filter((row) => row.attempts !== 1)).toEqual([]);
  expect(most).toBe(3);
  for (const [key, gapMs] of [
    ['whole', 50],
    ['a', 100],
    ['b', 100],
  ]) {
    expect(starts[key].filter((at, index) => at < before + 990 + index * gapMs)).toEqual([]);
  }
  expect(starts.b.at(-1)).toBeLessThan(starts.a.at(-1));
});

test.concurrent('an outage of the database uses up no attempts, and is named', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const url = new URL(t.options.databaseUrl);
  const { hostname, port } = url;
  const sockets = new Set();
  let isUp = true;
  const proxy = net.createServer((client) => {
    if (!isUp) return client.destroy();
    const server = net.connect(Number(port), hostname);
    for (const socket of [client, server]) sockets.add(socket.on('error', () => {}));
    client.pipe(server).pipe(client);
  });
  await new Promise((resolve) => proxy.listen(0, '127.0.0.1', resolve));
  proxy.unref();
  url.host = `127.0.0.1:${proxy.address().port}`;

  const cut = new Set();
  const cutOnce = (id) => {
    if (cut.has(id)) return;
    cut.add(id);
    isUp = false;
    for (const socket of sockets) socket.destroy();
  };
  const transaction = ({ id }, { tx }) => {
    cutOnce(id);
    return tx.query('select 1');
  };
  await t.serve();
  const handlers = { transaction: { transaction, retry: [] }, run: { run: ({ id }) => cutOnce(id), retry: [] } };
  await (await t.client({ databaseUrl: url.href })).consume({ group: 'g', handlers });
  for (const [index, id] of ['transaction', 'run'].entries()) {
    t.logs.length = 0;
    await t.ripen.schedule({ id, kind: id, delay: '0s' });
    await until(() => expect(t.logs.map(({ message }) => message).join()).toContain(`Postgres at ${url.host}`));
    isUp = true;
    await t.settled(index + 1);
  }
  expect(await t.deliveries()).toMatchObject(Array(2).fill({ outcome: 'delivered', attempts: 1 }));
});

test.concurrent('a kind that this process lacks waits for one that has it', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const newer = { old: t.writeEffects('g'), new: t.writeEffects('g') };
  await (await t.ripen.consume({ group: 'g', handlers: newer })).stop();
  await t.ripen.consume({ group: 'g', handlers: { old: t.writeEffects('g') } });
  await t.ripen.scheduleMany(['new', 'old'].map((id) => ({ id, kind: id, delay: '0s' })));
  await untilGroupHasRead(t);
  await t.settled(1);
  expect(outcomes(await t.deliveries())).toEqual({ new: 'pending', old: 'delivered' });
  await t.ripen.consume({ group: 'g', handlers: newer });
  await t.settled(2);
  expect(await t.effects()).toEqual(['new', 'old']);
});
