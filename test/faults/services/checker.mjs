/** Judges a run of the services: in each one's database, every reminder that any of them committed takes effect once. */
import { RECOVERY_BOUND_MS, recoveries } from '../checker/recovery.mjs';

export const SERVICES = ['orders', 'billing'];
export const KINDS = ['batch', 'single', 'flaky', 'outside', 'chain'];
const CANCEL_NOTICE_MS = 1000;
const LONGEST_TRANSACTION_MS = 8000;

/**
 * Evidence:
 * - `sent`: `{ service, id, kind, dueMs }`, and `cancels`: `{ id, ackedMs? }`, each of which committed with its command
 * - `effects`: `{ group, id, failure, atMs }`, with the last failure before it. A group has its service's name
 * - `ledger`: `{ group, id, outcome }`. Undefined if the janitor prunes it within the run
 * - `gaps`: `{ service?, fromMs, toMs }`, in which a service's database, or else Ripen's, may have lost commits
 * - `tried`: `{ service, id, kind, dueMs, atMs }`, logged before each command was written
 * - `dead`, `crashes`, and `faults`: `{ kind, startMs, endMs }`
 */
export function check({ sent, cancels, effects, ledger, dead, crashes, faults, gaps = [], tried = [] }) {
  // What a service committed in a gap may have been relayed before its row was lost, or not.
  const isInGap = (service, fromMs, toMs) =>
    gaps.some((gap) => service && gap.service === service && fromMs <= gap.toMs && toMs >= gap.fromMs);
  const unsure = tried.filter(({ service, atMs }) => isInGap(service, atMs, atMs + LONGEST_TRANSACTION_MS));
  const unsureIds = new Set(unsure.map(({ id }) => id));
  const committed = new Set(sent.map(({ id }) => id));
  const uncommitted = [...new Map(unsure.map((each) => [each.id, each])).values()].filter(
    ({ id }) => !committed.has(id),
  );
  const violations = [];
  const sorts = Object.fromEntries([...KINDS, 'timely-cancel'].map((sort) => [sort, 0]));
  const keyOf = ({ group, id }) => `${group} ${id}`;
  const unexplained = new Map();
  for (const effect of effects) unexplained.set(keyOf(effect), [...(unexplained.get(keyOf(effect)) ?? []), effect]);
  const outcomes = ledger && new Map(ledger.map((row) => [keyOf(row), row.outcome]));
  const cancelOf = new Map(cancels.map((cancel) => [cancel.id, cancel]));
  const deliveries = [];

  for (const { service, id, kind, dueMs } of [...sent, ...uncommitted]) {
    const cancel = cancelOf.get(id);
    for (const group of SERVICES) {
      const note = (rule, message) => violations.push({ rule, message, id, group });
      const key = keyOf({ group, id });
      const own = unexplained.get(key) ?? [];
      unexplained.delete(key);
      // For another service's group a cancel counts only from when it is relayed, which nobody here can see.
      const isSure = cancel && !isInGap(service, cancel.sentMs, cancel.ackedMs);
      const isTimely = group === service && isSure && cancel.ackedMs <= dueMs - CANCEL_NOTICE_MS;
      if (isTimely) sorts['timely-cancel']++;
      if (own.length === 0) {
        if (!cancel && committed.has(id)) note('lost', 'it had no effect');
        if (outcomes?.get(key) === 'delivered') note('lost', 'the ledger says delivered, and it had no effect');
        continue;
      }
      const [{ atMs, failure }] = own;
      sorts[kind]++;
      deliveries.push({ owedMs: dueMs, atMs });
      if (own.length > 1) note('repeated', `it took effect ${own.length} times`);
      if (isTimely) note('cancel-ignored', `it was cancelled ${dueMs - cancel.ackedMs} ms before its due time`);
      // A handler whose effect was lost schedules its follow-up again, for a later time.
      if (atMs < dueMs && !unsureIds.has(id)) note('early', `it took effect ${dueMs - atMs} ms early`);
      if (kind === 'flaky' && !failure) note('torn', 'the write of a failed attempt was committed');
      if (failure && failure !== 'flaky') note('attempt-used', `an attempt failed: ${failure}`);
      const outcome = outcomes?.get(key);
      // After a restore, a cancel that came too late the first time can keep the reminder from being released again.
      const isRecorded = !outcomes || outcome === 'delivered' || (cancel && !outcome);
      if (!isRecorded) note('unrecorded', `it took effect, and the ledger says ${outcome ?? 'nothing'}`);
    }
  }

  const note = (rule, message) => violations.push({ rule, message });
  for (const key of unexplained.keys()) note('phantom', `${key} took effect, and was never committed`);
  for (const { id, reason, error } of dead) note('dead-letter', `${id} became a dead letter (${reason}): ${error}`);
  for (const message of crashes) note('crash', message);
  for (const sort in sorts) if (sorts[sort] === 0) note('absent', `no reminder of the sort ${sort} was judged`);
  const recovered = recoveries(faults, deliveries);
  for (const { kind, recoveryMs } of recovered) {
    if (recoveryMs > RECOVERY_BOUND_MS) note('slow-recovery', `delivery took ${recoveryMs} ms after ${kind}`);
  }
  const totals = { reminders: sent.length, cancels: cancels.length, effects: effects.length, sorts };
  return { violations, faults: recovered, totals };
}
