import { expect, test } from 'vitest';
import { startHttp } from '../../src/http/server.js';
import { createTestRipen } from '../../src/testing/index.js';
import { caller } from '../http/support.js';
import { install, until } from '../support/installation.js';

const headers = { signature: Buffer.from([0xff, 0, 0xfe]), tenant: 'café' };
const headerBytes = { signature: headers.signature, tenant: Buffer.from('café') };
const reminder = { id: 'a', kind: 'k', delay: '0s', orderKey: 'o', headers };

test('a binary header reaches a handler, pull and look-ups whole', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s'] });
  await t.serve();
  const http = await startHttp(t.connections, { port: 0 });
  onTestFinished(() => http.stop());
  const call = caller(http.url);
  await call('PUT', '/v1/groups/pulled', { kinds: ['k'] });
  const seen = [];
  await t.ripen.consume({ group: 'g', handlers: { k: { run: (due) => void seen.push(due.headerBytes) } } });
  await t.ripen.schedule(reminder);

  await until(() => expect(seen).toEqual([headerBytes]));
  await until(async () => expect((await t.ripen.get('a'))?.headerBytes).toEqual(headerBytes));
  const [pulled] = (await call('POST', '/v1/groups/pulled/receive', { wait: '60s' })).body.items;
  for (const json of [pulled, (await call('GET', '/v1/reminders/a')).body]) {
    expect(json.headersBase64).toEqual({ signature: '/wD+' });
    expect(json.headers.tenant).toBe('café');
    expect(json).not.toHaveProperty('headerBytes');
  }
});

test("in the test kit, a watcher passes an event's headers on, and a handler gets a copy of them", async () => {
  const kit = createTestRipen();
  const passOn = (event) => ({ schedule: { ...reminder, headers: event.headerBytes } });
  await kit.watch({ name: 'w', topics: { orders: passOn } });
  const seen = [];
  function run(due) {
    seen.push(due.headerBytes.signature.toString('hex'));
    due.headerBytes.signature.fill(0);
  }
  for (const group of ['g', 'h']) await kit.consume({ group, handlers: { k: { run } } });
  await kit.emit('orders', { value: {}, headers });
  await kit.advance('1m');
  expect(seen).toEqual(['ff00fe', 'ff00fe']);
});
