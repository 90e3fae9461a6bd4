import { Readable } from 'node:stream';
import { createGzip, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { importSource, manyRows, refusalOf, scratchFolder } from './support.js';

const latin1 = (text) => Buffer.from(text, 'latin1');
const DEEP = '['.repeat(100_000) + ']'.repeat(100_000);

test.each([
  ['an empty file', '', /empty/],
  ['blanks', '\ufeff \r\n', /empty/],
  ['a workbook', latin1('PK\x03\x04\x14\0'), /Excel workbook.*CSV/],
  ['other binary data', Buffer.from(Array.from({ length: 999 }, (_, index) => (index * 7 + 1) % 256)), /--encoding/],
  ['a gzip cut short', gzipSync(`id,delay\n${manyRows(9000)}`).subarray(0, -9), /gzip data is cut short/],
  ['no header', 'a,1h\n', /line 1: .*only "a", "1h".*add a header/],
  ['prose', 'Dear Ada\n', /neither CSV nor JSON/],
  ['iCalendar', 'BEGIN:VCALENDAR\nVERSION:2.0\n', /iCalendar.*CSV/],
  ['no due column', 'Report\nid,when\na,1h\n', /line 2: .*no dueAt, delay or repeat column/],
  ['twin columns', 'id,due_at,Due At\n', /two columns are named "dueAt"/],
  ['an open quote', 'id,delay\na,1h\n"b,1h\nc,1h\n', /line 3: a quote is never closed/],
  ['a stray quote', 'id,delay\n"a"b,1h\n', /line 2: text follows a closing quote/],
  ['an unquoted comma', 'id,delay,name,\na,1h,Peña, José\n', /line 2: the row has 4 cells/],
  ['a last row cut short', 'id,delay,name\na,1h,x\nb,1h', /line 3: .*complete/],
  ['a rounded id', 'id,delay\n1.23457E+11,1h\n', /line 2: .*rounded/],
  ['broken JSON in a cell', 'id,delay,payload\na,1h,{a:1}\n', /line 2: payload is not valid JSON/],
  ['a large payload', `id,delay,payload\na,1h,${'x'.repeat(300_000)}\n`, /line 2: payload takes/],
  ['bad base64', 'id,delay,payloadBase64\na,1h,a*b\n', /line 2: .*not valid base64/],
  ['a due time beside a rule', '{"id":"a","dueAt":1805101200000,"repeat":{"every":"5m"}}', /given together/],
  ['an array cut short', '[{"id":"a","delay":"1h"},\n', /never closed/],
  ['a comment above JSON', '// visits\n[\n  {"id":"a"}]', /comment or a code fence/],
  ['text after an array', '[]\n[]', /line 2: text follows/],
  ['a broken first line', '{"id":"a"\n{"id":"b","delay":"1h"}\n', /^1 row is invalid.*\n {2}line 1:/],
  ['an id that is an object', '{"id":{},"delay":"1h"}', /line 1: id is/],
  ['deep arrays', DEEP, /line 1: .*nested more than 500/],
  ['a deep JSON line', `{"id":"a","delay":"1h","payload":${DEEP}}`, /line 1: .*nested over 500/],
  ['a deep cell', `id,delay,payload\na,1h,${DEEP}`, /line 2: .*nested over 500/],
  ['a number beyond any', 'id,delay,payload\na,1h,[1e999]', /line 2: .*Infinity/],
  ['Parquet', latin1('PAR1\x15\x04'), /Parquet/],
  ['gzip twice', gzipSync(gzipSync('id,delay\n')), /other than once with gzip/],
  ['UTF-32', latin1(`\xff\xfe\0\0${'id,delay\n'.replace(/./gs, '$&\0\0\0')}`), /save it as UTF-8/],
  ['mixed encodings', latin1(`id,delay\n\xc3\xa9,1h\n${manyRows(9000)}\xe9,1h\n`), /line 9003: .*not valid utf-8/],
])('%s', async (_, content, message) => {
  expect(await refusalOf(content)).toMatch(message);
});

function endless(start, filler) {
  const block = Buffer.from(filler.repeat(65_536 / filler.length));
  return Readable.from(
    (function* () {
      yield Buffer.from(start);
      for (;;) yield block;
    })(),
  );
}

test.each([
  ['first line', '', 'x', 1],
  ['row', 'id,delay\na,1h\n', 'x', 3],
  ['quote', 'id,delay\n"', 'a,1h\n', 2],
  ['JSON line', '{"id":"', 'x', 1],
  ['item', '[\n{"id":[', '1,\n', 2],
])('an endless %s is refused, gzipped or not', async (_, start, filler, line) => {
  const message = `line ${line}: the row is longer than 2 MiB`;
  expect(await refusalOf(endless(start, filler))).toContain(message);
  expect(await refusalOf(endless(start, filler).pipe(createGzip()))).toContain(message);
});

test('the first few bad rows are named, and the rest counted', async () => {
  const message = await refusalOf(`id,delay\ngood,1h\n${manyRows(8, '90')}`);
  expect(message.match(/line \d+/g)).toEqual(['line 3', 'line 4', 'line 5', 'line 6', 'line 7']);
  expect(message).toMatch(/and 3 more\n.*--skip-invalid FILE/);
  expect(await refusalOf(endless('id,delay\n', 'a,9\n'))).toContain('1000 rows are invalid up to line 1001');
});

test("a message carries neither a terminal's escapes nor a payload", async () => {
  expect(await refusalOf('id,dueAt\na,\x1b[2J\n')).not.toContain('\x1b');
  expect(await refusalOf('{"id":"a","payload":{"token":s3cret}}')).not.toContain('s3cret');
});

test('a directory, a missing file and an unknown zone', async () => {
  const folder = scratchFolder();
  await expect(importSource(folder)).rejects.toThrow('is a directory');
  await expect(importSource(`${folder}/none.csv`)).rejects.toThrow('no such file');
  expect(await refusalOf('id,delay\n', { timeZone: 'Europe/Berln' })).toContain('--time-zone');
});
