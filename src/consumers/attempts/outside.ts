/** The calls that are made outside any transaction: `run` and `onDead`. The test kit makes the same. */

import { idempotencyKey } from '../../core/flow/identity.js';
import type { Delivery, Failure } from '../../core/model.js';
import type { DueReminder, RunContext } from '../handlers.js';
import type { Work } from '../outcomes/work.js';
import type { Route, RunRoute } from '../routes.js';
import { type Caller, callUserCode, Interrupted, type Interruption, momentOf, TimedOut } from './calls.js';
import { applySchema, dueReminder, reminderFor } from './due-reminder.js';
import { noteFailure, traceAttempt } from './spans.js';

/** Leaves in a work what is to be recorded of a call that has ended. */
export type Ending = () => void;

/**
 * What `run` and its guard are given. Each field is worked out when it is read, since it costs more than many a call.
 * They are own properties all the same, so that the object can be spread.
 */
class Context {
  static readonly #FIELDS = Object.entries({
    idempotencyKey(this: Context) {
      return idempotencyKey(this.#work.delivery, this.#work.rerun);
    },
    signal(this: Context) {
      return this.#interruption.signal;
    },
  }).map(([name, get]) => ({ name, get, enumerable: true }));

  declare readonly idempotencyKey: string;
  declare readonly signal: AbortSignal;
  readonly #work: Work;
  readonly #interruption: Interruption;

  constructor(work: Work, interruption: Interruption) {
    this.#work = work;
    this.#interruption = interruption;
    for (const field of Context.#FIELDS) Object.defineProperty(this, field.name, field);
  }
}

const TURNED_DOWN = Symbol('turned down by its guard');

function run(work: Work, route: RunRoute, interruption: Interruption): unknown {
  const { handler, forward } = route;
  const context = new Context(work, interruption);
  if (handler.guard || handler.schema) return checkAndRun(work, route, interruption, context);
  return forward ? forward(work.delivery, context) : handler.run(reminderFor(route, work) as DueReminder, context);
}

async function checkAndRun(work: Work, route: RunRoute, interruption: Interruption, context: RunContext) {
  const { handler, forward } = route;
  if (handler.guard && !(await handler.guard(await reminderFor(route, work), context))) return TURNED_DOWN;
  const reminder = forward ? undefined : await reminderFor(route, work);
  if (interruption.reason) throw interruption.reason;
  return reminder ? handler.run(reminder, context) : forward?.(work.delivery, context);
}

/** Makes one attempt at an outside effect. Never rejects. */
export function callOutside(caller: Caller, work: Work, route: RunRoute, interruption: Interruption): Promise<Ending> {
  if (interruption.reason) return Promise.resolve(() => {});
  work.beginRun();
  const limit = { route, timeoutMs: route.timeoutMs, interruption };
  return traceAttempt(caller, route, [work], () =>
    callUserCode(caller, limit, [work.delivery], () => run(work, route, interruption)).then(
      (result) => () => (result === TURNED_DOWN ? work.end('skipped') : work.finishRun(result)),
      (error) => failed(caller, work, interruption, error),
    ),
  );
}

function failed(caller: Caller, work: Work, interruption: Interruption, error: unknown): Ending {
  if (interruption.reason instanceof Interrupted) return () => work.waitUntil(work.runAt);
  if (error instanceof TimedOut) interruption.abort(error);
  noteFailure(error);
  return () => work.fail(error, momentOf(caller));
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
