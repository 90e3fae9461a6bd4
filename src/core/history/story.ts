/**
 * An id's story: what was scheduled under it and what became of that, as `get` and `ripen show` tell it. Four parts
 * follow: the types, how a story is told from the facts, where the id's present reminder stands, and the story in words.
 */

import { type Action, type AuditEntry, describeAudit } from '../audit.js';
import { describeRule, firstOccurrence, nextOccurrence, parseRule, type Rule, toRepeat } from '../calendar/rule.js';
import { withoutGivingWay } from '../flow/conflicts.js';
import { covers, type Erasure } from '../flow/erasure.js';
import { type Prior, standsInFor } from '../flow/identity.js';
import {
  CANCEL_NOTICE_MS,
  type IdMark,
  type KindMark,
  Marks,
  NO_GENERATION,
  type Standing,
  type Subject,
  type TagMark,
} from '../flow/marks.js';
import { governs, type Move } from '../flow/move.js';
import { orderKeyOf } from '../flow/order.js';
import { isAfter, positionMs } from '../flow/position.js';
import { occurrenceAfter } from '../flow/series.js';
import type { EventName } from '../flow/watching.js';
import { printable } from '../input/bad-input.js';
import { formatDuration } from '../input/duration.js';
import type { Repeat } from '../input/fields.js';
import { decodePayload, userHeaderBytes, userHeaders } from '../input/payload.js';
import { type Payload, payloadJson } from '../input/payload-json.js';
import { shellWord } from '../input/shell-word.js';
import { ATTEMPT_HEADER, ERROR_HEADER } from '../input/target-headers.js';
import type { Content, Failure, Lane, Outcome, Reminder } from '../model.js';
import { TARGETS_GROUP } from '../names.js';
import { type AwaitingGroup, awaitingWords, type Listener, type Owed, owedWords } from './awaiting.js';

// What is known of an id, and the story that is told from it.

/**
 * `waiting`: not due yet. `due`: due, and no group has handled it. `undecided`: cancelled too close to its due time
 * to tell yet. `ended`: a series with no occurrence left. The rest are outcomes, where groups that differ give the
 * first of pending, dead, delivered, skipped, expired and cancelled.
 */
export type ReminderState = 'waiting' | 'due' | 'undecided' | 'ended' | Outcome;

export const REMINDER_STATES: readonly ReminderState[] = [
  'waiting',
  'due',
  'pending',
  'delivered',
  'skipped',
  'expired',
  'dead',
  'cancelled',
  'undecided',
  'ended',
];

/** What a reminder carries, as `get` and `list` give it. */
export interface ShownContent {
  /** As a handler would get it. */
  payload: unknown;
  payloadBytes: Buffer | null;
  tags: readonly string[];
  headers: Record<string, string>;
  /** The same headers exactly as they were sent, for those that are not text. */
  headerBytes: Readonly<Record<string, Buffer>>;
  lane: Lane | null;
  orderKey?: string;
  expiresAfterMs: number | null;
  target: string | null;
}

/** The latest reminder under an id. A field is null where only the catalog could tell, and it has not. */
export interface Story extends ShownContent {
  id: string;
  kind: string | null;
  /** `lost`: it was in Kafka when that lost records, and `ripen recover` has yet to send it again. */
  state: ReminderState | 'lost';
  /** For a series, its next occurrence, or null if there will be none. */
  dueAt: Date | null;
  scheduledAt: Date | null;
  repeat: Repeat | null;
  /** A living series' next few occurrences. */
  nextDueAts?: Date[];
  /** The occurrences that its `missed` rule has dropped, within the history. Absent if it has dropped none. */
  missed?: MissedOccurrences;
  /** When it was last rescheduled, and its due time before that. Absent if it never was. */
  movedAt?: Date;
  movedFrom?: Date;
  /** When its payload, headers and error texts were erased. Absent if they were not. */
  erasedAt?: Date;
  /** The events from which a watcher scheduled and cancelled it. Absent for any other command. */
  scheduledByEvent?: EventName;
  cancelledByEvent?: EventName;
  cancelledAt: Date | null;
  cancelledBy: 'id' | 'tag' | 'kind' | null;
  /** Whether the cancel stopped its release. Null if there is no cancel, or if that cannot be told yet. */
  cancelledInTime: boolean | null;
  /** The latest commands under the id, oldest first. */
  history: StoryCommand[];
  /** Whether older commands are left out of `history`. */
  historyTruncated: boolean;
  /** What each group did with it. For a series, the latest occurrences. */
  deliveries: StoryDelivery[];
  /** The latest deliveries of reminders that had the id before. */
  earlierDeliveries: StoryDelivery[];
  deadLetters: StoryDeadLetter[];
  /** Dead letters that have been discarded. Absent if none has. */
  discarded?: DiscardedLetter[];
  /** Once it has fired, the groups that handle its kind and have yet to record it. Absent if there is none. */
  awaitedBy?: AwaitingGroup[];
  /** Set if it has fired, and no group has handled it or had a handler for its kind. */
  owed?: Owed;
  /** The latest things that operators did to the id, or to a tag that it had then, oldest first. Absent if none. */
  audit?: StoryAction[];
  /** Null if Kafka did not say in time. */
  catalog: CatalogLag | null;
}

