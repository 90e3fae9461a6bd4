import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { SideBySide } from '../../../src/consumers/outcomes/side-by-side.js';
import { Work } from '../../../src/consumers/outcomes/work.js';
import { Routes } from '../../../src/consumers/routes.js';
import { withOrderKey } from '../../../src/core/flow/order.js';
import { numbered } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';
import { delivery } from '../../wire/samples.js';

describe('the parts', () => {
  function handlerWith({ callMs = 10, connections = 14, forOthers = 0, ...options } = {}) {
    const route = new Routes({ kind: { transaction() {}, ...options } }).find('kind');
    const time = { nowMs: 0 };
    const spare = { connections };
    const sideBySide = new SideBySide(route, { now: () => time.nowMs }, spare, forOthers);
    sideBySide.pace.note(1, callMs);
    const seen = { parts: [], open: 0, most: 0 };
    const work = (id, key = null) => {
      const made = new Work(delivery({ id, headers: withOrderKey([], key) }), route);
      made.handleInTransaction();
      return made;
    };
    function commit(works, { deadline = 60_000, during = () => {} } = {}) {
      const commitPart = async (part) => {
        seen.parts.push(part);
        seen.most = Math.max(seen.most, ++seen.open);
        await setImmediate();
        seen.open--;
        during(part);
      };
      return sideBySide.commit(works, commitPart, {
        beginMs: deadline,
        canWait: true,
        signal: new AbortController().signal,
      });
    }
    const many = (count) => numbered('r', count).map((id) => work(id));
    return { sideBySide, time, spare, seen, work, many, commit };
  }

  test.for([
    ['quick calls share one transaction', { callMs: 0.1 }, 400, { sizes: [400], most: 1 }],
    ['slow calls are spread evenly', { concurrency: 4 }, 80, { sizes: [20, 20, 20, 20], most: 4 }],
    ['a part stays short', { concurrency: 2 }, 150, { sizes: [50, 50, 50], most: 2 }],
    ['the pool is the other limit', { connections: 1 }, 80, { sizes: [40, 40], most: 2 }],
    ['connections are left for other handlers', { connections: 4, forOthers: 3 }, 80, { sizes: [40, 40], most: 2 }],
    ['a small pool still has one', { connections: -4 }, 80, { sizes: [50, 30], most: 1 }],
  ])('%s', async ([, options, count, expected]) => {
    const { seen, spare, many, commit } = handlerWith(options);
    await commit(many(count));
    expect({ sizes: seen.parts.map((part) => part.length), most: seen.most }).toEqual(expected);
    expect(spare.connections).toBe(options.connections ?? 14);
  });

  test('`concurrency` holds across callers', async () => {
    const { seen, many, commit } = handlerWith({ concurrency: 1 });
    await Promise.all([commit(many(120)), commit(many(120)), commit(many(1))]);
    expect([seen.most, seen.parts.flat().length]).toEqual([1, 241]);
  });

  test("an id's works and an order key's stay together, in their order", async () => {
    const { seen, work, commit } = handlerWith({ callMs: 1000 });
    const [a1, k1, b, a2, k2] = [work('a'), work('x', 'key'), work('b'), work('a'), work('y', 'key')];
    await commit([a1, k1, b, a2, k2]);
    expect(seen.parts.map((part) => part.map((each) => [a1, k1, b, a2, k2].indexOf(each)))).toEqual([
      [0, 3],
      [1, 4],
      [2],
    ]);
  });

  test('an id that has changed its key keeps the slice whole', async () => {
    const { seen, work, commit } = handlerWith({ callMs: 1000 });
    await commit([work('a', 'old'), work('b'), work('a', 'new')]);
    expect(seen.parts).toHaveLength(1);
  });

  test('what has not begun by the deadline is put off, and loses no attempt', async () => {
    const { seen, time, many, commit } = handlerWith({ concurrency: 1 });
    await commit(many(150), { deadline: 1000, during: () => (time.nowMs = 1001) });
    expect(seen.parts.map((part) => [part.length, part[0].state.is, part.at(-1).attempts])).toEqual([
      [50, 'handling', 1],
      [100, 'waiting', 0],
    ]);
  });

  test('a failure waits for the parts that have begun, and gives the connections back', async () => {
    const { seen, spare, many, commit } = handlerWith({ concurrency: 2 });
    const during = (part) => expect(part).not.toBe(seen.parts[0]);
    await expect(commit(many(500), { during })).rejects.toThrow();
    expect([seen.open, seen.parts.length, spare.connections]).toEqual([0, 2, 14]);
  });

  test('after a deadlock they go one at a time, and for longer if it returns', async () => {
    const { sideBySide, seen, time, many, commit } = handlerWith();
    expect([sideBySide.noteClash(), sideBySide.noteClash()]).toEqual([30_000, 0]);
    await commit(many(200));
    expect(seen.most).toBe(1);
    time.nowMs = 30_000;
    await commit(many(200));
    expect(seen.most).toBeGreaterThan(1);
    expect(sideBySide.noteClash()).toBe(60_000);
    time.nowMs = 1_000_000;
    expect(sideBySide.noteClash()).toBe(30_000);
  });
});

