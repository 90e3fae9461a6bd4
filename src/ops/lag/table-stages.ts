/**
 * The part of the lag report that comes from Postgres: the scanner, the relay, ordered reminders, and how
 * far behind the watermarks are.
 */
import type { Ladder } from '../../core/flow/ladder.js';
import { countRows, type FlowState } from '../../store/admin/lag-flow.js';
import { OUTBOX_WATERMARK } from '../../store/flow/watermarks.js';
import type { Sql } from '../../store/pg/sql.js';
import type { LagFigures, StageLag, WatermarkLag } from './report.js';

// The scanner looks at the series this often, for occurrences up to this far ahead.
const SERIES = { pollMs: 1000, leadMs: 60_000 };

export async function tableStages(sql: Sql, state: FlowState, ladder: Ladder) {
  const [parked, series, ordered, reminders, commands] = await Promise.all([
    countRows(sql, 'parked'),
    countRows(sql, 'series'),
    countRows(sql, 'ordered'),
    countRows(sql, 'outbox'),
    countRows(sql, 'outbox_commands'),
  ]);
  const scanner = scannerLag(state, ladder);
  const oldestMs = Math.min(state.oldestCommandMs ?? Infinity, state.oldestOutboxMs ?? Infinity);
  const relayMs = Math.max(state.nowMs - oldestMs, 0);
  const inheritedMs = Math.max(state.nowMs - (state.soonestOutboxMs ?? Infinity) - relayMs, 0);
  const stages: StageLag[] = [
    {
      name: 'scanner',
      role: 'scanner',
      overdueMs: Math.max(scanner.oldestUnmoved?.overdueMs ?? 0, scanner.seriesOverdueMs),
      waiting: parked.count + series.count,
      estimated: parked.estimated || series.estimated,
      partition: null,
    },
    {
      name: 'relay',
      role: 'relay',
      overdueMs: relayMs + inheritedMs,
      inheritedMs,
      waiting: reminders.count + commands.count,
      estimated: reminders.estimated || commands.estimated,
      partition: null,
    },
    {
      name: 'release ordered',
      role: 'release',
      overdueMs: Math.max(state.nowMs - (state.soonestOrderedMs ?? Infinity), 0),
      waiting: ordered.count,
      estimated: ordered.estimated,
      partition: null,
    },
  ];
  return { stages, scanner, outbox: { commands: commands.count, reminders: reminders.count } };
}

function scannerLag(state: FlowState, { horizonMs }: Ladder): LagFigures['scanner'] {
  const { nowMs, scannedMs, soonestParked: parked, soonestSeries: series } = state;
  // A reminder that enters the horizon between two scans is not late until the second is.
  const nextScanMs = (scannedMs ?? 0) + (state.scanEveryMs ?? 0);
  const parkedMs = parked ? nowMs - Math.max(parked.dueMs - horizonMs, parked.scheduledMs, nextScanMs) : 0;
  const leadMs = Math.min(SERIES.leadMs, horizonMs);
  const seriesMs = series ? nowMs - Math.max(series.dueMs - leadMs, series.declaredMs) - SERIES.pollMs : 0;
  return {
    lastScanMs: scannedMs,
    oldestUnmoved: parked && parkedMs > 0 ? { id: parked.id, dueMs: parked.dueMs, overdueMs: parkedMs } : null,
    seriesOverdueMs: Math.max(seriesMs, 0),
  };
}

export function watermarkLags({ nowMs, watermarks, throughMs }: FlowState): WatermarkLag[] {
  const behind = (atMs: number | null | undefined) => Math.max(nowMs - (atMs ?? nowMs), 0);
  const outbox = watermarks.find(({ partition }) => partition === OUTBOX_WATERMARK);
  const lowest = watermarks.find(({ partition }) => partition !== OUTBOX_WATERMARK);
  // A series that replaces another holds the watermark until the router applies it, once every row has passed it.
  const bySeriesMs = behind(throughMs) - behind(watermarks[0]?.throughMs);
  const byPartitionMs = behind(lowest?.throughMs);
  return [
    {
      role: 'router',
      partition: bySeriesMs > byPartitionMs ? null : (lowest?.partition ?? null),
      behindMs: Math.max(bySeriesMs, byPartitionMs),
    },
    { role: 'relay', partition: null, behindMs: behind(outbox?.throughMs) },
  ];
}
