/** `reschedule` and `erase`, in their place among a client's calls. Their work is loaded only when they are called. */
import type { EraseReport } from '../core/history/erase-report.js';
import { isPreview, toDueTime, toErasureTarget } from '../core/input/changes.js';
import { checkText, MAX_ID_BYTES } from '../core/input/limits.js';
import type { Producer } from '../producers/producer.js';
import type { Runtime } from '../runtime/context.js';
import { systemClock } from './clock.js';

export interface Changes {
  /** Resolves with the new due time, or with undefined if nothing was waiting under the id. */
  reschedule(id: string, when: unknown): Promise<Date | undefined>;
  erase(what: unknown, options?: unknown): Promise<EraseReport>;
}

/** `caughtUp` gives the runtime, once Kafka has all that the client has sent or committed. */
export function changesOf(producer: Producer, caughtUp: () => Promise<Runtime>): Changes {
  return {
    async reschedule(id, when) {
      checkText(id, 'id', MAX_ID_BYTES);
      const dueFrom = toDueTime(when, systemClock.now());
      const calledAt = performance.now();
      return producer.change('reschedule', id, async (send) => {
        const [rt, { reschedule }] = await Promise.all([caughtUp(), import('../ops/changes/reschedule.js')]);
        // By Postgres's clock, which may not have been known at the call.
        const dueAt = dueFrom(Math.ceil(rt.clock.now() - (performance.now() - calledAt)));
        return (await reschedule(rt, send, id, dueAt)) ? new Date(dueAt) : undefined;
      });
    },
    async erase(what, options) {
      const target = toErasureTarget(what);
      const load = () => Promise.all([caughtUp(), import('../ops/changes/erase.js')]);
      if (isPreview(options)) return load().then(([rt, { previewErasure }]) => previewErasure(rt, target));
      const finish = await producer.change('erase', what, async (send, cancel) => {
        const [rt, { sendErasure, finishErasure }] = await load();
        await sendErasure(rt, send, cancel);
        return () => finishErasure(rt, target);
      });
      return finish();
    },
  };
}
