import { describe, expect, test } from 'vitest';
import { createTestRipen } from '../../src/testing/index.js';
import { numbered, untilApplied } from '../flow/support.js';
import { install } from '../support/installation.js';

async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

const sides = {
  'the test kit': async () => ({ ripen: createTestRipen(), applied() {} }),
  async 'the real servers'() {
    const t = await install();
    await t.serve();
    return { ripen: t.ripen, applied: () => untilApplied(t) };
  },
};

describe.each(Object.keys(sides))('%s', (side) => {
  test('`list` gives each id that matches once, in order, across pages', async () => {
    const { ripen, applied } = await sides[side]();
    const ids = async (filter) => (await all(ripen.list(filter))).map(({ id }) => id);
    const day = (n) => new Date(Date.UTC(2090, 0, n));
    const many = numbered('many', 600);
    await ripen.scheduleMany([
      { id: 'series', kind: 'bill', tags: ['ada'], repeat: { every: 'month', startAt: day(1) } },
      { id: 'stopped series', tags: ['ada'], repeat: { every: 'month' } },
      {
        id: 'b',
        kind: 'bill',
        tags: ['ada'],
        dueAt: day(2),
        payload: { cents: 5 },
        headers: { h: 'v' },
        orderKey: 'k',
      },
      { id: 'b', dueAt: day(1), keepFirst: true },
      { id: 'a', dueAt: day(3) },
      { id: 'stopped', tags: ['ada'], dueAt: day(1) },
      ...many.map((id) => ({ id, dueAt: day(4) })),
    ]);
    await Promise.all([ripen.cancel('stopped'), ripen.cancel('stopped series')]);
    await applied();

    expect(await ids()).toEqual(['b', 'a', ...many, 'series']);
    expect(await ids({ tag: 'ada', state: 'any' })).toEqual(['stopped', 'b', 'series', 'stopped series']);
    expect(await ids({ dueFrom: day(2), dueTo: day(3) })).toEqual(['b', 'a']);
    expect(await all(ripen.list({ kind: 'bill' }))).toMatchObject([
      {
        id: 'b',
        state: 'waiting',
        dueAt: day(2),
        payload: { cents: 5 },
        headers: { h: 'v' },
        orderKey: 'k',
        repeat: null,
      },
      { id: 'series', dueAt: day(1), repeat: { every: 'month' } },
    ]);
    await expect(ids({ tags: 'ada' })).rejects.toThrow('tags is not a known field. Did you mean tag?');
    await expect(ids('ada')).rejects.toMatchObject({ code: 'invalid-input', field: 'filter' });
  });
});

describe('the test kit', () => {
  async function kit() {
    const ripen = createTestRipen({ now: '2027-01-01T00:00Z' });
    const seen = [];
    const handler = { run: ({ id, payload, dueAt }) => void seen.push(`${id} ${payload} ${dueAt.getUTCDate()}`) };
    await ripen.consume({ group: 'g', handlers: { default: handler } });
    return { ripen, seen, dead: async () => (await ripen.deadLetters()).map(({ id, payload }) => `${id} ${payload}`) };
  }

  test('a series that is declared again takes the new content, and keeps its rhythm and count', async () => {
    const { ripen, seen } = await kit();
    const declare = (id, payload) =>
      ripen.schedule({ id, payload, tags: [`${id}${payload}`], repeat: { every: '2d', count: 3 } });
    for (const id of ['a', 'b']) await declare(id, 1000);
    await ripen.advance('3d');
    for (const id of ['a', 'b']) await declare(id, 1500);
    await ripen.cancel({ tag: 'a1000' });
    await ripen.cancel({ tag: 'b1500' });
    expect(await ripen.waiting()).toMatchObject([{ id: 'a', payload: 1500 }]);
    expect((await ripen.get('a')).nextDueAts.map((date) => date.getUTCDate())).toEqual([5, 7]);
    expect(await ripen.get('b')).toMatchObject({ state: 'cancelled', payload: 1500 });
    await ripen.advance('30d');
    expect(seen).toEqual(['a 1000 3', 'b 1000 3', 'a 1500 5', 'a 1500 7']);
  });

  test('a series that is declared again as it was exported goes on', async () => {
    const { ripen, seen, dead } = await kit();
    await ripen.schedule({ id: 's', payload: 1, repeat: { every: '2d', count: 3 } });
    await ripen.advance('3d');
    await ripen.schedule({ id: 's', payload: 2, repeat: { every: '2d', count: 2, startAt: '2027-01-03T00:00Z' } });
    await ripen.advance('30d');
    expect(seen).toEqual(['s 1 3', 's 2 5', 's 2 7']);
    expect(await dead()).toEqual([]);
  });

  test('a conflict shows at once, goes when it is mended, and stays one letter', async () => {
    const { ripen, seen, dead } = await kit();
    for (const id of ['mended', 'left']) {
      await ripen.scheduleMany([1, 30].map((days) => ({ id, payload: days, delay: `${days}d` })));
    }
    expect(await dead()).toEqual(['mended 30', 'left 30']);
    await ripen.replace({ id: 'mended', payload: 2, delay: '2d' });
    expect(await ripen.get('left')).toMatchObject({
      state: 'waiting',
      payload: 1,
      deadLetters: [{ reason: 'id-conflict' }],
    });
    await ripen.advance('40d');
    expect(await dead()).toEqual(['left 30']);
    expect(seen).toEqual(['left 1 2', 'mended 2 3']);
  });

  test('`keepFirst` gives way to what came first, even if that is due later, or has moved', async () => {
    const { ripen, seen, dead } = await kit();
    const second = { payload: 'second', keepFirst: true };
    await ripen.scheduleMany([
      { id: 'single', payload: 'first', delay: '5d' },
      { id: 'series', payload: 'first', repeat: { every: '6d', count: 1 } },
    ]);
    await ripen.reschedule('single', { delay: '4d' });
    for (const id of ['single', 'series']) {
      await ripen.schedule({ id, ...second, delay: '1d' });
      await ripen.schedule({ id, ...second, repeat: { every: '6d', count: 1 } });
    }
    await ripen.advance('10d');
    await ripen.schedule({ id: 'single', ...second, delay: '1d' });
    await ripen.advance('10d');
    expect(seen).toEqual(['single first 5', 'series first 7']);
    expect(await dead()).toEqual([]);
  });

  test('a reminder that no group handles is owed', async () => {
    const { ripen } = await kit();
    await ripen.consume({ group: 'audit', observe: true, from: 'oldest', handlers: { '*': { run() {} } } });
    await ripen.schedule({ id: 'a', kind: 'misspelt', delay: '1d' });
    expect(await ripen.get('a')).not.toHaveProperty('owed');
    await ripen.advance('1d');
    expect(await ripen.get('a')).toMatchObject({
      state: 'due',
      owed: { status: 'unhandled' },
      deliveries: [{ observes: true }],
    });
  });
});