export interface StoryAction extends Action {
  at: Date;
}

export interface MissedOccurrences {
  count: number;
  firstDueAt: Date;
}

export interface StoryCommand {
  verb: 'schedule' | 'replace' | 'cancel';
  at: Date;
  kind: string | null;
  /** Null for a cancel and for a series. */
  dueAt: Date | null;
}

export interface StoryDelivery {
  group: string;
  /** The group only observes, so this has no bearing on the reminder's state. */
  observes?: true;
  dueAt: Date;
  outcome: Outcome;
  attempts: number;
  recordedAt: Date;
  /** Whether an attempt is under way. */
  running: boolean;
  nextRetryAt: Date | null;
  lastError: string | null;
  /** While it waits for its order key's turn: the id of the reminder that has the turn. */
  waitsBehind?: string;
  /** While its handler has put it off. */
  snoozedUntil?: Date;
}

export interface StoryDeadLetter {
  deadNo: number;
  deadAt: Date;
  group: string | null;
  reason: string;
  error: string;
  attempts: number;
}

export interface DiscardedLetter extends StoryDeadLetter {
  discardedAt: Date;
}

export interface CatalogLag {
  /** Records of the schedule topic that the catalog has yet to read. One record may hold many commands. */
  behindRecords: number;
  /** While it is behind: the time up to which it has every command, or null if it has not begun a partition. */
  completeThrough: Date | null;
}

/** A `schedule` or a `replace`. With a rule, `reminder` is the pattern of a series. */
export interface Scheduled {
  reminder: Reminder;
  rule: string | null;
  /** Of a living series. */
  anchorMs?: number | null;
  isErased?: boolean;
}

/** When a series was started. Declaring it again with other content does not change that. */
export const anchorOf = ({ anchorMs, reminder }: Scheduled): number => anchorMs ?? positionMs(reminder.position);

/** A group's ledger row, with its pending row if it has one. */
export interface RecordedDelivery extends Prior {
  group: string;
  observes?: boolean;
  attempts: number;
  recordedAt: number;
  running?: boolean;
  nextRetryAt?: number | null;
  waitsBehind?: string | null;
  snoozedUntil?: number | null | undefined;
  failures?: readonly Pick<Failure, 'message'>[];
}

/** Lists may be in any order, and may hold a command more than once. Times are epoch milliseconds. */
export interface StoryFacts {
  id: string;
  scheduled: readonly Scheduled[];
  /** The series that the id now has, if any. */
  series?: Scheduled | undefined;
  /** The position of the latest declaration that changed what a series of this id carries. */
  revisedAt?: Buffer | undefined;
  missed?: MissedOccurrences | undefined;
  idMarks: readonly IdMark[];
  tagMarks: readonly TagMark[];
  kindMarks: readonly KindMark[];
  move?: Move | undefined;
  /** The erasures that name the id, or a tag of its reminder. */
  erasures?: readonly (Erasure & { erasedMs: number })[];
  /** The command ids of reminders that release dropped for a cancel of under a second's notice. */
  cancelledAtRelease: readonly Buffer[];
  /** The command ids of commands that became dead letters instead of taking effect. */
  refused?: readonly Buffer[];
  /** The command ids of those with an `id-conflict`. A single reminder's may be only foreseen, until it is due. */
  inConflict?: readonly Buffer[];
  deliveries: readonly RecordedDelivery[];
  deadLetters: readonly StoryDeadLetter[];
  discarded?: readonly DiscardedLetter[];
  owed?: Owed | undefined;
  isLost?: boolean;
  /** Newest first: those that name the id, or a tag of its reminder. */
  audit?: readonly AuditEntry[];
  awaitedBy?: readonly AwaitingGroup[];
  catalog?: CatalogLag | null;
}

