/** Reads and writes durations, such as `90s` and `1h30m`. */

import { BoundedMemo } from '../bounded-memo.js';
import { badValue } from './bad-input.js';

export const DAY_MS = 86_400_000;
/** 100 years: the longest duration, and the furthest that a due time may be from now. */
export const MAX_DURATION_MS = 36_525 * DAY_MS;

const MAX_CHARACTERS = 100;
const UNIT_MS = { w: 7 * DAY_MS, d: DAY_MS, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const PRINTED_UNITS = ['d', 'h', 'm', 's', 'ms'] as const;

// Both patterns capture one amount for each of UNIT_MS, in its order.
const AMOUNT = String.raw`(\d+(?:\.\d+)?)`;
const SHORT = new RegExp(
  `^${Object.keys(UNIT_MS)
    .map((unit) => `(?:${AMOUNT}${unit} ?)?`)
    .join('')}$`,
);
const ISO = new RegExp(
  `^P(?=.)(?:${AMOUNT}W)?(?:${AMOUNT}D)?(?:T(?=.)(?:${AMOUNT}H)?(?:${AMOUNT}M)?(?:${AMOUNT}S)?)?$`,
);

const parsed = new BoundedMemo<string, number>(1024);

/**
 * Milliseconds in `250ms`, `1.5h`, `1h30m`, `2w` or `PT3H`. A day is 24 hours. A fraction of a millisecond rounds
 * up, so that nothing is early. Refuses a bare number, a negative duration, months and years, and over 100 years.
 */
export function parseDuration(text: unknown, field: string): number {
  if (typeof text !== 'string') throw badValue(field, text, diagnose(typeof text === 'number' ? String(text) : ''));
  return parsed.get(text) ?? parsed.keep(text, readDuration(text, field));
}

function readDuration(text: string, field: string): number {
  const trimmed = text.length > MAX_CHARACTERS ? '' : text.trim();
  const match = trimmed && (SHORT.exec(trimmed) ?? ISO.exec(trimmed.toUpperCase().replaceAll(',', '.')));
  if (!match) throw badValue(field, text, diagnose(trimmed));
  let totalMs = 0;
  Object.values(UNIT_MS).forEach((unitMs, index) => {
    const amount = match[index + 1];
    if (amount !== undefined) totalMs += multiply(amount, unitMs);
  });
  if (totalMs > MAX_DURATION_MS) throw badValue(field, text, 'is over 100 years. Check the unit.');
  return totalMs;
}

// In floating point 1.1 hours is a little over 3,960,000 ms, and would round up to one too many.
function multiply(amount: string, unitMs: number): number {
  const [whole = '', fraction] = amount.split('.');
  if (fraction === undefined) return Number(whole) * unitMs;
  const scale = 10n ** BigInt(fraction.length);
  return Number((BigInt(whole + fraction) * BigInt(unitMs) + scale - 1n) / scale);
}

function diagnose(text: string): string {
  if (/^\d{1,16}(\.\d{1,16})?$/.test(text)) return `has no unit. ${withUnits(text)}`;
  if (/^-[\dP]/.test(text)) return 'is negative. Write 0s or more.';
  if (/^P[^T]*[YM]/.test(text) || /\d ?(M|mo|mons?|months?|y|yrs?|years?)\b/.test(text)) {
    return 'counts months or years, whose length varies. Write days, such as 30d, or give a date. Minutes are m.';
  }
  return 'is not a duration. Write 90s, 1h30m, 8d or PT3H. The units are w, d, h, m, s and ms, largest first.';
}

/** A small number is seldom milliseconds, and a large one seldom anything else. */
function withUnits(amount: string): string {
  const likely = Number(amount) < 100 ? (['s', 'm', 'h'] as const) : (['ms', 's', 'm'] as const);
  const spellings = likely
    .filter((unit) => Number(amount) * UNIT_MS[unit] <= MAX_DURATION_MS)
    .map((unit) => amount + unit);
  const last = spellings.pop();
  if (last === undefined) return 'Write a duration such as 90s, of at most 100 years.';
  return `Write ${spellings.length > 0 ? `${spellings.join(', ')} or ` : ''}${last}.`;
}

/** A duration for people: its two largest units, such as `1h30m`, or else `40s`, `1.5s` or `250ms`. The rest is dropped. */
export function formatDuration(ms: number): string {
  if (!Number.isFinite(ms)) return String(ms);
  const wholeMs = Math.round(ms);
  const seconds = Math.abs(wholeMs) / 1000;
  if (seconds < 1 || seconds >= 60) return format(wholeMs, 2);
  return `${seconds < 10 ? Math.trunc(wholeMs / 100) / 10 : Math.trunc(wholeMs / 1000)}s`;
}

/** The one spelling of a whole number of milliseconds that loses nothing. Stored rules depend on it. */
export function formatExactDuration(ms: number): string {
  return format(ms, PRINTED_UNITS.length);
}

function format(ms: number, maxUnits: number): string {
  let restMs = Math.abs(ms);
  let text = '';
  let units = 0;
  for (const unit of PRINTED_UNITS) {
    const amount = Math.floor(restMs / UNIT_MS[unit]);
    restMs -= amount * UNIT_MS[unit];
    if (amount > 0) text += `${amount}${unit}`;
    if (text && ++units === maxUnits) break;
  }
  return ms < 0 ? `-${text}` : text || '0s';
}
