/** Judges a run: the clients' log of commands against the ledger, the effects, the dead letters, the alarms and `lag`. */
import { asCall, audienceOf, LATE_KIND, withOutsideEffects } from './audiences.mjs';
import {
  judgeErasures,
  judgeMoves,
  judgeRevision,
  judgeRivals,
  judgeSnoozes,
  rivalsIn,
  unrevised,
  withLinks,
  withMoves,
  withoutLoser,
} from './changes.mjs';
import { judgeOrder } from './order.mjs';
import { isAcked, isPut, judge } from './promises.mjs';
import { RECOVERY_BOUND_MS, recoveries } from './recovery.mjs';
import { withoutReruns } from './replays.mjs';
import { SORTS } from './sorts.mjs';
import { judgeUnruly, judgeWarnings, UNRULY } from './unruly.mjs';
import { isExcused, isExposed, isStepped, judgeGaps, spansGap, withoutGaps } from './upsets.mjs';
import { judgeVerdicts } from './verdicts.mjs';

const noRows = () => ({ effects: [], parts: [], calls: [], snoozes: [], ledger: [], dead: [] });

/**
 * Evidence:
 * - `commands`: `{ op, ids | tag | sweep, version, kind, dueMs | delayMs | series, tags, target, orderKey, keepFirst,
 *   revises, sentMs, status, ackedMs }`, where `sweep` is a cancel by kind: `{ kind, fromMs, toMs }`. A `reschedule` says whether
 *   it `moved`, an `erase` whether a payload was `kept`, and a cancel whether it `isBeforeAttempts`
 * - `effects` and `calls` (of `run` handlers and pull workers, with `key`): `{ group, id, version, dueMs, atMs }`
 * - `snoozes` that a pull worker knows to be stored: `{ group, id, ackedMs, untilMs }`
 * - `parts`: the other rows of unruly handlers. They and effects also have `{ part, attempt, xact, setting, note }`
 * - `ledger`: `{ group, id, dueMs, atMs, outcome }`, pruned rows included
 * - `dead`: `{ group, id, kind, reason, value }`
 * - `malformed`: `{ value, status, readers }`, where `readers` is how many dead letters it must become
 * - `forwarded`, the records on the target topic: `{ id, version, dueMs, atMs, key }`
 * - `replays`: `{ group, fromMs, toMs, rerun, kind, status, finished }`
 * - `reports` of `ripen lag --json`, and `deployedMs`, when the handler of the late kind was deployed
 * - `gaps` in the database's commits and `steps` of a server's clock: see upsets.mjs
 * - `required`: the names of the sorts that must be present
 * - `groups`, `observers`, `alarms`, `crashes`, `warnings`, and `faults`: `{ kind, startMs, endMs }`
 */
export function check({ forwarded = [], required = [], ...rest }) {
  const optional = {
    parts: [],
    snoozes: [],
    warnings: [],
    replays: [],
    reports: [],
    observers: [],
    gaps: [],
    steps: [],
  };
  const given = { ...optional, ...rest };
  const { gaps, steps } = given;
  const evidence = { ...given, ...withoutGaps(given), calls: [...rest.calls, ...forwarded.map(asCall)] };
  const histories = historiesOf(evidence);
  const isOrderly = ({ id }) => !(histories.get(id).commands[0]?.kind in UNRULY);
  const orderly = new Set(evidence.effects.filter(isOrderly).flatMap(({ xact }) => xact ?? []));
  const violations = [];
  const waits = [];
  const sorts = Object.fromEntries(Object.keys(SORTS).map((sort) => [sort, 0]));
  for (const [id, history] of histories) {
    const { broken, effects } = judgeId(id, history, evidence);
    violations.push(...broken.map(([rule, message, group]) => ({ rule, message, id, group, history })));
    if (!isExposed(steps, history)) waits.push(...effects.flatMap((effect) => waitOf(effect, history, evidence) ?? []));
    for (const sort in SORTS) if (SORTS[sort]({ ...history, effects, orderly, run: evidence })) sorts[sort]++;
  }
  violations.push(...judgeOrder(histories, evidence.groups));

  const reports = evidence.reports.filter(({ atMs }) => !isStepped(steps, atMs));
  const timed = waits.filter((wait) => isFirstAttemptSeen(wait) && !spansGap(gaps, wait));
  const verdicts = judgeVerdicts(reports, timed, evidence.faults);
  violations.push(...verdicts.violations.map((each) => ({ ...each, history: histories.get(each.id) })));
  Object.assign(sorts, { 'lag-while-late': verdicts.tested.late, 'lag-while-owed': verdicts.tested.owed });

  const faults = recoveries(evidence.faults, waits.filter(isBoundToRecover));
  const ofRun = [...judgeRun(evidence, histories, faults), ...judgeWarnings(evidence), ...judgeGaps(evidence)];
  for (const [rule, message, id] of ofRun) violations.push({ rule, message, history: histories.get(id) });
  for (const sort of required) {
    if (!sorts[sort]) violations.push({ rule: 'absent', message: `nothing of the sort ${sort} was judged` });
  }
  const unexcused = violations.filter((violation) => !isExcused(evidence, violation));
  return { violations: unexcused, faults, totals: { ...totalsOf(evidence), sorts } };
}

