/** What `list` takes and gives. The real client and the test kit share it. */
import { parseRule, type Rule, storedForm, toRepeat } from '../calendar/rule.js';
import { invalidInput } from '../errors.js';
import { ruleFrom } from '../flow/series.js';
import { badValue, checkChoice, checkFields, isRecord } from '../input/bad-input.js';
import type { Instant, Repeat } from '../input/fields.js';
import { MAX_INSTANT_MS, MIN_INSTANT_MS, parseInstant } from '../input/instant.js';
import { checkText, MAX_KIND_BYTES, MAX_TAG_BYTES } from '../input/limits.js';
import type { Content } from '../model.js';
import {
  anchorOf,
  contentShown,
  REMINDER_STATES,
  type ReminderState,
  type ShownContent,
  type Situation,
} from './story.js';

export interface ListFilter {
  kind?: string | undefined;
  tag?: string | undefined;
  /** Default `waiting`. */
  state?: ReminderState | readonly ReminderState[] | 'any' | undefined;
  /** Both ends are included. */
  dueFrom?: Instant | undefined;
  dueTo?: Instant | undefined;
}

/** An id's present reminder, with its content as it is stored. */
export interface ListItem extends Omit<Content, 'commandId'> {
  state: ReminderState;
  /** For a series, its next occurrence, or null if there will be none. */
  dueAt: Date | null;
  scheduledAt: Date;
  repeat: Repeat | null;
  /** What `repeat` states, and the time that it counts from. */
  rule: Rule | null;
  anchorMs: number;
}

/** An id's present reminder. Each field is as in its story. */
export type ListedReminder = Pick<ListItem, 'id' | 'kind' | 'state' | 'dueAt' | 'scheduledAt' | 'repeat'> &
  ShownContent;

const FIELDS = new Set(['kind', 'tag', 'state', 'dueFrom', 'dueTo']);

export function readFilter(filter: ListFilter) {
  if (!isRecord(filter as unknown))
    throw badValue('filter', filter, "is not an object. Write one such as { tag: 'user:9' }.");
  checkFields(filter, FIELDS);
  const { state = 'waiting', dueFrom, dueTo } = filter;
  const kind = filter.kind === undefined ? null : checkText(filter.kind, 'kind', MAX_KIND_BYTES);
  const tag = filter.tag === undefined ? null : checkText(filter.tag, 'tag', MAX_TAG_BYTES);
  const named = [state].flat().map((each) => checkChoice(each, 'state', [...REMINDER_STATES, 'any']));
  const states = named.includes('any') ? REMINDER_STATES : named;
  const fromMs = dueFrom === undefined ? MIN_INSTANT_MS : parseInstant(dueFrom, 'dueFrom');
  const toMs = dueTo === undefined ? MAX_INSTANT_MS : parseInstant(dueTo, 'dueTo');
  if (fromMs > toMs) throw invalidInput('dueTo', 'dueTo is before dueFrom. Swap them.');
  const isInRange = (dueAt: Date | null) =>
    dueAt ? dueAt.getTime() >= fromMs && dueAt.getTime() <= toMs : dueFrom === undefined && dueTo === undefined;
  const matches = (item: ListItem) =>
    states.includes(item.state) &&
    (kind === null || item.kind === kind) &&
    (tag === null || item.tags.includes(tag)) &&
    isInRange(item.dueAt);
  return { kind, tag, states, fromMs, toMs, matches };
}

/** Undefined if all that is known is a ledger row or a mark. */
export function itemOf(situation: Situation | undefined): ListItem | undefined {
  if (!situation?.scheduled) return undefined;
  const { scheduled, state, dueAt, scheduledAt } = situation;
  const { id, kind, tags, payload, headers, lane, expiresAfterMs, target, targetKey } = scheduled.reminder;
  const rule = scheduled.rule === null ? null : parseRule(scheduled.rule);
  return {
    ...{ id, kind, state, tags, payload, headers, lane, expiresAfterMs, target, targetKey },
    dueAt: dueAt === null ? null : new Date(dueAt),
    scheduledAt: new Date(scheduledAt ?? 0),
    repeat: rule && toRepeat(rule),
    rule,
    anchorMs: anchorOf(scheduled),
  };
}

export function listed(item: ListItem): ListedReminder {
  const { id, kind, state, dueAt, scheduledAt, repeat } = item;
  return { id, kind, state, dueAt, scheduledAt, repeat, ...contentShown(item) };
}

/** A series as it is to be imported elsewhere: with its rhythm, its share of a spread, and the occurrences it has left. */
export function toExported(item: ListItem): ListItem {
  const { rule, anchorMs, dueAt } = item;
  return rule && dueAt ? { ...item, repeat: JSON.parse(storedForm(ruleFrom(rule, anchorMs, dueAt.getTime()))) } : item;
}

/** Where an id stands in a list. A series has no due time, since that moves. */
export interface ListPlace {
  id: string;
  dueAt: number | null;
}

export function placeOf({ id, repeat, dueAt }: ListItem): ListPlace {
  return { id, dueAt: repeat ? null : (dueAt?.getTime() ?? null) };
}

/** Single reminders by due time and id, and then series by id. Ids compare as UTF-8 bytes, as they do in Postgres. */
export function inListOrder(a: ListPlace, b: ListPlace): number {
  const byTime = (a.dueAt ?? Number.MAX_SAFE_INTEGER) - (b.dueAt ?? Number.MAX_SAFE_INTEGER);
  return byTime || Buffer.from(a.id).compare(Buffer.from(b.id));
}
