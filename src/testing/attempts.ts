/** Calls handlers through the consumer's own code, one at a time, so that a test sees the same order in every run. */
import { systemClock } from '../app/clock.js';
import { type Caller, runOutside } from '../consumers/calls.js';
import { EffectFailed, runEffects } from '../consumers/effects.js';
import type { Route } from '../consumers/routes.js';
import { applySchema, conclude, dueReminder, fail, handleInTransaction, type Work } from '../consumers/work.js';
import { idempotencyKey } from '../core/identity.js';
import type { Timeline } from './timeline.js';
import type { Transactions } from './transactions.js';

export interface World {
  namespace: string;
  timeline: Timeline;
  transactions: Transactions;
}

/** Leaves jitter out, so that a retry comes exactly when its rule says. */
export const noJitter = () => 0;

/** Makes an attempt at each of `works`, which share a route, and leaves the outcome in each. */
export async function attempt(world: World, route: Route, works: readonly Work[]): Promise<void> {
  for (const work of works) {
    if (route.mode === 'run') await runOutside(callerIn(world), work, route, new AbortController());
    else handleInTransaction(work);
  }
  const withEffects = works.filter((work) => work.effect !== undefined);
  if (withEffects.length > 0) await commit(world, withEffects);
}

/** As in a real group, a batch that fails is halved until the guilty reminder is known. */
async function commit(world: World, works: readonly Work[]): Promise<void> {
  const caller = callerIn(world);
  try {
    const skipped = await world.transactions.run((tx) => runEffects(caller, works, tx));
    for (const work of works) conclude(work, skipped.includes(work) ? 'skipped' : 'delivered');
  } catch (error) {
    const cause = error instanceof EffectFailed ? error.cause : error;
    if (works.length === 1) return fail(works[0] as Work, cause, { nowMs: caller.clock.now(), random: noJitter });
    const half = Math.ceil(works.length / 2);
    await commit(world, works.slice(0, half));
    await commit(world, works.slice(half));
  }
}

export async function tellDead({ route, delivery, dead, attempts, failures }: Work): Promise<void> {
  if (!dead || !route?.handler.onDead) return;
  const reminder = dueReminder(delivery, attempts, failures);
  await applySchema(route, reminder).catch(() => {});
  await route.handler.onDead(reminder, { ...dead, idempotencyKey: idempotencyKey(delivery) });
}

/** The kit's time stands still while a handler runs, so its timeout is measured in real time. */
function callerIn({ namespace, timeline }: World): Caller {
  let sleptMs = 0;
  const sleep = async (ms: number, signal?: AbortSignal) => {
    await systemClock.sleep(ms, signal);
    if (!signal?.aborted) sleptMs += ms;
  };
  return { namespace, random: noJitter, clock: { now: () => timeline.nowMs + sleptMs, sleep } };
}
