import { expect, test } from 'vitest';
import { makePosition } from '../../../src/core/flow/position.js';
import { moveParked } from '../../../src/store/flow/parked.js';
import { pruneStep } from '../../../src/store/retention/prune.js';
import { install } from '../../support/installation.js';
import { countOf } from './support.js';

const OLD = 1000;
const CUTOFF = 5000;
const NEW = 9000;
const FAR = 4e12;
const none = Buffer.alloc(0);
const at = (ms) => makePosition(ms, 0, 0, 0);
const command = (ms) => ({ command_id: at(ms), position: at(ms) });
const attempt = { group_no: 1, occurrence: 0, due_ms: NEW, generation: none, kind: 'k', attempts: 1, rerun: 0 };
const stored = { ...command(OLD), kind: 'k', tags: [] };

const DEFAULTS = {
  ledger: { ...attempt, due_ms: OLD, recorded_at: new Date(OLD), command_id: none, outcome: 'delivered' },
  pending: { ...attempt, run_at_ms: 0, crashes: 0, failed: 0, lane: 'ordinary', failures: '[]', body: none },
  dead_letters: { ...attempt, stage: 'consumer', reason: 'permanent', error: '', failures: '[]', headers: '[]' },
  parked: { ...stored, due_ms: FAR, lane: 'ordinary', body: none },
  outbox: { due_ms: FAR, lane: 'ordinary', body: none },
  series: { ...stored, next_due_ms: FAR, rule: '', body: none },
  moves: { command_id: at(OLD), through: at(OLD), moved_ms: OLD, from_ms: FAR, due_ms: OLD, position: at(OLD) },
  catalog: { ...stored, due_ms: FAR },
  marks: { ...command(OLD + 1), replaces: false, used_ms: OLD },
  tag_marks: { ...command(OLD + 1), partition: 0, swept: true, swept_ms: OLD + 1 },
  kind_marks: { ...command(OLD + 1), scheduled_from_ms: 0, scheduled_to_ms: OLD, swept: true, swept_ms: OLD + 1 },
};