// Tells what was scheduled under an id, and what became of it.

export const HISTORY_COMMANDS = 20;
/** For each group. */
export const LATEST_DELIVERIES = 10;
const NEXT_OCCURRENCES = 5;

const dateOf = (ms: number | null | undefined) => (ms == null ? null : new Date(ms));

/** Undefined if nothing at all is known of the id. */
export function tellStory(facts: StoryFacts, nowMs: number): Story | undefined {
  const situation = situationOf(facts, nowMs) ?? withoutReminder(facts);
  if (!situation) return undefined;
  const { scheduled, cancelledBy, deliveries } = situation;
  const reminder = scheduled?.reminder;
  const history = historyOf(facts);
  const move = reminder && facts.move?.commandId.equals(reminder.commandId) ? facts.move : undefined;
  const erasure = facts.erasures?.find((each) =>
    covers(each, reminder ?? { id: facts.id, tags: [], position: BEFORE_ALL }),
  );
  const { owed } = facts;
  const audit = (facts.audit ?? [])
    .filter(({ subject, atMs }) => subject.id === facts.id || atMs >= (situation.scheduledAt ?? 0))
    .map(({ atMs, who, via, action, subject, confirmed }) => ({
      at: new Date(atMs),
      who,
      via,
      action,
      subject,
      confirmed,
    }))
    .reverse();
  const awaitedBy = facts.awaitedBy?.filter(({ group }) => !owed?.declinedBy.includes(group));
  return {
    id: facts.id,
    kind: situation.kind,
    state: facts.isLost ? 'lost' : situation.state,
    dueAt: dateOf(situation.dueAt),
    scheduledAt: dateOf(situation.scheduledAt),
    ...contentShown(reminder),
    repeat: scheduled?.rule ? toRepeat(parseRule(scheduled.rule)) : null,
    ...(scheduled?.rule &&
      situation.state === 'waiting' && {
        nextDueAts: nextDueAtsOf(parseRule(scheduled.rule), anchorOf(scheduled), nowMs),
      }),
    ...(facts.missed && { missed: facts.missed }),
    ...(move && { movedAt: new Date(move.movedAt), movedFrom: new Date(move.from) }),
    ...(erasure && { erasedAt: new Date(erasure.erasedMs) }),
    cancelledAt: dateOf(cancelledBy && positionMs(cancelledBy.position)),
    cancelledBy: scopeOf(cancelledBy),
    cancelledInTime: situation.cancelledInTime,
    history: history.slice(-HISTORY_COMMANDS),
    historyTruncated: history.length > HISTORY_COMMANDS,
    deliveries: latestOf(deliveries),
    earlierDeliveries: latestOf(facts.deliveries.filter((row) => !deliveries.includes(row))),
    deadLetters: facts.deadLetters.toSorted((a, b) => a.deadNo - b.deadNo),
    ...(facts.discarded?.length && { discarded: facts.discarded.toSorted((a, b) => a.deadNo - b.deadNo) }),
    ...(awaitedBy?.length && { awaitedBy }),
    ...(owed && { owed }),
    ...(audit.length > 0 && { audit }),
    catalog: facts.catalog ?? null,
  };
}

/** All that is left is a cancel, or a dead letter that names the id. */
function withoutReminder({ idMarks, deadLetters }: StoryFacts): Situation | undefined {
  const cancelledBy: IdMark | undefined = idMarks.toSorted((a, b) => a.position.compare(b.position)).at(-1);
  if (!cancelledBy && deadLetters.length === 0) return undefined;
  const unknown = { scheduled: undefined, kind: null, dueAt: null, scheduledAt: null, cancelledInTime: null };
  return { ...unknown, state: cancelledBy ? 'cancelled' : 'dead', cancelledBy, deliveries: [] };
}

