import { test } from 'vitest';
import { redriveDead } from '../../src/ops/dead-letters/dead-letters.js';
import { retireWatcher } from '../../src/ops/watchers.js';
import { watcherGroup } from '../../src/processors/watcher/watcher.js';
import { readWatchers } from '../../src/store/watchers/report.js';
import { until } from '../support/installation.js';
import { orderTimeouts, withTopics } from './support.js';

const stateOf = async (site) => (await readWatchers((await site.connections.runtime()).db))[0];
const isKnown = ({ ripen }, expect, id) => until(async () => expect(await ripen.get(`expiry:${id}`)).toBeDefined());

/** Has the watcher read these orders, and stops it before they are due. Returns their due time. */
async function placedAndStopped(site, expect, ids, fieldsOf = () => ({})) {
  const dueAt = Date.now() + 12_000;
  const orders = ids.map((id, index) => ({ id, fields: { delay: undefined, dueAt, ...fieldsOf(index, dueAt) } }));
  const topics = orderTimeouts(site.orders, site.payments, undefined);
  await site.produce(site.orders, orders);
  let read = 0;
  const counting = (event) => {
    read++;
    return topics[site.orders](event);
  };
  const watcher = await site.ripen.watch({ name: 'w', from: 'oldest', topics: { ...topics, [site.orders]: counting } });
  await until(() => expect(read).toBe(ids.length));
  await watcher.stop();
  return dueAt;
}

test.concurrent('a watcher that is down across the deadline expires only the unpaid, and holds back no other', async (context) => {
  const { expect } = context;
  const site = await withTopics(context);
  const ids = Array.from({ length: 40 }, (_, n) => `o${n}`);
  // Half have an order key, and go through the sequencer.
  await placedAndStopped(site, expect, ids, (n, dueAt) => (n < 20 ? {} : { orderKey: 'k', dueAt: dueAt + n }));
  await site.produce(
    site.payments,
    ids.filter((_, n) => n % 2 === 0).map((orderId) => ({ orderId })),
    1,
  );
  await until(async () => expect(await stateOf(site)).toMatchObject({ name: 'w', held: 40 }));
  await site.untilPlainFires();
  expect(site.expired()).toEqual([]);
  expect((await stateOf(site)).overdueMs).toBeGreaterThan(0);

  await site.watch(undefined);
  const unpaid = ids.filter((_, n) => n % 2 === 1);
  await until(() => expect(site.expired().toSorted()).toEqual(unpaid.toSorted()));
  await site.untilPlainFires('1s');
  expect(site.expired().filter((id) => unpaid.indexOf(id) >= 10)).toEqual(unpaid.slice(10));
  expect(await stateOf(site)).toMatchObject({ held: 0, overdueMs: 0 });
  expect(await site.ripen.get('expiry:o2')).toMatchObject({
    state: 'cancelled',
    scheduledByEvent: { watcher: 'w', topic: site.orders, partition: 0, offset: 2 },
    cancelledByEvent: { topic: site.payments, partition: 1, offset: 1 },
  });
});

test.concurrent('a payment that is read before its order cancels it, and events that are read again count once', async (context) => {
  const { expect } = context;
  const site = await withTopics(context);
  await site.produce(site.orders, [{ id: 'paid' }, { id: 'unpaid' }, { id: 'tagged', fields: { tags: ['t'] } }]);
  await site.produce(site.payments, [{ orderId: 'paid' }, { tag: 't' }]);
  let paymentsRead = 0;
  const both = orderTimeouts(site.orders, site.payments, '0s');
  const payments = ({ value }) => {
    paymentsRead++;
    return { cancel: value.tag ? value : `expiry:${value.orderId}` };
  };
  const start = (topics) => site.ripen.watch({ name: 'w', from: 'oldest', topics });
  const first = await start({ [site.payments]: payments });
  await until(() => expect(paymentsRead).toBe(2));
  await first.stop();
  const second = await start({ ...both, [site.payments]: payments });
  await until(() => expect(site.expired()).toEqual(['unpaid']));
  await second.stop();

  // As after a crash before any commit.
  await site.kafka.admin.deleteGroups([watcherGroup(site.names, 'w')]);
  await site.sql(`update {ns}.watched set next_offset = 0, note = ''`);
  await start({ ...both, [site.payments]: payments });
  await site.produce(site.orders, [{ id: 'last' }]);
  await until(() => expect([site.expired().at(-1), paymentsRead]).toEqual(['last', 4]));
  await site.untilPlainFires('1s');
  expect(site.expired()).toEqual(['unpaid', 'last']);
  expect(await site.sql('select error from {ns}.dead_letters')).toEqual([]);
});

