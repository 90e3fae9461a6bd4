/**
 * `ripen/drizzle`: Drizzle's transactions as `tx`, over its node-postgres driver. It imports nothing of Drizzle's, whose
 * classes differ between its CommonJS and ES modules, and between its versions. The application's own copy makes `tx`.
 */
import type { QueryConfig } from 'pg';
import type { Adapter } from '../store/user-transactions/adapter.js';
import type { CallerTransaction } from '../store/user-transactions/caller-transaction.js';
import { checkPool, notATransaction } from './refusals.js';

export interface DrizzleDatabase<Tx> {
  transaction<T>(work: (tx: Tx) => Promise<T>): Promise<T>;
}

/** What a Drizzle database or transaction holds, and leaves out of its types. */
interface Internals<Tx> {
  session: DrizzleDatabase<Tx> & { client: CallerTransaction };
}

const ENTITY_KIND = Symbol.for('drizzle:entityKind');
const OPENS_OR_ENDS = /^(begin|commit|rollback)$/;

/** A handler's `tx` has the schema, casing and logger of `db`. */
export function fromDrizzle<Tx>(db: DrizzleDatabase<Tx>): Adapter<Tx> {
  const { session } = (db ?? {}) as unknown as Internals<Tx>;
  const pool = checkPool(
    kindOf(session) === 'NodePgSession' && session.client,
    'fromDrizzle needs the result of drizzle(url) or drizzle(pool), from drizzle-orm/node-postgres.',
  );
  return {
    pool,
    async within(client, call) {
      let isInCall = false;
      // Ripen has begun the transaction, and will end it.
      const query = async (config: QueryConfig, values?: unknown[]) =>
        !isInCall && OPENS_OR_ENDS.test(config.text) ? { rows: [] } : client.query(config, values);
      const standIn = { query, getTransactionStatus: () => client.getTransactionStatus() };
      const lent: DrizzleDatabase<Tx> = Object.create(session, { client: { value: standIn } });
      return await lent.transaction(async (tx) => {
        isInCall = true;
        try {
          return await call(tx);
        } catch (error) {
          // Drizzle's wrapper lists the query's values, and hides both Postgres's reason and its SQLSTATE.
          throw isQueryError(error) ? error.cause : error;
        } finally {
          isInCall = false;
        }
      });
    },
    clientOf(tx) {
      if (kindOf(tx) === 'NodePgTransaction') return (tx as Internals<Tx>).session.client;
      if (kindOf(tx) === 'NodePgDatabase') throw notATransaction('Drizzle', 'db.transaction(async (tx) => …)');
      return undefined;
    },
  };
}

function kindOf(value: unknown): unknown {
  return value?.constructor && Reflect.get(value.constructor, ENTITY_KIND);
}

function isQueryError(error: unknown): error is { cause: unknown } {
  const { query, cause } = (error ?? {}) as { query?: unknown; cause?: unknown };
  return typeof query === 'string' && cause !== undefined && 'params' in (error as object);
}
