// Readers copy samples into production, so every one that consumes is run here as it is written.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { compile } from '../support/compile.js';
import { install, until } from '../support/installation.js';
import { projectOf, samples } from './samples.js';

const programs = samples.filter(
  ({ code }) => /\.(consume|watch)\(|fetch\(|\b(serve|delayLine)\(/.test(code) && !code.includes('ripen/testing'),
);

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
  const { namespace, env, node, ripen, serve, sql, deliveries } = await install();
  const [mail] = await Promise.all([brokenMail(), serve()]);
  await sql('create schema {ns}_app; create table {ns}_app.carts (id text primary key)');
  onTestFinished(() => sql('drop schema {ns}_app cascade'));

  const onLoopback = (code) =>
    code.replaceAll('https://mail.example', mail.url).replaceAll('postgres://shop@db/shop', env.DATABASE_URL);
  const local = programs.map((sample) => ({ ...sample, code: onLoopback(sample.code) }));
  expect(local.flatMap(({ code }) => code.match(/https:\/\/\S+/g) ?? [])).toEqual([]);
  const project = projectOf(local, { noCheck: true, noEmit: false, rootDir: '.' });
  expect(await compile(project)).toBe('');
  const start = ({ name }) => node([join(project, `${name}.js`)], { PGOPTIONS: `-c search_path=${namespace}_app` });
  const children = local.map(start);
  const printed = () => children.map(({ stdout, stderr }) => stdout + stderr).join('');

  const hasRegistered = async () => expect(await sql('select from {ns}.groups'), printed()).toHaveLength(local.length);
  await until(hasRegistered);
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
