import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openClient } from '../../../src/app/connect.js';
import { moveCommand } from '../../../src/core/flow/move.js';
import { storyLines } from '../../../src/core/history/story.js';
import { startHttp } from '../../../src/http/server.js';
import { setup } from '../../../src/index.js';
import { prepareMove } from '../../../src/ops/changes/reschedule.js';
import { untilApplied } from '../../flow/support.js';
import { caller } from '../../http/support.js';
import { install, until } from '../../support/installation.js';

const HOUR_MS = 3_600_000;
let ns: Awaited<ReturnType<typeof install>>;
let rt;
let router;
let cleanUp = async () => {};
const calls = [];
const callsOf = (id) => calls.filter((call) => call.id === id);
let lastNo = 0;

beforeAll(async () => {
  const settings = { targetTopics: ['elsewhere'] };
  ns = await install({ finished: (step) => (cleanUp = step), partitions: 1, tiers: ['5s'], settings });
  rt = await ns.connections.runtime();
  const run = (reminder) => void calls.push(reminder);
  [router] = await Promise.all([
    ns.serve({ roles: ['router'] }),
    ns.serve({ roles: ['tier', 'release', 'scanner', 'relay'] }),
    ns.ripen.consume({ group: 'g', handlers: { '*': { run } } }),
  ]);
  await until(async () => expect(await ns.sql('select from {ns}.processes')).toHaveLength(2));
});
afterAll(() => cleanUp());

/** Waits until release has judged all that is due by now. The first may overtake one that waits for the watermark. */
async function settle() {
  await until(async () => expect(await ns.sql('select from {ns}.outbox where due_ms < {ns}.now_ms()')).toEqual([]));
  for (const delay of ['1100ms', '0s']) {
    const id = `last-${lastNo++}`;
    await ns.ripen.schedule({ id, delay });
    await until(() => expect(callsOf(id)).toHaveLength(1));
  }
}

/** Does what a `reschedule` does before it sends, and returns the send, so that a test can put a rival in between. */
async function beginMove(id, dueAt) {
  const command = moveCommand(await prepareMove(rt, id, dueAt));
  return () => openClient(ns.connections).send([command]);
}

test('says that it needs the catalog', async () => {
  await expect(ns.ripen.reschedule('a', { delay: '1s' })).rejects.toThrow(
    'needs the catalog, which no process is running',
  );
  await ns.serve({ roles: ['catalog'] });
});

test('a cancel or replace that a move has not seen still stops it, even if it is then overdue', async () => {
  const ids = ['by-id', 'by-tag', 'by-kind', 'replaced', 'reused', 'untouched'];
  await ns.ripen.scheduleMany(ids.map((id) => ({ id, kind: id, tags: [id], delay: '2h', payload: 'old' })));
  const writes = await Promise.all(ids.map((id) => beginMove(id, Date.now() - HOUR_MS)));
  await router.stop();
  await Promise.all([
    ns.ripen.cancel('by-id'),
    ns.ripen.cancel({ tag: 'by-tag' }),
    ns.ripen.cancel({ kind: 'by-kind', scheduledFrom: Date.now() - HOUR_MS, scheduledTo: Date.now() + HOUR_MS }),
    ns.ripen.replace({ id: 'replaced', delay: '0s', payload: 'new' }),
    ns.ripen.cancel({ tag: 'reused' }),
    ns.ripen.schedule({ id: 'reused', delay: '0s', payload: 'new' }),
  ]);
  for (const write of writes) await write();
  router = await ns.serve({ roles: ['router'] });
  await until(() => expect(callsOf('untouched')).toHaveLength(1));
  await settle();
  const delivered = ids.flatMap(callsOf).map(({ id, payload }) => `${id} ${payload}`);
  expect(delivered).toEqual(['replaced new', 'reused new', 'untouched old']);
});

