import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  describeRule,
  firstOccurrence,
  isSameRule,
  parseRule,
  storedForm,
  toRepeat,
  toRule,
} from '../../../src/core/calendar/rule.js';
import { attempt, refusal } from '../refusal.js';

test.each([
  [{ every: 'PT300S' }, '{"every":"5m","timeZone":"UTC","missed":"latest"}', 'every 5m'],
  [
    { missed: 'all', count: 12, offset: '-48h', timeZone: 'asia/seoul', time: '9:00:00', on: 31, every: 'month' },
    '{"every":"month","on":31,"time":"09:00","offset":"-2d","timeZone":"Asia/Seoul","count":12,"missed":"all"}',
    'every month on day 31 at 09:00 (Asia/Seoul), 2d earlier, 12 times',
  ],
  [
    { every: 'week', startAt: '2027-03-14T02:30', timeZone: 'America/New_York' },
    '{"every":"week","on":"sunday","time":"02:30","timeZone":"America/New_York","startAt":"2027-03-14T07:30:00.000Z","missed":"all"}',
    'every week on Sunday at 02:30 (America/New_York), from 2027-03-14T03:30:00-04:00',
  ],
  [
    { time: '08:00', on: 'Monday', interval: 2, every: 'week', missed: 'latest' },
    '{"every":"week","interval":2,"on":"monday","time":"08:00","timeZone":"UTC","missed":"latest"}',
    'every 2 weeks on Monday at 08:00 (UTC), delivering only the latest missed run',
  ],
  [
    { every: 'year', interval: 1, startAt: '2028-02-29T09:00Z' },
    '{"every":"year","on":"02-29","time":"09:00","timeZone":"UTC","startAt":"2028-02-29T09:00:00.000Z","missed":"all"}',
    'every year on 29 February at 09:00 (UTC), from 2028-02-29T09:00:00+00:00',
  ],
  [
    { cron: ' 0  9 * * thu', until: Date.UTC(2030, 0), missed: 'skip' },
    '{"cron":"0 9 * * THU","timeZone":"UTC","until":"2030-01-01T00:00:00.000Z","missed":"skip"}',
    'cron 0 9 * * THU (UTC): at 09:00, only on Thursday, until 2030-01-01T00:00:00+00:00, skipping missed runs',
  ],
])('the stored form and the words of %j', (repeat, json, words) => {
  expect(toRule(repeat, {})).toBe(json);
  expect(toRule(toRepeat(parseRule(json)), {})).toBe(json);
  expect(describeRule(parseRule(json))).toBe(words);
});

test.each([
  [{ every: '5m' }, 'latest'],
  [{ every: '23h' }, 'latest'],
  [{ cron: '0 9,17 * * *' }, 'latest'],
  [{ cron: '@hourly' }, 'latest'],
  [{ every: '5m', count: 6 }, 'all'],
  [{ cron: '@hourly', count: 6 }, 'all'],
  [{ every: '24h' }, 'all'],
  [{ every: 'day' }, 'all'],
  [{ cron: '0 9 * * MON-FRI' }, 'all'],
  [{ every: 'month', count: 6, missed: 'skip' }, 'skip'],
])('%j has missed: %s', (repeat, missed) => expect(parseRule(toRule(repeat)).missed).toBe(missed));

test('a stored rule keeps its meaning, and is the same rule as its unchanged declaration', () => {
  const stored =
    '{"every":"day","time":"09:00","timeZone":"Asia/Seoul","until":"2027-03-18T15:00:00.000Z","missed":"latest"}';
  expect(storedForm(parseRule(stored))).toBe(stored);
  const repeat = { every: 'day', time: '09:00', timeZone: 'Asia/Seoul', until: '2027-03-19' };
  expect(toRule(repeat)).not.toBe(stored);
  expect(isSameRule(stored, toRule(repeat))).toBe(true);
  const changes = [
    { until: '2027-03-18' },
    { until: '2027-03-20' },
    { until: undefined },
    { time: '09:01' },
    { interval: 2 },
  ];
  expect(changes.filter((change) => isSameRule(stored, toRule({ ...repeat, ...change })))).toEqual([]);
  expect(isSameRule(stored, toRule(repeat, { shiftMs: 1 }))).toBe(false);
});

test('rules that differ only in their shift share one parsed schedule', () => {
  const json = toRule({ every: '1h' }, { shiftMs: 5 });
  expect(json).toBe('{"every":"1h","timeZone":"UTC","missed":"latest","shiftMs":5}');
  expect(parseRule(json).shiftMs).toBe(5);
  expect(parseRule(toRule({ every: '1h' }, { shiftMs: 6 })).schedule).toBe(parseRule(json).schedule);
});