test('a pass deletes what is old, and keeps what Postgres still names', async () => {
  const ns = await install({ partitions: 1 });
  const { db } = await ns.connections.runtime();
  await ns.sql(`insert into {ns}.groups (name) values ('g')`);
  async function add(table, ...rows) {
    for (const given of rows) {
      const row = { ...DEFAULTS[table], ...(typeof given === 'string' ? { id: given } : given) };
      const slots = Object.keys(row).map((_, index) => `$${index + 1}`);
      await ns.sql(`insert into {ns}.${table} (${Object.keys(row)}) values (${slots})`, Object.values(row));
    }
  }
  const left = async (table, name = 'id') =>
    (await ns.sql(`select ${name} as name from {ns}.${table}`)).map((row) => row.name).sort();

  await add('parked', 'parked', { id: 'unparked', due_ms: NEW });
  await add('marks', 'unparked');
  await add('parked', { id: 'long-unparked', due_ms: OLD });
  await add('ledger', 'unparked', 'long-unparked');
  await moveParked(db, 10);
  await ns.sql('delete from {ns}.outbox');
  await add('outbox', 'outbox');
  await add('series', 'series');
  await add('pending', 'pending', { id: 'orphan', group_no: 2, due_ms: OLD });
  await add('dead_letters', { id: 'dead', source: '1' }, { id: 'series', source: '2', occurrence: 2, due_ms: 2000 });

  await add('ledger', 'old', 'parked', 'outbox', 'dead', { id: 'pending', outcome: 'pending' });
  await add('ledger', { id: 'recent', recorded_at: new Date(NEW) }, { id: 'orphan', group_no: 2, outcome: 'pending' });
  await add('ledger', { id: 'series', occurrence: 1 }, { id: 'series', occurrence: 2 });
  await ns.sql(
    `insert into {ns}.ledger select 0, 0, 'epoch', 1, 1, 0, 'many' || n, '', '', 'k', 'delivered'
     from generate_series(1, 30000) n`,
  );

  await add('marks', 'old', 'parked', 'outbox', 'series', 'pending', 'dead', 'cancelled');
  await add('marks', { id: 'recent', ...command(OLD + 2) }, 'recent');
  await add('parked', 'retry');
  await add('marks', 'retry', { id: 'retry', ...command(OLD + 2), replaces: true });
  await add('marks', { id: 'just-cancelled', ...command(NEW), used_ms: NEW });
  await add('tag_marks', { tag: 'old' }, { tag: 'unswept', swept: false, swept_ms: null });
  await add('tag_marks', { tag: 'could-stop-a-redrive', swept_ms: 3000 });
  await add('kind_marks', { kind: 'gone' }, { kind: 'k', ...command(3000), scheduled_to_ms: 1, swept_ms: 3000 });

  await add('catalog', 'waiting', 'parked', 'cancelled', 'just-cancelled', { id: 'due', due_ms: OLD });
  await add('catalog', { id: 'cancelled', ...command(OLD + 1), kind: null, due_ms: null });
  await add('catalog', { id: 'by-tag', tags: ['old'] }, { id: 'by-kind', kind: 'gone' });
  await add('catalog', { id: 'after-tag', ...command(2000), tags: ['old'] });
  await add('catalog', { id: 'series', due_ms: null }, { id: 'series', due_ms: null, ...command(2000) });

  await add(
    'moves',
    'old',
    'parked',
    'outbox',
    'unparked',
    { id: 'far', due_ms: FAR },
    { id: 'recent', moved_ms: NEW },
  );

  for (const cutoff of [CUTOFF, CUTOFF + 1]) {
    await ns.sql('update {ns}.installation set pruned_before_ms = $1', [cutoff]);
    while (await db.transaction(pruneStep));
  }

  expect(await left('ledger', `id || occurrence`)).toEqual(
    ['dead', 'outbox', 'parked', 'pending', 'recent'].map((id) => `${id}0`).concat('series2', 'unparked0'),
  );
  expect(await left('marks')).toEqual([
    'dead',
    'just-cancelled',
    'outbox',
    'parked',
    'pending',
    'recent',
    'retry',
    'retry',
    'series',
    'unparked',
  ]);
  expect(await ns.sql(`select position from {ns}.marks where id = 'recent'`)).toEqual([{ position: at(OLD + 2) }]);
  expect(await left('tag_marks', 'tag')).toEqual(['could-stop-a-redrive', 'unswept']);
  expect(await left('kind_marks', 'kind')).toEqual(['k']);
  expect(await left('catalog')).toEqual(['after-tag', 'just-cancelled', 'parked', 'series', 'waiting']);
  expect(await left('moves')).toEqual(['far', 'outbox', 'parked', 'recent', 'unparked']);
  expect(await left('unparked')).toEqual(['unparked']);
  expect(await left('pending')).toEqual(['pending']);
  expect(await countOf(ns, 'dead_letters')).toBe(2);
});

test('a pass that is behind hurries through old rows, and past young ones only when it is far behind', async () => {
  const ns = await install({ partitions: 1 });
  const { db } = await ns.connections.runtime();
  await ns.sql(`insert into {ns}.groups (name) values ('g')`);
  await ns.sql(
    `insert into {ns}.ledger select 0, 0, {ns}.to_time(case when n <= 60000 then ${OLD} else ${NEW} end), 1, 1, 0,
       'many' || n, '', '', 'k', 'delivered' from generate_series(1, 240000) n`,
  );
  await ns.sql(`update {ns}.installation set pruned_before_ms = ${CUTOFF + 1}`);
  await ns.sql(`update {ns}.pruning set cutoff_ms = ${CUTOFF}, step = 'ledger', next_block = 0`);
  const hurried = [];
  for (let step = 0; step < 4; step++) hurried.push((await db.transaction(pruneStep)).mustHurry);
  expect(hurried).toEqual([true, true, false, false]);
  expect(await ns.sql('select step from {ns}.pruning')).toEqual([{ step: 'ledger' }]);
  await ns.sql(`update {ns}.installation set pruned_before_ms = ${CUTOFF} + history_ms`);
  expect(await db.transaction(pruneStep)).toEqual({ mustHurry: true });
  expect(await ns.sql('select count(*)::int as n from {ns}.ledger')).toEqual([{ n: 180_000 }]);
});
