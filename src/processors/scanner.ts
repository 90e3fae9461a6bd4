/**
 * The scanner handles what waits in Postgres. A reminder that is due beyond the horizon is parked there, and the
 * scanner moves it to the outbox once it comes within the horizon. It does the same for each series' next occurrence.
 * The relay sends the outbox on to Kafka. Ordered reminders go to the table `ordered` instead.
 */

import type { Cursor } from '../core/calendar/rule.js';
import { positionMs } from '../core/flow/position.js';
import { advanceSeries, SERIES_LEAD_MS, type Skip } from '../core/flow/series.js';
import { steadyMs } from '../core/flow/steps.js';
import { alignWait } from '../core/shared-wakeups.js';
import { keepRunning, together } from '../runtime/loops.js';
import { addDeadLetters } from '../store/delivery/dead-letters.js';
import { readMarks } from '../store/flow/marks.js';
import { addOccurrences } from '../store/flow/outbox.js';
import { moveParked, type Stored } from '../store/flow/parked.js';
import {
  addSkips,
  deleteSeries,
  hasDueSeries,
  lockDueSeries,
  moveCursors,
  readDeclaredThrough,
} from '../store/flow/series.js';
import { hasUnswept, sweepCancelled } from '../store/flow/sweep.js';
import { recordScan } from '../store/installation/installation.js';
import type { Transaction } from '../store/pg/sql.js';
import type { ProcessorContext } from './context.js';
import { withPatterns } from './series/stored.js';

const BATCH = 2000;
const LONGEST_SCAN_GAP_MS = 60_000;
const SERIES_POLL_MS = 2400;
const SWEEP_POLL_MS = 4000;
const OCCURRENCES_PER_SERIES = 100;
const OCCURRENCE_BUDGET = { count: 10_000, bytes: 8 << 20 };

export function runScanner(context: ProcessorContext): Promise<void> {
  const loop = (what: string, step: (context: ProcessorContext) => Promise<void>) => (signal: AbortSignal) => {
    const own = { ...context, signal };
    return keepRunning(own, what, () => step(own));
  };
  return together(context.signal, [
    loop('scan parked reminders', scanParked),
    loop('advance series', scanSeries),
    loop('remove cancelled reminders', sweep),
  ]);
}

async function scanParked({ clock, db, ladder, meter, settings, signal, wake }: ProcessorContext): Promise<void> {
  const startedAt = clock.now();
  const everyMs = () => settings.scanEveryMs ?? Math.min(ladder.current().horizonMs / 4, LONGEST_SCAN_GAP_MS);
  for (let moved = BATCH; moved === BATCH; ) {
    if (signal.aborted) return;
    moved = await moveParked(db, BATCH);
    meter.count('scanned', 'scanner', moved);
    if (moved > 0) wake.relay.ring();
  }
  await recordScan(db, { tookMs: clock.now() - startedAt, everyMs: everyMs() });
  // In short sleeps, since a shorter horizon may be set meanwhile.
  while (!signal.aborted && clock.now() < startedAt + everyMs()) {
    await clock.sleep(Math.min(startedAt + everyMs() - clock.now(), alignWait(clock, SWEEP_POLL_MS)), signal);
  }
}

async function scanSeries(context: ProcessorContext): Promise<void> {
  const { clock, db, ladder, meter, signal, wake } = context;
  const throughMs = clock.now() + Math.min(SERIES_LEAD_MS, ladder.current().horizonMs);
  const isDue = await hasDueSeries(db, throughMs);
  const step = isDue ? await db.transaction((tx) => advance(context, tx, throughMs)) : undefined;
  if (step) meter.count('missed', 'series', step.missed);
  if (step && step.written > 0) {
    meter.count('scanned', 'series', step.written);
    wake.relay.ring();
  }
  if (!step?.more) await wake.scanner.sleep(alignWait(clock, SERIES_POLL_MS), signal);
}

/** Occurrences and cursors change in one transaction, so none is skipped or written twice. */
async function advance({ clock, wire }: ProcessorContext, tx: Transaction, throughMs: number) {
  const rows = await lockDueSeries(tx, throughMs, BATCH);
  const { readable, dead } = await withPatterns(wire, 'scanner', rows);
  const { marks, nowMs } = await readMarks(
    tx,
    readable.map(({ pattern }) => pattern),
  );
  const window = { nowMs: steadyMs(nowMs, clock), throughMs, limit: OCCURRENCES_PER_SERIES };
  const declaredThroughMs = await readDeclaredThrough(tx);
  const gone = dead.map(({ id }) => id);
  const moves: { id: string; next: Cursor | null }[] = [];
  const written: Stored[] = [];
  const skipped: Skip[] = [];
  let bytes = 0;
  let more = rows.length === BATCH || rows.reduce((sum, row) => sum + row.body.length, 0) > OCCURRENCE_BUDGET.bytes / 2;
  for (const series of readable) {
    const { cancelledBy } = marks.standing(series.pattern);
    if (cancelledBy) {
      // A declaration from before the cancel may yet take the cancelled tag off the series.
      if (positionMs(cancelledBy.position) <= declaredThroughMs) gone.push(series.id);
    } else if (written.length >= OCCURRENCE_BUDGET.count || bytes >= OCCURRENCE_BUDGET.bytes) more = true;
    else {
      const { occurrences, skips, next } = advanceSeries(series, window);
      for (const reminder of occurrences) written.push({ reminder, body: wire.encodeReminder(reminder) });
      skipped.push(...skips);
      bytes += occurrences.length * series.body.length;
      moves.push({ id: series.id, next });
      more ||= next !== null && next.dueAt <= throughMs;
    }
  }
  await addOccurrences(tx, written);
  await moveCursors(tx, moves);
  await addSkips(tx, skipped);
  await deleteSeries(tx, gone);
  await addDeadLetters(tx, dead);
  const missed = skipped.reduce((sum, skip) => sum + skip.occurrences, 0);
  return { written: written.length, missed, more: more && moves.length + gone.length > 0 };
}

async function sweep({ clock, db, signal }: ProcessorContext): Promise<void> {
  const swept = (await hasUnswept(db)) && (await sweepCancelled(db, BATCH * 5));
  if (!swept) await clock.sleep(alignWait(clock, SWEEP_POLL_MS), signal);
}