test.each([
  ['5m', 'not an object'],
  [{}, 'neither'],
  [{ every: '5m', cron: '* * * * *' }, 'both'],
  [{ evrey: '5m' }, 'Did you mean repeat.every?'],
  [{ every: 'daily' }, 'Write day, week, month'],
  [{ every: '0s' }, 'too short'],
  [{ every: 5 }, 'no unit'],
  [{ every: '1d', time: '09:00' }, 'fixed period'],
  [{ every: 'day', on: 1 }, 'every day'],
  [{ every: 'week', on: 1 }, 'monday'],
  [{ every: 'month', on: 32 }, '1 to 31'],
  [{ every: 'year', on: 15 }, 'such as 03-15'],
  [{ every: 'year', on: '15-03' }, 'such as 03-15'],
  [{ every: 'year', on: '02-30' }, 'such as 03-15'],
  [{ every: 'year', on: '03-00' }, 'such as 03-15'],
  [{ every: 'week', interval: 0 }, '1 to 1000'],
  [{ every: '1h', interval: 2 }, 'fixed period'],
  [{ cron: '@daily', interval: 2 }, 'does not go with cron'],
  [{ every: 'day', until: '2027-02-30' }, 'not a date'],
  [{ every: 'day', time: '24:00' }, 'time of day'],
  [{ every: 'day', offset: '400d' }, 'too large'],
  [{ every: 'day', count: 0 }, 'whole number'],
  [{ every: 'day', missed: 'none' }, 'skip, latest, all'],
  [{ every: 'day', timeZone: 'Europe/Pariss' }, 'Europe/Paris.'],
  [{ every: 'day', startAt: '2027-01-01' }, 'no offset'],
  [{ every: 'month', on: 20, startAt: '2027-01-01T00:00Z', until: '2027-01-19T00:00Z' }, 'never fires'],
  [{ cron: '' }, 'number of fields'],
  [{ cron: '0 9 * *' }, 'number of fields'],
  [{ cron: '61 * * * *' }, 'not valid'],
  [{ cron: '@reboot' }, 'not valid'],
  [{ cron: 'H * * * *' }, 'spread'],
  [{ cron: '0 0 31 4,6 *' }, 'never fires'],
])('%j is refused', (repeat, words) => expect(refusal(() => toRule(repeat, {}))).toContain(words));

test.each([
  '',
  'null',
  '[]',
  '{"every":"5m","shiftMs":-1}',
  '{"every":"5m","shiftMs":99999999999999999}',
  '{"every":"5m","x":1}',
])('the stored rule %j is refused', (json) => expect(refusal(() => parseRule(json))).toMatch(/^repeat/));

test('any rule, cron expression or damaged JSON gives a rule that reads back and fires, or a problem', () => {
  const atom = fc.oneof(
    { weight: 4, arbitrary: fc.constantFrom('*', '?', '1', '2', '*/7', '1-5', '3,4') },
    fc.constantFrom('L', '5L', '1#5', '31', '0', 'FEB', '*/0', '1.5', '5-1', 'L-2', '1W', '9L', 'LL', '1,L'),
  );
  const cron = fc.array(atom, { minLength: 5, maxLength: 6 }).map((atoms) => JSON.stringify({ cron: atoms.join(' ') }));
  const field = fc.constantFrom('every', 'interval', 'on', 'time', 'offset', 'startAt', 'count', 'missed', 'shiftMs');
  const odd = fc.tuple(field, fc.jsonValue()).map(([name, value]) => JSON.stringify({ every: 'month', [name]: value }));
  const whole = '{"every":"month","on":31,"time":"09:00","offset":"-2d","shiftMs":50}';
  const damaged = fc
    .tuple(fc.nat(whole.length), fc.nat(12))
    .map(([at, cut]) => whole.slice(0, at) + whole.slice(at + cut));
  const now = Date.UTC(2027, 0);
  let accepted = 0;
  for (const json of fc.sample(fc.oneof(cron, odd, damaged), { seed: 8, numRuns: 1500 })) {
    const { value: rule } = attempt(() => parseRule(json));
    if (!rule) continue;
    accepted++;
    const again = parseRule(storedForm(rule));
    expect(firstOccurrence(rule, now).dueAt).toBeGreaterThanOrEqual(now);
    expect(firstOccurrence(again, now)).toEqual(firstOccurrence(rule, now));
  }
  expect(accepted).toBeGreaterThan(100);
});
