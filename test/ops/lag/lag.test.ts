import { test } from 'vitest';
import { PermanentError } from '../../../src/index.js';
import { readLag } from '../../../src/ops/lag/lag.js';
import { renderMetrics } from '../../../src/ops/metrics.js';
import { raiseAlarm } from '../../../src/store/installation/alarms.js';
import { install } from '../../support/installation.js';

const SLOWLY = { interval: 300 };
const stage = (lag, name) => lag.stages.find((each) => each.name === name);

async function start(finished, options = {}) {
  const it = await install({ finished, ...options });
  const rt = await it.connections.runtime();
  return { ...it, rt, lag: (maxMs?) => readLag(rt, { maxMs }) };
}

test.concurrent('100,000 due tomorrow are no lag, and one due now is, though its owner is dead', async (context) => {
  const { expect } = context;
  const it = await start(context.onTestFinished, { tiers: ['5s', '1d'], horizon: '7d' });
  const roles = ['router', 'tier', 'scanner', 'relay', 'janitor'];
  await Promise.all([it.serve({ roles }), it.consumeAll()]);
  const owner = it.cli(['serve', '--roles', 'release']);
  await it.ripen.scheduleMany(Array.from({ length: 100_000 }, (_, n) => ({ id: `r${n}`, delay: '25h' })));
  await it.ripen.schedule({ id: 'first', delay: '0s' });
  await expect.poll(it.effects).toEqual(['first']);
  await expect.poll(async () => stage(await it.lag(), 'router').waiting, SLOWLY).toBe(0);

  const calm = await it.lag();
  const tier = stage(calm, 'tier 1d');
  expect(tier.overdueMs).toBe(0);
  expect(Math.abs(tier.waiting - 100_000)).toBeLessThanOrEqual(tier.estimated ? 50_000 : 0);
  const fine = it.cli(['lag', '--max', '30s']);
  expect(await fine.exited, fine.stdout).toBe(0);
  expect(fine.stdout).toMatch(/tier 1d +- +~?[\d,]{6,7} +1\n.*Verdict: OK/s);

  owner.process.kill('SIGKILL');
  await owner.exited;
  await it.ripen.schedule({ id: 'second', delay: '0s' });
  await expect.poll(async () => stage(await it.lag(), 'release').overdueMs, SLOWLY).toBeGreaterThan(3000);
  const late = it.cli(['lag', '--max', '3s', '--json']);
  expect(await late.exited).toBe(3);
  expect(JSON.parse(late.stdout).verdict).toMatchObject({ status: 'critical', stage: 'release' });
});

test.concurrent('with every process dead it counts commands, not records, and keeps a loss until cleared', async (context) => {
  const { expect } = context;
  const it = await start(context.onTestFinished);
  await it.ripen.scheduleMany(Array.from({ length: 500 }, (_, n) => ({ id: `r${n}`, delay: '1h' })));
  await it.sql(`select {ns}.schedule('tx', delay => interval '1 hour')`);
  await raiseAlarm(it.rt.db, { kind: 'loss', subject: 'a', message: 'offsets 1 to 2 were deleted' });
  await raiseAlarm(it.rt.db, { kind: 'retention', subject: 'b', message: 'since mended' });
  await it.sql('update {ns}.alarms set seen_ms = seen_ms - 3600000');

  await expect
    .poll(async () => stage(await it.lag(), 'router'), SLOWLY)
    .toMatchObject({ waiting: 500, estimated: false });
  const lag = await it.lag();
  expect(stage(lag, 'router').overdueMs).toBeGreaterThan(0);
  expect(lag.outbox).toEqual({ commands: 1, reminders: 0 });
  expect(lag.verdict.findings.map((finding) => finding.stage)).toEqual(['serve', 'alarm']);
  expect(lag.alarms.map(({ kind }) => kind)).toEqual(['loss']);

  const cleared = it.cli(['lag', '--clear-alarms']);
  const refused = it.cli(['lag', '--max', '30']);
  expect(await cleared.exited).toBe(0);
  expect(cleared.stderr).toContain('offsets 1 to 2 were deleted');
  expect(cleared.stdout).toContain('Verdict: CRITICAL: serve');
  expect((await it.lag()).alarms).toEqual([]);
  expect(await refused.exited).toBe(2);
  expect(refused.stderr).toContain('--max "30" has no unit');

  const watching = it.cli(['lag', '--watch', '--json']);
  await expect.poll(() => watching.stdout.split('\n').length).toBeGreaterThan(2);
  watching.process.kill('SIGINT');
  expect(await watching.exited).toBe(0);
});

