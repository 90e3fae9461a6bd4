/**
 * Series, which are reminders that repeat. This decides whether a declaration starts a series, changes it or does
 * nothing, and which occurrences come next.
 *
 * A declaration that changes only what a living series carries is a **revision**. The series keeps its rhythm and its
 * generation, and takes the revision's position, so that cancels by tag judge it by its new tags from then on. Its next
 * occurrences may be in the tiers already, where they cannot be changed. So the series steps back and sends them again,
 * and release drops the old copies. A revision needs the notice that a cancel needs.
 */

import {
  type Cursor,
  firstOccurrence,
  isSameRule,
  latestOccurrence,
  nextOccurrence,
  parseRule,
  type Rule,
  storedForm,
} from '../calendar/rule.js';
import type { Reminder } from '../model.js';
import { idConflict } from './identity.js';
import { KEEP_FIRST_HEADER, keepsFirst } from './keep-first.js';
import { CANCEL_NOTICE_MS, type IdMark, type Marks, NO_GENERATION, type Subject } from './marks.js';
import { isAfter, positionMs } from './position.js';
import { isMissed } from './reminder.js';

/** How long before it is due an occurrence is sent, at most. */
export const SERIES_LEAD_MS = 60_000;

export interface Declaration {
  /** What every occurrence carries. */
  pattern: Reminder;
  rule: string;
  /** A handler has declared it in place of its own reminder. */
  continues?: boolean | undefined;
}

export interface Series extends Omit<Declaration, 'continues'> {
  /** When it was started, which its rule counts from. */
  anchorMs: number;
  /** The first occurrence that it has yet to send. Null once there is none. */
  next: Cursor | null;
}

/** Occurrences in a row that a series' `missed` rule dropped. `dueAt` is the first one's. */
export interface Skip {
  id: string;
  dueAt: number;
  occurrences: number;
}

export type Declared =
  | { is: 'unchanged' }
  | { is: 'conflict'; reason: string }
  | { is: 'started'; series: Series; mark: IdMark | undefined }
  | { is: 'revised'; series: Series }
  /** Cancelled since. A replace still leaves its mark. */
  | { is: 'cancelled'; mark: IdMark | undefined };

/** What already stands under a declaration's id. */
export interface Holders {
  current: Series | undefined;
  /** The generations in which the id has fired as a single reminder. */
  firedIn: readonly Buffer[];
}

/** Applies a declaration to the id's series. Declarations must come in position order, after all earlier marks. */
export function declareSeries(declaration: Declaration, holders: Holders, marks: Marks, nowMs: number): Declared {
  const { pattern, rule, continues = false } = declaration;
  const { current, firedIn } = holders;
  if (current && !isAfter(pattern.position, current.pattern.position)) return { is: 'unchanged' };
  if (current && standsAt(pattern.position, current.pattern, marks)) {
    if (keepsFirst(pattern)) return { is: 'unchanged' };
    const revisedRule = current.pattern.kind === pattern.kind ? ruleInRhythm(current, declaration) : undefined;
    const sameContent = describeContent(current.pattern) === describeContent(pattern);
    // A replace with other content starts the series afresh.
    if (revisedRule && (sameContent || !pattern.replaces)) {
      const isAsItWas = sameContent && current.rule === revisedRule;
      return isAsItWas
        ? { is: 'unchanged' }
        : { is: 'revised', series: revise(current, { pattern, rule: revisedRule }, nowMs) };
    }
    if (!pattern.replaces && !marks.standing(current.pattern).cancelledBy) {
      return { is: 'conflict', reason: idConflict(pattern.id, 'a series of another kind or rule') };
    }
  }
  const { id, commandId, position } = pattern;
  const mark = pattern.replaces ? { id, commandId, position, replaces: true, dueAt: null, continues } : undefined;
  if (mark) marks.addId(mark);
  const { cancelledBy, generation } = marks.standing(pattern);
  if (cancelledBy) return { is: 'cancelled', mark };
  if (firedIn.some((fired) => fired.equals(generation?.commandId ?? NO_GENERATION))) {
    return keepsFirst(pattern) ? { is: 'unchanged' } : { is: 'conflict', reason: idConflict(id, 'a single reminder') };
  }
  const anchorMs = positionMs(position);
  return { is: 'started', series: { pattern, rule, anchorMs, next: firstOccurrence(parseRule(rule), anchorMs) }, mark };
}

/** The rule to go on with, if the declaration has the series' own, or the one that an export of the series has. */
function ruleInRhythm(current: Series, { pattern, rule }: Declaration): string | undefined {
  if (isSameRule(current.rule, rule)) return rule;
  const exported = ruleFrom(parseRule(current.rule), current.anchorMs, positionMs(pattern.position));
  return storedForm(exported) === rule ? current.rule : undefined;
}

function standsAt(position: Buffer, pattern: Reminder, marks: Marks): boolean {
  const { cancelledBy } = marks.standing(pattern);
  return !cancelledBy || isAfter(cancelledBy.position, position);
}

