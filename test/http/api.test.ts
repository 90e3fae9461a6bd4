import { afterAll, beforeAll, test } from 'vitest';
import { Connections } from '../../src/app/connections.js';
import * as answers from '../../src/http/answers.js';
import { startHttp } from '../../src/http/server.js';
import { PermanentError } from '../../src/index.js';
import { install } from '../support/installation.js';
import { caller } from './support.js';

const cleanups = [];
const received = new Map();
let site;
let call;
let mended = false;

const pathOf = (id) => `/v1/reminders/${encodeURIComponent(id)}`;
const story = async (id) => (await call('GET', pathOf(id))).body;
const reaches = (expect, id, state) => expect.poll(async () => (await story(id)).state, { interval: 250 }).toBe(state);

beforeAll(async () => {
  site = await install({ finished: (cleanup) => cleanups.push(cleanup) });
  const http = await startHttp(site.connections, { port: 0 });
  cleanups.unshift(http.stop);
  call = caller(http.url);
  const transaction = ({ id, kind, payload }) => {
    if (kind === 'refused' || (kind === 'broken' && !mended)) throw new PermanentError('the mail server said no');
    received.set(id, payload);
  };
  await Promise.all([site.serve(), site.ripen.consume({ group: 'g', handlers: { '*': { transaction } } })]);
});

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

test.concurrent('a posted reminder is delivered, and has a story', async ({ expect }) => {
  const payload = { orderId: 17, big: Number.MAX_SAFE_INTEGER, text: '注文 <b>' };
  const reminder = { id: 'order:17', kind: 'order-expiry', payload, delay: '1s', headers: { tenant: 'acme' } };
  expect(await call('POST', '/v1/reminders', reminder)).toMatchObject({ status: 202, body: { accepted: 1 } });
  await reaches(expect, 'order:17', 'delivered');
  expect(received.get('order:17')).toEqual(payload);
  await expect.poll(() => story('order:17')).toMatchObject({ payload, headers: { tenant: 'acme' } });
  expect(answers.Story.parse(await story('order:17')).deliveries).toMatchObject([{ group: 'g', outcome: 'delivered' }]);
  expect(await call('GET', pathOf('unknown'))).toMatchObject({ status: 404, body: { code: 'not-found', field: 'id' } });
});

test.concurrent('any id works in a path', async ({ expect }) => {
  const ids = ['a/b//c/', '100%', '%2F', '%25', 'a b+c?d#e;f*', '예약:🍑', 'é'.repeat(256), '__proto__', '..'];
  await Promise.all(
    ids.map(async (id) => {
      expect((await call('PUT', pathOf(id), { delay: '2d' })).status).toBe(202);
      await reaches(expect, id, 'waiting');
      expect((await story(id)).id).toBe(id);
      expect((await call('DELETE', pathOf(id))).status).toBe(202);
      await reaches(expect, id, 'cancelled');
    }),
  );
  expect((await call('GET', '/v1/reminders/a/b//c/')).body.id).toBe('a/b//c/');
  expect(answers.Found.parse((await call('GET', '/v1/story?id=..')).body).story.id).toBe('..');
});

test.concurrent('PUT replaces what is waiting', async ({ expect }) => {
  await call('POST', '/v1/reminders', { id: 'moved', delay: '3d', payload: 'old' });
  await call('PUT', pathOf('moved'), { id: 'moved', delay: '0s', payload: 'new' });
  await expect.poll(() => received.get('moved')).toBe('new');
});

