/**
 * Of two uses of one id, the ledger keeps whichever reaches it first. When both have the same due time, that must be the
 * one that was scheduled first. Two that are released together are put in that order. Two that are not may lie in
 * different partitions and processes, so release turns the later one away if the catalog has foreseen its conflict.
 */
import { isAfter } from '../../core/flow/position.js';
import { groupBy } from '../../core/lists.js';
import type { Delivery, Reminder } from '../../core/model.js';
import { commandSource } from '../../store/delivery/dead-letters.js';
import { loggedReminder } from '../../store/flow/catalog.js';
import { readForeseen } from '../../store/flow/conflicts.js';
import { readFirstUses } from '../../store/flow/first-uses.js';
import { type MarksView, readMarks } from '../../store/flow/marks.js';
import type { Sql } from '../../store/pg/sql.js';

/** Sorts in place, if an id is there twice. */
export function putInOrder(fired: { delivery: Delivery }[]): void {
  if (fired.length < 2 || new Set(fired.map(({ delivery }) => delivery.id)).size === fired.length) return;
  fired.sort(({ delivery: a }, { delivery: b }) => a.dueAt - b.dueAt || a.position.compare(b.position));
}

/** The reminders that lose their id to an earlier one of the same due time, each with the reason. Must be read after `view`. */
export async function outranked(
  sql: Sql,
  reminders: readonly Reminder[],
  view: MarksView,
): Promise<[Reminder, string][]> {
  const letters = view.hasConflicts
    ? await readForeseen(
        sql,
        reminders.map(({ id }) => id),
      )
    : [];
  if (letters.length === 0) return [];
  const reasons = new Map(letters.map(({ source, error }) => [source, error]));
  // The letter may be a few seconds out of date, so it counts only while the earlier one still stands.
  const uses = (await readFirstUses(sql, [...new Set(letters.map(({ id }) => id))])).map(loggedReminder);
  const { marks } = await readMarks(sql, uses);
  const standing = groupBy(
    uses.filter((use) => !marks.standing(use).cancelledBy),
    ({ id }) => id,
  );
  return reminders.flatMap((reminder): [Reminder, string][] => {
    const isBefore = (use: Reminder) =>
      use.dueAt === reminder.dueAt &&
      isAfter(reminder.position, use.position) &&
      !use.commandId.equals(reminder.commandId);
    const reason = standing.get(reminder.id)?.some(isBefore) && reasons.get(commandSource(reminder.commandId));
    return reason ? [[reminder, reason]] : [];
  });
}
