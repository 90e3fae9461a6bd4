import { Validator } from '@seriousme/openapi-schema-validator';
import { expect, test } from 'vitest';
import { isLoopback } from '../../src/http/access.js';
import { startHttp } from '../../src/http/server.js';
import { PASSWORD, withoutServers } from './support.js';

const TOKEN = 'the:token-at-some-length';

test('only addresses that are spelled as loopback count as loopback', () => {
  const loopback = ['localhost', 'LOCALHOST', '127.0.0.1', '127.9.9.9', '::1'];
  const others = ['', '0.0.0.0', '::', '192.0.2.1', '127.0.0.1.example', 'localhost.example'];
  expect([...loopback, ...others].filter(isLoopback)).toEqual(loopback);
});

test.concurrent('it binds to loopback, and says why when it cannot start', async ({ onTestFinished }) => {
  const { url, connections } = await withoutServers(onTestFinished);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  const refusal = (options) => startHttp(connections, options).catch((error) => `${error.name}: ${error.message}`);
  expect(await refusal({ port: Number(new URL(url).port) })).toMatch(/^RipenError: port \d+ is in use/);
  expect(await refusal({ port: 0, host: '0.0.0.0' })).toMatch(/^RipenError: .*Set RIPEN_HTTP_TOKEN/);
  expect(await refusal({ port: 0, host: '0.0.0.0', token: '' })).toMatch(/^RipenError: .*Set RIPEN_HTTP_TOKEN/);
  expect(await refusal({ port: 0, token: 'secret\n' })).toMatch(/^RipenError: RIPEN_HTTP_TOKEN has a space/);
  expect(await refusal({ port: 0, readToken: 'a b' })).toMatch(/^RipenError: RIPEN_HTTP_READ_TOKEN has a space/);
  expect(await refusal({ port: 0, token: TOKEN, readToken: TOKEN })).toMatch(/^RipenError: .* is the same as/);
  expect(await refusal({ port: 0, readToken: TOKEN, metricsToken: TOKEN })).toMatch(/METRICS_TOKEN is the same as/);
  expect(await refusal({ port: 0, token: 'a' })).toMatch(/^RipenError: RIPEN_HTTP_TOKEN has under 16 characters/);
  expect(await refusal({ port: 70_000 })).toMatch(/^RipenError: port 70000 is not a port/);
});

test.concurrent('it refuses a foreign Host or Origin', async ({ onTestFinished }) => {
  const { url, call } = await withoutServers(onTestFinished);
  const outcome = async (headers) => {
    const { status, body } = await call('POST', '/v1/reminders', [], headers);
    return body.code ?? status;
  };
  for (const host of ['localhost', 'localhost:8080', '[::1]:8080']) expect(await outcome({ host })).toBe(202);
  for (const host of ['other.example', 'localhost.example:80', '127.0.0.1@other.example']) {
    expect(await outcome({ host })).toBe('forbidden-host');
  }
  expect(await outcome({ origin: url })).toBe(202);
  for (const origin of ['https://other.example', 'null', 'http://127.0.0.1:1']) {
    expect(await outcome({ origin })).toBe('forbidden-origin');
  }
});

test.concurrent('a token guards all but the health checks', async ({ onTestFinished }) => {
  const token = TOKEN;
  const { call } = await withoutServers(onTestFinished, { token });
  const guarded = [
    '/',
    '/dashboard/main.js',
    '/metrics',
    '/openapi.json',
    '/v1/lag',
    '/healthz/../metrics',
    '/nothing',
  ];
  for (const path of guarded) expect([path, (await call('GET', path)).status]).toEqual([path, 401]);
  expect((await call('GET', '/')).headers['www-authenticate']).toMatch(/^Basic .*Bearer/);
  expect((await call('GET', '/healthz')).status).toBe(200);
  expect((await call('GET', '/readyz')).status).toBe(503);

  const status = async (authorization, more = {}) =>
    (await call('POST', '/v1/reminders', [], { authorization, ...more })).status;
  expect(await status(`Bearer ${token}`)).toBe(202);
  expect(await status(`bearer ${token}`, { host: 'ripen.example', origin: 'https://ripen.example' })).toBe(202);
  expect(await status(`Basic ${btoa(`anyone:${token}`)}`)).toBe(202);
  expect(await status(`Basic ${btoa(`anyone:${token}`)}`, { origin: 'https://other.example' })).toBe(403);
  for (const wrong of ['', 'Bearer', 'Bearer the:toke', `Bearer ${token}s`, token, `Basic ${btoa(token)}`]) {
    expect([wrong, await status(wrong)]).toEqual([wrong, 401]);
  }
});

