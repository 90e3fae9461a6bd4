import { expect, test } from 'vitest';
import { PermanentError } from '../../src/index.js';
import { createTestRipen } from '../../src/testing/index.js';

const now = Date.parse('2027-03-15T09:00Z');

test('a move leaves a conflicting use of the id to become a dead letter', async () => {
  const ripen = createTestRipen({ now });
  const seen = [];
  await ripen.consume({ group: 'g', handlers: { '*': { run: ({ kind }) => seen.push(kind) } } });
  await ripen.schedule({ id: 'x', kind: 'first', delay: '1h' });
  await ripen.schedule({ id: 'x', kind: 'mistake', delay: '30d' });
  expect(await ripen.reschedule('x', { delay: '2h' })).toBe(true);
  await ripen.advance('31d');
  expect(seen).toEqual(['first']);
  expect(await ripen.deadLetters()).toMatchObject([{ id: 'x', kind: 'mistake', reason: 'id-conflict' }]);
});

test('reschedule moves what waits, there and back, and nothing else', async () => {
  const ripen = createTestRipen({ now });
  const seen = [];
  await ripen.consume({
    group: 'g',
    handlers: { '*': { run: ({ id, payload }) => seen.push([id, payload, ripen.now() - now]) } },
  });
  const ids = ['sooner', 'later', 'back', 'cancelled-before', 'cancelled-after', 'twice', 'twice'];
  await ripen.scheduleMany(ids.map((id) => ({ id, payload: 1, tags: [id], delay: '10s' })));
  await ripen.schedule({ id: 'imminent', delay: '1s' });
  await ripen.cancel({ tag: 'cancelled-before' });
  const move = (id, delay) => ripen.reschedule(id, { delay });
  const moves = { sooner: '2s', later: '30s', back: '5s', 'cancelled-after': '5s', twice: '20s' };
  for (const [id, delay] of Object.entries(moves)) expect(await move(id, delay)).toBe(true);
  expect(await move('back', '10s')).toBe(true);
  for (const id of ['cancelled-before', 'unknown', 'imminent']) expect(await move(id, '1h')).toBe(false);
  await ripen.cancel({ tag: 'cancelled-after' });
  expect((await ripen.waiting()).map(({ id }) => id)).toEqual(['imminent', 'sooner', 'back', 'twice', 'later']);
  await ripen.advance('2h');
  expect(seen).toEqual([
    ['imminent', undefined, 1000],
    ['sooner', 1, 2000],
    ['back', 1, 10_000],
    ['twice', 1, 20_000],
    ['later', 1, 30_000],
  ]);
  expect(await move('later', '1h')).toBe(false);
  expect(await ripen.get('later')).toMatchObject({ state: 'delivered', movedFrom: new Date(now + 10_000) });
});

test('erase leaves outcomes, and no payload or error, for this group or a later one', async () => {
  const ripen = createTestRipen({ now });
  const failing = (Failure) => ({ retry: ['1h'], run: ({ payload }) => Promise.reject(new Failure(payload)) });
  const handlers = { done: { run() {} }, retried: failing(Error), dead: failing(PermanentError) };
  await ripen.consume({ group: 'first', handlers });
  const ids = [...Object.keys(handlers), 'waiting'];
  const one = (id) => ({ id, kind: id, delay: id === 'waiting' ? '1h' : '1s', tags: ['user:9'], payload: 'secret' });
  await ripen.scheduleMany(ids.map(one));
  await ripen.advance('1m');
  const all = async () =>
    JSON.stringify(
      await Promise.all([ripen.waiting(), ripen.deliveries(), ripen.deadLetters(), ...ids.map(ripen.get)]),
    );

  expect(await ripen.erase({ tag: 'user:9' }, { preview: true })).toMatchObject({ executed: false, reminders: 4 });
  expect(await all()).toContain('secret');
  expect(await ripen.erase({ tag: 'user:9' })).toMatchObject({ executed: true, reminders: 4 });
  await ripen.consume({ group: 'second', from: 'oldest', handlers });
  await ripen.advance('2h');
  expect(await all()).not.toContain('secret');
  const outcomes = (await ripen.deliveries()).map(({ group, outcome }) => `${group} ${outcome}`);
  expect(outcomes).toEqual(['first delivered', 'first cancelled', 'first dead', ...Array(3).fill('second cancelled')]);
});

test.each([
  [(ripen) => ripen.reschedule('a', {}), 'give one of delay and dueAt'],
  [(ripen) => ripen.reschedule('a', { delay: '1s', dueAt: now }), 'give one of delay and dueAt'],
  [(ripen) => ripen.reschedule('a', { delay: '90' }), 'has no unit'],
  [(ripen) => ripen.reschedule('a', { dueAt: '2227-01-01T00:00Z' }), 'over 100 years'],
  [(ripen) => ripen.reschedule('a', '1h'), 'is not an object'],
  [(ripen) => ripen.reschedule('daily', { delay: '1s' }), '"daily" is a series'],
  [(ripen) => ripen.erase({ tag: undefined }), 'tag is missing'],
  [(ripen) => ripen.erase({ kind: 'a' }), 'kind'],
  [(ripen) => ripen.erase('daily', { dryRun: true }), 'dryRun'],
  [(ripen) => ripen.erase('daily', { preview: 'yes' }), 'is not true or false'],
])('bad input %# is refused, and changes nothing', async (call, message) => {
  const ripen = createTestRipen({ now });
  await ripen.schedule({ id: 'daily', repeat: { every: '1d' } });
  await expect(call(ripen)).rejects.toMatchObject({ code: 'invalid-input', message: expect.stringContaining(message) });
  expect(await ripen.waiting()).toHaveLength(1);
});
