import { formatDuration } from '../core/input/duration.js';
import { raiseAlarm } from '../store/installation/alarms.js';
import type { Runtime } from './context.js';

const REPEAT_EVERY_MS = 30_000;

/** Says that a server's clock has stepped: at once, and then now and again for as long as it is told so. */
export class ClockAlarm {
  #raisedAt = -Infinity;

  constructor(private readonly rt: Pick<Runtime, 'clock' | 'db' | 'log'>) {}

  async raise(subject: 'postgres' | 'broker', whose: string, stepMs: number): Promise<void> {
    const { clock, db, log } = this.rt;
    const nowMs = clock.now();
    if (Math.abs(nowMs - this.#raisedAt) < REPEAT_EVERY_MS) return;
    const size = formatDuration(Math.round(Math.abs(stepMs) / 1000) * 1000);
    const message = `${whose} was ${size} ${stepMs > 0 ? 'ahead' : 'behind'} at ${new Date(nowMs).toISOString()}.`;
    log.warn({ stepMs: Math.round(stepMs) }, message);
    await raiseAlarm(db, { kind: 'clock', subject, message });
    this.#raisedAt = nowMs;
  }
}
