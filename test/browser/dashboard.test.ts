import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ROLES } from '../../src/core/roles.js';
import { startHttp } from '../../src/http/server.js';
import { PermanentError } from '../../src/index.js';
import { planReplay, startReplay } from '../../src/ops/replay.js';
import { withoutServers } from '../http/support.js';
import { install, until } from '../support/installation.js';
import { launchChromium } from './chromium.js';
import { openPage } from './page.js';

const MARKUP = '<img src=x onerror=alert(1)>"\'</td><script>alert(2)</script>&amp;%/..  `two spaces`';
const PHONE = { width: 360, height: 740 };
/** 5:45 ahead of UTC, all year. */
const ZONE = 'Asia/Kathmandu';
/** Five past midnight there, which is the day before in UTC. */
const AFTER_MIDNIGHT = new Date(Date.now() + 9 * 86_400_000).setUTCHours(18, 20, 0, 0);
const cleanups = [];
/** The payloads that the group `mailer` has had, by id. */
const delivered = new Map();
/** The ids that it fails for good, with the payload as the error. */
const broken = new Set();
let browser;
/** Pages share it, because each context costs a window and a process. */
let context;
let site;
let url;

const open = (t, search = {}, prepare?) => openPage(context, t, `${url}/#${new URLSearchParams(search)}`, prepare);

async function scheduleBroken(reminders) {
  for (const { id } of reminders) broken.add(id);
  await site.ripen.scheduleMany(reminders.map((reminder) => ({ ...reminder, delay: '0s' })));
}

beforeAll(async () => {
  const finished = (cleanup) => cleanups.push(cleanup);
  [browser, site] = await Promise.all([launchChromium(ZONE), install({ finished, partitions: 1, tiers: ['5s'] })]);
  const http = await startHttp(site.connections, { port: 0 });
  cleanups.unshift(http.stop);
  url = http.url;
  context = await browser.newContext();
});

afterAll(async () => {
  await browser?.close();
  for (const cleanup of cleanups) await cleanup();
});

// It needs the installation to itself, and starts what the others use.
test('an empty installation says what to do, and the page follows as things change', async (t) => {
  const { shows, titled } = await open(t);
  await shows('#verdict', 'No ripen serve is running');
  await shows('.stage.router', 'not running');
  await shows('#groups', 'No group has joined');
  await shows('#due', 'Nothing falls due before');
  await shows('#reminders', 'Nothing is waiting');
  await shows('#dead', 'No dead letters');

  function transaction({ id, payload }) {
    if (broken.has(id)) throw new PermanentError(payload);
    delivered.set(id, [...(delivered.get(id) ?? []), payload]);
  }
  await Promise.all([
    site.serve({ roles: ROLES.filter((role) => role !== 'catalog' && role !== 'targets') }),
    site.ripen.consume({ group: 'mailer', handlers: { '*': { transaction } } }),
    site.ripen.scheduleMany([
      ...['a', 'b'].map((id) => ({ id, dueAt: AFTER_MIDNIGHT })),
      { id: 'series', repeat: { every: '1d', startAt: Date.now() + 2 * 86_400_000 } },
    ]),
  ]);
  await shows('.stage.scanner', '3 parked');
  await titled(/^On time, partial/);
  for (const panel of ['#due', '#reminders']) await shows(panel, 'Partial: the catalog is not running');

  await site.serve({ roles: ['catalog'] });
  await titled(/^On time · /);
});

