/** `ripen/typeorm`: the entity manager of a TypeORM transaction as `tx`, over its postgres driver. */
import type { ClientBase } from 'pg';
import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import type { Adapter } from '../store/user-transactions/adapter.js';
import { checkPool, hasEnded, notATransaction } from './refusals.js';

/** `db` must have been initialized. A handler's `tx` has its entities, subscribers and logger. */
export function fromTypeORM(db: DataSource): Adapter<EntityManager> {
  const pool = checkPool(
    (db?.driver as { master?: unknown } | undefined)?.master,
    `fromTypeORM needs a DataSource of type 'postgres', after await dataSource.initialize().`,
  );
  return {
    pool,
    async within(client, call) {
      const runner = db.createQueryRunner();
      // Ripen has begun the transaction, and will end it. One that the handler starts is a savepoint.
      Object.assign(runner, { databaseConnection: client, isTransactionActive: true, transactionDepth: 1 });
      try {
        return await call(runner.manager);
      } catch (error) {
        // TypeORM's wrapper holds the query's values.
        throw (error as { driverError?: unknown } | undefined)?.driverError ?? error;
      } finally {
        await runner.release();
      }
    },
    clientOf(tx) {
      if (!isOfTypeORM(tx)) return undefined;
      const runner = 'isTransactionActive' in tx ? tx : (tx as EntityManager).queryRunner;
      if (!runner) throw notATransaction('TypeORM', 'dataSource.transaction(async (tx) => …)');
      return {
        getTransactionStatus: () => 'T',
        // Not through the runner, whose logger and subscribers would be shown the payload.
        async query(text, values) {
          const isOpen = () => runner.isTransactionActive && !runner.isReleased;
          const client: ClientBase | false = isOpen() && (await runner.connect());
          if (!client || !isOpen()) throw hasEnded();
          return client.query(text, values);
        },
      };
    },
  };
}

/** By shape, because an application may have two copies of TypeORM. */
function isOfTypeORM(value: unknown): value is DataSource | EntityManager | QueryRunner {
  return (
    typeof value === 'object' && value !== null && ('createQueryBuilder' in value || 'isTransactionActive' in value)
  );
}
