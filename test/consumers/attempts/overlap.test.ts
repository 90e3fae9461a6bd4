// Calls that overlap in a transaction must leave what calls made in turn would have.
import fc from 'fast-check';
import { afterAll, beforeAll, test } from 'vitest';
import { numbered } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

let t: Awaited<ReturnType<typeof install>>;
let cleanUp = async () => {};

beforeAll(async () => {
  t = await install({ finished: (step) => (cleanUp = step), partitions: 1, tiers: ['5s'] });
  await t.sql('create table {ns}.counters (kind text, name int, total int not null, primary key (kind, name))');
  await t.serve();
});
afterAll(() => cleanUp());

/** Each adds one to a counter, or fails and must add nothing. */
function waysTo(kind) {
  const row = `${t.namespace}.counters where kind = '${kind}' and name = $1`;
  const set = (to) => `update ${t.namespace}.counters set total = ${to} where kind = '${kind}' and name = $1`;
  const add = (tx, name) => tx.query(set('total + 1'), [name]);
  return {
    add,
    otherText: (tx, name) => tx.query(set('total + $2'), [name, 1]),
    noValues: (tx, name) => tx.query(set('total + 1').replace('$1', name)),
    late: (tx, name) => new Promise(setImmediate).then(() => add(tx, name)),
    unawaited: (tx, name) => void add(tx, name),
    async readThenWrite(tx, name) {
      const { rows } = await tx.query(`select total from ${row} for update`, [name]);
      await tx.query(set('$2'), [name, rows[0].total + 1]);
    },
    unawaitedThenWrite: (tx, name) =>
      void tx
        .query(`select total from ${row} for update`, [name])
        .then(({ rows }) => tx.query(set('$2'), [name, rows[0].total + 1])),
    async nested(tx, name) {
      await tx.query('begin');
      await add(tx, name);
      await tx.query('commit');
    },
    throws: (tx, name) => add(tx, name).then(() => Promise.reject(new Error('no'))),
    fails: (tx, name) => tx.query(set('1 / 0'), [name]),
    swallows: (tx, name) => tx.query(set('1 / 0'), [name]).catch(() => {}),
  };
}
const FAILING = ['throws', 'fails', 'swallows'];
const ODD = ['otherText', 'noValues', 'late', 'unawaited', 'readThenWrite', 'unawaitedThenWrite', 'nested', ...FAILING];
// Each of the odd ways comes a few times in a row, after enough plain ones for the calls to overlap.
const script = fc.tuple(fc.shuffledSubarray(ODD, { minLength: ODD.length }), fc.integer({ min: 2, max: 6 }));
const scripts = fc.sample(script, { seed: 7, numRuns: 3 }).map((each, index) => [`script${index}`, ...each]);

test.concurrent.for(scripts)('%s adds up as if its calls were made in turn', async ([kind, order, times], context) => {
  const { expect, onTestFinished } = context;
  await t.sql(`insert into {ns}.counters select $1, generate_series(0, 1), 0`, [kind]);
  const ways = waysTo(kind);
  const seen = { open: 0, most: 0 };
  async function transaction({ payload: { way, name } }, { tx }) {
    seen.most = Math.max(seen.most, ++seen.open);
    await Promise.resolve(ways[way](tx, name)).finally(() => seen.open--);
  }
  const handlers = { [kind]: { transaction, retry: [], concurrency: 2 } };
  const consumer = await t.ripen.consume({ group: kind, handlers });
  onTestFinished(() => consumer.stop());

  const totals = [0, 0];
  let sent = 0;
  const send = async (list) => {
    const ids = numbered(`${kind}-${sent}-`, list.length);
    await t.ripen.scheduleMany(
      list.map((way, n) => ({ id: ids[n], kind, delay: '0s', payload: { way, name: way === 'add' ? 0 : 1 } })),
    );
    for (const way of list) if (!FAILING.includes(way)) totals[way === 'add' ? 0 : 1]++;
    sent += list.length;
    return t.settled(sent, kind);
  };
  for (const way of order) {
    await send(Array(120).fill('add'));
    await send([...Array(5).fill('add'), ...Array(times).fill(way), ...Array(5).fill('add')]);
  }

  const stored = await t.sql('select total from {ns}.counters where kind = $1 order by name', [kind]);
  expect(stored.map(({ total }) => total)).toEqual(totals);
  const rows = await t.deliveries(kind);
  expect(rows.filter(({ outcome }) => outcome === 'dead')).toHaveLength(FAILING.length * times);
  expect(rows.filter(({ attempts }) => attempts !== 1)).toEqual([]);
  expect(seen.most).toBeGreaterThan(2);
});

test.concurrent('a statement that hangs among overlapping ones fails alone', async ({ expect, onTestFinished }) => {
  const transaction = ({ id }, { tx }) =>
    tx.query(
      `insert into ${t.namespace}.effects select 'hangs', $1 from ${t.namespace}.locks where id = $2 for update`,
      [id, id === 'locked'],
    );
  await t.sql('create table {ns}.locks as values (true), (false); alter table {ns}.locks rename column1 to id');
  const holder = await t.pool.connect();
  onTestFinished(() => holder.release(true));
  await holder.query(`begin; select from ${t.namespace}.locks where id for update`);
  const consumer = await t.ripen.consume({
    group: 'hangs',
    handlers: { hangs: { transaction, timeout: '2s', retry: [] } },
  });
  onTestFinished(() => consumer.stop());
  const send = (ids) => t.ripen.scheduleMany(ids.map((id) => ({ id, kind: 'hangs', delay: '0s' })));
  await send(numbered('before', 200));
  await t.settled(200, 'hangs');
  await send(['a', 'locked', 'b']);
  await t.settled(203, 'hangs');
  await until(async () => expect(await t.effects('hangs')).toEqual(['a', 'b', ...numbered('before', 200)]));
});

test.concurrent('calls begin to overlap within the first transaction of a process', async (context) => {
  await t.ripen.scheduleMany(numbered('first', 90).map((id) => ({ id, kind: 'first', delay: '0s' })));
  const seen = { open: 0, most: 0 };
  async function transaction({ id }, { tx }) {
    seen.most = Math.max(seen.most, ++seen.open);
    await tx.query(`insert into ${t.namespace}.effects values ('first', $1)`, [id]).finally(() => seen.open--);
  }
  const consumer = await t.ripen.consume({ group: 'first', handlers: { first: { transaction } } });
  context.onTestFinished(() => consumer.stop());
  await t.settled(90, 'first');
  context.expect(await t.effects('first')).toEqual(numbered('first', 90));
  context.expect(seen.most).toBeGreaterThan(1);
});
