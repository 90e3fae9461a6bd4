/** The router, the tiers and release, in memory: commands go in, and deliveries come out at their due times. */

import TinyQueue from 'tinyqueue';
import { conflictsAmong, type IdState, rivalsAmong, withoutGivingWay } from '../core/flow/conflicts.js';
import { covers, type Erasure, withoutContent } from '../core/flow/erasure.js';
import { keepsFirst } from '../core/flow/keep-first.js';
import { type IdMark, Marks, NO_GENERATION } from '../core/flow/marks.js';
import { isMovedAway, type Move, type MovePlan } from '../core/flow/move.js';
import { isAfter, makePosition, positionMs } from '../core/flow/position.js';
import { deliveryOf, idMarkOf, kindMarkOf, type Placed, reminderOf, tagMarkOf } from '../core/flow/reminder.js';
import {
  advanceSeries,
  type Declaration,
  declareSeries,
  isInTimeToRevise,
  type Series,
  seriesConflict,
} from '../core/flow/series.js';
import { eventPositionOf } from '../core/flow/watching.js';
import type { Command, Delivery, Reminder } from '../core/model.js';

interface Held {
  reminder: Reminder;
  /** For an occurrence. */
  series?: Series;
}

/** A reminder that was turned away because its id is in use. */
export interface Conflict {
  reminder: Reminder;
  error: string;
  atMs: number;
}

export class Timeline {
  readonly marks = new Marks();
  /** Every command, in the order in which it was applied. */
  readonly commands: Placed[] = [];
  readonly idMarks: IdMark[] = [];
  /** The command ids of the reminders that release dropped. */
  readonly cancelledAtRelease: Buffer[] = [];
  readonly series = new Map<string, Series>();
  /** The patterns of the declarations that changed a living series, in their order. */
  readonly revisions: Reminder[] = [];
  readonly ready: { delivery: Delivery; atMs: number }[] = [];
  readonly moves = new Map<string, Move>();
  readonly erasures: (Erasure & { erasedMs: number })[] = [];
  readonly #held = new TinyQueue<Held>([], (a, b) => inDueOrder(a.reminder, b.reminder));
  /** By id: the single reminders that were scheduled since its latest cancel or replace. */
  readonly #singles = new Map<string, Reminder[]>();
  #refused: Conflict[] = [];
  readonly #firstPositions = new Map<string, Buffer>();

  constructor(public nowMs: number) {}

  get nextDueAt(): number {
    return this.#held.peek()?.reminder.dueAt ?? Infinity;
  }

