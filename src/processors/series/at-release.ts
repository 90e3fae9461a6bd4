/** What release must know of the series before it lets a due reminder fire. */
import { isInTimeToRevise, seriesConflict } from '../../core/flow/series.js';
import type { Reminder } from '../../core/model.js';
import { type MarksView, readMarks } from '../../store/flow/marks.js';
import { readLaterDeclarations, seriesUnder } from '../../store/flow/series.js';
import type { Sql } from '../../store/pg/sql.js';

export type Objection =
  /** A single reminder whose id belongs to a series. */
  | { is: 'conflict'; reason: string }
  /** An occurrence that a revision has sent again. */
  | { is: 'revised' }
  /** An occurrence that a declaration may revise, which has yet to be applied. */
  | { is: 'undecided' };

/** Must be read after `view`, whose watermark says that the timely declarations are stored. */
export async function seriesObjections(
  sql: Sql,
  reminders: readonly Reminder[],
  view: MarksView,
): Promise<Map<Reminder, Objection>> {
  const singles = view.hasSeries ? reminders.filter(({ occurrence }) => occurrence === 0) : [];
  // Even with no series left: one that a revision gave a new tag may have been cancelled by it.
  const occurrences = reminders.filter(({ occurrence }) => occurrence !== 0);
  return new Map([...(await toSingles(sql, singles)), ...(await toOccurrences(sql, occurrences))]);
}

async function toSingles(sql: Sql, singles: readonly Reminder[]): Promise<[Reminder, Objection][]> {
  const ids = singles.map(({ id }) => id);
  const found = ids.length > 0 ? await seriesUnder(sql, ids) : [];
  if (found.length === 0) return [];
  const { marks } = await readMarks(sql, found);
  const byId = new Map(found.map((pattern) => [pattern.id, pattern]));
  return singles.flatMap((single): [Reminder, Objection][] => {
    const reason = seriesConflict(single, byId.get(single.id), marks);
    return reason ? [[single, { is: 'conflict', reason }]] : [];
  });
}

async function toOccurrences(sql: Sql, occurrences: readonly Reminder[]): Promise<[Reminder, Objection][]> {
  if (occurrences.length === 0) return [];
  return (await readLaterDeclarations(sql, occurrences)).flatMap(
    ({ revised, waiting }, index): [Reminder, Objection][] => {
      const occurrence = occurrences[index] as Reminder;
      if (revised && isInTimeToRevise(revised, occurrence)) return [[occurrence, { is: 'revised' }]];
      return waiting && isInTimeToRevise(waiting, occurrence) ? [[occurrence, { is: 'undecided' }]] : [];
    },
  );
}
