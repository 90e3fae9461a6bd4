/**
 * Turns declarations into series. Whether one changes anything depends on every cancel before it, in any partition,
 * so it waits in Postgres until the watermarks have passed it.
 */
import type { IdMark } from '../core/marks.js';
import { repeat } from '../core/persist.js';
import { declareSeries, type Series } from '../core/series.js';
import type { Wakeup } from '../core/wakeup.js';
import { reportDead } from '../reading.js';
import { addDeadLetters, type DeadLetter } from '../store/dead-letters.js';
import { addIdMarks, readMarks } from '../store/marks.js';
import { lockSeries, saveSeries, takeSeriesCommands } from '../store/series.js';
import type { Sql } from '../store/sql.js';
import type { ProcessorContext } from './context.js';
import { withPatterns } from './stored-series.js';

const BATCH = 2000;
const UNTIL_RUNG_MS = 60_000;

export function applyDeclarations(context: ProcessorContext, waiting: Wakeup): Promise<void> {
  return repeat(context, 'apply series', async () => {
    const { taken, dead } = await context.db.transaction((tx) => applyBatch(context, tx));
    reportDead(context, 'router', dead);
    if (taken > 0) context.wake.scanner.ring();
    else await waiting.sleep(UNTIL_RUNG_MS, context.signal);
  });
}

async function applyBatch({ wire }: ProcessorContext, tx: Sql): Promise<{ taken: number; dead: DeadLetter[] }> {
  const rows = await takeSeriesCommands(tx, BATCH);
  if (rows.length === 0) return { taken: 0, dead: [] };
  const declared = await withPatterns(wire, 'router', rows);
  const stored = await withPatterns(wire, 'router', await lockSeries(tx, [...new Set(rows.map((row) => row.id))]));
  const { marks } = await readMarks(
    tx,
    [...declared.readable, ...stored.readable].map(({ pattern }) => pattern),
  );

  const current = new Map<string, Series>(stored.readable.map((series) => [series.id, series]));
  const started = new Map<string, { series: Series; body: Buffer }>();
  const newMarks: IdMark[] = [];
  const dead: DeadLetter[] = [...declared.dead, ...stored.dead];
  for (const declaration of declared.readable) {
    const { id, body, pattern } = declaration;
    const result = declareSeries(declaration, current.get(id), marks);
    if ('mark' in result && result.mark) newMarks.push(result.mark);
    if (result.is === 'started') {
      current.set(id, result.series);
      started.set(id, { series: result.series, body });
    } else if (result.is === 'conflict') {
      const source = `command/${pattern.commandId.toString('hex')}`;
      const record = { key: null, value: body, headers: [] };
      dead.push({
        source,
        stage: 'router',
        reason: 'id-conflict',
        error: result.reason,
        id,
        kind: pattern.kind,
        record,
      });
    }
  }
  await saveSeries(tx, [...started.values()]);
  await addIdMarks(tx, newMarks);
  await addDeadLetters(tx, dead);
  return { taken: rows.length, dead };
}
