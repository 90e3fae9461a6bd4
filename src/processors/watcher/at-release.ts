/**
 * Keeps a watcher's reminder from firing until that watcher has read every event that could cancel it in time. No other
 * reminder waits. While the watcher is only a moment behind, its reminders stay in release's memory. Otherwise they go
 * back to Postgres, and return when it has caught up or is retired.
 */
import { orderKeyOf } from '../../core/flow/order.js';
import { isAfter } from '../../core/flow/position.js';
import { watermarkNeeded } from '../../core/flow/reminder.js';
import { sourceNoOf } from '../../core/flow/watching.js';
import type { Reminder } from '../../core/model.js';
import { alignWait } from '../../core/shared-wakeups.js';
import type { Runtime } from '../../runtime/context.js';
import { keepRunning } from '../../runtime/loops.js';
import { awaitsDeclaration, type MarksView } from '../../store/flow/marks.js';
import type { Sql } from '../../store/pg/sql.js';
import {
  addAwaiting,
  readReturnable,
  readWatcherMarks,
  returnAwaiting,
  type WatcherMark,
} from '../../store/watchers/awaiting.js';
import type { ProcessorContext } from '../context.js';

export type WatcherObjection = { is: 'undecided' } | { is: 'awaits-watcher' };

const A_MOMENT_MS = 3000;
const RETURNED_AT_ONCE = 2000;
const POLL_MS = { busy: 100, idle: 3200 };

/** Stores those that must wait in Postgres, whose copies release may then drop. Must be read after `view`. */
export async function watcherObjections(
  { wire }: Runtime,
  sql: Sql,
  reminders: readonly Reminder[],
  view: MarksView,
): Promise<Map<Reminder, WatcherObjection>> {
  const objections = new Map<Reminder, WatcherObjection>();
  const watched = reminders.filter(
    (each) =>
      sourceNoOf(each.position) !== undefined &&
      watermarkNeeded(each) <= view.watermarkMs &&
      !awaitsDeclaration(view, each.id, watermarkNeeded(each)) &&
      !view.marks.standing(each).cancelledBy,
  );
  if (watched.length === 0) return objections;
  const marks = await readWatcherMarks(sql, view.watermarkMs);
  const bySource = new Map(marks.flatMap((mark) => mark.sourceNos.map((sourceNo) => [sourceNo, mark] as const)));
  const awaiting = [];
  for (const reminder of watched) {
    const mark = bySource.get(sourceNoOf(reminder.position) as number);
    if (!mark) continue;
    // In memory, an ordered one would stop the sequencer for every key.
    const isOrdered = orderKeyOf(reminder) !== null;
    if (watermarkNeeded(reminder) <= mark.throughMs && !(isOrdered && wouldOvertake(reminder, mark))) continue;
    if (!isOrdered && view.nowMs - mark.throughMs < A_MOMENT_MS) objections.set(reminder, { is: 'undecided' });
    else {
      objections.set(reminder, { is: 'awaits-watcher' });
      awaiting.push({ reminder, body: wire.encodeReminder(reminder), watcher: mark.watcher });
    }
  }
  await addAwaiting(sql, awaiting);
  return objections;
}

function wouldOvertake(reminder: Reminder, { headNeedsMs, headPosition }: WatcherMark): boolean {
  if (headNeedsMs === null || headPosition === null) return false;
  const needsMs = watermarkNeeded(reminder);
  return needsMs > headNeedsMs || (needsMs === headNeedsMs && isAfter(reminder.position, headPosition));
}

export function returnWatched(context: ProcessorContext): Promise<void> {
  const { clock, db, signal, wake } = context;
  return keepRunning(context, 'return the reminders that waited for a watcher', async () => {
    const { anyWaits, ready } = await readReturnable(db);
    let isFull = false;
    for (const { watcher, throughMs } of ready) {
      const returned = await db.transaction((tx) => returnAwaiting(tx, watcher, throughMs, RETURNED_AT_ONCE));
      isFull ||= returned === RETURNED_AT_ONCE;
      wake.relay.ring();
    }
    if (!isFull) await clock.sleep(anyWaits ? POLL_MS.busy : alignWait(clock, POLL_MS.idle), signal);
  });
}
