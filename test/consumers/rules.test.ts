// The rules for ids and cancels, for each sort of handler. Each test has kinds and groups of its own.
import { afterAll, beforeAll, describe, test } from 'vitest';
import { now, numbered, untilApplied, untilRead } from '../flow/support.js';
import { install, until } from '../support/installation.js';

let t: Awaited<ReturnType<typeof install>>;
let cleanUp = async () => {};

beforeAll(async () => {
  t = await install({ finished: (step) => (cleanUp = step), partitions: 2, settings: { poolSize: 16 } });
  await t.serve();
});
afterAll(() => cleanUp());

describe.concurrent.for(['run', 'transaction', 'transactionBatch'])('a %s handler', (mode) => {
  /** `seen` has the id and payload of each effect. */
  function scene(name, onTestFinished) {
    const kind = `${name}-${mode}`;
    const id = (own) => `${kind}:${own}`;
    const handler = (group) => {
      const write = (db, reminders) =>
        db.query(`insert into ${t.namespace}.effects select $1, unnest($2::text[])`, [
          group,
          [reminders].flat().map((each) => `${each.id.slice(kind.length + 1)} ${each.payload}`),
        ]);
      return { [mode]: (given, { tx }) => write(tx ?? t.pool, given) };
    };
    async function consume(group = kind, options = {}, own = handler(group)) {
      const consumer = await t.ripen.consume({ group, from: 'oldest', handlers: { [kind]: own }, ...options });
      onTestFinished(() => consumer.stop());
      return consumer;
    }
    const one = (own, payload, fields = { delay: '0s' }) => ({ id: id(own), kind, payload, ...fields });
    const outcomes = async (count, group = kind) => (await t.settled(count, group)).map((row) => row.outcome).sort();
    return { kind, id, one, handler, consume, outcomes, seen: (group = kind) => t.effects(group) };
  }

  /** Waits until an observer has had so many, which shows that they have been released. */
  async function untilReleased(kind, count) {
    const group = `witness-${kind}`;
    const witness = await t.ripen.consume({ group, from: 'oldest', handlers: { [kind]: { run() {} } } });
    await t.settled(count, group).finally(() => witness.stop());
  }

  test('other content under a used id is a conflict, and the same a duplicate', async ({ expect, onTestFinished }) => {
    const { id, one, consume, outcomes, seen } = scene('code', onTestFinished);
    await consume();
    await t.ripen.scheduleMany([one('other', 1111), one('same', 1111)]);
    await outcomes(2);
    await t.ripen.scheduleMany([one('same', 1111), one('other', 2222)]);
    const letters = () => t.sql(`select id, reason, error from {ns}.dead_letters where id like $1`, [id('%')]);
    const conflict = { id: id('other'), reason: 'id-conflict', error: expect.stringContaining('with other content') };
    await until(async () => expect(await letters()).toEqual([conflict]));
    expect(await seen()).toEqual(['other 1111', 'same 1111']);
  });

  test('a cancel stops a first attempt, but not for an observer', async ({ expect, onTestFinished }) => {
    const { kind, id, one, consume, outcomes, seen } = scene('cancel', onTestFinished);
    const names = ['by-id', 'by-tag', 'replaced', 'stands'];
    await t.ripen.scheduleMany(names.map((name) => one(name, 'old', { delay: '0s', tags: [id(name)] })));
    await untilReleased(kind, 4);
    await t.ripen.cancel(id('by-id'));
    await t.ripen.cancel({ tag: id('by-tag') });
    await t.ripen.replace(one('replaced', 'new', { delay: '1d' }));
    await untilApplied(t);

    await consume();
    expect(await outcomes(4)).toEqual(['cancelled', 'cancelled', 'cancelled', 'delivered']);
    expect(await seen()).toEqual(['stands old']);
    await consume(`audit-${kind}`, { observe: true });
    await outcomes(4, `audit-${kind}`);
    expect(await seen(`audit-${kind}`)).toEqual(names.map((name) => `${name} old`));
  });

  test('a replace on another lane has one effect, whichever is read first', async ({ expect, onTestFinished }) => {
    const { kind, one, consume, seen } = scene('lanes', onTestFinished);
    const [names, dueAt] = [numbered('r', 50), await now(t)];
    await t.ripen.scheduleMany(names.map((name) => one(name, 'stale', { dueAt, lane: 'bulk' })));
    await untilReleased(kind, 50);
    await Promise.all(names.map((name) => t.ripen.replace(one(name, 'new', { dueAt }))));
    await t.ripen.schedule(one('last', 'new', { delay: '1s' }));
    await untilReleased(kind, 51);

    await consume();
    for (const lane of ['ordinary', 'bulk']) await untilRead(t, t.names.consumerGroup(kind, lane), t.names.ready(lane));
    await until(async () => expect(await seen()).toEqual(['last', ...names].map((name) => `${name} new`)));
    expect((await t.settled(101, kind)).filter(({ outcome }) => outcome === 'cancelled')).toHaveLength(50);
  });

  test("a chain's next link stops no other group's delivery of this one", async ({ expect, onTestFinished }) => {
    const { kind, one, consume, outcomes, seen } = scene('chain', onTestFinished);
    const next = (given, { tx }) => {
      const [{ payload }] = [given].flat();
      return payload < 3 && t.ripen.replace(one('a', payload + 1), tx && { tx });
    };
    await consume(kind, {}, { [mode]: next });
    await t.ripen.schedule(one('a', 1));
    await outcomes(3);
    await consume(`later-${kind}`);
    await outcomes(3, `later-${kind}`);
    expect(await seen(`later-${kind}`)).toEqual(['a 1', 'a 2', 'a 3']);
  });

  test('may be an instance of a class', async ({ expect, onTestFinished }) => {
    const { one, consume, outcomes } = scene('class', onTestFinished);
    class Injected {
      calls = 0;
      gap = '10ms';
      [mode]() {
        if (++this.calls === 1) throw new Error('once');
      }
      retry() {
        return this.gap;
      }
    }
    await consume(undefined, {}, new Injected());
    await t.ripen.schedule(one('a', 1));
    expect(await outcomes(1)).toEqual(['delivered']);
  });
});
