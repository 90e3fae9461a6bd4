/**
 * Lets the catalog give way while deliveries are overdue, so that working off its backlog does not make them later.
 *
 * Deliveries count as overdue when release or a running group has yet to finish with a record that it should have
 * finished with seconds ago. A group that is paused or has no process is not waited for, since resting would not help it.
 */
import { LANES } from '../core/model.js';
import type { Running } from '../runtime/context.js';
import { keepTrying } from '../runtime/loops.js';
import { readRunningGroups } from '../store/admin/lookup-groups.js';

// So it keeps a tenth of its speed, however long deliveries stay overdue.
const REST_PER_WORK = 9;
const LONGEST_REST_MS = 5000;
const SAMPLE_EVERY_MS = 500;
const OVERDUE_AFTER_MS = 1000;
const RELEASE_HOLDS_MS = 4000;
const RUNNING_WITHIN_MS = 15_000;

export class GivingWay {
  #sample = { atMs: -Infinity, isOverdue: false };

  constructor(private readonly rt: Running) {}

  /** Call after a piece of work that has more behind it. */
  async after(workedMs: number): Promise<void> {
    const { clock, signal } = this.rt;
    const restUntil = clock.now() + Math.min(workedMs * REST_PER_WORK, LONGEST_REST_MS);
    while (!signal.aborted && clock.now() < restUntil && (await this.#isOverdue())) {
      await clock.sleep(Math.min(restUntil - clock.now(), SAMPLE_EVERY_MS), signal);
    }
  }

  async #isOverdue(): Promise<boolean> {
    const { rt } = this;
    if (Math.abs(rt.clock.now() - this.#sample.atMs) >= SAMPLE_EVERY_MS) {
      const isOverdue = await keepTrying(rt, 'see whether deliveries are overdue', () => areDeliveriesOverdue(rt));
      this.#sample = { atMs: rt.clock.now(), isOverdue };
    }
    return this.#sample.isOverdue;
  }
}

async function areDeliveriesOverdue({ clock, db, kafka: { admin }, names }: Running): Promise<boolean> {
  const groups = await readRunningGroups(db, RUNNING_WITHIN_MS);
  const readers = LANES.flatMap((lane) => [
    { groupId: names.releaseGroup(lane), holdsMs: RELEASE_HOLDS_MS },
    ...groups.map((group) => ({ groupId: names.consumerGroup(group, lane), holdsMs: 0 })),
  ]);
  for (const { groupId, holdsMs } of readers) {
    const committed = await admin.committed(groupId);
    if (committed.length === 0) continue;
    const owed = await admin.offsets(committed, Math.floor(clock.now()) - holdsMs - OVERDUE_AFTER_MS);
    if (committed.some(({ offset }, index) => offset < (owed[index]?.offset ?? 0))) return true;
  }
  return false;
}
