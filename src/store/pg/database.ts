/**
 * The connection pool. It uses no session state, named statements or LISTEN, so PgBouncer's transaction mode works.
 * A statement that outlasts its time limit may still commit, so every caller must be safe to repeat.
 */
import pg from 'pg';
import { RipenError } from '../../core/errors.js';
import type { Logger } from '../../core/ports.js';
import { Boundary } from '../user-transactions/boundary.js';
import { describeServer, explain, explainService } from './errors.js';
import { connectionLike, describePool, readSession } from './given-pool.js';
import { inNamespace, type Sql, sqlState, type Transaction } from './sql.js';
import { driverUrl } from './tls.js';
import { OWN_TYPES } from './type-parsers.js';

const CONNECT_TIMEOUT_MS = 5000;
const STATEMENT_TIMEOUT_MS = 15_000;
const ROLLBACK_TIMEOUT_MS = 2000;
// For Ripen's own statements, and for each handler's first transaction.
const RESERVED_CONNECTIONS = 6;

const UNGUARDED = { opening: [], closing: [], afterRollback: [] };

type Shared<T> = (tx: Transaction, boundary: Boundary) => Promise<T>;

export interface TransactionOptions {
  /** The limit on each statement, and on idling between them: a frozen process must not keep its locks. */
  timeoutMs?: number;
  /** Called when the work has failed and the connection turns out to be gone. */
  onLost?: () => void;
  /** Queries with no values that the work will make. They are sent with BEGIN, which saves their round trips. */
  firstQueries?: readonly string[] | undefined;
}

export class Database implements Sql {
  readonly #pool: pg.Pool;
  readonly #server: string;
  readonly #explain: typeof explain;
  /** With an application's pool: what its listeners have set on each connection, as SQL. */
  readonly #sessions: WeakMap<pg.ClientBase, string> | undefined;
  readonly namespace: string;
  /** What is left for handlers that run further transactions side by side. They keep the count. */
  readonly spare: { connections: number; readonly inAll: number };

  /** `url` may be an application's pool, whose settings are then copied. */
  constructor(options: { url: string | pg.Pool; namespace: string; poolSize: number; log: Logger; isService?: true }) {
    const { url } = options;
    this.namespace = options.namespace;
    const spare = options.poolSize - RESERVED_CONNECTIONS;
    this.spare = { connections: spare, inAll: spare };
    const server = typeof url === 'string' ? describeServer(url) : describePool(url);
    this.#server = options.isService ? `the service's ${server}` : server;
    this.#explain = options.isService ? explainService : explain;
    this.#pool = new pg.Pool({
      ...(typeof url === 'string' ? { connectionString: driverUrl(url) } : connectionLike(url)),
      max: options.poolSize,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      fallback_application_name: 'ripen',
    });
    // An unheard error on the pool, or on a client that is checked out, would end the process.
    this.#pool.on('error', (error) => options.log.debug({}, `${this.#server} dropped a connection: ${error.message}`));
    this.#pool.on('connect', (client) => {
      client.on('error', () => {});
      // `pg.defaults.binary` would otherwise decide in what form Ripen's own results arrive.
      Object.assign(client, { binary: false });
    });
    if (typeof url === 'string') return;
    this.#sessions = new WeakMap();
    this.#pool.on('connect', (client) => url.emit('connect', client));
  }

  async rows<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return (await this.#alone(text, values)).rows;
  }

  async run(text: string, values?: readonly unknown[]): Promise<number> {
    return (await this.#alone(text, values)).rowCount ?? 0;
  }

  /** Resolves only if the commit was confirmed. After a rejection it may have happened all the same. */
  transaction<T>(work: (tx: Transaction) => Promise<T>, options: TransactionOptions = {}): Promise<T> {
    return this.#transact(work, options, false);
  }

  /** A transaction in which handlers take turns. They reach it only through `boundary`. */
  sharedTransaction<T>(work: Shared<T>, options: TransactionOptions = {}): Promise<T> {
    return this.#transact(work, options, true);
  }

  async close(): Promise<void> {
    if (!this.#pool.ending) await this.#pool.end();
  }

  async #transact<T>(work: Shared<T>, options: TransactionOptions, isShared: boolean): Promise<T> {
    const timeoutMs = Math.ceil(options.timeoutMs ?? STATEMENT_TIMEOUT_MS);
    const settings = `set local statement_timeout = ${timeoutMs};
      set local idle_in_transaction_session_timeout = ${timeoutMs}; set local jit = off`;
    const client = await this.#connect();
    const boundary = new Boundary(client, { is: 'pooled', settings, session: this.#sessions?.get(client) });
    const guard = isShared ? boundary : UNGUARDED;
    const query = (text: string, values?: readonly unknown[]) => this.#query(client, text, values, timeoutMs + 1000);
    const { firstQueries = [] } = options;
    const answered = new Map<string, pg.QueryResult>();
    const tx: Transaction = {
      async rows(text, values) {
        const early = answered.get(text);
        answered.delete(text);
        return (early ?? (await query(text, values))).rows;
      },
      run: async (text, values) => (await query(text, values)).rowCount ?? 0,
    };
    let isReusable = true;
    try {
      const opening = ['begin isolation level read committed', settings, ...guard.opening, ...firstQueries];
      const opened = [await query(opening.join('; '))].flat();
      for (const text of firstQueries.toReversed()) answered.set(text, opened.pop() as pg.QueryResult);
      const result = await work(tx, boundary);
      const answers = [await query([...guard.closing, 'commit'].join('; '))].flat();
      // Postgres answers the commit of a failed transaction with ROLLBACK, not with an error.
      if (answers.at(-1)?.command !== 'COMMIT') throw new Error('a statement failed, so Postgres rolled back.');
      return result;
    } catch (error) {
      isReusable = await boundary.revoke();
      if (isReusable && !(await this.#rollBack(client, guard.afterRollback))) {
        isReusable = false;
        options.onLost?.();
      }
      throw error;
    } finally {
      client.release(!isReusable);
    }
  }

  async #alone(text: string, values: readonly unknown[] | undefined): Promise<pg.QueryResult> {
    const client = await this.#connect();
    try {
      const result = await this.#query(client, text, values, STATEMENT_TIMEOUT_MS);
      client.release();
      return result;
    } catch (error) {
      client.release(sqlState(error) === undefined);
      throw error;
    }
  }

  async #connect(): Promise<pg.PoolClient> {
    if (this.#pool.ending) throw new RipenError('closed', 'this Ripen client is closed.');
    let client: pg.PoolClient | undefined;
    try {
      client = await this.#pool.connect();
      if (this.#sessions?.has(client) === false) this.#sessions.set(client, await readSession(client));
      return client;
    } catch (error) {
      client?.release(true);
      throw this.#explain(error, this.#server, this.namespace);
    }
  }

  async #query(client: pg.ClientBase, text: string, values: readonly unknown[] | undefined, timeoutMs: number) {
    const query = { text: inNamespace(text, this.namespace), values, types: OWN_TYPES, query_timeout: timeoutMs };
    try {
      return await client.query(query as pg.QueryConfig);
    } catch (error) {
      throw this.#explain(error, this.#server, this.namespace);
    }
  }

  #rollBack(client: pg.ClientBase, then: readonly string[]): Promise<boolean> {
    return this.#query(client, ['rollback', ...then].join('; '), undefined, ROLLBACK_TIMEOUT_MS).then(
      () => true,
      () => false,
    );
  }
}
