/**
 * Effects in a service's own database. There are two commits, in this order, and then the offsets:
 *
 * 1. The service's, with the effects and their idempotency keys.
 * 2. Ripen's, with the ledger rows. This transaction is opened first and stays open, so that the ledger still decides
 *    what is a duplicate and who holds a lease.
 *
 * After a crash between the two, a lost reply or a restore of Ripen's database, the delivery comes again and the ledger
 * takes it for new. Its key is then found, and its handler is not called. For the same reason no delivery is recorded as
 * failed, expired, cancelled or dead until the inbox has confirmed that its effect did not happen.
 */
import { idempotencyKey } from '../../core/flow/identity.js';
import { keepRunning } from '../../runtime/loops.js';
import { AlreadyRecorded } from '../../store/delivery/ledger.js';
import { readPrunedBefore } from '../../store/delivery/replays.js';
import { readOldPending } from '../../store/delivery/services.js';
import type { Database, TransactionOptions } from '../../store/pg/database.js';
import type { Transaction } from '../../store/pg/sql.js';
import {
  addKeys,
  claimKeys,
  correctKeys,
  type Earlier,
  findKeys,
  pruneService,
  settleKeys,
} from '../../store/service/inbox.js';
import type { Boundary } from '../../store/user-transactions/boundary.js';
import type { Ran } from '../attempts/effects.js';
import type { ConsumerContext } from '../context.js';
import type { Work } from './work.js';

const PRUNE_EVERY_MS = 2000;
const MOST_KEPT = 100_000;

const keyOf = (work: Work) => idempotencyKey(work.delivery, work.rerun);

/** Runs, in one transaction of the service's, the effects that have not committed before. */
export async function runOnce(
  { clock, group }: ConsumerContext,
  db: Database,
  works: readonly Work[],
  run: (fresh: Work[], boundary: Boundary) => Promise<Ran>,
  options: TransactionOptions,
): Promise<Ran> {
  const { name } = group.settings;
  const keys = works.map(keyOf);
  const atMs = Math.floor(clock.now());
  const after = (claim: typeof addKeys) => async (tx: Transaction, boundary: Boundary) => {
    const earlier = await claim(tx, name, keys, atMs);
    const outcomeOf = (index: number) => earlier.get(keys[index] as string);
    const fresh = works.filter((_, index) => outcomeOf(index) === undefined);
    const { skipped, unreached } = await run(fresh, boundary);
    if (skipped.length + unreached.length > 0) {
      await boundary.tidy();
      await correctKeys(tx, name, { skipped: skipped.map(keyOf), unreached: unreached.map(keyOf) });
    }
    return { skipped: [...skipped, ...works.filter((_, index) => outcomeOf(index) === 'skipped')], unreached };
  };
  // Repeats come only after a fault.
  const ran = await db.sharedTransaction(after(addKeys), options).catch((error) => {
    if (error instanceof AlreadyRecorded) return db.sharedTransaction(after(claimKeys), options);
    throw error;
  });
  if (!ran.unreached.includes(works[0] as Work)) group.witnesses.push({ key: keys[0] as string, atMs });
  return ran;
}

/** Before an attempt: ends the works whose effects have committed, so that `run` is not called for them again. */
export async function endRepeats({ group }: ConsumerContext, db: Database, works: readonly Work[]): Promise<void> {
  const asked = works.filter(usesInbox);
  endFound(asked, await findKeys(db, group.settings.name, asked.map(keyOf)));
}

/** Before outcomes are recorded: corrects those which say that an effect did not happen, if it did. */
export async function confirmOutcomes({ group }: ConsumerContext, db: Database, works: readonly Work[]): Promise<void> {
  const deniesEffect = ({ outcome, newFailure }: Work) =>
    outcome === 'pending' ? newFailure : outcome !== 'delivered';
  const asked = works.filter((work) => deniesEffect(work) && usesInbox(work));
  if (asked.length > 0) endFound(asked, await settleKeys(db, group.settings.name, [...new Set(asked.map(keyOf))]));
}

export function usesInbox({ route }: Work): boolean {
  return route?.mode !== 'run' || route.handler.commit !== undefined;
}

function endFound(works: readonly Work[], earlier: Earlier): void {
  for (const work of earlier.size > 0 ? works : []) {
    const outcome = earlier.get(keyOf(work));
    if (outcome) work.recover(outcome);
  }
}

/**
 * Follows the janitor's cutoff. A delivery can wait in `pending` for longer than that, with its effect committed and
 * not yet recorded, so the keys of those are kept.
 */
export function pruneInbox(context: ConsumerContext, service: { id: string; db: Database }): Promise<void> {
  const { clock, db, signal } = context;
  let prunedMs = 0;
  return keepRunning(context, "prune the service's inbox", async () => {
    const cutoffMs = await readPrunedBefore(db);
    if (cutoffMs > prunedMs) {
      const pending = await readOldPending(db, service.id, cutoffMs, MOST_KEPT);
      const kept = pending.map((row) => idempotencyKey(row, row.rerun));
      while (pending.length < MOST_KEPT && !signal.aborted && (await pruneService(service.db, cutoffMs, kept)));
      prunedMs = cutoffMs;
    }
    await clock.sleep(PRUNE_EVERY_MS, signal);
  });
}
