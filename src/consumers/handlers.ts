/** The types of the handlers that users write to receive reminders. */
import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { ClientBase } from 'pg';
import type { Retry } from '../core/flow/retry.js';
import type { Duration } from '../core/input/fields.js';
import type { Failure } from '../core/model.js';

export interface DueReminder<Payload = unknown> {
  id: string;
  kind: string;
  payload: Payload;
  /** The payload exactly as it was scheduled. */
  payloadBytes: Buffer | null;
  dueAt: Date;
  /** From 1. */
  attempt: number;
  /** The latest failed attempts, oldest first. */
  failures: readonly Failure[];
  tags: readonly string[];
  headers: Record<string, string>;
  /** The same headers exactly as they were sent, for those that are not text. */
  headerBytes: Readonly<Record<string, Buffer>>;
  orderKey?: string | undefined;
}

/** `Tx` is a pg client, or with an adapter the ORM's own transaction. */
export interface TransactionContext<Tx = ClientBase> {
  /** In the transaction that records the effect, until the call ends. A BEGIN on it starts a nested transaction. */
  tx: Tx;
}

export interface RunContext {
  /** The same on every attempt. Hand it to whatever must not act twice. */
  idempotencyKey: string;
  /** Aborts on timeout, on a lost lease, and when the consumer stops before the handler has. */
  signal: AbortSignal;
}

export interface Dead {
  reason: string;
  error: string;
  idempotencyKey: string;
}

interface CommonOptions<Payload> {
  /** A Standard Schema. The handler gets its output, and a payload that does not fit becomes a dead letter. */
  schema?: StandardSchemaV1<unknown, Payload>;
  /** Default: 30s, 2m, 10m, 1h and 6h, with jitter. */
  retry?: Retry;
  /** Per call. Default: 30s in a transaction, 5m for `run`. */
  timeout?: Duration;
  /** Attempts across all of the group's processes, such as `100/s`: for the kind, or for each key. */
  rate?: string | { limit: string; key(reminder: DueReminder<Payload>): string };
  /** Called at least once for each reminder that becomes a dead letter. */
  onDead?(reminder: DueReminder<Payload>, dead: Dead): unknown;
}

/** Runs in the ledger's transaction, so what it writes through `tx` happens exactly once. */
export interface TransactionHandler<Payload = unknown, Tx = ClientBase> extends CommonOptions<Payload> {
  /** Asked just before each attempt. False records `skipped`. */
  guard?(reminder: DueReminder<Payload>, context: TransactionContext<Tx>): boolean | Promise<boolean>;
  transaction(reminder: DueReminder<Payload>, context: TransactionContext<Tx>): unknown;
  /** Transactions at a time in this process, as far as the pool has connections to spare. Default 16. */
  concurrency?: number;
}

/** As `transaction`, for many at a time. A batch that fails is split until the guilty reminder is alone. */
export interface BatchHandler<Payload = unknown, Tx = ClientBase> extends CommonOptions<Payload> {
  guard?(reminder: DueReminder<Payload>, context: TransactionContext<Tx>): boolean | Promise<boolean>;
  transactionBatch(reminders: DueReminder<Payload>[], context: TransactionContext<Tx>): unknown;
  /** Transactions at a time in this process, as far as the pool has connections to spare. Default 16. */
  concurrency?: number;
}

/** An outside effect: at least once, under a lease, with the same idempotency key on every attempt. */
export interface RunHandler<Payload = unknown, Result = unknown, Tx = ClientBase> extends CommonOptions<Payload> {
  guard?(reminder: DueReminder<Payload>, context: RunContext): boolean | Promise<boolean>;
  run(reminder: DueReminder<Payload>, context: RunContext): Result | Promise<Result>;
  /** Writes the result in the transaction that records the outcome, so exactly once. */
  commit?(reminder: DueReminder<Payload>, result: Result, context: TransactionContext<Tx>): unknown;
  /** Attempts at a time in this process, by default 20. Or `limit` across all processes: for the kind, or for each key. */
  concurrency?: number | { limit: number; key?(reminder: DueReminder<Payload>): string };
}

/** The `undefined` fields tell TypeScript which of the three a literal is, and so what its `guard` is given. */
export type Handler<Payload = unknown, Tx = ClientBase> =
  | (TransactionHandler<Payload, Tx> & { transactionBatch?: undefined; run?: undefined })
  | (BatchHandler<Payload, Tx> & { transaction?: undefined; run?: undefined })
  | (RunHandler<Payload, unknown, Tx> & { transaction?: undefined; transactionBatch?: undefined });

/** A handler per kind. `'*'` takes every other kind. */
export type Handlers<Kinds, Tx = ClientBase> = string extends keyof Kinds
  ? Record<string, Handler<Kinds[keyof Kinds], Tx>>
  : { [Kind in keyof Kinds]?: Handler<Kinds[Kind], Tx> } & { '*'?: Handler<unknown, Tx> };

/**
 * `Handlers`, with just the kinds that were given. None is optional, because TypeScript tells the three sorts of
 * handler apart only where `undefined` is not a fourth.
 */
export type GivenHandlers<Kinds, Given, Tx = ClientBase> = string extends keyof Kinds
  ? { [Kind in keyof Given]: Handler<unknown extends Kinds[keyof Kinds] ? Given[Kind] : Kinds[keyof Kinds], Tx> }
  : {
      [Kind in keyof Given]: Kind extends keyof Kinds
        ? Handler<Kinds[Kind], Tx>
        : Kind extends '*'
          ? Handler<unknown, Tx>
          : never;
    };

/** Returns its argument, with the payload's type taken from `schema` and `commit`'s result from `run`. */
export function handler<Payload, Result, Tx = ClientBase>(
  definition: RunHandler<Payload, Result, Tx>,
): RunHandler<Payload, Result, Tx>;
export function handler<Payload, Tx = ClientBase>(
  definition: TransactionHandler<Payload, Tx>,
): TransactionHandler<Payload, Tx>;
export function handler<Payload, Tx = ClientBase>(definition: BatchHandler<Payload, Tx>): BatchHandler<Payload, Tx>;
export function handler(definition: Handler): Handler {
  return definition;
}
