import { expect, test } from 'vitest';
import { startHttp } from '../../src/http/server.js';
import { createTestRipen } from '../../src/testing/index.js';
import { caller } from '../http/support.js';
import { install, until } from '../support/installation.js';
import { count, inTransaction, sendPlain, untilDrained } from './support.js';

const second = (id, fields = {}) => ({ id, delay: '0s', payload: 'second', keepFirst: true, ...fields });

async function running(finished, roles?) {
  const t = await install({ finished, tiers: ['5s'] });
  const calls = [];
  await Promise.all([
    t.serve({ roles }),
    t.ripen.consume({ group: 'g', handlers: { '*': { transaction: (reminder) => void calls.push(reminder) } } }),
  ]);
  /** Two that are sent last, one for each way through release, show that the others have been judged. */
  async function delivered() {
    await t.ripen.scheduleMany([second('~last'), second('~ordered', { orderKey: 'k' })]);
    await until(() => expect(calls.filter(({ id }) => id.startsWith('~'))).toHaveLength(2));
    await untilDrained(t, []);
    expect(await count(t, 'dead_letters')).toBe(0);
    return calls.flatMap(({ id, payload }) => (id.startsWith('~') ? [] : `${id} ${payload}`)).sort();
  }
  return { t, calls, delivered };
}

/** Returns what is delivered at once. */
async function story(ripen) {
  const first = (id, fields = {}) => ripen.schedule({ id, delay: '30m', payload: 'first', ...fields });
  await first('sooner', { keepFirst: true });
  await first('plain');
  await first('parked', { delay: '30d' });
  await first('series', { delay: undefined, repeat: { every: '1d' } });
  await first('ordered', { orderKey: 'k' });
  await first('freed');
  await ripen.cancel('freed');
  await first('untagged-before', { tags: ['before'] });
  // It gave way, so it does not hold the id once the first is cancelled.
  await first('untagged-before', { keepFirst: true });
  await ripen.cancel({ tag: 'before' });
  await first('untagged-after', { tags: ['after'] });
  const ids = ['sooner', 'plain', 'parked', 'series', 'freed', 'unused', 'untagged-before', 'untagged-after'];
  await ripen.scheduleMany([...ids.map((id) => second(id)), second('ordered', { orderKey: 'k' })]);
  for (const tag of ['before', 'after']) await ripen.cancel({ tag });
  return ['freed second', 'untagged-before second', 'unused second'];
}

test.concurrent('the first is kept, even if the second is due sooner', async ({ onTestFinished }) => {
  const { t, calls, delivered } = await running(onTestFinished);
  const expected = await story(t.ripen);
  expect(await delivered()).toEqual(expected);
  expect(calls[0].headers).toEqual({});
  expect(await t.ripen.get('plain')).toMatchObject({ state: 'waiting', payload: 'first' });
  expect(await count(t, `catalog where id = 'plain'`)).toBe(1);
});

test('the test kit agrees', async () => {
  const kit = createTestRipen();
  const calls = [];
  await kit.consume({
    group: 'g',
    handlers: { '*': { run: ({ id, payload }) => void calls.push(`${id} ${payload}`) } },
  });
  const expected = await story(kit);
  await kit.advance('1s');
  expect(calls.sort()).toEqual(expected);
});

test.concurrent('every way in takes it, and it needs no catalog among those that ask for it', async (context) => {
  const { t, delivered } = await running(context.onTestFinished, ['router', 'tier', 'release', 'scanner', 'relay']);
  const http = await startHttp(t.connections, { port: 0 });
  context.onTestFinished(() => http.stop());
  const ways = {
    library: (id) => t.ripen.schedule(second(id)),
    tx: (id) => inTransaction(t, 'commit', (tx) => t.ripen.schedule(second(id), { tx })),
    sql: (id) => t.sql(`select {ns}.schedule($1, payload => '"second"', delay => '0s', keep_first => true)`, [id]),
    header: (id) => sendPlain(t, 0, id, 'second', { 'ripen-delay': '0s', 'ripen-keep-first': 'true' }),
    cli: (id) => t.cli(['schedule', '--id', id, '--delay', '0s', '--payload', '"second"', '--keep-first']).exited,
    http: (id) => caller(http.url)('POST', '/v1/reminders', second(id)),
  };
  const names = Object.keys(ways);
  await t.ripen.scheduleMany(names.map((id) => ({ id, delay: '30m', keepFirst: true })));
  await until(async () => expect(await count(t, 'catalog')).toBe(names.length));
  await Promise.all(Object.entries(ways).flatMap(([id, send]) => [send(id), send(`new-${id}`)]));
  expect(await delivered()).toEqual(names.map((id) => `new-${id} second`).sort());

  await expect(t.ripen.replace(second('a'))).rejects.toMatchObject({ code: 'invalid-input', field: 'keepFirst' });
  await expect(t.ripen.schedule(second('a', { keepFirst: 'no' }))).rejects.toThrow('is not true or false');
  const both = `select {ns}.schedule('a', delay => '0s', keep_first => true, replace => true)`;
  await expect(t.sql(both)).rejects.toThrow('keep_first does not go with replace');
});
