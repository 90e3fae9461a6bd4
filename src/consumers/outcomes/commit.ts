/** Writes outcomes and runs their effects in one transaction. */
import { idempotencyKey } from '../../core/flow/identity.js';
import { atMost } from '../../kafka/connection/waiting.js';
import { keepTrying } from '../../runtime/loops.js';
import { reportDead } from '../../runtime/reading.js';
import type { DeadLetter } from '../../store/delivery/dead-letters.js';
import { ASK_ERASURES } from '../../store/flow/erasures.js';
import { type Transaction, tryLock, waitForLock } from '../../store/pg/sql.js';
import type { Boundary } from '../../store/user-transactions/boundary.js';
import { endStopped } from '../attempts/checks.js';
import { commitApart, type EffectFailed, type Ran, runEffects, transactionTimeoutMs } from '../attempts/effects.js';
import { honourCancels } from '../attempts/service-cancels.js';
import type { ConsumerContext } from '../context.js';
import { changedLines, moveLinesOn } from '../queue/lines.js';
import { type Party, type Route, SEVERAL } from '../routes.js';
import { blame, type Tries } from './blame.js';
import { unlessDeadlocked } from './deadlock.js';
import { confirmOutcomes, runOnce } from './inbox.js';
import type { CommitPart } from './side-by-side.js';
import type { Work, WorkRow } from './work.js';

export interface Written {
  /** The work that this transaction has the right to do: not duplicates, and not under a lost lease. */
  accepted: Work[];
  dead: DeadLetter[];
  /** Gives what is left to write after the effects, if anything. `changed` has the rows that were not delivered after all. */
  afterEffects(changed: ReadonlyMap<Work, WorkRow>): (() => Promise<unknown>) | false;
  /** Called after the commit. */
  onCommit?(): void;
}

/** Writes each work's outcome. Throwing `StartAgain` repeats the transaction at once. */
export type Write = (tx: Transaction, works: readonly Work[]) => Promise<Written>;
export class StartAgain extends Error {}

const SHORTEST_TIMEOUT_MS = 10_000;
const FAILURES_LOGGED = 10;

const LOCK_POLL_MS = 5;

/**
 * Attempts begin in the first half of a deadline. A lane waits for them to its end, and no longer. The short one is well
 * within a cancel's notice, and the long one is for transactions that keep no other kind waiting.
 */
export const DEADLINE_MS = { short: 400, long: 4000 };

/** A transaction's calls have outlasted the lane's deadline. */
class Overrun extends Error {}

/**
 * Resolves when all is committed, waiting out any outage. With a deadline, effects that outlast it are rolled back and put
 * off. Without one, failures are seen through, since the queue has nowhere further to put them.
 */
export function commitOutcomes(
  context: ConsumerContext,
  works: readonly Work[],
  write: Write,
  deadlineMs?: number,
): Promise<void> {
  const { clock, group, signal } = context;
  const beginMs = (deadlineMs ?? DEADLINE_MS.long) / 2;
  const searchUntil = deadlineMs ? clock.now() + beginMs : Infinity;
  const own = works.find((work) => work.hasEffect)?.route;
  const route = works.some((work) => work.hasEffect && work.route !== own) ? SEVERAL : own;
  const commitPart: CommitPart = (part, mayOverlap) => {
    const calling = { route, beginMs, deadlineMs, mayOverlap };
    const commit = (some: readonly Work[]) => {
      const tries = { blameless: 0 };
      return keepTrying(context, 'write the ledger', () => tryToCommit(context, some, write, tries, calling));
    };
    return part.length > 0 ? commitApart(context, part, commit, searchUntil) : commit(part).then(() => {});
  };
  if (!route) return commitPart(works, false);
  return group.sideBySide(route).commit(works, commitPart, { beginMs, canWait: !deadlineMs, signal });
}

interface Calling {
  route: Party | undefined;
  beginMs: number;
  deadlineMs: number | undefined;
  /** Ripen has put other transactions of the handler beside this one. */
  mayOverlap: boolean;
}

