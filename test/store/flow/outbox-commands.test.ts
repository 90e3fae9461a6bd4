import fc from 'fast-check';
import { expect, test } from 'vitest';
import { makePosition } from '../../../src/core/flow/position.js';
import { isUrgent } from '../../../src/core/flow/priority.js';
import {
  advanceBack,
  advanceFront,
  takeOtherCommands,
  takeUrgentCommands,
} from '../../../src/store/flow/outbox-commands.js';
import { rowsVisited, tables } from '../support.js';

async function outbox(finished) {
  const { sql, connect } = await tables(finished);
  const ladder = { tiers_ms: [], retired_ms: [], horizon_ms: 0, longest_horizon_ms: 0 };
  await sql.insert('installation', { ...ladder, uses_registry: false });
  await sql.run('insert into {ns}.watermarks values (-1, {ns}.now_ms() - 1); set synchronous_commit = off');
  const watermark = async (table) =>
    (await sql.rows(`select applied_through_ms as ms from {ns}.${table} where partition = -1`))[0].ms;
  const take = async (how) => {
    await sql.run('begin');
    const rows = await how(sql, Date.now());
    await sql.run('commit');
    return rows;
  };
  return { sql, connect, watermark, take };
}

const write = (sql, key, urgent) => sql.insert('outbox_commands', { key, urgent, headers: '[]' });

test('rows keep their order and stay above their watermarks, whenever each is taken', async ({ onTestFinished }) => {
  const { sql, connect, watermark, take } = await outbox(onTestFinished);
  const writers = [await connect(), await connect()];
  for (const writer of writers) await writer.run('set synchronous_commit = off; begin');
  const by = fc.nat(1);
  const step = fc.oneof(
    { weight: 4, arbitrary: fc.record({ is: fc.constant('write'), by, urgent: fc.boolean() }) },
    { weight: 2, arbitrary: fc.record({ is: fc.constant('commit'), by }) },
    { weight: 6, arbitrary: fc.record({ is: fc.constantFrom('front', 'front', 'back', 'urgent', 'urgent', 'other') }) },
  );
  const property = fc.asyncProperty(fc.array(step, { minLength: 25, maxLength: 25 }), async (steps) => {
    // For each row, the keys of those that were written before it in its transaction, or committed before it was written.
    const earlier = new Map();
    const open = [[], []];
    const committed = [];
    const positions = new Map();
    const takeAbove = async (how, table) => {
      const passedMs = await watermark(table);
      const rows = await take(how);
      for (const { key, atMs, seq } of rows) {
        expect(atMs).toBeGreaterThan(passedMs);
        positions.set(String(key), makePosition(atMs, 0, seq, 0));
      }
      return rows.length;
    };
    const act = {
      async write({ by, urgent }) {
        const key = String(earlier.size);
        earlier.set(key, [...committed, ...open[by]]);
        open[by].push(key);
        await write(writers[by], key, urgent);
      },
      async commit({ by }) {
        await writers[by].run('commit; begin');
        committed.push(...open[by].splice(0));
      },
      // A watermark passes a row only once the clock has moved on.
      front: () => sql.run('select pg_sleep(0.002)').then(() => advanceFront(sql, Date.now())),
      back: () => advanceBack(sql),
      urgent: () => takeAbove(takeUrgentCommands, 'front_watermarks'),
      other: () => takeAbove(takeOtherCommands, 'watermarks'),
    };
    await act.front();
    for (const each of steps) await act[each.is](each);
    for (const by of [0, 1]) await act.commit({ by });
    while ((await act.urgent()) + (await act.other()) > 0);
    expect(positions.size).toBe(earlier.size);
    for (const [key, others] of earlier) {
      expect(
        others.filter((other) => positions.get(other).compare(positions.get(key)) >= 0),
        key,
      ).toEqual([]);
    }
    await act.front();
    await act.back();
    expect(await sql.rows('select from {ns}.late_transactions')).toEqual([]);
  });
  await fc.assert(property, { seed: 15, numRuns: 50, endOnFailure: true });
});

test('the front visits no row of a backlog, committed or not, and passes it', async ({ onTestFinished }) => {
  const { sql, connect, watermark } = await outbox(onTestFinished);
  const fill = (urgent) =>
    `insert into {ns}.outbox_commands (urgent, headers) select ${urgent}, '[]' from generate_series(1, 5000)`;
  // The planner has learnt that every row is urgent.
  await sql.run(`${fill(true)}; analyze {ns}.outbox_commands; truncate {ns}.outbox_commands; ${fill(false)}`);
  await (await connect()).run(`begin; ${fill(false)}`);
  await write(sql, 'urgent', true);
  await sql.run('begin; select pg_sleep(0.002)');
  const before = await rowsVisited(sql);
  expect(await advanceFront(sql, Date.now())).toEqual({ commands: true, reminders: false });
  const [taken] = await takeUrgentCommands(sql, Date.now());
  await advanceFront(sql, Date.now());
  expect((await rowsVisited(sql)) - before).toBeLessThan(100);
  expect(await advanceBack(sql)).toBe(true);
  expect(await watermark('front_watermarks')).toBeGreaterThanOrEqual(taken.atMs);
  const [{ ms }] = await sql.rows('select min(at_ms) as ms from {ns}.outbox_commands');
  expect(await watermark('watermarks')).toBeLessThan(ms);
});

test('the SQL function finds urgent what the router would, and every replace', async ({ onTestFinished }) => {
  const { sql } = await outbox(onTestFinished);
  const expected = [];
  for (const delayMs of [0, 59_000, 70_000, 899_000, 910_000]) {
    for (const [lane, bytes, replace] of [
      [null, 16_384, false],
      ['ordinary', 16_385, null],
      ['bulk', 2, false],
      ['bulk', 2, true],
    ]) {
      const text = `select {ns}.schedule('a', payload => $1, delay => $2, lane => $3, replace => $4)`;
      const payload = JSON.stringify('x'.repeat(bytes - 2));
      await sql.run(text, [payload, `${delayMs} ms`, lane, replace]);
      const command = {
        verb: 'schedule',
        repeat: null,
        dueAt: null,
        delayMs,
        lane,
        payload: Buffer.from(payload),
        headers: [],
      };
      expected.push({ urgent: replace || isUrgent({ command, position: makePosition(1, 0, 0, 0) }) });
    }
  }
  expect(await sql.rows('select urgent from {ns}.outbox_commands order by seq')).toEqual(expected);
});
