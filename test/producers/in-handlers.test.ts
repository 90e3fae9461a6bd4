import { expect, test } from 'vitest';
import { createTestRipen } from '../../src/testing/index.js';
import { install, until } from '../support/installation.js';

test('a transactional handler is refused whatever would outlive its rollback', async () => {
  const t = await install({ partitions: 1 });
  const refusals = [];
  const calls = [
    () => t.ripen.schedule({ id: 'follow-up', delay: '0s' }),
    () => t.ripen.scheduleMany([{ id: 'follow-up', delay: '0s' }]),
    () => t.ripen.replace({ id: 'follow-up', delay: '0s' }),
    () => t.ripen.cancel('other'),
  ];
  const first = {
    retry: [],
    async transaction() {
      for (const call of calls) await call().catch((error) => refusals.push(error));
      throw new Error('rolled back');
    },
    onDead: () => t.ripen.schedule({ id: 'from-on-dead', delay: '0s' }),
  };
  await Promise.all([t.serve(), t.ripen.consume({ group: 'g', handlers: { first, '*': t.writeEffects('g') } })]);
  await t.ripen.schedule({ id: 'a', kind: 'first', delay: '0s' });
  await until(async () => expect(await t.effects()).toContain('from-on-dead'));
  expect(await t.effects()).toEqual(['from-on-dead']);
  const refusal = { code: 'invalid-input', message: expect.stringContaining('{ tx }') };
  expect(refusals).toMatchObject(calls.map(() => refusal));
});

test('the test kit refuses it too', async () => {
  const kit = createTestRipen();
  const transaction = () => kit.schedule({ id: 'follow-up', delay: '1h' });
  await kit.consume({ group: 'g', handlers: { '*': { transaction, retry: [] } } });
  await kit.schedule({ id: 'a', delay: '1m' });
  await kit.advance('1m');
  expect(await kit.waiting()).toEqual([]);
  expect(await kit.deadLetters()).toMatchObject([{ id: 'a', error: expect.stringContaining('{ tx }') }]);
});

test("a handler that replaces its own id does not stop another group's retries of that link", async () => {
  const t = await install({ partitions: 1 });
  const next = (id) => ({ id, kind: id, delay: '2h' });
  const chaining = {
    plain: { run: ({ id }) => t.ripen.replace(next(id)) },
    inTx: { transaction: ({ id }, { tx }) => t.ripen.replace(next(id), { tx }) },
    outside: { run() {} },
  };
  let isMended = false;
  const failing = { retry: () => '200ms', run: () => expect(isMended).toBe(true) };
  await Promise.all([
    t.serve(),
    t.ripen.consume({ group: 'chain', from: 'oldest', handlers: chaining }),
    t.ripen.consume({ group: 'slow', from: 'oldest', handlers: { '*': failing } }),
  ]);
  await t.ripen.scheduleMany(Object.keys(chaining).map((id) => ({ id, kind: id, delay: '0s' })));
  await t.settled(3, 'chain');
  await t.ripen.replace(next('outside'));
  await until(async () => expect(await t.sql('select from {ns}.marks')).toHaveLength(3));
  await t.settled(1, 'slow');
  isMended = true;
  expect(await t.settled(3, 'slow')).toMatchObject([
    { id: 'inTx', outcome: 'delivered' },
    { id: 'outside', outcome: 'cancelled' },
    { id: 'plain', outcome: 'delivered' },
  ]);
});
