/** The steps of a recovery from a loss in Kafka. Each takes a page of the catalog, or of the series. See new-kafka.ts. */
import { latestOccurrence, nextOccurrence, parseRule } from '../../core/calendar/rule.js';
import { idempotencyKey } from '../../core/flow/identity.js';
import { NO_GENERATION } from '../../core/flow/marks.js';
import { positionMs } from '../../core/flow/position.js';
import { deliveryOf, waitsSince } from '../../core/flow/reminder.js';
import { resendWithout } from '../../core/flow/resending.js';
import { occurrenceAfter, occurrenceOf, SERIES_LEAD_MS, type Series } from '../../core/flow/series.js';
import { chunks, groupBy } from '../../core/lists.js';
import type { Delivery, Reminder } from '../../core/model.js';
import { withPatterns } from '../../processors/series/stored.js';
import type { Runtime } from '../../runtime/context.js';
import { addToLedger } from '../../store/delivery/ledger.js';
import { readPrunedBefore } from '../../store/delivery/replays.js';
import { type CatalogRow, loggedMarks, loggedReminder, readPayloads } from '../../store/flow/catalog.js';
import { turnedAwayAmong } from '../../store/flow/conflicts.js';
import { erasedAmong } from '../../store/flow/erasures.js';
import { addIdMarks, readMarks } from '../../store/flow/marks.js';
import { addOccurrences } from '../../store/flow/outbox.js';
import { parkOrSendOn, type Stored } from '../../store/flow/parked.js';
import { addSeriesCommands } from '../../store/flow/series.js';
import type { Transaction } from '../../store/pg/sql.js';
import type { KafkaLoss, Place } from '../../store/recovery/kafka-loss.js';
import {
  type PagedRow,
  pageOfCatalog,
  pageOfSeries,
  readGivenUp,
  readRecipients,
  readRecorders,
} from '../../store/recovery/resending.js';

const PAGE = { commands: 1000, series: 100 };
const AT_ONCE = { count: 2000, bytes: 8 << 20 };

export interface Step {
  rows: number;
  /** Undefined at the end. */
  next: Place | undefined;
}

export async function stepThroughCatalog(rt: Runtime, tx: Transaction, loss: KafkaLoss): Promise<Step> {
  const page = await pageOfCatalog(tx, loss, PAGE.commands);
  const logged = new Map(
    page.filter((row) => positionMs(row.position) <= loss.noticedMs).map((row) => [loggedReminder(row), row]),
  );
  for (const reminder of await turnedAwayAmong(tx, [...logged.keys()])) logged.delete(reminder);
  const those = (test: (row: PagedRow) => boolean) =>
    [...logged].filter(([, row]) => test(row)).map(([reminder]) => reminder);
  const rowOf = (reminder: Reminder) => logged.get(reminder) as PagedRow;

  // What the catalog had read and the router had not. The marks come first, since they bear on the rest.
  const isUnrouted = (row: CatalogRow) => positionMs(row.position) > loss.routedMs;
  await addIdMarks(
    tx,
    those(isUnrouted).flatMap((each) => loggedMarks(rowOf(each))),
  );
  const declarations = those((row) => isUnrouted(row) && row.details?.rule !== undefined);
  for await (const items of withContent(rt, tx, declarations, rowOf)) {
    await addSeriesCommands(
      tx,
      items.map((item) => ({ ...item, rule: rowOf(item.reminder).details?.rule as string })),
    );
  }

  const cutoffMs = await readPrunedBefore(tx);
  const singles = those((row) => row.dueAt !== null && !row.isParked).filter((each) => firedMsOf(each) >= cutoffMs);
  const chosen = await chooseToResend(tx, singles);
  for await (const items of withContent(rt, tx, chosen, rowOf)) await parkOrSendOn(tx, items);

  const last = page[PAGE.commands - 1];
  const next = { inSeries: !last, afterId: last?.id ?? '', afterCommandId: last?.commandId ?? Buffer.alloc(0) };
  return { rows: page.length, next };
}

/** A series keeps its place. Only the occurrences that it had sent are looked at. */
export async function stepThroughSeries({ wire }: Runtime, tx: Transaction, loss: KafkaLoss): Promise<Step> {
  const page = await pageOfSeries(tx, loss, PAGE.series);
  // The scanner makes the dead letter for a damaged row.
  const { readable } = await withPatterns(wire, 'scanner', page);
  const cutoffMs = await readPrunedBefore(tx);
  let batch: Reminder[] = [];
  async function flush(): Promise<void> {
    const chosen = await chooseToResend(tx, batch);
    const erased = await erasedAmong(tx, chosen);
    const kept = chosen.filter((each) => !erased.has(each));
    for (const some of chunks(kept, AT_ONCE, (each) => each.payload?.length ?? 0)) {
      await addOccurrences(
        tx,
        some.map((reminder) => ({ reminder, body: wire.encodeReminder(reminder) })),
      );
    }
    batch = [];
  }
  for (const series of readable) {
    for (const occurrence of sentOccurrences(series, loss, cutoffMs))
      if (batch.push(occurrence) >= AT_ONCE.count) await flush();
  }
  await flush();
  const last = page[PAGE.series - 1];
  return { rows: page.length, next: last && { ...loss, afterId: last.id } };
}

