import { expect, test } from 'vitest';
import { renderMetrics } from '../../../src/ops/metrics.js';
import {
  count,
  inTransaction,
  now,
  serveWith,
  untilApplied,
  untilCount,
  untilDrained,
  untilTime,
} from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

const EARLY_ROLES = ['router', 'relay', 'scanner', 'tier', 'catalog'];

async function recording(t) {
  const seen = [];
  await t.ripen.consume({ group: 'g', handlers: { '*': { transaction: (reminder) => void seen.push(reminder) } } });
  /** A handler may be called again after a rollback. */
  return (id) => [...new Map(seen.filter((each) => each.id === id).map((each) => [+each.dueAt, each])).values()];
}

test.concurrent('occurrences that are on their way take the new content, in rhythm', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const seenOf = await recording(t);
  await t.serve();
  const repeat = { every: '1500ms', count: 6 };
  const declare = (cents) =>
    t.ripen.scheduleMany([
      { id: 'plain', repeat, payload: cents, tags: [`${cents}`], headers: { price: `${cents}` } },
      { id: 'ordered', repeat, payload: cents, tags: [`${cents}`], headers: { price: `${cents}` }, orderKey: 'k' },
    ]);
  await declare(1000);
  await t.settled(2);
  expect(await count(t, 'series where next_due_ms is not null')).toBe(0);
  await declare(1500);
  const changedAt = await now(t);
  await t.settled(12);
  await untilDrained(t);
  for (const id of ['plain', 'ordered']) {
    const seen = seenOf(id).sort((a, b) => a.dueAt - b.dueAt);
    expect(seen.map(({ dueAt }) => dueAt - seen[0].dueAt)).toEqual([0, 1500, 3000, 4500, 6000, 7500]);
    expect(seen[0].payload).toBe(1000);
    for (const each of seen.filter(({ dueAt }) => dueAt >= changedAt + 1000)) {
      expect(each).toMatchObject({ payload: 1500, tags: ['1500'], headers: { price: '1500' } });
    }
  }
  expect(await count(t, 'dead_letters')).toBe(0);
  expect(await t.ripen.get('plain')).toMatchObject({ state: 'ended', payload: 1500 });
});

test.concurrent('cancels by tag go by the tags that it had at the time', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const seenOf = await recording(t);
  const ids = ['by-old', 'by-new', 'too-soon'];
  const startAt = (await now(t)) + 20_000;
  const declare = (age) =>
    t.ripen.scheduleMany(
      ids.map((id) => ({ id, repeat: { every: '1s', count: 2, startAt }, payload: age, tags: [`${age} ${id}`] })),
    );
  const first = await t.serve();
  await declare('old');
  await untilCount(t, 'series where next_due_ms is null', 3);
  await first.stop();
  // The router meets all of these at once.
  await t.ripen.cancel({ tag: 'new too-soon' });
  await declare('new');
  await t.ripen.cancel({ tag: 'old by-old' });
  await t.ripen.cancel({ tag: 'new by-new' });
  expect(await now(t)).toBeLessThan(startAt - 1000);
  await t.serve();
  await t.settled(4);
  await untilDrained(t);
  expect(ids.map((id) => seenOf(id).map(({ payload }) => payload))).toEqual([['new', 'new'], [], ['new', 'new']]);
  await untilCount(t, 'series', 2);
  expect(await t.ripen.get('by-new')).toMatchObject({ state: 'cancelled', cancelledBy: 'tag', payload: 'new' });
  expect(await t.ripen.get('by-old')).toMatchObject({ state: 'ended', cancelledBy: null, payload: 'new' });
});

test.concurrent('release holds an occurrence until its declarations are applied', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  const seenOf = await recording(t);
  await t.serve();
  const series = { id: 's', repeat: { every: '10s', count: 1 } };
  await t.ripen.schedule({ ...series, payload: 'old' });
  await untilCount(t, 'series where next_due_ms is null', 1);
  const { dueAt } = await t.ripen.get('s');
  await inTransaction(t, 'commit', async (tx) => {
    await tx.query(`select from ${t.namespace}.series for update`);
    await t.ripen.schedule({ ...series, payload: 'new' });
    await t.ripen.schedule({ id: 'neighbour', dueAt: +dueAt + 500 });
    await t.settled(1);
    expect(seenOf('s')).toEqual([]);
  });
  await t.settled(2);
  expect(seenOf('s')).toMatchObject([{ payload: 'new', dueAt }]);
});