/** A group whose handler is known to be slow, so that its next reminders are split. */
async function slowGroup(finished, transaction, options = {}) {
  const t = await install({ finished, partitions: 1, tiers: ['5s'], settings: { poolSize: 12 } });
  await t.serve();
  const first = (reminder, { tx }) =>
    reminder.id === 'first' ? tx.query('select pg_sleep(0.1)') : transaction(reminder, tx, t);
  await t.ripen.consume({ group: 'g', handlers: { default: { transaction: first, ...options } } });
  await t.ripen.schedule({ id: 'first', delay: '0s' });
  await t.settled(1);
  return t;
}

test.concurrent('calls overlap up to `concurrency`, each on a connection of its own', async ({
  expect,
  onTestFinished,
}) => {
  const active = [];
  const overlaps = [];
  async function transaction({ id }, tx, { namespace }) {
    overlaps.push([...active, tx.processID]);
    active.push(tx.processID);
    await until(() => expect(overlaps.some((each) => each.length === 3)).toBe(true));
    await tx.query(`insert into ${namespace}.effects values ('g', $1)`, [id]);
    active.splice(active.indexOf(tx.processID), 1);
  }
  const t = await slowGroup(onTestFinished, transaction, { concurrency: 3 });
  await t.ripen.scheduleMany(numbered('r', 30).map((id) => ({ id, delay: '0s' })));
  await t.settled(31);
  expect(await t.effects()).toEqual(numbered('r', 30));
  expect(overlaps.filter((each) => each.length > 3 || new Set(each).size < each.length)).toEqual([]);
});

test.concurrent.for([
  ['Postgres', '1ms'],
  ['Ripen', '1h'],
])(
  'a deadlock that %s finds costs no attempt, and the next transaction takes its turn',
  async ([, noticedAfter], { expect, onTestFinished }) => {
    const holding = new Set();
    const turns = [];
    async function transaction({ id, payload: [one, other] }, tx, { namespace }) {
      const { rows } = await tx.query(`select from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()`);
      turns.push(rows.length);
      await tx.query(`set local deadlock_timeout = '${noticedAfter}'`);
      await tx.query(`update ${namespace}.totals set total = total + 1 where name = $1`, [one]);
      holding.add(id);
      await until(() => expect(holding.size).toBe(2));
      await tx.query(`update ${namespace}.totals set total = total + 1 where name = $1`, [other]);
    }
    const t = await slowGroup(onTestFinished, transaction);
    await t.sql(`create table {ns}.totals as select unnest('{a,b}'::text[]) as name, 0 as total`);
    await t.ripen.scheduleMany(['ab', 'ba'].map((id) => ({ id, payload: [...id], delay: '0s' })));
    expect((await t.settled(3)).map(({ outcome, attempts }) => `${outcome} ${attempts}`)).toEqual(
      Array(3).fill('delivered 1'),
    );
    expect(await t.sql('select total from {ns}.totals')).toEqual([{ total: 2 }, { total: 2 }]);
    expect(turns.slice(0, 3)).toEqual([0, 0, 1]);
    expect(t.logs).toContainEqual(
      expect.objectContaining({ message: expect.stringContaining('one at a time for 30s') }),
    );
  },
);

test.concurrent('a wait for a row that is no deadlock is left alone', async ({ expect, onTestFinished }) => {
  const calls = [];
  async function transaction({ id }, tx, { namespace }) {
    calls.push(id);
    await until(() => expect(calls).toHaveLength(2));
    await tx.query(`update ${namespace}.totals set total = total + 1`);
    await tx.query('select pg_sleep(0.35)');
  }
  const t = await slowGroup(onTestFinished, transaction);
  await t.sql('create table {ns}.totals as select 0 as total');
  await t.ripen.scheduleMany(['a', 'b'].map((id) => ({ id, delay: '0s' })));
  await t.settled(3);
  expect(calls.toSorted()).toEqual(['a', 'b']);
  expect(t.logs).not.toContainEqual(expect.objectContaining({ message: expect.stringContaining('one at a time') }));
});

test.concurrent('calls that give up waiting for one row lose no attempt', async ({ expect, onTestFinished }) => {
  let isCrowded = true;
  async function transaction(_, tx, { namespace }) {
    const locked = tx.query(`update ${namespace}.totals set total = total + 1`);
    locked.catch(() => (isCrowded = false));
    await locked;
    // The first to have the row keeps it until the other has given up.
    await until(() => expect(isCrowded).toBe(false));
  }
  const guard = (_, { tx }) => tx.query(`set local lock_timeout = '${isCrowded ? 200 : 0}ms'`).then(() => true);
  const t = await slowGroup(onTestFinished, transaction, { guard, retry: [] });
  await t.sql('create table {ns}.totals as select 0 as total');
  await t.ripen.scheduleMany(['a', 'b'].map((id) => ({ id, delay: '0s' })));
  expect((await t.settled(3)).map(({ outcome }) => outcome)).toEqual(Array(3).fill('delivered'));
  expect(await t.sql('table {ns}.totals')).toEqual([{ total: 2 }]);
});
