/** Turns users' handlers into routes. A route is the handler of one kind, checked and with its defaults filled in. */

import { createHash } from 'node:crypto';
import { invalidInput } from '../core/errors.js';
import { parseRate } from '../core/flow/rate.js';
import { type RetryRule, toRetryRule } from '../core/flow/retry.js';
import { checkFields } from '../core/input/bad-input.js';
import { parseDuration } from '../core/input/duration.js';
import { checkText, MAX_KIND_BYTES } from '../core/input/limits.js';
import type { Delivery } from '../core/model.js';
import type { BatchHandler, DueReminder, RunContext, RunHandler, TransactionHandler } from './handlers.js';

export const ANY_KIND = '*';

/** For a handler whose `concurrency` or `rate` has a key: the keys take turns. */
export interface Turns {
  keyOf(reminder: DueReminder, delivery: Delivery): unknown;
  /** Begins each of its keys, and tells them from other handlers' keys. */
  prefix: string;
  /** Attempts at a time for one key, across processes. */
  perKey: number;
  /** Pending rows for one key: enough to keep it busy. */
  share: number;
}

interface Common {
  /** The kind, or `*`. */
  name: string;
  retry: RetryRule;
  timeoutMs: number;
  /** Calls of `run`, or else transactions, at a time in this process. One kind may have `perKind` of the calls. */
  concurrency: number;
  perKind: number;
  turns: Turns | undefined;
  rate: { gapMs: number; keyOf: ((reminder: DueReminder) => string) | undefined } | undefined;
}

export interface RunRoute extends Common {
  mode: 'run';
  handler: RunHandler;
  /** Takes the place of `handler.run` for Ripen's own effects, which need the delivery as it was stored. */
  forward?: (delivery: Delivery, context: RunContext) => Promise<void>;
}

export type Route =
  | RunRoute
  | (Common & { mode: 'transaction'; handler: TransactionHandler })
  | (Common & { mode: 'transactionBatch'; handler: BatchHandler });

const MODES = ['transaction', 'transactionBatch', 'run'] as const;
const COMMON_FIELDS = ['schema', 'retry', 'timeout', 'rate', 'onDead', 'guard', 'concurrency'];
const RUN_CONCURRENCY = 20;
const TRANSACTIONS = 16;
const LEAST_KEY_SHARE = 200;
// Postgres takes its time limits as 32-bit milliseconds.
const LONGEST_TRANSACTION_MS = 86_400_000;

/** Whose transactions are counted, timed and limited together: one handler's, or those that several share. */
export type Party = Pick<Route, 'name' | 'mode' | 'concurrency'>;
export const SEVERAL: Party = { name: '(several kinds)', mode: 'transaction', concurrency: TRANSACTIONS };

export class Routes {
  readonly byName = new Map<string, Route>();

  constructor(handlers: unknown) {
    for (const [name, handler] of Object.entries(handlers ?? {})) {
      if (handler !== undefined) this.byName.set(checkText(name, 'kind', MAX_KIND_BYTES), toRoute(name, handler));
    }
    if (this.byName.size === 0) throw invalidInput('handlers', `handlers is empty. Give one for a kind, or for '*'.`);
  }

  find(kind: string): Route | undefined {
    return this.byName.get(kind) ?? this.byName.get(ANY_KIND);
  }
}

function toRoute(name: string, given: unknown): Route {
  const field = `handlers.${name}`;
  const handler = (typeof given === 'object' && given !== null ? given : {}) as RunHandler & Record<string, unknown>;
  const [mode, ...others] = MODES.filter((candidate) => handler[candidate] !== undefined);
  if (!mode || others.length > 0) {
    throw invalidInput(
      field,
      `${field} needs exactly one of transaction, transactionBatch and run, as in { run: fn }.`,
    );
  }
  // An instance of a class has fields of its own, such as what was injected into it.
  const isLiteral = (handler.constructor?.name ?? 'Object') === 'Object';
  if (isLiteral)
    checkFields(handler, new Set([mode, ...COMMON_FIELDS, ...(mode === 'run' ? ['commit'] : [])]), `${field}.`);
  for (const key of [mode, 'guard', 'commit', 'onDead']) {
    const value = handler[key];
    if (value !== undefined && typeof value !== 'function')
      throw invalidInput(field, `${field}.${key} must be a function.`);
  }
  if (handler.schema !== undefined && typeof handler.schema?.['~standard']?.validate !== 'function') {
    throw invalidInput(field, `${field}.schema must be a Standard Schema, such as one from Zod or Valibot.`);
  }
  const { timeout = mode === 'run' ? '5m' : '30s' } = handler;
  const timeoutMs = parseDuration(timeout, `${field}.timeout`);
  if (timeoutMs === 0 || (mode !== 'run' && timeoutMs > LONGEST_TRANSACTION_MS)) {
    throw invalidInput(field, `${field}.timeout must be more than zero, and in a transaction at most 1d.`);
  }
  const retry = toRetryRule(
    typeof handler.retry === 'function' ? handler.retry.bind(handler) : handler.retry,
    `${field}.retry`,
  );
  const rate = toRate(handler.rate, `${field}.rate`);
  const {
    perKey,
    keyOf = rate?.keyOf,
    ...slots
  } = toConcurrency(name, mode, handler.concurrency, `${field}.concurrency`);
  const busy = Math.max(perKey === Infinity ? 0 : 4 * perKey, rate?.keyOf ? Math.ceil(2000 / rate.gapMs) : 0);
  const turns = keyOf && {
    keyOf: (reminder: DueReminder) => keyOf(reminder),
    prefix: `${createHash('sha256').update(name).digest('hex').slice(0, 8)}:`,
    perKey,
    share: Math.max(busy, LEAST_KEY_SHARE),
  };
  return { name, mode, handler, retry, timeoutMs, ...slots, rate, turns } as Route;
}

function toConcurrency(name: string, mode: Route['mode'], given: RunHandler['concurrency'], field: string) {
  const unkeyed = { perKey: Infinity, keyOf: undefined };
  const isShared = mode === 'run' && typeof given === 'object' && given !== null;
  if (isShared) checkFields(given, new Set(['limit', 'key']), `${field}.`);
  const byDefault = mode === 'run' ? RUN_CONCURRENCY : TRANSACTIONS;
  const { limit, key = () => '' } = isShared ? given : { limit: (given === undefined ? byDefault : given) as number };
  if (!Number.isInteger(limit) || limit < 1) {
    throw invalidInput(field, `${field}${isShared ? '.limit' : ''} must be a whole number from 1.`);
  }
  if (typeof key !== 'function') throw invalidInput(field, `${field}.key must be a function of the reminder.`);
  // Room for several keys at their limit, so that one whose calls hang leaves the others some.
  const concurrency = isShared ? Math.max(RUN_CONCURRENCY, 4 * limit) : limit;
  const perKind = name === ANY_KIND && mode === 'run' ? concurrency - Math.floor(concurrency / 4) : concurrency;
  return { ...(isShared ? { perKey: limit, keyOf: key } : unkeyed), concurrency, perKind };
}

function toRate(rate: RunHandler['rate'], field: string): Common['rate'] {
  if (rate === undefined) return undefined;
  if (typeof rate !== 'object' || rate === null) return { gapMs: parseRate(rate, field), keyOf: undefined };
  if (typeof rate.key !== 'function') throw invalidInput(field, `${field}.key must be a function of the reminder.`);
  return { gapMs: parseRate(rate.limit, `${field}.limit`), keyOf: rate.key };
}
