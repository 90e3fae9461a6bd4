/**
 * Chooses where a reminder waits next. A tier is a topic that holds every record for one fixed time, and the ladder is
 * the set of tiers. A reminder takes the longest tier that fits its remaining time, again and again, until only seconds
 * are left.
 */

import { invalidInput } from '../errors.js';

/** The tiers of an installation, each named by its length. */
export interface Ladder {
  /** Ascending. */
  tiersMs: readonly number[];
  /** No longer written to, but still read. */
  retiredMs: readonly number[];
  /** Reminders further off than this are parked in Postgres. */
  horizonMs: number;
}

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

export const DEFAULT_LADDER: Ladder = {
  tiersMs: [
    ...[5, 10, 30].map((n) => n * SECOND),
    ...[1, 2, 5, 15, 30].map((n) => n * MINUTE),
    ...[1, 2, 6, 12].map((n) => n * HOUR),
    ...[1, 3, 7].map((n) => n * DAY),
  ],
  retiredMs: [],
  horizonMs: 7 * DAY,
};

const FIRST_TIER_MS = 5 * SECOND;
// A 15-minute reminder has slightly under 15 minutes left when routed. Holding for less lets it take one hop.
const HOLD_SHORTFALL_MS = 2 * SECOND;
const HOP_MARGIN_MS = SECOND;

/** The stop after the last tier: `delay.final`. */
export const FINAL = 0;

export function holdMs(tierMs: number): number {
  return tierMs - HOLD_SHORTFALL_MS;
}

/** The tier in which a reminder waits next, or FINAL. A tier must leave time for the hop that follows it. */
export function nextStop(ladder: Ladder, remainingMs: number): number {
  let stop = FINAL;
  for (const tierMs of ladder.tiersMs) {
    if (holdMs(tierMs) + HOP_MARGIN_MS > remainingMs) break;
    stop = tierMs;
  }
  return stop;
}

export function tierName(tierMs: number): string {
  if (tierMs % DAY === 0) return `${tierMs / DAY}d`;
  if (tierMs % HOUR === 0) return `${tierMs / HOUR}h`;
  if (tierMs % MINUTE === 0) return `${tierMs / MINUTE}m`;
  return `${tierMs / SECOND}s`;
}

/** Every tier that may hold records. */
export function readTiers(ladder: Ladder): number[] {
  return [...ladder.tiersMs, ...ladder.retiredMs].sort((a, b) => a - b);
}

/** The ladder after a change. A tier that is left out is retired, because records may still wait in it. */
export function changeLadder(
  current: Ladder | undefined,
  change: { tiersMs?: readonly number[] | undefined; horizonMs?: number | undefined },
): Ladder {
  const base = current ?? DEFAULT_LADDER;
  const tiersMs = [...new Set(change.tiersMs ?? base.tiersMs)].sort((a, b) => a - b);
  const horizonMs = change.horizonMs ?? base.horizonMs;
  if (tiersMs[0] !== FIRST_TIER_MS) throw invalidInput('tiers', 'tiers must start at 5s, as in 5s,10s,1m.');
  if (tiersMs.some((ms) => ms % SECOND !== 0)) throw invalidInput('tiers', 'tiers must be whole seconds.');
  if (horizonMs < FIRST_TIER_MS) throw invalidInput('horizon', 'horizon must be at least 5s.');
  const retiredMs = current ? readTiers(current).filter((ms) => !tiersMs.includes(ms)) : [];
  return { tiersMs, retiredMs, horizonMs };
}