test.concurrent('a series under an earlier default for `missed` is the same series', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const repeat = { every: 'month', count: 6 };
  await t.ripen.scheduleMany(['a', 'b'].map((id) => ({ id, repeat: { ...repeat, missed: 'latest' } })));
  await untilCount(t, 'series', 2);
  const cursors = () => t.sql('select id, next_due_ms, next_index from {ns}.series order by id');
  const before = await cursors();
  await t.ripen.schedule({ id: 'a', repeat });
  await t.ripen.replace({ id: 'b', repeat });
  await untilCount(t, `series where rule::json ->> 'missed' = 'all'`, 2);
  expect(await cursors()).toEqual(before);
  expect(await count(t, 'dead_letters')).toBe(0);
  expect(+(await t.ripen.get('a')).dueAt).toBe(Number(before[0].next_due_ms));
});

test.concurrent('`show` and the metrics count what the scanner and release skip', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.consumeAll();
  const series = (id) => ({ id, repeat: { every: '500ms', count: 4, missed: 'latest' } });
  const first = await t.serve({ roles: EARLY_ROLES });
  // With a start to come, the scanner sends all four before any is late.
  const startAt = (await now(t)) + 8000;
  await t.ripen.schedule({ id: 'sent', repeat: { ...series().repeat, startAt } });
  await untilCount(t, 'series where next_due_ms is null', 1);
  await first.stop();
  await t.ripen.schedule(series('unsent'));
  await untilTime(t, Math.max(startAt, await now(t)) + 2000);
  let rt;
  await serveWith(t, onTestFinished, undefined, async (connections) => (rt = await connections.runtime()));
  await t.settled(2);
  await untilApplied(t);
  await until(async () => {
    expect((await t.ripen.get('sent')).missed).toEqual({ count: 3, firstDueAt: new Date(startAt) });
    const metrics = await renderMetrics(rt);
    for (const source of ['series', 'release']) expect(metrics).toContain(`event="missed",source="${source}"} 3`);
  });
  const shown = t.cli(['show', 'unsent']);
  await shown.exited;
  expect(shown.stdout).toContain('dropped 3 late occurrences');
});

test.concurrent('with `keepFirst`, a declaration gives way to whatever has its id', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const repeat = { every: 'month' };
  await t.ripen.scheduleMany([
    { id: 'single', payload: 'first', delay: '30m' },
    { id: 'series', payload: 'first', repeat },
  ]);
  await untilCount(t, 'catalog', 2);
  await t.ripen.scheduleMany(
    ['single', 'series', 'free'].map((id) => ({ id, payload: 'second', repeat, keepFirst: true })),
  );
  await untilApplied(t);
  await untilCount(t, 'series_commands', 0);
  expect(await t.sql('select id from {ns}.series order by id')).toEqual([{ id: 'free' }, { id: 'series' }]);
  for (const id of ['single', 'series'])
    expect(await t.ripen.get(id)).toMatchObject({ payload: 'first', deadLetters: [] });
});

test.concurrent('a replace that waits to be applied holds its own id, and no other', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1 });
  await t.consumeAll();
  // The lock of whoever applies declarations.
  const applier = await t.pool.connect();
  try {
    await applier.query('select pg_advisory_lock(hashtextextended($1, 0))', [`ripen series "${t.namespace}"`]);
    await t.serve();
    await untilApplied(t);
    const dueAt = (await now(t)) + 4000;
    await t.ripen.schedule({ id: 'replaced', dueAt });
    await t.ripen.replace({ id: 'replaced', repeat: { every: 'month' } });
    await t.ripen.schedule({ id: 'other', dueAt: dueAt + 300 });
    await t.settled(1);
    expect([await t.effects(), await count(t, 'series_commands')]).toEqual([['other'], 1]);
  } finally {
    applier.release(true);
  }
  await untilDrained(t);
  expect([await t.effects(), await count(t, 'series')]).toEqual([['other'], 1]);
});
