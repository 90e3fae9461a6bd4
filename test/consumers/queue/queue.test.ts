// What waits in a group's queue must not hold back what is ready.
import { test } from 'vitest';
import { SnoozeError } from '../../../src/index.js';
import { setPaused } from '../../../src/ops/groups.js';
import { cancelReplay, planReplay, startReplay } from '../../../src/ops/replay.js';
import { count, numbered, untilCount, untilMembers } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

const many = (kind, size, fields = {}, name = kind) =>
  numbered(name, size).map((id) => ({ id, kind, delay: '0s', ...fields }));

async function served(onTestFinished) {
  const t = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s'] });
  await t.serve();
  return Object.assign(t, { rt: await t.connections.runtime() });
}

function gate(onTestFinished) {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  onTestFinished(() => open());
  return { open, opened };
}

test.concurrent('snoozes and retries take no share', async ({ expect, onTestFinished }) => {
  const t = await served(onTestFinished);
  function run({ payload }) {
    if (payload === 'snooze') throw new SnoozeError({ delay: '50m' });
    if (payload === 'fail') throw new Error('down');
  }
  // A rate sends every one through the queue.
  await t.ripen.consume({ group: 'g', maxPending: 40, handlers: { k: { run, retry: ['30m'], rate: '5000/s' } } });
  await t.ripen.scheduleMany(['snooze', 'fail'].flatMap((payload) => many('k', 100, { payload }, payload)));
  await t.ripen.schedule({ id: 'ready', kind: 'k', delay: '1s' });
  expect((await t.settled(1)).find(({ id }) => id === 'ready').outcome).toBe('delivered');
});

test.concurrent('live reminders go before a rerun, and a cancelled rerun stops', async ({ expect, onTestFinished }) => {
  const t = await served(onTestFinished);
  const calls = [];
  const run = ({ id }) => calls.push(id);
  const first = await t.ripen.consume({ group: 'g', handlers: { slow: { run }, other: { run } } });
  await t.ripen.scheduleMany([...many('slow', 600), ...many('other', 3)]);
  await t.settled(603);
  await first.stop();
  calls.length = 0;
  await t.ripen.consume({ group: 'g', maxPending: 200, handlers: { slow: { run, rate: '4/s' }, other: { run } } });
  const rerun = async (kind) =>
    startReplay(t.rt, await planReplay(t.rt, { group: 'g', from: 'oldest', kind, rerun: true }));

  const { replayNo } = await rerun('slow');
  await until(() => expect(calls.length).toBeGreaterThan(0));
  await rerun('other');
  await until(() => expect(calls).toEqual(expect.arrayContaining(numbered('other', 3))));
  await t.ripen.schedule({ id: 'live', kind: 'slow', delay: '0s' });
  await untilCount(t, `ledger where id = 'live'`, 1);
  const before = calls.length;
  await until(() => expect(calls).toContain('live'));
  expect(calls.indexOf('live') - before).toBeLessThan(10);

  await cancelReplay(t.rt, replayNo);
  await untilCount(t, 'pending', 0);
  expect(await count(t, 'deferred')).toBe(0);
  expect(calls.length).toBeLessThan(300);
});

test.concurrent('a cancelled head frees its order key, whatever else waits', async ({ expect, onTestFinished }) => {
  const t = await served(onTestFinished);
  // So many that going through them a page at a time would take longer than the test has.
  await t.sql(`insert into {ns}.pending (occurrence, due_ms, run_at_ms, group_no, attempts, crashes, failed, rerun, id, generation, kind, lane, failures, body)
    select 0, 0, {ns}.now_ms() + 86400000, 999, 1, 0, 1, 0, n, '', 'k', 'ordinary', '[]', '' from generate_series(1, 40000) n`);
  const run = ({ id }) => id === 'head' && Promise.reject(new Error('down'));
  await t.ripen.consume({ group: 'g', handlers: { default: { run, retry: ['1h'] } } });
  await t.ripen.scheduleMany(['head', 'next'].map((id) => ({ id, orderKey: 'key', delay: '0s' })));
  await untilCount(t, `pending where id = 'head' and failed = 1`, 1);
  await t.ripen.cancel('head');
  expect((await t.settled(2)).map(({ outcome }) => outcome)).toEqual(['cancelled', 'delivered']);
});