export function contentShown(reminder: Omit<Content, 'id' | 'kind' | 'commandId'> | undefined): ShownContent {
  const orderKey = reminder && orderKeyOf(reminder);
  return {
    payload: reminder && decodePayload(reminder.payload, reminder.headers),
    payloadBytes: reminder?.payload ?? null,
    tags: reminder?.tags ?? [],
    headers: { ...userHeaders(reminder?.headers ?? []) },
    headerBytes: { ...userHeaderBytes(reminder?.headers ?? []) },
    lane: reminder?.lane ?? null,
    ...(orderKey && { orderKey }),
    expiresAfterMs: reminder?.expiresAfterMs ?? null,
    target: reminder?.target ?? null,
  };
}

function nextDueAtsOf(rule: Rule, anchorMs: number, nowMs: number): Date[] {
  const dates: Date[] = [];
  let next = occurrenceAfter(rule, anchorMs, nowMs);
  for (; next && dates.length < NEXT_OCCURRENCES; next = nextOccurrence(rule, anchorMs, next)) {
    dates.push(new Date(next.dueAt));
  }
  return dates;
}

/** About when it fired, if it has, and is for the groups, and none has handled it. For a series, its first occurrence. */
export function unhandledSince(situation: Situation, nowMs: number): number | undefined {
  const { scheduled, scheduledAt, cancelledBy, deliveries, state } = situation;
  if (cancelledBy || state === 'dead' || scheduled?.reminder.target || deliveries.some(isHandling)) return undefined;
  const dueAt = scheduled?.rule
    ? firstOccurrence(parseRule(scheduled.rule), anchorOf(scheduled))?.dueAt
    : situation.dueAt;
  if (dueAt == null || dueAt > nowMs) return undefined;
  return scheduled?.rule ? dueAt : Math.max(dueAt, scheduledAt ?? 0);
}

/**
 * Those of `listeners` that should have a ledger row and lack it, and about when the reminder fired. For a series that is
 * the latest occurrence that any group has. Undefined if it has not fired.
 */
export function groupsThatLack(situation: Situation, listeners: readonly Listener[]) {
  const { state, scheduled, scheduledAt, deliveries } = situation;
  const dueAt = state === 'due' ? (situation.dueAt ?? -Infinity) : Math.max(...deliveries.map((row) => row.dueAt));
  if (dueAt === -Infinity) return undefined;
  const isForTarget = Boolean(scheduled?.reminder.target) || deliveries.some(({ group }) => group === TARGETS_GROUP);
  const hasIt = (group: string) =>
    deliveries.some((row) => row.group === group && (row.occurrence === 0 || row.dueAt === dueAt));
  const groups = listeners.filter(({ group }) => (group === TARGETS_GROUP) === isForTarget && !hasIt(group));
  return { groups, firedMs: Math.max(dueAt, scheduledAt ?? 0) };
}

function scopeOf(mark: Standing['cancelledBy']): Story['cancelledBy'] {
  if (!mark) return null;
  if ('tag' in mark) return 'tag';
  return 'kind' in mark ? 'kind' : 'id';
}

function historyOf({ series, scheduled, idMarks }: StoryFacts): StoryCommand[] {
  const commands = new Map<string, Omit<StoryCommand, 'at'> & { position: Buffer }>();
  for (const { reminder, rule } of series ? [series, ...scheduled] : scheduled) {
    const { commandId, position, kind, replaces, occurrence } = reminder;
    const key = commandId.toString('hex');
    const dueAt = rule === null && occurrence === 0 ? new Date(reminder.dueAt) : null;
    if (!commands.has(key)) commands.set(key, { position, verb: replaces ? 'replace' : 'schedule', kind, dueAt });
  }
  for (const { commandId, position, replaces, dueAt } of idMarks) {
    const key = commandId.toString('hex');
    const verb = replaces ? 'replace' : 'cancel';
    if (!commands.has(key)) commands.set(key, { position, verb, kind: null, dueAt: dateOf(dueAt) });
  }
  return [...commands.values()]
    .sort((a, b) => a.position.compare(b.position))
    .map(({ position, verb, kind, dueAt }) => ({ verb, at: new Date(positionMs(position)), kind, dueAt }));
}

