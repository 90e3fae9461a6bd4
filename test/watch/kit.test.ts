import { expect, test } from 'vitest';
import { EventTimes } from '../../src/core/flow/watching.js';
import { createTestRipen } from '../../src/testing/index.js';
import { orderTimeouts } from './support.js';

const NOW = Date.UTC(2028, 0, 1);
const MINUTE = 60_000;

async function kitWith(topics = orderTimeouts('orders', 'payments', '15m')) {
  const kit = createTestRipen({ now: NOW });
  const watcher = await kit.watch({ name: 'w', topics });
  const waiting = async () => (await kit.waiting()).map(({ id, dueAt }) => `${id} ${(dueAt - NOW) / MINUTE}`);
  return { kit, watcher, waiting };
}

test('a delay counts from the event, but from no later than now', async () => {
  const { kit, waiting } = await kitWith();
  await kit.emit('orders', { value: { id: 1 }, timestamp: NOW - 5 * MINUTE });
  await kit.emit('orders', { value: { id: 2 }, timestamp: NOW + 60 * MINUTE });
  await kit.emit('orders', { value: { id: 3 }, timestamp: NOW - 10 * MINUTE });
  expect(await waiting()).toEqual(['expiry:3 5', 'expiry:1 10', 'expiry:2 15']);
});

test('commands apply in the order of their events, however they are read', async () => {
  const { kit, waiting } = await kitWith();
  await kit.emit('payments', { value: { orderId: 'earlier' }, timestamp: NOW - 3 * MINUTE });
  await kit.emit('payments', { value: { orderId: 'paid' }, timestamp: NOW - MINUTE });
  for (const id of ['paid', 'earlier']) await kit.emit('orders', { value: { id }, timestamp: NOW - 2 * MINUTE });
  await kit.emit('orders', { value: { id: 'by hand' } });
  await kit.cancel('expiry:by hand');
  expect(await waiting()).toEqual(['expiry:earlier 13']);
});

test('a function gets the whole event, and may return a list, nothing or a promise', async () => {
  const seen = [];
  const { kit, waiting } = await kitWith({
    async t(event) {
      seen.push(event);
      return event.key && [{ schedule: { id: 'a', delay: '1m' } }, undefined, { replace: { id: 'a', delay: '2m' } }];
    },
  });
  await kit.emit('t', { key: 'k', value: { n: 2n ** 60n }, headers: { h: 'v' } });
  await kit.emit('t', {});
  expect(seen).toMatchObject([
    { topic: 't', partition: 0, offset: 0, timestamp: NOW, key: 'k', value: { n: 2n ** 60n }, headers: { h: 'v' } },
    { offset: 1, key: null, value: undefined, valueBytes: null },
  ]);
  expect(await waiting()).toEqual(['a 2']);
});

test.each([
  [{ id: 'a', delay: '1m' }, 'is not a command'],
  [{ schedule: { id: 'a', delay: '90' } }, 'has no unit'],
  [{ schedule: { id: 'a', delay: '1m', commandId: '1'.repeat(32) } }, 'makes its own'],
  [[{ schedule: { id: 'a', delay: '1m' } }, { cancel: 7 }], 'not something to cancel'],
])('returning %j gives no command', async (returned, words) => {
  const { kit, waiting } = await kitWith({ t: () => returned });
  await expect(kit.emit('t', {})).rejects.toThrow(words);
  expect(await waiting()).toEqual([]);
});

test('bad options are refused, and so is an event that no watcher would read', async () => {
  const { kit, watcher } = await kitWith();
  await expect(kit.watch({ name: 'a b', topics: { t() {} } })).rejects.toThrow('name must be');
  await expect(kit.watch({ name: 'a', topics: {} })).rejects.toThrow('names none');
  await expect(kit.watch({ name: 'a', topics: { t: {} } })).rejects.toThrow('not a function');
  await watcher.stop();
  await expect(kit.emit('orders', {})).rejects.toThrow('no running watcher');
});

test('a second reading gives events the times of the first, though their timestamps have since passed', () => {
  const records = [900, 1500, 0, 800].map((timestamp, offset) => ({ offset, timestamp }));
  const read = (times) => records.map(({ offset, timestamp }) => Object.values(times.timesOf(offset, timestamp)));
  const first = new EventTimes('');
  expect(first.sight(records, 1000)).toBe(true);
  const second = new EventTimes(first.note);
  expect(second.sight(records, 2000)).toBe(false);
  const expected = [
    [900, 900],
    [1000, 1000],
    [1000, 1000],
    [1000, 800],
  ];
  expect([read(first), read(second)]).toEqual([expected, expected]);
  second.passed(4);
  expect(second.note).toBe('1000');
});
