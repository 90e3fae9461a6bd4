/**
 * What the test kit and the real servers must both do. A case has a kind, a group and ids of its own.
 * Commands that must not be far apart are sent together: a client keeps the order of its calls.
 */
import { z } from 'zod';
import { PermanentError, RetryError } from '../../src/index.js';

const idle = { transaction() {} };
const failing = (error) => () => Promise.reject(error);

export const contract = {
  async 'delivers a reminder as it was scheduled'({ ripen, one, consume, settle, expect }) {
    const seen = [];
    await consume({ transaction: (reminder) => seen.push(reminder) });
    const payload = { n: 1, at: new Date(0) };
    await ripen.schedule(one('a', { payload, tags: ['t'], headers: { h: 'v' } }));
    expect(await settle()).toEqual(['a delivered 1']);
    const asJson = { n: 1, at: '1970-01-01T00:00:00.000Z' };
    expect(seen).toMatchObject([{ payload: asJson, tags: ['t'], headers: { h: 'v' }, attempt: 1, failures: [] }]);
  },

  async 'refuses bad input'({ ripen, one, expect }) {
    await expect(ripen.schedule(one('a', { delay: '90' }))).rejects.toMatchObject({ code: 'invalid-input' });
    await expect(ripen.consume({ group: 'g', handlers: {} })).rejects.toThrow('handlers is empty');
  },

  async 'takes a repeated id for a duplicate, and a reused one for a conflict'(t) {
    const { ripen, one, now, consume, settle, dead, expect } = t;
    await consume(idle);
    const due = (name, agoMs) => one(name, { delay: undefined, dueAt: now() - agoMs });
    await ripen.scheduleMany([one('a'), one('a'), due('b', 600_000), due('b', 0)]);
    expect(await settle()).toEqual(['a delivered 1', 'b delivered 1']);
    expect(await dead()).toEqual(['b id-conflict']);
  },

  async 'cancels by id, which frees the id'({ ripen, one, id, consume, settle, expect }) {
    await consume(idle);
    await Promise.all([ripen.schedule(one('a')), ripen.schedule(one('b')), ripen.cancel(id('a'))]);
    expect(await settle()).toEqual(['b delivered 1']);
    await ripen.cancel(id('b'));
    await ripen.schedule(one('b'));
    expect(await settle()).toEqual(['b delivered 1', 'b delivered 1']);
  },

  async 'replaces, but not twice for one due time'({ ripen, one, now, consume, settle, expect }) {
    const seen = [];
    await consume({ transaction: ({ payload }) => seen.push(payload) });
    const dueAt = now();
    const at = (payload) => one('a', { payload, delay: undefined, dueAt });
    await Promise.all([ripen.schedule(one('a', { payload: 'old' })), ripen.replace(at('new'))]);
    await settle();
    await ripen.replace(at('saved again'));
    await settle();
    expect(seen).toEqual(['new']);
  },

  async 'cancels by tag what came before'({ ripen, one, id, consume, settle, expect }) {
    await consume(idle);
    const tags = [id('tag')];
    await Promise.all([
      ripen.schedule(one('a', { tags })),
      ripen.schedule(one('b')),
      ripen.cancel({ tag: tags[0] }),
      ripen.schedule(one('c', { tags })),
    ]);
    expect(await settle()).toEqual(['b delivered 1', 'c delivered 1']);
  },

  async 'runs a series once, however often it is declared'({ ripen, one, consume, until, dead, expect }) {
    const seen = [];
    await consume({ run: ({ dueAt }, { idempotencyKey }) => seen.push({ at: dueAt.getTime(), idempotencyKey }) });
    const series = (every) => one('a', { delay: undefined, repeat: { every, count: 3, missed: 'all' } });
    await ripen.scheduleMany([series('500ms'), series('500ms'), series('1h')]);
    await until(() => seen.length === 3);
    const times = seen.map(({ at }) => at).sort();
    expect(times.map((at) => at - times[0])).toEqual([0, 500, 1000]);
    expect(new Set(seen.map((each) => each.idempotencyKey)).size).toBe(3);
    expect(await dead()).toEqual(['a id-conflict']);
  },

  async 'takes a single reminder and a series under one id for a conflict'(t) {
    const { ripen, one, id, consume, until, settle, dead, expect } = t;
    await consume(idle);
    const series = (name) => one(name, { delay: undefined, repeat: { every: '1h' } });
    await ripen.scheduleMany([series('a'), one('b')]);
    expect(await settle()).toEqual(['b delivered 1']);
    await ripen.schedule(series('b'));
    await until(async () => (await dead()).length === 1);
    await ripen.schedule(one('a'));
    await until(async () => (await dead()).length === 2);
    expect((await dead()).sort()).toEqual(['a id-conflict', 'b id-conflict']);
    await ripen.cancel(id('a'));
    await ripen.schedule(one('a'));
    expect(await settle()).toEqual(['a delivered 1', 'b delivered 1']);
  },

  async 'retries under one key, and commits the result'({ ripen, one, consume, settle, expect }) {
    const keys = [];
    const committed = [];
    await consume({
      retry: ['100ms', '1h'],
      run({ attempt, failures }, { idempotencyKey }) {
        keys.push(idempotencyKey);
        if (attempt === 1) throw new Error('down');
        if (attempt === 2) throw new RetryError({ delay: '100ms', message: 'busy' });
        return failures.map(({ message }) => message);
      },
      commit: (_, result) => committed.push(result),
    });
    await ripen.schedule(one('a'));
    expect(await settle()).toEqual(['a delivered 3']);
    expect(keys).toEqual([keys[0], keys[0], keys[0]]);
    expect(committed).toEqual([['down', 'busy']]);
  },

  async 'stops retries on a cancel'({ ripen, one, id, consume, until, ledger, settle, expect }) {
    await consume({ run: failing(new Error('down')), retry: ['1h'] });
    await ripen.schedule(one('a'));
    await until(async () => (await ledger())[0] === 'a pending 1');
    await ripen.cancel(id('a'));
    expect(await settle()).toEqual(['a cancelled 1']);
  },

  async 'stops retries on a replace to the same time, and delivers that once'(t) {
    const { ripen, one, id, now, consume, until, ledger, settle, expect } = t;
    const seen = [];
    await consume({
      run: ({ id, payload }) => (payload === 'old' ? Promise.reject(new Error('down')) : seen.push(`${id} ${payload}`)),
      retry: ['1h'],
    });
    const dueAt = now();
    const at = (name, payload) => one(name, { delay: undefined, dueAt, payload, tags: [id(name)] });
    await ripen.scheduleMany(['cancelled', 'replaced'].map((name) => at(name, 'old')));
    await until(async () => (await ledger()).filter((row) => row.endsWith('pending 1')).length === 2);
    await ripen.cancel({ tag: id('cancelled') });
    await Promise.all(['cancelled', 'replaced'].map((name) => ripen.replace(at(name, 'new'))));
    await until(() => seen.length === 2);
    await ripen.replace(at('replaced', 'newer'));
    expect(await settle()).toEqual([
      'cancelled cancelled 1',
      'cancelled delivered 1',
      'replaced cancelled 1',
      'replaced delivered 1',
    ]);
    expect(seen.sort()).toEqual([`${id('cancelled')} new`, `${id('replaced')} new`]);
  },

  async 'applies guard, expiry and schema'({ ripen, one, now, consume, settle, dead, expect }) {
    const seen = [];
    await consume({
      schema: z.string().toUpperCase(),
      guard: ({ payload }) => payload !== 'SKIP',
      run: ({ payload }) => (payload === 'FAIL' ? Promise.reject(new Error('down')) : seen.push(payload)),
      retry: ['2h'],
    });
    await ripen.scheduleMany([
      one('a', { payload: 'fine' }),
      one('b', { payload: 'skip' }),
      one('c', { payload: 'late', delay: undefined, dueAt: now() - 60_000, expiresAfter: '1s' }),
      one('d', { payload: 'fail', expiresAfter: '1h' }),
      one('e', { payload: 7 }),
    ]);
    expect(await settle()).toEqual(['a delivered 1', 'b skipped 1', 'c expired 0', 'd expired 1', 'e dead 0']);
    expect(await dead()).toEqual(['e invalid-payload']);
    expect(seen).toEqual(['FINE']);
  },

  async 'makes dead letters, and tells onDead'({ ripen, one, consume, settle, until, dead, expect }) {
    const told = [];
    await consume({
      run: ({ payload }) => Promise.reject(payload ? new PermanentError() : new Error('down')),
      retry: ['100ms'],
      onDead: (_, { reason }) => told.push(reason),
    });
    await ripen.scheduleMany([one('a', { payload: true }), one('b', { payload: false })]);
    expect(await settle()).toEqual(['a dead 1', 'b dead 2']);
    expect(await dead()).toEqual(['a permanent', 'b retries-exhausted']);
    await until(() => told.length === 2);
    expect(told.sort()).toEqual(['permanent', 'retries-exhausted']);
  },

  async 'refuses a handler its own id'({ ripen, one, consume, settle, expect }) {
    const codes = [];
    await consume({ run: () => ripen.schedule(one('a')).catch((error) => codes.push(error.code)) });
    await ripen.schedule(one('a'));
    await settle();
    expect(codes).toEqual(['id-conflict']);
  },

  async 'gives each of two groups every reminder'({ ripen, one, consume, settle, expect }) {
    await consume(idle);
    await consume({ transaction: failing(new PermanentError()) }, 'second');
    await ripen.schedule(one('a'));
    expect([await settle(), await settle('second')]).toEqual([['a delivered 1'], ['a dead 1']]);
  },

  async 'tells what became of an id'({ ripen, one, id, consume, until, settle, expect }) {
    await consume({ run: ({ payload }) => payload && Promise.reject(new Error('down')), retry: [] });
    await ripen.scheduleMany([
      one('waiting', { delay: '30d', payload: { n: 1 }, tags: ['t'] }),
      one('series', { delay: undefined, repeat: { every: '30d' } }),
      one('cancelled', { delay: '30d' }),
      one('delivered'),
      one('dead', { payload: true }),
    ]);
    await ripen.cancel(id('cancelled'));
    await settle();
    const get = (name) => ripen.get(id(name));
    await until(async () => (await get('cancelled'))?.catalog?.behindRecords === 0);
    expect(await get('unknown')).toBeUndefined();
    expect(await get('waiting')).toMatchObject({ state: 'waiting', payload: { n: 1 }, tags: ['t'], deliveries: [] });
    expect(await get('series')).toMatchObject({ state: 'waiting', repeat: { every: '30d' } });
    expect(await get('cancelled')).toMatchObject({
      state: 'cancelled',
      cancelledInTime: true,
      history: [{ verb: 'schedule' }, { verb: 'cancel' }],
    });
    expect(await get('delivered')).toMatchObject({ state: 'delivered', deliveries: [{ attempts: 1 }] });
    const deadLetters = [{ reason: 'retries-exhausted', error: 'down', attempts: 1 }];
    expect(await get('dead')).toMatchObject({ state: 'dead', deadLetters });
  },

  async 'rolls back the writes and commands of the one that fails in a batch'(t) {
    const { ripen, one, id, consume, ledger, until, settle, pool, table, expect } = t;
    await consume({
      async transactionBatch(reminders, { tx }) {
        for (const { id, payload } of reminders.filter((reminder) => reminder.payload)) {
          await tx.query(`insert into ${table} (id) values ($1)`, [id]);
          await ripen.schedule(one(`after-${payload}`, { delay: '0s' }), { tx });
        }
        if (reminders.some(({ payload }) => payload === 'bad')) throw new PermanentError();
      },
    });
    await ripen.scheduleMany([one('a', { payload: 'bad' }), one('b', { payload: 'good' })]);
    await until(async () => (await ledger()).length >= 3);
    expect(await settle()).toEqual(['a dead 1', 'after-good delivered 1', 'b delivered 1']);
    const { rows } = await pool.query(`select id from ${table} where id in ($1, $2)`, [id('a'), id('b')]);
    expect(rows).toEqual([{ id: id('b') }]);
  },

  async "follows a caller's commit or rollback"({ ripen, one, consume, ledger, until, settle, pool, expect }) {
    await consume(idle);
    await expect(ripen.schedule(one('a'), { tx: pool })).rejects.toThrow('tx is a pool');
    const tx = await pool.connect();
    try {
      await expect(ripen.schedule(one('a'), { tx })).rejects.toThrow('not in a transaction');
      for (const end of ['rollback', 'commit']) {
        await tx.query('begin');
        await ripen.schedule(one(end), { tx });
        await tx.query(end);
      }
    } finally {
      tx.release();
    }
    await until(async () => (await ledger()).length > 0);
    expect(await settle()).toEqual(['commit delivered 1']);
  },
};
