import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PermanentError } from '../../src/index.js';
import { setPaused } from '../../src/ops/groups.js';
import { readLag } from '../../src/ops/lag/lag.js';
import { planReplay, startReplay } from '../../src/ops/replay.js';
import { until } from '../support/installation.js';
import { openPage } from './page.js';
import { startSite } from './site.js';

const LONG_NAME = `z${'W'.repeat(99)}`;
const LONG_ERROR = `${'stack frame '.repeat(60)}the real cause`;
const FAILING = Array.from({ length: 200 }, (_, n) => `tenant-${n}`);
const cleanups = [];
let browser;
let context;
let site;
let url;

const open = (t, search = {}, prepare?) => openPage(context, t, `${url}/#${new URLSearchParams(search)}`, prepare);
const now = (id, kind, more = {}) => ({ id, kind, delay: '0s', ...more });

beforeAll(async () => {
  ({ browser, site, url } = await startSite(cleanups));
  context = await browser.newContext();
  const failing = { run: ({ kind }) => Promise.reject(new Error(`503 for ${kind}`)), retry: ['1h'] };
  const doomed = { run: ({ payload }) => Promise.reject(new PermanentError(payload.error)) };
  const [stopped] = await Promise.all([
    site.ripen.consume({ group: LONG_NAME, handlers: { other: { run() {} } } }),
    site.ripen.consume({ group: 'audit', observe: true, handlers: { '*': { run() {} } } }),
    site.ripen.consume({
      group: 'mail',
      handlers: { doomed, ...Object.fromEntries(FAILING.map((k) => [k, failing])) },
    }),
    site.serve(),
  ]);
  await stopped.stop();
  await site.sql('update {ns}.groups set seen_ms = seen_ms - 60000 where name = $1', [LONG_NAME]);
  await site.ripen.scheduleMany(FAILING.map((kind) => now(kind, kind)));
});

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

