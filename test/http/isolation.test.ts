import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { get } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { PAGE_BYTES } from '../../src/http/schemas.js';
import { PermanentError } from '../../src/index.js';
import { install, until } from '../support/installation.js';
import { caller } from './support.js';

const TOKEN = 'a-token-of-some-length';
const SIGNED = { authorization: `Bearer ${TOKEN}` };
const PARSER = fileURLToPath(new URL('./programs/stuck-parser.cjs', import.meta.url));
const LARGE = 'x'.repeat(250_000);
const folder = mkdtempSync(join(tmpdir(), 'ripen-test-'));
const cleanups = [() => rmSync(folder, { recursive: true })];
let site;
let serve;
let url;
let call;

beforeAll(async () => {
  site = await install({ finished: (cleanup) => cleanups.unshift(cleanup) });
  serve = site.cli(['serve', '--port', '0'], {
    RIPEN_HTTP_TOKEN: TOKEN,
    NODE_OPTIONS: `--require ${JSON.stringify(PARSER)}`,
  });
  const refuse = () => {
    throw new PermanentError('no');
  };
  const handlers = { default: site.writeEffects('g'), refused: { transaction: refuse } };
  await site.ripen.consume({ group: 'g', handlers });
  url = await until(() => serve.stderr.match(/http:\/\/127\.0\.0\.1:\d+/)[0]);
  call = (method, path, body?) => caller(url)(method, path, body, SIGNED);
});

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

/** Every page of a list, each of which must be within the budget. */
async function pages(path) {
  const all = [];
  for (let after = ''; after !== null; ) {
    const { body, text } = await call('GET', `${path}&limit=200${after}`);
    expect(text.length).toBeLessThan(PAGE_BYTES * 1.1);
    all.push(body.items);
    after = body.next && `&after=${body.next}`;
  }
  return all;
}

test('reminders are delivered while a body is being parsed, and counted in the metrics', async () => {
  const file = join(folder, 'parsing');
  const answer = call('POST', '/v1/reminders', { holdWhile: file });
  onTestFinished(() => rmSync(file, { force: true }));
  await until(() => expect(existsSync(file)).toBe(true));
  await site.ripen.schedule({ id: 'meanwhile', delay: '0s' });
  await until(async () => expect(await site.effects()).toContain('meanwhile'), 30_000);
  rmSync(file);
  expect((await answer).status).toBe(400);
  expect((await call('GET', '/metrics')).text).toMatch(/^ripen_reminders_total\{.*source="release"\} [1-9]/m);
});

test('a process whose processors are stuck does not pass for alive', async () => {
  const file = join(folder, 'processing');
  serve.process.stdin.write(file);
  onTestFinished(() => rmSync(file, { force: true }));
  await until(() => expect(existsSync(file)).toBe(true));
  // An answer from before they stuck serves for a moment more.
  const { health } = await until(async () => {
    const health = call('GET', '/healthz');
    const other = call('GET', '/v1/groups').then(() => call('GET', '/v1/reminders'));
    expect((await Promise.race([health, other])).body).toHaveProperty('items');
    return { health };
  }, 20_000);
  rmSync(file);
  expect((await health).body).toEqual({ alive: true });
});

test('pages of large reminders end early, and together hold each once', async () => {
  // Near ones have their payload in the catalog, far ones in a parked row, and the last has its bulk in headers.
  const parts = { near: { payload: LARGE }, far: { payload: LARGE }, headed: { headers: { h: 'x'.repeat(32_000) } } };
  const made = (name, count, firstMinute) =>
    Array.from({ length: count }, (_, index) => ({
      ...{ id: `${name}:${index}`, tags: ['large'], delay: `${firstMinute + index}m` },
      ...parts[name],
    }));
  const reminders = [...made('near', 11, 10), ...made('headed', 40, 21), ...made('far', 11, 1000)];
  await site.ripen.scheduleMany(reminders);
  // The first pages' worth is read and then left out.
  const cancelled = reminders.splice(0, 5);
  await Promise.all(cancelled.map(({ id }) => site.ripen.cancel(id)));
  const listed = await until(async () => {
    const items = (await pages('/v1/reminders?tag=large')).flat();
    expect(items.map(({ id }) => id)).toEqual(reminders.map(({ id }) => id));
    return items;
  }, 30_000);
  expect(listed.filter(({ payload }) => payload === LARGE)).toHaveLength(17);
});

test('pages of large dead letters end early, and together hold each once', async () => {
  const ids = Array.from({ length: 9 }, (_, index) => `dead:${index}`);
  await site.ripen.scheduleMany(ids.map((id) => ({ id, kind: 'refused', delay: '0s', payload: LARGE })));
  await until(async () => expect(await site.sql('select from {ns}.dead_letters')).toHaveLength(9));
  const all = await pages('/v1/dead-letters?kind=refused');
  expect(all.map((items) => items.length)).toEqual([4, 4, 1]);
  expect(all.flatMap((items) => items.map(({ id }) => id)).sort()).toEqual(ids);
});

test('answers that nobody reads hold only so much, and small ones still go out', async () => {
  // JSON writes each of these as six characters, which makes a page too large for the system to take at once.
  const payload = '\u0001'.repeat(250_000);
  const headers = [{ name: 'ripen-delay', value: Buffer.from('0s') }];
  headers.push({ name: 'ripen-kind', value: Buffer.from('refused') });
  const records = [1, 2, 3, 4].map((n) => ({ key: Buffer.from(`escaped:${n}`), value: Buffer.from(payload), headers }));
  await site.kafka.writer.send({ topic: site.names.schedule, partition: 0 }, records, { timeoutMs: 30_000 });
  const stored = () => site.sql(`select from {ns}.dead_letters where id like 'escaped:%'`);
  await until(async () => expect(await stored()).toHaveLength(4));

  const unread = [];
  onTestFinished(() => unread.forEach((response) => void response.destroy()));
  while (unread.length < 20 && unread.at(-1)?.statusCode !== 429) {
    const [response] = await once(get(`${url}/v1/dead-letters`, { agent: false, headers: SIGNED }), 'response');
    unread.push(response);
  }
  expect(unread.map(({ statusCode }) => statusCode)).toEqual([200, 200, 200, 200, 200, 429]);
  expect((await call('GET', '/v1/groups')).status).toBe(200);
  for (const response of unread) response.destroy();
  await until(async () => expect((await call('GET', '/v1/dead-letters')).status).toBe(200), 10_000);
});

test('a second server on the port says that it is taken', async () => {
  const second = site.cli(['serve', '--port', new URL(url).port]);
  expect(await second.exited).toBe(2);
  expect(second.stderr).toMatch(/^ripen: port \d+ is in use/m);
});

test('a server that crashes comes back on its port, and the processors go on', async () => {
  await call('POST', '/v1/reminders', { crash: true }).catch(() => {});
  await until(() => expect(serve.stderr).toContain('a fault in the server'));
  const post = () => call('POST', '/v1/reminders', { id: 'afterwards', delay: '0s' });
  await until(async () => expect((await post()).status).toBe(202), 30_000);
  await until(async () => expect(await site.effects()).toContain('afterwards'));
  serve.process.kill('SIGTERM');
  expect(await serve.exited).toBe(0);
});
