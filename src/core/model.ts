/** The shapes that every layer shares. Times are epoch milliseconds. */

export type Lane = 'ordinary' | 'bulk';
export const LANES: readonly Lane[] = ['ordinary', 'bulk'];

/** The lanes of `pending`, in the order in which they are served. What a replay brings goes after all that is live. */
export type QueueLane = Lane | 'replay';
export const QUEUE_LANES: readonly QueueLane[] = [...LANES, 'replay'];

export type Verb = 'schedule' | 'replace' | 'cancel' | 'cancelTag' | 'cancelKind';
/** In the order of the Avro enum, which stores their indexes. */
export const VERBS: readonly Verb[] = ['schedule', 'replace', 'cancel', 'cancelTag', 'cancelKind'];
export type Missed = 'skip' | 'latest' | 'all';
export type Outcome = 'delivered' | 'pending' | 'skipped' | 'expired' | 'cancelled' | 'dead';

/** A Kafka header. Order and repeats are kept. */
export interface Header {
  name: string;
  value: Buffer | null;
}

/** What a reminder carries unchanged from its command to its delivery. */
export interface Content {
  id: string;
  kind: string;
  /** 16 bytes, minted before the first send, so that a resend counts once. */
  commandId: Buffer;
  payload: Buffer | null;
  tags: readonly string[];
  headers: readonly Header[];
  expiresAfterMs: number | null;
  lane: Lane;
  /** The topic to deliver to, in place of the consumer groups. */
  target: string | null;
  targetKey: Buffer | null;
}

/**
 * A request, as a producer states it. `schedule` and `replace` have one of `dueAt`, `delayMs` and `repeat`.
 * `cancelTag` has its tag in `id`. `cancelKind` has `kind`, `scheduledFrom` and `scheduledTo`, and an empty `id`.
 */
export interface Command extends Content {
  verb: Verb;
  dueAt: number | null;
  delayMs: number | null;
  /** A series rule in canonical JSON: equal rules are equal strings. */
  repeat: string | null;
  scheduledFrom: number | null;
  scheduledTo: number | null;
  /**
   * 16 bytes. Commands that share this key all take the position of the first one seen, so sending them again
   * much later neither moves a due time nor undoes a cancel. Set for a caller's own command id, and for an import.
   */
  resendKey: Buffer | null;
  /** On a `replace` that the id's own handler sends. It stops no group's delivery of the reminder being handled. */
  continues?: true;
  /** On a `cancel` or `cancelTag`: the content of what it names is to be removed too. */
  erases?: true;
  /** On a `schedule` that brings no new reminder, but the copy of a waiting one, under its command id, with a new `dueAt`. */
  moves?: MoveOrder;
}

/** What a move says of its reminder, beside the content. See core/flow/move.ts. */
export interface MoveOrder extends Pick<Reminder, 'position' | 'replaces'> {
  /** The id's reminders up to this position are duplicates of it, and are moved with it. */
  through: Buffer;
  /** Its due time, as the sender saw it. */
  from: number;
}

/** A command whose position and absolute due time are fixed, or one occurrence of a series. */
export interface Reminder extends Content {
  /** 16 bytes that sort in the order in which commands apply. See position.ts. */
  position: Buffer;
  dueAt: number;
  /** Made by `replace`. */
  replaces: boolean;
  /** 0 for a single reminder; for a series, the occurrence's due time. */
  occurrence: number;
  /** The due time of the series' following occurrence. */
  nextDueAt: number | null;
  missed: Missed | null;
}

/** A released reminder: the value of a record on `ready`. */
export interface Delivery extends Reminder {
  /** The `commandId` of the id's latest mark, or 16 zero bytes. */
  generation: Buffer;
}

/** One reminder inside a tier. Tiers never decode `body`, an encoded `Reminder`. */
export interface Entry {
  dueAt: number;
  body: Buffer;
}

/** The value of a record in a tier. */
export interface Bundle {
  lane: Lane;
  entries: Entry[];
}

/** The parts of a Kafka record that carry meaning. */
export interface RawRecord {
  key: Buffer | null;
  value: Buffer | null;
  headers: readonly Header[];
}

/** A failed attempt, as handlers and dead letters show it. */
export interface Failure {
  attempt: number;
  at: Date;
  /** The error's `name`. */
  name: string;
  /** The error's message, followed by those of its causes. */
  message: string;
  /** The error's `code`, or else that of the nearest cause that has one. */
  code?: string;
}
