/**
 * Reads an `unreadable` dead letter again. What could not be read may become readable, as when a registry gets a lost
 * schema back. The record then rejoins the flow at the stage that gave up on it.
 */

import { Work } from '../../consumers/outcomes/work.js';
import { singleOf } from '../../consumers/queue/shares.js';
import { isRipenError } from '../../core/errors.js';
import { makePosition, OUTBOX_PARTITION, positionMs, positionPartition } from '../../core/flow/position.js';
import type { Placed } from '../../core/flow/reminder.js';
import { chunks } from '../../core/lists.js';
import type { Reminder } from '../../core/model.js';
import { type Commands, placeRecord, placeResends } from '../../processors/router/command-feed.js';
import type { Runtime } from '../../runtime/context.js';
import {
  type DeadRow,
  deleteDead,
  identifyLetter,
  redriveDeliveries,
  resubmit,
} from '../../store/admin/dead-letters.js';
import { addDeadLetters } from '../../store/delivery/dead-letters.js';
import { addDeferred } from '../../store/delivery/deferred.js';
import { readPrunedBefore } from '../../store/delivery/replays.js';
import { addToOutbox } from '../../store/flow/outbox.js';
import { loadHeaders } from '../../store/pg/arrays.js';
import type { Sql } from '../../store/pg/sql.js';
import { askToRedrive, WATCHER_STAGE } from '../../store/watchers/letters.js';
import { FORMAT_HEADER } from '../../wire/avro/commands.js';
import { Unreadable } from '../../wire/types.js';

/** Redrives one letter. Returns 1, or 0 if someone else has dealt with it. */
export type Redrive = (tx: Sql) => Promise<number>;

const STILL_UNREADABLE =
  'its bytes still cannot be read. Restore its schema if that is missing, or mend the producer and send it again.';
const TOO_OLD =
  'it is older than the history, so a cancel of it may have been forgotten. If it is still wanted, schedule it again.';
const RESUBMITTED_AT_ONCE = { count: 1000, bytes: 256 << 10 };

export class Rereader {
  /** Once the registry has failed to answer, the remaining letters do not each wait for it. */
  #outage: string | undefined;
  #cutoffMs: number | undefined;

  constructor(private readonly rt: Runtime) {}

  /** The way to redrive the letter, or the reason that there is none. */
  async read(row: DeadRow): Promise<Redrive | string> {
    if (row.groupNo !== null && row.group === null) return 'its group has been removed.';
    if (row.source.startsWith('series/')) return 'its series is damaged. Declare the series again.';
    if (row.stage === WATCHER_STAGE && !row.error.startsWith('The record batch'))
      return (tx) => askToRedrive(tx, row.deadNo);
    // Such a letter holds a whole Kafka batch, which no schema describes.
    if (!row.value || row.error.startsWith('The record batch')) return STILL_UNREADABLE;
    if (this.#outage) return this.#outage;
    this.#cutoffMs ??= await readPrunedBefore(this.rt.db);
    if (row.deadMs < this.#cutoffMs) return TOO_OLD;
    const reread =
      row.stage === 'consumer' ? asDelivery : ['router', 'relay'].includes(row.stage) ? asCommands : asReminders;
    try {
      return (await reread(this.rt, row, row.value)) ?? STILL_UNREADABLE;
    } catch (error) {
      if (!isRipenError(error)) throw error;
      const reason = `it cannot be read just now. ${error.message}`;
      if (error.code !== 'format-too-new') this.#outage = reason;
      return reason;
    }
  }
}

/** Each goes back at its first position, so its due time is kept and a cancel sent since still comes after it. */
export async function resubmitCommands({ wire }: Runtime, tx: Sql, commands: readonly Placed[]): Promise<void> {
  const resends = commands.map(({ command, position }) => ({
    command: { ...command, resendKey: command.resendKey ?? command.commandId },
    position,
  }));
  await placeResends(tx, resends);
  for (const some of chunks(resends, RESUBMITTED_AT_ONCE, ({ command }) => command.payload?.length ?? 0)) {
    await resubmit(tx, wire.encodeStoredCommands(some.map(({ command }) => command)));
  }
}

function inPlaceOf({ deadNo }: DeadRow, write: (tx: Sql) => Promise<void>): Redrive {
  return async (tx) => {
    const deleted = await deleteDead(tx, [deadNo]);
    if (deleted > 0) await write(tx);
    return deleted;
  };
}

async function asCommands(rt: Runtime, row: DeadRow, value: Buffer): Promise<Redrive | undefined> {
  const record = { key: row.key, value, headers: loadHeaders(row.headers) };
  if (!record.headers.some(({ name }) => name === FORMAT_HEADER)) return undefined;
  const { source, stage } = row;
  const offset = Number(source.split('/').at(-1));
  const position = row.position ?? (await findPosition(rt, row, offset));
  const place = { stage, source, atMs: positionMs(position), partition: positionPartition(position), offset };
  const commands: Commands = { placed: [], dead: [] };
  await placeRecord(rt.wire, record, place, commands);
  if (commands.dead.some(({ reason }) => reason === 'unreadable')) return undefined;
  return inPlaceOf(row, async (tx) => {
    await resubmitCommands(rt, tx, commands.placed);
    await addDeadLetters(tx, commands.dead);
  });
}

/** Release 0.1 stored no position. Kafka may still know when the record came, and else the letter's time is nearest. */
async function findPosition({ kafka }: Runtime, { stage, source, deadMs }: DeadRow, offset: number): Promise<Buffer> {
  if (stage === 'relay') return makePosition(deadMs, OUTBOX_PARTITION, offset, 0);
  const [topic = '', number] = source.split('/');
  const partition = Number(number);
  const { records } = await kafka.read({ topic, partition, offset }, 1);
  const appendedAt = records.find((record) => record.offset === offset)?.timestamp ?? deadMs;
  return makePosition(Math.min(appendedAt, deadMs), partition, offset, 0);
}

/** A tier's letter holds a bundle. Release's holds a bundle, or one reminder from a bundle. */
async function asReminders({ wire }: Runtime, row: DeadRow, value: Buffer): Promise<Redrive | undefined> {
  const bundle = row.source.startsWith('entry/') ? { entries: [{ body: value }] } : await wire.decodeBundle(value);
  if (bundle instanceof Unreadable) return undefined;
  const bodies = bundle.entries.map(({ body }) => body);
  const reminders = await wire.decodeReminders(bodies);
  if (reminders.some((reminder) => reminder instanceof Unreadable)) return undefined;
  const stored = bodies.map((body, index) => ({ body, reminder: reminders[index] as Reminder }));
  return inPlaceOf(row, (tx) => addToOutbox(tx, stored));
}

async function asDelivery({ clock, wire }: Runtime, row: DeadRow, value: Buffer): Promise<Redrive | undefined> {
  const [delivery] = await wire.decodeDeliveries([value]);
  if (!delivery || delivery instanceof Unreadable) return undefined;
  if (!row.source.startsWith('pending/')) {
    const single = singleOf(wire, new Work(delivery, undefined, { releasedMs: Math.floor(clock.now()) }));
    return inPlaceOf(row, (tx) => addDeferred(tx, row.groupNo as number, [{ ...single, sinceMs: null }]));
  }
  return async (tx) => {
    await identifyLetter(tx, row.deadNo, delivery);
    return redriveDeliveries(tx, [row.deadNo]);
  };
}
