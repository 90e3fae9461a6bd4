/**
 * What Ripen asks of an ORM. Ripen itself speaks to a pg client only, so an adapter translates in both directions:
 * from the client that the boundary lends to the ORM's transaction, and from a caller's transaction to a client.
 */
import type { ClientBase, Pool } from 'pg';
import type { CallerTransaction } from './caller-transaction.js';

/** Made by `fromDrizzle`, `fromPrisma` and the like. `Tx` is the type of the ORM's transactions. */
export interface Adapter<Tx = unknown> {
  /** Reaches the ORM's database. */
  readonly pool: Pool;
  /**
   * Runs `call` with a transaction of the ORM's that sends every statement to `client`. The client is already in a
   * transaction, which the adapter neither begins nor ends.
   */
  within<T>(client: ClientBase, call: (tx: Tx) => T | PromiseLike<T>): Promise<T>;
  /**
   * The client of one of the ORM's transactions, whose errors are pg's own. Throws for an object of the ORM's that is
   * no open transaction. Undefined for anything else, such as a pg client.
   */
  clientOf(tx: unknown): CallerTransaction | undefined;
}

/** The type of `tx` that an adapter gives. */
export type TransactionOf<Given> = Given extends Adapter<infer Tx> ? Tx : never;

/** A service's own Postgres: its URL, a pg pool, or an adapter. */
export type ServiceDatabase<Tx = ClientBase> = string | Pool | Adapter<Tx>;

export function isAdapter(database: unknown): database is Adapter {
  return typeof (database as Partial<Adapter> | undefined)?.within === 'function';
}
