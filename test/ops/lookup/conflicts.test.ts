import { expect, test } from 'vitest';
import { discardDead, listDead } from '../../../src/ops/dead-letters/dead-letters.js';
import { count, inTransaction, untilApplied, untilCount, untilDrained, untilRead } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

async function serving(finished) {
  const t = await install({ finished });
  await t.serve();
  const rt = await t.connections.runtime();
  const letters = async () => (await listDead(rt)).items.map(({ id, payload }) => `${id} ${payload}`).sort();
  /** Waits until the catalog has checked all that was sent, and returns the letters. */
  async function checked() {
    await untilRead(t, t.names.catalogGroup, t.names.schedule);
    await untilApplied(t);
    await untilCount(t, 'reused_ids where not in_conflict', 0);
    return letters();
  }
  return { t, rt, letters, checked };
}

test.concurrent('a conflict shows when it is made, and a duplicate never does', async ({ onTestFinished }) => {
  const { t, checked } = await serving(onTestFinished);
  const first = (id) => ({ id, payload: 'first', delay: '20d' });
  const ids = ['time', 'sooner', 'payload', 'kind', 'tx', 'same', 'kept', 'freed', 'replaced', 'then-series'];
  await t.ripen.scheduleMany([...ids.map(first), { id: 'series', repeat: { every: 'month' } }]);
  expect(await checked()).toEqual([]);
  await t.ripen.cancel('freed');
  await t.ripen.replace({ id: 'replaced', payload: 'second', delay: '30d' });
  await t.ripen.scheduleMany([
    { ...first('time'), delay: '30d' },
    { id: 'sooner', payload: 'second', delay: '10d' },
    { ...first('payload'), payload: 'second' },
    { ...first('kind'), kind: 'other' },
    { ...first('same'), tags: ['new'], headers: { a: 'b' } },
    { id: 'kept', payload: 'second', delay: '10d', keepFirst: true },
    { id: 'freed', payload: 'second', delay: '30d' },
    { id: 'series', payload: 'single', delay: '30d' },
    { id: 'then-series', repeat: { every: 'month' } },
    first('together'),
    { ...first('together'), payload: 'second' },
  ]);
  await t.ripen.schedule({ ...first('corrected'), target: 'not-allowed' });
  await untilCount(t, `dead_letters where id = 'corrected'`, 1);
  await t.ripen.schedule({ id: 'corrected', payload: 'second', delay: '30d' });
  await inTransaction(t, 'commit', (tx) => t.ripen.schedule({ ...first('tx'), payload: 'second' }, { tx }));
  expect(await checked()).toEqual([
    'corrected first',
    'kind first',
    'payload second',
    'series single',
    'sooner first',
    'then-series first',
    'time first',
    'together second',
    'tx second',
  ]);
  const story = await t.ripen.get('payload');
  expect(story).toMatchObject({ state: 'waiting', payload: 'first', deadLetters: [{ reason: 'id-conflict' }] });
  expect(await t.ripen.get('kept')).toMatchObject({ state: 'waiting', payload: 'first', deadLetters: [] });
  const [shown, lag] = [t.cli(['show', 'time']), t.cli(['lag'])];
  await Promise.all([shown.exited, lag.exited]);
  expect(shown.stdout).toContain('waiting, with an id-conflict');
  expect(lag.stdout).toMatch(/warning.*dead letter/i);
});

test.concurrent('a cancel or a replace mends it, whichever of the two it stops', async ({ onTestFinished }) => {
  const { t, letters, checked } = await serving(onTestFinished);
  const ids = ['cancel', 'replace', 'winner', 'loser', 'left'];
  await t.ripen.scheduleMany(
    ids.flatMap((id) => [
      { id, payload: 1, delay: '20d', tags: [`${id} 1`] },
      { id, payload: 2, delay: '30d', tags: [`${id} 2`] },
    ]),
  );
  expect(await checked()).toHaveLength(5);
  await t.ripen.cancel('cancel');
  await t.ripen.replace({ id: 'replace', payload: 3, delay: '1d' });
  await t.ripen.cancel({ tag: 'winner 1' });
  await t.ripen.cancel({ tag: 'loser 2' });
  await until(async () => expect(await letters()).toEqual(['left 2']));
  await untilCount(t, 'reused_ids', 1);
  expect(await t.ripen.get('winner')).toMatchObject({ state: 'waiting', payload: 2, deadLetters: [] });
});

test.concurrent('it stays one letter when it falls due, and none if discarded', async ({ onTestFinished }) => {
  const { t, rt, checked } = await serving(onTestFinished);
  await t.ripen.scheduleMany(
    ['kept', 'discarded'].flatMap((id) => [1, 2].map((n) => ({ id, payload: n, delay: `${n}s` }))),
  );
  expect(await checked()).toEqual(['discarded 2', 'kept 2']);
  await discardDead(rt, { id: 'discarded' }, { execute: true });
  const [{ deadNo }] = (await listDead(rt)).items;
  for (const group of ['g', 'h']) {
    await t.ripen.consume({ group, from: 'oldest', handlers: { '*': t.writeEffects(group) } });
    await t.settled(2, group);
  }
  await untilCount(t, 'reused_ids', 0);
  for (const group of ['g', 'h']) await untilDrained(t, undefined, group);
  expect((await listDead(rt)).items).toMatchObject([{ deadNo, id: 'kept', payload: 2, group: null }]);
  expect(await count(t, 'ledger')).toBe(4);
  expect(await t.ripen.get('kept')).toMatchObject({ state: 'delivered', payload: 1 });
});
