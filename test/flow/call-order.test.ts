/** One client's calls apply in their order, and a call that is refused changes nothing. */
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Connections } from '../../src/app/connections.js';
import { setupScript } from '../../src/app/setup-script.js';
import { setup } from '../../src/index.js';
import { migrationScript } from '../../src/store/installation/migrate.js';
import { createTestRipen } from '../../src/testing/index.js';
import { install, until } from '../support/installation.js';
import { inTransaction, numbered, untilDrained } from './support.js';

const HOUR_MS = 3_600_000;
const cleanups = [];
const later = (cleanup) => cleanups.unshift(cleanup);
let t;

beforeAll(async () => {
  t = await install({ finished: later, partitions: 3, tiers: ['5s'] });
  await Promise.all([t.serve(), t.consumeAll()]);
});
afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

async function database(name) {
  const url = new URL(t.options.databaseUrl);
  url.pathname = `${t.namespace}_${name}`;
  await t.sql(`create database ${t.namespace}_${name}`);
  const pool = new pg.Pool({ connectionString: url.href }).on('error', () => {});
  later(async () => {
    await pool.end();
    await t.sql(`drop database ${t.namespace}_${name} with (force)`);
  });
  return { url: url.href, pool };
}

async function client(settings) {
  const ripen = await t.client(settings);
  later(() => ripen.close());
  return ripen;
}

const effectsOf = async (prefix) => (await t.effects()).filter((id) => id.startsWith(prefix));

describe.concurrent.for(['real', 'kit'])('with calls that are not awaited, %s', (where) => {
  const inHours = (hours) => new Date(Date.now() + hours * HOUR_MS);
  async function waiting(id) {
    const ripen = where === 'kit' ? createTestRipen() : t.ripen;
    await ripen.schedule({ id, tags: [id], dueAt: inHours(2), payload: 'old' });
    return ripen;
  }
  const storyBecomes = (ripen, id, story) =>
    until(async () => expect(await ripen.get(id)).toMatchObject(story), 20_000);

  test('the last move stands', async () => {
    const both = async (id) => {
      const ripen = await waiting(id);
      const [first, last] = [inHours(1), inHours(24)];
      const answers = await Promise.all([first, last].map((dueAt) => ripen.reschedule(id, { dueAt })));
      expect(answers).toEqual([true, true]);
      expect(await ripen.get(id)).toMatchObject({ dueAt: last, movedFrom: first });
    };
    await Promise.all(numbered('twice', 10).map(both));
  });

  test('a replace after a move is not moved', async () => {
    const ripen = await waiting('replaced');
    const dueAt = inHours(5);
    const moved = ripen.reschedule('replaced', { delay: '24h' });
    await ripen.replace({ id: 'replaced', dueAt, payload: 'new' });
    expect(await moved).toBe(true);
    await storyBecomes(ripen, 'replaced', { state: 'waiting', dueAt, payload: 'new' });
  });

  test('a move finds the reminder before it, and not the one after it', async () => {
    const ripen = await waiting('unused');
    const dueAt = inHours(5);
    const answers = await Promise.all([
      ripen.schedule({ id: 'before', dueAt }),
      ripen.reschedule('before', { delay: '24h' }),
      ripen.reschedule('after', { delay: '24h' }),
      ripen.schedule({ id: 'after', dueAt }),
    ]);
    expect(answers).toEqual([undefined, true, false, undefined]);
    await storyBecomes(ripen, 'after', { dueAt });
  });

  test.for(['id', 'tag'])('an erasure by %s spares what is scheduled after it', async (by) => {
    const id = `erased-by-${by}`;
    const ripen = await waiting(id);
    const next = { id: by === 'id' ? id : `after-${id}`, tags: [id], delay: '3h', payload: 'new' };
    await Promise.all([ripen.erase(by === 'id' ? id : { tag: id }), ripen.schedule(next)]);
    await storyBecomes(ripen, next.id, { state: 'waiting', payload: 'new' });
  });
});

