/** Runs the user code that belongs in the transaction that records an outcome. */
import type { ClientBase } from 'pg';
import { whileHandling } from '../core/handling.js';
import { groupBy } from '../core/lists.js';
import { type Caller, within } from './calls.js';
import type { DueReminder } from './handlers.js';
import type { Route } from './routes.js';
import type { Work } from './work.js';

export const TRANSACTION_TIMEOUT_MS = 30_000;

/** User code failed. The cause lies with one of `suspects`. */
export class EffectFailed extends Error {
  constructor(
    cause: unknown,
    readonly suspects: readonly Work[],
  ) {
    super('an effect failed', { cause });
  }
}

/** Returns the work that a guard turned down. Changes no outcome, since the transaction may yet roll back. */
export async function runEffects(caller: Caller, works: readonly Work[], tx: ClientBase): Promise<Work[]> {
  const context = { tx };
  const skipped: Work[] = [];
  const call = async <T>(route: Route, suspects: readonly Work[], effect: (reminders: DueReminder[]) => T) => {
    const reminders = suspects.map((work) => work.reminder as DueReminder);
    const timeoutMs = route.mode === 'run' ? TRANSACTION_TIMEOUT_MS : route.timeoutMs;
    try {
      return await within(caller.clock, timeoutMs, () =>
        whileHandling(caller.namespace, reminders, () => effect(reminders)),
      );
    } catch (error) {
      throw new EffectFailed(error, suspects);
    }
  };

  const withEffects = works.filter((work) => work.effect !== undefined);
  for (const [route, all] of groupBy(withEffects, (work) => work.route as Route)) {
    const batch: Work[] = [];
    for (const work of all) {
      const reminder = work.reminder as DueReminder;
      if (route.mode === 'run') await call(route, [work], () => route.handler.commit?.(reminder, work.result, context));
      else if (route.handler.guard && !(await call(route, [work], () => route.handler.guard?.(reminder, context)))) {
        skipped.push(work);
      } else if (route.mode === 'transaction')
        await call(route, [work], () => route.handler.transaction(reminder, context));
      else batch.push(work);
    }
    if (route.mode === 'transactionBatch' && batch.length > 0) {
      await call(route, batch, (reminders) => route.handler.transactionBatch(reminders, context));
    }
  }
  return skipped;
}
