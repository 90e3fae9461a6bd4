// The examples with their real durations, on the test kit.
import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { createTestRipen } from 'ripen/testing';
import { expect, onTestFinished, test } from 'vitest';
import { openBilling } from '../../examples/billing/billing.js';
import { mockProvider } from '../../examples/billing/mock-provider.js';
import { openChat } from '../../examples/chat/chat.js';
import { openSealedNotices } from '../../examples/chat/sealed.js';
import { openBilling as openBillingService } from '../../examples/services/billing.js';
import { openOrders } from '../../examples/services/orders.js';
import { openInvoices } from '../../examples/shifts/invoices.js';
import { openShifts } from '../../examples/shifts/shifts.js';
import { openShop } from '../../examples/shop/shop.js';
import { servers, uniqueNamespace } from '../support/servers.js';

async function stage() {
  const schema = uniqueNamespace();
  const pool = new pg.Pool({ connectionString: servers.databaseUrl, options: `-c search_path=${schema}`, max: 3 });
  await pool.query(`create schema ${schema}`);
  onTestFinished(() => pool.query(`drop schema ${schema} cascade`).then(() => pool.end()));
  const ripen = createTestRipen({ now: '2028-01-01T00:00Z', database: pool });
  const stamp = () => ripen.now().toISOString().slice(5, 16);
  const pushed = [];
  // A push with no idempotency key would be repeated after a crash.
  const push = (to, text, key) => pushed.push(key ? `${stamp()} ${to}: ${text}` : 'no idempotency key');
  const column = async (text) => (await pool.query({ text, rowMode: 'array' })).rows.flat();
  return { ripen, pool, stamp, push, pushed, column };
}

/** A customer billed on the 31st at 09:00 in Seoul, which is midnight UTC, for five months. */
async function bill(decisions) {
  const { ripen, pool, stamp, push, pushed, column } = await stage();
  const provider = mockProvider(() => decisions.shift() ?? 'approve');
  const calls = [];
  const charge = (...args) => {
    calls.push(stamp());
    return provider.charge(...args);
  };
  const billing = await openBilling({ ripen, pool, provider: { charge }, mail: push });
  await billing.subscribe('c', { day: 31, timeZone: 'Asia/Seoul' });
  await ripen.advance('150d');
  const [status] = await column('select status from customers');
  const payments = await column('select billed_at from payments');
  expect(payments).toHaveLength(provider.charged.length);
  return { calls, pushed, status, paid: payments.length, waiting: await ripen.waiting() };
}

const midnights = (...days) => days.map((day) => `${day}T00:00`);

test('billing charges at each month end, and once when an answer is lost', async () => {
  const { calls, paid, pushed } = await bill(['approve', 'lose-answer']);
  expect(calls).toEqual([...midnights('01-31', '02-29'), '02-29T00:30', ...midnights('03-31', '04-30')]);
  expect({ paid, pushed }).toEqual({ paid: 4, pushed: [] });
});

test('billing recovers from declines, since each try has a key of its own', async () => {
  const { calls, paid, status } = await bill(['decline', 'decline']);
  expect(calls).toEqual(midnights('01-31', '02-01', '02-03', '02-29', '03-31', '04-30'));
  expect({ paid, status }).toEqual({ paid: 4, status: 'active' });
});

test('billing suspends after declines on days 1, 3, 7 and 14', async () => {
  const { calls, pushed, ...end } = await bill(Array(5).fill('decline'));
  expect(calls).toEqual(midnights('01-31', '02-01', '02-03', '02-07', '02-14'));
  expect(pushed.map((line) => line.slice(0, 11))).toEqual(calls);
  expect(pushed.at(-1)).toContain('suspended');
  expect(end).toEqual({ paid: 0, status: 'suspended', waiting: [] });
});

test('the shop takes a payment at the last instant, and none after', async () => {
  const { ripen, pool, column } = await stage();
  const shop = await openShop({ ripen, pool });
  await Promise.all([shop.placeOrder(1), shop.placeOrder(2), shop.placeOrder(3), shop.issueToken('t')]);
  await ripen.advance('14m59s999ms');
  expect(await shop.pay(1)).toBe(true);
  // A payment whose cancel came too late to stop the reminder.
  await pool.query(`update orders set status = 'paid' where id = 3`);
  await ripen.advance('1ms');
  expect(await shop.pay(2)).toBe(false);
  expect(await column('select status from orders order by id')).toEqual(['paid', 'cancelled', 'paid']);
  await ripen.advance('23h44m');
  expect(await column('table tokens')).toEqual(['t']);
  await ripen.advance('1m');
  expect(await column('table tokens')).toEqual([]);
});

