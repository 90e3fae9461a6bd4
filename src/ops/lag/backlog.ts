/**
 * From the ranges of offsets that a reader has yet to read, works out how overdue it is and how many reminders wait.
 */

import { makePosition } from '../../core/flow/position.js';
import { waitsSince } from '../../core/flow/reminder.js';
import type { InRecord } from '../../kafka/types.js';
import type { Wire } from '../../wire/types.js';
import { Unreadable } from '../../wire/types.js';
import type { Logs, Sample, Span } from './logs.js';
import type { Backlog } from './report.js';

const DECODED_PER_SAMPLE = 200_000;

export interface Measure {
  /** How much to read at a time. */
  bytes: number;
  /** When the oldest of these records should have moved on. There is at least one. */
  dueOut(records: readonly [InRecord, ...InRecord[]]): number | Promise<number>;
  /** Since when the most overdue reminder in them has waited, for a stage that reminders may reach late. */
  since?: (records: readonly InRecord[]) => Promise<number>;
  /** How many reminders a record holds. Left out where that is always one. Undefined if it cannot be told. */
  size?: (record: InRecord) => Promise<number | undefined>;
}

export interface Survey {
  logs: Logs;
  nowMs: number;
  /** False once the report has taken long enough that better estimates are not worth more reads. */
  hasTime(): boolean;
}

export async function measureBacklog(survey: Survey, spans: readonly Span[], measure: Measure) {
  const parts = await Promise.all(spans.map((span) => measureSpan(survey, span, measure)));
  const overdueMs = parts.reduce((worst, part) => Math.max(worst, part.overdueMs), 0);
  const ownMs = parts.reduce((worst, part) => Math.max(worst, part.ownMs), 0);
  const worst = ownMs > 0 ? spans[parts.findIndex((part) => part.ownMs === ownMs)] : undefined;
  return {
    overdueMs,
    inheritedMs: overdueMs - ownMs,
    waiting: parts.reduce((sum, part) => sum + part.waiting, 0),
    estimated: parts.some((part) => part.estimated),
    partition: worst?.partition ?? null,
  };
}

async function measureSpan(
  survey: Survey,
  span: Span,
  { bytes, dueOut, since, size }: Measure,
): Promise<Backlog & { ownMs: number }> {
  const head = await survey.logs.head(span, bytes);
  const [first, ...rest] = head.records;
  const ownMs = first ? Math.max(survey.nowMs - (await dueOut([first, ...rest])), 0) : 0;
  const overdueMs = Math.max(ownMs, survey.nowMs - ((await since?.(head.records)) ?? Infinity));
  const total = span.end - span.offset;
  if (!size)
    return { overdueMs, ownMs, waiting: head.offsets === total ? head.records.length : total, estimated: false };

  const counted = await countSample(survey, head, size);
  const left = total - counted.offsets;
  // Bundles are small in a trickle and large in a burst, so the head alone can be far from typical.
  for (const share of [1 / 2, 1 / 6, 5 / 6]) {
    if (counted.offsets >= total || !survey.hasTime()) break;
    const offset = span.end - left + Math.floor(left * share);
    const end = Math.min(span.end, offset + Math.ceil(left / 6));
    const more = await countSample(survey, await survey.logs.head({ ...span, offset, end }, bytes), size);
    counted.reminders += more.reminders;
    counted.offsets += more.offsets;
    if (left < 6) break;
  }
  const waiting = counted.offsets > 0 ? Math.round((counted.reminders * total) / counted.offsets) : total;
  return { overdueMs, ownMs, waiting, estimated: left > 0 };
}

async function countSample(survey: Survey, { records, offsets }: Sample, size: NonNullable<Measure['size']>) {
  let reminders = 0;
  for (const [index, record] of records.entries()) {
    const enough = index > 0 && (reminders >= DECODED_PER_SAMPLE || !survey.hasTime());
    const count = enough ? undefined : await size(record);
    if (count === undefined) return { reminders, offsets: index };
    reminders += count;
  }
  return { reminders, offsets };
}

/** A record's due times. Undefined for a format that this Ripen is too old to read. */
export async function dueTimes(wire: Wire, record: InRecord): Promise<number[] | undefined> {
  if (record.unreadable) return [];
  const bundle = await wire.decodeBundle(record.value).catch(() => undefined);
  return bundle instanceof Unreadable ? [] : bundle?.entries.map((entry) => entry.dueAt);
}

/** Since when the most overdue of the reminders has waited that were already due when their record was written. */
export async function arrivedLate(wire: Wire, records: readonly InRecord[]): Promise<number> {
  const bodies: Buffer[] = [];
  for (const { value, timestamp, unreadable } of records) {
    const bundle = unreadable ? undefined : await wire.decodeBundle(value).catch(() => undefined);
    if (!bundle || bundle instanceof Unreadable) continue;
    for (const { dueAt, body } of bundle.entries) if (dueAt < timestamp) bodies.push(body);
  }
  const reminders = await wire.decodeReminders(bodies).catch(() => []);
  return reminders.reduce(
    (first, each) => (each instanceof Unreadable ? first : Math.min(first, waitsSince(each))),
    Infinity,
  );
}

/** Counts a record's commands. After one failure, such as a registry that is away, it stops asking. */
export function commandCounter(wire: Wire): NonNullable<Measure['size']> {
  let failed = false;
  return async (record) => {
    if (record.ends) return 0;
    if (record.unreadable) return 1;
    if (failed) return undefined;
    const arrival = { appendedAt: record.timestamp, position: makePosition(Math.max(record.timestamp, 0), 0, 0, 0) };
    try {
      const commands = await wire.decodeCommands(record, arrival);
      return commands instanceof Unreadable ? 1 : commands.length;
    } catch {
      failed = true;
      return undefined;
    }
  };
}
