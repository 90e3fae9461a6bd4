/**
 * Judges one id in one group: what its commands allow, against what the group did. It shares no code with src/.
 *
 * A command is `acked`, `aborted` (rolled back) or `unknown`. An unknown one may have taken effect at any time after
 * it was sent, or never. Each schedule or replace carries a version in its payload, and an effect repeats it. Commands
 * of one version are duplicates of each other. All times are epoch milliseconds on the clock that Postgres uses.
 */
export const CANCEL_NOTICE_MS = 1000;
// Each clock reading is cut to a whole millisecond.
export const ROUNDING_MS = 3;

/** How the kinds end whose handlers never leave an effect. */
const ENDS_AS = { doomed: 'dead', guarded: 'skipped' };
/** The kinds whose every attempt is logged as a call. */
const CALLED = ['outside', 'slow', 'snoozing', 'pulled'];

/** A schedule that `revises` a series brings no reminder of its own. */
export const isPut = ({ op, revises }) => (op === 'schedule' && !revises) || op === 'replace';
export const isAcked = ({ status }) => status === 'acked';

/**
 * Yields `[rule, explanation]` for each broken promise. `commands` includes the cancels of the id's tags and kind. A
 * group that `observes` gets whatever was released, so only a timely cancel or an erasure keeps a reminder from it.
 */
export function* judge(commands, { effects, calls, ledger, dead }, observes) {
  const live = commands.filter(({ status }) => status !== 'aborted');
  const puts = live.filter(isPut);

  for (const act of [...effects, ...calls]) {
    const sources = puts.filter((put) => put.version === act.version);
    if (sources.length === 0) yield ['unscheduled', `version ${act.version} was never scheduled`];
    else if (!sources.some((put) => canBeDueAt(put, act.dueMs)))
      yield ['wrong-time', `nothing was due at ${act.dueMs}`];
    else if (sources.every((put) => live.some((other) => stopsInTime(other, put, act.dueMs)))) {
      yield ['cancel-ignored', `version ${act.version}, due at ${act.dueMs}, was cancelled in time`];
    } else if (!observes && live.some(stopsAttempts)) {
      yield ['cancel-ignored', `version ${act.version} was cancelled before any attempt`];
    }
  }
  for (const { atMs, dueMs } of [...effects, ...calls, ...ledger]) {
    if (atMs < dueMs) yield ['early', `acted ${dueMs - atMs} ms before the due time`];
  }

  const nameOf = ({ version, dueMs }) =>
    puts.some((put) => put.version === version && put.series) ? `${version} at ${dueMs}` : `${version}`;
  const done = new Set();
  for (const name of effects.map(nameOf)) {
    if (done.has(name)) yield ['repeated', `version ${name} took effect more than once`];
    done.add(name);
  }
  yield* judgeKeys(calls, nameOf);
  yield* judgeLedger(live, { effects, ledger, dead }, observes);

  for (const put of puts) {
    if (!isAcked(put) || live.some((other) => mayStop(other, put))) continue;
    if (put.series) {
      const missing = occurrences(put).filter((dueMs) => dueMs > put.ackedMs && !done.has(nameOf({ ...put, dueMs })));
      if (missing.length > 0) yield ['lost', `the series has no occurrence at ${missing.join(', ')}`];
    } else if (!done.has(`${put.version}`) && !endedWithoutEffect(put, ledger, effects)) {
      yield ['lost', `version ${put.version} was acknowledged and never delivered`];
    }
  }
  if (puts.some(({ kind, target }) => CALLED.includes(kind) || target)) {
    const called = new Set(calls.map(nameOf));
    for (const name of done) if (!called.has(name)) yield ['lost', `version ${name} was recorded and never run`];
  }
}

function* judgeKeys(calls, nameOf) {
  const keys = new Map();
  for (const call of calls) {
    const name = nameOf(call);
    if ((keys.get(name) ?? call.key) !== call.key) yield ['key', `version ${name} ran under two idempotency keys`];
    keys.set(name, call.key);
  }
  if (new Set(keys.values()).size < keys.size) yield ['key', 'two deliveries share an idempotency key'];
}

