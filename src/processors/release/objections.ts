/** Gathers the reasons, besides marks and moves, for which a reminder that is due may not fire. */
import type { Reminder } from '../../core/model.js';
import type { Runtime } from '../../runtime/context.js';
import type { MarksView } from '../../store/flow/marks.js';
import type { Sql } from '../../store/pg/sql.js';
import { type Objection as SeriesObjection, seriesObjections } from '../series/at-release.js';
import { type WatcherObjection, watcherObjections } from '../watcher/at-release.js';
import { type FirstObjection, KeepingFirst } from './keeping-first.js';
import { outranked } from './same-due.js';

export type Objection = SeriesObjection | WatcherObjection | FirstObjection;

export class Objections {
  readonly #first: KeepingFirst;

  constructor(private readonly rt: Runtime) {
    this.#first = new KeepingFirst(rt);
  }

  /** Those of series, of foreseen conflicts, of watchers and of `keepFirst`. Must be read after `view`. */
  async to(sql: Sql, reminders: readonly Reminder[], view: MarksView): Promise<Map<Reminder, Objection>> {
    const objections: Map<Reminder, Objection> = await seriesObjections(sql, reminders, view);
    for (const [reminder, reason] of await outranked(sql, reminders, view))
      objections.set(reminder, { is: 'conflict', reason });
    // While a watcher is behind, an unread cancel may yet free the id.
    const unwatched = await watcherObjections(this.rt, sql, reminders, view);
    const watched = unwatched.size > 0 ? reminders.filter((each) => !unwatched.has(each)) : reminders;
    const notFirst = await this.#first.objections(sql, watched, view, objections);
    return new Map<Reminder, Objection>([...objections, ...unwatched, ...notFirst]);
  }
}
