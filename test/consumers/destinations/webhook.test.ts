import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { Webhook } from 'standardwebhooks';
import { describe, expect, test } from 'vitest';
import { freePort } from '../../../src/dev/ports.js';
import { webhook } from '../../../src/index.js';
import { install } from '../../support/installation.js';

const newSecret = () => `whsec_${randomBytes(32).toString('base64')}`;
const secret = newSecret();

/** A server on loopback that keeps every request. */
async function receiver(finished, answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const seen = { path: request.url, headers: request.headers, body: await text(request) };
    requests.push(seen);
    answer(response, seen);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  finished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests, server };
}

function attempt(options, fields = {}, signal = new AbortController().signal) {
  const reminder = {
    id: 'a',
    kind: 'k',
    dueAt: new Date(0),
    attempt: 1,
    tags: [],
    headerBytes: {},
    payloadBytes: null,
  };
  const context = { idempotencyKey: 'key', signal };
  return webhook({ secret, ...options }).run({ ...reminder, ...fields }, context);
}

describe('one request', () => {
  test('is signed by each secret, and keeps the payload as it was written', async ({ onTestFinished }) => {
    const { url, requests } = await receiver(onTestFinished, (response) => response.writeHead(204).end());
    const secrets = [secret, newSecret()];
    const payloadBytes = Buffer.from('{"n":12345678901234567890,\n"é":1}');
    await attempt({ url: url.replace('//', '//me:p%40ss@'), secret: secrets }, { payloadBytes });
    const [{ body, headers }] = requests;
    for (const each of secrets) expect(new Webhook(each).verify(body, headers)).toMatchObject({ id: 'a', kind: 'k' });
    expect(() => new Webhook(newSecret()).verify(body, headers)).toThrow();
    expect(body).toContain('"payload":{"n":12345678901234567890,"é":1}');
    expect(headers).toMatchObject({ 'idempotency-key': 'key', authorization: `Basic ${btoa('me:p@ss')}` });
  });

  const date = 'Mon, 15 Mar 2027 09:00:00 GMT';
  test.for([
    [408, {}, {}],
    [409, {}, {}],
    [425, { 'retry-after': '7' }, { code: 'retry', delayMs: 7000 }],
    [404, {}, { code: 'permanent' }],
    [500, {}, {}],
    [429, { 'retry-after': 'soon 5' }, {}],
    [429, { 'retry-after': '120' }, { code: 'retry', delayMs: 120_000 }],
    [429, { 'retry-after': '0' }, { code: 'retry', delayMs: 1000 }],
    [503, { 'retry-after': '9'.repeat(30) }, { code: 'retry', delayMs: 3_600_000 }],
    [503, { date, 'retry-after': 'Mon, 15 Mar 2027 09:01:30 GMT' }, { code: 'retry', delayMs: 90_000 }],
    [410, { 'retry-after': '5' }, { code: 'permanent' }],
    [307, { location: '/elsewhere' }, { code: 'permanent' }],
  ])('that gets %i %j fails as %j', async ([status, headers, expected], { onTestFinished }) => {
    const { url, requests } = await receiver(onTestFinished, (response, { path }) =>
      response.writeHead(status, headers).end(path),
    );
    const error = await attempt({ url: `${url}/hunter2?token=hunter2` }).catch((thrown) => thrown);
    expect({ code: error.code, delayMs: error.delayMs }).toEqual(expected);
    expect(error.message).toContain(`${url} answered ${status}`);
    expect(inspect(error)).not.toContain('hunter2');
    expect(requests).toHaveLength(1);
  });

  test('retries the further statuses that it is given', async ({ onTestFinished }) => {
    const { url } = await receiver(onTestFinished, (response, { path }) => response.writeHead(+path.slice(1)).end());
    const codeFor = (status) => attempt({ url: `${url}/${status}`, retryStatuses: [401] }).catch(({ code }) => code);
    expect([await codeFor(401), await codeFor(403)]).toEqual([undefined, 'permanent']);
    for (const retryStatuses of [[200], ['401'], 401])
      expect(() => attempt({ url, retryStatuses })).toThrow('400 to 599');
  });

  test('passes on the trace and the listed headers, as far as HTTP can carry them', async ({ onTestFinished }) => {
    const { url, requests } = await receiver(onTestFinished, (response) => response.end());
    const trace = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`, tracestate: 'v=1', baggage: 'user=9' };
    const own = { 'X-Tenant': 'Łódź', 'x-lines': 'a\r\nx-more: b', 'x-long': 'x'.repeat(20_000), 'x-private': 'no' };
    const passHeaders = ['x-tenant', 'X-Lines', 'x-long'];
    const having = (headers) => ({
      headerBytes: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, Buffer.from(value)])),
    });
    await attempt({ url, passHeaders }, having({ ...trace, ...own }));
    await attempt({ url }, having({ ...trace, ...own, traceparent: 'damaged' }));
    const passed = requests.map(({ headers }) =>
      Object.entries(headers)
        .filter(([name]) => /^(x-|trace|baggage)/.test(name))
        .map(([name, value]) => [name, Buffer.from(value, 'latin1').toString()]),
    );
    expect(passed.map(Object.fromEntries)).toEqual([{ ...trace, 'x-tenant': 'Łódź' }, { baggage: 'user=9' }]);
    await attempt({ url, passHeaders }, having({ 'x-tenant': [0xff, 0xfe] }));
    expect(requests[2].headers['x-tenant']).toBe('\xff\xfe');
    for (const name of ['Host', 'webhook-id', 'content-length', 'a b']) {
      expect(() => attempt({ url, passHeaders: [name] })).toThrow(`passHeaders "${name}"`);
    }
  });

  test('goes through a proxy, whose password it keeps to itself', async ({ onTestFinished }) => {
    const proxy = await receiver(onTestFinished, (response) => response.writeHead(202).end());
    const via = proxy.url.replace('//', '//me:hunter2@');
    const url = `http://127.0.0.1:${await freePort()}/hook?a=1`;
    expect(await attempt({ url, proxy: via })).toEqual({ status: 202 });
    const [{ path, headers, body }] = proxy.requests;
    expect([path, headers['proxy-authorization']]).toEqual([url, `Basic ${btoa('me:hunter2')}`]);
    expect(new Webhook(secret).verify(body, headers)).toMatchObject({ id: 'a' });

    const tunnel = once(proxy.server, 'connect');
    const failed = attempt({ url: url.replace('http', 'https'), proxy: via }).catch((error) => error);
    const [request, socket] = await tunnel;
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const [firstBytes] = await once(socket, 'data');
    socket.destroy();
    const TLS_HANDSHAKE = 0x16;
    expect([request.url, firstBytes[0]]).toEqual([new URL(url).host, TLS_HANDSHAKE]);
    expect((await failed).message).toContain(`or the proxy at ${proxy.url}, gave no answer`);
    expect(inspect(await failed)).not.toContain('hunter2');
  });

  test('closes a tunnel that the proxy never opens', async ({ onTestFinished }) => {
    const { url: proxy, server } = await receiver(onTestFinished, () => {});
    const timeout = new AbortController();
    const failed = attempt({ url: `https://127.0.0.1:${await freePort()}`, proxy }, {}, timeout.signal).catch((e) => e);
    const [, socket] = await once(server, 'connect');
    timeout.abort();
    await once(socket.resume(), 'end');
    socket.destroy();
    expect((await failed).message).toContain('gave no answer');
  });

  test('hangs up on an endless reply', async ({ onTestFinished }) => {
    let closed = false;
    const { url } = await receiver(onTestFinished, (response) => {
      const pour = () => response.write(Buffer.alloc(1 << 16));
      response.on('drain', pour).on('close', () => (closed = true));
      pour();
    });
    expect(await attempt({ url })).toEqual({ status: 200 });
    await expect.poll(() => closed).toBe(true);
  });

  test('names no secret when it cannot be made', async () => {
    const url = `http://me:hunter2@127.0.0.1:${await freePort()}/?token=hunter2`;
    const refusals = [{ url }, { url: 'ftp://me:hunter2@127.0.0.1' }, { url, secret: 'hunter2' }];
    const errors = await Promise.all(refusals.map((options) => (async () => attempt(options))().catch((e) => e)));
    expect(errors.map(({ code }) => code)).toEqual(['ECONNREFUSED', 'invalid-input', 'invalid-input']);
    expect(inspect(errors)).not.toContain('hunter2');
  });
});

