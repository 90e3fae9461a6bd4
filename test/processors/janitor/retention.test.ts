import { test } from 'vitest';
import { listGroups, removeGroup } from '../../../src/ops/groups.js';
import { planReplay, startReplay } from '../../../src/ops/replay.js';
import { install, until } from '../../support/installation.js';
import { countOf, dueNow, ids, kept, nowOf, partitionsOf, prunedPast, run, warnings } from './support.js';

const compressed = (finished, horizon = '5s') =>
  install({ finished, partitions: 1, horizon, settings: { history: '1s', cleanEvery: '400ms' } });
const allBut = (...left) =>
  ['router', 'tier', 'release', 'scanner', 'relay', 'catalog'].filter((r) => !left.includes(r));

test.concurrent('with a history shorter than the wait, what is scheduled fires and what is cancelled does not', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await compressed(onTestFinished, '10s');
  await Promise.all([ns.serve(), ns.consumeAll()]);
  await ns.ripen.scheduleMany(dueNow(['first']));
  await ns.settled(1);
  await ns.ripen.scheduleMany([
    { id: 'x', kind: 'k', delay: '9s' },
    { id: 'y', kind: 'k', delay: '9s' },
    { id: 'z', kind: 'k', delay: '26s' },
  ]);
  await ns.ripen.cancel('y');
  await prunedPast(ns, await nowOf(ns));
  await until(async () => expect(await ns.effects()).toContain('z'));
  expect(await ns.effects()).toEqual(['first', 'x', 'z']);
  expect(await countOf(ns, 'marks')).toBe(0);
});

test.concurrent('under two janitors every store empties once the load ends', async ({ expect, onTestFinished }) => {
  const ns = await compressed(onTestFinished);
  await Promise.all([ns.serve(), ns.serve({ roles: ['janitor'] }), ns.consumeAll()]);
  await ns.ripen.scheduleMany([
    ...dueNow(ids('now', 200)),
    { id: 'tiered', kind: 'k', delay: '4900ms' },
    { id: 'bulk', kind: 'k', delay: '0s', lane: 'bulk' },
    { id: 'far', kind: 'k', delay: '30d' },
    { id: 'tagged', kind: 'k', delay: '30d', tags: ['t'] },
  ]);
  await ns.ripen.cancel('far');
  await ns.ripen.cancel({ tag: 't' });
  await ns.ripen.replace({ id: 'replaced', kind: 'k', delay: '0s' });
  await until(async () => expect(await ns.effects()).toHaveLength(203));

  const tables = ['ledger', 'catalog', 'marks', 'tag_marks', 'parked', 'outbox', 'tallies'];
  await until(async () => {
    for (const table of tables) expect([table, await countOf(ns, table)]).toEqual([table, 0]);
  });
  const topics = (await ns.kafka.admin.listTopics()).filter((topic) => topic.startsWith(`${ns.namespace}.`));
  // All that is left is the record that binds the topics to the database.
  expect([await kept(ns, ...topics), await kept(ns, ns.names.binding)]).toEqual([1, 1]);
  expect(await ns.effects()).toHaveLength(203);

  const rt = await ns.connections.runtime();
  await expect(planReplay(rt, { group: 'g', from: '2020-01-01T00:00:00Z' })).rejects.toThrow(/ledger .* was pruned/);
  expect((await planReplay(rt, { group: 'g', from: 'oldest' })).records).toBe(0);
});

test.concurrent('a copy stuck behind a stopped release keeps its ledger row and its mark', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await compressed(onTestFinished);
  const [release] = await Promise.all([
    ns.serve({ roles: ['release'] }),
    ns.serve({ roles: [...allBut('release'), 'janitor'] }),
    ns.consumeAll(),
  ]);
  const twice = { id: 'twice', kind: 'k', dueAt: new Date(await nowOf(ns)) };
  await ns.ripen.schedule(twice);
  await ns.settled(1);
  await release.stop();
  await ns.ripen.schedule(twice);
  await ns.ripen.schedule({ id: 'cancelled', kind: 'k', delay: '2s' });
  await ns.ripen.cancel('cancelled');
  const stuckAt = await nowOf(ns);

  // Well over the history since a later checkpoint came to wait for release.
  const overdue = 'select from {ns}.checkpoints where through_ms > $1 and stage = 3 and wait_ms < {ns}.now_ms() - 3000';
  await until(async () => expect(await ns.sql(overdue, [stuckAt])).not.toEqual([]));
  expect([await countOf(ns, 'ledger'), await countOf(ns, 'marks')]).toEqual([1, 1]);
  await ns.serve({ roles: ['release'] });
  await prunedPast(ns, stuckAt);
  expect(await ns.effects()).toEqual(['twice']);
  expect([await countOf(ns, 'ledger'), await countOf(ns, 'marks')]).toEqual([0, 0]);
});