describe.concurrent('troubles', () => {
  test('like failures are summed up, and the verdict leads to the group', async (t) => {
    const { page, shows } = await open(t);
    await shows('#groups', /tenant-\d+ and 199 other kinds, 200 failing/);
    await shows('#verdict', /200 kinds, such as "tenant-\d+", are failing in group mail/);
    await shows('#groups tbody tr:first-child', LONG_NAME);
    await shows('#groups', /audit\s+Observes/);
    expect(await page.evaluate(() => document.documentElement.scrollHeight)).toBeLessThan(4000);
    await page.getByLabel(`Show group ${LONG_NAME}`).click();
    expect(await page.evaluate(() => document.activeElement.textContent)).toBe(LONG_NAME);
  });

  test('a misspelt kind is dismissed, and the focus stays near', async (t) => {
    await site.ripen.schedule(now('typo', 'digets'));
    const { page, shows, button, agree, text } = await open(t);
    await shows('#verdict', 'No group handles kind "digets" (1)');
    await button('Dismiss digets').click();
    await shows('dialog', 'ends the warning about 1 owed reminder');
    await agree();
    await until(async () => expect(await text('#verdict')).not.toContain('digets'));
    expect(await page.evaluate(() => document.activeElement.closest('section')?.id)).toBe('verdict');
  });

  test('a pause of an unknown kind says so, and a lost answer is not called a failure', async (t) => {
    const { page, shows, button, agree } = await open(t);
    await button('Pause audit').click();
    await page.getByLabel('Only this kind').fill('nwes');
    await shows('dialog', 'No reminder of kind "nwes" is scheduled');
    await page.route(/v1\/pause/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await agree();
    await shows('dialog', 'It may or may not have been done');
    await agree();
    await shows('#notice', 'may hold nothing back');
    await button('Resume nwes in audit').click();
    await agree();
    await shows('#notice', 'Resumed');
  });

  test('a dead letter can be read whole, and a filter counts as soon as it is typed', async (t) => {
    const errors = { long: LONG_ERROR, short: 'mailbox full' };
    await site.ripen.scheduleMany(
      Object.entries(errors).map(([id, error]) => now(id, 'doomed', { payload: { error } })),
    );
    const { page, shows, agree, text } = await open(t);
    await shows('#dead .pager', '2 in all');
    await page.getByLabel('Error contains').fill('mailbox');
    await page.locator('#dead').getByText('Discard all').click();
    await shows('dialog', /match error "mailbox"[\s\S]*deletes 1 dead letter /);
    await agree();
    await shows('#notice', 'Discarded 1 dead letter');

    await page.goto(`${url}/#&`);
    await shows('#dead tbody', /^long/);
    expect(await text('#dead tbody')).not.toContain('the real cause');
    await page.locator('#dead summary').click();
    await shows('#dead details', /^Dead letter \d+\s+Kind\s+doomed[\s\S]*the real cause\s+{\s+"error"/);
  });

  test.for([360, 1024, 1300])('a long name fits a screen %d wide, in the table and in a dialog', async (width, t) => {
    const { page, shows, button } = await open(t, {}, (page) => page.setViewportSize({ width, height: 740 }));
    await shows('#groups', '200 failing');
    await button(`Pause ${LONG_NAME}`).click();
    const right = async (selector) => {
      const { x, width } = await page.locator(selector).boundingBox();
      return x + width;
    };
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
    expect(await right('dialog')).toBeLessThanOrEqual(width);
    expect(await right('#groups table')).toBeLessThanOrEqual(await right('#groups'));
  });

  test('an id that was pasted with a space is found, and the id ".." is moved', async (t) => {
    await site.ripen.schedule({ id: '..', kind: 'doomed', delay: '20m' });
    await until(async () => expect(await site.ripen.get('..')).toBeDefined());
    const { page, shows, agree } = await open(t, { q: '.. ' });
    await page.locator('.story').getByText('Move', { exact: true }).click();
    await page.getByLabel('Or this long from now').fill('3h');
    await agree();
    await shows('.story dl', 'in 3 h');
  });

  test('a series shows its next dates, and one of its occurrences is retried alone', async (t) => {
    const tried = [];
    const run = ({ dueAt, attempt }) => {
      if (attempt === 1) throw new Error('down');
      tried.push(dueAt.getTime());
    };
    await site.ripen.consume({ group: 'billing', handlers: { instalment: { run, retry: ['1h'] } } });
    await site.ripen.scheduleMany([
      { id: 'daily', kind: 'instalment', repeat: { every: '1d', startAt: Date.now() + 86_400_000 } },
      { id: 'plan', kind: 'instalment', repeat: { every: '1s', count: 2 } },
    ]);
    await until(async () => expect(await site.deliveries('billing')).toHaveLength(2));
    const [{ due_at: firstDueAt }] = await site.deliveries('billing');
    const { page, shows, agree, search, text } = await open(t, { q: 'daily' });
    await shows('.story dl', /Then(\s+\d+ \w+ \d{4}, [\d:]{8}){4}/);
    await search('plan');
    await shows('.story .lines', /billing\s+pending\s+Due [\s\S]*billing\s+pending\s+Due /);
    const first = page.locator('.story .lines li', {
      has: page.locator(`time[datetime="${firstDueAt.toISOString()}"]`),
    });
    await first.getByText('Retry now').click();
    await agree();
    await shows('.story .lines', /billing\s+delivered/);
    expect(tried).toEqual([firstDueAt.getTime()]);
    // Neither group takes this kind, and one of them has stopped.
    expect(await text('.story')).not.toMatch(new RegExp(`mail|${LONG_NAME}`));
  });

  test('a replay of a paused kind is not finished, and stays in sight when it ends after later ones', async (t) => {
    await site.ripen.consume({ group: 'reports', handlers: { report: { run() {} } } });
    await site.ripen.schedule(now('monthly', 'report'));
    await site.settled(1, 'reports');
    const rt = await site.connections.runtime();
    const target = { group: 'reports', kind: 'report' };
    const replay = async (options) => startReplay(rt, await planReplay(rt, { ...target, from: 'oldest', ...options }));
    await setPaused(rt, target, true);
    const { replayNo } = await replay({ rerun: true });
    for (let n = 0; n < 4; n++) await replay({ from: Date.now() - 1 });
    const { shows } = await open(t);
    await shows('#replays', /1 to run, kind paused[\s\S]*1 earlier replay/);
    await setPaused(rt, target, false);
    await shows('#replays', new RegExp(`${replayNo}: rerun in reports.*finished`));
  });

  test('a stopped watcher is shown with the reminder that waits for it, until it is retired', async (t) => {
    const topic = `${site.namespace}.orders`;
    await site.kafka.admin.createTopics([{ topic, partitions: 1, replicationFactor: 1, config: {} }]);
    const schedule = { id: 'expiry', kind: 'other', delay: '15s' };
    const watcher = await site.ripen.watch({
      name: 'timeouts',
      from: 'oldest',
      topics: { [topic]: () => ({ schedule }) },
    });
    await site.kafka.writer.send({ topic, partition: 0 }, [{ key: null, value: Buffer.from('{}') }], {
      timeoutMs: 10_000,
    });
    await until(async () => expect(await site.ripen.get('expiry')).toBeDefined());
    await watcher.stop();
    const { shows } = await open(t);
    await shows('#watchers tbody', /^timeouts\s+(not running|.* overdue)\s+\S+orders\s+1$/);
    const rt = await site.connections.runtime();
    const { verdict, watchers } = await readLag(rt, { maxMs: 1 });
    expect(verdict.findings).toContainEqual(
      expect.objectContaining({ severity: 'critical', stage: 'watcher timeouts' }),
    );
    expect(watchers).toMatchObject([{ name: 'timeouts', waiting: 1 }]);
    expect(await site.cli(['watchers', 'retire', 'timeouts', '--execute']).exited).toBe(0);
    await until(async () => expect((await readLag(rt)).watchers).toEqual([]));
  });

  test('a tag that only a cancelled series has can be erased', async (t) => {
    const repeat = { every: '1d', startAt: Date.now() + 86_400_000 };
    await site.ripen.schedule({ id: 'weekly', kind: 'doomed', repeat, tags: ['user:7'], payload: 'ann@example.com' });
    await until(async () => expect(await site.ripen.get('weekly')).toMatchObject({ state: 'waiting' }));
    await site.ripen.cancel('weekly');
    await until(async () => expect(await site.ripen.get('weekly')).toMatchObject({ state: 'cancelled' }));
    const { shows, button, agree } = await open(t, { q: 'user:7' });
    await button('Erase all user:7').click();
    await shows('dialog', 'weekly');
    await agree();
    await shows('#notice', 'Erased 1 reminder');
    expect((await site.ripen.get('weekly')).payload).toBeUndefined();
  });
});
