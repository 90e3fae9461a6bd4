import { test } from 'vitest';
import { PermanentError } from '../../../src/index.js';
import { dismiss } from '../../../src/ops/dismiss.js';
import { setPaused } from '../../../src/ops/groups.js';
import { readLag } from '../../../src/ops/lag/lag.js';
import { planReplay, startReplay } from '../../../src/ops/replay.js';
import { dueNow, ids, nowOf } from '../../processors/janitor/support.js';
import { install, until } from '../../support/installation.js';

const MAX_MS = 2000;

async function start(finished) {
  const t = await install({ finished, partitions: 1, tiers: ['5s'] });
  const rt = await t.connections.runtime();
  /** The first report that passes the check. */
  const lagWhen = (check, maxMs = MAX_MS) =>
    until(async () => {
      const lag = await readLag(rt, { maxMs });
      check(lag, lag.groups[0]);
      return lag;
    });
  return { ...t, rt, lagWhen };
}

const said = ({ verdict }) => verdict.findings.map(({ message }) => message).join('\n');

test.concurrent('no hop restarts the clock: a reminder is as late in a group as it was behind a stopped release', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  const join = () => t.ripen.consume({ group: 'g', maxPending: 2, handlers: { k: { run() {}, rate: '1/h' } } });
  await Promise.all([t.serve({ roles: ['router', 'tier', 'scanner', 'relay', 'janitor'] }), (await join()).stop()]);
  await t.ripen.scheduleMany(dueNow(ids('r', 10)));
  const dueMs = await nowOf(t);
  function expectTrueFigure(lag) {
    expect(lag.groups[0].overdueMs).toBeGreaterThanOrEqual(lag.atMs - dueMs);
    expect(lag.overdueMs).toBeGreaterThanOrEqual(lag.groups[0].overdueMs);
    expect(lag.verdict.status).toBe('critical');
  }
  await t.lagWhen((lag) => expect(lag.atMs - dueMs).toBeGreaterThan(MAX_MS));

  await t.serve({ roles: ['release'] });
  expectTrueFigure(await t.lagWhen((_, { lanes }) => expect(lanes[0].waiting).toBe(10)));
  await join();
  const isRead = (_, { lanes, deferred }) => expect([lanes[0].waiting, deferred.length]).toEqual([0, 1]);
  expectTrueFigure(await t.lagWhen(isRead));
  await t.sql('delete from {ns}.deferred');
  expectTrueFigure(await t.lagWhen((_, { lanes }) => expect(lanes[0].pending).toBeGreaterThan(0)));

  await setPaused(t.rt, { group: 'g', kind: 'k' }, true);
  await t.lagWhen(({ verdict }) =>
    expect(verdict).toMatchObject({ status: 'ok', summary: expect.stringMatching(/paused/) }),
  );
});

test.concurrent('a hanging attempt, the replace that waits for it, and a group with no process are each said', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  const begun = [];
  let end;
  const ended = new Promise((resolve) => (end = resolve));
  onTestFinished(() => end());
  const run = ({ payload }) => begun.push(payload) && ended;
  const [consumer] = await Promise.all([t.ripen.consume({ group: 'g', handlers: { k: { run } } }), t.serve()]);
  const reminder = { id: 'stuck', kind: 'k', dueAt: await nowOf(t) };
  await t.ripen.schedule({ ...reminder, payload: 1 });
  await t.lagWhen((lag) =>
    expect(said(lag)).toMatch(/An attempt of kind "k" has been running for .* in group g: "stuck"/),
  );
  await t.ripen.replace({ ...reminder, payload: 2 });
  await t.lagWhen((lag) => expect(said(lag)).toMatch(/Replacements of kind "k" have waited .*: 1\./));
  end();
  await t.lagWhen(({ verdict }) => expect(verdict.findings).toEqual([]), 30_000);

  await consumer.stop();
  await t.sql('update {ns}.groups set seen_ms = seen_ms - 60000');
  const { verdict } = await t.lagWhen(() => {}, 30_000);
  expect(verdict).toMatchObject({ status: 'warning', summary: expect.stringMatching(/^group g has no process/) });
});

