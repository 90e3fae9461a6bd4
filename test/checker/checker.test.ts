import { describe, expect, test } from 'vitest';
import { check, explain } from '../faults/checker/index.mjs';
import { levelOf } from '../faults/checker/levels.mjs';
import { recoveries } from '../faults/checker/recovery.mjs';
import { SORT_NAMES } from '../faults/checker/sorts.mjs';
import { UNRULY } from '../faults/checker/unruly.mjs';

const acked = (sentMs) => ({ sentMs, ackedMs: sentMs + 10, status: 'acked' });
const unknown = { status: 'unknown', ackedMs: undefined };
const aborted = { status: 'aborted', ackedMs: undefined };
const put = (more = {}) => ({ op: 'schedule', ids: ['a'], version: 1, dueMs: 9000, ...acked(100), ...more });
const cancel = (sentMs, more = {}) => ({ op: 'cancel', ids: ['a'], ...acked(sentMs), ...more });
const replace = (sentMs, more = {}) => put({ op: 'replace', version: 2, dueMs: 12_000, ...acked(sentMs), ...more });
const effect = (more = {}) => ({ group: 'g', id: 'a', version: 1, dueMs: 9000, atMs: 20_000, ...more });
const second = effect({ version: 2, dueMs: 12_000 });
const series = put({ dueMs: undefined, series: { startMs: 1000, everyMs: 2000, count: 3 } });
const at = (...dues) => dues.map((dueMs) => effect({ dueMs }));
const delayed = put({ dueMs: undefined, delayMs: 5000 });
const outside = put({ kind: 'outside' });
const call = (key, more = {}) => effect({ key, ...more });
const ended = (outcome, more = {}) => ({ ledger: [effect({ outcome, ...more })] });
const letter = { group: 'g', id: 'a', kind: 'doomed', reason: 'failed', error: 'doomed' };
const garbage = { value: 'x', status: 'acked', readers: 1 };
const swept = put({ kind: 'swept' });
const sweep = (fromMs, toMs, kind = 'swept') => cancel(500, { ids: undefined, sweep: { kind, fromMs, toMs } });
const targeted = put({ target: 'topic' });
const sent = (...forwarded) => ({ ...ended('delivered', { group: 'ripen-targets' }), forwarded });
const replayed = put({ kind: 'replayed' });
const replay = (more = {}) => ({
  replays: [{ group: 'g', fromMs: 9000, toMs: 20_000, rerun: false, status: 'acked', finished: true, ...more }],
});
const rerun = (more = {}) => replay({ rerun: true, kind: 'replayed', ...more });
const again = effect({ atMs: 25_000, isRerun: true });
const half = (more = {}) => effect({ attempt: 2, xact: '7', ...more });
const rest = (...parts) => ({ parts: parts.map((more) => half({ part: 'second', ...more })) });
const keyed = (more = {}) => [put({ orderKey: 'k', ...more }), put({ ids: ['b'], orderKey: 'k', dueMs: 9020 })];
const next = (atMs) => effect({ id: 'b', dueMs: 9020, atMs });
const unruly = (kind) => [put({ kind })];
const move = (more = {}) => ({ op: 'reschedule', ids: ['a'], dueMs: 5000, moved: true, ...acked(300), ...more });
const unsureMove = move({ ...unknown, moved: undefined });
const erase = (sentMs, more = {}) => cancel(sentMs, { op: 'erase', ...more });
const rival = (more = {}) => put({ version: 2, ...acked(200), ...more });
const conflict = { dead: [{ group: 'g', id: 'a', reason: 'id-conflict' }] };
const unattempted = cancel(9500, { isBeforeAttempts: true });
const inAudit = { group: 'audit' };
/** The group `g` has cancelled it, and the observer has the rest. */
const observed = (more = {}) => ({ observers: ['audit'], ...ended('cancelled'), calls: [call('k', inAudit)], ...more });
const chain = put({ kind: 'chain' });
const links = (...versions) => versions.map((version) => effect({ version, dueMs: 8000 + 1000 * version }));
const revision = { ...series, version: 2, revises: true, ...acked(2500) };
const carrying = (...versions) =>
  versions.map((version, n) => effect({ version, dueMs: 1000 + 2000 * n, atMs: 1000 + 2000 * n }));
