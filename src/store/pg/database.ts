/**
 * One namespace's use of Postgres. It uses no session state, named statements or LISTEN, so PgBouncer's transaction mode works.
 * A statement that outlasts its time limit may still commit, so every caller must be safe to repeat.
 */
import type pg from 'pg';
import { messageOf, RipenError } from '../../core/errors.js';
import type { Logger } from '../../core/ports.js';
import { statementMark } from '../installation/guard.js';
import { Boundary } from '../user-transactions/boundary.js';
import { cancelQuery } from '../user-transactions/cancel-query.js';
import { Session } from '../user-transactions/session.js';
import { ask } from './ask.js';
import { endsConnection, explain, explainService } from './errors.js';
import { Pipeline } from './pipeline.js';
import { type Lent, Pool } from './pool.js';
import { inNamespace, type Sql, sqlState, type Transaction } from './sql.js';
import { OWN_TYPES } from './type-parsers.js';

const STATEMENT_TIMEOUT_MS = 15_000;
const ROLLBACK_TIMEOUT_MS = 2000;
// For Ripen's own statements, and for each handler's first transaction.
const RESERVED_CONNECTIONS = 6;

const GIVEN_UP = 'Query read timeout';

const UNGUARDED = { opening: [], closing: [], afterRollback: [] };

type Shared<T> = (tx: Transaction, boundary: Boundary) => Promise<T>;

export interface DatabaseOptions {
  /** May be an application's pool, whose settings are then copied. */
  url: string | pg.Pool;
  namespace: string;
  poolSize: number;
  log: Logger;
  isService?: true;
  /** By URL. Namespaces that are given the same map share their connections to a database. */
  pools?: Map<unknown, Pool> | undefined;
}

export interface TransactionOptions {
  /** The limit on each statement, and on idling between them: a frozen process must not keep its locks. */
  timeoutMs?: number;
  /** Called when the work has failed and the connection turns out to be gone. */
  onLost?: () => void;
  /** Queries with no values that the work will make. They are sent with BEGIN, which saves their round trips. */
  firstQueries?: readonly string[] | undefined;
}

export class Database implements Sql {
  readonly #pool: Pool;
  readonly #server: string;
  readonly #explain: typeof explain;
  readonly #mark = statementMark();
  readonly namespace: string;
  /** What is left for handlers that run further transactions side by side. They keep the count. */
  readonly spare: { connections: number; readonly inAll: number };

  constructor({ url, namespace, poolSize, log, isService, pools }: DatabaseOptions) {
    const pool = pools?.get(url) ?? new Pool(url, poolSize, log);
    pools?.set(url, pool);
    this.namespace = namespace;
    const spare = pool.size - RESERVED_CONNECTIONS;
    this.spare = { connections: spare, inAll: spare };
    this.#server = isService ? `the service's ${pool.server}` : pool.server;
    this.#explain = isService ? explainService : explain;
    this.#pool = pool;
    pool.join(this);
  }

  /** Tells `listener` whenever a connection has been opened or closed, after which another server may be answering. */
  onReconnect(listener: () => void): void {
    this.#pool.onChange(listener);
  }

