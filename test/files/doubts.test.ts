import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { describeRule, parseRule } from '../../src/core/calendar/rule.js';
import { importSource, importText, manyRows, refusalOf } from './support.js';

const BERLIN = { timeZone: 'Europe/Berlin' };

/** The last row, as it would be sent. */
async function lastOf(content, options) {
  const { dueAt, delayMs, repeat, payload } = (await importText(content, { ...BERLIN, ...options })).commands.at(-1);
  const due = repeat ? describeRule(parseRule(repeat)) : dueAt ? new Date(dueAt).toISOString().slice(0, 16) : delayMs;
  return payload ? `${due} ${payload}` : due;
}

test.each([
  [
    Buffer.from('id,delay,name\na,1s,\xc5\xe2\xe0\n', 'latin1'),
    /^line 2: .*--encoding/,
    [{ encoding: 'windows-1251' }, '1000 {"name":"Ева"}'],
  ],
  [
    'id,dueAt,tz\na,2027-03-15 09:00,Asia/Tokyo\n',
    /"tz" looks like a time zone. Give --column tz=timeZone .* --column tz=data/,
    [{ column: ['tz=timeZone'] }, '2027-03-15T00:00'],
    [{ column: ['TZ=data'] }, '2027-03-15T08:00 {"tz":"Asia/Tokyo"}'],
    [{ column: ['tz=ignore'] }, '2027-03-15T08:00'],
  ],
  [
    `id,dueAt,office\n${manyRows(200, '2027-03-15 09:00,')}b,2027-03-15 09:00,Asia/Tokyo\n`,
    /^line 202: .*--column office=timeZone/,
    [{ column: ['office=time_zone'] }, '2027-03-15T00:00'],
  ],
  [
    "id,dueAt,payload,User's Time Zone\na,2027-03-15 9:00 PM,1,+9\n",
    /--column 'User'\\''s Time Zone=ignore' to leave it out/,
    [{ column: ["User's Time Zone=ignore"] }, '2027-03-15T20:00 1'],
  ],
  [
    '{"id":"a","dueAt":"2027-03-15 09:00","where":"Asia/Tokyo"}',
    /--column where=timeZone/,
    [{ column: ['where=timeZone'] }, '2027-03-15T00:00'],
  ],
  [
    'id,dueAt,time\na,2027-03-15,9:30\n',
    /--column time=dueTime/,
    [{ column: ['time=dueTime'] }, '2027-03-15T08:30'],
    [{ column: ['time=data'] }, '2027-03-14T23:00 {"time":"9:30"}'],
  ],
  [
    'id,dueAt,start\na,2027-03-15 00:00:00,3pm\n',
    /--column start=dueTime/,
    [{ column: ['start=dueTime'] }, '2027-03-15T14:00'],
  ],
  [
    'id,dueAt\na,2027-03-15 09:00\nb,2019-03-15 09:00\n',
    /^line 3: dueAt 2019-03-15.*--overdue deliver.*--overdue skip/,
    [{ overdue: 'deliver' }, '2019-03-15T08:00'],
    [{ overdue: 'skip' }, '2027-03-15T08:00'],
  ],
  [
    'id,due_at,frequency\na,2027-03-15 09:00,Daily\n',
    /--column frequency=repeat/,
    [{ column: ['frequency=repeat'] }, 'every day at 09:00 (Europe/Berlin), from 2027-03-15T09:00:00+01:00'],
  ],
  ['id,delay,schedule\na,1s,0 9 * * 1\n', /--column schedule=repeat/],
  ['id,delay,ttl\na,1s,1h\n', /--column ttl=expiresAfter/],
  [
    'id\tdelay\tpayload\na\t1s\t{"text": "Bring:\\\\nthe form"}\n',
    /^line 2: .*--escapes backslash.*--escapes none/,
    [{ escapes: 'backslash' }, '1000 {"text": "Bring:\\nthe form"}'],
    [{ escapes: 'none' }, '1000 {"text": "Bring:\\\\nthe form"}'],
  ],
  [
    'id\tdelay\tname\tnote\na\t1s\t\\N\t"Bring":\\nthe\\tform\\\\N\n',
    /--escapes backslash/,
    [{ escapes: 'backslash' }, '1000 {"name":null,"note":"\\"Bring\\":\\nthe\\tform\\\\N"}'],
  ],
  [
    '"id","delay","payload"\n"a","1s","{\\"text\\": \\"a, b\\"}"\n',
    /--escapes backslash/,
    [{ escapes: 'backslash' }, '1000 {"text": "a, b"}'],
  ],
  ['id,delay,size\na,1s,"5\\""\n', /--escapes backslash/, [{ escapes: 'backslash' }, '1000 {"size":"5\\""}']],
  ['id,delay,note\na,1s,"x\\\ny"\n', /--escapes backslash/, [{ escapes: 'backslash' }, '1000 {"note":"x\\ny"}']],
  ['id,delay,name\na,1s,"\\N"\n', /--escapes backslash/, [{ escapes: 'backslash' }, '1000 {"name":null}']],
  [
    '"Subject","Start Date","Start Time","Description"\n"Boiler check","03/15/2027","9:30 AM","Side door"\n',
    /no id column and no dueAt.*"Subject", "Start Date".*--column 'NAME=id' --column 'NAME=dueAt'/,
    [
      { column: ['Subject=id', 'Start Date=dueAt', 'Start Time=dueTime'] },
      '2027-03-15T08:30 {"Description":"Side door"}',
    ],
  ],
])('a doubt refuses the file in one line, and its flag answers it: %#', async (content, message, ...answers) => {
  const refusal = await refusalOf(content, { ...BERLIN, skipInvalid: '/dev/null' });
  expect(refusal).toMatch(message);
  expect(refusal).not.toContain('\n');
  for (const [options, row] of answers) expect(await lastOf(content, options)).toBe(row);
});