  /** The reminders that were turned away, and as in the catalog, those that will be unless a cancel comes first. */
  get conflicts(): Conflict[] {
    const turnedAway = new Set(this.#refused.map(({ reminder }) => reminder.commandId));
    const foreseen: Conflict[] = [];
    let released: Set<Buffer> | undefined;
    for (const [id, all] of this.#singles) {
      const series = this.series.get(id)?.pattern;
      if (all.length < (series ? 1 : 2)) continue;
      released ??= new Set(this.ready.map(({ delivery }) => delivery.commandId));
      const singles = all.filter(({ commandId }) => !turnedAway.has(commandId));
      const fired = singles.map(({ commandId }) => commandId).filter((commandId) => released?.has(commandId));
      const state: IdState = { marks: this.marks, fired, series, move: this.moves.get(id) };
      for (const conflict of conflictsAmong(rivalsAmong(singles, state), state)) {
        foreseen.push({ ...conflict, atMs: positionMs(conflict.reminder.position) });
      }
    }
    return [...foreseen, ...this.#refused];
  }

  /** However many groups turn a command away, it has one dead letter. */
  refuse(reminder: Reminder, error: string): void {
    if (this.#refused.some((other) => other.reminder.commandId.equals(reminder.commandId))) return;
    this.#refused.push({ reminder, error, atMs: this.nowMs });
  }

  /** `sequence` orders the commands of one instant. */
  apply(command: Command, sequence: number): void {
    const placed = { command, position: this.#positionOf(command, sequence) };
    this.commands.push(placed);
    if (command.verb === 'cancel') this.#mark(idMarkOf(placed));
    else if (command.verb === 'cancelTag') this.marks.addTag(tagMarkOf(placed));
    else if (command.verb === 'cancelKind') this.marks.addKind(kindMarkOf(placed));
    else if (command.repeat !== null)
      this.#declare({ pattern: reminderOf(placed), rule: command.repeat, continues: command.continues });
    else {
      if (command.verb === 'replace') this.#mark(idMarkOf(placed));
      this.#hold(reminderOf(placed));
    }
  }

  /** The copy of an earlier move, or the original, may already stand at that time. */
  move({ move, reminder }: MovePlan): void {
    this.moves.set(move.id, move);
    const singles = this.#singles.get(move.id) ?? [];
    this.#singles.set(
      move.id,
      singles.map((each) => (each.commandId.equals(move.commandId) ? reminder : each)),
    );
    const isThere = this.#held.data.some(
      (held) => held.reminder.commandId.equals(move.commandId) && held.reminder.dueAt === move.dueAt,
    );
    if (!isThere) this.#held.push({ reminder });
  }

  erase(erasure: Erasure): void {
    this.erasures.push({ ...erasure, erasedMs: this.nowMs });
    this.#refused = this.#refused.filter(({ reminder }) => !covers(erasure, reminder));
    for (const placed of this.commands)
      if (covers(erasure, reminderOf(placed))) placed.command = withoutContent(placed.command);
    for (const item of this.ready) if (covers(erasure, item.delivery)) item.delivery = withoutContent(item.delivery);
  }

  isErased(reminder: Reminder): boolean {
    return this.erasures.some((erasure) => covers(erasure, reminder));
  }

  /** Moves what is due, and not cancelled, to `ready`. */
  release(): void {
    while (this.nextDueAt <= this.nowMs) {
      const { reminder, series } = this.#held.pop() as Held;
      if (this.#isSentAgain(reminder)) continue;
      const { cancelledBy, generation } = this.marks.standing(reminder);
      if (cancelledBy) {
        this.cancelledAtRelease.push(reminder.commandId);
        continue;
      }
      const error = seriesConflict(reminder, this.series.get(reminder.id)?.pattern, this.marks);
      if (error) {
        this.refuse(reminder, error);
        continue;
      }
      this.ready.push({ delivery: deliveryOf(reminder, generation?.commandId ?? NO_GENERATION), atMs: this.nowMs });
      if (series && series === this.series.get(reminder.id)) this.#holdNextOccurrence(series);
    }
  }

  /** What has yet to be released, soonest first. */
  waiting(): Reminder[] {
    const reminders = this.#held.data.map(({ reminder }) => reminder);
    const stands = (each: Reminder) => !this.marks.standing(each).cancelledBy && !this.#isSentAgain(each);
    return reminders.filter(stands).sort(inDueOrder);
  }

  /** Whether another copy is to fire in this one's place, after a move or a revision. */
  #isSentAgain(copy: Reminder): boolean {
    if (copy.occurrence === 0) return isMovedAway(copy, this.moves.get(copy.id));
    return this.revisions.some(({ id, position }) => id === copy.id && isInTimeToRevise(position, copy));
  }

  #positionOf(command: Command, sequence: number): Buffer {
    const ofEvent = eventPositionOf(command);
    // The kit's time stands still, so an event of the present takes its turn among the test's other calls.
    if (ofEvent) return positionMs(ofEvent) < this.nowMs ? ofEvent : makePosition(this.nowMs, 0, sequence, 0);
    const key = command.resendKey?.toString('hex');
    const position = (key && this.#firstPositions.get(key)) || makePosition(this.nowMs, 0, sequence, 0);
    if (key) this.#firstPositions.set(key, position);
    return position;
  }

  #hold(reminder: Reminder): void {
    if (this.#givesWay(reminder)) return;
    this.#singles.set(reminder.id, [...(this.#singles.get(reminder.id) ?? []), reminder]);
    this.#held.push({ reminder });
  }

  #givesWay(reminder: Reminder): boolean {
    if (!keepsFirst(reminder)) return false;
    const series = this.series.get(reminder.id);
    const earlier = [...(this.#singles.get(reminder.id) ?? []), ...(series ? [series.pattern] : [])];
    return !withoutGivingWay([...earlier, reminder], this.marks).includes(reminder);
  }

  #mark(mark: IdMark): void {
    this.marks.addId(mark);
    this.idMarks.push(mark);
    const later = this.#singles.get(mark.id)?.filter(({ position }) => !isAfter(mark.position, position));
    if (later) this.#singles.set(mark.id, later);
  }

  #declare(declaration: Declaration): void {
    const { pattern } = declaration;
    if (this.#givesWay(pattern)) return;
    const firedIn = this.ready.flatMap(({ delivery: d }) =>
      d.id === pattern.id && d.occurrence === 0 ? [d.generation] : [],
    );
    const holders = { current: this.series.get(pattern.id), firedIn };
    const result = declareSeries(declaration, holders, this.marks, this.nowMs);
    if (result.is === 'conflict') this.refuse(pattern, result.reason);
    if ('mark' in result && result.mark) this.idMarks.push(result.mark);
    if (result.is === 'revised') this.revisions.push(pattern);
    if (!('series' in result)) return;
    this.series.set(pattern.id, result.series);
    this.#holdNextOccurrence(result.series);
  }

  #holdNextOccurrence(series: Series): void {
    if (!series.next) return;
    const { dueAt } = series.next;
    const { occurrences, next } = advanceSeries(series, { nowMs: dueAt, throughMs: dueAt, limit: 1 });
    for (const reminder of occurrences) this.#held.push({ reminder, series });
    series.next = next;
  }
}

export function inDueOrder(a: Reminder, b: Reminder): number {
  return a.dueAt - b.dueAt || a.position.compare(b.position);
}
