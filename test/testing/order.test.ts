import { expect, test } from 'vitest';
import { openNotices } from '../../examples/chat/quiet-hours.js';
import { toCommand } from '../../src/core/input/command.js';
import { toCsvLine, toJsonLine } from '../../src/files/export.js';
import { SnoozeError } from '../../src/index.js';
import { createTestRipen } from '../../src/testing/index.js';

test('a retry holds back the later ones of its key, and a batch has one of each key', async () => {
  const ripen = createTestRipen({ now: '2028-01-01T00:00:00Z' });
  const batches: string[] = [];
  const transactionBatch = (reminders) => {
    if (reminders.some(({ id, attempt }) => id === 'a2' && attempt === 1)) throw new Error('not yet');
    batches.push(reminders.map(({ id }) => id).join());
  };
  await ripen.consume({ group: 'g', handlers: { '*': { transactionBatch, retry: ['1h'] } } });
  await ripen.scheduleMany(['a1', 'a2', 'a3', 'b1', 'b2'].map((id) => ({ id, orderKey: id[0], delay: '1m' })));
  await ripen.advance('1m');
  expect(batches).toEqual(['a1,b1', 'b2']);
  expect(await ripen.get('a3')).toMatchObject({ orderKey: 'a', headers: {}, deliveries: [{ waitsBehind: 'a2' }] });
  await ripen.advance('1h');
  expect(batches.slice(2)).toEqual(['a2', 'a3']);
});

test('a snooze to a time that has passed waits a second, and a cancel ends it', async () => {
  const ripen = createTestRipen({ now: '2028-01-01T00:00:00Z' });
  let calls = 0;
  const transaction = () => {
    calls++;
    throw new SnoozeError({ until: '2020-01-01T00:00:00Z' });
  };
  await ripen.consume({ group: 'g', handlers: { '*': { transaction, retry: [] } } });
  await ripen.schedule({ id: 'a', delay: '0s' });
  await ripen.advance('3s');
  await ripen.cancel('a');
  await ripen.advance('1h');
  expect(calls).toBe(4);
  expect(await ripen.deliveries()).toMatchObject([{ outcome: 'cancelled', attempts: 0, failures: [] }]);
  expect(() => new SnoozeError({})).toThrow('one of until and delay');
});

test('quiet hours end at 08:00 where the recipient is, on a night when the clocks change', async () => {
  const ripen = createTestRipen({ now: '2028-03-25T22:10:00Z' });
  const zones = { ada: 'Europe/Berlin', bo: 'America/New_York', chandra: 'Asia/Kathmandu' };
  const pushed: string[] = [];
  const notices = await openNotices({
    ripen,
    push: (user, text) => pushed.push(`${ripen.now().toISOString().slice(11, 16)} ${user} ${text}`),
    timeZoneOf: (user) => zones[user],
    now: () => ripen.now().getTime(),
  });
  for (const user of Object.keys(zones)) await notices.notify(`${user}:1`, user, 'first');
  await notices.notify('ada:2', 'ada', 'stale', '2h');
  await notices.notify('ada:3', 'ada', 'last');
  await ripen.advance('1d');
  expect(pushed).toEqual(['22:10 bo first', '02:15 chandra first', '06:00 ada first', '06:00 ada last']);
});

test('an order key is checked, and exported as a field of its own', () => {
  const command = (fields) => toCommand('schedule', { id: 'a', delay: '1s', ...fields }, 0, () => Buffer.alloc(16, 1));
  for (const orderKey of ['', 7, 'a\0', 'x'.repeat(513)]) expect(() => command({ orderKey })).toThrow(/^orderKey/);
  expect(() => command({ orderKey: 'k', lane: 'bulk' })).toThrow('bulk lane');
  expect(() => command({ headers: { 'ripen-order-key': 'k' } })).toThrow('reserved');
  const row = { ...command({ orderKey: 'k', headers: { x: 'y' } }), dueAt: null, state: 'waiting' };
  expect(JSON.parse(toJsonLine(row))).toMatchObject({ orderKey: 'k', headers: { x: 'y' } });
  expect(toCsvLine(row)).toMatch(/,k,$/);
});
