/** The client's type, which the real client and the test kit share. */

import type { ClientBase } from 'pg';
import type { ConsumeOptions, Consumer } from '../consumers/consumer.js';
import type { GivenHandlers } from '../consumers/handlers.js';
import type { EraseReport } from '../core/history/erase-report.js';
import type { ListedReminder, ListFilter } from '../core/history/listing.js';
import type { Story } from '../core/history/story.js';
import type { EraseInput, EraseOptions, RescheduleInput } from '../core/input/changes.js';
import type { CancelInput, ReminderFields } from '../core/input/fields.js';
import type { Watcher, WatchOptions } from '../core/input/watch.js';
import type { CommandOptions } from '../producers/producer.js';

/** Payload types by kind, when none are declared: any kind, with any payload. */
export type AnyKinds = Record<string, unknown>;

type KindField<Kind> = 'default' extends Kind ? { kind?: Kind } : { kind: Kind };
type PayloadField<Payload> = undefined extends Payload ? { payload?: Payload } : { payload: Payload };

/** A reminder whose payload fits its kind. */
export type ReminderInput<Kinds = AnyKinds> = {
  [Kind in keyof Kinds & string]: ReminderFields & KindField<Kind> & PayloadField<Kinds[Kind]>;
}[keyof Kinds & string];

/**
 * A command resolves when Kafka has acknowledged it, or with `{ tx }` when it is written in that transaction.
 * One that rejects because a server was unavailable may still take effect, and is safe to send again.
 * `Tx` is the type of a handler's `tx`: a pg client, or with an adapter the ORM's own transaction.
 */
export interface Ripen<Kinds = AnyKinds, Tx = ClientBase> {
  /** Scheduling an id again is a duplicate: each group gets one delivery. */
  schedule(reminder: ReminderInput<Kinds>, options?: CommandOptions<Tx>): Promise<void>;
  /**
   * Resolves with the count. An array is checked whole before any is sent. Any other source is read only as fast
   * as it is acknowledged, and what came before a bad item stays scheduled.
   */
  scheduleMany(
    reminders: Iterable<ReminderInput<Kinds>> | AsyncIterable<ReminderInput<Kinds>>,
    options?: CommandOptions<Tx>,
  ): Promise<number>;
  /** Cancels and schedules as one command, whether the id is waiting, fired or unknown. */
  replace(reminder: ReminderInput<Kinds>, options?: CommandOptions<Tx>): Promise<void>;
  /** Stops what was scheduled before, and frees an id. An unknown id is no error. */
  cancel(what: CancelInput, options?: CommandOptions<Tx>): Promise<void>;
  /**
   * Gives a waiting reminder another due time, and keeps all else about it. False if nothing waits under the id, or if it
   * is about to fire. Refuses a series. It sees every command that was acknowledged before it, and so takes a second or
   * two, and needs `serve` with its catalog. Later calls about the id wait for it. It is no part of any transaction, and
   * a transactional handler may not call it.
   */
  reschedule(id: string, when: RescheduleInput): Promise<boolean>;
  /**
   * Cancels an id or a tag, and removes its payloads, headers and error texts from Postgres for good. No handler gets them
   * afterwards, even in a replay. It needs `serve`, and is safe to repeat.
   */
  erase(what: EraseInput, options?: EraseOptions): Promise<EraseReport>;
  /**
   * What is scheduled under an id, and what became of it in each group. It reads Postgres, which hears of a command
   * a moment after Kafka acknowledges it. Undefined for an id that it has not heard of.
   */
  get(id: string): Promise<Story | undefined>;
  /**
   * The present reminder of each id that matches: single ones by due time, and then series by id. By default, those that
   * wait. It reads a page at a time, after waiting for the catalog to have what Kafka has acknowledged.
   */
  list(filter?: ListFilter): AsyncIterable<ListedReminder>;
  /** Where no kinds are declared, each handler's payload takes its type from the handler's `schema`. */
  consume<Given>(
    options: Omit<ConsumeOptions, 'handlers'> & { handlers: GivenHandlers<Kinds, Given, Tx> },
  ): Promise<Consumer>;
  /**
   * Makes reminders, and cancels them, from the events on your own topics. One that it scheduled never fires if the event
   * that cancels it reached its topic a second before the due time, however far behind the watcher is.
   */
  watch(options: WatchOptions<ReminderInput<Kinds>>): Promise<Watcher>;
  /** The counts and lateness of all this client's consumers, in Prometheus's text format. Empty until it has had one. */
  metrics(): Promise<string>;
  /** Stops this client's consumers and watchers, waits for its commands, and disconnects. In a handler, it only begins to. */
  close(): Promise<void>;
}