/** By group, and then oldest first. */
function latestOf(rows: readonly RecordedDelivery[]): StoryDelivery[] {
  const groups = [...new Set(rows.map((row) => row.group))].sort();
  return groups.flatMap((group) =>
    rows
      .filter((row) => row.group === group)
      .sort((a, b) => a.dueAt - b.dueAt)
      .slice(-LATEST_DELIVERIES)
      .map((row) => ({
        group,
        ...(row.observes && { observes: true as const }),
        dueAt: new Date(row.dueAt),
        outcome: row.outcome,
        attempts: row.attempts,
        recordedAt: new Date(row.recordedAt),
        running: row.running ?? false,
        nextRetryAt: dateOf(row.nextRetryAt),
        lastError: row.failures?.at(-1)?.message ?? null,
        ...(row.waitsBehind && { waitsBehind: row.waitsBehind }),
        ...(row.nextRetryAt && row.snoozedUntil === row.nextRetryAt && { snoozedUntil: new Date(row.nextRetryAt) }),
      })),
  );
}

// Which of the reminders that have had an id is its present one, and where that one stands.

export interface Situation {
  /** Undefined if only a ledger row or a mark tells of it. */
  scheduled: Scheduled | undefined;
  kind: string | null;
  state: ReminderState;
  dueAt: number | null;
  scheduledAt: number | null;
  cancelledBy: Standing['cancelledBy'];
  cancelledInTime: boolean | null;
  deliveries: RecordedDelivery[];
}

/** A reminder that some fact tells of. */
interface Trace extends Pick<Situation, 'scheduled' | 'kind' | 'scheduledAt'> {
  subject: Subject;
  /** Null for a series. */
  dueAt: number | null;
  replaces: boolean;
}

interface Candidate extends Trace, Standing {
  deliveries: RecordedDelivery[];
  isRefused: boolean;
}

const BEFORE_ALL = Buffer.alloc(16);
const OUTCOMES_BY_WEIGHT: readonly Outcome[] = ['pending', 'dead', 'delivered', 'skipped', 'expired', 'cancelled'];

/** Undefined if the facts tell of no reminder. */
export function situationOf(facts: StoryFacts, nowMs: number): Situation | undefined {
  const marks = new Marks();
  for (const mark of facts.idMarks) marks.addId(mark);
  for (const mark of facts.tagMarks) marks.addTag(mark);
  for (const mark of facts.kindMarks) marks.addKind(mark);
  const candidates = tracesOf(facts, marks).map((trace): Candidate => {
    const standing = marks.standing(trace.subject);
    const deliveries = facts.deliveries.filter((row) => isDeliveryOf(row, trace, standing.generation));
    const isOwn = (commandId: Buffer) => commandId.equals(trace.subject.commandId);
    const isTurnedAway = (trace.dueAt ?? 0) <= nowMs && !deliveries.some((row) => isOwn(row.commandId));
    const isRefused = Boolean(facts.refused?.some(isOwn) || (isTurnedAway && facts.inConflict?.some(isOwn)));
    return { ...trace, ...standing, deliveries, isRefused };
  });
  const [present] = candidates.sort((a, b) => precedence(a, b, facts.series));
  if (!present) return undefined;

  const { scheduled, kind, scheduledAt, cancelledBy, deliveries, dueAt } = present;
  const known = { scheduled, kind, scheduledAt, cancelledBy, deliveries, dueAt, cancelledInTime: null };
  if (present.isRefused && !cancelledBy) return { ...known, state: 'dead' };
  if (dueAt === null) {
    if (cancelledBy) return { ...known, state: 'cancelled', cancelledInTime: true };
    if (!scheduled?.rule) return { ...known, state: outcomeOf(deliveries) ?? 'waiting' };
    // From the rule, since a series' row has moved on by the time its next occurrence is a minute off.
    const next = occurrenceAfter(parseRule(scheduled.rule), anchorOf(scheduled), nowMs)?.dueAt ?? null;
    return { ...known, dueAt: next, state: next === null ? 'ended' : 'waiting' };
  }
  // The ledger comes first: release may decide twice after a crash, and what a group got stays got.
  const outcome = outcomeOf(deliveries);
  if (outcome) return { ...known, state: outcome, cancelledInTime: cancelledBy ? false : null };
  if (!cancelledBy) return { ...known, state: dueAt > nowMs ? 'waiting' : 'due' };
  const isStopped =
    positionMs(cancelledBy.position) <= dueAt - CANCEL_NOTICE_MS ||
    facts.cancelledAtRelease.some((commandId) => commandId.equals(present.subject.commandId));
  if (isStopped) return { ...known, state: 'cancelled', cancelledInTime: true };
  // An observer has it, so it fired. But no attempt begins after a cancel.
  if (deliveries.length > 0) return { ...known, state: 'cancelled', cancelledInTime: false };
  return { ...known, state: scheduled?.isErased ? 'cancelled' : 'undecided' };
}

