import { test } from 'vitest';
import { removeGroup, setPaused } from '../../src/ops/groups.js';
import { listReplays, planReplay, startReplay } from '../../src/ops/replay.js';
import { countOf, dueNow, ids, kept, nowOf, run } from '../processors/janitor/support.js';
import { install, until } from '../support/installation.js';

/** Releases `a0` to `a4` of kind `a`, and then, after the time returned, `b0` to `b4` of kind `b`. */
async function withHistory(finished, expect) {
  const ns = await install({ finished });
  await Promise.all([ns.serve(), ns.consumeAll()]);
  await ns.ripen.scheduleMany(dueNow(ids('a', 5), 'a'));
  await ns.settled(5);
  const between = (await nowOf(ns)) + 1;
  await until(async () => expect(await nowOf(ns)).toBeGreaterThan(between));
  await ns.ripen.scheduleMany(dueNow(ids('b', 5), 'b'));
  await ns.settled(10);
  return { ns, between: new Date(between).toISOString(), rt: await ns.connections.runtime() };
}

test.concurrent('a group starts where `from` says, and a replay fills its gaps once', async ({
  expect,
  onTestFinished,
}) => {
  const { ns, between } = await withHistory(onTestFinished, expect);
  const join = (group, from) => ns.ripen.consume({ group, from, handlers: { '*': ns.writeEffects(group) } });
  await Promise.all([join('oldest', 'oldest'), join('latest', 'latest'), join('time', between)]);
  await ns.ripen.scheduleMany(dueNow(['c']));
  await Promise.all([ns.settled(11, 'oldest'), ns.settled(1, 'latest'), ns.settled(6, 'time')]);
  expect(await ns.effects('latest')).toEqual(['c']);
  expect(await ns.effects('time')).toEqual([...ids('b', 5), 'c']);

  const preview = await run(ns, 'replay', '--group', 'latest', '--from', 'oldest', '--to', between);
  expect(preview.stdout, preview.stderr).toContain('Would read 5 records');
  expect(await countOf(ns, 'replays')).toBe(0);
  const done = await run(ns, 'replay', '--group', 'time', '--from', 'oldest', '--execute');
  expect(done).toMatchObject({ code: 0, stdout: 'Replay 1 has read all 11 records.\n' });
  expect(await ns.effects('time')).toEqual([...ids('a', 5), ...ids('b', 5), 'c']);
  expect(await ns.effects('latest')).toEqual(['c']);
});

test.concurrent('a rerun repeats one kind under new keys, waits for its group, and can be cancelled', async ({
  expect,
  onTestFinished,
}) => {
  const { ns, rt } = await withHistory(onTestFinished, expect);
  const calls = [];
  const handlers = { '*': { run: ({ id }, { idempotencyKey }) => void calls.push({ id, idempotencyKey }) } };
  const consumer = await ns.ripen.consume({ group: 'mail', from: 'oldest', handlers });
  await ns.settled(10, 'mail');
  await consumer.stop();

  const queued = await run(ns, 'replay', '--group', 'mail', '--from', 'oldest', '--kind', 'a', '--rerun', '--execute');
  expect(queued.stderr).toContain('no live process');
  expect((await run(ns, 'replay', 'list')).stdout).toMatch(/1 +mail +a +rerun .* 0 +10 +0 +unfinished/);
  expect((await run(ns, 'replay', 'cancel', '1')).stdout).toContain('Cancelled replay 1');
  await startReplay(rt, await planReplay(rt, { group: 'mail', from: 'oldest', kind: 'b', rerun: true }));
  await Promise.all([1, 2].map(() => ns.ripen.consume({ group: 'mail', handlers })));
  await until(async () => expect(await listReplays(rt)).toMatchObject([{ replayNo: 2, read: 10 }]));
  await ns.settled(10, 'mail');
  expect(
    calls
      .slice(10)
      .map(({ id }) => id)
      .sort(),
  ).toEqual(ids('b', 5));
  expect(new Set(calls.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(15);
  expect(await ns.effects()).toHaveLength(10);
});

test.concurrent('a pause holds, and nothing is early, while members come and go', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await install({ finished: onTestFinished });
  const reader = ns.names.consumerGroup('g', 'ordinary');
  const members = (count) =>
    until(async () => expect((await ns.kafka.admin.groupMembers([reader])).get(reader)).toBe(count));
  await Promise.all([ns.serve(), ns.consumeAll(), ns.consumeAll('witness')]);
  expect((await run(ns, 'pause', '--group', 'g')).code).toBe(0);
  await ns.ripen.scheduleMany([...dueNow(ids('now', 10)), { id: 'head', kind: 'k', delay: '12s' }]);
  for (let round = 0; round < 5; round++) {
    const extra = await Promise.all([ns.consumeAll(), ns.serve({ roles: ['tier'] })]);
    await members(2);
    await Promise.all(extra.map((member) => member.stop()));
    await members(1);
  }
  await ns.settled(11, 'witness');
  expect(await ns.deliveries('g')).toEqual([]);
  expect((await run(ns, 'groups')).stdout).toMatch(/^g +live, paused/m);
  await run(ns, 'resume', '--group', 'g');
  await ns.settled(11);
  expect(await ns.effects()).toEqual(['head', ...ids('now', 10)]);
});

test.concurrent('a kind can be paused and removed, and a group once it has stopped', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await install({ finished: onTestFinished });
  const rt = await ns.connections.runtime();
  const effect = ns.writeEffects('two');
  const [consumer] = await Promise.all([
    ns.ripen.consume({ group: 'two', handlers: { a: effect, b: effect, c: effect } }),
    ns.consumeAll(),
    ns.serve(),
  ]);
  for (const kind of ['b', 'c']) await setPaused(rt, { group: 'two', kind }, true);
  await expect(setPaused(rt, { group: 'two', kind: 'typo' }, true)).rejects.toThrow('has no kind "typo"');
  await ns.ripen.scheduleMany(['a', 'b', 'c'].flatMap((kind) => dueNow([kind], kind)));
  const outcomes = async () => (await ns.deliveries('two')).map(({ outcome }) => outcome);
  await until(async () => expect(await outcomes()).toEqual(['delivered', 'pending', 'pending']));
  await expect(removeGroup(rt, { group: 'two' }, true)).rejects.toThrow('has a live process');
  await consumer.stop();

  expect(await removeGroup(rt, { group: 'two', kind: 'b' }, false)).toMatchObject({ pending: 1 });
  const kind = await run(ns, 'groups', 'remove', 'two', '--kind', 'b', '--execute');
  expect(kind.stdout).toContain('ending 1 pending reminder as skipped');
  expect(await outcomes()).toEqual(['delivered', 'skipped', 'pending']);

  await ns.settled(3);
  expect(await removeGroup(rt, { group: 'two' }, true)).toMatchObject({ pending: 1 });
  expect([await countOf(ns, 'deliveries'), await countOf(ns, 'pending'), await countOf(ns, 'groups')]).toEqual([
    3, 0, 1,
  ]);
  expect(await ns.kafka.admin.committed(ns.names.consumerGroup('two', 'ordinary'))).toEqual([]);
  expect(await kept(ns, ns.names.ready('ordinary'))).toBe(3);
});
