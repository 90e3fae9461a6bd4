/**
 * The router reads commands: cancels become marks, distant reminders are parked, and the rest enter the tiers. It reads
 * `schedule` twice, with a front and a back reader, so that a burst of slow work holds up nothing that is urgent.
 * `core/flow/priority.ts` says which reader takes what.
 */
import { LaneGate } from '../../runtime/lane-gate.js';
import { together } from '../../runtime/loops.js';
import { withReader } from '../../runtime/reading.js';
import { Wakeup } from '../../runtime/wakeup.js';
import type { ProcessorContext } from '../context.js';
import { applyDeclarations } from '../series/declarations.js';
import { readBack } from './back.js';
import { readFront } from './front.js';
import { Watermark } from './watermark.js';

// The front has to fetch its way past whatever is the back's, as fast as producers write it.
const BUDGET_BYTES = { front: 24 << 20, back: 2 << 20 };

export function runRouter(context: ProcessorContext): Promise<void> {
  const { clock, names } = context;
  const options = { topics: [names.schedule] };
  return withReader(context, { ...options, groupId: names.frontGroup, budgetBytes: BUDGET_BYTES.front }, (front) =>
    withReader(context, { ...options, groupId: names.routerGroup, budgetBytes: BUDGET_BYTES.back }, (back) => {
      const declarationsWait = new Wakeup(clock);
      const watermark = new Watermark(context, { front, back }, declarationsWait);
      const gate = new LaneGate(clock);
      return together(context.signal, [
        (signal) => readFront({ ...context, signal }, { reader: front, watermark, gate }),
        (signal) => readBack({ ...context, signal }, { reader: back, watermark, gate }),
        (signal) => watermark.run(signal),
        (signal) => applyDeclarations({ ...context, signal }, declarationsWait, gate),
      ]);
    }),
  );
}