const counting = put({ ids: ['counting:0', 'counting:1'], kind: 'counting', version: 2 });
const counted = (...notes) => notes.map((note, n) => effect({ id: `counting:${n}`, version: 2, note }));
const late = put({ kind: 'late' });
const pulled = put({ kind: 'pulled' });
const received = (atMs) => call('k', { group: 'workers', askedMs: atMs - 100, atMs });
const snoozed = (outcome, ...times) => ({
  ...ended(outcome, { group: 'workers' }),
  calls: times.map(received),
  snoozes: [{ group: 'workers', id: 'a', ackedMs: 9200, untilMs: 12_000 }],
});
/** Two reports, a second apart. What is due at 9000 has waited 6 s at the first. */
const told = (status, overdueMs, { atMs = 15_000, ...more } = {}) => ({
  reports: [atMs, atMs + 1000].map((atMs) => ({
    ...{ atMs, maxMs: 2000, verdict: { status }, stages: [], watermarks: [], unhandled: [] },
    groups: [{ name: 'g', overdueMs }],
    ...more,
  })),
});
const leasing = { groups: [{ name: 'g', overdueMs: 0, longestAttempt: {} }] };
const inTransaction = { tx: {} };
/** The database lost what it committed from 50 to 250, and `lag` said so. */
const gap = (more = {}) => ({
  gaps: [{ fromMs: 50, toMs: 250 }],
  alarms: [{ kind: 'setback' }],
  ...told('warning', 0, { atMs: 1000, alarms: [{ raisedMs: 900 }] }),
  ...more,
});
const step = (startMs) => ({ steps: [{ byMs: 60_000, startMs, endMs: startMs + 50 }] });
/** The handler of the kind `late` came after its reminder was due. */
const owed = (more) => ({ deployedMs: 18_000, ...told('warning', 0, more) });

/** Every log also has one healthy reminder. The ledger matches the effects, plus what `more` adds. */
function verdictOn(commands, effects, { ledger = [], groups = ['g'], ...more } = {}) {
  const all = [...effects, ...groups.map((group) => effect({ id: 'healthy', group, atMs: 9000 }))];
  return check({
    ...{ calls: [], dead: [], malformed: [], alarms: [], crashes: [], faults: [], groups, ...more },
    commands: [...commands, put({ ids: ['healthy'] })],
    effects: all,
    ledger: [...all.filter((row) => !row.isRerun).map((row) => ({ ...row, outcome: 'delivered' })), ...ledger],
  });
}
const judge = (commands, effects, more?) => verdictOn(commands, effects, more).violations;

