import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { startHttp } from '../../src/http/server.js';
import { webhook } from '../../src/index.js';
import { createTestRipen } from '../../src/testing/index.js';
import { install, until } from '../support/installation.js';
import { caller } from './support.js';

const payload = { n: 1234567890123456789n };
const JSON_TEXT = '{"n":1234567890123456789}';
const WAYS_IN = ['cli', 'http', 'import', 'library', 'record', 'sql'];
const countIn = (output) => output.match(/"n"+: ?1234567890123456789\}/g)?.length;

test('an integer beyond 2^53 keeps its digits by every way in and out', async () => {
  const site = await install();
  const http = await startHttp(site.connections, { port: 0 });
  onTestFinished(http.stop);
  const call = caller(http.url);
  const printed = async (args, input = '') => {
    const child = site.cli(args);
    child.process.stdin.end(input);
    expect(await child.exited, child.stderr).toBe(0);
    return child.stdout;
  };
  let posted = '';
  const hook = createServer(async (request, response) => {
    const body = await text(request);
    posted += body;
    response.end();
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void hook.close());
  await once(hook, 'listening');
  const handled = {};
  const run = ({ id, payload }) => void Object.assign(handled, { [id]: payload });
  await site.serve();
  await site.ripen.consume({ group: 'g', handlers: { '*': { run } } });
  await site.ripen.consume({
    group: 'hook',
    handlers: { '*': webhook({ url: `http://127.0.0.1:${hook.address().port}`, secret: `whsec_${'A'.repeat(44)}` }) },
  });
  expect(await call('PUT', '/v1/groups/pull', { kinds: ['default'] })).toMatchObject({ status: 200 });

  const delay = { name: 'ripen-delay', value: Buffer.from('0s') };
  const record = { key: Buffer.from('record'), value: Buffer.from(JSON_TEXT), headers: [delay] };
  await Promise.all([
    printed(['schedule', '--id', 'cli', '--delay', '0s', '--payload', JSON_TEXT]),
    call('POST', '/v1/reminders', `{"id":"http","delay":"0s","payload":${JSON_TEXT}}`),
    printed(['import', '-'], `{"id":"import","delay":"0s","payload":${JSON_TEXT}}`),
    site.ripen.schedule({ id: 'library', delay: '0s', payload }),
    site.kafka.writer.send({ topic: site.names.schedule, partition: 0 }, [record], { timeoutMs: 30_000 }),
    site.sql(`select {ns}.schedule('sql', payload => $1, delay => '0s')`, [JSON_TEXT]),
  ]);

  await until(() => expect(handled).toEqual(Object.fromEntries(WAYS_IN.map((id) => [id, payload]))));
  await until(() => expect(countIn(posted)).toBe(WAYS_IN.length));
  let pulled = '';
  await until(async () => {
    pulled += (await call('POST', '/v1/groups/pull/receive', { max: 10, wait: '1s', lease: '5m' })).text;
    expect(countIn(pulled)).toBe(WAYS_IN.length);
  });
  await until(async () => expect(await site.ripen.get('library')).toMatchObject({ payload }));
  expect(await printed(['show', 'library', '--json'])).toContain(JSON_TEXT);
  await site.ripen.schedule({ id: 'later', delay: '1d', payload });
  await until(async () => expect(countIn(await printed(['list', '--format', 'jsonl']))).toBeGreaterThan(0));
});

test('the test kit gives a BigInt too, and refuses NaN', async () => {
  const ripen = createTestRipen({ now: '2028-01-01T00:00:00Z' });
  const handled = [];
  await ripen.consume({ group: 'g', handlers: { '*': { run: (reminder) => void handled.push(reminder.payload) } } });
  await ripen.schedule({ id: 'a', delay: '1s', payload });
  await expect(ripen.schedule({ id: 'b', delay: '1s', payload: { n: Number.NaN } })).rejects.toThrow(
    'payload.n is NaN',
  );
  await ripen.advance('1s');
  expect(handled).toEqual([payload]);
});