  rows<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#alone((sql) => sql.rows(text, values));
  }

  run(text: string, values?: readonly unknown[]): Promise<number> {
    return this.#alone((sql) => sql.run(text, values));
  }

  /** Resolves only if the commit was confirmed. After a rejection it may have happened all the same. */
  transaction<T>(work: (tx: Transaction) => Promise<T>, options: TransactionOptions = {}): Promise<T> {
    return this.#borrow((lent) => this.#transact(lent, work, options, false));
  }

  /** A transaction in which handlers take turns. They reach it only through `boundary`. */
  sharedTransaction<T>(work: Shared<T>, options: TransactionOptions = {}): Promise<T> {
    return this.#borrow((lent) => this.#transact(lent, work, options, true));
  }

  close(): Promise<void> {
    return this.#pool.leave(this);
  }

  async #transact<T>(lent: Lent, work: Shared<T>, options: TransactionOptions, isShared: boolean): Promise<T> {
    const { client, facts } = lent;
    const timeoutMs = Math.ceil(options.timeoutMs ?? STATEMENT_TIMEOUT_MS);
    const settings = `set local statement_timeout = ${timeoutMs}; set local idle_in_transaction_session_timeout = ${timeoutMs};
      set local jit = off${facts.commitsEarly ? '; set local synchronous_commit = on' : ''}`;
    const session = new Session(facts.setByFunctions ?? undefined);
    const boundary = new Boundary(client, {
      is: 'pooled',
      settings,
      session,
      openPipeline: () => new Pipeline(client),
    });
    const guard = isShared ? boundary : UNGUARDED;
    const query = (text: string, values?: readonly unknown[]) => this.#query(lent, text, values, timeoutMs + 1000);
    const { firstQueries = [] } = options;
    const answered = new Map<string, pg.QueryResult>();
    const sql = sqlOver(async (text, values) => {
      const early = answered.get(text);
      answered.delete(text);
      return early ?? query(text, values);
    });
    const tx: Transaction = { ...sql, isTransaction: true };
    // Until the session has been surveyed, nothing is known to be Ripen's to clear.
    let afterRollback = (): readonly string[] => [];
    try {
      const survey = isShared ? session.survey : undefined;
      const opening = [
        'begin isolation level read committed',
        survey ?? '',
        settings,
        ...guard.opening,
        ...firstQueries,
      ];
      const opened = [await query(opening.join('; '))].flat();
      if (survey) session.note(opened[1]?.rows[0]);
      afterRollback = () => guard.afterRollback;
      for (const text of firstQueries.toReversed()) answered.set(text, opened.pop() as pg.QueryResult);
      const result = await work(tx, boundary);
      const answers = [await query([...guard.closing, 'commit'].join('; '))].flat();
      // Postgres answers the commit of a failed transaction with ROLLBACK, not with an error.
      if (answers.at(-1)?.command !== 'COMMIT') throw new Error('a statement failed, so Postgres rolled back.');
      return result;
    } catch (error) {
      if (!(await boundary.revoke())) lent.isReusable = false;
      else if (!(await this.#rollBack(lent, afterRollback()))) options.onLost?.();
      throw error;
    }
  }

  /** A statement gets a transaction of its own only where the defaults would not do, since that takes two more round trips. */
  #alone<T>(work: (sql: Sql) => Promise<T>): Promise<T> {
    return this.#borrow((lent) => {
      if (lent.facts.commitsEarly || lent.facts.isolatesMore) return this.#transact(lent, work, {}, false);
      return work(sqlOver((text, values) => this.#query(lent, text, values, STATEMENT_TIMEOUT_MS)));
    });
  }

  async #borrow<T>(work: (lent: Lent) => Promise<T>): Promise<T> {
    if (!this.#pool.has(this)) throw new RipenError('closed', 'this Ripen client is closed.');
    const lent = await this.#pool.take(this).catch((error) => {
      throw this.#explain(error, this.#server, this.namespace);
    });
    try {
      return await work(lent);
    } finally {
      this.#pool.giveBack(this, lent);
    }
  }

  async #query(lent: Lent, text: string, values: readonly unknown[] | undefined, timeoutMs: number) {
    const marked = this.#mark + inNamespace(text, this.namespace);
    let timer: NodeJS.Timeout | undefined;
    try {
      return await new Promise<pg.QueryResult>((resolve, reject) => {
        timer = setTimeout(() => reject(new Error(GIVEN_UP)), timeoutMs);
        ask(lent.client, { text: marked, values, types: OWN_TYPES } as pg.QueryConfig).then(resolve, reject);
      });
    } catch (error) {
      if (!sqlState(error) || endsConnection(error)) lent.isReusable = false;
      // A backend that waits for a lock would not notice that its connection has closed.
      if (messageOf(error) === GIVEN_UP) await cancelQuery(lent.client);
      throw this.#explain(error, this.#server, this.namespace);
    } finally {
      clearTimeout(timer);
    }
  }

  async #rollBack(lent: Lent, then: readonly string[]): Promise<boolean> {
    try {
      await this.#query(lent, ['rollback', ...then].join('; '), undefined, ROLLBACK_TIMEOUT_MS);
      return true;
    } catch {
      lent.isReusable = false;
      return false;
    }
  }
}

function sqlOver(query: (text: string, values?: readonly unknown[]) => Promise<pg.QueryResult>): Sql {
  return {
    rows: async (text, values) => (await query(text, values)).rows,
    run: async (text, values) => (await query(text, values)).rowCount ?? 0,
  };
}