test.concurrent.for([{ token: TOKEN }, {}])('the read token changes nothing, beside %j', async (other, t) => {
  const { call } = await withoutServers(t.onTestFinished, { ...other, readToken: 'only-look-at-length' });
  const reader = { authorization: 'Bearer only-look-at-length' };
  for (const path of ['/', '/metrics']) expect((await call('GET', path, undefined, reader)).status).toBe(200);
  const { paths } = (await call('GET', '/openapi.json', undefined, reader)).body;
  const writes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).flatMap((method) => (method === 'get' ? [] : [[method.toUpperCase(), path]])),
  );
  expect(writes).toContainEqual(['POST', '/v1/dead-letters/discard']);
  for (const [method, path] of writes) {
    const { status, body } = await call(method, path.replace(/\{\w+\}/g, 'a'), undefined, reader);
    expect([method, path, status, body.code]).toEqual([method, path, 403, 'read-only']);
  }
  expect((await call('POST', '/v1/reminders', [])).status).toBe(401);
  expect((await call('POST', '/v1/reminders', [], { authorization: `Bearer ${TOKEN}` })).status).toBe(
    other.token ? 202 : 401,
  );
});

test.concurrent.for([{ token: TOKEN }, {}])('the metrics token opens nothing else, beside %j', async (other, t) => {
  const { call } = await withoutServers(t.onTestFinished, { ...other, metricsToken: 'only-for-the-scraper' });
  const scraper = { authorization: 'Bearer only-for-the-scraper' };
  expect((await call('GET', '/metrics', undefined, scraper)).status).toBe(200);
  expect((await call('GET', '/metrics')).status).toBe(401);
  const closed = [
    'GET /',
    'GET /v1/reminders/a',
    'GET /v1/dead-letters',
    'GET /v1/namespaces',
    'DELETE /v1/reminders/a',
  ];
  for (const request of closed) {
    const { status, body } = await call(...request.split(' '), undefined, scraper);
    expect([request, status, body.code]).toEqual([request, 403, 'metrics-only']);
  }
});

test.concurrent('with both servers away it says so, and reveals no secret', async ({ onTestFinished }) => {
  const { call } = await withoutServers(onTestFinished);
  const [metrics, ready, ...calls] = await Promise.all([
    call('GET', '/metrics'),
    call('GET', '/readyz'),
    call('POST', '/v1/reminders', { id: 'a', delay: '1m' }),
    call('PUT', '/v1/reminders/a', { delay: '1m' }),
    call('DELETE', '/v1/reminders/a'),
    call('GET', '/v1/reminders/a'),
    call('GET', '/v1/lag'),
  ]);
  expect(metrics).toMatchObject({ status: 200, text: expect.stringContaining('# TYPE ripen_') });
  expect(ready.body).toEqual({ ready: false, kafka: 'unavailable', postgres: 'unavailable' });
  for (const answer of [ready, ...calls])
    expect(answer).toMatchObject({ status: 503, headers: { 'retry-after': '5' } });
  expect(calls[0].body.detail).toContain('Kafka');
  for (const { text } of [metrics, ready, ...calls]) expect(text).not.toContain(PASSWORD);
});

test.concurrent('the OpenAPI document is valid, and describes what is served', async ({ onTestFinished }) => {
  const { call } = await withoutServers(onTestFinished);
  const { body: document } = await call('GET', '/openapi.json');
  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });
  expect(Object.keys(document.paths['/v1/reminders/{id}']).sort()).toEqual(['delete', 'get', 'patch', 'put']);
  const [one] = document.paths['/v1/reminders'].post.requestBody.content['application/json'].schema.anyOf;
  expect(one).toMatchObject({ required: ['id'], additionalProperties: false });
  // The library lists its fields when it meets one that it does not know.
  const { body } = await call('POST', '/v1/reminders', { zzzzzzzz: 1 });
  const fields = /The fields are: (.*)\./.exec(body.detail)[1].split(', ');
  expect(fields.sort()).toEqual(Object.keys(one.properties).sort());
});
