/**
 * Tells an outage from a failure of user code, once a transaction has failed in which user code ran. Ripen's statements
 * come first in each try, so an error that looks like an outage is the reminder's if it returns once they have worked.
 */
import { isRipenError, messageOf } from '../../core/errors.js';
import { formatDuration } from '../../core/input/duration.js';
import { isContention, isDiskFull, isLockRefused, isOutage } from '../../store/pg/errors.js';
import { databaseNow } from '../../store/pg/sql.js';
import { Interrupted, TimedOut } from '../attempts/calls.js';
import { EffectFailed } from '../attempts/effects.js';
import type { ConsumerContext } from '../context.js';
import type { Party } from '../routes.js';
import { Deadlocked } from './deadlock.js';
import type { Work } from './work.js';

// A deadlock or a lost connection is nobody's fault, unless it keeps happening just when the handler runs.
const BLAMELESS_TRIES = 4;
// A service's database that takes this long to roll back and answer is itself why a handler timed out.
const SLUGGISH_MS = 1000;

export interface FailedTry {
  error: unknown;
  /** The works whose effects it called, and when the calls ended. */
  ran: readonly Work[];
  ranUntil: number;
  wasConnectionLost: boolean;
  route: Party | undefined;
  /** Ripen had put other transactions of the handler beside it. */
  wasBesideOthers: boolean;
}

/** Counted over all tries at the same works. */
export interface Tries {
  blameless: number;
}

/** Returns the failure if it is the user code's, and nothing if the transaction is to be tried again. Throws an outage. */
export async function blame(
  context: ConsumerContext,
  { error, ran, ranUntil, wasConnectionLost, route, wasBesideOthers }: FailedTry,
  tries: Tries,
): Promise<EffectFailed | undefined> {
  const service = context.group.settings.home?.db;
  // A failed commit points at nobody in particular.
  const failure = error instanceof EffectFailed ? error : new EffectFailed(error, ran);
  const { cause } = failure;
  // The inbox's small rows may still fit on a disk that has no room for the handler's.
  if (cause instanceof Interrupted || (service && isDiskFull(cause))) throw cause;
  // A handler also times out when Postgres hangs.
  if (cause instanceof TimedOut) {
    await databaseNow(service ?? context.db);
    if (service && context.clock.now() - ranUntil > SLUGGISH_MS) throw cause;
  }

  const isContended = cause instanceof Deadlocked || isContention(cause);
  // Waiting for a row that the handler's other transactions hold is Ripen's doing, and is not counted.
  const isCrowded = wasBesideOthers && (cause instanceof TimedOut || isLockRefused(cause) || isContended);
  if (route && (isCrowded || isContended)) noteClash(context, route, cause);
  if (isCrowded) return undefined;

  const isCutOff = wasConnectionLost || isRipenError(error, 'database-unavailable');
  const isBlameless = isCutOff || isContended;
  const triesAllowed = isBlameless ? BLAMELESS_TRIES : isOutage(cause) ? 2 : 1;
  if (++tries.blameless >= triesAllowed) return isBlameless ? new EffectFailed(cause, ran) : failure;
  if (!isCutOff) return undefined;
  const { id, kind } = (failure.suspects[0] as Work).delivery;
  context.log.warn({ id, kind, error: messageOf(cause) }, 'lost Postgres under a handler, which is called again');
  throw cause;
}

function noteClash({ group, log }: ConsumerContext, route: Party, cause: unknown): void {
  const forMs = group.sideBySide(route).noteClash();
  if (forMs === 0) return;
  const fields = { group: group.settings.name, kind: route.name, error: messageOf(cause) };
  log.warn(
    fields,
    `a handler's transactions may block each other, so they go one at a time for ${formatDuration(forMs)}`,
  );
}
