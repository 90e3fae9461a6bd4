// 30 groups and 200 kinds: ten groups fail, each in five ways, ten have stopped, and ten are well.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { PermanentError } from '../../src/index.js';
import { until } from '../support/installation.js';
import { openPage } from './page.js';
import { startSite } from './site.js';

const named = (count, name) => Array.from({ length: count }, (_, n) => `${name}-${n}`);
const [FAILING, STOPPED, WELL] = ['billing', 'shipping', 'digest'].map((name) => named(10, name));
const KINDS = named(200, 'tenant');
const ERRORS = ['connect ECONNREFUSED', 'mailbox full', 'card declined', 'rate limited', 'certificate has expired'];
const cleanups = [];
let browser;
let site;
let url;

beforeAll(async () => {
  ({ browser, site, url } = await startSite(cleanups));
  const failing = {
    run({ id, payload }) {
      throw new (id.startsWith('doomed') ? PermanentError : Error)(payload);
    },
    retry: ['1h'],
  };
  const join = (group, kinds, handler = { run() {} }) =>
    site.ripen.consume({ group, handlers: Object.fromEntries(kinds.map((kind) => [kind, handler])) });
  const share = (n) => KINDS.slice(n * 18, n * 18 + 18);
  const [stopped] = await Promise.all([
    Promise.all(STOPPED.map((group, n) => join(group, [KINDS[180 + n]]))),
    ...FAILING.map((group, n) => join(group, share(n), failing)),
    ...WELL.map((group, n) => join(group, [KINDS[190 + n]])),
    site.serve(),
  ]);
  await Promise.all(stopped.map((consumer) => consumer.stop()));
  await site.sql('update {ns}.groups set seen_ms = seen_ms - 60000 where name = any($1)', [STOPPED]);
  await site.ripen.scheduleMany(
    KINDS.flatMap((kind, n) =>
      Object.entries({ now: '0s', doomed: '0s', later: `${n + 1}h` }).map(([id, delay]) => ({
        ...{ id: `${id}:${n}`, kind, delay, payload: ERRORS[n % ERRORS.length] },
      })),
    ),
  );
  await until(async () => expect(await site.sql('select from {ns}.dead_letters')).toHaveLength(180));
  await until(async () => expect(await site.sql('select from {ns}.pending where failed > 0')).toHaveLength(180));
});

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

test.for([1280, 390])('30 groups and 200 kinds can be taken in on a screen %d wide', async (width, t) => {
  const { page, shows } = await openPage(browser, t, url, (page) => page.setViewportSize({ width, height: 800 }));
  await shows('#groups', 'billing-9');
  await shows('#dead .pager', '180 in all');
  await shows('#verdict', /New dead letters: 180[\s\S]*\d\d more findings/);
  const box = (selector) => page.locator(selector).boundingBox();
  // A stage that is late for a moment adds a finding.
  await until(async () => {
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
    expect((await box('#verdict')).height).toBeLessThan(800);
    expect((await box('#due')).height).toBeLessThan(400);
    expect((await box('#groups td.lead >> nth=0')).width).toBeGreaterThan(300);
    const rows = await page.locator('#groups .place').allInnerTexts();
    expect([rows.length, rows.slice(20)]).toEqual([30, WELL]);
  });

  await page.locator('#verdict summary').click();
  await page.getByLabel('Show group billing-9').last().click();
  expect(await page.evaluate(() => document.activeElement.textContent)).toBe('billing-9');
});
