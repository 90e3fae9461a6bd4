import fc from 'fast-check';
import { expect, test } from 'vitest';
import { setup } from '../../src/index.js';
import { install, until } from '../support/installation.js';
import {
  count,
  inTransaction,
  now,
  numbered,
  recordsIn,
  sendPlain,
  untilApplied,
  untilCount,
  untilDrained,
  untilTime,
} from './support.js';

test.concurrent('a timely cancel wins after everything was down past the due time', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.consumeAll();
  const router = await t.serve({ roles: ['router', 'relay'] });
  await untilApplied(t);
  const dueAt = (await now(t)) + 12_000;
  const ids = ['by-id', 'by-tag', 'by-kind', 'in-tx', 'replaced', 'kept'];
  await t.ripen.scheduleMany(ids.map((id) => ({ id, kind: id, tags: [id], dueAt })));
  await untilApplied(t);
  await router.stop();

  await t.ripen.cancel('by-id');
  await t.ripen.cancel({ tag: 'by-tag' });
  await t.ripen.cancel({ kind: 'by-kind', scheduledFrom: dueAt - 60_000, scheduledTo: dueAt });
  await t.ripen.cancel({ kind: 'kept', scheduledFrom: dueAt - 600_000, scheduledTo: dueAt - 60_000 });
  await t.ripen.cancel('never-scheduled');
  await t.ripen.replace({ id: 'replaced', delay: '30d' });
  await inTransaction(t, 'commit', (tx) => t.ripen.cancel('in-tx', { tx }));
  expect(await now(t)).toBeLessThan(dueAt - 1000);

  // Release has every reminder, overdue, well before the cancels are read.
  await t.serve({ roles: ['tier', 'release'] });
  await untilTime(t, dueAt + 1000);
  await t.serve({ roles: ['router'] });
  await untilCount(t, 'parked', 1);
  expect(await t.effects()).toEqual([]);
  await t.serve({ roles: ['relay'] });
  await untilDrained(t);
  expect(await t.effects()).toEqual(['kept']);
});

test.concurrent('Two partitioners: a cancel reaches any partition, new ones too', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.consumeAll();
  let server = await t.serve();
  await untilApplied(t);
  const dueAt = (await now(t)) + 20_000;
  for (const id of ['a', 'b', 'kept']) await sendPlain(t, 0, id, '{}', { 'ripen-due-at': String(dueAt) });
  await untilApplied(t);
  await sendPlain(t, 1, 'a', null);
  await server.stop();
  await t.kafka.admin.addPartitions(t.names.schedule, 3);
  await sendPlain(t, 2, 'b', null);
  expect(await now(t)).toBeLessThan(dueAt - 1000);
  server = await t.serve();
  await setup({ ...t.options, partitions: 3 });
  await t.settled(1);
  await untilDrained(t);
  expect(await t.effects()).toEqual(['kept']);
});

test.concurrent('parked reminders fire, and cancelled ones leave the table', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, horizon: '5s' });
  await t.serve();
  await t.consumeAll();
  const distant = ['cancelled', 'replaced', 'century', 'bad-deploy'].map((id) => ({ id, kind: id, delay: '36000d' }));
  const tagged = numbered('tagged', 1500).map((id) => ({ id, delay: '400d', tags: ['other', 'user:"9"'] }));
  await t.ripen.scheduleMany([...distant, ...tagged]);
  await untilCount(t, 'parked', 1504);
  await t.ripen.cancel('cancelled');
  await t.ripen.cancel({ tag: 'user:"9"' });
  await t.ripen.cancel({ kind: 'bad-deploy', scheduledFrom: Date.now() - 600_000, scheduledTo: Date.now() });
  await t.ripen.schedule({ id: 'tagged-later', delay: '9s', tags: ['user:"9"'] });
  await t.ripen.replace({ id: 'replaced', delay: '8s' });
  await t.settled(2);
  await untilCount(t, 'parked', 1);
  expect(await t.sql('select id from {ns}.parked')).toEqual([{ id: 'century' }]);
  expect(await t.effects()).toEqual(['replaced', 'tagged-later']);
});

test.concurrent('a cancel frees a fired id, and saving the same time twice does not', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  await t.consumeAll();
  const dueAt = await now(t);
  await t.ripen.scheduleMany(['freed', 'same-time', 'moved', 'tagged'].map((id) => ({ id, dueAt, tags: [id] })));
  await t.settled(4);
  await t.ripen.cancel('freed');
  await t.ripen.cancel({ tag: 'tagged' });
  await t.ripen.scheduleMany(['freed', 'tagged'].map((id) => ({ id, dueAt })));
  await t.ripen.replace({ id: 'same-time', dueAt });
  await t.ripen.replace({ id: 'moved', dueAt: dueAt + 1 });
  await untilDrained(t);
  expect(await t.effects()).toEqual(['freed', 'freed', 'moved', 'moved', 'same-time', 'tagged']);
});