/** Commands that are known whole, and then those of which only a ledger row or a replace's mark is left. */
function tracesOf({ id, series, scheduled, deliveries, idMarks, move, revisedAt }: StoryFacts, marks: Marks): Trace[] {
  const traces = new Map<string, Trace>();
  const add = (trace: Trace) => {
    const key = trace.subject.commandId.toString('hex');
    if (!traces.has(key)) traces.set(key, trace);
  };
  const known = series ? [series, ...scheduled] : scheduled;
  const kept = new Set(
    withoutGivingWay(
      known.map(({ reminder }) => reminder),
      marks,
    ),
  );
  for (const each of known.filter(({ reminder }) => kept.has(reminder))) {
    const { kind, position, replaces } = each.reminder;
    let dueAt = each.rule === null && each.reminder.occurrence === 0 ? each.reminder.dueAt : null;
    if (dueAt === null && revisedAt && isAfter(revisedAt, position)) continue;
    if (move && dueAt !== null && governs(move, each.reminder)) {
      // Release drops the duplicates of a reminder that was moved.
      if (!move.commandId.equals(each.reminder.commandId)) continue;
      dueAt = move.dueAt;
    }
    add({ scheduled: each, subject: each.reminder, kind, scheduledAt: positionMs(position), dueAt, replaces });
  }
  // With no tags, kind or exact position, only the id's own marks can be held against these.
  const bare = (commandId: Buffer, position: Buffer) => ({ id, kind: '', tags: [], commandId, position });
  for (const row of deliveries) {
    if (row.occurrence !== 0 && [...traces.values()].some((trace) => trace.scheduled?.rule)) continue;
    const mark = idMarks.find(({ commandId }) => commandId.equals(row.generation));
    const own = mark?.commandId.equals(row.commandId) ? mark : undefined;
    add({
      scheduled: undefined,
      subject: bare(row.commandId, mark?.position ?? BEFORE_ALL),
      kind: row.kind,
      scheduledAt: own ? positionMs(own.position) : null,
      dueAt: row.occurrence === 0 ? row.dueAt : null,
      replaces: own !== undefined,
    });
  }
  for (const { commandId, position, dueAt, replaces } of idMarks) {
    if (!replaces) continue;
    const subject = bare(commandId, position);
    add({ scheduled: undefined, subject, kind: null, scheduledAt: positionMs(position), dueAt, replaces });
  }
  return [...traces.values()];
}

/** The same test as `novelty`: a row that makes the reminder a duplicate is the row of its delivery. */
function isDeliveryOf(row: RecordedDelivery, trace: Trace, generation: IdMark | undefined): boolean {
  if (trace.dueAt === null) return row.occurrence !== 0;
  if (standsInFor(row, trace)) return true;
  if (row.occurrence !== 0) return false;
  return row.commandId.equals(trace.subject.commandId) || row.generation.equals(generation?.commandId ?? NO_GENERATION);
}

/** Negative if `a` is more rightly the id's present reminder. */
function precedence(a: Candidate, b: Candidate, series: Scheduled | undefined): number {
  const prefer = (test: (c: Candidate) => boolean) => Number(test(b)) - Number(test(a));
  const inOrder = a.subject.position.compare(b.subject.position);
  return (
    (b.generation?.position ?? BEFORE_ALL).compare(a.generation?.position ?? BEFORE_ALL) ||
    prefer((c) => !c.isRefused) ||
    prefer((c) => series !== undefined && c.scheduled === series && !c.cancelledBy) ||
    prefer((c) => c.dueAt !== null && c.deliveries.some((row) => row.commandId.equals(c.subject.commandId))) ||
    prefer((c) => !c.cancelledBy) ||
    prefer((c) => c.scheduled !== undefined) ||
    // Duplicates are delivered once, at the earliest due time.
    (a.dueAt ?? 0) - (b.dueAt ?? 0) ||
    inOrder
  );
}

const isHandling = ({ observes }: RecordedDelivery) => !observes;

function outcomeOf(deliveries: readonly RecordedDelivery[]): Outcome | undefined {
  return OUTCOMES_BY_WEIGHT.find((outcome) => deliveries.some((row) => isHandling(row) && row.outcome === outcome));
}