function* sentOccurrences(series: Series, { noticedMs, routedMs }: KafkaLoss, cutoffMs: number): Generator<Reminder> {
  const { anchorMs } = series;
  const rule = parseRule(series.rule);
  const untilMs = Math.min((series.next?.dueAt ?? Infinity) - 1, noticedMs + SERIES_LEAD_MS);
  let cursor = occurrenceAfter(rule, anchorMs, cutoffMs - 1);
  // Release would drop the earlier ones.
  if (cursor && rule.missed !== 'all') cursor = latestOccurrence(rule, anchorMs, cursor, routedMs);
  while (cursor && cursor.dueAt <= untilMs) {
    const { dueAt } = cursor;
    cursor = nextOccurrence(rule, anchorMs, cursor);
    yield occurrenceOf(series.pattern, rule, dueAt, cursor);
  }
}

const firedMsOf = (reminder: Reminder) => reminder.occurrence || waitsSince(reminder);

/** Those that still stand, and that some group has yet to get. A group that began after one fired records it as skipped. */
async function chooseToResend(tx: Transaction, reminders: readonly Reminder[]): Promise<Reminder[]> {
  if (reminders.length === 0) return [];
  const { marks, nowMs } = await readMarks(tx, reminders);
  const chosen: Reminder[] = [];
  const due: { reminder: Reminder; delivery: Delivery }[] = [];
  for (const reminder of reminders) {
    const { cancelledBy, generation } = marks.standing(reminder);
    if (cancelledBy) continue;
    if (reminder.dueAt > nowMs) chosen.push(reminder);
    else due.push({ reminder, delivery: deliveryOf(reminder, generation?.commandId ?? NO_GENERATION) });
  }
  if (due.length === 0) return chosen;
  const kinds = [...new Set(due.map(({ delivery }) => delivery.kind))];
  const [recipients, givenUp] = [await readRecipients(tx, kinds), await readGivenUp(tx, kinds)];
  const recorders = await readRecorders(
    tx,
    due.map(({ delivery }) => delivery),
  );
  const skipped = new Map<string, { groupNo: number; delivery: Delivery }>();
  for (const [index, { reminder, delivery }] of due.entries()) {
    const without = resendWithout({
      firedMs: firedMsOf(reminder),
      hasTarget: reminder.target !== null,
      recorders: recorders[index] ?? [],
      recipients: recipients.get(reminder.kind) ?? [],
      givenUp: givenUp.get(reminder.kind) ?? [],
    });
    if (without) chosen.push(reminder);
    // Duplicates share a key.
    for (const { groupNo } of without ?? [])
      skipped.set(`${groupNo} ${idempotencyKey(delivery)}`, { groupNo, delivery });
  }
  for (const [groupNo, own] of groupBy(skipped.values(), (each) => each.groupNo)) {
    await addToLedger(
      tx,
      groupNo,
      own.map(({ delivery }) => ({ delivery, outcome: 'skipped', attempts: 0, rerun: 0 })),
    );
  }
  return chosen;
}

/** Encodes logged commands with their payloads, a few megabytes at a time. Leaves out what has been erased. */
async function* withContent(
  { wire }: Runtime,
  tx: Transaction,
  reminders: readonly Reminder[],
  rowOf: (reminder: Reminder) => PagedRow,
): AsyncGenerator<Stored[]> {
  const erased = await erasedAmong(tx, reminders);
  const kept = reminders.filter((each) => !erased.has(each) && !rowOf(each).details?.erased);
  for (const some of chunks(kept, AT_ONCE, (each) => rowOf(each).payloadBytes ?? 0)) {
    const unread = some.filter((each) => rowOf(each).payload === null && rowOf(each).payloadBytes !== null);
    const payloads = await readPayloads(tx, unread);
    const read = new Map(unread.map((each, index) => [each, payloads[index]]));
    yield some.map((reminder) => ({
      reminder,
      body: wire.encodeReminder({ ...reminder, payload: read.get(reminder) ?? rowOf(reminder).payload }),
    }));
  }
}
