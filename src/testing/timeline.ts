/** The router, the tiers and release, in memory: commands go in, and deliveries come out at their due times. */

import TinyQueue from 'tinyqueue';
import { covers, type Erasure, withoutContent } from '../core/flow/erasure.js';
import { type IdMark, Marks, NO_GENERATION } from '../core/flow/marks.js';
import { isMovedAway, type Move } from '../core/flow/move.js';
import { makePosition } from '../core/flow/position.js';
import { deliveryOf, idMarkOf, kindMarkOf, type Placed, reminderOf, tagMarkOf } from '../core/flow/reminder.js';
import { advanceSeries, declareSeries, isInTimeToRevise, type Series, seriesConflict } from '../core/flow/series.js';
import type { MovePlan } from '../core/history/moving.js';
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
  conflicts: Conflict[] = [];
  readonly moves = new Map<string, Move>();
  readonly erasures: (Erasure & { erasedMs: number })[] = [];
  readonly #held = new TinyQueue<Held>([], (a, b) => inDueOrder(a.reminder, b.reminder));
  readonly #firstPositions = new Map<string, Buffer>();

  constructor(public nowMs: number) {}

  get nextDueAt(): number {
    return this.#held.peek()?.reminder.dueAt ?? Infinity;
  }

  /** `sequence` orders the commands of one instant. */
  apply(command: Command, sequence: number): void {
    const placed = { command, position: this.#positionOf(command, sequence) };
    this.commands.push(placed);
    if (command.verb === 'cancel') this.#mark(idMarkOf(placed));
    else if (command.verb === 'cancelTag') this.marks.addTag(tagMarkOf(placed));
    else if (command.verb === 'cancelKind') this.marks.addKind(kindMarkOf(placed));
    else if (command.repeat !== null) this.#declare(reminderOf(placed), command.repeat);
    else {
      if (command.verb === 'replace') this.#mark(idMarkOf(placed));
      this.#held.push({ reminder: reminderOf(placed) });
    }
  }

  /** The copy of an earlier move, or the original, may already stand at that time. */
  move({ move, reminder }: MovePlan): void {
    this.moves.set(move.id, move);
    const isThere = this.#held.data.some(
      (held) => held.reminder.commandId.equals(move.commandId) && held.reminder.dueAt === move.dueAt,
    );
    if (!isThere) this.#held.push({ reminder });
  }

  erase(erasure: Erasure): void {
    this.erasures.push({ ...erasure, erasedMs: this.nowMs });
    this.conflicts = this.conflicts.filter(({ reminder }) => !covers(erasure, reminder));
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
        this.conflicts.push({ reminder, error, atMs: this.nowMs });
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

  #positionOf({ resendKey }: Command, sequence: number): Buffer {
    const key = resendKey?.toString('hex');
    const position = (key && this.#firstPositions.get(key)) || makePosition(this.nowMs, 0, sequence, 0);
    if (key) this.#firstPositions.set(key, position);
    return position;
  }

  #mark(mark: IdMark): void {
    this.marks.addId(mark);
    this.idMarks.push(mark);
  }

  #declare(pattern: Reminder, rule: string): void {
    const firedIn = this.ready.flatMap(({ delivery: d }) =>
      d.id === pattern.id && d.occurrence === 0 ? [d.generation] : [],
    );
    const holders = { current: this.series.get(pattern.id), firedIn };
    const result = declareSeries({ pattern, rule }, holders, this.marks, this.nowMs);
    if (result.is === 'conflict') this.conflicts.push({ reminder: pattern, error: result.reason, atMs: this.nowMs });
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