test.concurrent('a cancel stops retries, and so does a replace to the same time', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const run = ({ attempt }) => (attempt === 1 ? Promise.reject(new Error('down')) : undefined);
  await t.ripen.consume({ group: 'g', handlers: { default: { run, retry: ['14d'] } } });
  const dueAt = await now(t);
  await t.ripen.scheduleMany(['by-id', 'by-tag', 'saved-again'].map((id) => ({ id, dueAt, tags: [id] })));
  await untilCount(t, 'pending where failed = 1', 3);
  await t.ripen.replace({ id: 'saved-again', dueAt });
  await t.ripen.cancel('by-id');
  await t.ripen.cancel({ tag: 'by-tag' });
  await t.settled(3);
  await untilCount(t, `pending where generation <> '' and failed = 1`, 1);
  await t.sql('update {ns}.pending set run_at_ms = 0');
  const rows = (await t.settled(4)).map(({ id, outcome, attempts }) => `${id} ${outcome} ${attempts}`);
  expect(rows.sort()).toEqual([
    'by-id cancelled 1',
    'by-tag cancelled 1',
    'saved-again cancelled 1',
    'saved-again delivered 2',
  ]);
});

test.concurrent('of thousands of replaces the last fires, even if an old one is resent', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1 });
  const dueAt = await now(t);
  await Promise.all(Array.from({ length: 5000 }, (_, n) => t.ripen.replace({ id: 'draft', dueAt: dueAt - n })));
  await t.ripen.replace({ id: 'draft', dueAt: dueAt + 1 });
  const [{ value, headers }] = await recordsIn(t, t.names.schedule);
  await t.kafka.writer.send({ topic: t.names.schedule, partition: 0 }, [{ key: null, value, headers }], {
    timeoutMs: 30_000,
  });
  await t.serve({ roles: ['router', 'relay'] });
  await untilApplied(t);
  await t.serve({ roles: ['release'] });
  await t.consumeAll();
  await untilDrained(t);
  expect(await t.deliveries()).toMatchObject([{ due_at: new Date(dueAt + 1) }]);
  expect(await recordsIn(t, t.names.ready('ordinary'))).toHaveLength(1);
});

const operation = fc.record({
  verb: fc.constantFrom('schedule', 'schedule', 'replace', 'cancel', 'cancelTag', 'resend'),
  pick: fc.nat(2),
});

/** The identity rules for one id, with none of the mechanism. */
class Model {
  sent = [];
  waiting = [];
  generation = '0'.repeat(32);
  ledger = [];

  apply(command) {
    if (this.sent.includes(command)) return;
    this.sent.push(command);
    const { verb, commandId, dueAt } = command;
    if (verb !== 'schedule') this.waiting = [];
    if (verb === 'replace' || verb === 'cancel') this.generation = commandId;
    if (verb === 'replace' || verb === 'schedule') this.waiting.push({ generation: this.generation, dueAt, verb });
  }

  fire() {
    for (const { generation, dueAt, verb } of this.waiting.splice(0).sort((a, b) => a.dueAt - b.dueAt)) {
      const isSame = (row) => row.generation === generation || (verb === 'replace' && row.dueAt === dueAt);
      if (!this.ledger.some(isSame)) this.ledger.push({ generation, dueAt });
    }
  }
}

test.concurrent('random commands and resends agree with a model of identity', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1 });
  await t.consumeAll();
  await t.serve({ roles: ['router', 'relay'] });
  const dueAt = await now(t);
  const models = new Map(numbered('id', 300).map((id) => [id, new Model()]));
  let minted = 0;

  async function play(id, model, operations) {
    for (const { verb, pick } of operations) {
      const fresh = { verb, dueAt: dueAt - pick, commandId: String(++minted).padStart(32, '0') };
      const resendable = model.sent.filter((sent) => sent.verb !== 'cancelTag');
      const command = verb === 'resend' ? resendable.at(-1 - (pick % resendable.length)) : fresh;
      if (!command) continue;
      model.apply(command);
      const { commandId } = command;
      if (command.verb === 'cancel') await sendPlain(t, 0, id, null, { 'ripen-command-id': commandId });
      else if (command.verb === 'cancelTag') await t.ripen.cancel({ tag: id });
      else await t.ripen[command.verb]({ id, dueAt: command.dueAt, tags: [id], commandId });
    }
    model.fire();
  }

  for (const seed of [1, 2, 3]) {
    const scripts = fc.sample(fc.array(operation, { maxLength: 6 }), { seed, numRuns: models.size });
    await Promise.all([...models].map(([id, model], index) => play(id, model, scripts[index])));
    await untilApplied(t);
    const release = await t.serve({ roles: ['release'] });
    await untilDrained(t);
    await release.stop();
    const expected = [...models].flatMap(([id, { ledger }]) =>
      ledger.map(({ generation, dueAt }) => `${id} ${generation} ${dueAt}`),
    );
    await until(async () => expect(await count(t, 'effects')).toBeGreaterThan(50));
    expect((await t.deliveries()).map(({ id, generation, due_at }) => `${id} ${generation} ${+due_at}`).sort()).toEqual(
      expected.sort(),
    );
  }
});
