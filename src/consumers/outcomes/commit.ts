/** Writes outcomes and runs their effects in one transaction. */
import { idempotencyKey } from '../../core/flow/identity.js';
import { keepTrying } from '../../runtime/loops.js';
import { reportDead } from '../../runtime/reading.js';
import type { DeadLetter } from '../../store/delivery/dead-letters.js';
import { setOutcomes } from '../../store/delivery/ledger.js';
import { addPending } from '../../store/delivery/pending.js';
import { ASK_ERASURES } from '../../store/flow/erasures.js';
import { type Transaction, waitForLock } from '../../store/pg/sql.js';
import type { Boundary } from '../../store/user-transactions/boundary.js';
import { commitApart, type EffectFailed, type Ran, runEffects, transactionTimeoutMs } from '../attempts/effects.js';
import { honourCancels } from '../attempts/service-cancels.js';
import type { ConsumerContext } from '../context.js';
import type { Route } from '../routes.js';
import { blame, type Tries } from './blame.js';
import { confirmOutcomes, runOnce } from './inbox.js';
import { changedLines, moveLinesOn } from './lines.js';
import type { CommitPart } from './side-by-side.js';
import type { Work } from './work.js';

export interface Written {
  /** The work that this transaction has the right to do: not duplicates, and not under a lost lease. */
  accepted: Work[];
  dead: DeadLetter[];
  /** Called after the commit. */
  onCommit?(): void;
}

/** Writes each work's outcome. Throwing `StartAgain` repeats the transaction at once. */
export type Write = (tx: Transaction, works: readonly Work[]) => Promise<Written>;
export class StartAgain extends Error {}

const SHORTEST_TIMEOUT_MS = 10_000;
const FAILURES_LOGGED = 10;

/**
 * How long a transaction is planned to take, and how long it goes on calling handlers. How long a slice goes on beginning
 * transactions, and looking for the reminders that fail. The rest becomes pending. The dispatcher must see its failures
 * through, since there is nowhere further to put them.
 */
const DEADLINES = {
  'shared lane': { partMs: 200, transactionMs: 400, beginMs: 400, searchMs: 400 },
  'own lane': { partMs: 500, transactionMs: 2000, beginMs: 4000, searchMs: Infinity },
  dispatcher: { partMs: 400, transactionMs: 1000, beginMs: 1500, searchMs: Infinity },
};

/** How long a lane that several kinds share waits for user code. */
export const PATIENCE_MS = 300;

/** Resolves when all is committed, waiting out any outage. `onSlow` is told if a transaction's calls outlast patience. */
export function commitOutcomes(
  context: ConsumerContext,
  works: readonly Work[],
  write: Write,
  where: keyof typeof DEADLINES = 'dispatcher',
  onSlow?: () => void,
): Promise<void> {
  const { clock, group, signal } = context;
  const { partMs, transactionMs, beginMs, searchMs } = DEADLINES[where];
  const startedAt = clock.now();
  const route = soleRouteOf(works);
  const firstQueries = where === 'dispatcher' ? undefined : [ASK_ERASURES];
  const watch = <T>(waiting: Promise<T>) => {
    const patience = onSlow && setTimeout(onSlow, PATIENCE_MS);
    return waiting.finally(() => clearTimeout(patience));
  };
  const commitPart: CommitPart = (part, mayOverlap) => {
    const calling = { withinMs: transactionMs, watch, route, firstQueries, mayOverlap };
    const commit = (some: readonly Work[]) => {
      const tries = { blameless: 0 };
      return keepTrying(context, 'write the ledger', () => tryToCommit(context, some, write, tries, calling));
    };
    return commitApart(context, part, commit, startedAt + searchMs);
  };
  if (!route) return commitPart(works, false);
  const isLate = () => signal.aborted || clock.now() > startedAt + beginMs;
  return group.sideBySide(route).commit(works, commitPart, { partMs, isLate, watch });
}

/** The handler of all the works that have an effect, if there is just one. */
function soleRouteOf(works: readonly Work[]): Route | undefined {
  const route = works.find((work) => work.hasEffect)?.route;
  return route && works.every((work) => !work.hasEffect || work.route === route) ? route : undefined;
}

/** One try at a transaction that finds its own works, none of which has an effect to run. */
export async function commitWritten(
  context: ConsumerContext,
  write: (tx: Transaction) => Promise<Written>,
): Promise<void> {
  await tryToCommit(context, [], write, { blameless: 0 }, { withinMs: 0, watch: (waiting) => waiting });
}