/** Returns what was `broken`, as `[rule, explanation, group]`, and the id's `effects` in all groups, less reruns. */
function judgeId(id, { commands, byGroup }, evidence) {
  const groups = audienceOf(commands, evidence);
  const broken = [...judgeMoves(commands)];
  const all = [];
  const hasConflict = evidence.dead.some((letter) => letter.id === id && letter.reason === 'id-conflict');
  for (const group of groups) {
    const rows = withOutsideEffects(commands, group, byGroup[group] ?? noRows());
    const { effects, lacksRerun } = withoutReruns(commands, rows.effects, evidence.replays);
    const standing = withLinks(withoutLoser(withMoves(commands), effects));
    const own = [
      ...judge(standing, { ...rows, effects: unrevised(commands, effects) }, evidence.observers.includes(group)),
      ...judgeUnruly(commands, rows),
      ...judgeErasures(commands, rows),
      ...judgeSnoozes(commands, rows),
      ...judgeRevision(commands, rows),
      ...judgeRivals(commands, rows, hasConflict),
      ...(lacksRerun ? [['lost', 'a replay did not run it again']] : []),
    ];
    broken.push(...own.map((each) => [...each, group]));
    all.push(...effects);
  }
  for (const group of Object.keys(byGroup)) {
    if (!groups.includes(group)) broken.push(['misdelivered', 'it was not meant for this group', group]);
  }
  // A late cancel may stop one group's attempt and not another's, but each records what was released.
  const recorded = (group) => String([...new Set(byGroup[group]?.ledger.map(({ dueMs }) => dueMs))].sort());
  if (new Set(groups.map(recorded)).size > 1) broken.push(['groups-differ', 'the groups were not given the same']);
  return { broken, effects: all };
}

/** From when a delivery was both due and acknowledged, to its first attempt and its effect. Undefined if it never was. */
function waitOf({ id, group, version, dueMs, atMs, attempt }, { commands, byGroup }, { observers, deployedMs }) {
  const put = commands.find((command) => isPut(command) && command.version === version && isAcked(command));
  // A move or a replace decides what is due, and one that was not acknowledged may arrive at any time.
  const deciding = commands.filter(({ op }) => op === 'reschedule' || op === 'replace');
  if (!put || deciding.some(({ status }) => status === 'unknown')) return undefined;
  const owedMs = Math.max(dueMs, put.ackedMs, ...deciding.flatMap((c) => (c.dueMs === dueMs && c.ackedMs) || []));
  const calls = byGroup[group].calls.filter((call) => call.dueMs === dueMs);
  const isUnhandled = put.kind === LATE_KIND && !observers.includes(group) && owedMs < deployedMs;
  const begunMs = Math.min(atMs, ...calls.map((call) => call.atMs));
  return { id, group, put, owedMs, begunMs, atMs, attempt, unhandledKind: isUnhandled ? put.kind : undefined };
}

/** An attempt that fails or crashes may leave no trace, and an ordered reminder waits for its key's turn as well. */
const isFirstAttemptSeen = ({ attempt = 1, put: { kind, orderKey } }) =>
  attempt === 1 && !(kind in UNRULY) && orderKey === undefined;

/**
 * A dead process's lease on a send to a target lasts as long as the bound on recovery, and is no setting. A tenant's
 * backlog and a slow kind wait for their own limits, the late kind for its handler, and a watcher's for it.
 */
const isBoundToRecover = ({ id, put }) =>
  !put.target && !put.watched && !id.startsWith('tenant-') && put.kind !== 'slow' && put.kind !== LATE_KIND;

