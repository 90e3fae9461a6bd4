import type { Wakeup } from '../core/wakeup.js';
import type { Running } from '../runtime.js';
import type { LadderCache } from './ladder-cache.js';

/** What the roles of one `serve` share. */
export interface ProcessorContext extends Running {
  ladder: LadderCache;
  /** Shortcuts between roles in one process. Each role also polls, so nothing depends on them. */
  wake: { scanner: Wakeup; relay: Wakeup };
  settings: {
    historyMs: number;
    targetTopics: readonly string[];
    /** Unset: a quarter of the horizon, and at most a minute. */
    scanEveryMs: number | undefined;
    /** Unset: by the history, and at most a minute. */
    cleanEveryMs: number | undefined;
  };
}
