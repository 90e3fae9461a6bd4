/** A watcher that is behind holds back its own reminders, since an event that it has yet to read may cancel them. Pure. */
import { formatDuration } from '../../core/input/duration.js';
import type { WatcherState } from '../../store/watchers/report.js';
import type { Finding, LagFigures, WatcherLag } from './report.js';

// A running one reports about every second, and is up to a second behind.
const GRACE_MS = 1000;
const SILENT_AFTER_MS = 20_000;

export function watcherLag({ held, silentMs, ...rest }: WatcherState): WatcherLag {
  return { ...rest, waiting: held, running: silentMs < SILENT_AFTER_MS };
}

export function watcherFindings({ watchers }: LagFigures, maxMs: number): Finding[] {
  return watchers.flatMap(({ name, running, behindMs, waiting, overdueMs }): Finding | [] => {
    const isLate = overdueMs > maxMs;
    if (running && !isLate && behindMs <= maxMs + GRACE_MS) return [];
    const stage = `watcher ${name}`;
    const state = `${stage} ${running ? 'is' : 'has no process, and is'} ${formatDuration(behindMs)} behind its topics.`;
    const late =
      waiting > 0 ? ` Due reminders that wait for it: ${waiting}, for up to ${formatDuration(overdueMs)}.` : '';
    return {
      severity: isLate ? 'critical' : 'warning',
      stage,
      message: `${state}${late}`,
      advice: running
        ? 'Read its log. If it is only busy, add processes.'
        : `Start it. If it is no longer wanted, run \`ripen watchers retire ${name}\`.`,
    };
  });
}
