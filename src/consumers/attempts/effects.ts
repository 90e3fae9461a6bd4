/**
 * Runs the user code that belongs in the transaction that records an outcome, and finds whose fault a failure is.
 * Reminders share that transaction. When one fails, all of it rolls back and is tried again in smaller parts, until the
 * guilty reminder is known. Its neighbours are called again, and lose no attempt.
 */

import { inRounds } from '../../core/flow/order.js';
import { groupBy } from '../../core/lists.js';
import type { Boundary } from '../../store/user-transactions/boundary.js';
import type { DueReminder, TransactionContext } from '../handlers.js';
import type { Work } from '../outcomes/work.js';
import type { Route, RunRoute } from '../routes.js';
import { type Caller, callUserCode, momentOf, TimedOut } from './calls.js';
import { remindersFor } from './due-reminder.js';
import { afterAttempt, noteFailure, traceAttempt } from './spans.js';
import type { Streak } from './streak.js';

const COMMIT_TIMEOUT_MS = 30_000;

/** User code failed. The cause lies with one of `suspects`. */
export class EffectFailed extends Error {
  constructor(
    cause: unknown,
    readonly suspects: readonly Work[],
  ) {
    super('an effect failed', { cause });
  }
}

/** The limit on each of a route's calls in a transaction. */
export function transactionTimeoutMs(route: Route): number {
  return route.mode === 'run' ? COMMIT_TIMEOUT_MS : route.timeoutMs;
}

/**
 * Has `commit` take all the works, in order. It returns a failure of user code. A failure halves the next part, and a
 * success doubles it, so one failure costs a logarithm of transactions and many cost a few each. What has not been
 * reached by `deadline` is put off.
 */
export async function commitApart(
  caller: Caller,
  works: readonly Work[],
  commit: (works: readonly Work[]) => Promise<EffectFailed | undefined>,
  deadline = Infinity,
): Promise<void> {
  // Sizes count the works that have effects. The others ride along.
  let size = Infinity;
  /** One of this many next effects is known to fail. */
  let doubtful = 0;
  for (let start = 0; start < works.length; ) {
    const part = partOf(works, start, size);
    const effects = part.filter((work) => work.hasEffect);
    const failure = await commit(part);
    const guilty = failure?.suspects.length === 1 ? failure.suspects[0] : undefined;
    guilty?.fail(failure?.cause, momentOf(caller));
    if (!failure) start += part.length;
    doubtful = guilty ? 0 : failure ? effects.length : Math.max(doubtful - effects.length, 0);
    if (guilty) size = Math.max(effects.indexOf(guilty), 1);
    else size = doubtful > 0 ? Math.ceil(doubtful / 2) : size * 2;
    if (caller.clock.now() <= deadline) continue;
    for (const work of works.slice(start)) if (work.state.is === 'handling') work.putOff();
  }
}

function partOf(works: readonly Work[], start: number, effects: number): readonly Work[] {
  let end = start;
  for (let left = effects; end < works.length && (left > 0 || !works[end]?.hasEffect); end++) {
    if (works[end]?.hasEffect) left--;
  }
  return works.slice(start, end);
}

/** Each route's works. A batch never has two of one order key, so those go in several. */
function inCallOrder(works: readonly Work[]): [Route, Work[]][] {
  return [...groupBy(works, (work) => work.route as Route)].flatMap(([route, own]) => {
    const rounds = route.mode === 'transactionBatch' ? inRounds(own, (work) => work.line) : [own];
    return rounds.map((round): [Route, Work[]] => [route, round]);
  });
}

export interface Ran {
  /** Turned down by their guards. */
  skipped: Work[];
  /** Not called, because the transaction's time was up. */
  unreached: Work[];
}

type Lender = Pick<Boundary, 'lend'>;
type Effect<T> = (reminder: DueReminder, context: TransactionContext, all: DueReminder[]) => T;

export interface EffectLimits {
  /** No further reminder is begun on after this long. */
  withinMs?: number;
  /** Once it aborts, a call that goes on is not at fault for using `tx`. */
  givenUp?: AbortSignal;
  /** With one, the calls of a `transaction` handler may overlap. See `store/user-transactions/overlap.ts`. */
  streak?: Streak | undefined;
  /** Called as each handler begins on its works. */
  onRoute?: (route: Route, count: number) => void;
}