test.concurrent('a reminder that has just been leased may be put back, so its wait still shows', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  let end;
  const ended = new Promise((resolve) => (end = resolve));
  onTestFinished(() => end());
  await Promise.all([t.ripen.consume({ group: 'g', handlers: { k: { run: () => ended } } }), t.serve()]);
  await t.ripen.schedule({ id: 'a', kind: 'k', delay: '0s' });
  await t.lagWhen((_, group) =>
    expect(group).toMatchObject({ longestAttempt: { id: 'a' }, lanes: [{ waiting: 0 }, {}] }),
  );
  const overdueWhenLeased = async (agoMs) => {
    await t.sql(`update {ns}.pending set leased_ms = {ns}.now_ms() - ${agoMs}, since_ms = {ns}.now_ms() - 600000`);
    return (await readLag(t.rt)).groups[0].overdueMs;
  };
  await until(async () => expect(await overdueWhenLeased(0)).toBeGreaterThan(590_000));
  expect(await overdueWhenLeased(60_000)).toBe(0);
});

test.concurrent('a rerun is never late, and what waits behind a failing order key is', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  const failing = { run: () => Promise.reject(new Error('down')), retry: ['1h'] };
  const once = await t.ripen.consume({ group: 'g', handlers: { k: { run() {} } } });
  await t.serve();
  await t.ripen.scheduleMany(dueNow(ids('r', 5)));
  await t.settled(5);
  await once.stop();
  await t.ripen.consume({ group: 'g', handlers: { k: { run() {}, rate: '1/h' }, failing } });
  await startReplay(t.rt, await planReplay(t.rt, { group: 'g', from: 'oldest', rerun: true }));
  const { atMs } = await t.lagWhen((_, { lanes }) => expect(lanes[0].pending).toBe(4));
  const later = await t.lagWhen((lag) => expect(lag.atMs - atMs).toBeGreaterThan(MAX_MS));
  expect(later.groups[0].overdueMs).toBe(0);

  await t.ripen.scheduleMany(['head', 'behind'].map((id) => ({ id, kind: 'failing', delay: '0s', orderKey: 'o' })));
  const blocked = await t.lagWhen((lag) => expect(said(lag)).toMatch(/group g is .* overdue[\s\S]*Order key "o"/));
  expect(blocked.verdict.status).toBe('critical');
});

test.concurrent('failures, dead letters and conflicts warn for as long as nobody deals with them', async ({
  expect,
  onTestFinished,
}) => {
  const t = await start(onTestFinished);
  const fail = (error) => ({ run: () => Promise.reject(error), retry: ['1d'] });
  const handlers = { doomed: fail(new PermanentError('no')), flaky: fail(new Error('down')) };
  await Promise.all([t.ripen.consume({ group: 'g', handlers }), t.serve()]);
  await t.ripen.scheduleMany([...dueNow(['a'], 'doomed'), ...dueNow(['b'], 'flaky')]);
  for (const payload of [1, 2]) await t.ripen.schedule({ id: 'twice', kind: 'flaky', delay: '30m', payload });
  const warns = (...stages) =>
    t.lagWhen(({ verdict }) => expect(verdict.findings.map(({ stage }) => stage)).toEqual(stages), 30_000);
  await warns('group g', 'conflicts', 'dead letters');
  await t.sql(`update {ns}.dead_letters set dead_ms = dead_ms - 86400000;
    update {ns}.pending set failures = jsonb_set(failures, '{0,at}', '"2020-01-01T00:00:00.000Z"')`);
  await warns('group g', 'conflicts', 'dead letters');

  expect(await dismiss(t.rt, { what: 'dead-letters', kind: 'other' }, true)).toMatchObject({ count: 0 });
  expect(await dismiss(t.rt, { what: 'dead-letters' }, true)).toMatchObject({ count: 1 });
  await warns('group g', 'conflicts');
  await dismiss(t.rt, { what: 'conflicts' }, true);
  await t.ripen.cancel('b');
  expect((await warns()).deadLetters).toMatchObject({ total: 2, new: 0 });

  await t.ripen.scheduleMany(dueNow(['c'], 'doomed'));
  await warns('dead letters');
  await expect(dismiss(t.rt, { what: 'lateness' }, true)).rejects.toThrow('Give one of owed, conflicts');
});