test.concurrent('one endpoint of 50 hangs: the others are called once, without waiting for it', async (context) => {
  const { expect, onTestFinished: finished } = context;
  const { ripen, client, serve, settled, deliveries } = await install({ finished });
  let hanging;
  const { url, requests } = await receiver(finished, (response, { path }) => {
    if (path === '/hook0') hanging = response;
    else response.end();
  });
  const kinds = Array.from({ length: 50 }, (_, n) => `hook${n}`);
  const handlers = Object.fromEntries(
    kinds.map((kind) => [kind, webhook({ url: `${url}/${kind}`, secret, timeout: '5m' })]),
  );
  await Promise.all([serve(), ...[ripen, await client()].map((worker) => worker.consume({ group: 'g', handlers }))]);
  await ripen.scheduleMany(kinds.map((kind) => ({ id: kind, kind, delay: '0s' })));

  const rows = await settled(49);
  await expect.poll(() => hanging).toBeDefined();
  expect(rows.filter(({ outcome }) => outcome === 'delivered')).toHaveLength(49);
  await expect.poll(async () => (await deliveries()).find(({ id }) => id === 'hook0')?.outcome).toBe('pending');
  hanging.end();
  expect((await settled(50)).map(({ attempts }) => attempts)).toEqual(kinds.map(() => 1));
  expect(requests.map(({ path }) => path.slice(1)).sort()).toEqual(kinds.toSorted());
});

test.concurrent('consume --webhook retries a timeout and a 429 under one key', async ({
  expect,
  onTestFinished: finished,
}) => {
  const { ripen, cli, serve, settled } = await install({ finished });
  const { url, requests } = await receiver(finished, (response, { body, headers }) => {
    if (JSON.parse(body).id === 'gone') response.writeHead(410).end();
    else if (headers['ripen-attempt'] === '2') response.writeHead(429, { 'retry-after': '1' }).end();
    else if (headers['ripen-attempt'] !== '1') response.end();
  });
  const flags = ['--webhook', `${url}/?token=hunter2`, '--retry', '10ms,1h,10ms', '--timeout', '4s'];
  const consume = cli(['consume', '--group', 'g', ...flags], { RIPEN_WEBHOOK_SECRET: secret });
  await serve();
  await ripen.scheduleMany(['gone', 'slow'].map((id) => ({ id, delay: '0s', payload: { id } })));
  const [gone, slow] = await settled(2);
  expect([gone.outcome, gone.attempts, slow.outcome, slow.attempts]).toEqual(['dead', 1, 'delivered', 3]);
  const tries = requests.filter(({ body, headers }) => new Webhook(secret).verify(body, headers).id === 'slow');
  expect(tries.map(({ headers }) => headers['idempotency-key'])).toEqual(Array(3).fill(slow.idempotency_key));
  expect(new Set(tries.map(({ body }) => body)).size).toBe(1);
  await expect.poll(() => consume.stderr).toContain('answered 429');
  expect(consume.stderr).not.toContain('hunter2');
  expect(consume.stderr).not.toContain(secret.slice(6));
});