test.concurrent('a key that a deploy changes holds for the backlog too', async ({ expect, onTestFinished }) => {
  const t = await served(onTestFinished);
  const limitedBy = (key, run) => ({ group: 'g', handlers: { k: { run, concurrency: { limit: 1, key } } } });
  const before = await t.ripen.consume(
    limitedBy(
      ({ id }) => id,
      () => {},
    ),
  );
  await setPaused(t.rt, { group: 'g', kind: 'k' }, true);
  await t.ripen.scheduleMany(many('k', 10, { payload: 'tenant' }));
  await untilCount(t, 'pending where key is not null', 10);
  await before.stop();

  const seen = { running: 0, most: 0 };
  async function run() {
    seen.most = Math.max(seen.most, ++seen.running);
    await t.sql('select pg_sleep(0.02)');
    seen.running--;
  }
  await t.ripen.consume(limitedBy(({ payload }) => payload, run));
  await setPaused(t.rt, { group: 'g', kind: 'k' }, false);
  await t.settled(10);
  expect(seen.most).toBe(1);
});

test.concurrent('a retry that hangs in its transaction for longer than the lease fails alone', async (context) => {
  const { expect, onTestFinished } = context;
  const t = await served(onTestFinished);
  const { opened } = gate(onTestFinished);
  function transaction({ id, attempt }) {
    if (attempt === 1) throw new Error('first');
    return id === 'k000000' && opened;
  }
  const handlers = { k: { transaction, timeout: '6s', retry: ['1s', '1h'], concurrency: 1 } };
  for (const client of [t.ripen, await t.client()]) await client.consume({ group: 'g', lease: '3s', handlers });
  await t.sql(`create table {ns}.crashed (id text);
    create function {ns}.note() returns trigger language plpgsql as
      'begin insert into {ns}.crashed values (new.id); return new; end';
    create trigger note before update on {ns}.pending for each row when (new.crashes > 0) execute function {ns}.note()`);
  await t.ripen.scheduleMany(many('k', 5));
  const leaseIsGood = `pending where id = 'k000000' and lease is not null and run_at_ms > {ns}.now_ms()`;
  await untilCount(t, `${leaseIsGood} and leased_ms < {ns}.now_ms() - 3500`, 1);
  await untilCount(t, `pending where failed = 2 and run_at_ms > {ns}.now_ms() + 3000000`, 1);
  expect((await t.settled(4)).map(({ attempts }) => attempts)).toEqual([2, 2, 2, 2, 2]);
  expect(await count(t, 'crashed')).toBe(0);
});

test.concurrent('a paused group that scales up suspects nothing', async ({ expect, onTestFinished }) => {
  const t = await served(onTestFinished);
  const batches = [];
  const handlers = { k: { transactionBatch: (reminders) => batches.push(reminders.length) } };
  await t.ripen.consume({ group: 'g', handlers });
  await setPaused(t.rt, { group: 'g' }, true);
  await t.ripen.scheduleMany(many('k', 20));
  for (const members of [2, 3, 4]) {
    await (await t.client()).consume({ group: 'g', handlers });
    await untilMembers(t, t.names.consumerGroup('g', 'ordinary'), members);
  }
  expect(await count(t, 'starts')).toBe(0);
  await setPaused(t.rt, { group: 'g' }, false);
  await t.settled(20);
  expect(batches.length).toBeLessThan(20);
});

test.concurrent('no call is made twice when partitions change hands', async ({ expect, onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 4, tiers: ['5s'] });
  await t.serve();
  const calls = [];
  const { open, opened } = gate(onTestFinished);
  const run = ({ id }) => calls.push(id) && (id.endsWith('000') ? opened : undefined);
  const options = { group: 'g', handlers: { k: { run } } };
  await t.ripen.scheduleMany(many('k', 10_000));
  await t.ripen.consume(options);
  await until(() => expect(calls.length).toBeGreaterThan(0));
  await (await t.client()).consume(options);
  await untilMembers(t, t.names.consumerGroup('g', 'ordinary'), 2);
  await t.settled(9990);
  open();
  await t.settled(10_000);
  expect(calls.sort()).toEqual(numbered('k', 10_000));
});
