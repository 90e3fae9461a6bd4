/** Watches how fast `schedule`, `ready` and the ledger grow, which shows a burst whichever processes are carrying it. */
import { LANES } from '../core/model.js';
import type { Running } from '../runtime/context.js';
import { keepTrying } from '../runtime/loops.js';
import { countLedgerInserts } from '../store/delivery/ledger.js';

export const SAMPLE_EVERY_MS = 500;
const STALE_AFTER_MS = 5000;
// Postgres updates its counts once a second, so a single quiet sample proves nothing.
const QUIET_AFTER_MS = 1200;

export class Traffic {
  #last = { atMs: -Infinity, sizes: [0, 0, 0] };
  #burstAtMs = -Infinity;

  constructor(private readonly rt: Running) {}

  async isBurst(): Promise<boolean> {
    const atMs = this.rt.clock.now();
    if (atMs - this.#last.atMs >= SAMPLE_EVERY_MS) await this.#sample(atMs);
    return atMs - this.#burstAtMs < QUIET_AFTER_MS;
  }

  async #sample(atMs: number): Promise<void> {
    const { db, names } = this.rt;
    const gauges = [
      { burstPerS: 20, read: () => this.#end([names.schedule]) },
      { burstPerS: 2000, read: () => this.#end(LANES.map((lane) => names.ready(lane))) },
      // Groups go on draining long after release has sent the last of a burst.
      { burstPerS: 10_000, read: () => countLedgerInserts(db) },
    ];
    const sizes = await keepTrying(this.rt, 'measure the traffic', () => Promise.all(gauges.map(({ read }) => read())));
    const elapsedMs = atMs - this.#last.atMs;
    const perS = (index: number) => (((sizes[index] ?? 0) - (this.#last.sizes[index] ?? 0)) * 1000) / elapsedMs;
    const isBusy = gauges.some(({ burstPerS }, index) => perS(index) > burstPerS);
    if (isBusy || elapsedMs > STALE_AFTER_MS) this.#burstAtMs = atMs;
    this.#last = { atMs, sizes };
  }

  async #end(topics: string[]): Promise<number> {
    const { admin } = this.rt.kafka;
    const states = await admin.describeTopics(topics);
    const partitions = states.flatMap(({ topic, partitions }) =>
      partitions.map(({ partition }) => ({ topic, partition })),
    );
    return (await admin.offsets(partitions, 'end')).reduce((sum, { offset }) => sum + offset, 0);
  }
}
