import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Marks } from '../../../src/core/flow/marks.js';
import { makePosition, OUTBOX_PARTITION } from '../../../src/core/flow/position.js';
import { countStanding } from '../../../src/store/admin/counting.js';
import { readMarksLeft } from '../../../src/store/delivery/services.js';
import { addIdMarks, addKindMarks, addTagMarks, readMarks } from '../../../src/store/flow/marks.js';
import { park } from '../../../src/store/flow/parked.js';
import { sweepCancelled } from '../../../src/store/flow/sweep.js';
import { addUnfiled } from '../../../src/store/flow/unfiled-marks.js';
import { pruneStep } from '../../../src/store/retention/prune.js';
import { rowsVisited, tables } from '../support.js';

const PARTITIONS = [0, 1, 2, OUTBOX_PARTITION];
const DUE = 4e12;
const ms = fc.nat(4);
const name = fc.constantFrom('a', 'b');
const place = fc.record({ ms, partition: fc.constantFrom(...PARTITIONS) });
const list = (item, maxLength) => fc.array(item, { maxLength });

// Few times and names, so that commands often share a millisecond, a partition or a tag.
const worldOf = (sweeps) =>
  fc
    .record({
      reminders: fc.array(fc.record({ place, kind: name, tags: fc.subarray(['a', 'b']), replaces: fc.boolean() }), {
        minLength: 8,
      }),
      cancels: list(fc.record({ place, of: fc.nat(7) }), 3),
      byTag: list(fc.record({ tag: name, copies: fc.uniqueArray(place, { selector: (p) => p.partition }) }), sweeps),
      byKind: list(fc.record({ place, kind: name, scheduledFrom: ms, scheduledTo: ms }), sweeps),
      offsets: fc.uniqueArray(fc.nat(9999), { minLength: 60, maxLength: 60 }),
    })
    .map(({ reminders, cancels, byTag, byKind, offsets }) => {
      let used = 0;
      const command = ({ ms, partition }) => {
        const position = makePosition(ms, partition, offsets[used++], 0);
        return { position, commandId: position };
      };
      const rows = reminders.map((r, n) => ({
        ...r,
        ...command(r.place),
        id: `r${n}`,
        dueAt: DUE + n,
        lane: 'bulk',
        headers: [],
      }));
      const cancelMarks = cancels.map((c) => ({ ...command(c.place), id: `r${c.of}`, replaces: false, dueAt: null }));
      return {
        reminders: rows,
        idMarks: [...rows.filter(({ replaces }) => replaces), ...cancelMarks],
        tagMarks: byTag.flatMap(({ tag, copies }, n) =>
          copies.map((copy) => ({ ...command(copy), tag, commandId: Buffer.alloc(16, n) })),
        ),
        kindMarks: byKind.map((mark) => ({ ...mark, ...command(mark.place) })),
      };
    });

function marksOf({ idMarks, tagMarks, kindMarks }) {
  const marks = new Marks();
  for (const mark of idMarks) marks.addId(mark);
  for (const mark of tagMarks) marks.addTag(mark);
  for (const mark of kindMarks) marks.addKind(mark);
  return marks;
}

const standing = (marks, reminders) => reminders.filter((r) => !marks.standing(r).cancelledBy).map(({ id }) => id);