describe('the checker accepts', () => {
  test.each([
    ['a delivery at its due time', [put()], [effect({ atMs: 9000 })]],
    ['an unacknowledged schedule that fired', [put(unknown)], [effect()]],
    ['an unacknowledged schedule that did not', [put(unknown)], []],
    ['an unacknowledged cancel that lost', [put(), cancel(200, unknown)], [effect()]],
    ['an unacknowledged cancel that won', [put(), cancel(200, unknown)], []],
    ['an unacknowledged cancel that overtook a later schedule', [cancel(0, unknown), put()], []],
    ['a late cancel that lost', [put(), cancel(7991)], [effect()]],
    ['a late cancel that won', [put(), cancel(9500)], []],
    ['a cancel sent before the schedule was acknowledged', [put(), cancel(105)], [effect()]],
    ['a key in due order', keyed(), [effect(), next(20_000)]],
    ['a reminder of short notice that was overtaken', keyed(acked(8500)), [effect(), next(19_000)]],
    ['a timely replace', [put(), replace(200)], [second]],
    ['both sides of a late replace', [put(), replace(8500)], [effect(), second]],
    ['one effect of a duplicate', [put(), put(acked(200))], [effect()]],
    ['a delay counted from the append', [delayed], at(5105)],
    ['a whole series', [series], at(1000, 3000, 5000)],
    ['a series up to its cancel', [series, cancel(3500)], at(1000, 3000)],
    ['two runs under one key', [outside], [effect()], { calls: [call('k'), call('k')] }],
    ['a failing handler', [put({ kind: 'doomed' })], [], { ...ended('dead'), dead: [letter] }],
    ['an expiry', [put({ expiresAfterMs: 1000 })], [], ended('expired')],
    ['a cancel by kind', [swept, sweep(100, 200)], []],
    ["a reminder on the edge of a kind's range that fired", [swept, sweep(105, 200)], [effect()]],
    ["a reminder on the edge of a kind's range that did not", [swept, sweep(0, 105)], []],
    ['two records on a target topic under one key', [targeted], [], sent(call('k'), call('k'))],
    ['a cancelled reminder with a target', [targeted, cancel(200)], []],
    ['a replay that finds no gap', [put()], [effect()], replay()],
    ['a rerun', [replayed], [effect(), again], rerun()],
    ['an unacknowledged rerun that ran', [replayed], [effect(), again], rerun(unknown)],
    ['an unacknowledged rerun that did not', [replayed], [effect()], rerun(unknown)],
    ['a rerun whose range may have ended before the release', [replayed], [effect()], rerun({ toMs: 19_999 })],
    ['an unruly effect that is whole', unruly('bare-commit'), [half()], rest({})],
    [
      'a nested transaction at its first attempt',
      unruly('nested-commit'),
      [half({ attempt: 1 })],
      rest({ attempt: 1 }),
    ],
    [
      'a malformed record that the router refused',
      [],
      [],
      { malformed: [garbage], dead: [{ id: 'x', group: null, value: 'x' }] },
    ],
    ['a move', [put(), move()], at(5000)],
    ['the last of two moves', [put(), move(), move({ dueMs: 7000, ...acked(400) })], at(7000)],
    ['an unacknowledged move that was made', [put(), unsureMove], at(5000)],
    ['an unacknowledged move that was not', [put(), unsureMove], at(9000)],
    ['a move that came too late', [put(), move({ moved: false, ...acked(7000) })], at(9000)],
    ['no move after a cancel', [put(), cancel(200), move({ moved: false })], []],
    ['an erasure', [put(), erase(200)], []],
    ['an effect before its erasure', [put(), erase(20_000)], [effect()]],
    ['a run that was under way at its erasure', [outside, erase(9500)], [effect()], { calls: [call('k')] }],
    ['a conflict that the first use won', [put(), rival()], [effect()], conflict],
    ['a conflict that the second use won', [put(), rival()], [effect({ version: 2 })], conflict],
    ['a second use that asked to be dropped', [put(), rival({ keepFirst: true })], [effect()]],
    [
      'a delivery that was saved again in its own place',
      [replace(100), replace(200)],
      [second],
      ended('cancelled', second),
    ],
    ['an observer of what was cancelled after its release', [outside, unattempted], [effect(inAudit)], observed()],
    ['an early answer that a frozen worker met late', [pulled], [], snoozed('delivered', 9100, 9250, 12_000)],
    ['a revision that came too late for one occurrence', [series, revision], carrying(1, 1, 2)],
    ['OK for what a blocked process may have leased', [put()], [effect()], told('ok', 0, leasing)],
    ['OK for what had an attempt that left no trace', [put()], [effect({ attempt: 2 })], told('ok', 0)],
    ['a schedule that only the lost database had', [put(inTransaction)], [], gap()],
    ['a cancel that only the lost database had', [put(), cancel(200, inTransaction)], [effect()], gap()],
    ['a cancel that missed while a clock was wrong', [put(), cancel(200)], [effect()], step(5000)],
    ['two calls that counted in turn', [counting], counted('1', '2')],
    ['a true verdict', [put()], [effect()], told('critical', 6000)],
    ['a figure that is short by a sample', [put()], [effect()], told('critical', 5000)],
    ['a stage that has the figure', [put()], [effect()], told('critical', 0, { stages: [{ overdueMs: 6000 }] })],
    ['a watermark that has it', [put()], [effect()], told('critical', 0, { watermarks: [{ behindMs: 6000 }] })],
    ['OK within the limit', [put()], [effect()], told('ok', 2000, { atMs: 11_000 })],
    ['OK for what began before the next report', [put()], [effect({ atMs: 15_900 })], told('ok', 0)],
    ['OK for a run that has begun', [outside], [effect()], { ...told('ok', 0), calls: [call('k', { atMs: 9000 })] }],
    ['OK for what was only just scheduled', [put(acked(14_500))], [effect()], told('ok', 0)],
    ['a buried malformed record', [], [], { malformed: [garbage], dead: [{ id: null, value: 'x' }] }],
  ])('%s', (_, commands, effects, more = {}) => {
    expect(judge(commands, effects, more)).toEqual([]);
  });
});