test.each([
  'id,dueAt,timeZone,tz,start\na,2027-03-15 09:00,UTC,Asia/Tokyo,9:30\n',
  'id,dueAt,tz\na,2027-03-15T09:00:00+09:00,Asia/Tokyo\n',
  'id,delay,tz,time\na,1h,Asia/Tokyo,9:30\n',
  'id,delay,plan,period,frequency\na,1h,monthly,2027-Q1,once\n',
  'id,delay,path\na,1h,C:\\new\\table\n',
  'id\tdelay\tkind\na\t1h\t\\N\n',
  'id,dueAt\na,2026-12-31 09:00\n',
  'id,dueAt,expiresAfter\na,2019-03-15 09:00,1h\n',
])('%j raises no doubt', async (content) => {
  expect(await importText(content, BERLIN)).toMatchObject({ reminders: 1 });
});

test.each([
  ['1 day', 86_400_000],
  ['02:00:00', 7_200_000],
  ['3 days 100:00:01.5', 3 * 86_400_000 + 360_001_500],
  ['"1 day, 2:00:00"', 26 * 3_600_000],
  ['@ 2 hours 30 mins', 9_000_000],
  ['1\u00a0day', 86_400_000],
  ['1h 30m', 5_400_000],
])('the delay %s', async (cell, ms) => expect(await lastOf(`id,delay\na,${cell}\n`)).toBe(ms));

test.each([
  ['id,delay\na,1 mon 2 days\n', {}, 'counts months or years'],
  ['id,delay\na,02:00\n', {}, 'is not a duration'],
  ['id,delay\na,1 day -02:00:00\n', {}, 'is not a duration'],
  ['id,dueAt,dueTime\na,2027-03-15 09:00Z,10:00\n', {}, 'a date alone'],
  ['id,dueAt,repeat\na,2027-03-15 09:00+01,monthly\n', {}, '--time-zone'],
  ['id,dueAt,repeat\na,2027-03-15 09:00,biweekly\n', BERLIN, 'fortnightly'],
  ['id,delay,keepFirst\na,1h,perhaps\n', {}, 'true or false'],
  ['id,delay,tz\na,1h,UTC\n', { column: ['zt=timeZone'] }, '--column names "zt", but the file has only'],
  ['id,delay\n', { column: ['tz'] }, 'is not NAME=USE'],
  ['id,delay\n', { escapes: 'yes' }, 'backslash, none'],
  ['id,delay\n', { overdue: 'yes' }, 'deliver, skip'],
])('%j with %j is refused', async (content, options, words) => {
  expect(await refusalOf(content, options)).toContain(words);
});

test('where escaped text is cut makes no difference', async () => {
  const head = Buffer.from(`id\tdelay\tnote\r\n${manyRows(7000, '1h,x').replaceAll(',', '\t')}`);
  const tail = [...Buffer.from('a\t1h\tx\\\\\r\nb\t1h\t\\\ty\\\nz\r\n')].map((byte) => Buffer.of(byte));
  const { commands } = await importSource(Readable.from([head, ...tail]), { escapes: 'backslash' });
  expect(commands.slice(7000).map(({ payload }) => JSON.parse(payload).note)).toEqual(['x\\', '\ty\nz']);
});
