// Runs each recipe of docs/recipes.md as it is written, on the test kit.
import { readFileSync } from 'node:fs';
import pg from 'pg';
import { createTestRipen } from 'ripen/testing';
import { expect, onTestFinished, test } from 'vitest';
import { transaction } from '../../examples/transaction.js';
import { servers, uniqueNamespace } from '../support/servers.js';

const page = readFileSync('docs/recipes.md', 'utf8');
const AsyncFunction = (async () => {}).constructor;

/** Returns the function that the recipe declares, if any, as `call`. `sent` logs its outside effects. */
async function follow(heading) {
  const [, code] = /```js\n(.*?)\n```/s.exec(page.slice(page.indexOf(`## ${heading}\n`)));
  expect(code.split('\n').length).toBeLessThan(25);
  const schema = uniqueNamespace();
  const pool = new pg.Pool({ connectionString: servers.databaseUrl, options: `-c search_path=${schema}`, max: 3 });
  await pool.query(`create schema ${schema}`);
  onTestFinished(() => pool.query(`drop schema ${schema} cascade`).then(() => pool.end()));
  const ripen = createTestRipen({ now: '2028-01-01T00:00Z', database: pool });
  const sent = [];
  const effect = (...args) => {
    const key = args.pop();
    sent.push(/^[0-9a-f]{32}$/.test(key) ? `${ripen.now().toISOString().slice(8, 19)} ${args.join(': ')}` : 'no key');
  };
  const program = `${code}\nreturn ${/function (\w+)/.exec(code)?.[1]};`;
  const call = await AsyncFunction('ripen', 'pool', 'mail', 'reindex', program)(ripen, pool, effect, effect);
  return { ripen, pool, sent, call };
}

test('an event that does not come', async () => {
  const { ripen, sent } = await follow('An event that does not come');
  await ripen.emit('shift-starts', { value: { shiftId: 1, worker: 'cook' } });
  await ripen.emit('shift-starts', { value: { shiftId: 2, worker: 'waiter' } });
  await ripen.advance('4m');
  await ripen.emit('check-ins', { value: { shiftId: 1 } });
  await ripen.advance('1h');
  expect(sent).toEqual(['01T00:05:00 manager: waiter is late']);
});

test('debounce, with a longest wait', async () => {
  const { ripen, sent, call: edited } = await follow('Debounce, with a longest wait');
  for (let edits = 0; edits < 16; edits++) {
    await edited('a');
    await ripen.advance('22s');
  }
  await ripen.advance('1h');
  expect(sent).toEqual(['01T00:05:00 a', '01T00:06:00 a']);
  expect(await ripen.deadLetters()).toEqual([]);
});

test('collect for ten minutes, and send once', async () => {
  const { ripen, pool, sent, call: commented } = await follow('Collect for ten minutes, and send once');
  for (const text of ['one', 'two', 'three']) {
    await transaction(pool, (tx) => commented('ada', text, tx));
    await ripen.advance('6m');
  }
  await ripen.advance('1h');
  expect(sent).toEqual(['01T00:10:00 ada: one,two', '01T00:22:00 ada: three']);
  expect(await ripen.deadLetters()).toEqual([]);
});

test('at most one a day', async () => {
  const { ripen, sent, call: warn } = await follow('At most one a day');
  for (const text of ['80% full', '90% full', '99% full']) {
    await warn('ada', text, ripen.now());
    await ripen.advance('13h');
  }
  expect(sent).toEqual(['01T00:00:00 ada: 80% full', '02T02:00:00 ada: 99% full']);
  expect(await ripen.deadLetters()).toEqual([]);
});

test('what is scheduled for this customer', async () => {
  const { ripen, call: upcoming } = await follow('What is scheduled for this customer');
  await ripen.scheduleMany([
    { id: 'a', kind: 'renewal', delay: '2d', tags: ['customer:9'] },
    { id: 'b', kind: 'notice', delay: '1d', tags: ['customer:9'] },
    { id: 'c', kind: 'notice', delay: '1d', tags: ['customer:10'] },
  ]);
  expect(await upcoming(9)).toEqual([
    { kind: 'notice', dueAt: new Date('2028-01-02Z') },
    { kind: 'renewal', dueAt: new Date('2028-01-03Z') },
  ]);
});
