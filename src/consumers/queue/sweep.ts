/**
 * Goes through what waits in Postgres, a page at a time, for what has changed meanwhile:
 *
 * - A line may have no head, after a crash or an operator's change.
 * - A retry may be cancelled. Every attempt checks the marks first, so ending it here only spares it its wait. Those
 *   for which a line or a deferred delivery waits are looked at in every step.
 * - The delivery for which a deferred one waits may have ended.
 */
import { pageOfSingles } from '../../store/delivery/deferred.js';
import { pageOfLines } from '../../store/delivery/lines.js';
import { cancelWaiting } from '../../store/delivery/pending.js';
import { findStoppable } from '../../store/delivery/queue.js';
import { readMarks } from '../../store/flow/marks.js';
import { Unreadable } from '../../wire/types.js';
import type { ConsumerContext } from '../context.js';
import type { Deferrals } from './deferred.js';
import { moveLinesOn } from './lines.js';

const PAGE = { lines: 2000, retries: 200, singles: 200 };

export class Sweep {
  #after = { line: '', pendingNo: 0, deferredNo: 0 };

  constructor(
    private readonly context: ConsumerContext,
    private readonly deferrals: Deferrals,
  ) {}

  /** Returns whether anything waits for another delivery, or a page is left. */
  async step(): Promise<boolean> {
    const { db, group } = this.context;
    const { groupNo, observes } = group.settings;
    const lines = await pageOfLines(db, groupNo, this.#after.line, PAGE.lines);
    const readSingles = () => pageOfSingles(db, groupNo, this.#after.deferredNo, PAGE.singles);
    let singles = await readSingles();
    const ids = singles.flatMap(({ id, canBeJudged }) => (canBeJudged ? [] : id));
    const pendingNo = observes ? 0 : await this.#endCancelled(lines, ids);
    await moveLinesOn(this.context, lines);
    if (ids.length > 0) singles = await readSingles();
    const judged = singles.flatMap(({ deferredNo, canBeJudged }) => (canBeJudged ? deferredNo : []));
    if (judged.length > 0) await group.refresh();
    await this.deferrals.admit(judged);
    this.#after = {
      line: lines[PAGE.lines - 1] ?? '',
      pendingNo,
      deferredNo: singles[PAGE.singles - 1]?.deferredNo ?? 0,
    };
    return lines.length + singles.length + pendingNo > 0;
  }

  /** Returns where the next page of retries begins. */
  async #endCancelled(lines: readonly string[], ids: readonly string[]): Promise<number> {
    const { db, group, meter, wire } = this.context;
    const { groupNo, name } = group.settings;
    const found = await findStoppable(db, groupNo, { afterNo: this.#after.pendingNo, limit: PAGE.retries, lines, ids });
    const rows = found.filter((row) => row.body !== null);
    const deliveries = await wire.decodeDeliveries(rows.map((row) => row.body));
    const waiting = deliveries.flatMap((delivery, index) =>
      delivery instanceof Unreadable ? [] : { delivery, pendingNo: rows[index]?.pendingNo as number },
    );
    if (waiting.length > 0) {
      const { marks } = await readMarks(
        db,
        waiting.map(({ delivery }) => delivery),
      );
      const stopped = waiting.flatMap(({ delivery, pendingNo }) => (marks.stopsAttempts(delivery) ? pendingNo : []));
      const ended = stopped.length > 0 ? await cancelWaiting(db, stopped) : [];
      if (ended.length > 0) meter.count('cancelled', name, ended.length);
      await moveLinesOn(
        this.context,
        ended.filter((line) => line !== null),
      );
    }
    const page = found.flatMap(({ pendingNo, isOfPage }) => (isOfPage ? pendingNo : []));
    return page.length < PAGE.retries ? 0 : Math.max(...page);
  }
}