/** Rejects if Ripen's own statements fail, which is an outage, and returns a failure of user code. */
async function tryToCommit(
  context: ConsumerContext,
  works: readonly Work[],
  write: Write,
  tries: Tries,
  calling: Calling,
): Promise<EffectFailed | undefined> {
  const { clock, group, signal } = context;
  const { route, mayOverlap } = calling;
  const service = group.settings.home?.db;
  for (;;) {
    let ran: Work[] = [];
    let ranUntil = 0;
    let wasConnectionLost = false;
    const hasEffects = works.some((work) => work.hasEffect);
    const takesTurn = hasEffects && route && group.sideBySide(route).isOneAtATime;
    const timeoutMs = timeoutOf(works);
    const options = { timeoutMs, onLost: () => (wasConnectionLost = true) };
    const run = (effects: Work[], boundary: Boundary) => {
      ran = effects;
      return callEffects(context, effects, boundary, calling).finally(() => (ranUntil = clock.now()));
    };
    const transact = async (tx: Transaction, boundary?: Boundary) => {
      if (takesTurn) await takeTurn(context, tx, calling);
      await endStopped(context, tx, works);
      if (service) {
        await honourCancels(
          context,
          service,
          works.filter((work) => work.state.is === 'handling' && !work.lease),
        );
        await confirmOutcomes(context, service, works);
      }
      const written = await write(tx, works);
      const effects = written.accepted.filter((work) => work.hasEffect);
      let left: Ran = { skipped: [], unreached: [] };
      if (service && effects.length > 0) {
        left = await runOnce(context, service, effects, run, options);
        // They have committed, so whatever fails from here on is no fault of theirs.
        ran = [];
      } else if (boundary && effects.length > 0) left = await run(effects, boundary);
      const rest = written.afterEffects(changedRows(left));
      if (rest) await boundary?.tidy();
      if (rest) await rest();
      return { written, ...left };
    };
    try {
      const begin = !service && hasEffects ? 'sharedTransaction' : 'transaction';
      const firstQueries = [ASK_ERASURES, ...(hasEffects ? group.marks.firstQueries : [])];
      const { written, skipped, unreached } = await context.db[begin](transact, {
        ...(service ? { timeoutMs } : options),
        firstQueries,
      });
      for (const work of skipped) work.end('skipped');
      for (const work of unreached) work.putOff();
      await moveLinesOn(context, changedLines(written.accepted));
      report(context, written);
      return undefined;
    } catch (error) {
      if (error instanceof Overrun) for (const work of works) if (work.hasEffect) work.putOff();
      if (error instanceof StartAgain || error instanceof Overrun) continue;
      if (service && ran.length === 0) {
        // The outage is proven, and explains the connections that were lost before it.
        tries.blameless = 0;
        // A lease that a stopping process let run out would count as an attempt.
        const leased = signal.aborted ? works.filter((work) => work.lease && work.state.is === 'handling') : [];
        for (const work of leased) work.putOff();
        if (leased.length > 0) continue;
      }
      if (ran.length === 0) throw error;
      const wasBesideOthers = mayOverlap && !takesTurn;
      const failure = await blame(context, { error, ran, ranUntil, wasConnectionLost, route, wasBesideOthers }, tries);
      if (failure) return failure;
    }
  }
}

/** The deadline counts from the first call, because a slow Postgres is no handler's fault. */
async function callEffects(
  context: ConsumerContext,
  works: Work[],
  boundary: Boundary,
  calling: Calling,
): Promise<Ran> {
  const { route, beginMs, deadlineMs } = calling;
  const { pace, streak } = context.group.sideBySide(route as Party);
  const startedAt = performance.now();
  const givenUp = new AbortController();
  let hasEnded = false;
  // Where several handlers share the transaction, each is timed too, so that a slow one is known and kept apart.
  let atWork = { pace, count: 0, since: startedAt };
  const endTurn = () => atWork.pace.note(atWork.count, performance.now() - atWork.since);
  const onRoute = (next: Route, count: number) => {
    endTurn();
    atWork = { pace: context.group.sideBySide(next).pace, count, since: performance.now() };
  };
  const limits = { withinMs: beginMs, givenUp: givenUp.signal, streak, ...(route === SEVERAL && { onRoute }) };
  const db = context.group.settings.home?.db ?? context.db;
  const effects = runEffects(context, works, boundary, limits);
  const calls = unlessDeadlocked(effects, db, boundary.pid, givenUp).finally(() => (hasEnded = true));
  if (deadlineMs) await atMost(deadlineMs, calls);
  if (deadlineMs && !hasEnded) {
    givenUp.abort();
    atWork.pace.noteOverrun(deadlineMs);
    streak?.break();
    throw new Overrun();
  }
  const left = await calls.catch((error) => {
    streak?.break();
    throw error;
  });
  endTurn();
  pace.note(works.length - left.unreached.length, performance.now() - startedAt);
  return left;
}

