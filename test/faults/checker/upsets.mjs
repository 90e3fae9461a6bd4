/**
 * What cannot be held against Ripen when its database has lost the commits of a `gap`, `{ fromMs, toMs }`, or a server's
 * clock has taken a `step`, `{ byMs, startMs, endMs }`. Nothing here excuses a reminder that Kafka acknowledged being
 * lost, or any reminder taking effect twice.
 */

/** A reminder is done with this long after its due time, unless a fault holds it up. */
export const SETTLES_MS = 3000;
// A replay's progress is lost with the database, for as long as it runs.
const LONGEST_REPLAY_MS = 20_000;

/** The rules that compare times, or rest on the order of commands. */
const BY_THE_CLOCK = [
  'early',
  'cancel-ignored',
  'order',
  'move',
  'revision',
  'keep-first',
  'unerased',
  'groups-differ',
];
/** A cancel or replace that was lost takes its generation with it. */
const BY_A_LOST_MARK = ['key', 'dead-letter'];

const meets = (gaps, fromMs, toMs) => gaps.some((gap) => fromMs <= gap.toMs && toMs >= gap.fromMs);

/** Takes back what was acknowledged only by the lost database. The effects that it held are gone with it. */
export function withoutGaps({ gaps, steps, commands, snoozes, replays }) {
  // A replay finds its end by Kafka's stamps, and needs as many right ones after a step as there were wrong ones.
  const doubtful = [...gaps, ...steps.map(({ startMs, endMs }) => ({ fromMs: startMs, toMs: 2 * endMs - startMs }))];
  const unsure = (command) => ({ ...command, status: 'unknown', ackedMs: undefined, wasInGap: true });
  const isLost = ({ tx, status, sentMs, ackedMs }) => tx && status === 'acked' && meets(gaps, sentMs, ackedMs);
  return {
    commands: commands.map((command) => (isLost(command) ? unsure(command) : command)),
    snoozes: snoozes.filter(({ ackedMs, untilMs }) => !meets(gaps, ackedMs - SETTLES_MS, untilMs)),
    replays: replays.map((each) => (meets(doubtful, each.toMs, each.toMs + LONGEST_REPLAY_MS) ? unsure(each) : each)),
  };
}

/** Whether a time was read from a clock that may have been wrong. */
export const isStepped = (steps, ms) =>
  steps.some(({ byMs, startMs, endMs }) => ms >= startMs + byMs && ms <= endMs + byMs);

/** Whether an attempt may have been made in a gap, and so have left no trace but its call. */
export const spansGap = (gaps, { owedMs, atMs }) => meets(gaps, owedMs, atMs);

/** Whether a clock was wrong at some time between an id's first command and its end. */
export function isExposed(steps, { commands, byGroup }) {
  if (steps.length === 0) return false;
  const rows = Object.values(byGroup).flatMap(({ ledger, effects }) => [...ledger, ...effects]);
  const own = commands.filter(({ ids }) => ids);
  const times = [
    ...own.flatMap(({ sentMs, dueMs = 0, delayMs = 0 }) => [sentMs + delayMs, dueMs]),
    ...rows.map((row) => row.dueMs),
  ];
  const [firstMs, lastMs] = [Math.min(...own.map(({ sentMs }) => sentMs)), Math.max(...times) + SETTLES_MS];
  const isDuring = ({ startMs, endMs }) => firstMs <= endMs && lastMs >= startMs;
  return (
    steps.some(isDuring) || rows.some(({ atMs }) => isStepped(steps, atMs) && !(atMs >= firstMs && atMs <= lastMs))
  );
}

/** Whether a violation is one that an upset explains. */
export function isExcused({ gaps, steps }, { rule, history }) {
  if (!history) return false;
  if (BY_THE_CLOCK.includes(rule) && isExposed(steps, history)) return true;
  if (BY_A_LOST_MARK.includes(rule) && history.commands.some(({ wasInGap }) => wasInGap)) return true;
  // The effect that came before the later one's call was lost, and was made again.
  return rule === 'order' && history.commands.some(({ dueMs }) => meets(gaps, dueMs, dueMs + LONGEST_REPLAY_MS));
}

/** After each gap `lag` must have an alarm, since commands that only the database had may be gone. */
export function* judgeGaps({ gaps, reports }) {
  for (const { toMs } of gaps) {
    const isRaised = ({ alarms, verdict }) =>
      verdict.status !== 'ok' && alarms.some(({ raisedMs }) => raisedMs >= toMs);
    if (!reports.some(isRaised)) yield ['false-green', `the database went back at ${toMs}, and no alarm said so`];
  }
}
