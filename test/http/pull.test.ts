import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startHttp } from '../../src/http/server.js';
import { install, until } from '../support/installation.js';
import { begin, caller, JSON_BODY } from './support.js';

let t: Awaited<ReturnType<typeof install>>;
let servers;
let finish;
beforeAll(async () => {
  t = await install({ partitions: 1, tiers: ['5s'], finished: (fn) => (finish = fn) });
  await t.serve();
  servers = await Promise.all([0, 1].map(() => startHttp(t.connections, { port: 0 })));
});
afterAll(async () => {
  await Promise.all(servers?.map((server) => server.stop()) ?? []);
  await finish?.();
});

const WAIT_MS = 60_000;

/** A group that takes the kind of its name. It receives at one server, and settles at the other. */
async function worker(group, declaration = {}) {
  const [here, there] = servers.map(({ url }) => caller(url));
  const declared = await here('PUT', `/v1/groups/${group}`, { kinds: [group], ...declaration });
  expect(declared.body).toEqual({ group, kinds: [group] });
  const receive = async (asking = {}) => (await here('POST', `/v1/groups/${group}/receive`, asking)).body.items;
  return {
    receive,
    receiveThere: async (asking) => (await there('POST', `/v1/groups/${group}/receive`, asking)).body.items,
    next: async (lease = '10m') => (await receive({ wait: '60s', lease }))[0],
    async settle({ receipt }, outcome, more = {}) {
      const { body } = await there('POST', `/v1/groups/${group}/settle`, { items: [{ receipt, outcome, ...more }] });
      return body.items[0].held;
    },
    schedule: (id, more = {}) => t.ripen.schedule({ id: `${group}:${id}`, kind: group, delay: '0s', ...more }),
    ledger: async () => (await t.deliveries(group)).map(({ outcome, attempts }) => `${outcome} ${attempts}`),
  };
}