test.concurrent('a bad event is a dead letter that stops nothing, and a redrive keeps its place', async (context) => {
  const { expect } = context;
  const site = await withTopics(context);
  let isMended = false;
  const topics = orderTimeouts(site.orders, site.payments, '0s');
  const orders = (event) => {
    if (event.value.isOdd && !isMended) throw new Error('an odd order');
    return topics[site.orders](event);
  };
  const watcher = await site.ripen.watch({ name: 'w', topics: { ...topics, [site.orders]: orders } });
  const framed = Buffer.from([0, 0, 0, 0, 9, 1]);
  await site.produce(site.orders, [{ id: 'odd', isOdd: true }, { id: 'paid', isOdd: true }, framed, { id: 'good' }]);
  await site.produce(site.payments, [{ orderId: 'paid' }]);
  await until(() => expect(site.expired()).toEqual(['good']));
  await isKnown(site, expect, 'paid');
  const errors = async () =>
    (await site.sql('select error from {ns}.dead_letters order by source')).map(({ error }) => error);
  expect(await errors()).toEqual(
    ['an odd order', 'an odd order', 'SCHEMA_REGISTRY_URL'].map((words) => expect.stringContaining(words)),
  );
  expect(await watcher.metrics()).toMatch(/event="dead",source="watcher w"\} 3/);
  // No reminder was made of it, so nothing says whose it is.
  expect(await site.ripen.erase('odd', { preview: true })).toMatchObject({
    rows: {},
    unreadable: [expect.any(Number)],
  });

  isMended = true;
  expect(await redriveDead(await site.connections.runtime(), {}, { execute: true })).toMatchObject({ count: 3 });
  await until(async () => expect(await errors()).toHaveLength(1));
  await until(() => expect(site.expired()).toContain('odd'));
  await site.untilPlainFires('1s');
  expect(site.expired()).toEqual(['good', 'odd']);
});

test.concurrent('two processes share the work, read added partitions, and say when events were deleted unread', async (context) => {
  const { expect } = context;
  const site = await withTopics(context);
  await expect(site.ripen.watch({ name: 'w', topics: { 'no.such.topic'() {} } })).rejects.toThrow('does not exist');
  await site.produce(site.orders, [{ id: 'before the start' }]);
  const watchers = [await site.watch('0s'), await site.watch('0s')];
  // As after a step of Postgres's clock.
  const ahead = Date.now() + 3_600_000;
  await site.sql('update {ns}.watched set through_ms = $1, sent_ms = $1, next_through_ms = $1, next_sent_ms = $1', [
    ahead,
  ]);
  await site.kafka.admin.addPartitions(site.orders, 3);
  await until(async () => expect(await site.kafka.writer.partitionCount(site.orders)).toBe(3));
  for (const partition of [0, 1, 2]) await site.produce(site.orders, [{ id: `p${partition}` }], partition);
  await until(() => expect(site.expired().toSorted()).toEqual(['p0', 'p1', 'p2']));
  await Promise.all(watchers.map((watcher) => watcher.stop()));

  await site.produce(site.payments, [{ orderId: 'a' }, { orderId: 'b' }]);
  await site.kafka.admin.deleteRecords([{ topic: site.payments, partition: 0, offset: 2 }]);
  await site.watch('0s');
  await site.produce(site.orders, [{ id: 'after' }]);
  await until(() => expect(site.expired()).toContain('after'));
  expect(await site.sql('select kind, message from {ns}.alarms')).toMatchObject([
    { kind: 'loss', message: expect.stringContaining(`watcher "w": offsets 0 to 1 of ${site.payments}`) },
  ]);
});

test.concurrent('a watcher that is gone can be retired, after a preview of what then fires', async (context) => {
  const { expect } = context;
  const site = await withTopics(context);
  const rt = await site.connections.runtime();
  await placedAndStopped(site, expect, ['a', 'b', 'by hand']);
  await until(async () => expect(await stateOf(site)).toMatchObject({ held: 3 }));
  await site.ripen.cancel('expiry:by hand');
  await until(async () => expect(await stateOf(site)).toMatchObject({ held: 2 }));
  expect(await retireWatcher(rt, 'w', false)).toMatchObject({ firing: [{ kind: 'expiry', count: 2 }] });
  expect(site.expired()).toEqual([]);
  await retireWatcher(rt, 'w', true);
  await until(() => expect(site.expired().toSorted()).toEqual(['a', 'b']));
  expect(await stateOf(site)).toBeUndefined();

  await site.watch('0s');
  await site.produce(site.orders, [{ id: 'anew' }]);
  await until(() => expect(site.expired()).toContain('anew'));
  await expect(retireWatcher(rt, 'w', true)).rejects.toThrow('is running');
});
