/**
 * Zones. A wall time is a clock's reading, held as the epoch milliseconds at which a UTC clock reads the same.
 * Temporal supplies offsets. Each answer costs microseconds, so they are kept by zone and UTC day.
 */
import type { Temporal } from 'temporal-polyfill';
import lazy from '#lazy';
import { BoundedMemo } from '../bounded-memo.js';
import { badValue, editDistance } from '../input/bad-input.js';
import { DAY_MS } from '../input/duration.js';

/** A zone's offset is `beforeMs` until the instant `at`, and `afterMs` from then on. */
export interface ClockChange {
  at: number;
  beforeMs: number;
  afterMs: number;
}

const ZONE_NAME = /^[A-Za-z][\w+\-/]{0,63}$/;
// Intl takes these, but each stands for several zones: its BST is Bangladesh, and its EST has no summer time.
const ABBREVIATION = /^(?!UTC|GMT)[A-Z]{2}T$/i;

const names = new BoundedMemo<string, string>(1024);
const daysByZone = new BoundedMemo<string, BoundedMemo<number, ClockChange>>(1024);

function inZone(timeZone: string, ms: number): Temporal.ZonedDateTime {
  return new (lazy.temporal().Temporal.ZonedDateTime)(BigInt(ms) * 1_000_000n, timeZone);
}

/** The IANA zone `name`, in its usual capitals. An unknown one is refused, with a hint if it looks like a slip. */
export function checkTimeZone(name: unknown, field: string): string {
  if (typeof name !== 'string' || name === '') {
    throw badValue(field, name, 'is not a time zone. Write an IANA name, such as Asia/Seoul or UTC.');
  }
  return names.get(name) ?? names.keep(name, lookUp(name, field));
}

function lookUp(name: string, field: string): string {
  if (ABBREVIATION.test(name) || /^((UTC|GMT)?[+-]\d)/i.test(name)) {
    throw badValue(
      field,
      name,
      'is an abbreviation or an offset. Write an IANA name, such as America/New_York or UTC.',
    );
  }
  try {
    if (ZONE_NAME.test(name)) return inZone(name, 0).timeZoneId;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  const meant = nearestZone(name);
  const wayOut = meant ? `The nearest is ${meant}.` : 'Write an IANA name, such as America/New_York or UTC.';
  throw badValue(field, name, `is not a known time zone. ${wayOut}`);
}

/** The zone whose city `name` gives, perhaps with a slip. More than that leads astray: Mumbai is two edits from Dubai. */
function nearestZone(name: string): string | undefined {
  const cityOf = (zone: string) => zone.slice(zone.lastIndexOf('/') + 1).toLowerCase();
  const regionOf = (zone: string) => zone.slice(0, zone.indexOf('/') + 1).toLowerCase();
  const wanted = name.trim().slice(0, 64).replaceAll(' ', '_');
  const city = cityOf(wanted);
  const slips = city.length < 4 ? 0 : city.length < 9 ? 1 : 2;
  const zones = ['UTC', ...Intl.supportedValuesOf('timeZone')];
  const inRegion = zones.filter((zone) => editDistance(regionOf(wanted), regionOf(zone)) <= 1 || !regionOf(wanted));
  const close = inRegion.filter((zone) => editDistance(city, cityOf(zone)) <= slips);
  return close.find((zone) => cityOf(zone) === city) ?? (close.length === 1 ? close[0] : undefined);
}

/** The change in a UTC day (its end included), with `at` infinite if there is none. No zone has two in a day. */
function changeOn(timeZone: string, day: number): ClockChange {
  const days = daysByZone.get(timeZone) ?? daysByZone.keep(timeZone, new BoundedMemo(1024));
  const known = days.get(day);
  if (known) return known;
  const start = inZone(timeZone, day * DAY_MS);
  const beforeMs = start.offsetNanoseconds / 1e6;
  const afterMs = start.add({ hours: 24 }).offsetNanoseconds / 1e6;
  const at = beforeMs === afterMs ? Infinity : findChange(timeZone, day * DAY_MS, beforeMs);
  return days.keep(day, { at, beforeMs, afterMs });
}

// The polyfill's own search for transitions gives up a few years ahead, and series reach further.
function findChange(timeZone: string, dayStartMs: number, beforeMs: number): number {
  let low = dayStartMs / 1000;
  let high = low + DAY_MS / 1000;
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    const { offsetNanoseconds } = inZone(timeZone, middle * 1000);
    if (offsetNanoseconds / 1e6 === beforeMs) low = middle;
    else high = middle;
  }
  return high * 1000;
}

/** How far the zone's clocks are ahead of UTC at an instant. */
export function offsetAt(timeZone: string, ms: number): number {
  if (timeZone === 'UTC') return 0;
  const change = changeOn(timeZone, Math.floor(ms / DAY_MS));
  return ms < change.at ? change.beforeMs : change.afterMs;
}

/** The first clock change after `afterMs` and not after `untilMs`. The work grows with the days between them. */
export function changeBetween(timeZone: string, afterMs: number, untilMs: number): ClockChange | null {
  if (timeZone === 'UTC') return null;
  for (let day = Math.floor(afterMs / DAY_MS); day * DAY_MS < untilMs; day++) {
    const change = changeOn(timeZone, day);
    if (change.at > afterMs && change.at <= untilMs) return change;
  }
  return null;
}

/** When the zone's clocks read `wallMs`. A skipped time moves forward by the gap; a repeated one is the first. */
export function wallToInstant(timeZone: string, wallMs: number): number {
  const change = changeBetween(timeZone, wallMs - DAY_MS, wallMs + DAY_MS);
  if (!change) return wallMs - offsetAt(timeZone, wallMs);
  const settled = wallMs >= change.at + Math.max(change.beforeMs, change.afterMs);
  return wallMs - (settled ? change.afterMs : change.beforeMs);
}

/** When the day after that of an instant begins on the zone's clocks. */
export function startOfNextDay(timeZone: string, ms: number): number {
  return wallToInstant(timeZone, (Math.floor((ms + offsetAt(timeZone, ms)) / DAY_MS) + 1) * DAY_MS);
}

/** An instant on the zone's clocks, in ISO 8601: `2027-03-15T09:00:00+09:00`, with milliseconds if it has any. */
export function formatLocal(ms: number, timeZone: string): string {
  const local = inZone(timeZone, Math.ceil(ms));
  return local.toString({ timeZoneName: 'never', fractionalSecondDigits: local.millisecond === 0 ? 0 : 3 });
}
