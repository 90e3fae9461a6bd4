import { CronExpressionParser } from 'cron-parser';
import { describe, expect, test } from 'vitest';
import {
  firstOccurrence,
  latestOccurrence,
  nextOccurrence,
  parseRule,
  toRule,
} from '../../../src/core/calendar/rule.js';
import { refusal } from '../refusal.js';

const timeZone = 'America/New_York';
const HOUR = 3_600_000;

/** Up to `limit` due times, in UTC to the minute. */
function occurrences(repeat, anchor, limit, shiftMs = 0) {
  const rule = parseRule(toRule(repeat, { shiftMs }));
  const anchorMs = Date.parse(`${anchor}Z`);
  const times = [];
  for (let at = firstOccurrence(rule, anchorMs); at && times.length < limit; at = nextOccurrence(rule, anchorMs, at)) {
    expect(at.index).toBe(times.length);
    times.push(new Date(at.dueAt).toISOString().replace(':00.000Z', ''));
  }
  return times;
}

describe('Spring forward', () => {
  test.each([{ every: 'week', on: 'sunday', time: '08:00' }, { cron: '0 8 * * 0' }])('%j keeps its hour', (repeat) => {
    expect(occurrences({ ...repeat, timeZone: 'America/Chicago' }, '2027-03-14T05:45', 2)).toEqual([
      '2027-03-14T13:00',
      '2027-03-21T13:00',
    ]);
  });
  test.each([{ every: 'day', time: '02:30' }, { cron: '30 2 * * *' }])('%j moves by the gap, once', (repeat) => {
    for (const anchor of ['2027-03-13T12:00', '2027-03-14T07:15']) {
      expect(occurrences({ ...repeat, timeZone }, anchor, 2)).toEqual(['2027-03-14T07:30', '2027-03-15T06:30']);
    }
  });
});

describe('Fall back', () => {
  test.each([{ every: 'day', time: '01:30' }, { cron: '30 1 * * *' }])('%j fires the first time only', (repeat) => {
    expect(occurrences({ ...repeat, timeZone }, '2027-11-07T04:00', 2)).toEqual([
      '2027-11-07T05:30',
      '2027-11-08T06:30',
    ]);
    expect(occurrences({ ...repeat, timeZone }, '2027-11-07T06:10', 1)).toEqual(['2027-11-08T06:30']);
  });
  test.each([{ every: '15m' }, { cron: '*/15 * * * *' }])('%j runs 100 times', (repeat) => {
    const day = { ...repeat, timeZone, startAt: '2027-11-07T00:00', until: '2027-11-07T23:59' };
    expect(occurrences(day, '2027-11-01T00:00', 200)).toHaveLength(100);
  });
});

describe('Month ends', () => {
  test.each([
    [{ every: 'month' }, '01-31', '02-29 03-31 04-30'],
    [{ every: 'month' }, '01-30', '02-29 03-30 04-30'],
    [{ every: 'month', startAt: '2028-01-31T00:00Z' }, '01-01', '01-31 02-29 03-31 04-30'],
    [{ every: 'month', startAt: '2028-01-30T00:00Z' }, '02-01', '02-29 03-30 04-30'],
    [{ cron: '0 0 L * *' }, '02-01', '02-29 03-31 04-30'],
    [{ every: 'month', on: 31, time: '00:00', offset: '1d' }, '02-01', '02-01 03-01 04-01 05-01'],
    [{ every: 'month', on: 31, time: '00:00', offset: '-2d' }, '01-30', '02-27 03-29 04-28'],
  ])('%j declared on %s', (repeat, declared, days) => {
    const expected = days.split(' ').map((day) => `2028-${day}T00:00`);
    expect(occurrences(repeat, `2028-${declared}T00:00`, expected.length)).toEqual(expected);
  });
  test('a rule for 30 February is refused, and one for the 29th waits for a leap year', () => {
    expect(refusal(() => toRule({ cron: '0 0 30 2 *' }, {}))).toContain('never fires');
    expect(occurrences({ cron: '0 0 29 2 *', timeZone }, '2096-03-01T00:00', 1)).toEqual(['2104-02-29T05:00']);
  });
});