test.concurrent('failing kinds, dead letters and unhandled kinds show in the verdict and the metrics', async (context) => {
  const { expect } = context;
  const it = await start(context.onTestFinished);
  const messages = async () => (await it.lag()).verdict.findings.map(({ message }) => message).join('\n');
  await it.serve();
  const kinds = ['fine', 'flaky', 'doomed', 'tpyo"', 'other'];
  await it.ripen.scheduleMany(kinds.map((kind) => ({ id: kind, kind, dueAt: new Date('2020-01-01T00:00:00Z') })));
  await expect.poll(messages, SLOWLY).toContain('No group handles kind "tpyo\\"" (1).');
  expect(await it.ripen.metrics()).toBe('');

  const fail = (error) => ({ run: () => Promise.reject(error), retry: { delays: ['1h'] } });
  const handlers = {
    fine: { run() {} },
    flaky: fail(new Error('503\u001b[2J')),
    doomed: fail(new PermanentError('no')),
  };
  const consumer = await it.ripen.consume({ group: 'a', handlers });
  await it.ripen.consume({ group: 'b', handlers: { other: { run() {} } } });
  await expect
    .poll(messages, SLOWLY)
    .toBe(
      [
        'Kind "flaky" is failing in group a, with 1 to retry: 503\\u{1b}[2J',
        'New dead letters: 1 (1 in a).',
        'No group handles kind "tpyo\\"" (1).',
      ].join('\n'),
    );
  await expect.poll(() => it.ripen.metrics()).toMatch(/event="delivered",source="b"} 1/);
  await expect.poll(() => consumer.metrics()).toMatch(/ripen_lateness_seconds_count{.*group="a"} 1/);
  expect(await consumer.metrics()).not.toContain('"b"');

  await it.ripen.consume({ group: 'c', from: 'oldest', handlers: { '*': fail(new Error('down')) } });
  const scrape = async () => renderMetrics(it.rt, { lag: await it.lag() });
  await expect.poll(scrape, SLOWLY).toMatch(/ripen_group_failing{.*group="c",kind="\*"} 5/);
  expect(await scrape()).toMatch(/ripen_group_failing{.*group="a",kind="flaky"} 1.*ripen_unhandled{[^}]*} 0/s);
  expect(await scrape()).not.toContain('tpyo');
});

test.concurrent('a backlog is late only since it arrived, and not at all while paused', async (context) => {
  const { expect } = context;
  const it = await start(context.onTestFinished);
  await it.serve();
  const consumer = await it.ripen.consume({ group: 'slow', handlers: { default: { run() {}, rate: '1/h' } } });
  const longAgo = (id) => ({ id, dueAt: new Date('2020-01-01T00:00:00Z') });
  await it.ripen.scheduleMany(['a', 'b', 'c'].map(longAgo));
  const lane = async () => (await it.lag()).groups[0].lanes[0];
  await expect.poll(lane, SLOWLY).toMatchObject({ pending: 2, waiting: 0 });
  await consumer.stop();
  await it.ripen.schedule(longAgo('d'));
  await expect.poll(async () => (await it.lag(1500)).verdict.stage, SLOWLY).toBe('group slow');
  await expect.poll(lane, SLOWLY).toMatchObject({ pending: 2, waiting: 1 });
  const lag = await it.lag();
  expect(Math.max(...[...lag.groups, ...lag.stages].map(({ overdueMs }) => overdueMs))).toBeLessThan(120_000);

  await it.sql('update {ns}.groups set paused = true');
  await expect
    .poll(async () => (await it.lag(1500)).verdict, SLOWLY)
    .toMatchObject({ status: 'ok', findings: [{ severity: 'note', stage: 'group slow' }] });
});