function revise(current: Series, { pattern, rule }: Declaration, nowMs: number): Series {
  const { anchorMs, next } = current;
  const fromMs = positionMs(pattern.position) + CANCEL_NOTICE_MS;
  let again = occurrenceAfter(parseRule(rule), anchorMs, fromMs - 1);
  // Those that have been missed meanwhile are counted by their first copies.
  if (again && parseRule(current.rule).missed !== 'all') {
    again = latestOccurrence(parseRule(rule), anchorMs, again, nowMs);
  }
  return { pattern, rule, anchorMs, next: next && next.dueAt < (again?.dueAt ?? fromMs) ? next : again };
}

/** Whether a declaration at this position came after an occurrence was sent, and in time to change it. */
export function isInTimeToRevise(position: Buffer, occurrence: Pick<Reminder, 'position' | 'dueAt'>): boolean {
  return isAfter(position, occurrence.position) && positionMs(position) + CANCEL_NOTICE_MS <= occurrence.dueAt;
}

/** The first occurrence after a time, from the rule alone. Its index is right only if the rule has a count. */
export function occurrenceAfter(rule: Rule, anchorMs: number, afterMs: number): Cursor | null {
  const first = firstOccurrence(rule, anchorMs);
  if (!first || first.dueAt > afterMs) return first;
  let latest = rule.count === null ? { dueAt: afterMs, index: 0 } : first;
  for (let before = -1; rule.count !== null && before !== latest.index; ) {
    before = latest.index;
    latest = latestOccurrence(rule, anchorMs, latest, afterMs);
  }
  return nextOccurrence(rule, anchorMs, latest);
}

/** The rule of a series that, whenever it is declared, has the occurrences that this one has from `dueAt` on. */
export function ruleFrom(rule: Rule, anchorMs: number, dueAt: number): Rule {
  const { schedule, count } = rule;
  const left = count && count - (occurrenceAfter(rule, anchorMs, dueAt - 1)?.index ?? 0);
  // A start in the past only sets the rhythm, as the anchor did.
  let startAt: number | null = null;
  if (schedule.type === 'period') startAt = anchorMs + schedule.periodMs;
  else if (schedule.type === 'calendar') {
    const isWhole =
      schedule.timeMs !== null && (schedule.on !== null || schedule.unit === 'day') && schedule.interval === 1;
    if (!isWhole) startAt = anchorMs;
  }
  return { ...rule, count: left, startAt: rule.startAt ?? startAt };
}

/** Why a due reminder may not fire, if it is a single one and `pattern` is a series that holds its id. */
export function seriesConflict(reminder: Reminder, pattern: Subject | undefined, marks: Marks): string | undefined {
  if (!pattern || reminder.occurrence !== 0 || marks.standing(pattern).cancelledBy) return undefined;
  const isReplaced = reminder.replaces && isAfter(reminder.position, pattern.position);
  return isReplaced ? undefined : idConflict(reminder.id, 'a series');
}

/** Up to `limit` occurrences due by `throughMs`, less those already missed at `nowMs`, and the cursor after them. */
export function advanceSeries(
  series: Series,
  window: { nowMs: number; throughMs: number; limit: number },
): { occurrences: Reminder[]; skips: Skip[]; next: Cursor | null } {
  const { pattern, anchorMs } = series;
  const rule = parseRule(series.rule);
  const occurrences: Reminder[] = [];
  const skips: Skip[] = [];
  let next = series.next;
  if (next && next.dueAt < window.nowMs && rule.missed !== 'all') {
    const { dueAt, index } = next;
    next = latestOccurrence(rule, anchorMs, next, window.nowMs);
    if (next.index > index) skips.push({ id: pattern.id, dueAt, occurrences: next.index - index });
  }
  for (let step = 0; next && next.dueAt <= window.throughMs && step < window.limit; step++) {
    const { dueAt } = next;
    next = nextOccurrence(rule, anchorMs, next);
    const occurrence = occurrenceOf(pattern, rule, dueAt, next);
    if (isMissed(occurrence, window.nowMs)) skips.push(skipOf(occurrence));
    else occurrences.push(occurrence);
  }
  return { occurrences, skips, next };
}

export function occurrenceOf(pattern: Reminder, { missed }: Rule, dueAt: number, next: Cursor | null): Reminder {
  return { ...pattern, dueAt, occurrence: dueAt, nextDueAt: next?.dueAt ?? null, missed };
}

export function skipOf({ id, dueAt }: Reminder): Skip {
  return { id, dueAt, occurrences: 1 };
}

/** Headers that say nothing about the series. */
const OF_ONE_DECLARATION = ['traceparent', 'tracestate', KEEP_FIRST_HEADER];

function describeContent(pattern: Reminder): string {
  const headers = pattern.headers
    .filter((h) => !OF_ONE_DECLARATION.includes(h.name))
    .map((h) => `${h.name}=${h.value?.toString('hex')}`);
  return JSON.stringify([
    pattern.payload?.toString('base64'),
    pattern.tags.toSorted(),
    headers.sort(),
    pattern.expiresAfterMs,
    pattern.lane,
    pattern.target,
    pattern.targetKey?.toString('hex'),
  ]);
}