describe.concurrent('jobs', () => {
  test('a stopped group is named in a story, is paused and resumed, and its replay is shown', async (t) => {
    const join = () =>
      site.ripen.consume({ group: 'audit', from: 'oldest', handlers: { audited: site.writeEffects('audit') } });
    await (await join()).stop();
    const { page, shows, button, agree, text } = await open(t, { q: 'seen' });
    await button('Pause audit').click();
    await agree();
    await shows('#groups', /audit[^\n]*\s[\s\S]*?paused/);
    await shows('.stage.groups', /\d paused/);
    await site.ripen.schedule({ id: 'seen', kind: 'audited', delay: '0s' });
    await shows(
      '.story .lines',
      /mailer\s+delivered[\s\S]*audit\s+not yet\s+Not read yet\. The group, or this kind in it, is paused/,
    );
    expect(await text('.story .heading .badge')).toBe('not in every group');
    await button('Cancel seen').click();
    await shows('dialog', /It has been delivered to mailer\. A cancel stops every attempt that has not begun/);
    await button('Go back').click();

    const rt = await site.connections.runtime();
    await startReplay(rt, await planReplay(rt, { group: 'audit', from: 'oldest' }));
    await shows('#replays', /fill gaps in audit[\s\S]*group paused\s+0 of [1-9]/);
    await page.getByLabel('Whose lateness').selectOption('audit');
    await shows('#lateness', /^[1-9]\d* (m?s|min) overdue at worst/);
    expect(await text('#throughput')).toMatch(/^0 read/);

    await Promise.all([join(), button('Resume audit').click()]);
    await agree();
    await shows('.story .lines', /audit\s+delivered/);
    await shows('#replays', /finished\s+(\d+) of \1/);
    await shows('#throughput', /^[1-9]\d* read/);
    expect(await site.effects('audit')).toEqual(['seen']);
  });

  test('a frozen server shows in the title and the verdict, and the read token is offered no change', async (t) => {
    await site.ripen.schedule({ id: 'look', delay: '20m' });
    const tokens = { RIPEN_HTTP_TOKEN: 'open-sesame-please', RIPEN_HTTP_READ_TOKEN: 'only-look-do-not-touch' };
    const child = site.cli(['serve', '--port', '0', '--roles', 'scanner'], tokens);
    const [address] = await until(() => child.stderr.match(/http:\/\/127\.0\.0\.1:\d+/).values());
    const signIn = async (password) =>
      openPage(await browser.newContext({ httpCredentials: { username: 'a', password } }), t, `${address}/#q=look`);
    await (await signIn('wrong')).shows('body', /^Sign in to Ripen\s+The token is missing or wrong/);
    const asWriter = await fetch(`${address}/dashboard/access`, {
      headers: { authorization: 'Bearer open-sesame-please' },
    });
    expect(await asWriter.json()).toMatchObject({ access: 'write' });

    const { page, shows, titled } = await signIn('only-look-do-not-touch');
    await shows('.top', 'read only');
    await shows('.story', 'waiting');
    await shows('#groups', 'mailer');
    const offered = new Set(await page.getByRole('button').allInnerTexts());
    expect([...offered].filter((name) => !/^(Search|Filter|Previous|Next)$/.test(name))).toEqual([]);
    expect(await page.content()).not.toContain('only-look-do-not-touch');

    child.process.kill('SIGSTOP');
    await titled(/^Stale/);
    // On a slow machine, the server's last answer may have been a timeout of its own.
    await shows('#verdict', /has not answered for over 6 s|took over/);
    child.process.kill('SIGKILL');
    await shows('#verdict', 'The server does not answer');
  });

  test('a reminder is moved, and then sent now', async (t) => {
    await site.ripen.schedule({ id: 'visit  7/..x', delay: '20m', payload: { room: 7 } });
    const { page, shows, agree } = await open(t, { q: 'visit  7/..x' });
    const move = () => page.locator('.story').getByText('Move', { exact: true }).click();
    await move();
    await page.getByLabel('Or this long from now').fill('90');
    await agree();
    await shows('dialog', /Move reminder failed: .*has no unit/);
    expect(await page.getByLabel('Or this long from now').inputValue()).toBe('90');
    await page.getByLabel('Or this long from now').fill('');
    await page.getByLabel('Due at').fill('2020-03-15T09:30');
    await shows('dialog', '15 Mar 2020, 09:30:00 has passed, so it would be sent at once');

    const year = new Date().getFullYear() + 1;
    await page.getByLabel('Due at').fill(`${year}-03-15T09:30`);
    await agree();
    await shows('.story dl', `15 Mar ${year}, 09:30:00`);
    expect((await site.ripen.get('visit  7/..x')).dueAt).toEqual(new Date(`${year}-03-15T03:45Z`));

    await page.locator('.story').getByText('Send now').click();
    await agree();
    await shows('.story .lines', /mailer\s+delivered/);
    expect(delivered.get('visit  7/..x')).toEqual([{ room: 7 }]);
  });

  test('dead letters are filtered and discarded after a preview, and their story keeps the error', async (t) => {
    const ids = Array.from({ length: 12 }, (_, index) => `bounce:${index}`);
    await scheduleBroken([...ids.map((id) => ({ id, payload: 'mailbox full' })), { id: 'kept', payload: 'other' }]);
    const { page, shows, button, agree, search } = await open(t);
    await page.getByLabel('Error contains').fill('MAILBOX');
    await page.keyboard.press('Enter');
    await shows('#dead .pager', '12 in all');
    await page.locator('#dead').getByText('Discard all').click();
    await shows('dialog', /deletes 12 dead letters[\s\S]*12 permanent in mailer/);

    await scheduleBroken([{ id: 'unseen', payload: 'mailbox full' }]);
    await shows('#dead .pager', '13 in all');
    await agree();
    await shows('#dead tbody', /^unseen\s(?![\s\S]*bounce)/);
    await button('Discard unseen').click();
    await agree();
    await search('unseen');
    await shows('.story .lines', /mailer\s+discarded.*\s*.*permanent: mailbox full/);
    await until(async () => expect((await site.ripen.get('kept')).deadLetters).toHaveLength(1));
  });

  test('a person is erased after a preview', async (t) => {
    const person = { payload: 'ann@example.com', tags: ['user:1'] };
    await site.ripen.schedule({ id: 'greeting', delay: '20m', ...person });
    await scheduleBroken([{ id: 'invoice', ...person }]);
    const { page, shows, button, agree, search, text } = await open(t, { q: 'user:1' });
    await shows('#reminders tbody', /invoice.*dead[\s\S]*greeting/s);
    await button('Erase all user:1').click();
    await shows('dialog', /2 reminders[\s\S]*greeting/);
    expect((await site.ripen.get('greeting')).payload).toBe('ann@example.com');
    await agree();
    await shows('#notice', 'Erased 2 reminders');
    await button('Close').click();
    await page.locator('#notice').waitFor({ state: 'detached' });
    for (const id of ['greeting', 'invoice']) {
      await search(id);
      await shows('.story', new RegExp(`^${id}[\\s\\S]*Erased`));
      expect(await text('.story')).not.toMatch(/ann@example.com|undecided/);
    }
  });

  test('search and cancel work by keyboard, and updates keep focus and input', async (t) => {
    await site.ripen.schedule({ id: 'order:17', delay: '20m', payload: { orderId: 17 } });
    const { page, shows, button, writes } = await open(t);
    await shows('#groups', 'mailer');
    await page.keyboard.press('/');
    await page.keyboard.type('order:17\n');
    await shows('.story', '"orderId": 17');
    await page.keyboard.type(' and more');
    await button('Cancel order:17').focus();

    const args = ['replace', '--id', 'order:17', '--delay', '25m', '--payload', '{"orderId":9007199254740993}'];
    expect(await site.cli(args).exited).toBe(0);
    await shows('.story', '"orderId": 9007199254740993');
    const focused = () => page.evaluate(() => document.activeElement.ariaLabel);
    expect([await focused(), await page.getByLabel('Id or tag').inputValue()]).toEqual([
      'Cancel order:17',
      'order:17 and more',
    ]);

    // Escape declines, and so does Enter on the button that has the focus at first.
    for (const keys of [['Escape'], ['Enter'], ['Tab', 'Enter']]) {
      await page.keyboard.press('Enter');
      await shows('dialog', 'no group gets it');
      for (const key of keys) await page.keyboard.press(key);
    }
    await shows('.story .heading .badge', 'cancelled');
    expect(writes).toHaveLength(1);
  });

  test('a kind is listed in pages that keep their place, and a tag is cancelled as a whole', async (t) => {
    const ids = Array.from({ length: 22 }, (_, index) => `visit:${index + 10}`);
    await site.ripen.scheduleMany(ids.map((id) => ({ id, kind: 'visit', delay: '40m', tags: ['user:9'] })));
    await until(async () => expect(await site.ripen.get('visit:31')).toBeDefined());
    const { page, shows, button, agree } = await open(t);
    const panel = page.locator('#reminders');
    await panel.getByLabel('Kind').fill('visit');
    await page.keyboard.press('Enter');
    await shows('#reminders .pager', /22 waiting in all\s+Page 1/);
    await shows('#reminders tbody', /^visit:10[\s\S]*visit:29/);
    await panel.getByText('Next').click();
    await shows('#reminders tbody', /^visit:30/);
    expect(await page.evaluate(() => document.activeElement.textContent)).toBe('Next');
    await page.reload();
    await shows('#reminders', /visit:30[\s\S]*visit:31[\s\S]*Page 2/);

    await panel.getByRole('link', { name: 'user:9' }).first().click();
    await button('Cancel all user:9').click();
    await shows('dialog', /Waiting: 22\.[\s\S]*visit:10[\s\S]*and 17 more/);
    await agree();
    await panel.getByLabel('State').selectOption('waiting');
    await shows('#reminders', 'Nothing that is waiting matches');
  });

  test('on a dark phone a link scrolls to its story, markup stays text, and a story redrives', async (t) => {
    await scheduleBroken([{ id: MARKUP, kind: MARKUP, tags: [MARKUP], payload: MARKUP }]);
    await site.ripen.schedule({ id: 'w'.repeat(512), kind: 'k'.repeat(256), delay: '10m' });
    const { page, shows, agree, search } = await open(t, { q: MARKUP }, (page) =>
      Promise.all([page.setViewportSize(PHONE), page.emulateMedia({ colorScheme: 'dark' })]),
    );
    const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    await shows('#groups', 'mailer');
    for (const part of ['.story h3', '.story .lines', '#reminders tbody']) await shows(part, MARKUP);
    await shows('.story pre', JSON.stringify(MARKUP));
    const top = async () => (await page.locator('.story h3').boundingBox()).y;
    await until(async () => expect(await top()).toSatisfy((y) => y > 0 && y < PHONE.height));
    expect(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).toBe('rgb(18, 20, 22)');

    broken.delete(MARKUP);
    await page.locator('.story').getByText('Redrive').click();
    await shows('dialog', MARKUP);
    expect(await page.locator('main img, dialog img, body script').count()).toBe(0);
    expect(await overflow()).toBeLessThanOrEqual(0);
    await agree();
    await until(() => expect(delivered.get(MARKUP)).toEqual([MARKUP]));

    // A search that is slow must not leave the last reminder up, with its buttons.
    const held = [];
    await page.route(/v1\/story\?id=www/, (route) => held.push(route), { times: 1 });
    await search('w'.repeat(512));
    await until(() => expect(held).toHaveLength(1));
    expect(await page.locator('.story').count()).toBe(0);
    await held[0].continue();
    await shows('.story h3', 'w'.repeat(512));
    expect(await overflow()).toBeLessThanOrEqual(0);
  });

  test('a retry is brought forward, in a kind that was paused and resumed', async (t) => {
    const run = ({ attempt }) => (attempt === 1 ? Promise.reject(new Error('mail is down')) : undefined);
    await site.ripen.consume({ group: 'sms', from: 'latest', handlers: { text: { run, retry: ['1h'] } } });
    await site.ripen.schedule({ id: 'again', kind: 'text', delay: '0s' });
    const { page, shows, button, agree } = await open(t, { q: 'again' });
    await shows('.story .lines', /sms\s+pending\s+1 attempt so far.*mail is down/);
    await button('Pause sms').click();
    await page.getByLabel('Only this kind').fill('text');
    await agree();
    await shows('#groups', /text is paused[\s\S]*partly paused/);
    await button('Resume text in sms').click();
    await agree();
    await button('Retry now again').click();
    await agree();
    await shows('.story .lines', /sms\s+delivered.*\s*.*after 2 attempts/);
  });

  test("the month has the viewer's days, and a service's outbox that nobody relays is shown", async (t) => {
    // What a relay leaves behind when it stops.
    await site.sql(
      `insert into {ns}.services (service_id, name, seen_ms, read_ms, waiting) values ('1', 'billing', 0, {ns}.now_ms() - 60000, 7)`,
    );
    const { page, shows } = await open(t);
    await page.getByLabel('Month').check();
    const date = new Date(AFTER_MIDNIGHT).toLocaleDateString('en-GB', {
      day: 'numeric',
      month: 'short',
      timeZone: ZONE,
    });
    await until(async () => expect(await page.locator('#due title').allTextContents()).toContain(`2 on ${date}`));
    await shows('#due', 'Includes 1 series. Only the next occurrence');
    await shows('#services', /billing\s+no relay[\s\S]*ago\s+7$/);
    await shows('#verdict', 'Nobody has relayed the outbox of service "billing"');
  });

  test('with Postgres away every panel gives the cause', async (t) => {
    const { shows, titled } = await openPage(context, t, (await withoutServers(t.onTestFinished)).url);
    await shows('#verdict', 'Cannot tell whether anything is late');
    await titled(/^Unknown/);
    for (const panel of ['#verdict', '#due', '#reminders', '#dead']) await shows(panel, 'Postgres');
  });
});
