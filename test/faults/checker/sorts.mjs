/**
 * The sorts of reminder that a run must have put to the test. A workload that stopped sending one, or whose commands
 * all failed, would break no rule, so each is counted. An id counts only if a rule could have failed on it.
 */
import { LATE_KIND, OBSERVER, PULL_GROUP } from './audiences.mjs';
import { endsSnooze, rivalsIn } from './changes.mjs';
import { isTimely } from './order.mjs';
import { isAcked, isPut, stopsAttempts, stopsInTime } from './promises.mjs';
import { covers } from './replays.mjs';
import { UNRULY } from './unruly.mjs';

const acked = (test) => (id) => id.commands.some((command) => command.status === 'acked' && test(command));
const delivered = (test) => (id) => id.effects.length > 0 && acked((c) => isPut(c) && test(c))(id);
const cancelled = (test) => (id) =>
  id.commands.some((cancel) => {
    if (cancel.op !== 'cancel' || !test(cancel)) return false;
    return id.commands.some((put) => stopsInTime(cancel, put, put.dueMs ?? put.sentMs + put.delayMs));
  });
const replayed = (test) => (id) =>
  id.run.replays.some((replay) => test(replay, id) && id.effects.some((effect) => covers(replay, effect)));

const rival = (test) => (id) =>
  id.effects.length > 0 && rivalsIn(id.commands).some((put, index) => index === 1 && isAcked(put) && test(put));

/**
 * Each is asked about one id: its `commands`, its rows `byGroup` and its `effects` in all groups. It is also given the
 * whole `run`'s evidence, and `orderly`, the transactions in which a well-behaved handler wrote.
 */
export const SORTS = {
  'plain-record': delivered(({ plain, kafkaTransaction }) => plain && !kafkaTransaction),
  'plain-cancel': cancelled(({ plain }) => plain),
  'kafka-commit': delivered(({ kafkaTransaction }) => kafkaTransaction === 'commit'),
  'kafka-abort': ({ commands }) =>
    commands.some((c) => c.kafkaTransaction === 'abort' && c.status === 'aborted' && !c.error),
  'kafka-abandon': ({ commands }) =>
    commands.some((c) => c.kafkaTransaction === 'abandon' && c.status === 'aborted' && !c.error),
  ordered: delivered((put) => put.orderKey !== undefined && isTimely(put)),
  'target-topic': delivered(({ target }) => target),
  'cancelled-by-kind': cancelled(({ sweep }) => sweep),
  'spared-by-kind': (id) => id.effects.length > 0 && acked(({ sweep }) => sweep)(id),
  moved: (id) => id.effects.length > 0 && acked(({ moved }) => moved)(id),
  erased: acked(({ op }) => op === 'erase'),
  conflict: rival(({ keepFirst }) => !keepFirst),
  'keep-first': rival(({ keepFirst }) => keepFirst),
  chain: delivered(({ kind }) => kind === 'chain'),
  revised: ({ commands, effects }) =>
    commands.some((c) => c.revises && effects.some(({ version }) => version === c.version)),
  watched: delivered(({ watched }) => watched),
  'cancelled-by-event': cancelled(({ watched }) => watched),
  counted: delivered(({ kind, version }) => kind === 'counting' && version === 2),
  pulled: delivered(({ kind }) => kind === 'pulled'),
  snoozed: ({ effects, byGroup }) => effects.some(({ group }) => byGroup[group].calls.some(({ snoozes }) => snoozes)),
  'snoozed-by-pull': ({ effects, byGroup }) => effects.length > 0 && byGroup[PULL_GROUP]?.snoozes.length > 0,
  'cancelled-in-snooze': ({ commands, byGroup }) =>
    byGroup[PULL_GROUP]?.snoozes.some(({ untilMs }) => commands.some((command) => endsSnooze(command, untilMs))),
  'cancelled-before-attempt': ({ commands, byGroup }) =>
    commands.some(stopsAttempts) && Object.values(byGroup).some(({ ledger }) => ledger.length > 0),
  'observed-after-cancel': ({ commands, effects }) =>
    commands.some(stopsAttempts) && effects.some(({ group }) => group === OBSERVER),
  owed: ({ commands, effects, run }) =>
    commands[0]?.kind === LATE_KIND && effects.some(({ group, dueMs }) => group !== OBSERVER && dueMs < run.deployedMs),
  'replay-gaps': replayed(({ rerun }) => !rerun),
  'replay-rerun': replayed(({ rerun, kind }, { commands }) => rerun && commands.some((c) => c.kind === kind)),
  ...Object.fromEntries(Object.keys(UNRULY).map((name) => [`unruly-${name}`, delivered(({ kind }) => kind === name)])),
  'unruly-among-orderly': ({ commands, effects, orderly }) =>
    commands[0]?.kind in UNRULY && effects.some(({ xact }) => orderly.has(xact)),
};

/** The last two count reports of `lag`, and not ids. */
export const SORT_NAMES = [...Object.keys(SORTS), 'lag-while-late', 'lag-while-owed'];
