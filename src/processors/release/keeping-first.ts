/**
 * Drops a `keepFirst` reminder whose id was in use when it was scheduled. The ledger would do that if the earlier one had
 * fired, but that one may be due later, and be waiting in a tier where nobody can look it up. So release asks the table
 * `catalog`, once that has every command up to the reminder's own.
 *
 * The router's back logs the `keepFirst` commands there itself, so the rule holds among them where no catalog runs.
 */
import { withoutGivingWay } from '../../core/flow/conflicts.js';
import { keepsFirst } from '../../core/flow/keep-first.js';
import { isAfter, positionMs } from '../../core/flow/position.js';
import { groupBy } from '../../core/lists.js';
import type { Reminder } from '../../core/model.js';
import { catalogGoal } from '../../runtime/catalog-goal.js';
import type { Runtime } from '../../runtime/context.js';
import { liveProcesses } from '../../store/admin/doctor.js';
import { loggedReminder } from '../../store/flow/catalog.js';
import { readFirstSweeps, readFirstUses } from '../../store/flow/first-uses.js';
import { type MarksView, readMarks } from '../../store/flow/marks.js';
import { seriesUnder } from '../../store/flow/series.js';
import { readWatermark } from '../../store/flow/watermarks.js';
import type { Sql } from '../../store/pg/sql.js';

export type FirstObjection = { is: 'not-first' } | { is: 'undecided' };

// A catalog that has been silent for this long is not waited for.
const CATALOG_SILENCE_MS = 20_000;

export class KeepingFirst {
  /** The table has every command up to this time. */
  #loggedThroughMs = 0;
  #goal: { throughMs: number; isMet(): Promise<boolean> } | undefined;

  constructor(private readonly rt: Runtime) {}

  /** `contested` has the reminders against which there is another objection. */
  async objections(
    sql: Sql,
    reminders: readonly Reminder[],
    view: MarksView,
    contested: ReadonlyMap<Reminder, unknown>,
  ): Promise<Map<Reminder, FirstObjection>> {
    const objections = new Map<Reminder, FirstObjection>();
    const asking = reminders.filter(
      (each) => each.occurrence === 0 && keepsFirst(each) && !view.marks.standing(each).cancelledBy,
    );
    if (asking.length === 0) return objections;
    const isTooRecent = ({ position }: Reminder) => positionMs(position) > this.#loggedThroughMs;
    if (asking.some(isTooRecent)) await this.#catchUp(sql);
    const late = await notFirstAmong(
      sql,
      asking.filter((each) => !isTooRecent(each)),
    );
    // Its only other objection is that a series has its id.
    const ids = asking.filter((each) => contested.has(each)).map(({ id }) => id);
    const series = ids.length > 0 ? await seriesUnder(sql, ids) : [];
    for (const reminder of asking) {
      const isAfterSeries = series.some(
        ({ id, position }) => id === reminder.id && isAfter(reminder.position, position),
      );
      if (late.has(reminder) || isAfterSeries) objections.set(reminder, { is: 'not-first' });
      else if (isTooRecent(reminder)) objections.set(reminder, { is: 'undecided' });
    }
    return objections;
  }

  async #catchUp(sql: Sql): Promise<void> {
    this.#goal ??= { throughMs: await readWatermark(sql), isMet: await catalogGoal(this.rt) };
    const isRun = (await liveProcesses(sql, CATALOG_SILENCE_MS)).some(({ roles }) => roles.includes('catalog'));
    if (isRun && !(await this.#goal.isMet())) return;
    this.#loggedThroughMs = this.#goal.throughMs;
    this.#goal = undefined;
  }
}

export async function notFirstAmong(sql: Sql, reminders: readonly Reminder[]): Promise<Set<Reminder>> {
  const byId = groupBy(reminders, ({ id }) => id);
  const rows = byId.size > 0 ? await readFirstUses(sql, [...byId.keys()]) : [];
  const isOwn = ({ id, commandId }: Reminder) => byId.get(id)?.some((own) => own.commandId.equals(commandId));
  const uses = groupBy(rows.map(loggedReminder), ({ id }) => id);
  const rivals = [...uses.values()].filter((same) => same.length > 1 || !same.every(isOwn)).flat();
  if (rivals.length === 0) return new Set();
  const { marks } = await readMarks(sql, rivals);
  const cancelled = rivals.filter((rival) => marks.standing(rival).cancelledBy);
  if (cancelled.length > 0) {
    const { byTag, byKind } = await readFirstSweeps(sql, cancelled);
    for (const mark of byTag) marks.addTag(mark);
    for (const mark of byKind) marks.addKind(mark);
  }
  const isLate = (reminder: Reminder) => {
    const others = (uses.get(reminder.id) ?? []).filter(({ commandId }) => !commandId.equals(reminder.commandId));
    return !withoutGivingWay([...others, reminder], marks).includes(reminder);
  };
  return new Set(reminders.filter(isLate));
}
