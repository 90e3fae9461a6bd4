import fc from 'fast-check';
import { expect, test } from 'vitest';
import { firstOccurrence, nextOccurrence, parseRule, toRepeat, toRule } from '../../../src/core/calendar/rule.js';
import { occurrenceAfter, ruleFrom } from '../../../src/core/flow/series.js';

const DAY = 86_400_000;
const START = Date.UTC(2027, 0, 1);

function dueAts(rule, anchorMs, most) {
  const all = [];
  let next = firstOccurrence(rule, anchorMs);
  for (; next && all.length < most; next = nextOccurrence(rule, anchorMs, next)) all.push(next.dueAt);
  return all;
}

const repeats = fc
  .tuple(
    fc.constantFrom(
      { every: '36h' },
      { every: 'day' },
      { every: 'week', interval: 2, on: 'monday', time: '08:00' },
      { every: 'month' },
      { every: 'month', interval: 3, offset: '1d' },
      { every: 'month', on: 31, time: '09:00' },
      { cron: '0 9 * * MON' },
    ),
    fc.constantFrom({}, { count: 12 }),
    fc.constantFrom('UTC', 'America/New_York'),
  )
  .map(([rhythm, count, timeZone]) => ({ ...rhythm, ...count, timeZone }));

test('a series that is exported part way goes on in its rhythm, with the occurrences that it has left', () => {
  const anchors = fc.integer({ min: START, max: START + 400 * DAY });
  const property = fc.property(repeats, anchors, fc.nat(11), (repeat, anchorMs, done) => {
    const rule = parseRule(toRule(repeat));
    const all = dueAts(rule, anchorMs, 20);
    const nowMs = (all[done - 1] ?? anchorMs) + 1000;
    const next = occurrenceAfter(rule, anchorMs, nowMs);
    expect(next.dueAt).toBe(all[done]);
    const imported = parseRule(toRule(toRepeat(ruleFrom(rule, anchorMs, next.dueAt))));
    expect(dueAts(imported, nowMs, 20 - done)).toEqual(all.slice(done));
  });
  fc.assert(property, { seed: 4, numRuns: 300 });
});