// A story in plain words. Users' text is escaped, so the lines are safe in a terminal.

const text = (value: string) => printable(value, 512);
const time = (date: Date) => date.toISOString();
const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function storyLines(story: Story): string[] {
  const kind = story.kind === null ? '' : ` (${text(story.kind)})`;
  const state = story.state === 'delivered' && story.awaitedBy ? 'delivered, but not to every group' : story.state;
  const conflict = story.deadLetters.some(({ reason }) => reason === 'id-conflict') ? ', with an id-conflict' : '';
  const lines = [`${text(story.id)}${kind}: ${state}${conflict}`, ...scheduleLines(story), ...cancelLines(story)];
  if (story.state === 'lost') {
    lines.push('Kafka has lost records, and this may be among them. `ripen recover` sends it again.');
  }
  if (story.cancelledByEvent) lines.push(`That cancel is from ${eventWords(story.cancelledByEvent)}.`);
  if (story.state === 'due' && !story.owed) {
    lines.push('It is due, and no group has handled it yet. `ripen lag` shows any hold-up.');
  }
  lines.push(...story.deliveries.map(deliveryLine), ...(story.awaitedBy ?? []).map(awaitingLine));
  lines.push(...owedLines(story), ...[...(story.discarded ?? []), ...story.deadLetters].map(deadLetterLine));
  for (const done of story.audit ?? [])
    lines.push(`An operator's action at ${time(done.at)}: ${printable(describeAudit(done), 2000)}.`);
  if (story.earlierDeliveries.length > 0) {
    lines.push('Earlier under this id:', ...story.earlierDeliveries.map((delivery) => `  ${deliveryLine(delivery)}`));
  }
  if (story.history.length > 1) {
    lines.push(story.historyTruncated ? `The last ${story.history.length} commands:` : 'Commands:');
    for (const { at, verb, dueAt } of story.history) {
      lines.push(`  ${time(at)} ${verb}${dueAt ? `, due ${time(dueAt)}` : ''}`);
    }
  }
  const warning = catalogWarning(story.catalog);
  return warning ? [...lines, warning] : lines;
}

/** Undefined if the catalog is up to date. */
export function catalogWarning(lag: CatalogLag | null): string | undefined {
  if (!lag) return 'Kafka did not say how far the catalog has read, so recent commands may be missing here.';
  if (lag.behindRecords === 0) return undefined;
  const which = lag.completeThrough ? `commands since ${time(lag.completeThrough)}` : 'commands';
  return `The catalog is ${counted(lag.behindRecords, 'record')} behind, so ${which} may be missing here.`;
}

/** A payload on one line, cut short. */
export function payloadText({ payload, payloadBytes }: Payload, maxCharacters: number): string {
  if (!(payload instanceof Uint8Array)) return printable(payloadJson({ payload, payloadBytes }), maxCharacters);
  const hex = Buffer.from(payload.subarray(0, maxCharacters)).toString('hex');
  return printable(`${counted(payload.length, 'byte')}, in hex ${hex}`, maxCharacters);
}

function eventWords({ watcher, topic, partition, offset }: EventName): string {
  return `the event at offset ${offset} of ${topic} partition ${partition}, through watcher ${watcher}`;
}

function scheduleLines(story: Story): string[] {
  const { scheduledAt, dueAt, repeat, target, tags, payload, expiresAfterMs, lane } = story;
  const lines: string[] = [];
  if (scheduledAt) lines.push(`Scheduled at ${time(scheduledAt)}.`);
  if (story.scheduledByEvent) lines.push(`Set by ${eventWords(story.scheduledByEvent)}.`);
  if (repeat) lines.push(`Repeats ${describeRule(parseRule(JSON.stringify(repeat)))}.`);
  if (dueAt) lines.push(`${repeat ? 'Next due' : 'Due'} at ${time(dueAt)}.`);
  if (story.missed) {
    const { count, firstDueAt } = story.missed;
    lines.push(
      `Its \`missed\` rule dropped ${counted(count, 'late occurrence')}. The first was due at ${time(firstDueAt)}.`,
    );
  }
  if (story.movedAt && story.movedFrom) lines.push(`Moved at ${time(story.movedAt)}, from ${time(story.movedFrom)}.`);
  if (expiresAfterMs !== null) lines.push(`Expires ${formatDuration(expiresAfterMs)} after it is due.`);
  if (target !== null) lines.push(`Goes to the topic ${text(target)}.`);
  const { [ATTEMPT_HEADER]: attempt, [ERROR_HEADER]: error } = story.headers;
  if (attempt) lines.push(`Its consumer's attempt ${Number(attempt) - 1} failed${error ? `: ${text(error)}` : '.'}`);
  if (story.orderKey) lines.push(`Order key: ${text(story.orderKey)}`);
  if (lane === 'bulk') lines.push('Takes the bulk lane.');
  if (tags.length > 0) lines.push(`Tags: ${tags.map(text).join(', ')}`);
  if (story.erasedAt) lines.push(`Its payload, headers and errors were erased at ${time(story.erasedAt)}.`);
  if (payload !== undefined) lines.push(`Payload: ${payloadText(story, 1000)}`);
  return lines;
}

