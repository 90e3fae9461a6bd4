/** One `serve` for several namespaces: two that work, one that is not set up, and one whose database is away. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../../src/dev/ports.js';
import { install, until } from '../support/installation.js';
import { uniqueNamespace } from '../support/servers.js';
import { caller } from './support.js';

const OPERATOR = 'the-token-of-the-operator';
const [unset, away] = [uniqueNamespace(), uniqueNamespace()];
const cleanups = [];
let billing, orders, serve, call, several;

async function succeed(child) {
  expect(await child.exited, child.stderr).toBe(0);
  return child.stdout;
}
const jsonLines = (text) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
const as = (token) => (method, path, body?) => call(method, path, body, { authorization: `Bearer ${token}` });
const tokenFor = async (t, ...args) => (await succeed(t.cli(['token', 'create', ...args]))).trim();

beforeAll(async () => {
  const small = { finished: (cleanup) => cleanups.unshift(cleanup), partitions: 1, tiers: ['5s'] };
  [billing, orders] = await Promise.all([install(small), install(small)]);
  several = { [`RIPEN_${away.toUpperCase()}_DATABASE_URL`]: `postgres://nobody@127.0.0.1:${await freePort()}/none` };
  const namespaces = [billing.namespace, orders.namespace, unset, away].join();
  const flags = ['--namespaces', namespaces, '--port', '0', '--target-topics', '*'];
  serve = billing.cli(['serve', ...flags], { ...several, RIPEN_HTTP_TOKEN: OPERATOR });
  await Promise.all([billing.consumeAll(), orders.consumeAll()]);
  call = caller(await until(() => /"url":"(.*?)"/.exec(serve.stderr)[1]));
});

afterAll(async () => {
  serve.process.kill('SIGTERM');
  const code = await serve.exited;
  const { admin } = billing.kafka;
  await admin.deleteTopics((await admin.listTopics()).filter((topic) => topic.startsWith(unset)));
  await billing.sql(`drop schema if exists ${unset} cascade`);
  await Promise.all(cleanups.map((cleanup) => cleanup()));
  expect(code).toBe(0);
});

test('the broken ones are named, and take neither the process out of service nor the others', async () => {
  await until(async () =>
    expect((await call('GET', '/readyz')).body).toEqual({
      ready: true,
      namespaces: {
        [billing.namespace]: { kafka: 'ok', postgres: 'ok' },
        [orders.namespace]: { kafka: 'ok', postgres: 'ok' },
        [unset]: { kafka: 'unavailable', postgres: 'unavailable' },
        [away]: { kafka: 'unavailable', postgres: 'unavailable' },
      },
    }),
  );
  await Promise.all([billing, orders].map((t) => t.ripen.schedule({ id: 'user:9', delay: '0s' })));
  await Promise.all([billing, orders].map((t) => t.settled(1)));
  const { items } = (await as(OPERATOR)('GET', '/v1/namespaces')).body;
  expect(items.filter(({ verdict }) => /cannot be read/.test(verdict.summary)).map(({ path }) => path)).toEqual([
    `ns/${unset}/`,
    `ns/${away}/`,
  ]);
  const { text } = await as(OPERATOR)('GET', '/metrics');
  expect(text).toContain(`ripen_namespace_readable{installation="${away}"} 0`);
  for (const { namespace } of [billing, orders])
    expect(text).toContain(`{installation="${namespace}",event="released",source="release"} 1`);
  const families = text.match(/^# TYPE .*/gm);
  expect(families).toEqual([...new Set(families)]);
});

test("no reminder is delivered to a neighbour's topics, whatever the targets allow", async () => {
  await billing.ripen.schedule({ id: 'across', delay: '0s', target: orders.names.schedule });
  await until(async () => expect(await billing.sql('select id from {ns}.dead_letters')).toEqual([{ id: 'across' }]));
});