test('the chat reminds, snoozes, forgets messages and forgets users', async () => {
  const { ripen, pool, push, pushed, column } = await stage();
  const chat = await openChat({ ripen, pool, push });
  for (const user of ['a', 'b']) await Promise.all([chat.post(user, 'hello'), chat.remindMe(user, 'tea')]);
  await chat.deleteUser('b');
  await ripen.advance('3h');
  await chat.snooze('a', 'tea');
  await ripen.advance('6d20h');
  expect(pushed).toEqual(['01-01T03:00 a: tea', '01-01T03:10 a: tea']);
  expect(await column('select author from messages')).toEqual(['a']);
  await ripen.advance('1h');
  expect(await column('select author from messages')).toEqual([]);
});

test('moving a shift moves both reminders, and a heads-up expires at the start', async () => {
  const { ripen, pool, push, pushed } = await stage();
  const shifts = await openShifts({ ripen, pool, push });
  await shifts.saveShift(1, 'a', new Date('2028-01-01T09:00Z'));
  await shifts.saveShift(1, 'a', new Date('2028-01-01T10:00Z'));
  await ripen.advanceTo('2028-01-01T09:55Z');
  await shifts.saveShift(1, 'a', new Date('2028-01-01T10:00Z'));
  await shifts.saveShift(2, 'b', new Date('2028-01-01T09:54Z'));
  await shifts.clockIn(2);
  await ripen.advance('1d');
  expect(pushed).toEqual(['01-01T09:50 a: your shift starts in 10 minutes', '01-01T10:05 manager: a is late']);
});

test('invoice notices keep to 09:00 local across a clock change', async () => {
  const { ripen, push, pushed } = await stage();
  const invoices = await openInvoices({ ripen, push });
  const customer = { customer: 'c', timeZone: 'America/New_York' };
  await invoices.setBillingDate(customer, 31);
  await invoices.setDeadline(customer, 1, '2028-03-15');
  await invoices.setDeadline(customer, 2, '2028-03-16');
  await invoices.markPaid(2);
  await ripen.advance('100d');
  expect(pushed).toEqual([
    ...['01-01', '02-01', '03-01'].map((day) => `${day}T14:00 c: your invoice is ready`),
    '03-15T13:00 c: invoice 1 is due today',
    '04-01T13:00 c: your invoice is ready',
  ]);
});

test('services: each is tested alone, on a kit with its own adapter', async () => {
  const { pool } = await stage();
  const orders = await openOrders({ connect: createTestRipen, pool });
  await orders.place(1, 1000);
  await orders.place(2, 2000);
  await orders.ripen.advance('29m');
  expect(await orders.withdraw(2)).toBe(true);
  await orders.ripen.advance('1m');
  expect(await orders.withdraw(1)).toBe(false);
  expect(await orders.ripen.get('invoice:2')).toBeUndefined();
  expect(await orders.ripen.get('invoice:1')).toBeDefined();

  const billing = await openBillingService({ connect: createTestRipen, pool });
  const invoice = (orderId) => ({ id: `i:${orderId}`, kind: 'invoice', payload: { orderId, cents: 100 }, delay: '0s' });
  await billing.ripen.scheduleMany([1, 2].map(invoice));
  await billing.ripen.advance('13d');
  await billing.pay(1);
  await billing.ripen.advance('1d');
  expect((await billing.list()).map(({ cents }) => cents)).toEqual([100, 600]);
});

test('a sealed notice is delivered once, and not at all after its key is deleted', async () => {
  const { ripen, push, pushed } = await stage();
  const keys = new Map(['a', 'b'].map((user) => [user, randomBytes(32)]));
  const notices = await openSealedNotices({ ripen, push, keys });
  for (const user of ['a', 'a', 'b']) await notices.notify(`notice:${user}`, user, 'your results are in', '1d');
  for (const { payload } of await ripen.waiting()) expect(Buffer.from(payload).includes('results')).toBe(false);
  keys.delete('b');
  await ripen.advance('1d');
  expect(pushed).toEqual(['01-02T00:00 a: your results are in']);
  expect(await ripen.deadLetters()).toEqual([]);
});