describe('Missed runs', () => {
  const anchorMs = Date.UTC(2027, 0, 1, 0, 0, 1);
  const catchUp = (repeat, downMs) => {
    const rule = parseRule(toRule(repeat, {}));
    const first = firstOccurrence(rule, anchorMs);
    const latest = latestOccurrence(rule, anchorMs, first, first.dueAt + downMs);
    return [latest.index, latest.dueAt - first.dueAt];
  };
  test.each([{ every: '5m' }, { cron: '*/5 * * * *' }])('%j keeps its phase, count and end', (repeat) => {
    expect(catchUp(repeat, 3 * HOUR)).toEqual([36, 3 * HOUR]);
    expect(catchUp(repeat, 3 * HOUR - 1)).toEqual([35, 35 * 300_000]);
    expect(catchUp(repeat, -HOUR)).toEqual([0, 0]);
    expect(catchUp({ ...repeat, count: 3 }, 3 * HOUR)).toEqual([2, 600_000]);
    expect(catchUp({ ...repeat, until: anchorMs + HOUR }, 3 * HOUR)).toEqual([11, 11 * 300_000]);
  });
  test('a long outage takes bounded work', () => {
    expect(catchUp({ every: '1s' }, 1e11)).toEqual([1e8, 1e11]);
    expect(catchUp({ cron: '* * * * * *' }, 1e11)).toEqual([10_000, 10_000_000]);
  });
});

test('a period begins one period on, or keeps the phase of startAt; count starts at the anchor', () => {
  expect(occurrences({ every: '5m', count: 1 }, '2027-01-01T00:01', 9)).toEqual(['2027-01-01T00:06']);
  const since = { every: '5m', startAt: '2020-01-01T00:00Z', count: 2 };
  expect(occurrences(since, '2027-01-01T00:01', 9)).toEqual(['2027-01-01T00:05', '2027-01-01T00:10']);
  expect(occurrences(since, '2027-01-01T00:05', 1)).toEqual(['2027-01-01T00:05']);
  expect(occurrences({ every: '5m', until: '2026-01-01T00:00Z' }, '2027-01-01T00:00', 9)).toEqual([]);
});

test("a calendar rule takes what it lacks from the anchor, on its own zone's clock", () => {
  expect(occurrences({ every: 'week', timeZone }, '2027-03-08T03:00', 1)).toEqual(['2027-03-15T02:00']);
  expect(occurrences({ every: 'day' }, '2027-01-01T09:00', 1, HOUR)).toEqual(['2027-01-02T10:00']);
});

test('a shift moves every occurrence and drops none', () => {
  const daily = { every: 'day', time: '09:00', until: '2027-01-02T09:00Z' };
  expect(occurrences(daily, '2027-01-01T09:30', 9, HOUR)).toEqual(['2027-01-01T10:00', '2027-01-02T10:00']);
});

test("an offset's days keep the wall time, and the rest is elapsed time", () => {
  const monthly = { every: 'month', on: 13, time: '09:00', offset: '1d', timeZone };
  expect(occurrences(monthly, '2027-03-01T00:00', 1)).toEqual(['2027-03-14T13:00']);
  const daily = { every: 'day', time: '03:00', offset: '-10m', timeZone };
  expect(occurrences(daily, '2027-03-14T00:00', 1)).toEqual(['2027-03-14T06:50']);
});

test.each([
  '@weekly',
  '0 9 * * MON-FRI',
  '0 0 13 * 5',
  '0 0 * * 7',
  '0 0 * * 5L',
  '0 0 * * 1#5',
  '0 0 1,L 2,7 *',
  '0 0 */10 * ?',
  '10,50 5 3,22 * * *',
])('in UTC, %s agrees with cron-parser', (cron) => {
  const theirs = CronExpressionParser.parse(cron, { currentDate: '2027-01-01T00:01Z', tz: 'UTC' }).take(12);
  expect(occurrences({ cron }, '2027-01-01T00:01', 12)).toEqual(
    theirs.map((date) => date.toISOString().replace(':00.000Z', '')),
  );
});

