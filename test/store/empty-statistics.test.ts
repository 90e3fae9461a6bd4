/** A queue is mostly empty when vacuum looks at it. Statements must not read more for that once it has filled. */
import { expect, test } from 'vitest';
import { bundlesInTurn, freeInShares, hasDeferredThrough } from '../../src/store/delivery/deferred.js';
import { readPriors } from '../../src/store/delivery/ledger.js';
import { finishPending, keepLeases, putBack, renewLeases } from '../../src/store/delivery/pending.js';
import { leaseInTurns } from '../../src/store/delivery/queue.js';
import { MarksReader, readMarks } from '../../src/store/flow/marks.js';
import { soonestOrdered } from '../../src/store/flow/ordered.js';
import { hasDueSeries } from '../../src/store/flow/series.js';
import { rowsVisited, tables } from './support.js';

// Twice a kind's share of `pending`.
const ROWS = 20_000;
// Beside the cost of an index this large, the planner sees no difference between one way to join and another.
const MANY_ROWS = 100_000;
const BATCH = 500;

/** By table, its columns and their values in row `n`. The first of `pending` are leased. */
const FILLS = {
  pending: `(occurrence, due_ms, run_at_ms, lease, group_no, attempts, crashes, failed, rerun, id, generation, kind, lane, failures, body, key)
    select 0, 0, 0, case when n <= ${BATCH} then n end, 1, 1, 0, 0, 0, n, '', 'k', 'ordinary', '[]', repeat('x', 100)::bytea, 'c:' || n`,
  ledger: `(occurrence, due_ms, recorded_at, group_no, attempts, rerun, id, generation, command_id, kind, outcome)
    select 0, 0, now(), 1, 0, 0, n, '', '', 'k', 'pending'`,
  deferred: `(group_no, lane, kind, key, reminders, released_ms, body) select 1, 'ordinary', 'k', n, 1, n, ''`,
  ordered: `(due_ms, position, command_id, key_hash, id, body) select n, '', '', 0, n, ''`,
  marks: `(id, command_id, position, replaces, used_ms) select n, '', '', false, 0`,
  tag_marks: `(tag, command_id, partition, position) select n, '', 0, int8send(n)`,
  kind_marks: `(kind, command_id, position, scheduled_from_ms, scheduled_to_ms) select n, int8send(n), int8send(n), 0, 0`,
  unfiled_tag_marks: `(bucket, through_ms, tags, command_ids, positions) select n + 64, 0, '{}', '{}', '{}'`,
  series_commands: `(position, command_id, id, replaces, rule, body) select int8send(n), '', n, n = ${ROWS}, '', ''`,
  moves: `(moved_ms, from_ms, due_ms, id, command_id, through, position) select 0, 0, 0, n, '', '', ''`,
  reused_ids: `(check_ms, id) select 0, n`,
  series: `(id, command_id, position, kind, tags, next_due_ms, rule, body) select n, '', '', 'k', '{}', n, '', ''`,
};
const fill = (table, rows) => `insert into {ns}.${table} ${FILLS[table]} from generate_series(1, ${rows}) n`;

const leased = Array.from({ length: BATCH }, (_, index) => ({ pendingNo: index + 1, lease: index + 1 }));
const attempt = { outcome: 'delivered', attempts: 1, crashes: 0, failed: 0, failures: [], runAt: 0, key: null };
const attempts = leased.map((lease) => ({ ...lease, ...attempt }));
const leasing = { groupNo: 1, lease: 1, untilMs: 1000, expiredMs: -1 };
const head = { kind: 'k', lane: 'ordinary', runAt: 0 };

/** The most rows that any one step of the plan gave or turned down. */
function mostRows(plan): number {
  const each = plan['Actual Rows'] + (plan['Rows Removed by Filter'] ?? 0) + (plan['Rows Removed by Join Filter'] ?? 0);
  return Math.max(each * plan['Actual Loops'], ...(plan.Plans ?? []).map(mostRows));
}

async function mostRead(sql, statement): Promise<number> {
  const read = [];
  await statement({
    async rows(text, values) {
      await sql.run('begin; set local jit = off');
      const [explained] = await sql.rows(`explain (analyze, timing off, format json) ${text}`, values);
      await sql.run('rollback');
      read.push(mostRows(explained['QUERY PLAN'][0].Plan));
      return sql.rows(text, values);
    },
  });
  expect(read).not.toEqual([]);
  return Math.max(...read);
}