describe.concurrent('pull', () => {
  test('a waiting worker gets a reminder whole, and it is delivered once', async () => {
    const w = await worker('plain');
    const waiting = w.next();
    await w.schedule('a', { payload: { n: 1 }, tags: ['t'], headers: { tenant: 'acme' } });
    const item = await waiting;
    expect(item).toMatchObject({
      id: 'plain:a',
      payload: { n: 1 },
      tags: ['t'],
      headers: { tenant: 'acme' },
      attempt: 1,
    });
    expect(await w.receive({ max: 10 })).toEqual([]);
    expect(await w.settle(item, 'done')).toBe(true);
    expect(await w.settle(item, 'dead')).toBe(false);
    expect(await t.deliveries('plain')).toMatchObject([{ outcome: 'delivered', idempotency_key: item.idempotencyKey }]);
    const metrics = await (await fetch(`${servers[1].url}/metrics`)).text();
    expect(metrics).toMatch(/^ripen_lateness_seconds_count{.*group="plain"} 1$/m);
  });

  test.for([
    ['30s', 30_000],
    ['10m', 600_000],
  ])('a worker that waits is handed a row that was born leased, and has it for all of %s', async ([lease, leaseMs]) => {
    const w = await worker(`born-${lease}`);
    let count = 0;
    // A busy machine may miss an offer's deadline, and the reminder then comes through the queue.
    await until(async () => {
      const [{ before }] = await t.sql('select {ns}.now_ms() as before');
      const waiting = w.next(lease);
      await w.schedule(count++);
      const item = await waiting;
      const [row] = await t.sql(
        `select p.run_at_ms, l.attempts from {ns}.pending p join {ns}.ledger l using (id, group_no) where id = $1`,
        [item.id],
      );
      await w.settle(item, 'done');
      expect(Number(row.run_at_ms)).toBeGreaterThanOrEqual(Number(before) + leaseMs);
      // A lease from the queue leaves the ledger's count at zero.
      expect(row.attempts).toBe(1);
    }, WAIT_MS);
  });

  test('what a worker leaves of an offer goes to the queue, with no attempt lost', async () => {
    const w = await worker('left');
    const ids = ['a', 'b', 'c', 'd'].map((id) => `left:${id}`);
    await w.schedule('first');
    await w.settle(await w.next(), 'done');
    const waiting = w.next();
    await t.ripen.scheduleMany(ids.map((id) => ({ id, kind: 'left', delay: '0s' })));
    const items = [await waiting];
    const unleased = `select from {ns}.pending where kind = 'left' and lease is null and attempts = 0 and crashes = 0`;
    await until(async () => expect(await t.sql(unleased)).toHaveLength(3), WAIT_MS);
    while (items.length < ids.length) items.push(...(await w.receiveThere({ max: 10, wait: '60s' })));
    expect(items.map(({ id, attempt }) => `${id} ${attempt}`).sort()).toEqual(ids.map((id) => `${id} 1`));
  });

  test('an answer ends at about a megabyte, whichever way its reminders come', async () => {
    const w = await worker('large');
    const payload = 'x'.repeat(200_000);
    const asking = { max: 100, wait: '60s' };
    await w.schedule('first');
    await w.settle(await w.next(), 'done');
    const waiting = w.receive(asking);
    const dueAt = Date.now() + 2000;
    await t.ripen.scheduleMany([...'abcdefghijkl'].map((id) => ({ id: `large:${id}`, kind: 'large', dueAt, payload })));
    const answers = [await waiting];
    while (answers.flat().length < 12) answers.push(await w.receive(asking));
    expect(Math.max(...answers.map(({ length }) => length))).toBeLessThanOrEqual(6);
    expect(new Set(answers.flat().map(({ id }) => id)).size).toBe(12);
  });

  test('a worker that is waiting is served after its group is declared anew', async () => {
    const w = await worker('redeclared');
    await w.schedule('a');
    await w.settle(await w.next(), 'done');
    const waiting = w.next();
    await worker('redeclared', { retry: ['1h'] });
    await w.schedule('b');
    expect(await waiting).toMatchObject({ id: 'redeclared:b' });
  });

  test('a snooze uses no attempt, retries do, and the rule ends in a dead letter', async () => {
    const w = await worker('failing', { retry: ['10ms', '1h'] });
    await w.schedule('a');
    const seen: object[] = [];
    for (const [outcome, delay] of [['snooze', '10ms'], ['retry'], ['retry', '10ms'], ['retry']]) {
      const item = await w.next();
      seen.push([item.attempt, item.failures.length]);
      expect(await w.settle(item, outcome, { delay, error: 'down' })).toBe(true);
    }
    expect(seen).toEqual([
      [1, 0],
      [1, 0],
      [2, 1],
      [3, 2],
    ]);
    expect((await t.ripen.get('failing:a'))?.deadLetters).toMatchObject([
      { reason: 'retries-exhausted', error: 'down' },
    ]);
  });

  test('a receipt whose lease was lost settles nothing', async () => {
    const w = await worker('lost');
    await w.schedule('a');
    const first = await w.next('500ms');
    const second = await w.next();
    expect(second).toMatchObject({ attempt: 2, idempotencyKey: first.idempotencyKey });
    for (const outcome of ['done', 'retry', 'dead', 'extend']) expect(await w.settle(first, outcome)).toBe(false);
    expect(await (await worker('other')).settle(second, 'done')).toBe(false);
    expect(await w.settle(second, 'extend', { delay: '2h' })).toBe(true);
    const left = await t.sql(`select from {ns}.pending where id = 'lost:a' and run_at_ms > {ns}.now_ms() + 3600000`);
    expect(left).toHaveLength(1);
    expect(await w.settle(second, 'dead')).toBe(true);
    expect(await w.ledger()).toEqual(['dead 2']);
  });

  test('an order key is handed out one reminder at a time, and a cancelled one not at all', async () => {
    const w = await worker('ordered');
    const ids = ['a', 'b', 'c'].map((id) => `ordered:${id}`);
    await t.ripen.scheduleMany(ids.map((id) => ({ id, kind: 'ordered', orderKey: 'k', delay: '0s' })));
    const first = await w.next();
    expect(first).toMatchObject({ id: ids[0], orderKey: 'k' });
    await t.ripen.cancel(ids[1]);
    await until(
      async () => expect(await t.sql('select from {ns}.marks where id = $1', [ids[1]])).toHaveLength(1),
      WAIT_MS,
    );
    expect(await w.receive({ max: 10, wait: '500ms' })).toEqual([]);
    await w.settle(first, 'done');
    expect((await w.next()).id).toBe(ids[2]);
  });

  test('a worker that hangs up while it waits takes nothing with it', async () => {
    const w = await worker('gone');
    const { outgoing, answer } = begin(servers[0].url, 'POST', '/v1/groups/gone/receive', JSON_BODY);
    answer.catch(() => {});
    outgoing.end(JSON.stringify({ wait: '60s', lease: '1h' }));
    // Only a receive makes the server join the group.
    const groupId = t.names.consumerGroup('gone', 'ordinary');
    await until(async () => expect((await t.kafka.admin.groupMembers([groupId])).get(groupId)).toBe(1), WAIT_MS);
    outgoing.destroy();
    await w.schedule('a');
    await until(async () => expect(await w.ledger()).toHaveLength(1), WAIT_MS);
    expect(await w.next()).toMatchObject({ id: 'gone:a', attempt: 1 });
  });

  test('mistakes are refused by name', async () => {
    await worker('strict');
    await t.ripen.consume({ group: 'library', handlers: { library: { run() {} } } });
    const call = caller(servers[0].url);
    const settle = (item) => ['POST', 'strict/settle', { items: [{ receipt: '1-1', ...item }] }];
    const cases = [
      [['POST', 'unknown/receive', {}], 404, undefined],
      [['PUT', 'library', {}], 409, 'group'],
      [['POST', 'library/receive', {}], 409, 'group'],
      [['PUT', 'ripen-targets', {}], 400, 'group'],
      [['PUT', 'strict', { retry: ['5'] }], 400, 'retry.delays'],
      [['POST', 'strict/receive', { wait: '2m' }], 400, 'wait'],
      [['POST', 'strict/receive', { lease: '1ms' }], 400, 'lease'],
      [settle({ outcome: 'snooze' }), 400, 'items.0.delay'],
      [settle({ outcome: 'done', receipt: 'x' }), 400, 'items.0.receipt'],
    ];
    for (const [[method, path, body], status, field] of cases) {
      const answer = await call(method, `/v1/groups/${path}`, body);
      expect([path, answer.status, answer.body.field]).toEqual([path, status, field]);
    }
  });
});

test('a lease that ran out while the database was away can still be settled', async () => {
  const { receive, next, settle, schedule, ledger } = await worker('outage');
  await schedule('a');
  const item = await next('1s');
  await t.sql('alter table {ns}.pending rename to away');
  try {
    await until(async () => expect(await receive()).toBeUndefined());
    const ranOut = `select from {ns}.away where kind = 'outage' and run_at_ms < {ns}.now_ms()`;
    await until(async () => expect(await t.sql(ranOut)).toHaveLength(1));
  } finally {
    await t.sql('alter table {ns}.away rename to pending');
  }
  expect(await receive({ wait: '1s', lease: '10m' })).toEqual([]);
  expect(await settle(item, 'done')).toBe(true);
  expect(await ledger()).toEqual(['delivered 1']);
});
