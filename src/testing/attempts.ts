/** Calls handlers through the consumer's own code, one at a time, so that a test sees the same order in every run. */
import { systemClock } from '../app/clock.js';
import { type Caller, Interruption } from '../consumers/attempts/calls.js';
import { commitApart, EffectFailed, runEffects } from '../consumers/attempts/effects.js';
import { callOutside } from '../consumers/attempts/outside.js';
import type { Work } from '../consumers/outcomes/work.js';
import type { Timeline } from './timeline.js';
import type { Transactions } from './transactions.js';

export interface World {
  namespace: string;
  timeline: Timeline;
  transactions: Transactions;
}

/** Makes an attempt at each of `works`, with their effects in one transaction, and leaves the outcome in each. */
export async function attempt(world: World, works: readonly Work[]): Promise<void> {
  const caller = callerIn(world);
  for (const work of works) {
    if (work.route?.mode === 'run') (await callOutside(caller, work, work.route, new Interruption()))();
    else work.handleInTransaction();
  }
  await commitApart(caller, works, async (some) => {
    const withEffects = some.filter((work) => work.hasEffect);
    if (withEffects.length === 0) return undefined;
    try {
      const { skipped } = await world.transactions.run((boundary) => runEffects(caller, withEffects, boundary));
      for (const work of withEffects) work.end(skipped.includes(work) ? 'skipped' : 'delivered');
      return undefined;
    } catch (error) {
      return error instanceof EffectFailed ? error : new EffectFailed(error, withEffects);
    }
  });
}

/**
 * The kit's time stands still while a handler runs, so its timeout is measured in real time. There is no jitter, so that
 * a retry comes exactly when its rule says.
 */
export function callerIn({ namespace, timeline, transactions: { adapter } }: World): Caller {
  const clock = { now: () => timeline.nowMs, sleep: systemClock.sleep };
  return { namespace, adapter, clock, random: () => 0, log: { warn() {} } };
}
