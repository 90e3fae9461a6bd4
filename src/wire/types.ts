/** The contract for turning commands, reminders and deliveries into Kafka records, and back. */

import type { Bundle, Command, Delivery, Entry, RawRecord, Reminder } from '../core/model.js';

/** A writer schema as Postgres keeps it. */
export interface StoredSchema {
  /** The CRC-64-AVRO fingerprint: 8 bytes, as they stand in a single-object header. */
  fingerprint: Buffer;
  name: string;
  format: number;
  definition: string;
}

/** What `setup` has recorded, so that a reader can tell a newer Ripen's record from a bad one. */
export interface RecordedFormats {
  schema(fingerprint: Buffer): Promise<StoredSchema | undefined>;
  hasFormat(format: number): Promise<boolean>;
  /** Whether `setup` ran with a schema registry, so that registry framing on `schedule` is to be expected. */
  usesRegistry(): Promise<boolean>;
}

export interface WireOptions {
  namespace: string;
  /** May carry `user:password@`, which never reaches a message. */
  registryUrl?: string | undefined;
  /** Absent in a producer, which only writes. */
  recorded?: RecordedFormats | undefined;
}

/** A value that can never be read: it becomes a dead letter. */
export class Unreadable {
  constructor(readonly reason: string) {}
}

/** A command that can be read but is refused, beside its bundle's good ones. */
export class Refused {
  constructor(
    readonly reason: string,
    /** The command alone, as a record. */
    readonly record: RawRecord,
    readonly id: string | null,
  ) {}
}

/** Facts about a record's arrival. */
export interface Arrival {
  /** Bounds how far off a due time may be. */
  appendedAt: number;
  /** 16 bytes unique to the record, from which any missing id or command id is derived. */
  position: Buffer;
}

/**
 * Encodes and decodes every stored value. Bad bytes give `Unreadable` or `Refused`. A decoder rejects only when
 * waiting can help: with `format-too-new`, `registry-unavailable`, `access-denied`, or the error of `recorded`.
 * Decoders take many values and answer in the same order, so that the per-value path is synchronous.
 */
export interface Wire {
  /** A record for `schedule`: registry framing if there is a registry, and a header that says which reader needs it. */
  encodeCommands(commands: readonly Command[]): Promise<RawRecord>;
  /** The same in single-object encoding, for the outbox. */
  encodeStoredCommands(commands: readonly Command[]): RawRecord;
  /** An Avro bundle, or a plain record by the header protocol. At most 65,535 commands. */
  decodeCommands(record: RawRecord, arrival: Arrival): Promise<(Command | Refused)[] | Unreadable>;

  encodeReminder(reminder: Reminder): Buffer;
  decodeReminders(bodies: readonly Buffer[]): Promise<(Reminder | Unreadable)[]>;

  encodeBundle(bundle: Bundle): Buffer;
  /** The entries' bodies are views of `value`. */
  decodeBundle(value: Buffer | null): Promise<Bundle | Unreadable>;

  /** Values for `ready`: registry framing if there is a registry. `entry` is what each delivery was made from. */
  encodeDeliveries(released: readonly { delivery: Delivery; entry: Pick<Entry, 'body'> }[]): Promise<Buffer[]>;
  /** The same in single-object encoding, for `pending` and dead letters. */
  encodeStoredDelivery(delivery: Delivery): Buffer;
  /** Reads both framings. */
  decodeDeliveries(values: readonly (Buffer | null)[]): Promise<(Delivery | Unreadable)[]>;

  /** Registers the public schemas, if there is a registry. Safe to repeat. Only `setup` calls it. */
  register(): Promise<void>;
  /** What is wrong with the registry's subjects, a sentence each. Empty without a registry. */
  checkRegistry(): Promise<string[]>;
}