test('series that share a rule keep their own anchors', () => {
  const monthly = { every: 'month', time: '09:00' };
  expect(occurrences(monthly, '2027-01-10T10:00', 1, 60_000)).toEqual(['2027-02-10T09:01']);
  expect(occurrences(monthly, '2027-01-20T10:00', 1, 60_000)).toEqual(['2027-02-20T09:01']);
});

describe('A date as until', () => {
  test.each([
    ['UTC', '09:00', '2027-03-19T09:00'],
    [undefined, '23:59', '2027-03-19T23:59'],
    ['Asia/Seoul', '00:00', '2027-03-18T15:00'],
    [timeZone, '23:30', '2027-03-20T03:30'],
  ])('includes its day in %s, and no more', (timeZone, time, last) => {
    const repeat = { every: 'day', time, timeZone, until: '2027-03-19' };
    expect(occurrences(repeat, '2027-03-16T00:00', 9).at(-1)).toBe(last);
  });

  test('includes both passes of a last hour that is repeated', () => {
    const repeat = { cron: '30 * * * *', timeZone: 'America/Santiago', until: '2027-04-03' };
    expect(occurrences(repeat, '2027-04-04T02:00', 9)).toEqual(['2027-04-04T02:30', '2027-04-04T03:30']);
  });
});

describe('Intervals and years', () => {
  test.each([
    [
      { every: 'week', interval: 2, on: 'monday', time: '08:00', timeZone },
      '2027-03-02T12:00',
      '2027-03-08T13:00 2027-03-22T12:00 2027-04-05T12:00',
    ],
    [
      { every: 'week', interval: 2, startAt: '2027-01-04T08:00Z' },
      '2027-03-02T12:00',
      '2027-03-15T08:00 2027-03-29T08:00',
    ],
    [
      { every: 'week', interval: 2, startAt: '2027-03-14T02:30', timeZone },
      '2027-01-01T00:00',
      '2027-03-14T07:30 2027-03-28T06:30',
    ],
    [{ every: 'day', interval: 3, time: '09:00' }, '2027-02-26T08:00', '2027-02-26T09:00 2027-03-01T09:00'],
    [{ every: 'day', interval: 3, time: '09:00' }, '2027-02-27T10:00', '2027-03-02T09:00 2027-03-05T09:00'],
    [{ every: 'month', interval: 3 }, '2027-08-31T14:05', '2027-11-30T14:05 2028-02-29T14:05 2028-05-31T14:05'],
    [{ every: 'month', interval: 3, on: 1, time: '09:00' }, '2027-03-02T00:00', '2027-04-01T09:00 2027-07-01T09:00'],
    [
      { every: 'month', interval: 3, startAt: '2027-01-31T09:00Z', offset: '-2d' },
      '2027-01-01T00:00',
      '2027-04-28T09:00 2027-07-29T09:00',
    ],
    [
      { every: 'year', on: '02-29', time: '09:00' },
      '2027-01-01T00:00',
      '2027-02-28T09:00 2028-02-29T09:00 2029-02-28T09:00',
    ],
    [{ every: 'year' }, '2028-02-29T14:05', '2029-02-28T14:05 2030-02-28T14:05 2031-02-28T14:05 2032-02-29T14:05'],
    [
      { every: 'year', interval: 2, on: '01-15', time: '00:00' },
      '2027-01-16T00:00',
      '2028-01-15T00:00 2030-01-15T00:00',
    ],
    [
      { every: 'year', interval: 10, startAt: '1961-12-31T06:00Z' },
      '2027-01-01T00:00',
      '2031-12-31T06:00 2041-12-31T06:00',
    ],
  ])('%j, declared at %s', (repeat, anchor, times) => {
    expect(occurrences(repeat, anchor, times.split(' ').length).join(' ')).toBe(times);
  });

  test('series that share a rule each count from their own declaration', () => {
    const repeat = { every: 'week', interval: 2, on: 'monday', time: '08:00' };
    expect(occurrences(repeat, '2027-03-02T00:00', 2)).toEqual(['2027-03-08T08:00', '2027-03-22T08:00']);
    expect(occurrences(repeat, '2027-03-09T00:00', 2)).toEqual(['2027-03-15T08:00', '2027-03-29T08:00']);
  });
});
