/**
 * The sequencer is release for reminders that have an order key. The tiers cannot keep order: after an outage each
 * catches up alone. So ordered reminders wait in one table, and leave it by due time and then position, each for its
 * key's partition of `ready`.
 *
 * A row is deleted only once Kafka has it, and every send begins with its partition's first row. So whatever crashes or
 * freezes, the first copies on `ready` are in order, and the ledger rejects the others. The lock only saves work.
 */
import { steadyMs } from '../../core/flow/steps.js';
import { groupBy } from '../../core/lists.js';
import type { Reminder } from '../../core/model.js';
import { alignWait, WAKE_STEP_MS } from '../../core/shared-wakeups.js';
import { atMost } from '../../kafka/connection/waiting.js';
import { keepRunning, spaceOut } from '../../runtime/loops.js';
import { OwedNotes } from '../../runtime/owed.js';
import { decoded, reportDead } from '../../runtime/reading.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { forgetUses } from '../../store/flow/first-uses.js';
import { addCancelledAtRelease, MarksReader, touchMarks } from '../../store/flow/marks.js';
import {
  deleteOrdered,
  fixOrderPartitions,
  nextOrdered,
  type OrderedRow,
  soonestOrdered,
} from '../../store/flow/ordered.js';
import { addSkips } from '../../store/flow/series.js';
import type { Transaction } from '../../store/pg/sql.js';
import { Unreadable } from '../../wire/types.js';
import type { ProcessorContext } from '../context.js';
import { decide, type Fired, movesOf, unreadableEntry } from './decision.js';
import { Objections } from './objections.js';
import { headersOf } from './ready.js';

const SEND_TIMEOUT_MS = 10_000;
// A partition that takes longer is left out until it answers, so that the other keys go on.
const PATIENCE_MS = 750;
const SHORTEST_TURN_MS = 10;
const POLL_MS = { blocked: 25, busy: 50 };
const BUSY_FOR_MS = 5000;

export function runSequencer(context: ProcessorContext): Promise<void> {
  const sequencer = new Sequencer(context);
  return keepRunning(context, 'release ordered reminders', () => sequencer.turn());
}

class Sequencer {
  readonly #topic: string;
  readonly #marks: MarksReader;
  readonly #objections: Objections;
  readonly #owed = new OwedNotes();
  readonly #stalled = new Set<number>();
  #spread = { of: 0, over: 0 };
  #busyAt = -Infinity;

  constructor(private readonly context: ProcessorContext) {
    this.#topic = context.names.ready('ordinary');
    this.#marks = new MarksReader(context.db);
    this.#objections = new Objections(context);
  }

  async turn(): Promise<void> {
    const { clock, db, signal } = this.context;
    const dueInMs = (await soonestOrdered(db)) - clock.now();
    const startedAt = clock.now();
    // The idle wait is within the notice, so a timely reminder is seen before it is due.
    const isBusy = startedAt - this.#busyAt < BUSY_FOR_MS;
    if (dueInMs > 0)
      return clock.sleep(Math.min(dueInMs, isBusy ? POLL_MS.busy : alignWait(clock, WAKE_STEP_MS)), signal);
    this.#busyAt = startedAt;
    const partitions = await this.#partitions();
    const taken = await db.transaction(async (tx) =>
      this.#release(tx, await nextOrdered(tx, partitions, [...this.#stalled])),
    );
    await spaceOut(clock, startedAt, taken > 0 ? SHORTEST_TURN_MS : POLL_MS.blocked, signal);
  }

  async #partitions(): Promise<number> {
    const { db, kafka } = this.context;
    const count = await kafka.writer.partitionCount(this.#topic);
    if (count !== this.#spread.of) this.#spread = { of: count, over: await fixOrderPartitions(db, count) };
    return this.#spread.over;
  }

  /** Returns how many rows it took. */
  async #release(tx: Transaction, rows: readonly OrderedRow[]): Promise<number> {
    const { context } = this;
    if (rows.length === 0) return 0;
    const { entries, reminders, dead } = await this.#decode(rows);
    const view = await this.#marks.read(reminders, tx);
    view.nowMs = steadyMs(view.nowMs, context.clock);
    const objections = await this.#objections.to(tx, reminders, view);
    const moves = await movesOf(tx, reminders, view);
    const early: OrderedRow[] = [];
    const notYet = (row: OrderedRow) => early.push(row);
    const { horizonMs } = context.ladder.current();
    const decision = decide(
      { postpone: notYet, block: notYet },
      { entries, reminders, objections, moves },
      view,
      horizonMs,
    );
    // Only just after a move, a declaration or a `keepFirst`, or if Postgres's clock has stepped back. Those
    // after it must not overtake it.
    if (early[0]) return this.#release(tx, rows.slice(0, rows.indexOf(early[0])));
    dead.push(...decision.dead);
    await addDeadLetters(tx, dead);
    await addCancelledAtRelease(tx, decision.cancelledLate);
    await forgetUses(tx, decision.notFirst);
    await addSkips(tx, decision.missed);
    await touchMarks(tx, decision.oldGenerations);
    const unsent = await this.#send(decision.fired);
    await deleteOrdered(tx, unsent.size === 0 ? rows : rows.filter((row) => !unsent.has(row)));
    reportDead(context, 'release', dead);
    context.meter.count('cancelled', 'release', decision.cancelled);
    context.meter.count('missed', 'release', decision.missed.length);
    return rows.length;
  }

  async #decode(rows: readonly OrderedRow[]) {
    const bodies = rows.map(({ body }) => body);
    const results = await decoded(this.context, 'ordered', () => this.context.wire.decodeReminders(bodies));
    const read = { entries: [] as OrderedRow[], reminders: [] as Reminder[], dead: [] as DeadLetter[] };
    for (const [index, result] of results.entries()) {
      const row = rows[index] as OrderedRow;
      if (result instanceof Unreadable) read.dead.push(unreadableEntry(row, result.reason));
      else {
        read.entries.push(row);
        read.reminders.push(result);
      }
    }
    return read;
  }

  /** Returns the rows that Kafka has not acknowledged in time. */
  async #send(fired: readonly Fired<OrderedRow>[]): Promise<Set<OrderedRow>> {
    const { db, kafka, log, meter, signal, wire } = this.context;
    await this.#owed.note(this.context, fired);
    const values = await wire.encodeDeliveries(fired);
    const items = fired.map(({ entry, delivery }, index) => ({
      entry,
      record: { key: delivery.id, value: values[index] ?? null, headers: headersOf(delivery) },
    }));
    const unsent = new Set<OrderedRow>();
    const sends = [...groupBy(items, ({ entry }) => entry.partition)].map(async ([partition, own]) => {
      const records = own.map(({ record }) => record);
      let isSent = false;
      const sent = kafka.writer
        .send({ topic: this.#topic, partition }, records, { timeoutMs: SEND_TIMEOUT_MS, signal })
        .then(() => {
          isSent = true;
          meter.count('released', 'release', records.length);
        });
      await atMost(PATIENCE_MS, sent);
      if (isSent) return;
      const rows = own.map(({ entry }) => entry);
      for (const row of rows) unsent.add(row);
      this.#stalled.add(partition);
      void sent
        .then(() => deleteOrdered(db, rows))
        .catch((error) => {
          if (signal.aborted) return;
          log.warn(
            {},
            `cannot release ordered reminders to partition ${partition}, and will keep trying: ${error.message}`,
          );
          return this.context.clock.sleep(PATIENCE_MS, signal);
        })
        .then(() => this.#stalled.delete(partition));
    });
    await Promise.all(sends);
    return unsent;
  }
}