test.for([
  ['finishPending', 'pending', (sql) => finishPending(sql, attempts), MANY_ROWS],
  ['putBack', 'pending', (sql) => putBack(sql, attempts), MANY_ROWS],
  ['renewLeases', 'pending', (sql) => renewLeases(sql, leased, 1000), MANY_ROWS],
  [
    'leaseInTurns',
    'pending',
    (sql) => leaseInTurns(sql, leasing, head, 10, { prefix: 'c:', after: '', perKey: Infinity }),
  ],
  ['keepLeases', 'pending', (sql) => keepLeases(sql, leased), MANY_ROWS],
  [
    'freeInShares',
    'pending',
    (sql) =>
      freeInShares(
        sql,
        1,
        [
          { ...head, key: 'c:7', size: 200 },
          { ...head, key: '', size: 200 },
        ],
        true,
      ),
  ],
  ['bundlesInTurn', 'deferred', (sql) => bundlesInTurn(sql, 1, head, '', 10)],
  ['hasDeferredThrough', 'deferred', (sql) => hasDeferredThrough(sql, 0)],
  ['soonestOrdered', 'ordered', soonestOrdered],
  ['hasDueSeries', 'series', (sql) => hasDueSeries(sql, ROWS)],
])('%s reads no more than its batch of %s', async ([, table, statement, rows = ROWS], { onTestFinished }) => {
  const { sql, connect } = await tables(onTestFinished);
  await sql.run(`alter table {ns}.${table} set (autovacuum_enabled = off)`);
  await sql.insert('groups', { name: 'g' });
  // Rows that are not yet committed leave the table with pages, and with no rows in its statistics.
  await sql.run(`begin; ${fill(table, rows)}`);
  await (await connect()).run(`analyze {ns}.${table}`);
  await sql.run('commit; set jit = off');

  expect(await mostRead(sql, statement)).toBeLessThanOrEqual(BATCH);
});

test.for(['select', 'vacuum analyze'])(
  'the plans that a session keeps from empty tables read little of full ones, after %s',
  async (planner, { onTestFinished }) => {
    const { sql } = await tables(onTestFinished);
    const names = Object.keys(FILLS).filter((table) => /marks|series|moves|reused_ids/.test(table));
    const subject = { id: '7', kind: '7', tags: ['7'], commandId: Buffer.alloc(16), position: Buffer.alloc(16, 1) };
    const ask = () => new MarksReader(sql).read([subject]);
    if (planner !== 'select') await sql.run(`${planner} ${names.map((table) => `{ns}.${table}`)}`);
    await readMarks(sql, [subject]);
    // A row in each, so that every branch is planned.
    await sql.run(
      `begin; ${names.map((table) => fill(table, 1)).join(';')}; update {ns}.series_commands set replaces = true`,
    );
    await ask();
    await sql.run(`rollback; begin; ${names.map((table) => fill(table, ROWS)).join(';')}`);

    const before = await rowsVisited(sql);
    const view = await ask();
    expect(view).toMatchObject({ hasSeries: true, hasMoves: true, hasConflicts: true });
    expect(view.marks.countFor('7')).toBe(1);
    expect((await rowsVisited(sql)) - before).toBeLessThan(100);
  },
);

test('finishPending does not read a young ledger whole', async ({ onTestFinished }) => {
  const { sql } = await tables(onTestFinished);
  await sql.insert('groups', { name: 'g' });
  await sql.run(`${fill('pending', BATCH)}; ${fill('ledger', ROWS)}; analyze {ns}.pending, {ns}.ledger`);

  expect(await mostRead(sql, (sql) => finishPending(sql, attempts))).toBe(BATCH);
});

test("an id's past costs its next delivery nothing", async ({ onTestFinished }) => {
  const { sql } = await tables(onTestFinished);
  await sql.run(`insert into {ns}.ledger (occurrence, due_ms, recorded_at, group_no, attempts, rerun, id, generation, command_id, kind, outcome)
    select 0, n, now(), 1, 1, 0, 'chain', int8send(n), int8send(n + n % 2), 'k', 'delivered' from generate_series(1, ${ROWS}) n`);
  const generation = Buffer.alloc(16, 1);
  const next = { id: 'chain', occurrence: 0, generation, commandId: generation, dueAt: ROWS };

  expect(await mostRead(sql, (sql) => readPriors(sql, 1, [next]))).toBe(1);
  await sql.run('analyze {ns}.ledger');
  expect(await mostRead(sql, (sql) => readPriors(sql, 1, [next]))).toBe(1);
});