test.concurrent('a batch is all or none, is listed in pages, and is cancelled by its tag', async ({ expect }) => {
  const item = (id, delay) => ({ id, delay, tags: ['user:9'] });
  expect((await call('POST', '/v1/reminders', [item('refused', '5m'), item('bad', 'soon')])).status).toBe(400);
  // The same id again, so that it shares a partition with whatever the refused batch might have sent.
  const batch = [item('refused', '10m'), item('second', '20m'), item('third', '9d')];
  expect((await call('POST', '/v1/reminders', batch)).body).toEqual({ accepted: 3 });
  const list = async (query = '') =>
    answers.ReminderPage.parse((await call('GET', `/v1/reminders?tag=user:9${query}`)).body);
  const ids = ({ items }) => items.map(({ id }) => id);
  await expect.poll(async () => ids(await list())).toEqual(['refused', 'second', 'third']);
  expect((await story('refused')).history).toHaveLength(1);
  const first = await list('&limit=2');
  expect([ids(first), ids(await list(`&after=${first.next}`))]).toEqual([['refused', 'second'], ['third']]);
  // The first minute holds the other tests' reminders.
  const [, ...later] = answers.Upcoming.parse((await call('GET', '/v1/upcoming')).body).hour.buckets;
  expect(later.flatMap(({ count }) => count || [])).toEqual([1, 1]);

  expect((await call('DELETE', '/v1/reminders?tag=user:9')).status).toBe(202);
  await expect.poll(async () => ids(await list('&state=cancelled'))).toEqual(['refused', 'second', 'third']);
});

test.concurrent('dead letters are listed, and redriven or discarded only with execute', async ({ expect }) => {
  const broken = (id) => ({ id, kind: 'broken', delay: '0s', payload: Buffer.from([255, 0]) });
  await site.ripen.scheduleMany([broken('mail:1'), broken('mail:2')]);
  const dead = async () => answers.DeadPage.parse((await call('GET', '/v1/dead-letters?kind=broken')).body).items;
  await expect.poll(dead).toHaveLength(2);
  expect((await dead())[0]).toMatchObject({ group: 'g', reason: 'permanent', payloadBase64: '/wA=' });
  const act = async (verb, body) =>
    answers.DeadReport.parse((await call('POST', `/v1/dead-letters/${verb}`, body)).body);
  expect(await act('discard', {})).toMatchObject({ executed: false, count: 2 });
  expect((await call('POST', '/v1/dead-letters/discard', { ids: 'mail:1', execute: true })).body.field).toBe('ids');
  mended = true;
  expect(await act('discard', { id: 'mail:2', execute: true })).toMatchObject({ executed: true, count: 1 });
  expect(await act('redrive', { execute: true })).toMatchObject({ executed: true, count: 1 });
  await reaches(expect, 'mail:1', 'delivered');
  expect([await dead(), received.has('mail:2')]).toEqual([[], false]);
});

