import { CronExpressionParser } from 'cron-parser';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeRule, firstOccurrence, nextOccurrence, parseRule, toRule } from '../../../src/core/calendar/rule.js';
import { canonicalRule } from '../../../src/wire/admission.js';
import { refusal } from '../refusal.js';

const stored = (cron) => `{"cron":"${cron}","timeZone":"UTC","missed":"latest"}`;

/** The first occurrences from Friday, 1 January 2027. */
function firing(json, count) {
  const [rule, anchorMs] = [parseRule(json), Date.UTC(2027, 0, 1)];
  const cursors = [firstOccurrence(rule, anchorMs)];
  while (cursors.length < count) cursors.push(nextOccurrence(rule, anchorMs, cursors.at(-1)));
  return cursors.map(({ dueAt }) => new Date(dueAt).toISOString().slice(5, 16)).join(' ');
}

test.each([
  ['0 12 * * ? *', /AWS.* Write "0 12 \* \* \*"\.$/],
  ['cron(0 12 * * ? *)', /AWS.* Write "0 12 \* \* \*"\.$/],
  ['0 18 ? * MON-FRI *', /AWS.* Write "0 18 \* \* MON-FRI"/],
  ['0 18 ? * 2-6 *', /AWS.* Write "0 18 \* \* MON-FRI"/],
  ['0 9 ? * 3#2 *', /AWS.* Write "0 9 \* \* TUE#2"/],
  ['0 9 ? * 2/2 *', /AWS.* Write "0 9 \* \* MON-SAT\/2"/],
  ['15 10 ? * 6L 2027-2029', /AWS.* Write "15 10 \* \* FRIL", and give the years with startAt and until/],
  ['0 15 10 ? * 1,7 *', /Quartz.* Write "0 15 10 \* \* SUN,SAT"/],
  ['0 15 10 ? * 6L', /Name the day. Write "0 15 10 \? \* FRIL" if Sunday is 1.* "0 15 10 \? \* SATL" if Sunday is 0/],
  ['0 0 9 ? * 2-6', /Write "0 0 9 \? \* MON-FRI" if Sunday is 1.* "0 0 9 \? \* TUE-SAT"/],
  ['0 9 ? * 3#2', /Write "0 9 \? \* TUE#2"/],
  ['0 0 9 ? * 0', /Write "0 0 9 \? \* SUN" if Sunday is 0/],
  ['0 0 9 1-7 * MON', /matches either. Write "0 0 9 \* \* MON#1"/],
  ['rate(5 minutes)', /fixed period.*every/],
  ['@every 90s', /fixed period.*every/],
  ['CRON_TZ=Asia/Tokyo 0 9 * * *', /timeZone/],
  ['*/90 * * * *', /step of 90 minutes.*every: '90m'/],
  ['0 */36 * * *', /step of 36 hours.*every: '36h'/],
  ['0/61 * * * * *', /step of 61 seconds.*every: '61s'/],
  ['0 0 */45 * *', /step of 45 days.*every: '45d'/],
  ['0 0 * * */14', /every: '14d'/],
  ['0 0 1 */18 *', /step of 18 months.*interval: 18/],
  ['0 9 15W * *', /uses 15W, for the nearest weekday/],
  ['0 0 9 LW * ?', /uses LW, for the nearest weekday/],
  ['0 0 9 L-3 * ?', /uses L-3.* Write L as the day, with offset: '-3d'/],
])('%s is refused, with the way to write it', (cron, words) => {
  const message = refusal(() => toRule({ cron }));
  expect(message).toMatch(words);
  const [, spelling] = /Write "(.*?)"/.exec(message) ?? [];
  if (spelling) expect(toRule({ cron: spelling, missed: 'latest' })).toBe(stored(spelling));
});

test.each([
  ['0 12 * * ? *', '01-01T00:12 01-01T01:12'],
  ['0 15 10 ? * 6L', '01-30T10:15 02-27T10:15'],
  ['*/90 * * * *', '01-01T00:00 01-01T01:00'],
  ['0 */36 * * *', '01-01T00:00 01-02T00:00'],
])('a stored %s fires on, and an older producer can still declare it', (cron, occurrences) => {
  expect(firing(stored(cron), 2)).toBe(occurrences);
  expect(canonicalRule(stored(cron))).toBe(stored(cron));
});

