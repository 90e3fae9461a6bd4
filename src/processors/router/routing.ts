/** What the router's two readers have in common. */
import { groupBy } from '../../core/lists.js';
import type { Batch, Reader } from '../../kafka/types.js';
import type { LaneGate } from '../../runtime/lane-gate.js';
import { keepTrying } from '../../runtime/loops.js';
import { reportDead } from '../../runtime/reading.js';
import type { ProcessorContext } from '../context.js';
import { forward } from '../tiers/forward.js';
import type { Plan } from './command-plan.js';
import type { Watermark } from './watermark.js';

export interface Routing {
  reader: Reader;
  watermark: Watermark;
  /** The front goes as the ordinary lane, and the back as the bulk lane. */
  gate: LaneGate;
}

export function isBehind(batches: readonly Batch[]): boolean {
  return batches.some(({ nextOffset, replicatedEnd }) => nextOffset < replicatedEnd);
}

/** Sends the near reminders on while `store` writes the rest. Returns the soonest time that any needs the watermark. */
export async function carryOut(context: ProcessorContext, plan: Plan, store: () => Promise<void>): Promise<number> {
  const bundles = [...groupBy(plan.near, ({ reminder }) => reminder.lane)].map(([lane, items]) => ({
    lane,
    entries: items.map(({ reminder, body }) => ({ dueAt: reminder.dueAt, body })),
  }));
  // In either order: release waits for the watermark, which moves only after both.
  await Promise.all([keepTrying(context, 'store commands', store), forward(context, bundles)]);
  context.meter.count('parked', 'router', plan.parked.length);
  reportDead(context, 'router', plan.dead);
  if (plan.moves.length > 0) context.wake.relay.ring();
  // Something waits for the watermark to pass these.
  if (plan.series.length + plan.moves.length + plan.erasures.length > 0) return 0;
  return plan.near.concat(plan.ordered).reduce((soonest, { reminder }) => Math.min(soonest, reminder.dueAt), Infinity);
}
