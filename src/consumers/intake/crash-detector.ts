import type { Batch, Claim } from '../../kafka/types.js';
import { keepTrying } from '../../runtime/loops.js';
import { countStart, forgetStart } from '../../store/delivery/crash-traces.js';
import type { ConsumerContext } from '../context.js';

// A first attempt that kills its process leaves no row. Starting at the same offset again is its only trace.
const STARTS_BEFORE_SUSPICION = 2;

/** Counts how often each partition's first batch was begun and never finished. */
export class CrashDetector {
  readonly #seen = new WeakSet<Claim>();
  readonly #open = new Set<Claim>();

  constructor(private readonly context: ConsumerContext) {}

  async isSuspect({ claim, records: [first] }: Batch): Promise<boolean> {
    const { db, group } = this.context;
    if (!first || this.#seen.has(claim) || !group.exists) return false;
    this.#seen.add(claim);
    this.#open.add(claim);
    const start = { groupNo: group.settings.groupNo, topic: claim.topic, partition: claim.partition };
    const tries = await keepTrying(this.context, 'note a start', () => countStart(db, start, first.offset));
    return tries >= STARTS_BEFORE_SUSPICION;
  }

  /** Best effort: a count left behind only makes a later start more careful. */
  async forget(): Promise<void> {
    const { db, group } = this.context;
    for (const claim of this.#open) {
      this.#open.delete(claim);
      const start = { groupNo: group.settings.groupNo, topic: claim.topic, partition: claim.partition };
      await forgetStart(db, start).catch(() => {});
    }
  }
}