function* judgeRun({ effects, dead, malformed, alarms, crashes, replays, gaps, steps }, histories, faults) {
  if (effects.length === 0) yield ['lost', 'nothing at all was delivered'];
  const counts = effects.flatMap(({ id, group, note }) =>
    note && id.startsWith('counting') ? `${group} ${note}` : [],
  );
  if (new Set(counts).size < counts.length) yield ['lost-update', 'two calls counted to the same number'];
  for (const { kind, recoveryMs, startMs, endMs } of faults) {
    // No wait can be timed while a clock is wrong. That the reminders arrived is judged all the same.
    const isUntimed = steps.some((step) => step.startMs <= endMs && step.endMs >= startMs);
    if (recoveryMs === null && !isUntimed)
      yield ['slow-recovery', `nothing that came due during ${kind} was delivered`];
    else if (recoveryMs > RECOVERY_BOUND_MS) yield ['slow-recovery', `delivery took ${recoveryMs} ms after ${kind}`];
  }
  for (const { value, status, readers } of malformed) {
    const letters = dead.filter((letter) => letter.value === value).length;
    if (status === 'acked' && letters < readers) yield ['lost', `the record "${value}" became ${letters} dead letters`];
  }
  for (const { id, kind, reason, error, value } of dead) {
    if (malformed.some((record) => record.value === value) || (kind === 'doomed' && /doomed/.test(error))) continue;
    if (reason === 'id-conflict' && rivalsIn(histories.get(id)?.commands ?? []).length > 0) continue;
    yield ['dead-letter', `${id} became a dead letter (${reason}): ${error}`, id];
  }
  if (replays.some(({ finished }) => !finished)) yield ['stuck-replay', 'a replay was not read to its end'];
  const expected = [...(gaps.length > 0 ? ['setback'] : []), ...(steps.length > 0 ? ['clock'] : [])];
  for (const { kind, message } of alarms) if (!expected.includes(kind)) yield ['alarm', `${kind}: ${message}`];
  for (const message of crashes) yield ['crash', message];
}

function historiesOf(evidence) {
  const histories = new Map();
  const historyOf = (id) => histories.get(id) ?? histories.set(id, { commands: [], byGroup: {} }).get(id);
  const tagCancels = evidence.commands.filter(({ tag }) => tag !== undefined);
  const kindCancels = evidence.commands.filter(({ sweep }) => sweep !== undefined);
  for (const command of evidence.commands) {
    const cancels = command.tags ? tagCancels.filter(({ tag }) => command.tags.includes(tag)) : [];
    cancels.push(...kindCancels.filter(({ sweep }) => sweep.kind === command.kind));
    for (const id of command.ids ?? []) historyOf(id).commands.push(command, ...cancels);
  }
  for (const table of Object.keys(noRows())) {
    for (const row of evidence[table]) {
      // A processor's dead letter belongs to no group. `judgeRun` allows only those of malformed records.
      if (row.id === null || row.group === null) continue;
      const { byGroup } = historyOf(row.id);
      byGroup[row.group] ??= noRows();
      byGroup[row.group][table].push(row);
    }
  }
  return histories;
}

function totalsOf({ commands, effects, calls, dead }) {
  const count = (test) => commands.filter(test).reduce((sum, { ids }) => sum + (ids?.length ?? 1), 0);
  return {
    reminders: count((command) => isPut(command) && isAcked(command)),
    cancels: count(({ op, status }) => op === 'cancel' && status === 'acked'),
    replaces: count(({ op, status }) => op === 'replace' && status === 'acked'),
    unacknowledged: count(({ status }) => status === 'unknown'),
    effects: effects.length,
    outsideCalls: calls.length,
    deadLetters: dead.length,
  };
}

/** A count by rule, and the first few violations of each with the id's commands and rows. */
export function explain(violations, perRule = 2) {
  const lines = [];
  for (const rule of new Set(violations.map((violation) => violation.rule))) {
    const broken = violations.filter((violation) => violation.rule === rule);
    lines.push(`${rule}: ${broken.length}`);
    for (const { id, group, message, history } of broken.slice(0, perRule)) {
      lines.push(`  ${[id, group && `in ${group}`, message].filter(Boolean).join(' ')}`);
      for (const { ids: _, ...command } of history?.commands ?? [])
        lines.push(`    command ${JSON.stringify(command)}`);
      for (const [table, rows] of Object.values(history?.byGroup ?? {}).flatMap(Object.entries)) {
        for (const row of rows) lines.push(`    ${table} ${JSON.stringify(row)}`);
      }
    }
  }
  return lines.join('\n');
}