test.concurrent('keeps all but the due time, from the tiers, from parked and in order by key', async ({ expect }) => {
  const rest = { kind: 'k', payload: new Uint8Array([1, 2]), tags: ['t'], headers: { h: 'v' }, expiresAfter: '1d' };
  const all = [
    { id: 'near', delay: '30m', ...rest, lane: 'bulk' },
    { id: 'far', delay: '30d', ...rest },
    { id: 'ordered', delay: '30m', ...rest, orderKey: 'o' },
  ];
  await ns.ripen.scheduleMany(all);
  const kept = ({ dueAt, movedAt, movedFrom, history, catalog, ...others }) => others;
  await Promise.all(
    all.map(async ({ id }) => {
      await until(async () => expect((await ns.ripen.get(id))?.kind).toBe('k'));
      const before = await ns.ripen.get(id);
      const dueAt = new Date(Date.now() + 48 * HOUR_MS);
      expect(await ns.ripen.reschedule(id, { dueAt })).toBe(true);
      const after = await ns.ripen.get(id);
      expect(kept(after)).toEqual(kept(before));
      expect(after).toMatchObject({ dueAt, movedFrom: before.dueAt });
      expect(storyLines(after)).toContainEqual(expect.stringMatching(/^Moved at .*, from /));
      expect(await ns.ripen.reschedule(id, { delay: '0s' })).toBe(true);
      await until(() =>
        expect(callsOf(id)).toMatchObject([{ payload: Buffer.from([1, 2]), tags: ['t'], headers: { h: 'v' } }]),
      );
      expect(await ns.ripen.reschedule(id, { delay: '1h' })).toBe(false);
    }),
  );
  expect(callsOf('ordered')[0].orderKey).toBe('o');
  expect(await ns.sql(`select from {ns}.parked where id in ('near', 'far', 'ordered')`)).toEqual([]);
});

test.concurrent('sees what was acknowledged just before it', async ({ expect }) => {
  const far = (id) => ({ id, kind: id, tags: [id], delay: '2h', payload: 'old' });
  const cases = {
    'just-scheduled': () => {},
    'just-cancelled': (id) => ns.ripen.cancel(id),
    'just-untagged': (tag) => ns.ripen.cancel({ tag }),
    'just-unkinded': (kind) =>
      ns.ripen.cancel({ kind, scheduledFrom: Date.now() - HOUR_MS, scheduledTo: Date.now() + HOUR_MS }),
    'just-replaced': (id) => ns.ripen.replace({ ...far(id), payload: 'new' }),
  };
  const answers = await Promise.all(
    Object.entries(cases).map(async ([id, command]) => {
      await ns.ripen.schedule(far(id));
      await command(id);
      return ns.ripen.reschedule(id, { delay: '0s' });
    }),
  );
  expect(answers).toEqual([true, false, false, false, true]);
  await until(() => expect(callsOf('just-replaced')).toMatchObject([{ payload: 'new' }]));
});

test.concurrent('a move that a cancel has outdated parks nothing, and one that a move has counts', async ({
  expect,
}) => {
  await ns.ripen.scheduleMany(['outrun', 'swept'].map((id) => ({ id, tags: [id], delay: '2h' })));
  const dueAt = Date.now() + 3 * HOUR_MS;
  const stale = await Promise.all(['outrun', 'swept'].map((id) => beginMove(id, dueAt)));
  await ns.ripen.cancel({ tag: 'swept' });
  expect(await ns.ripen.reschedule('outrun', { delay: '4h' })).toBe(true);
  for (const write of stale) await write();
  await untilApplied(ns);
  expect(await ns.sql('select id from {ns}.parked where due_ms = $1', [dueAt])).toEqual([{ id: 'outrun' }]);
});

test.concurrent('of moves that race, each counts and one due time stands', async ({ expect }) => {
  await ns.ripen.schedule({ id: 'contested', delay: '30m' });
  const times = [2, 3, 4, 5].map((hours) => Date.now() + hours * HOUR_MS);
  const move = async (dueAt) => (await ns.client()).reschedule('contested', { dueAt });
  expect(await Promise.all(times.map(move))).not.toContain(false);
  const copies = await ns.sql(
    `select p.due_ms = m.due_ms as counts from {ns}.parked p join {ns}.moves m using (id) where id = 'contested'`,
  );
  expect(copies).toEqual([{ counts: true }]);
});