describe('the checker finds', () => {
  test.each([
    ['lost', 'a missing delivery', [put()], []],
    ['lost', 'a rolled-back cancel that won', [put(), cancel(200, aborted)], []],
    ['lost', 'a cancel that stopped a later schedule', [cancel(0), put()], []],
    ['lost', 'a replace that only cancelled', [put(), replace(200)], []],
    ['lost', 'a gap in a series', [series], at(1000, 5000)],
    ['lost', 'a row left pending', [put()], [], ended('pending')],
    ['lost', 'an outcome with no run', [outside], [effect()]],
    ['lost', 'a missing dead letter', [put({ kind: 'doomed' })], [], ended('dead')],
    ['lost', 'a malformed record that vanished', [], [], { malformed: [garbage] }],
    ['lost', "a reminder from before a kind's range", [swept, sweep(114, 200)], []],
    ['lost', "a reminder from after a kind's range", [swept, sweep(0, 99)], []],
    ['lost', 'a reminder of another kind', [swept, sweep(100, 200, 'other')], []],
    ['lost', 'a target that got nothing', [targeted], []],
    ['lost', 'a target that only the ledger says was reached', [targeted], [], sent()],
    ['lost', 'a rerun that passed a reminder over', [replayed], [effect()], rerun()],
    ['stuck-replay', 'a replay that never ends', [], [], replay({ finished: false })],
    ['repeated', 'a replay that was only to fill gaps', [replayed], [effect(), again], replay()],
    ['repeated', 'a rerun made twice', [replayed], [effect(), again, again], rerun()],
    ['repeated', 'a rerun of another kind', [put()], [effect(), again], rerun()],
    ['repeated', 'a rerun in another group', [replayed], [effect(), again], rerun({ group: 'h' })],
    ['repeated', 'a rerun of an earlier range', [replayed], [effect(), again], rerun({ fromMs: 0, toMs: 8999 })],
    ['misdelivered', 'a target that a group got too', [targeted], [effect()], sent(call('k'))],
    ['misdelivered', 'a record on the topic with no target', [put()], [effect()], { forwarded: [call('k')] }],
    ['early', 'an early record on a target topic', [targeted], [], sent(call('k', { atMs: 8999 }))],
    ['key', 'two keys on a target topic', [targeted], [], sent(call('k'), call('l'))],
    ['cancel-ignored', 'a target', [targeted, cancel(200)], [], sent(call('k'))],
    ['cancel-ignored', 'a kind', [swept, sweep(100, 200)], [effect()]],
    ['torn', 'a first half alone', unruly('bare-commit'), [half()]],
    ['torn', 'a second half alone', unruly('bare-rollback'), [], rest({})],
    ['torn', 'halves in two transactions', unruly('nested-commit'), [half()], rest({ xact: '8' })],
    ['torn', 'a second half twice', unruly('nested-commit'), [half()], rest({}, {})],
    ['torn', 'a stray write', unruly('nested-rollback'), [half()], rest({}, { part: 'stray' })],
    ['unblamed', 'a commit that was let pass', unruly('bare-commit'), [half({ attempt: 1 })], rest({ attempt: 1 })],
    ['leak', "a neighbour's setting", [put()], [effect({ setting: 'local' })]],
    ['handler', 'a failure without its cause', unruly('fails-with-cause'), [half()], rest({ note: 'fetch failed' })],
    ['handler', 'a close that waited', unruly('closes-client'), [half()], rest({ note: '30000' })],
    [
      'handler',
      'a blocked loop in silence',
      unruly('blocks-event-loop'),
      [half()],
      { ...rest({}), warnings: ['lease'] },
    ],
    ['early', 'an effect 1 ms early', [put()], [effect({ atMs: 8999 })]],
    ['early', 'an early run', [outside], [effect()], { calls: [call('k', { atMs: 8999 })] }],
    ['wrong-time', 'a moved due time', [put(unknown)], at(8000)],
    ['wrong-time', 'a shortened delay', [delayed], at(5099)],
    ['wrong-time', 'a lengthened delay', [delayed], at(5200)],
    ['wrong-time', 'an occurrence after the end', [series], at(1000, 3000, 5000, 7000)],
    ['repeated', 'two effects', [put()], at(9000, 9000)],
    ['repeated', 'two effects of a resent delay', [delayed], at(5101, 5109)],
    ['repeated', 'a repeated occurrence', [series], at(1000, 3000, 3000, 5000)],
    ['cancel-ignored', 'a cancel with exactly 1 s of notice', [put(), cancel(7990)], [effect()]],
    ['cancel-ignored', 'a timely replace', [put(), replace(200)], [effect(), second]],
    ['cancel-ignored', 'a tag', [put({ tags: ['t'] }), cancel(200, { ids: undefined, tag: 't' })], [effect()]],
    ['cancel-ignored', 'a series', [series, cancel(3500)], at(1000, 3000, 5000)],
    ['cancel-ignored', 'a run', [outside, cancel(200)], [], { calls: [call('k')] }],
    ['unscheduled', 'an unknown id', [], [effect()]],
    ['unscheduled', 'a rolled-back schedule', [put(aborted)], [effect()]],
    ['key', 'two keys for one delivery', [outside], [effect()], { calls: [call('k'), call('l')] }],
    ['key', 'one key for two', [outside, replace(8500)], [], { calls: [call('k'), call('k', second)] }],
    ['ledger', 'a row with no effect', [put(unknown)], [], ended('delivered')],
    ['outcome', 'a cancel that nobody sent', [put()], [], ended('cancelled')],
    ['outcome', 'an expiry too soon', [put({ expiresAfterMs: 1000 })], [], ended('expired', { atMs: 9999 })],
    ['outcome', "a failing handler's write that was kept", [put({ kind: 'doomed' })], [effect()]],
    ['groups-differ', 'a late cancel for one group', [put(), cancel(8500)], [effect()], { groups: ['g', 'h'] }],
    ['dead-letter', 'a healthy reminder buried', [], [], { dead: [{ ...letter, kind: 'batch' }] }],
    ['order', 'a later reminder of a key that went first', keyed(), [effect(), next(19_000)]],
    ['order', 'one that was begun first', keyed(), [effect(), next(21_000)], { calls: [next(19_000)] }],
    ['wrong-time', 'a move that was not made', [put(), move()], at(9000)],
    ['wrong-time', 'a refused move that was made', [put(), move({ moved: false, ...acked(7000) })], at(5000)],
    ['wrong-time', 'the first of two moves', [put(), move(), move({ dueMs: 7000, ...acked(400) })], at(5000)],
    ['repeated', 'both sides of a move', [put(), unsureMove], at(5000, 9000)],
    ['lost', 'a moved reminder', [put(), move()], []],
    ['move', 'a refusal with time to spare', [put(), move({ moved: false })], at(9000)],
    ['move', 'a move of what was cancelled', [put(), cancel(200), move()], []],
    ['cancel-ignored', 'a moved reminder', [put(), move(), cancel(400)], at(5000)],
    ['cancel-ignored', 'an erasure', [put(), erase(200)], [effect()]],
    ['unerased', 'an effect after a late erasure', [put(), erase(9500)], [effect()]],
    ['unerased', 'a payload that was kept', [put(), erase(200, { kept: true })], []],
    ['lost', 'a second use that vanished', [put(), rival()], [effect()]],
    ['lost', 'a conflict that neither use won', [put(), rival()], [], conflict],
    ['repeated', 'both uses of an id', [put(), rival()], [effect(), effect({ version: 2 })], conflict],
    ['keep-first', 'a second use that won', [put(), rival({ keepFirst: true })], [effect({ version: 2 })]],
    ['keep-first', 'a conflict', [put(), rival({ keepFirst: true })], [effect()], conflict],
    ['dead-letter', 'a duplicate that was called a conflict', [put(), put(acked(200))], [effect()], conflict],
    [
      'lost',
      'a replace that was cancelled in its own place',
      [replace(100), replace(200)],
      [],
      ended('cancelled', second),
    ],
    ['cancel-ignored', 'an attempt that had not begun', [put(), unattempted], [effect()]],
    ['groups-differ', 'an observer that missed a release', [outside, unattempted], [], observed({ calls: [] })],
    ['outcome', 'an observer that heeded a cancel', [outside, unattempted], [], observed(ended('cancelled', inAudit))],
    ['lost', 'what was owed, beside an observer', [late], [effect(inAudit)], { observers: ['audit'] }],
    ['lost', 'what no worker pulled', [pulled], []],
    ['lost', 'what only the ledger says was pulled', [pulled], [], snoozed('delivered')],
    ['early', 'a snooze that was cut short', [pulled], [], snoozed('delivered', 9100, 11_999)],
    ['cancel-ignored', 'a snoozed reminder', [pulled, cancel(10_000)], [], snoozed('delivered', 9100, 12_000)],
    ['lost', 'a link of a chain', [chain], links(1, 3)],
    ['revision', 'an old payload', [series, revision], carrying(1, 1, 1)],
    ['revision', 'a payload from the future', [series, revision], carrying(2, 2, 2)],
    ['repeated', 'an occurrence in both versions', [series, revision], [...carrying(1, 2, 2), ...at(3000)]],
    ['lost', 'an occurrence in neither', [series, revision], carrying(1, 2)],
    ['lost', 'a schedule that Kafka had during a gap', [put()], [], gap()],
    ['lost', 'a schedule that committed after a gap', [put({ ...inTransaction, ...acked(251) })], [], gap()],
    ['cancel-ignored', 'a cancel that Kafka had during a gap', [put(), cancel(200)], [effect()], gap()],
    ['repeated', 'an effect made again after a gap', [put(inTransaction)], at(9000, 9000), gap()],
    ['false-green', 'a gap with no alarm', [], [], gap(told('warning', 0, { alarms: [] }))],
    ['alarm', 'a setback where there was none', [], [], gap({ gaps: [] })],
    ['lost', 'a reminder that waited while a clock was wrong', [put()], [], step(5000)],
    ['cancel-ignored', 'a cancel after a clock was put right', [put(), cancel(200)], [effect()], step(0)],
    ['understated', 'what no lease can explain', [put()], [effect({ atMs: 20_501 })], told('critical', 0, leasing)],
    ['lost-update', 'two calls that read one count', [counting], counted('1', '1')],
    ['false-green', 'OK past the limit', [put()], [effect()], told('ok', 6000)],
    ['false-green', 'a mere warning past the limit', [put()], [effect()], told('warning', 6000)],
    ['false-green', 'an owed kind that is not named', [late], [effect()], owed({ unhandled: [{ kind: 'other' }] })],
    ['understated', 'a clock that began again', [put()], [effect()], told('critical', 4999)],
    [
      'understated',
      "another group's figure",
      [put()],
      [effect()],
      told('critical', 0, { groups: [{ name: 'h', overdueMs: 6000 }] }),
    ],
    [
      'understated',
      "the catalog's figure",
      [put()],
      [effect()],
      told('critical', 0, { stages: [{ role: 'catalog', overdueMs: 6000 }] }),
    ],
    ['alarm', 'a false alarm', [], [], { alarms: [{ kind: 'loss', message: 'gone' }] }],
    ['crash', 'a process that died', [], [], { crashes: ['serve-1 exited'] }],
    ['slow-recovery', 'a long wait', [put()], [effect({ atMs: 40_001 })], { faults: [{ startMs: 0, endMs: 10_000 }] }],
    ['slow-recovery', 'a fault that nothing followed', [], [], { faults: [{ startMs: 50_000, endMs: 51_000 }] }],
  ])('%s: %s', (rule, _, commands, effects, more = {}) => {
    expect(judge(commands, effects, more).map((violation) => violation.rule)).toContain(rule);
  });
});