function* judgeLedger(live, { effects, ledger, dead }, observes) {
  const dues = (rows) => String(rows.map(({ dueMs }) => dueMs).sort());
  if (dues(effects) !== dues(ledger.filter(({ outcome }) => outcome === 'delivered'))) {
    yield ['ledger', 'the delivered rows of the ledger are not the effects'];
  }
  const heeded = observes ? live.filter(({ op }) => op === 'erase') : live;
  for (const row of ledger) {
    const sources = live.filter((put) => isPut(put) && canBeDueAt(put, row.dueMs));
    if (sources.length === 0) yield ['unscheduled', `the ledger has a row due at ${row.dueMs}`];
    else if (row.outcome === 'pending') yield ['lost', 'it is still pending'];
    else if (!sources.some((put) => mayEndAs(put, row, heeded))) yield ['outcome', `it ended ${row.outcome}`];
    else if (row.outcome === 'dead' && dead.length === 0) yield ['lost', 'it ended dead, with no dead letter'];
  }
}

function mayEndAs(put, { outcome, atMs, dueMs }, commands) {
  // A replace with the same content stops this delivery too, and makes another in its place.
  const isSavedAgain = (other) => other.op === 'replace' && other !== put;
  if (outcome === 'cancelled') return commands.some((other) => mayStop(other, put) || isSavedAgain(other));
  if (outcome === 'expired') return atMs >= dueMs + (put.expiresAfterMs ?? Infinity);
  return outcome === (ENDS_AS[put.kind] ?? 'delivered');
}

function endedWithoutEffect(put, ledger, effects) {
  if (ledger.some(({ outcome, dueMs }) => !['delivered', 'cancelled'].includes(outcome) && canBeDueAt(put, dueMs)))
    return true;
  // A replace to a due time at which the id has already fired is a duplicate.
  return put.op === 'replace' && effects.some(({ dueMs }) => canBeDueAt(put, dueMs));
}

function canBeDueAt(put, dueMs) {
  if (put.series) return dueMs >= put.sentMs && occurrences(put).includes(dueMs);
  if (put.delayMs === undefined) return (put.dueTimes ?? [put.dueMs]).includes(dueMs);
  const latestMs = isAcked(put) ? put.ackedMs + ROUNDING_MS : Infinity;
  return dueMs >= put.sentMs + put.delayMs && dueMs <= latestMs + put.delayMs;
}

function occurrences({ series: { startMs, everyMs, count } }) {
  return Array.from({ length: count }, (_, index) => startMs + index * everyMs);
}

export function isStopper(other, put) {
  return other.op === 'cancel' || other.op === 'erase' || (other.op === 'replace' && other.version !== put.version);
}

/** However late it came: a reminder that an outage holds up can still be cancelled. */
export function mayStop(other, put) {
  if (other.sweep && !mayBeInRange(put, other.sweep)) return false;
  return isStopper(other, put) && !(isAcked(other) && other.ackedMs < put.sentMs);
}

/** A cancel by kind goes by when the reminder was scheduled, which was between its sending and its acknowledgement. */
function mayBeInRange(put, { fromMs, toMs }) {
  return put.sentMs <= toMs && !(isAcked(put) && put.ackedMs + ROUNDING_MS < fromMs);
}

/** Sent after the due time, and applied while no consumer had run since the reminder was scheduled. */
export const stopsAttempts = (command) => isAcked(command) && command.isBeforeAttempts === true;

export function stopsInTime(other, put, dueMs) {
  if (!isStopper(other, put) || !isAcked(other) || !isAcked(put)) return false;
  if (other.sweep && (put.sentMs < other.sweep.fromMs || put.ackedMs + ROUNDING_MS > other.sweep.toMs)) return false;
  return put.ackedMs < other.sentMs && other.ackedMs <= dueMs - CANCEL_NOTICE_MS;
}