test.concurrent('against the release, a reminder either moves or fires once', async ({ expect }) => {
  const answers = new Map();
  // Each round reaches further, until one has found the line between the two.
  for (let stepMs = 250; new Set(answers.values()).size < 2; stepMs *= 2) {
    const round = Array.from({ length: 16 }, (_, n) => ({
      id: `race-${stepMs}-${n}`,
      delay: `${n * stepMs}ms`,
      ...(n % 2 === 1 && { orderKey: `race-${n}` }),
    }));
    // A duplicate must move with its reminder.
    await ns.ripen.scheduleMany([...round, ...round]);
    await Promise.all(round.map(async ({ id }) => answers.set(id, await ns.ripen.reschedule(id, { delay: '2h' }))));
    await ns.ripen.schedule({ id: `race-${stepMs}-end`, delay: `${16 * stepMs}ms`, orderKey: 'race' });
    await until(() => expect(callsOf(`race-${stepMs}-end`)).toHaveLength(1));
  }
  await settle();
  await until(() => {
    for (const [id, isMoved] of answers) expect(callsOf(id), id).toHaveLength(isMoved ? 0 : 1);
  });
});

test.concurrent('a move that comes too late, for the first due time or for a moved one, is ignored', async ({
  expect,
}) => {
  await ns.ripen.scheduleMany([
    { id: 'late', delay: '6s' },
    { id: 'hastened', delay: '2h' },
  ]);
  const writes = await Promise.all(['late', 'hastened'].map((id) => beginMove(id, Date.now() + 3 * HOUR_MS)));
  expect(await ns.ripen.reschedule('hastened', { delay: '0s' })).toBe(true);
  await until(() => expect([...callsOf('late'), ...callsOf('hastened')]).toHaveLength(2));
  for (const write of writes) await write();
  await untilApplied(ns);
  expect(await ns.sql(`select from {ns}.parked where id in ('late', 'hastened')`)).toEqual([]);
});

test.concurrent('works from the command line and over HTTP', async ({ expect, onTestFinished }) => {
  await ns.ripen.scheduleMany([
    { id: 'cli', delay: '2h' },
    { id: 'a/b', delay: '2h' },
    { id: 'daily', repeat: { every: '1d' } },
  ]);
  const http = await startHttp(ns.connections, { port: 0 });
  onTestFinished(() => http.stop());
  const child = ns.cli(['reschedule', 'cli', '--due-at', '2090-01-01T09:00', '--time-zone', 'Asia/Seoul']);
  expect(await child.exited, child.stderr).toBe(0);
  expect(child.stdout).toBe('Moved "cli": due at 2090-01-01T00:00:00.000Z.\n');
  const patch = (id, body) => caller(http.url)('PATCH', `/v1/reminders/${id}`, body);
  // A request is given up after ten seconds, which a loaded machine can take.
  await until(async () => {
    const answers = await Promise.all([
      patch('a%2Fb', { delay: '3h' }),
      caller(http.url)('PATCH', '/v1/reminders?id=cli', { delay: '3h' }),
      patch('unknown', { delay: '3h' }),
      patch('daily', { delay: '3h' }),
      patch('a%2Fb', { delay: '3h', payload: 1 }),
    ]);
    expect(answers).toMatchObject([
      { status: 200, body: { moved: true } },
      { status: 200, body: { moved: true } },
      { status: 200, body: { moved: false } },
      { status: 400, body: { detail: expect.stringContaining('"daily" is a series') } },
      { status: 400, body: { field: 'payload' } },
    ]);
  });
});

test.concurrent("waits for what the client's service has committed to be relayed", async ({
  expect,
  onTestFinished,
}) => {
  const url = new URL(ns.options.databaseUrl);
  url.pathname = ns.namespace;
  await ns.sql('create database {ns}');
  await setup({ ...ns.options, serviceDatabase: url.href });
  const tx = new pg.Client(url.href);
  await tx.connect();
  // As another relay would, for as long as its turn lasts.
  await tx.query('select pg_advisory_lock(hashtextextended($1, 0))', [`ripen service relay "${ns.namespace}"`]);
  const ripen = await ns.client({ serviceDatabase: url.href });
  onTestFinished(async () => {
    await Promise.all([ripen.close(), tx.end()]);
    await ns.sql('drop database {ns} with (force)');
  });
  await tx.query('begin');
  await ripen.schedule({ id: 'unrelayed', delay: '2h' }, { tx });
  await tx.query('commit');
  const moved = ripen.reschedule('unrelayed', { delay: '3h' });
  expect(await ns.ripen.reschedule('unrelayed', { delay: '4h' })).toBe(false);
  await tx.query('select pg_advisory_unlock_all()');
  expect(await moved).toBe(true);
});