test.concurrent('a cancel does not overtake the end of a large batch', async () => {
  const ids = numbered('batch', 20_000);
  const ripen = await client();
  await Promise.all([ripen.scheduleMany(ids.map((id) => ({ id, delay: '30m' }))), ripen.cancel(ids.at(-1))]);
  const story = () => ripen.get(ids.at(-1));
  await until(async () => expect((await story()).history).toHaveLength(2));
  expect(await story()).toMatchObject({ state: 'cancelled' });
});

test.concurrent.for(["a service's", "Ripen's"])(
  'a plain call follows a cancel committed in %s database',
  async (whose) => {
    const own = whose === "Ripen's" ? { pool: t.pool } : await database('service');
    if (own.url) await setup({ ...t.options, serviceDatabase: own.url });
    const ripen = await client({ serviceDatabase: own.url });
    const ids = numbered(whose, 20);
    for (const [index, id] of ids.entries()) {
      await inTransaction(own, 'commit', (tx) => ripen.cancel(index % 2 ? id : { tag: id }, { tx }));
      await ripen.schedule({ id, tags: [id], delay: '1500ms' });
    }
    // It does not wait for a transaction that is open.
    await inTransaction(own, 'rollback', async (tx) => {
      await ripen.cancel(`${whose}-open`, { tx });
      await ripen.schedule({ id: `${whose}-open`, delay: '1500ms' });
    });
    await until(async () => expect(await effectsOf(whose)).toContain(`${whose}-open`));
    await until(async () => expect(await effectsOf(whose)).toEqual([`${whose}-open`, ...ids]), 10_000);
  },
);

test.concurrent("under a service's role an erasure changes nothing, and a move works", async () => {
  const role = `${t.namespace}_role`;
  await t.sql(`create role ${role} login password '${role}'`);
  later(() => t.sql(`drop owned by ${role}; drop role ${role}`));
  const connections = new Connections(t.options);
  await t.sql(await setupScript(connections, 'service-role', { role }).finally(() => connections.close()));
  const url = Object.assign(new URL(t.options.databaseUrl), { username: role, password: role });
  const ripen = await client({ databaseUrl: url.href });
  await ripen.schedule({ id: 'guarded', delay: '2h', payload: 'kept' });
  await expect(ripen.erase('guarded')).rejects.toMatchObject({ code: 'access-denied' });
  expect(await ripen.reschedule('guarded', { delay: '3h' })).toBe(true);
  expect(await ripen.get('guarded')).toMatchObject({ state: 'waiting', payload: 'kept' });
});

test("a client with another installation's database sends nothing", async () => {
  const [empty, staging] = [await database('empty'), await database('staging')];
  await staging.pool.query(await migrationScript(t.namespace));
  for (const { url } of [empty, staging]) {
    const ripen = await client({ databaseUrl: url });
    for (const call of [() => ripen.schedule({ id: 'stray', delay: '0s' }), () => ripen.cancel('stray')]) {
      await expect(call()).rejects.toMatchObject({
        code: 'invalid-settings',
        message: expect.stringMatching('bound to'),
      });
    }
  }
  const fromEnvironment = (id, url) => {
    const code = `const ripen = await (await import('${new URL('../../dist/index.js', import.meta.url)}')).connect();
      await ripen.schedule({ id: '${id}', delay: '0s' }).finally(() => ripen.close());`;
    return t.node(['--input-type=module', '-e', code], { DATABASE_URL: url }).exited;
  };
  // An application's own database says nothing, and nor does one that is away.
  const codes = [
    fromEnvironment('stray', staging.url),
    fromEnvironment('stray-unrelated', empty.url),
    fromEnvironment('stray-away', 'postgres://nobody@127.0.0.1:1/none'),
  ];
  expect(await Promise.all(codes)).toEqual([1, 0, 0]);
  await untilDrained(t, []);
  expect(await effectsOf('stray')).toEqual(['stray-away', 'stray-unrelated']);
});
