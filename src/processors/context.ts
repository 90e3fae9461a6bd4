import type { Clock } from '../core/ports.js';
import type { Running } from '../runtime/context.js';
import { Wakeup } from '../runtime/wakeup.js';
import type { LadderCache } from './tiers/ladder-cache.js';

/** What the roles of one `serve` share. */
export interface ProcessorContext extends Running {
  ladder: LadderCache;
  /** Shortcuts between roles in one process. Each role also polls, so nothing depends on them. */
  wake: Wakeups;
  settings: {
    targetTopics: readonly string[];
    /** Unset: a quarter of the horizon, and at most a minute. */
    scanEveryMs: number | undefined;
    /** Unset: by the history, and at most a minute. */
    cleanEveryMs: number | undefined;
  };
}

export class Wakeups {
  readonly scanner: Wakeup;
  readonly relay: Wakeup;
  readonly routerTick: Wakeup;
  readonly relayTick: Wakeup;

  constructor(clock: Clock) {
    this.scanner = new Wakeup(clock);
    this.relay = new Wakeup(clock);
    this.routerTick = new Wakeup(clock);
    this.relayTick = new Wakeup(clock);
  }

  /** Something is due so soon that it would wait for the next tick. */
  hurryWatermarks(): void {
    this.routerTick.ring();
    this.relayTick.ring();
  }
}
