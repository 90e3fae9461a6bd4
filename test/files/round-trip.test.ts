import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toRule } from '../../src/core/calendar/rule.js';
import { withKeepFirst } from '../../src/core/flow/keep-first.js';
import { withOrderKey } from '../../src/core/flow/order.js';
import { BYTES_HEADER } from '../../src/core/input/payload.js';
import { csvHeader, toCsvLine, toJsonLine } from '../../src/files/export.js';
import { importText, NOW } from './support.js';

const AWKWARD = [...'\'=+-@",;|\t\r\n {[\\é😀\ufeff\u00a0＝a0', 'NULL', '\\N', '1.2E+11'];
const text = fc.string({ unit: fc.constantFrom(...AWKWARD), minLength: 1, maxLength: 4 });
const bytes = fc.uint8Array({ maxLength: 5 }).map((each) => Buffer.from(each));
const JSON_TEXTS = ['null', '-1', '""', '9007199254740993', '{"a": 1}', '{\n"a":1}', ' 1', '{'];
const content = fc.oneof(
  fc.constant(null),
  bytes,
  fc.oneof(text, fc.json({ maxDepth: 2 }), fc.constantFrom(...JSON_TEXTS)).map((each) => Buffer.from(each)),
);
const headers = fc
  .tuple(
    fc.array(fc.record({ name: fc.oneof(text, fc.constantFrom('b', '1', '__proto__')), value: content }), {
      maxLength: 3,
    }),
    fc.nat(6),
  )
  .map(([list, at]) => (at <= list.length ? list.toSpliced(at, 0, BYTES_HEADER) : list));
const row = fc
  .record({
    id: text,
    kind: text,
    dueAt: fc.date({ min: new Date(0), max: new Date(NOW + 1e12), noInvalidDate: true }),
    state: fc.constantFrom('waiting', 'parked'),
    tags: fc.uniqueArray(fc.oneof(text, fc.constantFrom('user:9', 'NULL', '-a')), { maxLength: 3 }),
    payload: content,
    headers,
    lane: fc.constantFrom('ordinary', 'bulk'),
    expiresAfterMs: fc.option(fc.nat()),
    repeat: fc.constantFrom(
      null,
      null,
      { every: '5m' },
      { every: 'month', on: 31, time: '09:00', timeZone: 'Asia/Seoul' },
    ),
    target: fc.constantFrom(null, 'mail', '-mail'),
    targetKey: content,
  })
  .map((each) => (each.target ? each : { ...each, targetKey: null }));
const ordered = fc.tuple(row, text).map(([each, key]) => ({
  ...each,
  lane: 'ordinary',
  headers: withOrderKey(withKeepFirst(each.headers, key.length > 2), key),
}));
const rows = fc.uniqueArray(fc.oneof(row, ordered), { minLength: 1, maxLength: 5, selector: ({ id }) => id });
const toCsv = (list) => [csvHeader(), ...list.map(toCsvLine)].join('\n');

test.each([
  ['CSV', toCsv],
  ['JSON lines', (list) => list.map(toJsonLine).join('\n')],
])('import reads back what was exported as %s', async (_, write) => {
  const property = fc.asyncProperty(rows, async (list) => {
    const { commands, ignoredColumns } = await importText(write(list), { overdue: 'deliver' });
    const expected = list.map(({ state: _state, dueAt, repeat, ...same }) => ({
      ...same,
      dueAt: repeat ? null : dueAt.getTime(),
      repeat: repeat && toRule(repeat),
    }));
    expect(commands).toMatchObject(expected);
    expect(ignoredColumns).toEqual([]);
  });
  await fc.assert(property, { seed: 8, numRuns: 200 });
});

test('no exported cell starts a formula', () => {
  const property = fc.property(rows, (list) => {
    const records = parse(toCsv(list));
    expect(records).toHaveLength(list.length + 1);
    expect(records.flat().filter((cell) => /^[\s=+\-@＝]/.test(cell))).toEqual([]);
  });
  fc.assert(property, { seed: 8, numRuns: 200 });
});

test('an ordinary reminder is exported plainly', () => {
  const plain = {
    ...{ id: 'a', kind: 'k', dueAt: new Date(NOW), state: 'waiting', tags: ['t'], payload: Buffer.from('{"n":1}') },
    ...{ headers: [], lane: 'ordinary', expiresAfterMs: null, repeat: null, target: null },
  };
  expect(toCsvLine(plain)).toBe('a,k,2027-01-01T00:00:00.000Z,waiting,t,"{""n"":1}",,,,,,,,');
  expect(toJsonLine(plain)).toBe(
    '{"id":"a","kind":"k","dueAt":"2027-01-01T00:00:00.000Z","state":"waiting","tags":["t"],"payload":{"n":1}}',
  );
});
