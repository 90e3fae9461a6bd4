import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { createTestRipen } from '../../src/testing/index.js';
import { servers } from '../support/servers.js';

const now = '2028-01-01T00:00:00Z';

async function kitWith(handler, options = {}) {
  const ripen = createTestRipen({ now, ...options });
  const consumer = await ripen.consume({ group: 'g', handlers: { '*': handler } });
  const elapsedMs = () => ripen.now().getTime() - Date.parse(now);
  return { ripen, consumer, elapsedMs };
}

async function openClient() {
  const client = new pg.Client(servers.databaseUrl);
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

test('fires at the due time, and not a millisecond before', async () => {
  const { ripen } = await kitWith({ run() {} });
  await ripen.schedule({ id: 'a', payload: { n: 1 }, delay: '30d' });
  await ripen.advanceTo('2028-01-30T23:59:59.999Z');
  expect(await ripen.waiting()).toMatchObject([{ id: 'a', payload: { n: 1 }, dueAt: new Date('2028-01-31') }]);
  expect(await ripen.deliveries()).toEqual([]);
  await ripen.advance('1ms');
  expect(await ripen.waiting()).toEqual([]);
  expect(await ripen.deliveries()).toMatchObject([{ group: 'g', outcome: 'delivered', recordedAt: ripen.now() }]);
});

test('plays out series, retries and follow-ups in order within one advance', async () => {
  const seen = [];
  const { ripen } = await kitWith({
    retry: ['1h'],
    async run({ kind, attempt, dueAt }) {
      seen.push(`${ripen.now().toISOString().slice(5, 13)} ${kind}`);
      if (kind !== 'charge') return;
      if (attempt === 1) throw new Error('down');
      await ripen.schedule({ id: `receipt:${dueAt.getTime()}`, kind: 'receipt', delay: '2h' });
    },
  });
  await ripen.schedule({ id: 'a', kind: 'charge', repeat: { every: 'month', on: 31, time: '09:00' } });
  await ripen.advance('70d');
  expect(seen).toEqual(['01-31', '02-29'].flatMap((d) => [`${d}T09 charge`, `${d}T10 charge`, `${d}T12 receipt`]));
  expect(await ripen.waiting()).toMatchObject([{ id: 'a', dueAt: new Date('2028-03-31T09:00Z') }]);
});

test('spaces attempts by their rate', async () => {
  const times = [];
  const { ripen, elapsedMs } = await kitWith({ rate: '5/s', run: () => times.push(elapsedMs()) });
  await ripen.scheduleMany(['a', 'b', 'c', 'd'].map((id) => ({ id, delay: '0s' })));
  await ripen.advance('1m');
  expect(times).toEqual([0, 200, 400, 600]);
});

test('keeps reminders for a stopped group, and asks a second one where to start', async () => {
  const handlers = { '*': { run() {} } };
  const { ripen, consumer } = await kitWith(handlers['*']);
  await consumer.stop();
  await ripen.scheduleMany([
    { id: 'a', delay: '1m' },
    { id: 'b', delay: '2m', expiresAfter: '1h' },
  ]);
  await ripen.advance('1d');
  await ripen.consume({ group: 'g', handlers });
  await ripen.advance('0s');
  await expect(ripen.consume({ group: 'new', handlers })).rejects.toThrow('from is needed');
  await ripen.consume({ group: 'new', handlers, from: 'latest' });
  await ripen.advance('0s');
  expect(await ripen.deliveries()).toMatchObject([
    { group: 'g', id: 'a', outcome: 'delivered' },
    { group: 'g', id: 'b', outcome: 'expired' },
  ]);
});

test('gives a group that gains a kind what is owed, and not what another has handled', async () => {
  const run = { run() {} };
  const ripen = createTestRipen({ now });
  await ripen.consume({ group: 'g', handlers: { default: run } });
  await ripen.consume({ group: 'late', handlers: { other: run }, from: 'latest' });
  await ripen.consume({ group: 'audit', handlers: { '*': run }, observe: true });
  await ripen.scheduleMany([
    { id: 'handled', delay: '1m' },
    { id: 'owed', kind: 'new', delay: '1m' },
  ]);
  await ripen.advance('1h');
  await ripen.consume({ group: 'late', handlers: { other: run, default: run, new: run } });
  await ripen.advance('0s');
  expect((await ripen.deliveries()).filter(({ group }) => group === 'late')).toMatchObject([{ id: 'owed' }]);
});

test('fails an attempt that outlasts its timeout', async () => {
  const { ripen } = await kitWith({ run: () => new Promise(() => {}), timeout: '10ms', retry: [] });
  await ripen.schedule({ id: 'a', delay: '1s' });
  await ripen.advance('1s');
  expect(await ripen.deadLetters()).toMatchObject([{ id: 'a', error: expect.stringContaining('timeout of 10ms') }]);
});

test('needs a database only for a handler that queries', async () => {
  const { ripen } = await kitWith({
    transaction: ({ id }, { tx }) => (id === 'a' ? ripen.schedule({ id: 'b', delay: '1h' }, { tx }) : tx.query('x')),
  });
  await ripen.schedule({ id: 'a', delay: '0s' });
  await ripen.advance('1m');
  expect(await ripen.waiting()).toMatchObject([{ id: 'b' }]);
  await expect(ripen.advance('1d')).rejects.toThrow('createTestRipen({ database })');
});

test('wraps a handler in a transaction on a mock', async () => {
  const queries = [];
  const database = { query: (text) => void queries.push(text) };
  const transaction = async ({ attempt }, { tx }) => {
    await tx.query('write');
    if (attempt === 1) throw new Error('down');
  };
  const { ripen } = await kitWith({ transaction }, { database });
  await ripen.schedule({ id: 'a', delay: '0s' });
  await ripen.advance('30s');
  expect(queries).toEqual(['begin', 'write', 'rollback', 'begin', 'write', 'commit']);
});

test("holds a caller's command until its transaction commits", async () => {
  const tx = await openClient();
  const { ripen } = await kitWith({ run() {} });
  await tx.query('begin');
  await ripen.schedule({ id: 'a', delay: '1h' }, { tx });
  expect(await ripen.waiting()).toEqual([]);
  await tx.query('commit');
  expect(await ripen.waiting()).toMatchObject([{ id: 'a' }]);
});

test("never commits the test's own open transaction", async () => {
  const database = await openClient();
  await database.query('create temporary table notes (id text)');
  const transaction = ({ id }, { tx }) => tx.query('insert into notes values ($1)', [id]);
  const { ripen } = await kitWith({ transaction }, { database });
  await ripen.schedule({ id: 'a', delay: '0s' });
  await database.query('begin');
  await ripen.advance('0s');
  expect((await database.query('table notes')).rows).toEqual([{ id: 'a' }]);
  await database.query('rollback');
  expect((await database.query('table notes')).rows).toEqual([]);
});

test('refuses to go back, to advance twice at once, and to spin', async () => {
  const { ripen } = await kitWith({ run: () => Promise.reject(new Error('down')), retry: () => '0s' });
  await expect(ripen.advanceTo('2027-01-01T00:00Z')).rejects.toThrow('cannot go back');
  await expect(ripen.advance('90')).rejects.toThrow('no unit');
  await ripen.schedule({ id: 'a', delay: '0s' });
  const spinning = ripen.advance('1s');
  await expect(ripen.advance('1s')).rejects.toThrow('already advancing');
  await expect(spinning).rejects.toThrow('with no delay');
});

test('loads neither a Kafka nor a Postgres driver', async () => {
  const program = `const { cache } = (await import('node:module')).createRequire(process.cwd() + '/');
    for (const name of ['ripen/testing', 'pg']) {
      await import(name);
      console.log(Object.keys(cache).some((path) => /node_modules.(pg|kafkajs)\\b/.test(path)));
    }`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program]);
  expect(stdout).toMatch(/false.*true/s);
});

