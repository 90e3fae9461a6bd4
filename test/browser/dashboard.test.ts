import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startHttp } from '../../src/http/server.js';
import { PermanentError } from '../../src/index.js';
import { withoutServers } from '../http/support.js';
import { install } from '../support/installation.js';
import { launchChromium } from './chromium.js';

const MARKUP = '<img src=x onerror=alert(1)>"\'</td><script>alert(2)</script>&amp;%/..';
const cleanups = [];
const delivered = [];
let browser;
let site;
let url;
let mended = false;

async function newSite(finished) {
  const undo = [];
  finished(async () => {
    for (const step of undo) await step();
  });
  const installed = await install({ finished: (cleanup) => undo.push(cleanup) });
  const http = await startHttp(installed.connections, { port: 0 });
  undo.unshift(http.stop);
  return { ...installed, url: http.url };
}

/** Fails the test on a script error, a breach of the content policy, an alert, or a request to anywhere else. */
async function open(address, options = {}) {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  const faults = [];
  page.setDefaultTimeout(60_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on('dialog', (dialog) => faults.push(dialog.message()));
  page.on('request', (request) => new URL(request.url()).host === new URL(address).host || faults.push(request.url()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(address);
  const shows = (selector, text) => expect.poll(() => page.locator(selector).innerText()).toContain(text);
  async function search(text) {
    await page.locator('#query').fill(text);
    await page.keyboard.press('Enter');
  }
  return { page, shows, search };
}

beforeAll(async () => {
  [browser, site] = await Promise.all([launchChromium(), newSite((cleanup) => cleanups.push(cleanup))]);
  url = site.url;
  const transaction = ({ id, kind, payload }) => {
    if (kind !== 'default' && !mended) throw new PermanentError(payload);
    delivered.push(id);
  };
  await Promise.all([site.serve(), site.ripen.consume({ group: 'mailer', handlers: { '*': { transaction } } })]);
});

afterAll(async () => {
  await browser?.close();
  for (const cleanup of cleanups) await cleanup();
});

test('an empty installation says what to do, and the page follows as things change', async () => {
  const fresh = await newSite(onTestFinished);
  const { page, shows } = await open(fresh.url);
  await shows('#verdict', 'No ripen serve is running');
  await shows('.stage.router', 'not running');
  await shows('#groups', 'No group has joined');
  await shows('#due', 'Nothing falls due in the next hour');
  await shows('#results', 'Nothing is waiting');
  await shows('#dead', 'No dead letters');

  await fresh.serve();
  await fresh.ripen.scheduleMany(['30m', '5h', '9d'].map((delay) => ({ id: delay, delay })));
  await shows('#verdict', 'No delivery is over');
  await shows('.stage.scanner', '2 parked');
  await shows('#due', '1 in the next hour');
  await page.getByLabel('Hour').press('ArrowRight');
  await shows('#due', '2 in the next 24 hours');
  await page.keyboard.press('ArrowRight');
  await shows('#due', '3 in the next 30 days');
});

test('search and cancel work by keyboard, and updates keep focus and input', async () => {
  await site.ripen.schedule({ id: 'order:17', delay: '20m', payload: { orderId: 17 } });
  const { page, shows } = await open(url);
  await page.keyboard.press('/');
  await page.keyboard.type('order:17\n');
  await shows('.story', '"orderId": 17');
  await page.keyboard.type(' and more');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Tab');
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel);
  expect(await focused()).toBe('Cancel order:17');

  await site.ripen.replace({ id: 'order:17', delay: '25m', payload: { orderId: 18 } });
  await shows('.story', '"orderId": 18');
  expect([await focused(), await page.locator('#query').inputValue()]).toEqual([
    'Cancel order:17',
    'order:17 and more',
  ]);

  const cancels = [];
  page.on('request', (request) => request.method() === 'DELETE' && cancels.push(request));
  for (const key of ['Enter', 'Escape', 'Enter', 'Enter', 'Enter', 'Tab', 'Enter']) await page.keyboard.press(key);
  await shows('.story .badge', 'cancelled');
  expect(cancels).toHaveLength(1);
});

test('a question that is asked again at once does not get the last answer', async () => {
  await site.ripen.schedule({ id: 'twice', delay: '20m' });
  const { page, shows, search } = await open(url);
  await search('twice');
  await shows('.story .badge', 'waiting');
  await page
    .locator('.story')
    .getByLabel('Cancel twice')
    .evaluate((cancel) => {
      const dialog = document.getElementById('confirm');
      cancel.click();
      dialog.querySelector('button').click();
      cancel.click();
      return new Promise((resolve) => dialog.addEventListener('close', () => resolve()));
    });
  await page.locator('#confirm-yes').click();
  await shows('.story .badge', 'cancelled');
});

test('a tag is listed in pages, and cancelled as a whole', async () => {
  const ids = Array.from({ length: 22 }, (_, index) => `visit:${index + 10}`);
  await site.ripen.scheduleMany(ids.map((id) => ({ id, delay: '40m', tags: ['user:9'] })));
  const { page, shows, search } = await open(url);
  await search('nobody');
  await shows('#results', 'No reminder has the id or tag nobody');
  await search('user:9');
  const rows = () => page.locator('#results tbody tr').count();
  await expect.poll(rows).toBe(20);
  await page.getByRole('button', { name: 'Next' }).click();
  await expect.poll(rows).toBe(2);
  await page.getByRole('button', { name: 'Cancel all user:9' }).click();
  await page.locator('#confirm-yes').click();
  await expect.poll(() => page.locator('#results .badge').allInnerTexts()).toEqual(['cancelled', 'cancelled']);
});

test('an integer beyond 2^53 is shown with its own digits', async () => {
  const args = ['schedule', '--id', 'long', '--delay', '20m', '--payload', '{"orderId":9007199254740993}'];
  expect(await site.cli(args).exited).toBe(0);
  const { shows, search } = await open(url);
  await search('long');
  await shows('.story', '"orderId": 9007199254740993');
});

test('markup stays text, on a dark phone too, and a dead letter is redriven', async () => {
  await site.ripen.schedule({ id: MARKUP, kind: MARKUP, tags: [MARKUP], payload: MARKUP, delay: '0s' });
  await site.ripen.schedule({ id: 'w'.repeat(512), kind: 'k'.repeat(256), delay: '10m' });
  const { page, shows } = await open(url, { colorScheme: 'dark', viewport: { width: 360, height: 740 } });
  const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  await shows('#dead', MARKUP);
  await shows('#results', 'w'.repeat(512));
  await shows('#verdict', 'New dead letters');
  expect(await overflow()).toBeLessThanOrEqual(0);
  expect(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).toBe('rgb(18, 20, 22)');

  await page.locator('#dead a').click();
  await shows('.story h3', MARKUP);
  await shows('.story pre', JSON.stringify(MARKUP));
  mended = true;
  await page.getByRole('button', { name: `Redrive ${MARKUP}` }).click();
  await shows('#confirm-subject', MARKUP);
  expect(await page.locator('main img, dialog img, body script').count()).toBe(0);
  expect(await overflow()).toBeLessThanOrEqual(0);
  await page.locator('#confirm-yes').click();
  await expect.poll(() => delivered).toEqual([MARKUP]);
  await shows('#dead', 'No dead letters');
});

test('with a token it works after signing in, and says when its server has gone', async () => {
  const http = await startHttp(site.connections, { port: 0, token: 'open-sesame' });
  onTestFinished(http.stop);
  const { page, shows } = await open(http.url, { httpCredentials: { username: 'anyone', password: 'open-sesame' } });
  await shows('#groups', 'mailer');
  expect(await page.content()).not.toContain('open-sesame');
  await http.stop();
  await shows('#verdict', 'The server does not answer');
});

test('with Postgres away every panel gives the cause', async () => {
  const { shows } = await open((await withoutServers(onTestFinished)).url);
  await shows('#verdict', 'Cannot tell whether anything is late');
  for (const panel of ['#verdict', '#due', '#results', '#dead']) await shows(panel, 'Postgres');
});