test.concurrent('readiness, lag, groups and metrics come from the real servers', async ({ expect }) => {
  await expect
    .poll(async () => (await call('GET', '/readyz')).body)
    .toEqual({ ready: true, kafka: 'ok', postgres: 'ok' });
  await expect.poll(async () => (await call('GET', '/v1/lag')).body.groups).toMatchObject([{ name: 'g' }]);
  expect(answers.Groups.parse((await call('GET', '/v1/groups')).body).items).toMatchObject([{ name: 'g' }]);
  await expect.poll(async () => (await call('GET', '/metrics')).text).toMatch(/^ripen_\w*overdue\w*\{.*router/m);
});

test.concurrent('an installation that is not set up is not ready, and accepts nothing', async ({
  expect,
  onTestFinished,
}) => {
  const connections = new Connections({ ...site.options, namespace: `${site.namespace}_none` });
  const http = await startHttp(connections, { port: 0 });
  onTestFinished(() => http.stop().then(() => connections.close()));
  expect((await caller(http.url)('GET', '/readyz')).status).toBe(503);
  const answer = await caller(http.url)('POST', '/v1/reminders', { id: 'a', delay: '1m' });
  expect(answer).toMatchObject({ status: 503, body: { detail: expect.stringContaining('ripen setup') } });
});

test.concurrent('commands are accepted without Postgres', async ({ expect, onTestFinished }) => {
  const databaseUrl = new URL(`/${site.namespace}_none`, site.options.databaseUrl).href;
  const connections = new Connections({ ...site.options, databaseUrl });
  const http = await startHttp(connections, { port: 0 });
  onTestFinished(() => http.stop().then(() => connections.close()));
  const callIt = caller(http.url);
  expect((await callIt('POST', '/v1/reminders', { id: 'regardless', delay: '0s' })).status).toBe(202);
  expect((await callIt('GET', '/readyz')).body).toMatchObject({ ready: false, postgres: 'unavailable' });
  await reaches(expect, 'regardless', 'delivered');
});

test.concurrent('without a token, `serve --port` answers only health checks and metrics', async ({ expect }) => {
  const child = site.cli(['serve', '--port', '0', '--roles', 'scanner']);
  const address = /http:\/\/127\.0\.0\.1:\d+/;
  await expect.poll(() => child.stderr).toMatch(address);
  const callIt = caller(child.stderr.match(address)[0]);
  for (const path of ['/healthz', '/readyz', '/metrics']) expect((await callIt('GET', path)).status).toBe(200);
  for (const path of ['/', '/v1/reminders', '/v1/lag', '/dashboard/access', '/metrics/../v1/lag']) {
    expect([path, (await callIt('GET', path)).status]).toEqual([path, 401]);
  }
  const refused = await callIt('POST', '/v1/reminders', [], { authorization: 'Bearer ' });
  expect(refused).toMatchObject({ status: 401, text: expect.stringContaining('Set RIPEN_HTTP_TOKEN') });
  child.process.kill('SIGTERM');
});

test.concurrent('the built `serve --port` finds the dashboard, and reads its token', async ({ expect }) => {
  const child = site.cli(['serve', '--port', '0', '--roles', 'scanner'], {
    RIPEN_HTTP_TOKEN: 'open-sesame-at-length',
    RIPEN_HTTP_READ_TOKEN: 'only-look-at-length',
  });
  const address = /http:\/\/127\.0\.0\.1:\d+/;
  await expect.poll(() => child.stderr).toMatch(address);
  const callIt = caller(child.stderr.match(address)[0]);
  expect((await callIt('GET', '/')).status).toBe(401);
  expect(await callIt('GET', '/', undefined, { authorization: 'Bearer open-sesame-at-length' })).toMatchObject({
    text: expect.stringContaining('<title>Ripen</title>'),
    headers: { 'content-security-policy': expect.stringContaining("default-src 'none'") },
  });
  expect((await callIt('POST', '/v1/reminders', [], { authorization: 'Bearer only-look-at-length' })).status).toBe(403);
  child.process.kill('SIGTERM');
  expect(await child.exited).toBe(0);
  expect(child.stderr).not.toContain('open-sesame-at-length');
});

// It leaves a dead letter, so it runs after the tests that count them.
test('every look-up gives an integer beyond 2^53 as it was scheduled', async ({ expect }) => {
  const payload = '{"orderId":9007199254740993}';
  const printed = async (...args) => {
    const child = site.cli(args);
    expect(await child.exited).toBe(0);
    return child.stdout;
  };
  await printed('schedule', '--id', 'long', '--kind', 'refused', '--delay', '0s', '--payload', payload);
  await expect.poll(() => story('long')).toMatchObject({ deliveries: [{ outcome: 'dead' }], payload: {} });
  const paths = [pathOf('long'), '/v1/story?id=long', '/v1/dead-letters?id=long'];
  const commands = [
    ['show', 'long'],
    ['dead', 'list', '--id', 'long'],
  ].flatMap((args) => [args, [...args, '--json']]);
  const texts = [
    ...paths.map(async (path) => (await call('GET', path)).text),
    ...commands.map((args) => printed(...args)),
  ];
  for (const text of await Promise.all(texts)) {
    expect(text).toContain(payload);
    expect(text).not.toMatch(/9007199254740992|payloadBytes/);
  }
});