describe('the checker counts', () => {
  const inKafka = (kafkaTransaction, more = {}) => put({ plain: true, kafkaTransaction, ...more });
  const notes = { 'fails-with-cause': 'fetch failed: no listener (ECONNREFUSED)', 'closes-client': '3' };
  const warnings = ['the event loop was blocked for longer than the lease'];
  const examples = [
    ...Object.keys(UNRULY).map((kind) => [
      `unruly-${kind}`,
      unruly(kind),
      [half()],
      { ...rest({ note: notes[kind] }), warnings },
    ]),
    ['unruly-among-orderly', [...unruly('end'), put({ ids: ['b'] })], [half(), half({ id: 'b' })], rest({})],
    ['plain-record', [put({ plain: true })], [effect()]],
    ['plain-cancel', [put(), cancel(200, { plain: true })], []],
    ['kafka-commit', [inKafka('commit')], [effect()]],
    ['kafka-abort', [inKafka('abort', aborted)], []],
    ['kafka-abandon', [inKafka('abandon', aborted)], []],
    ['ordered', [put({ orderKey: 'k' })], [effect()]],
    ['target-topic', [targeted], [], sent(call('k'))],
    ['cancelled-by-kind', [swept, sweep(100, 200)], []],
    ['spared-by-kind', [swept, sweep(0, 99)], [effect()]],
    ['moved', [put(), move()], at(5000)],
    ['erased', [put(), erase(200)], []],
    ['conflict', [put(), rival()], [effect()], conflict],
    ['keep-first', [put(), rival({ keepFirst: true })], [effect()]],
    ['chain', [chain], links(1, 2, 3)],
    ['revised', [series, revision], carrying(1, 2, 2)],
    ['watched', [put({ watched: true })], [effect()]],
    ['cancelled-by-event', [put(), cancel(200, { watched: true })], []],
    ['counted', [{ ...counting, ids: ['counting:0'] }], counted('1')],
    ['pulled', [pulled], [], { ...snoozed('delivered', 9100), snoozes: [] }],
    ['snoozed', [put({ kind: 'snoozing' })], [effect()], { calls: [call('k', { snoozes: true }), call('k')] }],
    ['snoozed-by-pull', [pulled], [], snoozed('delivered', 9100, 12_000)],
    ['cancelled-in-snooze', [pulled, cancel(10_000)], [], snoozed('cancelled', 9100)],
    ['cancelled-before-attempt', [put(), unattempted], [], ended('cancelled')],
    ['observed-after-cancel', [outside, unattempted], [effect(inAudit)], observed()],
    ['owed', [late], [effect()], { deployedMs: 18_000 }],
    ['lag-while-late', [put()], [effect()], told('critical', 6000)],
    ['lag-while-owed', [late], [effect()], owed({ unhandled: [{ kind: 'late' }] })],
    ['replay-gaps', [put({ dueMs: 9500 })], at(9500), replay({ fromMs: 9500 })],
    ['replay-rerun', [replayed], [effect(), again], rerun()],
  ];

  test.each(examples)('%s, and fails a run without it', (sort, commands, effects, more = {}) => {
    const { violations, totals } = verdictOn(commands, effects, { ...more, required: [sort] });
    expect([violations, totals.sorts[sort]]).toEqual([[], 1]);
    expect(judge([put()], [effect()], { required: [sort] })).toMatchObject([{ rule: 'absent' }]);
  });

  test('no sort that lacks an example here', () => {
    expect(examples.map(([sort]) => sort).sort()).toEqual(SORT_NAMES.toSorted());
  });

  test('nothing that could not have failed', () => {
    const commands = [
      inKafka('abort', { ...aborted, ids: ['never sent'], error: 'no broker' }),
      inKafka('commit', { ...unknown, ids: ['never acknowledged'] }),
      put(),
      cancel(8500, { plain: true }),
    ];
    expect(Object.values(verdictOn(commands, [effect()], replay(unknown)).totals.sorts).filter(Boolean)).toEqual([]);
  });
});

