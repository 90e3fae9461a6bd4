/**
 * One budget of memory for all the namespaces of a process. Each buffer's budget is divided among the namespaces that are
 * busy, so one that is flooded has it all while the others are quiet, and many that are flooded need little more.
 */
import type { Batch, Reader } from '../kafka/types.js';

/** A poll of this much comes from a backlog. */
const BUSY_BYTES = 256 << 10;
const BUSY_FOR_MS = 2000;

/** Of one reader: until when it counts as busy. */
interface Activity {
  namespace: string;
  busyUntil: number;
}

export class Load {
  readonly #busy = new Set<Activity>();

  /** The part of a budget that a namespace may use just now. */
  get share(): number {
    const nowMs = performance.now();
    for (const activity of this.#busy) if (activity.busyUntil < nowMs) this.#busy.delete(activity);
    return 1 / Math.max(new Set(Array.from(this.#busy, ({ namespace }) => namespace)).size, 1);
  }

  /** The reader, with its polls counted. One that has not come back for more still holds what it took. */
  watch(namespace: string, reader: Reader): Reader {
    const activity = { namespace, busyUntil: 0 };
    const rest = () => {
      activity.busyUntil = Math.min(activity.busyUntil, performance.now() + BUSY_FOR_MS);
    };
    const note = (batches: Batch[]) => {
      if (batches.reduce((sum, { bytes }) => sum + bytes, 0) < BUSY_BYTES) return batches;
      activity.busyUntil = Infinity;
      this.#busy.add(activity);
      return batches;
    };
    return {
      joined: reader.joined,
      claims: () => reader.claims(),
      more: (bytes, busy) => reader.more(bytes, busy),
      poll(signal) {
        rest();
        return reader.poll(signal).then(note);
      },
      stop() {
        rest();
        return reader.stop();
      },
    };
  }
}
