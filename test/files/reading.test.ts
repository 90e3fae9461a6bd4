import { expect, test } from 'vitest';
import { importSummary } from '../../src/cli/output/import-summary.js';
import { importText } from './support.js';

const BERLIN = { timeZone: 'Europe/Berlin' };

test('a dry run shows the columns, the kinds and sample rows', async () => {
  const content = `ID;Kind;Due At;repeat;tz\na;visit;2027-03-15 09:00;;Asia/Tokyo\nb;;;{"cron":"0 9 * * 1"};\n`;
  const flags = { dryRun: true, column: ['tz=data'], ...BERLIN };
  expect(importSummary(await importText(content, flags), flags).slice(2)).toEqual([
    'Read as CSV in utf-8. Times that name no zone are in Europe/Berlin.',
    'Columns: ID (id), Kind (kind), Due At (dueAt), repeat, tz (in payload).',
    'Kinds: visit (1), default (1).',
    '',
    expect.stringMatching(/^LINE +ID +KIND +DUE +PAYLOAD$/),
    expect.stringMatching(/^ +2 +a +visit +2027-03-15T08:00:00.000Z +{"tz":"Asia\/Tokyo"}$/),
    expect.stringMatching(
      /^ +3 +b +default +cron 0 9 \* \* 1 \(Europe\/Berlin\): at 09:00, only on Monday +{"tz":""}$/,
    ),
  ]);
});

test('a real import says how it read the file, and keeps payloads out of its output', async () => {
  const result = await importText('{"id":"a","delay":"1h","secret":"s3cret"}');
  expect(importSummary(result, {}).slice(1, 3)).toEqual([
    'Read as JSON lines in utf-8.',
    'Columns: id, delay, secret (in payload).',
  ]);
  expect(JSON.stringify({ ...result, commands: [] })).not.toContain('s3cret');
});

test('kinds and keys without end are summed up in bounded space', async () => {
  const rows = Array.from({ length: 300 }, (_, n) => `{"id":"${n}","kind":"k${n}","delay":"1h","key${n}":1}`);
  const result = await importText(rows.join('\n'));
  expect([result.kinds.length, result.columns.length]).toEqual([20, 53]);
  expect(importSummary(result, {}).at(-1)).toMatch(/k19 \(1\), and 280 reminders of others\.$/);
});

test.each([
  ['id,delay,to,name\na,1h,x,Zoë Z\n', '86aae83a2d2337037d88d622e5f7a25e'],
  ['{"id":"a","z":{"b": [1, 2]},"delay":"1h","a":"x y"}\n', '1c67e799e26857dbe574c7791adfd4b0'],
  ['id,order_key,delay,n\na,k,1h,1\n', '2693e43b45a0af1fb6a3bf3e8a8132f3'],
  ['id,order_key,delay,payload\na,k,1h,1\n', 'f2964257425f3ba13cb60d49c9498df4'],
  ['{"id":"a","orderKey":"k","delay":"1h"}\n', '8666e8e848d313bf92c336b4240c00e8'],
])('%j has the key under which releases 0.1 and 0.2 stored it', async (content, key) => {
  expect((await importText(content)).commands[0].resendKey.toString('hex')).toBe(key);
});

test('an order key is no part of the payload', async () => {
  for (const content of ['id,order_key,delay,n\na,k,1h,1\n', '{"id":"a","orderKey":"k","delay":"1h","n":"1"}']) {
    expect(`${(await importText(content)).commands[0].payload}`).toBe('{"n":"1"}');
  }
});

test('the order of columns or keys changes the payload as written, and no command id', async () => {
  const [one, other, json, edited] = await Promise.all(
    [
      'id,delay,to,name\na,1h,x,y\n',
      'name,delay,to,id\ny,1h,x,a\n',
      '{"name":"y","id":"a","to":"x","delay":"1h"}',
      'id,delay,name,to\na,1h,x,y\n',
    ].map(async (content) => (await importText(content)).commands[0]),
  );
  expect([`${one.payload}`, `${other.payload}`]).toEqual(['{"to":"x","name":"y"}', '{"name":"y","to":"x"}']);
  expect([other.commandId, json.commandId]).toEqual([one.commandId, one.commandId]);
  expect(edited.commandId).not.toEqual(one.commandId);
});
