import { expect, onTestFinished, test } from 'vitest';
import { withKeepFirst } from '../../src/core/flow/keep-first.js';
import { makePosition } from '../../src/core/flow/position.js';
import { GivingWay } from '../../src/processors/giving-way.js';
import { addToCatalog } from '../../src/store/flow/catalog.js';
import { numbered, untilDrained } from '../flow/support.js';
import { tables } from '../store/support.js';
import { install, until } from '../support/installation.js';
import { command, NOW } from '../wire/samples.js';

test('the catalog rests for a running group that is behind, and for no other traffic', async () => {
  const t = await install({ partitions: 1 });
  const rt = await t.connections.runtime();
  /** How long it rests after 100 ms of work. */
  async function rest() {
    const startedAt = rt.clock.now();
    let restedMs = 0;
    const clock = { now: () => Math.floor(startedAt) + restedMs, sleep: async (ms) => (restedMs += ms) };
    await new GivingWay({ ...rt, clock, signal: new AbortController().signal }).after(100);
    return restedMs;
  }
  await t.serve();
  const consumer = await t.consumeAll();
  await t.ripen.schedule({ id: 'read', delay: '0s' });
  await t.settled(1);
  await untilDrained(t);
  await t.ripen.scheduleMany(numbered('distant', 2000).map((id) => ({ id, delay: '30d' })));
  expect(await rest()).toBe(0);

  await consumer.stop();
  await t.ripen.schedule({ id: 'unread', delay: '0s' });
  const restWith = (change) => t.sql(`update {ns}.groups set ${change}`).then(rest);
  await until(async () => expect(await restWith('seen_ms = {ns}.now_ms()')).toBe(900));
  expect(await restWith('paused = true')).toBe(0);
  expect(await restWith('paused = false, seen_ms = 0')).toBe(0);
});

const placed = (id, commandNo, offset, fields = {}) => ({
  command: command({ id, commandId: Buffer.alloc(16, commandNo), ...fields }),
  position: makePosition(NOW, 0, offset, 0),
  commitLagMs: 0,
});

test('a command is logged once, at its first position, and only a second use of an id is noted', async () => {
  const { sql } = await tables(onTestFinished);
  const cancel = { verb: 'cancel', payload: null };
  await addToCatalog(sql, [
    placed('resent', 1, 1),
    placed('twice', 1, 2),
    placed('later', 1, 3, { tags: ['a"b', '{c}'] }),
    placed('resent', 1, 4),
    placed('twice', 2, 5),
    placed('freed', 1, 6, cancel),
  ]);
  await addToCatalog(sql, [placed('resent', 1, 7), placed('later', 2, 8), placed('freed', 2, 9), placed('new', 1, 10)]);
  const rows = await sql.rows('select id, get_byte(position, 13) as offset, tags from {ns}.catalog order by position');
  expect(rows.map(({ id, offset }) => `${offset} ${id}`).join()).toBe(
    '1 resent,2 twice,3 later,5 twice,6 freed,8 later,9 freed,10 new',
  );
  expect(rows.flatMap(({ tags }) => tags ?? [])).toEqual(['a"b', '{c}']);
  expect(await sql.rows('select id from {ns}.reused_ids order by id')).toEqual([{ id: 'later' }, { id: 'twice' }]);
});

test.for([
  ['`keepFirst`', { headers: withKeepFirst([], true) }],
  ["a caller's command id", { resendKey: Buffer.alloc(16, 1) }],
])('two may log a command with %s at once', async ([, fields]) => {
  const { sql, connect } = await tables(onTestFinished);
  const [first, second] = [await connect(), await connect()];
  const commands = [placed('a', 1, 1, fields)];
  await first.run('begin');
  await addToCatalog(first, commands);
  const waiting = addToCatalog(second, commands);
  await until(async () =>
    expect(await sql.rows('select unnest(pg_blocking_pids($1)) as pid', [second.pid])).toEqual([{ pid: first.pid }]),
  );
  await first.run('commit');
  await waiting;
  expect(await sql.rows('select id from {ns}.catalog')).toEqual([{ id: 'a' }]);
});
