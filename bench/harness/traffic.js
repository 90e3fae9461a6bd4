// Traffic that does not wait for its answers: small calls at a planned rate, and the backlogs that they leave.
import { setTimeout as sleep } from 'node:timers/promises';
import { LIVE, SHAPES } from './jobs.js';
import { MAIN_GROUP, requireNone } from './trial.js';

/** Each call has this many jobs, whose indexes begin at a multiple of it. The first is then cancelled. */
const PER_CALL = 10;
const TICK_MS = 5;
const DELAY_MS = { least: 2000, most: 6000 };
/** A cancel is only promised to win if it is acknowledged this long before the due time. */
export const TIMELY_MS = 1000;

export class Traffic {
  /** Jobs handed to the system. */
  sent = 0;
  /** The call that was answered last. */
  latest;
  /** Jobs that are never cancelled, by the second in which they fall due. */
  #dueBySecond = new Map();
  /** Calls that are unanswered, or whose cancel is, oldest first. */
  #open = new Set();
  #lateCancels = [];
  #failure;

  constructor(trial, system) {
    Object.assign(this, { trial, system });
  }

  /** Offers `rateAt(elapsedMs)` jobs a second. A slow answer delays no later call, and no due time. */
  async offer(rateAt, signal) {
    const startedAt = Date.now();
    for (let plannedAt = startedAt; !signal.aborted; await sleep(TICK_MS)) {
      for (const now = Date.now(); plannedAt <= now; plannedAt += (1000 * PER_CALL) / rateAt(plannedAt - startedAt)) {
        this.#call(Math.floor(plannedAt)).catch((error) => {
          this.#failure ??= error;
        });
      }
    }
  }

  async #call(plannedAt) {
    const jobs = Array.from({ length: PER_CALL }, () => {
      const delayMs = DELAY_MS.least + Math.floor(Math.random() * (DELAY_MS.most - DELAY_MS.least));
      return SHAPES.live(this.sent++, plannedAt + delayMs);
    });
    for (const { due } of jobs.slice(1)) {
      const second = Math.ceil(due / 1000);
      this.#dueBySecond.set(second, (this.#dueBySecond.get(second) ?? 0) + 1);
    }
    const call = { plannedAt, jobs };
    this.#open.add(call);
    await this.system.add(jobs);
    await this.system.cancel(jobs[0].id);
    if (Date.now() > jobs[0].due - TIMELY_MS) this.#lateCancels.push(jobs[0].id);
    this.#open.delete(call);
    this.latest = call;
  }

  /** Jobs that are never cancelled. */
  get owed() {
    return this.sent - this.sent / PER_CALL;
  }

  /** How long the oldest unanswered call has waited. */
  callsBehindMs() {
    if (this.#failure) throw this.#failure;
    const [oldest] = this.#open;
    return oldest ? Date.now() - oldest.plannedAt : 0;
  }

  /** How long ago as many jobs had fallen due as have `arrived`, to the second. */
  deliveryBehindMs(arrived) {
    let due = 0;
    for (const [second, count] of [...this.#dueBySecond].sort(([a], [b]) => a - b)) {
      due += count;
      if (due > arrived) return Math.max(0, Date.now() - second * 1000);
    }
    return 0;
  }

  /** Waits for all that was sent, and checks it against the effect rows. Only a late cancel may have missed. */
  async check() {
    const { trial, owed } = this;
    await trial.countDown('the calls', () => (this.#failure ? Promise.reject(this.#failure) : this.#open.size));
    await trial.countDown('the stream', async () => owed - (await trial.stats()).live, 100);
    await this.system.emptied();
    const [{ kept, cancelled }] = await trial.sql(
      `select count(*) filter (where id not like '%0')::int as kept,
         count(*) filter (where id like '%0' and id not in (select unnest($1::text[])))::int as cancelled
       from effects_${MAIN_GROUP} where id like '${LIVE}%'`,
      [this.#lateCancels],
    );
    requireNone({ lost: owed - kept, 'cancelled yet delivered': cancelled });
  }
}
