/** `ripen/sequelize`: Sequelize's transactions as `tx`, over its postgres dialect. */
import pg from 'pg';
import type { Options, Sequelize, Transaction } from 'sequelize';
import { invalidInput } from '../core/errors.js';
import { sqlState } from '../store/pg/sql.js';
import type { Adapter } from '../store/user-transactions/adapter.js';
import type { CallerTransaction } from '../store/user-transactions/caller-transaction.js';
import { idlePool } from './idle-pool.js';
import { checkPool, hasEnded, notATransaction } from './refusals.js';

/** What Sequelize holds, and leaves out of its types. */
interface Internals {
  options: Options & { keepDefaultTimezone?: boolean };
  config: Settings & { replication?: false | { write: Settings } };
  connectionManager: pg.CustomTypesConfig & { nameOidMap: object };
  runHooks(name: string, ...values: unknown[]): Promise<void>;
  constructor: {
    Transaction: new (db: Sequelize, options: object) => Transaction;
    _cls?: { set(name: string, value: unknown): void };
    _clsRun<T>(work: () => T): T;
  };
}

interface Settings extends Pick<Options, 'host' | 'database' | 'username' | 'password' | 'dialectOptions'> {
  port?: number | string;
}

interface OpenTransaction {
  connection?: CallerTransaction;
  parent?: OpenTransaction;
  finished?: string;
}

type Callback = (error: unknown, result?: unknown) => void;

/**
 * A handler's `tx` is what `{ transaction }` takes, and the current one under `Sequelize.useCLS`. Ripen connects with the
 * settings of `db`, or with those of `pool`, which is needed if a `beforeConnect` hook changes them.
 */
export function fromSequelize(db: Sequelize, pool?: pg.Pool): Adapter<Transaction> {
  if (!isSequelize(db) || db.getDialect() !== 'postgres') {
    throw invalidInput('serviceDatabase', `fromSequelize needs a Sequelize instance with the dialect 'postgres'.`);
  }
  const { options, connectionManager, constructor: statics } = db as unknown as Internals;
  const types = { getTypeParser: connectionManager.getTypeParser.bind(connectionManager) };
  return {
    pool: checkPool(
      pool ?? poolLike(db),
      'fromSequelize cannot know what beforeConnect sets. Give it a pg pool for the same database: fromSequelize(db, pool).',
    ),
    async within(client, call) {
      // Sequelize learns how to parse the database's types on its first connection, and sets its zone on each.
      if (Object.keys(connectionManager.nameOidMap).length === 0) await db.authenticate({ logging: false });
      if (!options.keepDefaultTimezone) await client.query(setTimeZone(options.timezone ?? '+00:00'));
      const query = (text: string, ...rest: unknown[]) => {
        const callback = rest.find((each) => typeof each === 'function') as Callback;
        return client.query({ text, values: rest.find(Array.isArray), types }, callback);
      };
      // Ripen has begun the transaction and will end it, and the connection is not Sequelize's to release.
      const own = { connection: { query }, cleanup() {}, forceCleanup() {}, afterCommit: refuseAfterCommit };
      const tx = Object.assign(new statics.Transaction(db, {}), own);
      try {
        return await statics._clsRun(() => {
          statics._cls?.set('transaction', tx);
          return Promise.resolve(call(tx));
        });
      } catch (error) {
        // Sequelize's wrapper hides the SQLSTATE, and often the reason.
        const { parent } = (error ?? {}) as { parent?: unknown };
        throw sqlState(parent) ? parent : error;
      } finally {
        (tx as { finished?: string }).finished ??= 'commit';
      }
    },
    clientOf(tx) {
      if (isSequelize(tx)) throw notATransaction('Sequelize', 'sequelize.transaction(async (tx) => …)');
      if (typeof (tx as Partial<Transaction> | undefined)?.afterCommit !== 'function') return undefined;
      const open = tx as OpenTransaction;
      return {
        getTransactionStatus: () => 'T',
        // Not through Sequelize, whose logging and hooks would be shown the payload.
        async query(text, values) {
          if (!open.connection || isFinished(open)) throw hasEnded();
          return open.connection.query(text, values);
        },
      };
    },
  };
}

function isSequelize(value: unknown): value is Sequelize {
  return typeof (value as Partial<Sequelize> | undefined)?.getDialect === 'function';
}

function isFinished({ finished, parent }: OpenTransaction): boolean {
  return finished !== undefined || (parent !== undefined && isFinished(parent));
}

/** Postgres would read the text of an offset with its sign reversed. */
function setTimeZone(zone: string): string {
  const literal = pg.escapeLiteral(zone);
  return `set local time zone ${/^[+-]?\d/.test(zone) ? `interval ${literal} hour to minute` : literal}`;
}

function refuseAfterCommit(): never {
  const way = 'Schedule a reminder with { tx } for the work, which then also survives a crash.';
  throw invalidInput('tx', `tx.afterCommit would never be called in a handler, since Ripen commits. ${way}`);
}

function poolLike(db: Sequelize): pg.Pool | undefined {
  if (db.hasHook('beforeConnect')) return undefined;
  const internals = db as unknown as Internals;
  const { config } = internals;
  const settings = { ...config, ...(config.replication ? config.replication.write : {}) };
  const { host, port, database, username: user, password, dialectOptions } = settings;
  const onConnect = (client: pg.ClientBase) => internals.runHooks('afterConnect', client, settings);
  return idlePool({ ...dialectOptions, host, port: Number(port), database, user, password, onConnect });
}
