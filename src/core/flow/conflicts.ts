/**
 * Foresees which of an id's single reminders will be turned away when they fall due. The ledger has the last word: see
 * identity.ts. The catalog and the test kit ask here, so that a mistake shows when it is made.
 */
import type { Reminder } from '../model.js';
import { contentDigest, novelty, type Prior } from './identity.js';
import { keepsFirst } from './keep-first.js';
import { type Marks, NO_GENERATION, type Subject } from './marks.js';
import { isMovedAway, type Move } from './move.js';
import { isAfter } from './position.js';
import { deliveryOf } from './reminder.js';
import { seriesConflict } from './series.js';

export interface Conflict {
  reminder: Reminder;
  error: string;
}

/** What else bears on the reminders of one id. */
export interface IdState {
  marks: Marks;
  /** The command ids that have fired since the id's latest cancel or replace. */
  fired: readonly Buffer[];
  series: Subject | undefined;
  move: Move | undefined;
}

/** Leaves out the reminders of one id that asked for `keepFirst`, and came while an earlier one stood. */
export function withoutGivingWay(reminders: readonly Reminder[], marks: Marks): Reminder[] {
  const kept: Reminder[] = [];
  for (const reminder of reminders.toSorted((a, b) => a.position.compare(b.position))) {
    const stood = (earlier: Reminder) => {
      const { cancelledBy } = marks.standing(earlier);
      return (
        isAfter(reminder.position, earlier.position) &&
        (!cancelledBy || isAfter(cancelledBy.position, reminder.position))
      );
    };
    if (!keepsFirst(reminder) || !kept.some(stood)) kept.push(reminder);
  }
  return kept;
}

/** Those that have taken the id or may yet, soonest first. It needs no payloads. */
export function rivalsAmong(singles: readonly Reminder[], state: IdState): Reminder[] {
  return withoutGivingWay(singles, state.marks)
    .filter((each) => hasFired(each, state) || !state.marks.standing(each).cancelledBy)
    .sort((a, b) => a.dueAt - b.dueAt);
}

/** The id goes to a series, or to the rival that has fired, or else to the one that is due first. */
export function conflictsAmong(rivals: readonly Reminder[], state: IdState): Conflict[] {
  const { marks, series, move } = state;
  const first = rivals.find((each) => hasFired(each, state)) ?? rivals.find((each) => !isMovedAway(each, move));
  const withFirst = (reminder: Reminder) => {
    if (!first || reminder === first) return undefined;
    // A duplicate moves with its reminder.
    const dueAt = isMovedAway(reminder, move) ? first.dueAt : reminder.dueAt;
    const prior: Prior = { ...deliveryOf(first, NO_GENERATION), digest: contentDigest(first), outcome: 'delivered' };
    const verdict = novelty(deliveryOf({ ...reminder, dueAt }, NO_GENERATION), [prior]);
    return verdict.is === 'conflict' ? verdict.reason : undefined;
  };
  return rivals.flatMap((reminder) => {
    if (hasFired(reminder, state) || keepsFirst(reminder)) return [];
    const error = seriesConflict(reminder, series, marks) ?? withFirst(reminder);
    return error ? { reminder, error } : [];
  });
}

function hasFired({ commandId }: Reminder, { fired }: IdState): boolean {
  return fired.some((each) => each.equals(commandId));
}
