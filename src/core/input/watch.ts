/** What programs pass to `watch`, and what its functions get and return. */
import { invalidInput } from '../errors.js';
import { checkFields, isRecord, quote } from './bad-input.js';
import type { AnyReminderInput, CancelInput, Instant } from './fields.js';
import { parseInstant } from './instant.js';
import { checkTopic } from './limits.js';

/** A record of a watched topic. */
export interface WatchedEvent<Value = unknown> {
  topic: string;
  partition: number;
  offset: number;
  /** The record's own, in epoch milliseconds. */
  timestamp: number;
  /** Text, unless it is not UTF-8. */
  key: string | Buffer | null;
  /** Decoded by the registry if the record names a schema, and otherwise read as a payload is. Undefined for a tombstone. */
  value: Value;
  valueBytes: Buffer | null;
  headers: Record<string, string>;
  /** The same headers exactly as they were sent, for those that are not text. */
  headerBytes: Readonly<Record<string, Buffer>>;
}

export type WatchAction<Reminder = AnyReminderInput> =
  { schedule: Reminder } | { replace: Reminder } | { cancel: CancelInput };

type Nothing = undefined | null | false;
type Actions<Reminder> = WatchAction<Reminder> | Nothing | readonly (WatchAction<Reminder> | Nothing)[];

/** It may be called twice for one event, and must then return the same. Name the value's type as `WatchedEvent<Order>`. */
export type WatchFunction<Reminder = AnyReminderInput> = {
  // A method, so that a function may ask for a narrower event.
  // biome-ignore lint/suspicious/noConfusingVoidType: a function that has no return statement returns void
  call(event: WatchedEvent): Actions<Reminder> | void | PromiseLike<Actions<Reminder> | void>;
}['call'];

export interface WatchOptions<Reminder = AnyReminderInput> {
  /** Processes with the same name share the work. */
  name: string;
  /** Where a topic that is new to the watcher is first read from. Default `latest`. */
  from?: 'oldest' | 'latest' | Instant | undefined;
  /** Of events with the same timestamp, those of the topic that was first named apply first. */
  topics: Readonly<Record<string, WatchFunction<Reminder>>>;
}

export interface Watcher {
  /** Finishes the events in hand, and leaves. The watcher's reminders wait until a process of it runs again. */
  stop(): Promise<void>;
  /** This watcher's counts in this process, in Prometheus's text format. */
  metrics(): Promise<string>;
}

export interface WatchSettings {
  name: string;
  from: 'start' | 'end' | number;
  functions: ReadonlyMap<string, WatchFunction>;
}

const OPTIONS = new Set(['name', 'from', 'topics']);
const NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;

export function checkWatchOptions(options: unknown): WatchSettings {
  if (!isRecord(options)) throw invalidInput('options', 'watch needs { name, topics }.');
  checkFields(options, OPTIONS);
  const { name, from = 'latest', topics } = options;
  if (typeof name !== 'string' || !NAME.test(name)) {
    throw invalidInput(
      'name',
      'name must be 1 to 100 letters, digits, dots, dashes or underscores, as in order-timeouts.',
    );
  }
  const entries = isRecord(topics) ? Object.entries(topics) : [];
  if (entries.length === 0) throw invalidInput('topics', 'topics names none. Give a function for each topic.');
  for (const [topic, given] of entries) {
    checkTopic(topic, 'topics');
    if (typeof given !== 'function')
      throw invalidInput('topics', `topics ${quote(topic)} is not a function of an event.`);
  }
  const at = from === 'oldest' ? 'start' : from === 'latest' ? 'end' : parseInstant(from, 'from');
  return { name, from: at, functions: new Map(entries as [string, WatchFunction][]) };
}
