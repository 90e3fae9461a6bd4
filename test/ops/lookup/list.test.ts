import { expect, test } from 'vitest';
import { gatherFacts } from '../../../src/ops/lookup/facts.js';
import { untilApplied, untilCount } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

test.concurrent('a look-up reads one cancel of a tag, however many there are', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const cancels = () => Promise.all(Array.from({ length: 200 }, () => t.ripen.cancel({ tag: 't' })));
  await cancels();
  await t.ripen.schedule({ id: 'between', tags: ['t'], delay: '1d' });
  await cancels();
  await t.ripen.schedule({ id: 'after', tags: ['t'], delay: '1d' });
  await untilApplied(t);
  await untilCount(t, 'catalog', 2);
  const [between, after] = await gatherFacts(await t.connections.runtime(), ['between', 'after'], Date.now());
  expect([between.situation.state, after.situation.state]).toEqual(['cancelled', 'waiting']);
  expect(new Set(between.facts.tagMarks.map(({ commandId }) => commandId.toString('hex'))).size).toBe(1);
});

test.concurrent('an export waits for the catalog, and has what a series has left', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.ripen.schedule({ id: 'near', delay: '30m' });
  const exported = t.cli(['list', '--format', 'jsonl']);
  const listed = t.ripen.list().next();
  await t.serve();
  expect((await listed).value).toMatchObject({ id: 'near' });
  expect(await exported.exited).toBe(0);
  expect(exported.stdout).toContain('"id":"near"');

  const withoutKafka = await t.client({ brokers: [] });
  expect((await withoutKafka.list().next()).value).toMatchObject({ id: 'near' });

  await t.consumeAll();
  await t.ripen.schedule({ id: 's', kind: 'bill', repeat: { every: '1h', count: 6, startAt: Date.now() + 2000 } });
  await t.settled(1);
  const series = t.cli(['list', '--kind', 'bill', '--format', 'jsonl']);
  await series.exited;
  expect(JSON.parse(series.stdout).repeat).toMatchObject({ count: 5 });
});

test.concurrent('a series that was spread keeps its times through an export', async ({ onTestFinished }) => {
  const [from, to] = await Promise.all([1, 2].map(() => install({ finished: onTestFinished, partitions: 1 })));
  await Promise.all([from.serve(), to.serve()]);
  const startAt = Date.now() + 86_400_000;
  await from.ripen.schedule({ id: 's', spread: '30m', repeat: { every: 'day', time: '09:00', startAt } });
  const exported = from.cli(['list', '--format', 'csv']);
  await exported.exited;
  const imported = to.cli(['import', '-']);
  imported.process.stdin.end(exported.stdout);
  expect(await imported.exited, imported.stderr).toBe(0);
  const { nextDueAts } = await from.ripen.get('s');
  expect(nextDueAts[0].toISOString()).not.toContain('T09:00:00.000');
  expect(await until(() => to.ripen.get('s').then((story) => story.nextDueAts))).toEqual(nextDueAts);
});