test.each([
  ['0 12 * * SAT-SUN', '0 12 * * SUN,SAT', '01-02T12:00 01-03T12:00 01-09T12:00'],
  ['0 12 * * fri-mon', '0 12 * * SUN,MON,FRI,SAT', '01-01T12:00 01-02T12:00 01-03T12:00 01-04T12:00 01-08T12:00'],
  ['0 12 * * 0,7', '0 12 * * SUN', '01-03T12:00 01-10T12:00'],
  ['0,*/15 * * * *', '0,15,30,45 * * * *', '01-01T00:00 01-01T00:15 01-01T00:30'],
  ['0 22-2/2 * * *', '0 0,2,22 * * *', '01-01T00:00 01-01T02:00 01-01T22:00'],
  ['0 0 1,L,1 NOV-JAN *', '0 0 1,L JAN,NOV,DEC *', '01-01T00:00 01-31T00:00 11-01T00:00'],
  ['@midnight', '@daily', '01-01T00:00 01-02T00:00'],
  ['*/60 * * * *', '*/60 * * * *', '01-01T00:00 01-01T01:00'],
  ['0 */24 * * *', '0 */24 * * *', '01-01T00:00 01-02T00:00'],
  ['0 15 10 ? * FRIL', '0 15 10 ? * FRIL', '01-29T10:15 02-26T10:15'],
  ['0 0 12 * * ?', '0 0 12 * * ?', '01-01T12:00 01-02T12:00'],
])('%s is stored as %s', (cron, text, occurrences) => {
  expect(toRule({ cron, missed: 'latest' })).toBe(stored(text));
  expect(firing(stored(text), occurrences.split(' ').length)).toBe(occurrences);
});

test('an expression that cron-parser takes keeps its text, so that declaring it again changes nothing', () => {
  const items = ['*', '0', '1', '7', '5-7', '0-7', '1-5', '6-7', '*/2', '*/7', '1/3', '5L', 'SUN', 'SAT', 'MON-FRI'];
  const field = fc.array(fc.constantFrom(...items), { minLength: 1, maxLength: 3 }).map((list) => list.join(','));
  let taken = 0;
  for (const [word, at] of fc.sample(fc.tuple(field, fc.constantFrom(0, 2, 3, 4, 4)), { seed: 3, numRuns: 1500 })) {
    const cron = ['0', '0', '*', '*', '*'].with(at, word).join(' ');
    try {
      CronExpressionParser.parse(cron);
    } catch {
      continue;
    }
    taken++;
    expect(toRule({ cron, missed: 'latest' })).toBe(stored(cron));
  }
  expect(taken).toBeGreaterThan(300);
});

test.each([
  ['0 15 10 ? * 6L', 'at 10:15, on the last Saturday of the month (Sunday is 0 here, and 1 in Quartz)'],
  ['0 15 10 ? * FRI#3', 'at 10:15, on the third Friday of the month'],
  ['30 9 * * 1-5', 'at 09:30, Monday through Friday'],
  ['0 9 * * 7L', 'at 09:00, on the last Sunday of the month'],
  ['0 12 * * * *', 'at 12 minutes past the hour'],
  ['*/15 * * * *', 'every 15 minutes'],
  ['*/45 * * * *', 'at 0 and 45 minutes past the hour'],
  ['*/60 * * * *', 'every hour'],
  ['0 */5 * * *', 'at 00:00, 05:00, 10:00, 15:00 and 20:00'],
  ['*/15 9,11-13 * * *', 'every 15 minutes, at 09:00 through 09:59 and 11:00 through 13:59'],
  ['0 0 */30 * *', 'at 00:00, on day 1 and 31 of the month'],
  ['0 0 13 * FRI', 'at 00:00, on day 13 of the month, and also at 00:00, only on Friday'],
  ['0 0 L 2 *', 'at 00:00, on the last day of the month, only in February'],
  ['@weekly', 'at 00:00, only on Sunday'],
])('%s is said as "%s"', (cron, words) => {
  expect(describeRule(parseRule(JSON.stringify({ cron })))).toBe(`cron ${cron} (UTC): ${words}`);
});