/** Waits until no other transaction of the handler is open, in any process that has met a clash. */
async function takeTurn(
  { clock, group, namespace }: ConsumerContext,
  tx: Transaction,
  calling: Calling,
): Promise<void> {
  const name = `ripen handler ${namespace} ${group.settings.groupNo} ${calling.route?.name}`;
  if (!calling.deadlineMs) return waitForLock(tx, name);
  for (const until = clock.now() + calling.beginMs; !(await tryLock(tx, name)); await clock.sleep(LOCK_POLL_MS)) {
    if (clock.now() > until) throw new Overrun();
  }
}

function changedRows({ skipped, unreached }: Ran): Map<Work, WorkRow> {
  const rows = new Map<Work, WorkRow>();
  for (const work of skipped) rows.set(work, { ...work.row, outcome: 'skipped' });
  for (const work of unreached) rows.set(work, { ...work.row, outcome: 'pending', attempts: work.attempts - 1 });
  return rows;
}

/** A second more than any handler may take, so that the handler's own timeout is the one reported. */
function timeoutOf(works: readonly Work[]): number {
  let timeoutMs = SHORTEST_TIMEOUT_MS;
  for (const { hasEffect, route } of works) {
    if (hasEffect && route) timeoutMs = Math.max(timeoutMs, transactionTimeoutMs(route));
  }
  return timeoutMs + 1000;
}

function report(context: ConsumerContext, { accepted, dead, onCommit }: Written): void {
  const { meter, log, group } = context;
  const { name } = group.settings;
  const nowMs = context.clock.now();
  const counts = { delivered: 0, skipped: 0, expired: 0, cancelled: 0, dead: 0, pending: 0 };
  const failed: Work[] = [];
  for (const work of accepted) {
    const { delivery, lane, outcome, runAt } = work;
    counts[outcome]++;
    if (outcome === 'pending' && !work.isUnderWay) context.notePending({ kind: delivery.kind, lane, runAt });
    if (outcome === 'delivered' && work.attempts === 1 && work.replayNo === null && !work.wasSnoozed)
      meter.lateness(name, nowMs - delivery.dueAt);
    if (work.newFailure) failed.push(work);
  }
  for (const outcome of ['delivered', 'skipped', 'expired', 'cancelled'] as const) {
    if (counts[outcome] > 0) meter.count(outcome, name, counts[outcome]);
  }
  if (failed.length > 0) meter.count('failed', name, failed.length);
  for (const { delivery, attempts, newFailure } of failed.slice(0, FAILURES_LOGGED)) {
    const fields = { group: name, count: failed.length, id: delivery.id, kind: delivery.kind, attempt: attempts };
    log.warn({ ...fields, error: newFailure?.message }, 'an attempt failed');
  }
  reportDead(context, name, dead);
  onCommit?.();
}

/** The dead letters of the work that has ended as one. */
export function deadLettersOf({ wire, group }: ConsumerContext, works: readonly Work[]): DeadLetter[] {
  const { groupNo } = group.settings;
  const letters: DeadLetter[] = [];
  for (const { state, delivery, rerun, attempts, failures, route } of works) {
    if (state.is !== 'dead') continue;
    letters.push({
      reason: state.reason,
      error: state.error,
      source: `group/${groupNo}/${idempotencyKey(delivery, rerun)}`,
      stage: 'consumer',
      groupNo,
      id: delivery.id,
      kind: delivery.kind,
      record: { key: null, value: wire.encodeStoredDelivery(delivery), headers: [] },
      failed: { delivery, rerun, attempts, failures, notify: route?.handler.onDead !== undefined },
    });
  }
  return letters;
}
