/**
 * Turns declarations, the commands that schedule a series, into series. One that exists keeps its rhythm, unless it
 * was cancelled in between, and that cancel may be in any partition. So a declaration waits in Postgres until the
 * watermark has passed it, when every earlier cancel is known.
 */

import { keepsFirst } from '../../core/flow/keep-first.js';
import type { IdMark, Subject } from '../../core/flow/marks.js';
import { declareSeries, type Series } from '../../core/flow/series.js';
import { steadyMs } from '../../core/flow/steps.js';
import { groupBy } from '../../core/lists.js';
import type { LaneGate } from '../../runtime/lane-gate.js';
import { keepRunning } from '../../runtime/loops.js';
import { reportDead } from '../../runtime/reading.js';
import type { Wakeup } from '../../runtime/wakeup.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { readFiredSingles } from '../../store/delivery/ledger.js';
import { addIdMarks, readMarks } from '../../store/flow/marks.js';
import { addRevisions, lockSeries, saveSeries, takeSeriesCommands } from '../../store/flow/series.js';
import type { Transaction } from '../../store/pg/sql.js';
import type { ProcessorContext } from '../context.js';
import { notFirstAmong } from '../release/keeping-first.js';
import { conflictLetter, withPatterns } from './stored.js';

const BATCH = 2000;
const UNTIL_RUNG_MS = 60_000;

/** It gives way to the front, whose backlog every reminder waits for. */
export function applyDeclarations(context: ProcessorContext, waiting: Wakeup, gate: LaneGate): Promise<void> {
  return keepRunning(context, 'apply series', async () => {
    await gate.turn('bulk', false, context.signal);
    const { taken, dead } = await context.db.transaction((tx) => applyBatch(context, tx));
    reportDead(context, 'router', dead);
    if (taken > 0) context.wake.scanner.ring();
    else await waiting.sleep(UNTIL_RUNG_MS, context.signal);
  });
}

async function applyBatch(
  { clock, wire }: ProcessorContext,
  tx: Transaction,
): Promise<{ taken: number; dead: DeadLetter[] }> {
  const rows = await takeSeriesCommands(tx, BATCH);
  if (rows.length === 0) return { taken: 0, dead: [] };
  const declared = await withPatterns(wire, 'router', rows);
  const ids = [...new Set(rows.map((row) => row.id))];
  const stored = await withPatterns(wire, 'router', await lockSeries(tx, ids));
  const fired = groupBy(await readFiredSingles(tx, ids), ({ id }) => id);
  const { marks, nowMs } = await readMarks(
    tx,
    [...declared.readable, ...stored.readable].map(({ pattern }) => pattern),
  );
  const late = await notFirstAmong(tx, declared.readable.map(({ pattern }) => pattern).filter(keepsFirst));

  const current = new Map<string, Series>(stored.readable.map((series) => [series.id, series]));
  const changed = new Map<string, { series: Series; body: Buffer }>();
  const revisions: Subject[] = [];
  const newMarks: IdMark[] = [];
  const dead: DeadLetter[] = [...declared.dead, ...stored.dead];
  for (const declaration of declared.readable) {
    const { id, body, pattern } = declaration;
    const firedIn = fired.get(id)?.map(({ generation }) => generation) ?? [];
    if (late.has(pattern)) continue;
    const result = declareSeries(declaration, { current: current.get(id), firedIn }, marks, steadyMs(nowMs, clock));
    if ('mark' in result && result.mark) newMarks.push(result.mark);
    if (result.is === 'revised') revisions.push(pattern);
    if ('series' in result) {
      current.set(id, result.series);
      changed.set(id, { series: result.series, body });
    } else if (result.is === 'conflict')
      dead.push(conflictLetter('router', { reminder: pattern, body }, result.reason));
  }
  await saveSeries(tx, [...changed.values()]);
  await addRevisions(tx, revisions);
  await addIdMarks(tx, newMarks);
  await addDeadLetters(tx, dead);
  return { taken: rows.length, dead };
}
