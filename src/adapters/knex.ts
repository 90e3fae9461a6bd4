/** `ripen/knex`: Knex's transactions as `tx`, over its pg client. */
import { promisify } from 'node:util';
import type { Knex } from 'knex';
import pg from 'pg';
import { invalidInput } from '../core/errors.js';
import type { Adapter } from '../store/user-transactions/adapter.js';
import { idlePool } from './idle-pool.js';
import { checkPool, hasEnded, notATransaction } from './refusals.js';

/**
 * A handler's `tx` has the configuration and listeners of `db`. Ripen connects with the settings of `db`, or with those
 * of `pool`, which is needed if Knex gets its `connection` from a function.
 */
export function fromKnex(db: Knex, pool?: pg.Pool): Adapter<Knex.Transaction> {
  if (!isKnex(db) || db.client.driverName !== 'pg' || db.isTransaction) {
    throw invalidInput('serviceDatabase', `fromKnex needs the result of knex({ client: 'pg', connection }).`);
  }
  const { searchPath = [] } = db.client.config as Knex.Config;
  const path = [searchPath].flat().map(pg.escapeIdentifier).join();
  return {
    pool: checkPool(
      pool ?? poolLike(db),
      'fromKnex cannot read the connection settings. Give it a pg pool for the same database: fromKnex(db, pool).',
    ),
    async within(client, call) {
      // Knex sets it only on connections of its own.
      if (path) await client.query(`set local search_path to ${path}`);
      // Knex's first statement is its BEGIN. Ripen has begun already, and never tells Knex to commit.
      let query: unknown = (_begin: unknown, done: (error: null, result: object) => void) => done(null, {});
      const connection = Object.create(client, { query: { get: () => query } });
      const tx = await db.transaction({ connection });
      query = client.query.bind(client);
      return await call(tx);
    },
    clientOf(tx) {
      if (!isKnex(tx)) return undefined;
      if (!tx.isTransaction) throw notATransaction('Knex', 'db.transaction(async (tx) => …)');
      return {
        getTransactionStatus: () => 'T',
        async query(text, values) {
          const client: pg.ClientBase = await tx.client.acquireConnection();
          if ((tx as Knex.Transaction).isCompleted()) throw hasEnded();
          return client.query(text, values);
        },
      };
    },
  };
}

function isKnex(value: unknown): value is Knex {
  return typeof value === 'function' && 'client' in value && 'transaction' in value;
}

function poolLike({ client }: Knex): pg.Pool | undefined {
  const { connection, pool } = client.config as Knex.Config;
  if (!connection || typeof connection === 'function') return undefined;
  const settings: pg.PoolConfig = client.connectionSettings;
  const onConnect = pool?.afterCreate && (promisify(pool.afterCreate) as pg.PoolConfig['onConnect']);
  // Knex hides the password from enumeration.
  return idlePool({ ...settings, password: settings.password, onConnect });
}