test.concurrent('an abandoned group is named, and goes on from the mirror when Kafka has forgotten it', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await compressed(onTestFinished, '1h');
  const rt = await ns.connections.runtime();
  const ready = ns.names.ready('ordinary');
  const reader = ns.names.consumerGroup('g', 'ordinary');
  const [consumer, idle] = await Promise.all([ns.consumeAll(), ns.consumeAll('idle')]);
  await idle.stop();
  await ns.serve();
  await ns.ripen.scheduleMany(dueNow(ids('a', 5)));
  await ns.settled(5);
  await consumer.stop();

  await until(async () => expect((await listGroups(rt)).find((g) => g.name === 'idle').blocksCleanup).toBe(true));
  expect(warnings(ns)).toContainEqual(expect.stringMatching(/group "idle" blocks clean-up.*groups remove idle/));
  const mirrored = 'select next_offset::int from {ns}.offsets where reader = $1';
  await until(async () => expect(await ns.sql(mirrored, [reader])).toEqual([{ next_offset: 5 }]));
  expect(await kept(ns, ready)).toBe(5);

  await ns.kafka.admin.deleteGroups([reader]);
  await ns.ripen.scheduleMany(dueNow(['b']));
  const again = await ns.consumeAll();
  await ns.settled(6);
  await again.stop();
  expect(await ns.sql(`select * from {ns}.tallies where event = 'duplicate'`)).toEqual([]);

  await removeGroup(rt, { group: 'idle' }, true);
  await until(async () => expect(await kept(ns, ready)).toBe(0));
  const { warnings: told } = await planReplay(rt, { group: 'g', from: '2020-01-01T00:00:00Z' });
  expect(told).toContainEqual(expect.stringContaining('no longer reach back'));
});

test.concurrent('a replay whose records are deleted between its plan and its start says so', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await compressed(onTestFinished, '1h');
  await Promise.all([ns.serve({ roles: allBut() }), ns.consumeAll()]);
  const from = new Date(await nowOf(ns));
  await ns.ripen.scheduleMany(dueNow(['a']));
  await ns.settled(1);
  const rt = await ns.connections.runtime();
  const plan = await planReplay(rt, { group: 'g', from, rerun: true });
  expect(plan).toMatchObject({ records: 1, warnings: [] });

  await ns.serve({ roles: ['janitor'] });
  await until(async () => expect(await kept(ns, ns.names.ready('ordinary'))).toBe(0));
  expect((await startReplay(rt, plan)).warnings).toEqual([expect.stringContaining('no longer reach back')]);
});

test.concurrent('a catalog that was dropped blocks clean-up until it is retired, and can come back', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await compressed(onTestFinished, '1h');
  const later = (id) => ns.ripen.schedule({ id, delay: '30m' });
  await ns.serve({ roles: [...allBut('catalog'), 'janitor'] });
  const catalog = await ns.serve({ roles: ['catalog'] });
  await later('logged');
  await until(async () => expect(await ns.kafka.admin.committed(ns.names.catalogGroup)).toMatchObject([{ offset: 1 }]));
  const refused = await run(ns, 'retire-catalog', '--execute');
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('the catalog is running') });

  await catalog.stop();
  await later('missed');
  await until(() => expect(warnings(ns)).toContainEqual(expect.stringMatching(/catalog blocks.*retire-catalog/)));
  expect((await run(ns, 'retire-catalog')).stdout).toContain('Would forget');
  expect(await kept(ns, ns.names.schedule)).toBe(1);
  expect((await run(ns, 'retire-catalog', '--execute')).code).toBe(0);
  await until(async () => expect(await kept(ns, ns.names.schedule)).toBe(0));

  await ns.serve({ roles: ['catalog'] });
  await later('again');
  const logged = () => ns.sql('select id from {ns}.catalog order by id');
  await until(async () => expect(await logged()).toEqual([{ id: 'again' }, { id: 'logged' }]));
  expect(await ns.sql('select * from {ns}.alarms')).toEqual([]);
});

test.concurrent('serve names a shortened retention, and the offsets of records that were deleted unread', async ({
  expect,
  onTestFinished,
}) => {
  const ns = await install({ finished: onTestFinished, partitions: 1 });
  const { schedule, routerGroup, frontGroup } = ns.names;
  const tier = ns.names.tier(10_000);
  await ns.kafka.admin.setTopicConfig(tier, { 'retention.ms': '60000' });
  await until(async () => expect((await ns.kafka.admin.topicConfigs([tier])).get(tier)['retention.ms']).toBe('60000'));
  const router = await ns.serve({ roles: ['router'] });
  await ns.ripen.scheduleMany(dueNow(['read']));
  for (const group of [routerGroup, frontGroup]) {
    await until(async () => expect(await ns.kafka.admin.committed(group)).toMatchObject([{ offset: 1 }]));
  }
  await until(() =>
    expect(warnings(ns)).toContainEqual(expect.stringMatching(`"${tier}" has retention.ms=60000.*ripen setup`)),
  );
  await router.stop();

  for (const id of ['lost1', 'lost2']) await ns.ripen.scheduleMany(dueNow([id]));
  await ns.kafka.admin.deleteRecords(await ns.kafka.admin.offsets(await partitionsOf(ns, [schedule]), 'end'));
  await ns.serve({ roles: ['router'] });
  await until(async () =>
    expect(await ns.sql(`select message from {ns}.alarms where kind = 'loss' order by subject collate "C"`)).toEqual(
      [routerGroup, frontGroup].map((group) => ({
        message: expect.stringContaining(`offsets 1 to 2 of ${schedule} partition 0 were deleted before ${group} read`),
      })),
    ),
  );
});
