import { Readable } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { MAX_BODY_MIB } from '../../src/http/body.js';
import { Budget } from '../../src/http/budget.js';
import { sharedRead } from '../../src/http/shared-read.js';
import { begin, JSON_BODY, withoutServers } from './support.js';

const LIMIT = MAX_BODY_MIB << 20;
const post = (url, headers = {}) => begin(url, 'POST', '/v1/reminders', { ...JSON_BODY, ...headers });

test.concurrent('bad input gets a problem that names the field and the cause', async ({ onTestFinished }) => {
  const { call } = await withoutServers(onTestFinished);
  const good = { id: 'a', delay: '1m' };
  const cases = [
    ['POST', '', { id: 'a', delay: '90' }, 'delay', 'has no unit'],
    ['POST', '', { ...good, dealy: '1m' }, 'dealy', 'Did you mean delay?'],
    ['POST', '', { ...good, payload: 'x'.repeat(300_000) }, 'payload', '256 KiB'],
    ['POST', '', [good, { id: 'b', dueAt: '2030-01-01T09:00' }], '1.dueAt', 'None was scheduled'],
    ['POST', '', [good, null], '1.reminder', 'not an object'],
    ['POST', '', '{"id":"a","delay":"1m","payload":{"n":1e999}}', 'body', 'Infinity'],
    ['POST', '', `${'['.repeat(100_000)}${']'.repeat(100_000)}`, 'body', 'nested over 500'],
    ['POST', '', '{"id":', 'body', 'not valid JSON'],
    ['POST', '', '', 'body', 'empty'],
    ['POST', '', Buffer.from('{"id":"\xe9"}', 'latin1'), 'body', 'UTF-8'],
    ['POST', '?delay=1m', good, 'delay', 'not known'],
    ['PUT', '/b', good, 'id', 'not the id in the path'],
    ['PUT', `/${'x'.repeat(513)}`, { delay: '1m' }, 'id', '512 bytes'],
    ['GET', '/100%', undefined, 'path', '%25'],
    ['GET', '/a%00', undefined, 'id', 'NUL'],
    ['GET', '?limit=0', undefined, 'limit', '>=1'],
    ['DELETE', '/', undefined, 'id', 'empty'],
    ['DELETE', '', undefined, 'tag', 'missing'],
    ['DELETE', '?tag=a&tag=b', undefined, 'tag', 'expected string'],
    ['DELETE', '?tag=a&id=b', undefined, 'id', 'does not go with'],
    ['DELETE', '?tag=100%', undefined, 'query', '%25'],
  ];
  for (const [method, rest, body, field, cause] of cases) {
    expect(await call(method, `/v1/reminders${rest}`, body)).toMatchObject({
      status: 400,
      headers: { 'content-type': 'application/problem+json' },
      body: { title: 'Bad Request', status: 400, code: 'invalid-input', field, detail: expect.stringContaining(cause) },
    });
  }
  expect((await call('POST', '/v1/reminders', good, { 'content-type': 'text/plain' })).status).toBe(415);
  expect((await call('POST', '/v1/reminders/a', good)).body.code).toBe('not-found');
});

test.concurrent('a body is taken up to the limit, and no further', async ({ onTestFinished }) => {
  const { call, url } = await withoutServers(onTestFinished);
  expect((await call('POST', '/v1/reminders', '[]'.padEnd(LIMIT))).status).toBe(202);
  const tooLarge = { status: 413, body: { detail: expect.stringContaining('4 MiB') } };
  expect(await call('POST', '/v1/reminders', '[]'.padEnd(LIMIT + 1))).toMatchObject(tooLarge);
  expect((await call('POST', '/v1/reminders', Array(10_001).fill({}))).status).toBe(413);

  const { outgoing, answer } = post(url);
  const endless = new Readable({ read: () => setImmediate(() => endless.push(Buffer.alloc(1 << 16, ' '))) });
  endless.pipe(outgoing);
  expect(await answer).toMatchObject(tooLarge);
  endless.destroy();
});

test.concurrent('stalled bodies are refused, and hold only so much until then', async ({ onTestFinished }) => {
  const { call, url } = await withoutServers(onTestFinished);
  const stalled = Array.from({ length: 9 }, () => post(url));
  for (const { outgoing } of stalled) outgoing.write(Buffer.alloc(LIMIT - 1000, ' '));
  // None stalls until the server has all nine in hand, however long that takes.
  const trickle = setInterval(() => stalled.map(({ outgoing }) => outgoing.write(' ')), 500);
  await Promise.race(stalled.map(({ answer }) => answer)).finally(() => clearInterval(trickle));
  const answers = await Promise.all(stalled.map(({ answer }) => answer));
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([408, 429]));
  expect(answers.find(({ status }) => status === 429).headers['retry-after']).toBe('1');
  expect((await call('POST', '/v1/reminders', '[]'.padEnd(LIMIT))).status).toBe(202);
});

test.concurrent('bodies that are refused or cut short give their room back', async ({ onTestFinished }) => {
  const { call, url } = await withoutServers(onTestFinished);
  for (let round = 0; round < 9; round++) {
    const { outgoing, answer } = post(url);
    answer.catch(() => {});
    await new Promise((resolve) => outgoing.write(Buffer.alloc(LIMIT, ' '), resolve));
    outgoing.destroy();
    const over = post(url);
    over.outgoing.write(' ');
    over.outgoing.end(Buffer.alloc(LIMIT, ' '));
    expect((await over.answer).status).toBe(413);
  }
  expect((await call('POST', '/v1/reminders', '[]'.padEnd(LIMIT))).status).toBe(202);
  expect((await call('POST', '/v1/reminders', '[]', { 'content-encoding': 'gzip' })).status).toBe(415);
});

test('stopping answers the request in progress', async ({ onTestFinished }) => {
  const { url, stop } = await withoutServers(onTestFinished);
  const { outgoing, answer } = post(url, { expect: '100-continue' });
  await new Promise((resolve) => outgoing.once('continue', resolve));
  const stopped = stop();
  outgoing.end('[]');
  expect((await answer).status).toBe(202);
  await stopped;
});

test('a budget refuses what does not fit, and gets back what failed work took', async () => {
  const budget = new Budget(2, 'writes');
  await budget.lend(async (take) => {
    take(2);
    await expect(budget.lend(async (takeMore) => takeMore(1))).rejects.toMatchObject({ code: 'overloaded' });
  });
  await expect(budget.lend(async (take) => [take(2), take(1)])).rejects.toMatchObject({ code: 'overloaded' });
  expect(budget.isIdle).toBe(true);
});

test('a shared read runs once for all callers, until it is stale', async () => {
  const read = vi.fn().mockRejectedValueOnce(new Error('away')).mockResolvedValue('back');
  const shared = sharedRead(0, read);
  expect((await Promise.allSettled([shared(), shared()])).map(({ status }) => status)).toEqual([
    'rejected',
    'rejected',
  ]);
  expect(await shared()).toBe('back');
  const lasting = sharedRead(3_600_000, read);
  await lasting();
  await lasting();
  expect(read).toHaveBeenCalledTimes(3);
});
