/** The calls that are made outside any transaction: `run` and `onDead`. The test kit makes the same. */

import { idempotencyKey } from '../../core/flow/identity.js';
import type { Delivery, Failure } from '../../core/model.js';
import type { Work } from '../outcomes/work.js';
import type { Route, RunRoute } from '../routes.js';
import { type Caller, callUserCode, Interrupted, type Interruption, momentOf, TimedOut } from './calls.js';
import { applySchema, dueReminder, reminderFor } from './due-reminder.js';
import { noteFailure, traceAttempt } from './spans.js';

/** Leaves in a work what is to be recorded of a call that has ended. */
export type Ending = () => void;

/** Makes one attempt at an outside effect. Never rejects. */
export function callOutside(caller: Caller, work: Work, route: RunRoute, interruption: Interruption): Promise<Ending> {
  const { handler, timeoutMs } = route;
  const context = {
    idempotencyKey: idempotencyKey(work.delivery, work.rerun),
    get signal() {
      return interruption.signal;
    },
  };
  const attempt = async (): Promise<Ending> => {
    if (handler.guard && !(await handler.guard(await reminderFor(route, work), context)))
      return () => work.end('skipped');
    const given = route.forward ? undefined : reminderFor(route, work);
    const reminder = given instanceof Promise ? await given : given;
    if (interruption.reason) throw interruption.reason;
    const result = await (reminder ? handler.run(reminder, context) : route.forward?.(work.delivery, context));
    return () => work.finishRun(result);
  };
  const failed = (error: unknown): Ending => {
    if (interruption.reason instanceof Interrupted) return () => work.waitUntil(work.runAt);
    if (error instanceof TimedOut) interruption.abort(error);
    noteFailure(error);
    return () => work.fail(error, momentOf(caller));
  };
  if (interruption.reason) return Promise.resolve(() => {});
  work.beginRun();
  const limit = { route, timeoutMs, interruption };
  return traceAttempt(caller, route, [work], () => callUserCode(caller, limit, [work.delivery], attempt).catch(failed));
}

export interface DeadDelivery {
  delivery: Delivery;
  rerun: number;
  attempts: number;
  failures: readonly Failure[];
  reason: string;
  error: string;
}

/** Calls the route's `onDead`, if it has one. A payload that does not fit the schema is given as it is. */
export async function tellDead(caller: Caller, route: Route, dead: DeadDelivery, timeoutMs: number): Promise<void> {
  if (!route.handler.onDead) return;
  const { delivery, rerun, attempts, failures, reason, error } = dead;
  const reminder = dueReminder(delivery, attempts, failures);
  await callUserCode(caller, { route, timeoutMs, what: 'onDead' }, [], async () => {
    // Half the time at most, since a schema that hangs may be why the reminder is dead.
    const limit = { route, timeoutMs: Math.min(route.timeoutMs, timeoutMs / 2) };
    await callUserCode(caller, limit, [], () => applySchema(route, reminder)).catch(() => {});
    await route.handler.onDead?.(reminder, { reason, error, idempotencyKey: idempotencyKey(delivery, rerun) });
  });
}