test("a violation is explained with its id's commands and rows", () => {
  const text = explain(judge([put(), cancel(200)], [effect()]));
  expect(text).toMatch(/^cancel-ignored: 1\n {2}a in g .*\n.*"op":"schedule".*\n.*"op":"cancel".*\n +effects /);
});

test('recovery counts from the end of a fault, and not while another is active', () => {
  const faults = [
    { startMs: 1000, endMs: 3000 },
    { startMs: 4500, endMs: 6000 },
    { startMs: 5000, endMs: 7000 },
  ];
  const deliveries = [
    { owedMs: 500, atMs: 99_000 },
    { owedMs: 2000, atMs: 7500 },
    { owedMs: 5500, atMs: 7200 },
  ];
  expect(recoveries(faults, deliveries).map(({ recoveryMs }) => recoveryMs)).toEqual([2000, 200, 200]);
});

test('a measure is level after warm-up or in a sawtooth, but not while it grows or with too few samples', () => {
  const isLevel = (of, length = 90) =>
    levelOf(
      Array.from({ length }, (_, index) => of(index)),
      5,
    ).isLevel;
  expect([isLevel((n) => Math.min(n, 20) * 100), isLevel((n) => (n % 7) * 100)]).toEqual([true, true]);
  expect([isLevel((n) => n), isLevel((n) => 1000 + 20 * n), isLevel(() => 1, 5)]).toEqual([false, false, false]);
});