function cancelLines({ cancelledAt, cancelledBy, cancelledInTime, dueAt, state, deliveries }: Story): string[] {
  if (!cancelledAt) return [];
  const cancel = `A cancel${cancelledBy === 'id' ? '' : ` by ${cancelledBy}`} came at ${time(cancelledAt)}`;
  if (!dueAt) {
    if (cancelledInTime) return [`${cancel}, in time for every occurrence due a second or more after that.`];
    return [`${cancel}. No reminder that it stopped is on record.`];
  }
  const noticeMs = dueAt.getTime() - cancelledAt.getTime();
  const when = `${cancel}, ${formatDuration(Math.abs(noticeMs))} ${noticeMs < 0 ? 'after' : 'before'} the due time`;
  if (cancelledInTime) return [`${when}: in time, so no group gets it.`];
  if (state === 'undecided') {
    return [`${when}: too close to be sure. Either that is not decided yet, or it fired and no group has read it yet.`];
  }
  if (cancelledInTime === null) return [`${when}. No group will handle it.`];
  const stopped =
    state === 'cancelled' || deliveries.some(({ outcome }) => outcome === 'cancelled' || outcome === 'pending');
  return [`${when}: too late, as it had fired.${stopped ? ' The cancel still stops further attempts.' : ''}`];
}

function awaitingLine(awaiting: AwaitingGroup): string {
  return `Group ${text(awaiting.group)}: ${awaitingWords(awaiting).join('. ')}.`;
}

function deadLetterLine(letter: StoryDeadLetter | DiscardedLetter): string {
  const whose = letter.group === null ? '' : ` of group ${text(letter.group)}`;
  const discarded = 'discardedAt' in letter ? `, discarded at ${time(letter.discardedAt)}` : '';
  return `Dead letter ${letter.deadNo}${whose} (${letter.reason})${discarded}: ${text(letter.error)}`;
}

function owedLines({ owed, kind }: Story): string[] {
  if (!owed || kind === null) return [];
  const lines = [owedWords(owed)];
  if (owed.status !== 'unhandled') return lines;
  for (const group of owed.declinedBy) {
    lines.push(
      `Group ${text(group)} was told to start after it. To deliver it there:`,
      `  ripen replay --group ${shellWord(text(group))} --kind ${shellWord(text(kind))} --from oldest --execute`,
    );
  }
  return [
    ...lines,
    'To give up all that is owed of its kind:',
    `  ripen dismiss owed --kind ${shellWord(text(kind))} --execute`,
  ];
}

function deliveryLine(delivery: StoryDelivery): string {
  const { group, dueAt, outcome, attempts, recordedAt, running, nextRetryAt, lastError } = delivery;
  const { waitsBehind, snoozedUntil } = delivery;
  const tries = counted(attempts, 'attempt');
  let what = `${outcome} at ${time(recordedAt)}, after ${tries}`;
  if (running) what = `attempt ${attempts} is under way`;
  else if (waitsBehind) what = `waits behind ${text(waitsBehind)}, which has the same order key`;
  else if (snoozedUntil) what = `snoozed by its handler until ${time(snoozedUntil)}`;
  else if (outcome === 'pending') what = `pending after ${tries}${nextRetryAt ? `, next at ${time(nextRetryAt)}` : ''}`;
  const error = lastError === null ? '' : ` Last error: ${text(lastError)}`;
  return `Group ${text(group)}${delivery.observes ? ' (observes)' : ''}, due ${time(dueAt)}: ${what}.${error}`;
}
