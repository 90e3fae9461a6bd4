import { expect, test, vi } from 'vitest';
import { Background } from '../../../src/consumers/intake/background.js';
import { Bursts } from '../../../src/consumers/intake/bursts.js';
import { Work } from '../../../src/consumers/outcomes/work.js';
import { numbered } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

const FIRST = Buffer.alloc(16);
const work = (id, kind, fields = {}) =>
  new Work({ id, kind, generation: FIRST, headers: [], payload: null, dueAt: 0, ...fields }, undefined);
const burstOf = (name, fields = {}) => numbered(name, 300).map((id) => work(id, 'burst', fields));

/** Each store ends when the test says so. */
function held() {
  const background = new Background();
  const bursts = new Bursts({ sleep: async () => {} }, background);
  const stores = [];
  const store = (works) => new Promise((resolve, reject) => stores.push({ works, resolve, reject }));
  const take = (slice) => vi.fn(() => bursts.takeFrom(slice, store));
  return { background, stores, take };
}

const settle = () => new Promise(setImmediate);

test('a burst goes to the background, and the rest of its slice does not wait', async () => {
  const { stores, take } = held();
  const [burst, other] = [burstOf('a'), work('other', 'other')];
  const { rest, stored } = await take([...burst, other])();
  await settle();
  expect(rest).toEqual([other]);
  expect(stores.map(({ works }) => works)).toEqual([burst]);
  stores[0].reject(new Error('stopped'));
  await expect(stored).rejects.toThrow('stopped');
});

test('a replacement waits until what it replaces is stored, and no other does', async () => {
  const { background, stores, take } = held();
  const burst = burstOf('a');
  await take(burst)();
  const replacing = (id) =>
    vi.fn(() => background.untilReplacedAreStored([work(id, 'other', { generation: Buffer.alloc(16, 1) })]));
  const [replacement, unrelated] = [replacing(burst[7].delivery.id), replacing('unrelated')];
  void replacement();
  await unrelated();
  await settle();
  expect(replacement).not.toHaveResolved();
  stores[0].resolve();
  await settle();
  expect(replacement).toHaveResolved();
});

test('the lane waits once the bursts in memory are over their budget', async () => {
  const { stores, take } = held();
  await take(burstOf('large', { payload: Buffer.alloc(60_000) }))();
  const next = take(burstOf('next'));
  void next();
  await settle();
  expect(next).not.toHaveResolved();
  stores[0].resolve();
  await settle();
  expect(next).toHaveResolved();
});

test('another kind is delivered while a burst cannot be stored, and no offset passes the burst', async ({
  onTestFinished,
}) => {
  const t = await install({ partitions: 1, tiers: ['5s'] });
  await t.serve();
  const tenant = { run() {}, concurrency: { limit: 50, key: () => 'large' } };
  await t.ripen.consume({ group: 'g', handlers: { tenant, other: t.writeEffects('g') } });
  await t.sql(`create table {ns}.shut as select;
    create function {ns}.refuse() returns trigger language plpgsql as
      'begin if exists (select from {ns}.shut) then raise ''shut''; end if; return new; end';
    create trigger refuse before insert on {ns}.backlog for each row execute function {ns}.refuse()`);
  const open = () => t.sql('delete from {ns}.shut');
  onTestFinished(open);
  const { kafka, names } = await t.connections.runtime();
  const committed = async () => (await kafka.admin.committed(names.consumerGroup('g', 'ordinary')))[0]?.offset ?? 0;

  // One record of `schedule`, so that they are released and read together.
  const dueAt = Date.now();
  await t.ripen.scheduleMany(numbered('burst', 400).map((id) => ({ id, kind: 'tenant', dueAt })));
  await t.ripen.schedule({ id: 'behind', kind: 'other', delay: '1s' });
  await until(async () => expect(await t.effects()).toEqual(['behind']));
  expect(await committed()).toBe(0);

  await open();
  expect(await t.settled(401)).toHaveLength(401);
  await until(async () => expect(await committed()).toBe(401));
});
