/**
 * The reminder as user code sees it. Each call gets a copy of its own, made from the delivery and passed through the
 * schema, so that nothing one call does to it reaches another.
 */

import { orderKeyOf } from '../../core/flow/order.js';
import { copyFailures, PermanentError } from '../../core/flow/retry.js';
import { decodePayload, userHeaderBytes, userHeaders } from '../../core/input/payload.js';
import type { Delivery, Failure } from '../../core/model.js';
import type { DueReminder } from '../handlers.js';
import type { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import { type Caller, callUserCode, momentOf, TimedOut } from './calls.js';

/** The copy that `checkPayload` made, kept for the first call so that the schema need not run twice. */
const unused = new WeakMap<Work, DueReminder>();

export function dueReminder(delivery: Delivery, attempt: number, failures: readonly Failure[]): DueReminder {
  const payloadBytes = delivery.payload && Buffer.from(delivery.payload);
  const reminder: DueReminder = {
    id: delivery.id,
    kind: delivery.kind,
    payload: decodePayload(payloadBytes, delivery.headers),
    payloadBytes,
    dueAt: new Date(delivery.dueAt),
    attempt,
    failures: copyFailures(failures),
    tags: [...delivery.tags],
    headers: userHeaders(delivery.headers),
    headerBytes: userHeaderBytes(delivery.headers),
  };
  const orderKey = orderKeyOf(delivery);
  if (orderKey !== null) reminder.orderKey = orderKey;
  return reminder;
}

/** Puts the schema's output in place of the payload, or says why the payload does not fit. */
export async function applySchema(route: Route, reminder: DueReminder): Promise<string | undefined> {
  const result = await route.handler.schema?.['~standard'].validate(reminder.payload);
  if (!result?.issues) {
    if (result) reminder.payload = result.value;
    return undefined;
  }
  const issues = result.issues.slice(0, 5).map(({ path = [], message }) => {
    const keys = path.map((part) => String(typeof part === 'object' ? part.key : part));
    return `${['payload', ...keys].join('.')}: ${message}`;
  });
  return issues.join('; ');
}

/**
 * Returns whether a waiting work may go to its handler. If not, it is a dead letter, or has failed an attempt, or is
 * still waiting because the schema outlasted `patienceMs`.
 */
export async function checkPayload(caller: Caller, route: Route, work: Work, patienceMs = Infinity): Promise<boolean> {
  if (!route.handler.schema) return true;
  const reminder = copyFor(work);
  try {
    const limit = { route, timeoutMs: Math.min(route.timeoutMs, patienceMs), what: 'the schema' };
    const misfit = await callUserCode(caller, limit, [work.delivery], () => applySchema(route, reminder));
    if (misfit === undefined) unused.set(work, reminder);
    else work.giveUp('invalid-payload', misfit);
    return misfit === undefined;
  } catch (error) {
    if (!(error instanceof TimedOut) || patienceMs >= route.timeoutMs) work.fail(error, momentOf(caller));
    return false;
  }
}

/** A copy for one call. A schema is user code, so ask for it within the call's time limit. */
export function reminderFor(route: Route, work: Work): DueReminder | Promise<DueReminder> {
  return route.handler.schema ? checkedCopyFor(route, work) : copyFor(work);
}

export async function remindersFor(route: Route, works: readonly Work[]): Promise<DueReminder[]> {
  if (!route.handler.schema) return works.map(copyFor);
  const reminders: DueReminder[] = [];
  for (const work of works) reminders.push(await checkedCopyFor(route, work));
  return reminders;
}

async function checkedCopyFor(route: Route, work: Work): Promise<DueReminder> {
  const checked = unused.get(work);
  unused.delete(work);
  if (checked) return checked;
  const reminder = copyFor(work);
  const misfit = await applySchema(route, reminder);
  if (misfit === undefined) return reminder;
  throw new PermanentError(`the schema took the payload once, and then refused it: ${misfit}`);
}

function copyFor({ delivery, attempts, failures, state }: Work): DueReminder {
  return dueReminder(delivery, state.is === 'waiting' ? attempts + 1 : attempts, failures);
}
