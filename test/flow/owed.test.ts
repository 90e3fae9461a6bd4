import { test } from 'vitest';
import { readLag } from '../../src/ops/lag/lag.js';
import { succeed } from '../cli/support.js';
import { dueNow, ids, kept } from '../processors/janitor/support.js';
import { install, until } from '../support/installation.js';

async function start(finished, options = {}, serving = {}) {
  const t = await install({ finished, ...options });
  const rt = await t.connections.runtime();
  await t.serve(serving);
  const lag = () => readLag(rt);
  return {
    ...t,
    lag,
    owed: async () => Object.fromEntries((await lag()).unhandled.map(({ kind, reminders }) => [kind, reminders])),
    run: (...args) => succeed(t.cli(args)),
    deploy: (group, kinds, more = {}) =>
      t.ripen.consume({
        group,
        handlers: Object.fromEntries(kinds.map((kind) => [kind, t.writeEffects(group)])),
        ...more,
      }),
  };
}

test.concurrent('a handler that ships late gets its reminders, and a misspelt kind is named until dismissed', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  const [before] = await Promise.all([t.deploy('g', ['old']), t.deploy('audit', ['*'], { observe: true })]);
  await t.ripen.scheduleMany([...dueNow(ids('n', 20), 'new'), ...dueNow(['typo'], 'nwe'), ...dueNow(['o'], 'old')]);
  await t.ripen.schedule({ id: 'bulk', kind: 'new', delay: '0s', lane: 'bulk' });
  await t.settled(23, 'audit');
  expect(await t.owed()).toEqual({ new: 21, nwe: 1 });

  await before.stop();
  const after = await t.deploy('g', ['old', 'new']);
  await t.settled(22);
  expect(await t.effects()).toEqual(['bulk', ...ids('n', 20), 'o']);
  await until(async () => expect((await t.lag()).verdict).toMatchObject({ status: 'warning', stage: 'unhandled' }));
  expect(await t.owed()).toEqual({ nwe: 1 });

  expect(await t.run('dismiss', 'owed')).toContain('"nwe": 1\nWould dismiss 1 owed reminder.');
  expect(await t.run('dismiss', 'owed', '--kind', 'other', '--execute')).toBe('Dismissed 0 owed reminders.\n');
  expect(await t.owed()).toEqual({ nwe: 1 });
  await t.run('dismiss', 'owed', '--kind', 'nwe', '--execute');
  await until(async () => expect((await t.lag()).verdict.status).toBe('ok'));

  await t.ripen.scheduleMany(dueNow(['typo again'], 'nwe'));
  await t.settled(24, 'audit');
  expect(await t.owed()).toEqual({ nwe: 1 });
  await after.stop();
  await t.deploy('g', ['*']);
  await until(async () => expect((await t.lag()).groups.at(-1)).toMatchObject({ overdueMs: 0 }));
  await t.settled(23);
  expect((await t.effects()).filter((id) => id.startsWith('typo'))).toEqual(['typo again']);
});

test.concurrent('a group that gains a kind gets what is owed, and not what another group has handled', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  const [g, first] = await Promise.all([t.deploy('g', ['other']), t.deploy('first', ['k'])]);
  await t.ripen.scheduleMany(dueNow(['handled']));
  await t.settled(1, 'first');
  await first.stop();
  await t.ripen.scheduleMany(dueNow(['unread']));
  await until(async () => expect((await t.lag()).released).toBe(2));
  expect(await t.run('groups', 'remove', 'first')).toContain('leaves 1 released reminder owed');
  await t.run('groups', 'remove', 'first', '--execute');
  await t.ripen.scheduleMany([...dueNow(['later']), ...dueNow(['last'], 'other')]);
  await until(async () => expect(await t.owed()).toEqual({ k: 2 }));

  await t.settled(1);
  await g.stop();
  await t.deploy('g', ['other', 'k']);
  await until(async () => expect(await t.run('replay', 'list')).toMatch(/ finished/));
  await t.settled(3);
  expect(await t.effects()).toEqual(['last', 'later', 'unread']);
  expect(await t.owed()).toEqual({});
});

