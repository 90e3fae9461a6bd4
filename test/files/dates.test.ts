import { expect, test } from 'vitest';
import { importText, refusalOf } from './support.js';

const file = (dueAt) => `id,dueAt\na,"${dueAt}"\n`;
const UTC = { timeZone: 'UTC' };

test.each([
  ['2027-03-15 09:00:00+09', {}, '2027-03-15T00:00:00Z'],
  ['2027-03-15 09:00:00.123001 -0330', {}, '2027-03-15T12:30:00.124Z'],
  ['2027-03-15 09:00:00 UTC', { timeZone: 'Asia/Seoul' }, '2027-03-15T09:00:00Z'],
  ['2027-03-15T09:00+09:00[Asia/Seoul]', {}, '2027-03-15T00:00:00Z'],
  ['2027-03-15 09:00 Asia/Seoul', {}, '2027-03-15T00:00:00Z'],
  ['2028-02-29T23:59:58.019-03:30', {}, '2028-03-01T03:29:58.019Z'],
  ['20270315T090000Z', {}, '2027-03-15T09:00:00Z'],
  ['Mon, 15 Mar 2027 09:00:00 GMT', {}, '2027-03-15T09:00:00Z'],
  ['Mon Mar 15 2027 09:00:00 GMT+0100 (Central European Standard Time)', {}, '2027-03-15T08:00:00Z'],
  ['1805101200000', {}, '2027-03-15T09:00:00Z'],
  ['1970-01-02T00:00:00Z', { overdue: 'deliver' }, '1970-01-02T00:00:00Z'],
  ['2027/07/01 09:00', { timeZone: 'Europe/Berlin' }, '2027-07-01T07:00:00Z'],
  ['2027-03-28 02:30', { timeZone: 'Europe/Berlin' }, '2027-03-28T01:30:00Z'],
  ['2027-10-31 02:30', { timeZone: 'Europe/Berlin' }, '2027-10-31T00:30:00Z'],
  ['2027-03-15', { timeZone: 'Asia/Seoul' }, '2027-03-14T15:00:00Z'],
  ['03/04/2027 9:00', { ...UTC, dateOrder: 'dmy' }, '2027-04-03T09:00:00Z'],
  ['3/4/27 12:05 AM', { ...UTC, dateOrder: 'mdy' }, '2027-03-04T00:05:00Z'],
  ['27-03-04 12:05 pm', { ...UTC, dateOrder: 'ymd' }, '2027-03-04T12:05:00Z'],
  ['15.03.2027 09:00', UTC, '2027-03-15T09:00:00Z'],
  ['3/15/2027, 9:00:00\u202fPM', UTC, '2027-03-15T21:00:00Z'],
  ['March 4th, 2027 at 9pm', UTC, '2027-03-04T21:00:00Z'],
  ['15-Mar-27', UTC, '2027-03-15T00:00:00Z'],
  ['27-MAR-15 9:30', { ...UTC, dateOrder: 'ymd' }, '2027-03-15T09:30:00Z'],
  ['04-Mar-2027 09:00', UTC, '2027-03-04T09:00:00Z'],
])('%s with %o', async (dueAt, options, expected) => {
  expect((await importText(file(dueAt), options)).commands[0].dueAt).toBe(Date.parse(expected));
});

test.each([
  ['2027-03-15 09:00', {}, '--time-zone'],
  ['03/04/2027 09:00', UTC, '--date-order'],
  ['15/03/27 09:00', UTC, '--date-order'],
  ['15/03/2027 09:00', { ...UTC, dateOrder: 'mdy' }, 'not a day on the calendar'],
  ['2027-02-29 09:00Z', {}, 'not a day on the calendar'],
  ['2027-04-31T09:00:00Z', {}, 'not a day on the calendar'],
  ['2027-04-00T09:00:00Z', {}, 'not a day on the calendar'],
  ['2027-03-15 13:00 PM', UTC, 'not a time of day'],
  ['2027-03-15 09:00 CST', UTC, 'does not end in an offset'],
  ['2027-03-15 09:00+25', UTC, 'impossible offset'],
  ['46461.375', UTC, 'serial number'],
  ['1805101200', UTC, 'epoch seconds'],
  ['2227-03-15 09:00Z', {}, '100 years'],
  ['15 Mar 09:00', UTC, 'not a date'],
  ['tomorrow', UTC, 'not a date'],
])('%s with %o is refused', async (dueAt, options, cause) => {
  expect(await refusalOf(file(dueAt), options)).toMatch(new RegExp(`line 2: .*${cause}`));
});

test("a row's own zone comes before the option", async () => {
  const { commands } = await importText(
    'id,dueAt,time zone\na,2027-03-15 09:00,Asia/Seoul\nb,2027-03-15 09:00,\n',
    UTC,
  );
  expect(commands.map(({ dueAt }) => dueAt)).toEqual([Date.UTC(2027, 2, 15, 0), Date.UTC(2027, 2, 15, 9)]);
});