interface Calling {
  /** The transaction begins on no further reminder after this long. */
  withinMs: number;
  /** Wraps each wait for user code. */
  watch<T>(waiting: Promise<T>): Promise<T>;
  route?: Route | undefined;
  firstQueries?: string[] | undefined;
  /** Ripen has put other transactions of the handler beside this one. */
  mayOverlap?: boolean;
}

/** Rejects if Ripen's own statements fail, which is an outage, and returns a failure of user code. */
async function tryToCommit(
  context: ConsumerContext,
  works: readonly Work[],
  write: Write,
  tries: Tries,
  { withinMs, watch, route, firstQueries, mayOverlap }: Calling,
): Promise<EffectFailed | undefined> {
  const { clock, group, signal } = context;
  const service = group.settings.home?.db;
  const sideBySide = route && group.sideBySide(route);
  for (;;) {
    let ran: Work[] = [];
    let ranUntil = 0;
    let wasConnectionLost = false;
    const takesTurn = sideBySide?.isOneAtATime && works.some((work) => work.hasEffect);
    const timeoutMs = timeoutOf(works);
    const options = { timeoutMs, onLost: () => (wasConnectionLost = true) };
    const run = async (effects: Work[], boundary: Boundary) => {
      ran = effects;
      const startedAt = performance.now();
      const left = await watch(runEffects(context, effects, boundary, withinMs)).finally(
        () => (ranUntil = clock.now()),
      );
      sideBySide?.noteCalls(effects.length - left.unreached.length, performance.now() - startedAt);
      return left;
    };
    const transact = async (tx: Transaction, boundary?: Boundary) => {
      if (route && takesTurn) {
        await watch(waitForLock(tx, `ripen handler ${context.namespace} ${group.settings.groupNo} ${route.name}`));
      }
      const written = await write(tx, works);
      const effects = written.accepted.filter((work) => work.hasEffect);
      let left: Ran | undefined;
      if (service && effects.length > 0) {
        left = await runOnce(context, service, effects, run, options);
        // They have committed, so whatever fails from here on is no fault of theirs.
        ran = [];
      } else if (boundary) left = await run(effects, boundary);
      if (left && left.skipped.length + left.unreached.length > 0) {
        await boundary?.tidy();
        await correct(context, tx, left);
      }
      return { written, ...left };
    };
    try {
      if (service) {
        // The dispatcher has asked about the works that it leased.
        const unasked = works.filter((work) => work.hasEffect && !work.lease);
        await honourCancels(context, service, unasked);
        await confirmOutcomes(context, service, works);
      }
      const begin = !service && works.some((work) => work.hasEffect) ? 'sharedTransaction' : 'transaction';
      const {
        written,
        skipped = [],
        unreached = [],
      } = await context.db[begin](transact, { ...(service ? { timeoutMs } : options), firstQueries });
      for (const work of skipped) work.end('skipped');
      for (const work of unreached) work.putOff();
      await moveLinesOn(context, changedLines(written.accepted));
      report(context, written);
      return undefined;
    } catch (error) {
      if (error instanceof StartAgain) continue;
      if (service && ran.length === 0) {
        // The outage is proven, and explains the connections that were lost before it.
        tries.blameless = 0;
        // A lease that a stopping process let run out would count as an attempt.
        const leased = signal.aborted ? works.filter((work) => work.lease && work.state.is === 'handling') : [];
        for (const work of leased) work.putOff();
        if (leased.length > 0) continue;
      }
      if (ran.length === 0) throw error;
      const wasBesideOthers = Boolean(mayOverlap && !takesTurn);
      const failure = await blame(context, { error, ran, ranUntil, wasConnectionLost, route, wasBesideOthers }, tries);
      if (failure) return failure;
    }
  }
}

/** Puts right the rows that were written as delivered before their handlers ran. */
async function correct({ group, wire }: ConsumerContext, tx: Transaction, { skipped, unreached }: Ran): Promise<void> {
  const { groupNo } = group.settings;
  const waiting = unreached.map(({ row }) => ({ ...row, outcome: 'pending' as const, attempts: row.attempts - 1 }));
  await setOutcomes(tx, groupNo, [...skipped.map(({ row }) => ({ ...row, outcome: 'skipped' as const })), ...waiting]);
  await addPending(tx, groupNo, waiting, wire.encodeStoredDelivery);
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
    const { delivery, outcome, runAt } = work;
    counts[outcome]++;
    if (outcome === 'pending') context.notePending({ kind: delivery.kind, lane: delivery.lane, runAt });
    if (outcome === 'delivered' && work.attempts === 1 && !work.replayed && !work.wasSnoozed)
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
