// Readers copy samples into production, so every one that consumes is run here as it is written.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { compile } from '../support/compile.js';
import { install, until } from '../support/installation.js';
import { projectOf, samples } from './samples.js';

const keepsRunning = ({ code }) => /\.(consume|watch)\(|\b(fetch|serve|delayLine)\(/.test(code);
// The recipes and the kit's samples are parts of programs. recipes.test.ts runs the first.
const isPart = ({ name, code }) => name.includes('recipes') || code.includes('ripen/testing');
const programs = samples.filter((sample) => keepsRunning(sample) && !isPart(sample));

/** A mail service that answers 500 to everything. */
async function brokenMail() {
  const keys = [];
  const server = createServer((request, response) => {
    keys.push(request.headers['idempotency-key']);
    response.writeHead(500).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, keys };
}

test('the samples deliver, count an error reply as a failure, and end cleanly on SIGTERM and SIGINT', async () => {
  const { namespace, env, kafka, node, ripen, serve, sql, deliveries } = await install();
  const [mail] = await Promise.all([brokenMail(), serve()]);
  await sql('create schema {ns}_app; create table {ns}_app.carts (id text primary key)');
  onTestFinished(() => sql('drop schema {ns}_app cascade'));

  const [orders, payments] = ['orders', 'payments'].map((name) => `${namespace}.${name}`);
  await kafka.admin.createTopics(
    [orders, payments].map((topic) => ({ topic, partitions: 1, replicationFactor: 1, config: {} })),
  );

  const onLoopback = (code) =>
    code
      .replaceAll('https://mail.example', mail.url)
      .replaceAll('postgres://shop@db/shop', env.DATABASE_URL)
      .replace(/^ {4}(orders|payments):/gm, `'${namespace}.$1':`);
  const local = programs.map((sample) => ({ ...sample, code: onLoopback(sample.code) }));
  expect(local.flatMap(({ code }) => code.match(/https:\/\/\S+/g) ?? [])).toEqual([]);
  const project = projectOf(local, { noCheck: true, noEmit: false, rootDir: '.' });
  expect(await compile(project)).toBe('');
  const start = ({ name }) => node([join(project, `${name}.js`)], { PGOPTIONS: `-c search_path=${namespace}_app` });
  const children = local.map(start);
  const printed = () => children.map(({ stdout, stderr }) => stdout + stderr).join('');

  const started = 'select 1 from {ns}.groups union all select 1 from {ns}.watched group by watcher';
  await until(async () => expect(await sql(started), printed()).toHaveLength(local.length));
  await ripen.schedule({ id: 'mail:1', kind: 'mail', payload: { tenant: 'acme' }, delay: '0s' });
  await until(async () => {
    expect(printed()).toMatch(/^Welcome, Ada! \([0-9a-f]{32}\)$/m);
    expect(printed()).toContain('hello was due at');
    expect(await sql('select state from {ns}_app.orders')).toEqual([{ state: 'expired' }]);
    expect(await ripen.get('cart:17')).toMatchObject({ state: 'waiting' });
    const story = await ripen.get('mail:1');
    expect(story.deliveries).toMatchObject([{ outcome: 'pending', lastError: expect.stringContaining('500') }]);
  });
  const { idempotency_key } = (await deliveries()).find(({ id }) => id === 'mail:1');
  expect(new Set(mail.keys)).toEqual(new Set([idempotency_key]));

  for (const child of children) child.process.kill('SIGTERM');
  expect(await Promise.all(children.map(({ exited }) => exited)), printed()).toEqual(children.map(() => 0));

  const again = start(local[0]);
  await until(() => expect(again.stdout).toContain('Welcome'));
  again.process.kill('SIGINT');
  expect(await again.exited, again.stderr).toBe(0);
});