test('the few marks that are read decide as all of them would', async ({ onTestFinished }) => {
  const { sql } = await tables(onTestFinished);
  // Each subject is asked about or not. One that is a replace may be a resend, with a later position than its mark.
  const asking = fc.array(fc.record({ isAsked: fc.boolean(), resentTo: fc.option(place) }), { minLength: 30 });
  // Each copy of a cancel by tag has its row, or is part of a burst that the back has yet to file, or both.
  const places = fc.constantFrom(['filed'], ['filed', 'unfiled', 'both']);
  const filing = places.chain((some) => fc.array(fc.constantFrom(...some), { minLength: 20 }));
  const property = fc.asyncProperty(worldOf(5), asking, filing, async (world, asked, filed) => {
    const { reminders, idMarks, tagMarks, kindMarks } = world;
    const all = marksOf({ idMarks, tagMarks, kindMarks });
    await sql.run('rollback; begin');
    await addIdMarks(sql, idMarks);
    await addTagMarks(
      sql,
      tagMarks.filter((_, n) => filed[n] !== 'unfiled'),
    );
    await addUnfiled(
      sql,
      tagMarks.filter((_, n) => filed[n] !== 'filed'),
    );
    await addKindMarks(sql, kindMarks);
    // Later cancels that stop nothing push those of one kind beyond the few that are always read.
    await sql.run(`insert into {ns}.kind_marks
      select int4send(n), 'a', substring(int8send(9) from 3) || int4send(n), 8, 8 from generate_series(1, 15) n`);
    const subjects = reminders.map((reminder, n) => {
      const to = reminder.replaces && asked[n].resentTo;
      return {
        ...reminder,
        occurrence: 0,
        position: to ? makePosition(to.ms + 5, to.partition, n, 0) : reminder.position,
      };
    });
    for (const some of [subjects, subjects.filter((_, n) => asked[n].isAsked), subjects.slice(0, 1)]) {
      const fates = (marks) => some.map((s) => [s.id, !marks.standing(s).cancelledBy, marks.stopsAttempts(s)]);
      expect(fates((await readMarks(sql, some)).marks)).toEqual(fates(all));
    }
  });
  await fc.assert(property, { seed: 15, numRuns: 140, endOnFailure: true });
});

test('a resent cancel by tag stops nothing new, even if it is filed before its first copy', async ({
  onTestFinished,
}) => {
  const { sql } = await tables(onTestFinished);
  const commandId = Buffer.alloc(16);
  const [first, resent] = [10, 30].map((ms) => ({ tag: 't', commandId, position: makePosition(ms, 0, ms, 0) }));
  const reminders = [5, 20].map((ms) => ({
    id: `at ${ms}`,
    kind: 'k',
    tags: ['t'],
    commandId,
    position: makePosition(ms, 0, ms, 0),
  }));
  await addUnfiled(sql, [first]);
  await addTagMarks(sql, [resent]);
  expect(standing((await readMarks(sql, reminders)).marks, reminders)).toEqual(['at 20']);
  // A service's consumers look for the marks of their own cancels.
  const { left } = await readMarksLeft(sql, [{ id: 't', commandId }]);
  expect(left.map(({ position }) => position)).toEqual([first.position, resent.position]);
  await addTagMarks(sql, [first, resent]);
  await sql.run('delete from {ns}.unfiled_tag_marks');
  expect(standing((await readMarks(sql, reminders)).marks, reminders)).toEqual(['at 20']);
});

test('reading marks does not visit the cancels of the past', async ({ onTestFinished }) => {
  const { sql } = await tables(onTestFinished);
  const at = (ms, partition = '0') =>
    `decode(lpad(to_hex(${ms}), 12, '0') || lpad(to_hex(${partition}), 4, '0') || lpad(to_hex(n), 16, '0'), 'hex')`;
  const commandId = `decode(lpad(to_hex(n), 32, '0'), 'hex')`;
  await sql.run(`
    insert into {ns}.kind_marks select ${commandId}, 'k', ${at('2000 + n')}, 1000 + n, 1000 + n from generate_series(1, 3000) n;
    insert into {ns}.kind_marks select ${commandId}, 'all', ${at('n')}, 0, 4e12 from generate_series(3001, 6000) n;
    insert into {ns}.tag_marks select tag, ${commandId}, p, ${at('2000 + p', 'p')}
      from generate_series(1, 6000) n, generate_series(0, 1) p, lateral (select case when n <= 3000 then 't' else 't' || n end) t(tag);
    insert into {ns}.marks select case when n <= 5000 then 'busy' else 'i' || n / 5 end, ${commandId}, ${at('2000 + n')}, true, 0, 0
      from generate_series(1, 10000) n`);
  const subject = (ms, partition, rest) => {
    const position = makePosition(ms, partition, 0, 0);
    return { id: 'a', kind: 'other', tags: [], commandId: Buffer.alloc(16), position, ...rest };
  };
  const ownMark = (n) => Buffer.from(n.toString(16).padStart(32, '0'), 'hex');
  const cases = [
    [subject(9000, 0, { kind: 'all', tags: ['t', 't4000'], id: 'busy' }), 'stands'],
    [subject(500, 0, { kind: 'k' }), 'stands'],
    [subject(1500, 0, { kind: 'k' }), 'cancelled'],
    [subject(500, 0, { kind: 'all' }), 'cancelled'],
    ...[0, 1, OUTBOX_PARTITION].map((partition) => [subject(500, partition, { tags: ['t'] }), 'cancelled']),
    [subject(9000, 0, { id: 'busy', commandId: ownMark(4000) }), 'cancelled'],
    [subject(9000, 0, { id: 'busy', commandId: ownMark(5000) }), 'stands'],
  ];
  for (const planner of ['select', 'analyze {ns}.marks, {ns}.tag_marks, {ns}.kind_marks']) {
    await sql.run(`begin; ${planner}`);
    for (const [index, [asked, fate]] of cases.entries()) {
      const before = await rowsVisited(sql);
      const { marks } = await readMarks(sql, [asked]);
      expect(marks.standing(asked).cancelledBy ? 'cancelled' : 'stands', `case ${index}`).toBe(fate);
      expect((await rowsVisited(sql)) - before, `case ${index} after ${planner}`).toBeLessThan(100);
    }
    await sql.run('commit');
  }
});

