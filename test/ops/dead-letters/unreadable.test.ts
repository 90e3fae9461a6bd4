import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'vitest';
import { listDead, redriveDead } from '../../../src/ops/dead-letters/dead-letters.js';
import { addDeadLetters } from '../../../src/store/delivery/dead-letters.js';
import { now, untilCount } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';
import { servers } from '../../support/servers.js';
import { delivery } from '../../wire/samples.js';

const EXECUTE = { execute: true };

/** The real registry, behind a gateway that can say that it has lost its schemas. */
async function forgetfulRegistry(finished) {
  const registry = { url: '', hasLost: false };
  const server = createServer(async (request, response) => {
    const headers = { 'content-type': 'application/json' };
    if (registry.hasLost && request.url.startsWith('/schemas/ids/')) {
      return response.writeHead(404, headers).end('{"error_code":40403,"message":"Schema not found"}');
    }
    const body = request.method === 'GET' ? undefined : Buffer.concat(await request.toArray());
    const answer = await fetch(servers.registryUrl + request.url, { method: request.method, headers, body });
    response.writeHead(answer.status, headers).end(await answer.text());
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  finished(() => server.close().closeAllConnections());
  registry.url = `http://127.0.0.1:${server.address().port}`;
  return registry;
}

test.concurrent('commands are redriven at their first positions', async ({ expect, onTestFinished }) => {
  const registry = await forgetfulRegistry(onTestFinished);
  const t = await install({ finished: onTestFinished, partitions: 1, settings: { schemaRegistryUrl: registry.url } });
  const rt = await t.connections.runtime();
  const sentAt = await now(t);
  for (const id of ['kept', 'cancelled', 'without-position']) await t.ripen.schedule({ id, delay: '1s' });
  const cancelledAt = await now(t);
  await t.sql(`select {ns}.cancel('cancelled')`);
  registry.hasLost = true;
  await t.serve();
  await untilCount(t, 'dead_letters', 3);
  await t.sql(`update {ns}.dead_letters set position = null where source like '%/2'`);
  expect(await redriveDead(rt, {}, EXECUTE)).toMatchObject({
    count: 0,
    matched: [{ count: 3, whyNot: expect.any(String) }],
  });

  registry.hasLost = false;
  await until(async () => expect(await redriveDead(rt, {})).toMatchObject({ count: 3, matched: [{ whyNot: null }] }));
  expect((await listDead(rt)).items.map((item) => item.whyNotRedrivable)).toEqual([null, null, null]);
  await t.consumeAll();
  expect(await redriveDead(rt, {}, EXECUTE)).toMatchObject({ count: 3 });
  for (const { due_at } of await t.settled(2)) {
    expect(due_at - 1000).toBeGreaterThanOrEqual(sentAt);
    expect(due_at - 1000).toBeLessThanOrEqual(cancelledAt);
  }
  await until(async () =>
    expect(await t.ripen.get('cancelled')).toMatchObject({ state: 'cancelled', kind: 'default' }),
  );
  expect(await t.effects()).toEqual(['kept', 'without-position']);
  expect((await listDead(rt)).items).toEqual([]);
});

test.concurrent('deliveries are redriven to the group that could not read them', async ({ expect, onTestFinished }) => {
  const registry = await forgetfulRegistry(onTestFinished);
  const t = await install({ finished: onTestFinished, partitions: 1, settings: { schemaRegistryUrl: registry.url } });
  await t.serve();
  await t.consumeAll('other');
  await t.ripen.scheduleMany(['kept', 'cancelled'].map((id) => ({ id, delay: '0s' })));
  await t.settled(2, 'other');
  registry.hasLost = true;
  await (await t.client()).consume({ group: 'g', from: 'oldest', handlers: { '*': t.writeEffects('g') } });
  await untilCount(t, `dead_letters where reason = 'unreadable'`, 2);

  registry.hasLost = false;
  await t.ripen.cancel('cancelled');
  expect(await redriveDead(await t.connections.runtime(), {}, EXECUTE)).toMatchObject({ count: 2 });
  expect((await t.settled(2)).map(({ outcome }) => outcome)).toEqual(['cancelled', 'delivered']);
  expect([await t.effects(), await t.effects('other')]).toEqual([['kept'], ['cancelled', 'kept']]);
});

test.concurrent("letters of Ripen's own records go back once they can be read", async ({ expect, onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1 });
  const rt = await t.connections.runtime();
  await t.serve();
  let calls = 0;
  const run = ({ id }) => id === 'pending' && calls++ === 0 && Promise.reject(new Error('down'));
  await t.ripen.consume({ group: 'g', handlers: { '*': { run, retry: ['1h'] } } });
  await t.ripen.schedule({ id: 'pending', delay: '0s' });
  await untilCount(t, 'pending where failed = 1', 1);
  await t.sql(`update {ns}.pending set body = 'x' || body, run_at_ms = 0`);
  await untilCount(t, 'dead_letters', 1);
  await t.sql('update {ns}.dead_letters set value = substring(value from 2)');

  const dueAt = await now(t);
  const own = {
    dueAt,
    position: Buffer.alloc(16),
    target: null,
    targetKey: null,
    expiresAfterMs: null,
    occurrence: 0,
    missed: null,
  };
  const body = (id) => rt.wire.encodeReminder({ ...delivery(), ...own, id });
  const bundle = rt.wire.encodeBundle({ lane: 'ordinary', entries: [{ dueAt, body: body('bundled') }] });
  const letter = (stage, source, value) => ({
    stage,
    source,
    reason: 'unreadable',
    error: '',
    record: { key: null, value, headers: [] },
  });
  await addDeadLetters(rt.db, [
    letter('tier', 'topic/0/0', bundle),
    letter('release', 'entry/0', body('entry')),
    letter('tier', 'topic/0/1', bundle.subarray(1)),
  ]);
  expect(await redriveDead(rt, {}, EXECUTE)).toMatchObject({ count: 3 });
  await untilCount(t, `ledger where outcome = 'delivered'`, 3);
  expect((await listDead(rt)).items).toMatchObject([{ source: 'topic/0/1' }]);
});

test.concurrent('a letter from before the cutoff is not redriven, since its cancel may be gone', async (context) => {
  const t = await install({ finished: context.onTestFinished, partitions: 1 });
  const rt = await t.connections.runtime();
  const record = { key: null, value: rt.wire.encodeReminder(delivery()), headers: [] };
  const letter = { source: 'entry/1', stage: 'release', reason: 'unreadable', error: 'no schema', record };
  await rt.db.transaction((tx) => addDeadLetters(tx, [letter]));
  context.expect(await redriveDead(rt, {})).toMatchObject({ count: 1 });
  await t.sql('update {ns}.installation set pruned_before_ms = {ns}.now_ms() + 1');
  const whyNot = context.expect.stringContaining('older than the history');
  context.expect(await redriveDead(rt, {}, EXECUTE)).toMatchObject({ count: 0, matched: [{ whyNot }] });
});
