import { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readRecord } from '../../src/files/import/csv-records.js';
import { importSource, importText, manyRows, refusalOf } from './support.js';

const CLEAN = 'id,kind,dueAt,name\n007,visit,2027-03-15T00:00:00Z,Zoë €5\n008,visit,2027-04-03T09:30:00Z,“Peña”\n';
const utf16 = (text) => Buffer.from(text, 'utf16le');
const windows1252 = (text) =>
  Buffer.from(text.replace('€', '\x80').replace('“', '\x93').replace('”', '\x94'), 'latin1');
const OBJECTS = [
  { id: '007', kind: 'visit', due_at: '2027-03-15T00:00:00Z', name: 'Zoë €5' },
  { ID: '008', kind: 'visit', dueAt: Date.UTC(2027, 3, 3, 9, 30), payload: { name: '“Peña”' } },
];
const payloads = ({ commands }) => commands.map(({ payload }) => payload?.toString());

test('a clean file', async () => {
  const result = await importText(CLEAN);
  expect(result).toMatchObject({ reminders: 2, rejected: 0, format: 'csv', encoding: 'utf-8' });
  expect(result.commands).toMatchObject([
    { verb: 'schedule', id: '007', kind: 'visit', dueAt: Date.UTC(2027, 2, 15) },
    { verb: 'schedule', id: '008', kind: 'visit', dueAt: Date.UTC(2027, 3, 3, 9, 30) },
  ]);
  expect(payloads(result)).toEqual(['{"name":"Zoë €5"}', '{"name":"“Peña”"}']);
});

test.each(
  Object.entries({
    'a byte-order mark': `\ufeff${CLEAN}`,
    'UTF-16': utf16(`\ufeff${CLEAN}`),
    'big-endian UTF-16': utf16(`\ufeff${CLEAN}`).swap16(),
    gzip: gzipSync(CLEAN),
    CRLF: CLEAN.replaceAll('\n', '\r\n'),
    CR: CLEAN.replaceAll('\n', '\r'),
    semicolons: `sep=;\n${CLEAN.replaceAll(',', ';')}`,
    tabs: CLEAN.replaceAll(',', '\t'),
    'spaces and quotes': CLEAN.replace(/[^,\n]+/g, ' "$&" '),
    'empty rows and columns': CLEAN.replaceAll('\n', ',\n\n,,,\n  \n'),
    'a title': `[Draft] Visits, 12" list\n,,,\n${CLEAN}`,
    'a repeated header': CLEAN.replace('008', 'id,kind,dueAt,name\n008'),
    'other spellings': CLEAN.replace('id,kind,dueAt', 'ID,Kind,Due At'),
    'no last line break': CLEAN.trimEnd(),
    "Postgres's times": CLEAN.replace('T00:00:00Z', ' 09:00:00+09'),
    'JSON lines': OBJECTS.map((each) => JSON.stringify(each)).join('\r\n\r\n'),
    'JSON lines with commas': OBJECTS.map((each) => `${JSON.stringify(each)},\n`).join(''),
    'a JSON array': JSON.stringify(OBJECTS, null, 2),
    'indented objects': OBJECTS.map((each) => JSON.stringify(each, null, 2)).join('\n'),
  }),
)('%s gives the same commands and the same key', async (_, content) => {
  expect((await importText(content)).commands).toEqual((await importText(CLEAN)).commands);
});

test.each([
  ['windows-1252', windows1252(CLEAN)],
  ['utf-16le', utf16(CLEAN)],
  ['utf-16be', utf16(CLEAN).swap16()],
])('%s with no mark is refused until it is named', async (encoding, content) => {
  expect(await refusalOf(content)).toMatch(/^[^\n]*--encoding[^\n]*$/);
  expect((await importText(content, { encoding })).commands).toEqual((await importText(CLEAN)).commands);
});

describe('a named encoding', () => {
  const file = (hex) => Buffer.concat([Buffer.from('id,delay,name\na,1h,'), Buffer.from(hex, 'hex')]);

  test.each([
    ['windows-1250', 'windows-1250', 'a3f3649f', 'Łódź'],
    ['CP1251', 'windows-1251', 'c5e2e0', 'Ева'],
    ['greek', 'iso-8859-7', 'c5fde1', 'Εύα'],
    // The second byte of 表 is that of a backslash.
    ['Shift_JIS', 'shift_jis', '955c8ea6', '表示'],
    ['iso-2022-jp', 'iso-2022-jp', '1b2442493d1b28422d'.repeat(3), '表-表-表-'],
    ['latin1', 'windows-1252', 'c3a9', 'Ã©'],
  ])('%s is used in both passes, and gives the commands that UTF-8 does', async (label, encoding, hex, name) => {
    const result = await importText(file(hex), { encoding: label });
    expect([result.encoding, ...payloads(result)]).toEqual([encoding, JSON.stringify({ name })]);
    expect(result.commands).toEqual((await importText(`id,delay,name\na,1h,${name}`)).commands);
  });

  test('gives way to a byte-order mark', async () => {
    const result = await importText('\ufeffid,delay,name\na,1h,Ева', { encoding: 'windows-1251' });
    expect([result.encoding, ...payloads(result)]).toEqual(['utf-8', '{"name":"Ева"}']);
  });

  test.each(['klingon', 'iso-2022-kr', ''])('%j is refused by name', async (encoding) => {
    expect(await refusalOf(CLEAN, { encoding })).toContain(`--encoding "${encoding}" is not an encoding`);
  });

  test.each(['utf-8', 'shift_jis'])('bytes that are not %s are refused by line', async (encoding) => {
    expect(await refusalOf(file('ff0a'), { encoding })).toContain(`line 2: the text is not valid ${encoding}`);
  });
});