/** Changes no outcome, since the transaction may yet roll back. */
export async function runEffects(
  caller: Caller,
  works: readonly Work[],
  boundary: Boundary,
  { withinMs = Infinity, givenUp, streak, onRoute }: EffectLimits = {},
): Promise<Ran> {
  const skipped: Work[] = [];
  const unreached: Work[] = [];
  const deadline = caller.clock.now() + withinMs;
  let lateUse: EffectFailed | undefined;

  async function call<T>(
    route: Route,
    own: readonly Work[],
    effect: Effect<T>,
    lender: Lender = boundary,
  ): Promise<Awaited<T>> {
    givenUp?.throwIfAborted();
    const deliveries = own.map((work) => work.delivery);
    const onLateUse = (error: Error) => {
      lateUse ??= new EffectFailed(error, own);
      if (!givenUp?.aborted) caller.log.warn({ id: deliveries[0]?.id, kind: deliveries[0]?.kind }, error.message);
    };
    const borrower = { key: own.length === 1 ? (own[0] as Work) : own, onLateUse };
    // What an earlier call did to the transaction may be why this one fails.
    const mayBeOthers = boundary.isAltered;
    try {
      return await callUserCode(caller, { route, timeoutMs: transactionTimeoutMs(route) }, deliveries, async () => {
        const reminders = await remindersFor(route, own);
        const use = (tx: unknown) => effect(reminders[0] as DueReminder, { tx } as TransactionContext, reminders);
        return lender.lend(borrower, (client) => (caller.adapter ? caller.adapter.within(client, use) : use(client)));
      });
    } catch (error) {
      if (lender !== boundary) throw error;
      noteFailure(error);
      throw new EffectFailed(error, mayBeOthers && !(error instanceof TimedOut) ? works : own);
    }
  }

  // Once one is left, so are the rest: a later one of its order key must not go before it.
  const isOutOfTime = (work: Work) => unreached.length > 0 || (work !== works[0] && caller.clock.now() > deadline);

  async function pastGuard(route: Exclude<Route, RunRoute>, own: readonly Work[]): Promise<Work[]> {
    const guard: Effect<unknown> = (reminder, context) => route.handler.guard?.(reminder, context);
    const passed: Work[] = [];
    for (const work of own) {
      if (work !== own[0] && isOutOfTime(work)) unreached.push(work);
      else if (await call(route, [work], guard)) passed.push(work);
      else skipped.push(work);
    }
    return passed;
  }

  /** `own` is one work, or a batch. */
  async function attempt(route: Exclude<Route, RunRoute>, own: readonly Work[]): Promise<void> {
    const passed = route.handler.guard ? await pastGuard(route, own) : own;
    if (passed.length === 0) return;
    await call(route, passed, (reminder, context, reminders) =>
      route.mode === 'transaction'
        ? route.handler.transaction(reminder, context)
        : route.handler.transactionBatch(reminders, context),
    );
  }

  /** A failure is nobody's in particular, so they are then tried in smaller parts, and one at a time. */
  async function attemptTogether(route: Route & { mode: 'transaction' }, own: readonly Work[]): Promise<void> {
    const effect: Effect<unknown> = (reminder, context) => route.handler.transaction(reminder, context);
    const calls = async (lender: Lender) => {
      const attempts = own.map((work) =>
        traceAttempt(caller, route, [work], () => call(route, [work], effect, lender)),
      );
      await Promise.allSettled(attempts);
      await Promise.all(attempts);
    };
    await boundary.overlap(calls).catch((error) => {
      throw new EffectFailed(error, own);
    });
  }

  async function attemptAll(route: Route & { mode: 'transaction' }, all: readonly Work[], streak: Streak) {
    for (let next = 0; next < all.length; ) {
      if (isOutOfTime(all[next] as Work)) return void unreached.push(...all.slice(next));
      const own = all.slice(next, next + streak.atOnce);
      const startedAt = performance.now();
      if (own.length > 1) await attemptTogether(route, own);
      else await traceAttempt(caller, route, own, () => attempt(route, own));
      if (boundary.wereSingle) streak.extend(own.length, performance.now() - startedAt);
      else streak.break();
      next += own.length;
    }
  }

  for (const [route, all] of inCallOrder(works)) {
    if (unreached.length === 0) onRoute?.(route, all.length);
    if (route.mode === 'transaction' && streak && !route.handler.guard) {
      // Calls that overlap may send their statements in any order, so those of one id or order key do not.
      for (const round of inRounds(all, (work) => work.line ?? work.delivery.id))
        await attemptAll(route, round, streak);
      continue;
    }
    if (route.mode === 'transactionBatch') {
      const first = all[0] as Work;
      if ((first.line !== null || route !== works[0]?.route) && isOutOfTime(first)) unreached.push(...all);
      else await traceAttempt(caller, route, all, () => attempt(route, all));
      continue;
    }
    for (const work of all) {
      if (route.mode === 'run') {
        const result = work.state.is === 'committing' ? work.state.result : undefined;
        const commit: Effect<unknown> = (reminder, context) => route.handler.commit?.(reminder, result, context);
        await afterAttempt(work, () => call(route, [work], commit));
      } else if (isOutOfTime(work)) unreached.push(work);
      else await traceAttempt(caller, route, [work], () => attempt(route, [work]));
    }
  }
  // A write was refused that its handler meant to make, so that effect is not whole.
  if (lateUse) throw lateUse;
  return { skipped, unreached };
}
