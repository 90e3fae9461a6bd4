/**
 * Records outcomes and runs their effects in one transaction. When an effect fails, the whole transaction rolls
 * back and its two halves are tried apart, until the guilty reminder is known. Its neighbours lose no attempt.
 */
import { isRipenError } from '../core/errors.js';
import { idempotencyKey } from '../core/identity.js';
import { persist } from '../core/persist.js';
import { reportDead } from '../reading.js';
import { Abandoned } from '../store/database.js';
import { isContention, isOutage } from '../store/database-errors.js';
import type { DeadLetter } from '../store/dead-letters.js';
import { setOutcomes } from '../store/ledger.js';
import { sqlState, type Transaction } from '../store/sql.js';
import { Interrupted, TimedOut } from './calls.js';
import type { ConsumerContext } from './context.js';
import { EffectFailed, runEffects, TRANSACTION_TIMEOUT_MS } from './effects.js';
import { conclude, fail, type Work } from './work.js';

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

// A deadlock or a lost connection is nobody's fault, unless it keeps happening just when the handler runs.
const BLAMELESS_TRIES = 4;
const IN_FAILED_TRANSACTION = '25P02';

/** Resolves when all is committed, waiting out any outage of Postgres. */
export async function record(context: ConsumerContext, works: readonly Work[], write: Write): Promise<void> {
  if (works.length === 0) return;
  const tries = { blameless: 0 };
  const failure = await persist(context, 'write the ledger', () => tryToRecord(context, works, write, tries));
  if (!failure) return;
  const [suspect, ...others] = failure.suspects;
  if (suspect && others.length === 0)
    fail(suspect, failure.cause, { nowMs: context.clock.now(), random: context.random });
  if (works.length === 1) return record(context, works, write);
  const half = Math.ceil(works.length / 2);
  await record(context, works.slice(0, half), write);
  await record(context, works.slice(half), write);
}

/** Rejects for an outage, and returns a failure of user code. */
async function tryToRecord(
  context: ConsumerContext,
  works: readonly Work[],
  write: Write,
  tries: { blameless: number },
) {
  const { groupNo } = context.group.settings;
  for (;;) {
    let ran: Work[] = [];
    let lost = false;
    const transact = async (tx: Transaction) => {
      const written = await write(tx, works);
      ran = written.accepted.filter((work) => work.effect !== undefined);
      const skipped = await runEffects(context, ran, tx.client).catch((error: EffectFailed) => {
        // A handler that is still running could write into whatever transaction its connection served next.
        throw error.cause instanceof TimedOut ? new Abandoned(error) : error;
      });
      await setOutcomes(
        tx,
        groupNo,
        skipped.map((work) => ({ ...work, outcome: 'skipped' })),
      );
      return { written, skipped };
    };
    try {
      const options = { timeoutMs: timeoutOf(works), onLost: () => (lost = true) };
      const { written, skipped } = await context.db.transaction(transact, options);
      for (const work of skipped) conclude(work, 'skipped');
      report(context, written);
      return undefined;
    } catch (error) {
      if (error instanceof StartAgain) continue;
      if (ran.length === 0) throw error;
      const cause = error instanceof EffectFailed ? error.cause : error;
      if (cause instanceof Interrupted) throw cause;
      if (!lost && isOutage(cause) && sqlState(cause)) throw cause;
      const blameless = lost || isContention(cause) || (cause === error && isRipenError(cause, 'database-unavailable'));
      if (blameless && ++tries.blameless < BLAMELESS_TRIES) {
        if (isContention(cause)) continue;
        throw cause;
      }
      // A failed commit, or a statement after an error that some handler swallowed, points at nobody in particular.
      const isPinned = error instanceof EffectFailed && sqlState(cause) !== IN_FAILED_TRANSACTION && !blameless;
      return isPinned ? error : new EffectFailed(cause, ran);
    }
  }
}

/** A second more than any handler may take, so that the handler's own timeout is the one reported. */
function timeoutOf(works: readonly Work[]): number {
  let timeoutMs = 10_000;
  for (const { effect, route } of works) {
    if (effect && route)
      timeoutMs = Math.max(timeoutMs, effect === 'commit' ? TRANSACTION_TIMEOUT_MS : route.timeoutMs);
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
    if (outcome === 'delivered' && work.attempts === 1 && !work.replayed) meter.lateness(name, nowMs - delivery.dueAt);
    if (work.justFailed) failed.push(work);
  }
  for (const outcome of ['delivered', 'skipped', 'expired', 'cancelled'] as const) {
    if (counts[outcome] > 0) meter.count(outcome, name, counts[outcome]);
  }
  if (failed[0]) {
    const { delivery, attempts, failures } = failed[0];
    meter.count('failed', name, failed.length);
    const fields = { group: name, count: failed.length, id: delivery.id, kind: delivery.kind, attempt: attempts };
    log.warn({ ...fields, error: failures.at(-1)?.message }, 'an attempt failed');
  }
  reportDead(context, name, dead);
  onCommit?.();
}

/** The dead letters of the work that has ended as one. */
export function deadLettersOf({ wire, group }: ConsumerContext, works: readonly Work[]): DeadLetter[] {
  const { groupNo } = group.settings;
  const letters: DeadLetter[] = [];
  for (const { dead, delivery, rerun, attempts, failures, route } of works) {
    if (!dead) continue;
    letters.push({
      ...dead,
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
