/** Asks a handler's `concurrency.key` or `rate.key` for the key under which each reminder takes its turn. */
import { createHash } from 'node:crypto';
import { printable } from '../../core/input/bad-input.js';
import type { Work } from '../outcomes/work.js';
import type { Route, Turns } from '../routes.js';
import { type Caller, callUserCode, momentOf } from './calls.js';
import { reminderFor } from './due-reminder.js';

// At intake, where others wait. What has no key by then is asked again by the dispatcher, under its own timeout.
const INTAKE_TIMEOUT_MS = 300;

/** Gives the works their keys, as far as that can be done at once and without error. */
export async function tryKeys(caller: Caller, route: Route, turns: Turns, works: readonly Work[]): Promise<void> {
  const given: (string | undefined)[] = [];
  await callUserCode(caller, { route, timeoutMs: INTAKE_TIMEOUT_MS }, [], async () => {
    for (const work of works) {
      try {
        given.push(await callKey(route, turns, work));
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

/** Gives a waiting work its key, or fails its attempt. */
export async function askKey(caller: Caller, route: Route, turns: Turns, work: Work): Promise<void> {
  const key = await ask(caller, route, work, 'the key function', () => callKey(route, turns, work));
  if (key !== undefined) work.takeTurnAs(storedKey(turns, key));
}

/** The key under which a waiting work counts against its rate. Undefined if asking for it failed the attempt. */
export async function rateKeyOf(caller: Caller, route: Route, work: Work): Promise<string | undefined> {
  const keyOf = route.rate?.keyOf;
  return keyOf
    ? ask(caller, route, work, 'rate.key', async () => String(await keyOf(await reminderFor(route, work))))
    : '';
}

async function callKey(route: Route, turns: Turns, work: Work): Promise<string> {
  return String(await turns.keyOf(await reminderFor(route, work), work.delivery));
}

async function ask(caller: Caller, route: Route, work: Work, what: string, call: () => Promise<string>) {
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
