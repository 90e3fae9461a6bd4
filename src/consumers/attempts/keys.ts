/** Asks a handler's `concurrency.key` or `rate.key` for the key under which each reminder takes its turn. */
import { createHash } from 'node:crypto';
import { printable } from '../../core/input/bad-input.js';
import { groupBy } from '../../core/lists.js';
import type { DueReminder } from '../handlers.js';
import { isWaiting, type Work } from '../outcomes/work.js';
import type { Route, Turns } from '../routes.js';
import { type Caller, callUserCode, momentOf } from './calls.js';
import { reminderFor } from './due-reminder.js';

// At intake, where others wait. What has no key by then is asked again from the queue, under its own timeout.
const INTAKE_TIMEOUT_MS = 300;

/** Gives the waiting works their keys, as far as that can be done at once and without error. */
export async function tryKeys(caller: Caller, works: readonly Work[]): Promise<void> {
  const keyed = works.filter((work) => work.route?.turns && isWaiting(work));
  const byRoute = [...groupBy(keyed, (work) => work.route as Route)];
  await Promise.all(byRoute.map(([route, own]) => tryRouteKeys(caller, route, route.turns as Turns, own)));
}

async function tryRouteKeys(caller: Caller, route: Route, turns: Turns, works: readonly Work[]): Promise<void> {
  const given: (string | undefined)[] = [];
  await callUserCode(caller, { route, timeoutMs: INTAKE_TIMEOUT_MS }, [], async () => {
    for (const work of works) {
      try {
        const key = callKey(route, turns, work);
        given.push(typeof key === 'string' ? key : await key);
      } catch {
        given.push(undefined);
      }
    }
  }).catch(() => {});
  const keys = new Map([...new Set(given)].map((key) => [key, key === undefined ? key : storedKey(turns, key)]));
  works.forEach((work, index) => {
    const key = keys.get(given[index]);
    if (key !== undefined) work.takeTurnAs(key);
  });
}

/**
 * Whether a waiting work has taken its turn under the key that the handler now gives it. If not, it has that key now,
 * or has failed its attempt. A stored key may be from before a deploy.
 */
export async function hasItsKey(caller: Caller, route: Route, turns: Turns, work: Work): Promise<boolean> {
  const stored = work.key;
  const key = await ask(caller, route, work, 'the key function', () => callKey(route, turns, work));
  if (key !== undefined) work.takeTurnAs(storedKey(turns, key));
  return key !== undefined && work.key === stored;
}

/** The key under which a waiting work counts against its rate. Undefined if asking for it failed the attempt. */
export async function rateKeyOf(caller: Caller, route: Route, work: Work): Promise<string | undefined> {
  const keyOf = route.rate?.keyOf;
  return keyOf
    ? ask(caller, route, work, 'rate.key', async () => String(await keyOf(await reminderFor(route, work))))
    : '';
}

/** Most key functions answer at once, and three promises for each of a burst's reminders cost more than they do. */
function callKey(route: Route, turns: Turns, work: Work): string | Promise<string> {
  const keyOf = (reminder: DueReminder) => {
    const key = turns.keyOf(reminder, work.delivery);
    return typeof key === 'string' ? key : Promise.resolve(key).then(String);
  };
  const reminder = reminderFor(route, work);
  return reminder instanceof Promise ? reminder.then(keyOf) : keyOf(reminder);
}

async function ask(caller: Caller, route: Route, work: Work, what: string, call: () => string | Promise<string>) {
  try {
    return await callUserCode(caller, { route, timeoutMs: route.timeoutMs, what }, [work.delivery], call);
  } catch (error) {
    work.fail(error, momentOf(caller));
    return undefined;
  }
}

/** Short and printable, so that Postgres can index it and `lag` can show it. */
function storedKey(turns: Turns, key: string): string {
  if (/^[ -~]{0,100}$/.test(key)) return `${turns.prefix}${key}`;
  return `${turns.prefix}${printable(key, 60)} #${createHash('sha256').update(key, 'utf16le').digest('hex').slice(0, 40)}`;
}
