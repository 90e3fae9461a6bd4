import { expect, test } from 'vitest';
import { install, until } from '../support/installation.js';
import {
  count,
  now,
  numbered,
  outcomes,
  program,
  recordsIn,
  untilApplied,
  untilCount,
  untilDrained,
  untilMembers,
} from './support.js';

const calls = (child) => child.stdout.split('\n').filter(Boolean).map(JSON.parse);

test.concurrent('kill -9 of the processors loses none and repeats no effect', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, horizon: '12s' });
  await t.consumeAll();
  let server = t.node([program('serve')]);
  await untilApplied(t);
  const ids = numbered('r', 2000);
  await t.ripen.scheduleMany(ids.map((id, index) => ({ id, delay: `${index * 9}ms` })));
  for (const reached of [100, 1000]) {
    await t.settled(reached);
    server.process.kill('SIGKILL');
    server = t.node([program('serve')]);
  }
  await t.settled(2000);
  await untilDrained(t);
  expect(await t.effects()).toEqual(ids);
});

test.concurrent('kill -9 between the ledger and the offsets repeats no effect', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const ids = numbered('r', 300);
  await t.ripen.scheduleMany(ids.map((id) => ({ id, delay: '0s' })));
  await t.serve();
  expect(await t.node([program('consume'), 'die-before-offsets']).exited).toBe('SIGKILL');
  // More than the effects, if the transaction's deadline left some pending.
  const done = await count(t, 'ledger');
  expect(await count(t, 'effects')).toBeGreaterThan(0);
  expect(await t.kafka.admin.committed(t.names.consumerGroup('g', 'ordinary'))).toEqual([]);

  await t.consumeAll();
  await t.settled(300);
  expect(await t.effects()).toEqual(ids);
  await untilCount(t, `tallies where event = 'duplicate' and total = ${done}`, 1);
});

test.concurrent('Zombie: a frozen owner wakes after another has taken over', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.consumeAll();
  const zombie = t.node([program('serve')]);
  await untilApplied(t);
  await untilMembers(t, t.names.tierGroup, 1);
  const ids = numbered('r', 1000);
  await t.ripen.scheduleMany(ids.map((id, index) => ({ id, delay: `${6000 + index * 6}ms` })));
  await untilApplied(t);
  zombie.process.kill('SIGSTOP');
  await t.serve();
  await t.settled(500);
  zombie.process.kill('SIGCONT');
  await untilMembers(t, t.names.tierGroup, 2);
  await t.settled(1000);
  await untilDrained(t);
  expect(await t.effects()).toEqual(ids);
  expect(await count(t, 'alarms')).toBe(0);
});

test.concurrent('kill -9 during a call: it is made again with the same key', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const server = await t.serve();
  await t.ripen.schedule({ id: 'a', kind: 'call', delay: '0s' });
  const first = t.node([program('consume'), 'hang']);
  await until(() => expect(calls(first)).toHaveLength(1));
  // An attempt is counted once it has a lease.
  await until(async () => expect(await count(t, 'pending')).toBe(1));
  await server.stop();
  first.process.kill('SIGKILL');
  const second = t.node([program('consume')]);

  expect(await t.settled(1)).toMatchObject([{ outcome: 'delivered', attempts: 2 }]);
  await until(() => expect(calls(second)).toEqual([{ ...calls(first)[0], attempt: 2 }]));
  expect(await t.effects()).toEqual([`a by ${second.process.pid}`]);
});

test.concurrent('a worker that lost its lease cannot record a result', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  await t.ripen.schedule({ id: 'a', kind: 'call', delay: '0s' });
  const frozen = t.node([program('consume'), 'freeze']);
  await until(() => expect(calls(frozen)).toHaveLength(1));
  const other = t.node([program('consume')]);
  await t.settled(1);
  frozen.process.kill('SIGCONT');
  frozen.process.kill('SIGTERM');
  expect(await frozen.exited).toBe(0);
  expect(await t.effects()).toEqual([`a by ${other.process.pid}`]);
});

test.concurrent.for(['default', 'call'])(
  'a %s reminder that kills its process is a dead letter, and its neighbours are not',
  async (kind, { onTestFinished }) => {
    const t = await install({ finished: onTestFinished, partitions: 1 });
    const good = numbered('r', 30);
    await t.ripen.scheduleMany(good.toSpliced(10, 0, 'poison').map((id) => ({ id, kind, delay: '0s' })));
    await t.serve();
    await until(async () => expect(await recordsIn(t, t.names.ready('ordinary'))).toHaveLength(31));
    let worker = t.node([program('consume')]);
    await until(async () => {
      if (worker.process.signalCode) worker = t.node([program('consume')]);
      expect(await count(t, `deliveries where outcome <> 'pending'`)).toBe(31);
    });
    const expected = { ...Object.fromEntries(good.map((id) => [id, 'delivered'])), poison: 'dead' };
    expect(outcomes(await t.deliveries())).toEqual(expected);
    expect(await t.sql('select reason from {ns}.dead_letters')).toEqual([{ reason: 'crashed' }]);
    expect(await count(t, 'effects')).toBe(30);
  },
);

test.concurrent('Skewed clocks: nothing is early, and the skew is reported', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.consumeAll();
  const server = t.node([program('serve')], { CLOCK_SKEW_MS: '30000' });
  await untilApplied(t);
  const before = await now(t);
  const produce = (skewMs) => `const real = Date.now; Date.now = () => real() + ${skewMs};
    const ripen = await (await import('ripen')).connect();
    await ripen.schedule({ id: '${skewMs}', delay: '6s' }); await ripen.close();`;
  const producers = [300_000, -300_000].map((skewMs) => t.node(['--input-type=module', '-e', produce(skewMs)]));
  expect(await Promise.all(producers.map(({ exited }) => exited))).toEqual([0, 0]);
  const after = await now(t);

  for (const { due_at } of await t.settled(2)) {
    expect(+due_at).toBeGreaterThanOrEqual(before + 6000);
    expect(+due_at).toBeLessThanOrEqual(after + 6000);
  }
  expect(server.stderr).toMatch(/clock is \d{5} ms ahead of Postgres/);
});