test.concurrent('with no group at all they outlast the history, and the first group needs no from', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished, { settings: { history: '1s', cleanEvery: '200ms' } });
  await t.ripen.scheduleMany(dueNow(['a', 'b']));
  await until(async () =>
    expect((await t.lag()).blockers).toMatchObject([{ message: expect.stringMatching(/^owed/) }]),
  );
  await until(async () => expect(await kept(t, t.names.schedule)).toBe(0));
  expect(await t.owed()).toEqual({ k: 2 });

  const ran = [];
  await t.ripen.consume({ group: 'g', handlers: { k: { run: ({ id }) => void ran.push(id) } } });
  await until(async () => expect((await t.lag()).verdict.status).toBe('ok'));
  await until(async () => expect(await kept(t, t.names.ready('ordinary'))).toBe(0));
  expect(ran.sort()).toEqual(['a', 'b']);
});

test.concurrent('what an explicit from skips stays named, until a replay delivers it', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  await t.ripen.scheduleMany(dueNow(['skipped']));
  await until(async () => expect((await t.lag()).released).toBe(1));
  await (await t.deploy('g', ['k'], { from: 'latest' })).stop();
  await t.deploy('g', ['k']);
  await t.ripen.scheduleMany(dueNow(['taken']));
  await t.settled(1);
  const { verdict } = await t.lag();
  expect(verdict.findings).toMatchObject([{ advice: expect.stringContaining('ripen replay --group g --from oldest') }]);
  expect(await t.run('replay', 'list', '--json')).toBe('');
  expect(await t.effects()).toEqual(['taken']);

  await t.run('replay', '--group', 'g', '--from', 'oldest', '--kind', 'k', '--execute');
  await t.settled(2);
  expect(await t.owed()).toEqual({});
});

test.concurrent('what a cancelled replay had yet to bring is owed again', async ({ expect, onTestFinished }) => {
  const t = await start(onTestFinished);
  await (await t.deploy('g', ['old'])).stop();
  await t.run('pause', '--group', 'g');
  await t.ripen.scheduleMany(dueNow(['a']));
  await until(async () => expect((await t.lag()).released).toBe(1));
  await t.deploy('g', ['old', 'k']);
  await until(async () => expect((await t.lag()).groups[0].catchingUp).toMatchObject([{ kind: 'k', reminders: 1 }]));
  expect(await t.owed()).toEqual({});
  await t.run('replay', 'cancel', '1');
  expect(await t.owed()).toEqual({ k: 1 });
});

test.concurrent('a reminder with a target waits for the targets role, and lag asks for it', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished, {}, { roles: ['tier', 'release', 'scanner', 'relay', 'janitor'] });
  const target = `${t.namespace}.out`;
  await t.serve({ roles: ['router'], targetTopics: [target] });
  await t.kafka.admin.createTopics([{ topic: target, partitions: 1, replicationFactor: 1, config: {} }]);
  await t.ripen.schedule({ id: 'a', delay: '0s', target });
  await until(async () => expect((await t.lag()).verdict).toMatchObject({ status: 'critical', stage: 'targets' }));
  await t.serve({ roles: ['targets'], targetTopics: [target] });
  await until(async () => expect((await t.lag()).verdict.status).toBe('ok'));
  await t.settled(1, 'ripen-targets');
  expect(await kept(t, target)).toBe(1);
});

test.concurrent('what was noted as owed in a time that the database has lost is found again, once', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished, { settings: { cleanEvery: '200ms' } });
  await t.deploy('g', ['k']);
  await t.ripen.scheduleMany([...dueNow(['a', 'b'], 'forgotten'), ...dueNow(['c'], 'remembered'), ...dueNow(['d'])]);
  await until(async () => expect((await t.lag()).released).toBe(4));
  const checked = `select from {ns}.installation where gaps_checked_ms = (select max(lost_through_ms) from {ns}.servers)`;
  await t.sql(`delete from {ns}.owed where kind = 'forgotten'`);
  // A gap grows as more readers find what they have lost.
  for (let round = 0; round < 2; round++) {
    await t.sql('update {ns}.servers set lost_through_ms = {ns}.now_ms(), reached_ms = {ns}.now_ms() - 10000');
    await until(async () => expect(await t.sql(checked)).toHaveLength(1));
    expect(await t.owed()).toEqual({ forgotten: 2, remembered: 1 });
  }
  await t.deploy('g', ['k', 'forgotten']);
  await t.settled(3);
  expect(await t.effects()).toEqual(['a', 'b', 'd']);
});