async function prune(sql, cutoffMs) {
  await sql.run('delete from {ns}.installation');
  const ladder = { tiers_ms: [], retired_ms: [], horizon_ms: 0, longest_horizon_ms: 0 };
  await sql.insert('installation', { ...ladder, uses_registry: false, pruned_before_ms: cutoffMs });
  while (await pruneStep(sql));
}

test('counting, sweeping and pruning stop the reminders that release would', async ({ onTestFinished }) => {
  const { sql } = await tables(onTestFinished);
  const idsIn = async (table) => (await sql.rows(`select id from {ns}.${table} order by due_ms`)).map(({ id }) => id);
  const property = fc.asyncProperty(worldOf(2), async ({ reminders, idMarks, tagMarks, kindMarks }) => {
    const expected = standing(marksOf({ idMarks, tagMarks, kindMarks }), reminders);

    await sql.run('rollback; begin; set local jit = off');
    await park(
      sql,
      reminders.map((reminder) => ({ reminder, body: Buffer.alloc(0) })),
    );
    await sql.run(`insert into {ns}.catalog (due_ms, id, command_id, position, kind, tags)
      select due_ms, id, command_id, position, kind, nullif(tags, '{}') from {ns}.parked`);
    await addIdMarks(sql, idMarks);
    await addTagMarks(sql, tagMarks);
    await addKindMarks(sql, kindMarks);

    const startsMs = Array.from({ length: 102 }, (_, n) => DUE - 1 + n);
    const { counts } = await countStanding(sql, { fromMs: DUE - 1, toMs: DUE + 100 }, startsMs);
    expect(counts.flatMap((count, n) => (count > 0 ? `r${n - 1}` : []))).toEqual(expected);
    while (await sweepCancelled(sql, 3));
    expect(await idsIn('parked')).toEqual(expected);
    // A parked row would keep its catalog row, whatever the marks say.
    await sql.run('delete from {ns}.parked');
    await prune(sql, 1000);
    expect(await idsIn('catalog')).toEqual(expected);
  });
  await fc.assert(property, { seed: 14, numRuns: 60, endOnFailure: true });
});

test('pruning a cancel by tag does not turn it on a reminder that came between its copies', async ({
  onTestFinished,
}) => {
  const { sql } = await tables(onTestFinished);
  const commandId = Buffer.alloc(16);
  const position = makePosition(11, 0, 0, 0);
  const reminder = { id: 'a', kind: 'k', tags: ['t'], commandId, position, dueAt: DUE, lane: 'bulk', headers: [] };
  await park(sql, [{ reminder, body: Buffer.alloc(0) }]);
  await addTagMarks(
    sql,
    [0, 1].map((n) => ({ tag: 't', commandId, position: makePosition(10 + 2 * n, n, 0, 0) })),
  );
  await sql.run('update {ns}.tag_marks set swept = true, swept_ms = 100 + 100 * partition');
  for (const [cutoffMs, copies] of [
    [150, 2],
    [250, 0],
  ]) {
    await prune(sql, cutoffMs);
    expect(standing((await readMarks(sql, [reminder])).marks, [reminder])).toEqual(['a']);
    expect(await sql.rows('select from {ns}.tag_marks')).toHaveLength(copies);
  }
});