test('a named token opens its own namespace, until it is revoked', async () => {
  const [ada, bob] = await Promise.all([tokenFor(billing, 'ada'), tokenFor(billing, 'bob', '--read-only')]);
  const [own, other] = [billing, orders].map(({ namespace }) => `/ns/${namespace}`);
  const status = async (token, method, path) => (await as(token)(method, path)).status;
  await until(async () => expect(await status(ada, 'DELETE', `${own}/v1/reminders/x`)).toBe(202));
  await until(async () => expect(await status(bob, 'GET', `${own}/v1/groups`)).toBe(200));
  expect(await status(bob, 'DELETE', `${own}/v1/reminders/x`)).toBe(403);
  for (const path of [`${other}/v1/groups`, `${other}/`, `/ns/${away}/v1/groups`, '/ns/none/v1/groups', '/v1/groups']) {
    expect([path, await status(ada, 'GET', path)]).toEqual([path, 404]);
  }
  expect(await status(ada, 'DELETE', `${other}/v1/reminders/x`)).toBe(404);
  expect(await status(ada.replace(billing.namespace, orders.namespace), 'GET', `${other}/v1/groups`)).toBe(401);
  const unchecked = await as(ada.replace(billing.namespace, away))('GET', `/ns/${away}/v1/groups`);
  expect([unchecked.status, unchecked.text]).toEqual([503, expect.not.stringContaining('Postgres')]);
  expect((await as(ada)('GET', '/v1/namespaces')).body.items).toMatchObject([{ namespace: billing.namespace }]);
  expect((await as(ada)('GET', '/metrics')).text).not.toContain(orders.namespace);
  expect((await as(bob)('GET', `${own}/dashboard/access`)).body).toEqual({
    access: 'read',
    who: 'token bob',
    namespace: billing.namespace,
  });
  expect((await as(bob)('GET', own)).headers.location).toBe(`${billing.namespace}/`);

  expect(await billing.cli(['token', 'create', 'ada']).exited).toBe(2);
  await succeed(billing.cli(['token', 'revoke', 'ada']));
  await until(async () => expect(await status(ada, 'GET', `${own}/v1/groups`)).toBe(401));
  expect(jsonLines(await succeed(billing.cli(['token', 'list', '--json'])))).toMatchObject([
    { name: 'bob', readOnly: true },
  ]);
  const logged = () => serve.stderr.match(/wrong or revoked token/g).length;
  const before = logged();
  await Promise.all(Array.from({ length: 30 }, () => status(ada, 'GET', `${own}/v1/groups`)));
  expect(logged() - before).toBeLessThan(5);
  expect(
    serve.stderr + JSON.stringify(await billing.sql('select *, encode(digest, $1) from {ns}.tokens', ['hex'])),
  ).not.toContain(bob.slice(-48));
});

test('the audit trail says who did what, and holds neither previews nor payloads', async () => {
  const eve = as(await tokenFor(orders, 'eve'));
  const at = `/ns/${orders.namespace}/v1`;
  await until(async () =>
    expect((await eve('POST', `${at}/reminders`, { id: 'a', delay: '1h', payload: 'private' })).status).toBe(202),
  );
  await eve('DELETE', `${at}/reminders?tag=user:9`);
  await eve('POST', `${at}/pause`, { group: 'g', kind: 'k' });
  await eve('POST', `${at}/pause`, { group: 'none' });
  await eve('POST', `${at}/dead-letters/discard`, { error: 'private' });
  await eve('POST', `${at}/dead-letters/discard`, { error: 'private', kind: 'k', execute: true });
  await succeed(orders.cli(['cancel', 'a', 'b']));
  await succeed(orders.cli(['dead', 'redrive']));

  const entries = jsonLines(await succeed(orders.cli(['audit', '--json']))).reverse();
  const person = expect.stringMatching(/.@./);
  expect(entries.map(({ who, via, action, subject }) => [who, via, action, subject])).toEqual([
    [person, 'cli', 'token create', { name: 'eve' }],
    ['token eve', 'http', 'cancel', { tag: 'user:9' }],
    ['token eve', 'http', 'pause', { group: 'g', kind: 'k' }],
    ['token eve', 'http', 'dead discard', { kind: 'k' }],
    [person, 'cli', 'cancel', { id: 'a' }],
    [person, 'cli', 'cancel', { id: 'b' }],
  ]);
  expect((await eve('GET', `${at}/audit?id=a&tag=user:9&limit=1`)).body).toMatchObject({
    items: [{ subject: { id: 'a' } }],
    next: entries[4].auditNo,
  });
});

test('setup goes on past a namespace that it cannot reach, and serve takes up one that is new', async () => {
  const setup = billing.cli(['setup', '--small', '--namespaces', `${away},${unset}`], several);
  expect([await setup.exited, setup.stderr]).toEqual([1, expect.stringContaining(`namespace ${away} is not set up`)]);
  const { admin } = billing.kafka;
  const topics = await admin.describeTopics((await admin.listTopics()).filter((topic) => topic.startsWith(unset)));
  expect(topics.flatMap(({ partitions }) => partitions)).toHaveLength(12);
  await until(() => expect(serve.stderr).toMatch(new RegExp(`"namespace":"${unset}".*"serving"`)));
});