test('a broken item of an array does not hide the next', async () => {
  const text = '[{"id":"a\nb"},{"id":// x},{"id":"c","delay":"1h"}]';
  expect(await importText(text, { skipInvalid: '/dev/null' })).toMatchObject({ reminders: 1, rejected: 2 });
});

describe('where the input is cut makes no difference', () => {
  const csv =
    `id,delay,note\n${manyRows(6000, '1h,x')}${manyRows(150, '1h,"é😀\n""b"""').replaceAll('row', 'late')}`.replaceAll(
      '\n',
      '\r\n',
    );
  const json = Array.from({ length: 700 }, (_, id) => ({ id, delay: '1h', note: 'é😀\\"]}' }));
  test.each([
    ['CSV', Buffer.from(`${csv}bad,soon`), 6302],
    ['UTF-16', utf16(`\ufeff${csv}bad,soon`), 6302],
    ['an array', Buffer.from(JSON.stringify([...json, 1], null, 1).replaceAll('\n', '\r\n')), 3502],
    ['JSON lines', Buffer.from([...json, 1].map((each) => JSON.stringify(each)).join('\r\n')), 701],
  ])('%s', async (_, bytes, badLine) => {
    const tail = bytes.length - 1500;
    const crumbs = () =>
      Readable.from([bytes.subarray(0, tail), ...[...bytes.subarray(tail)].map((b) => Buffer.of(b))]);
    const whole = await importText(bytes, { skipInvalid: '/dev/null' });
    expect(whole.commands.at(-1).payload.toString()).toMatch(/^\{"note":"é/);
    const cut = await importSource(crumbs(), { skipInvalid: '/dev/null' });
    expect([cut.commands.at(-1), cut.reminders]).toEqual([whole.commands.at(-1), whole.reminders]);
    expect(await refusalOf(crumbs())).toContain(`line ${badLine}:`);
  });
});

test('records are split as csv-parse splits them', () => {
  const cell = fc.string({ unit: fc.constantFrom('a', 'é', ',', '"', '\n', '\r', ';', ' ') });
  const quoted = (value) => (/[",\r\n ]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
  const property = fc.property(fc.array(cell, { minLength: 2 }), (cells) => {
    const text = `${cells.map(quoted).join(',')}\r\n`;
    expect(readRecord(text, 0, ',', false)).toMatchObject({ cells: parse(text)[0], next: text.length });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('JSON is carried as it is written', async () => {
  const payload = '{"b": 9007199254740993,"2":1.10,"a":"\\u00e9 x"}';
  const fromJson = await importText(`{"id":9007199254740993,"delay":"1h","payload":${payload}}`);
  expect(fromJson.commands[0].id).toBe('9007199254740993');
  expect(payloads(fromJson)).toEqual([payload]);
  expect(payloads(await importText(`id,delay,payload\na,1h,"${payload.replaceAll('"', '""')}"`))).toEqual([payload]);
  expect(payloads(await importText('[{"id":"a","delay":"1h","n":9007199254740993,"__proto__":1}]'))).toEqual([
    '{"n":9007199254740993,"__proto__":1}',
  ]);
});

test('a payload cell that is not JSON is text, and columns beside it are reported', async () => {
  const result = await importText("id,delay,payload,note\na,1h,call Zoë,x\nb,1h,007\nc,1h,\n'-d,1h,12\n");
  expect(payloads(result)).toEqual(['"call Zoë"', '"007"', undefined, '12']);
  expect(result.commands[3].id).toBe("'-d");
  expect(result.ignoredColumns).toEqual(['note']);
});

test('without a payload column, even state is part of the payload', async () => {
  expect(payloads(await importText('id,delay,state\na,1h,Ohio\n'))).toEqual(['{"state":"Ohio"}']);
});

test.each([
  ['"a, b"', ['a', 'b']],
  ['a;b|c', ['a', 'b|c']],
  ['"{a,""b,c""}"', ['a', 'b,c']],
  ['"[""a,b""]"', ['a,b']],
  ['{}', []],
  ['\\N', []],
])('tags %s', async (cell, tags) => {
  expect((await importText(`id,delay,tags\na,1h,${cell}\n`)).commands[0].tags).toEqual(tags);
});

test('optional columns, and the options as defaults', async () => {
  const { commands } = await importText(
    'id;kind;delay;repeat;expires after;lane;target;headers;payload_base64\n' +
      'a;;1h;;10m;Bulk;mail;{"tenant":"acme"};AP8=\nb;own;;{"every":"day","time":"09:00"}\n',
    { kind: 'fallback', timeZone: 'Asia/Seoul' },
  );
  expect(commands[0]).toMatchObject({ kind: 'fallback', delayMs: 3_600_000, expiresAfterMs: 600_000, lane: 'bulk' });
  expect(commands[0]).toMatchObject({ target: 'mail', payload: Buffer.of(0, 255) });
  expect(commands[0].headers.map(({ name, value }) => `${name}=${value}`)).toEqual([
    'tenant=acme',
    'ripen-payload=bytes',
  ]);
  expect(commands[1].kind).toBe('own');
  expect(JSON.parse(commands[1].repeat)).toMatchObject({ every: 'day', timeZone: 'Asia/Seoul' });
});

test.each([
  ['reminders.csv', 'csv', 3],
  ['appointments.csv', 'csv', 3],
  ['reminders.jsonl', 'json-lines', 3],
  ['reminders.json', 'json-array', 2],
])('the example %s', async (name, format, reminders) => {
  const path = fileURLToPath(new URL(`../../examples/import/${name}`, import.meta.url));
  expect(await importSource(path, { timeZone: 'Europe/Berlin' })).toMatchObject({ format, reminders });
});