test('calls a transactional handler twice on Postgres, and keeps one effect', async () => {
  const database = await openClient();
  await database.query('create temporary table notes (id text)');
  for (const [callTwice, expected] of [
    [undefined, 2],
    [false, 1],
  ]) {
    let calls = 0;
    const transaction = (_, { tx }) => tx.query('insert into notes values ($1)', [++calls]);
    const { ripen } = await kitWith({ transaction }, { database, callTwice });
    await ripen.schedule({ id: 'a', delay: '0s' });
    await ripen.advance('0s');
    expect((await database.query('delete from notes returning id')).rows).toEqual([{ id: String(expected) }]);
  }
});

test("with no database, calls a failing reminder's neighbour again", async () => {
  const calls = [];
  const transaction = ({ id }) => calls.push(id) && id === 'b' && Promise.reject(new Error('down'));
  const { ripen } = await kitWith({ transaction, retry: [] });
  await ripen.scheduleMany(['a', 'b'].map((id) => ({ id, delay: '0s' })));
  await ripen.advance('0s');
  expect(calls).toEqual(['a', 'b', 'a']);
  expect(await ripen.deliveries()).toMatchObject([{ outcome: 'delivered', attempts: 1 }, { outcome: 'dead' }]);
});

test("drops the commands of a handler's nested transaction that rolls back", async () => {
  const transaction = async (_, { tx }) => {
    for (const ending of ['rollback', 'commit']) {
      await tx.query('begin');
      await ripen.schedule({ id: ending, delay: '1h' }, { tx });
      await tx.query(ending);
    }
  };
  const { ripen } = await kitWith({ transaction }, { database: await openClient() });
  await ripen.schedule({ id: 'a', delay: '0s' });
  await ripen.advance('0s');
  expect(await ripen.waiting()).toMatchObject([{ id: 'commit' }]);
});

test("drops the commands after a savepoint that the caller's transaction rolls back to", async () => {
  const ripen = createTestRipen({ now });
  const tx = await openClient();
  const schedule = (id) => ripen.schedule({ id, delay: '1h' }, { tx });
  await tx.query('begin');
  await schedule('before');
  await tx.query('savepoint outer_one; savepoint inner_one');
  await schedule('released, then rolled back');
  await tx.query('release inner_one');
  await ripen.cancel('before', { tx });
  await tx.query('rollback to outer_one');
  await schedule('released');
  await tx.query('release outer_one');
  await schedule('after');
  expect(await ripen.waiting()).toEqual([]);
  await tx.query('commit');
  expect((await ripen.waiting()).map(({ id }) => id).sort()).toEqual(['after', 'before', 'released']);
});
