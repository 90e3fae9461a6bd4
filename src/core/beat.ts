/**
 * Most of what an idle process costs is being woken. So its periodic work falls on one beat, and shares each wake-up.
 */
import type { Clock } from './ports.js';

export const BEAT_MS = 800;
// A timer may fire just before its beat, and must then aim for the next one.
const SLACK_MS = 20;

/** Shortens a wait so that it ends on a beat. One that is shorter than a beat is left as it is. */
export function onBeat(clock: Pick<Clock, 'now'>, waitMs: number): number {
  if (waitMs < BEAT_MS) return waitMs;
  const nowMs = clock.now();
  return Math.ceil(Math.floor((nowMs + waitMs + SLACK_MS) / BEAT_MS) * BEAT_MS - nowMs);
}
