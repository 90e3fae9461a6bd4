/**
 * The boundary between a transaction and the handlers that take turns in it. The consumer and the test kit both lend
 * their connection through it, under this contract:
 *
 * 1. Only Ripen ends the transaction. A handler's own BEGIN, COMMIT and ROLLBACK become a savepoint, and any other
 *    ending fails the call. Postgres enforces it: the transaction holds a cursor, the guard, that raises an error if it
 *    is still open at a commit. A rollback drops the guard, so after any doubtful statement the guard is looked for
 *    before another is sent, which would otherwise commit by itself.
 * 2. `tx` works only during the call. A call ends when the handler has settled and its queries have been answered.
 * 3. A call leaves nothing for the next reminder: no savepoint, setting, role, cursor, temporary table or session lock.
 *    The connection goes back as it was found, which is the job of `Session`.
 *
 * It imports no driver, because the test kit must load none.
 */
import { setImmediate } from 'node:timers/promises';
import type { ClientBase, QueryConfig, Submittable } from 'pg';
import { invalidInput, RipenError } from '../../core/errors.js';
import { ask } from '../pg/ask.js';
import type { Pipeline } from '../pg/pipeline.js';
import { sqlState } from '../pg/sql.js';
import { cancelQuery } from './cancel-query.js';
import { type Action, readStatements, type Statement } from './handler-sql.js';
import { lentClient, plainConfig, type Query } from './lent-client.js';
import { isPlain, Overlap } from './overlap.js';
import type { Session } from './session.js';

// Postgres runs a held cursor's query at commit, and this one fails for asking after a setting that does not exist.
const OPEN_GUARD = `declare ripen_guard cursor with hold for
  select pg_catalog.current_setting('only Ripen may commit this transaction')`;
const FIND_GUARD = 'move 0 in ripen_guard';
const CLOSE_GUARD = 'close ripen_guard';

const IN_FAILED_TRANSACTION = '25P02';
const NO_SUCH_CURSOR = '34000';

export type Connection =
  /** Ripen's own. After a reset of the session, the SQL of `settings` sets the transaction up again. */
  | { is: 'pooled'; settings: string; session: Session; openPipeline(): Pipeline }
  /** A test's, whose settings and temporary tables are the test's own and are left alone. */
  | { is: 'supplied' }
  /** A test's stand-in for Postgres, which is sent nothing but what the handler asks for. */
  | { is: 'mock' };

export interface Borrower {
  /** Calls that follow one another under one key, such as a reminder's guard and its handler, share their settings. */
  key: object;
  /** Told when `tx` is used after the call has ended. */
  onLateUse(error: Error): void;
}

/** One call's use of the connection. */
interface Loan {
  borrower: Borrower;
  isOpen: boolean;
  /** How many nested transactions are open. */
  depth: number;
  /** The first thing that it did against the contract. */
  breach: Error | undefined;
  lastError: unknown;
  queries: number;
  stopForwarding: (() => void) | undefined;
}

export class Boundary {
  /** Some call has run a statement, such as SET CONSTRAINTS, that may bear on later calls whatever is reset. */
  isAltered = false;
  /** Each call so far has made just one plain statement, so such calls could overlap. */
  wereSingle = true;
  #loan: Loan | undefined;
  #overlap: Overlap | undefined;
  #isRevoked = false;
  #queue: Promise<unknown> = Promise.resolve();
  #unanswered = 0;
  /** The last statement may have ended or failed the transaction. */
  #isInDoubt = false;
  readonly #left = { savepoint: false, settings: false, prepared: false };
  readonly #lent = new WeakSet<object>();
  readonly #textsByName = new Map<string, string>();

  constructor(
    private readonly client: ClientBase,
    private readonly connection: Connection,
  ) {}

  /** The backend's process id. A pooler makes one up. */
  get pid(): number {
    return (this.client as ClientBase & { processID: number }).processID;
  }

  /** The statements to run just after BEGIN. */
  get opening(): string[] {
    return this.connection.is === 'mock' ? [] : [OPEN_GUARD];
  }

  /** The statements to run just before COMMIT. They fail if the transaction is not the one that was opened. */
  get closing(): string[] {
    if (this.connection.is === 'mock') return [];
    const release = this.#left.savepoint ? ['release savepoint ripen_call'] : [];
    if (this.connection.is === 'supplied') return [...release, CLOSE_GUARD];
    // Deferred triggers run first, while the guard is open and the handler's settings stand.
    return [...release, 'set constraints all immediate', CLOSE_GUARD, ...this.#reset];
  }

  /** The statements to run just after ROLLBACK, for what a rollback does not undo. */
  get afterRollback(): string[] {
    if (this.connection.is !== 'pooled') return [];
    return this.connection.session.afterRollback(this.#left.prepared);
  }

  /** Runs `call` with a `tx` of its own. If it rejects, the transaction must be rolled back. */
  async lend<T>(borrower: Borrower, call: (tx: ClientBase) => T): Promise<Awaited<T>> {
    if (borrower.key !== this.#loan?.borrower.key && this.#needsTidying) await this.tidy();
    if (this.#isRevoked) throw ended();
    const loan: Loan = {
      borrower,
      isOpen: true,
      depth: 0,
      breach: undefined,
      lastError: undefined,
      queries: 0,
      stopForwarding: undefined,
    };
    this.#loan = loan;
    try {
      const result = await call(this.#txFor(loan));
      // Queries that the handler did not await are part of its effect, and so are those that follow straight on them.
      do await this.#queue.then(() => setImmediate());
      while (this.#unanswered > 0);
      loan.isOpen = false;
      if (this.#isInDoubt && !(await this.#enqueue(() => this.#isWorking(loan)))) throw swallowed(loan.lastError);
      if (loan.breach) throw loan.breach;
      this.wereSingle &&= loan.queries === 1;
      return result;
    } catch (error) {
      loan.isOpen = false;
      await this.#queue;
      // After pg's own `query_timeout`, Postgres is still at work on the query.
      if (this.#isInDoubt && !sqlState(loan.lastError))
        await this.#enqueue(() => this.#isWorking(loan)).catch(() => {});
      throw loan.breach ?? error;
    } finally {
      loan.stopForwarding?.();
    }
  }

  /** Lends to many calls at once, through what `calls` is given. See `Overlap`. It leaves nothing to be tidied. */
  async overlap(calls: (together: Pick<Boundary, 'lend'>) => Promise<void>): Promise<void> {
    if (this.#needsTidying) await this.tidy();
    if (this.#isRevoked) throw ended();
    if (this.connection.is !== 'pooled') throw new Error("calls overlap only on Ripen's own connections.");
    this.#overlap = new Overlap(this.client, this.connection.openPipeline());
    await this.#overlap.run((lend) => calls({ lend: (borrower, call) => lend(call, () => lateUse(borrower)) }));
  }

  hasLent(tx: unknown): tx is ClientBase {
    return this.#lent.has(tx as object);
  }

  /** Undoes what calls have left on the connection. Ripen's own statements need it first, if they follow a call. */
  async tidy(): Promise<void> {
    const { connection } = this;
    const statements = this.#left.savepoint ? ['release savepoint ripen_call'] : [];
    if (connection.is === 'pooled' && this.#left.settings) {
      statements.push(CLOSE_GUARD, ...this.#reset, OPEN_GUARD);
    }
    if (statements.length > 0) await this.#enqueue(async () => this.client.query(statements.join('; ')));
    Object.assign(this.#left, { savepoint: false, settings: false, prepared: false });
  }

  /**
   * Ends all lending, before a rollback. A query that is still running is cancelled in Postgres, and the answer is
   * then false: the connection must be closed, since a cancel could strike whatever ran on it next.
   */
  async revoke(): Promise<boolean> {
    this.#isRevoked = true;
    if (this.#loan) this.#loan.isOpen = false;
    this.#loan?.stopForwarding?.();
    this.#overlap?.close();
    if (this.#unanswered === 0 && !this.#overlap?.unanswered) return true;
    if (this.connection.is !== 'mock') await cancelQuery(this.client);
    return false;
  }

  get #needsTidying(): boolean {
    return this.#left.savepoint || this.#left.settings;
  }

  get #reset(): string[] {
    const { connection } = this;
    return connection.is === 'pooled' ? [...connection.session.reset(this.#left.prepared), connection.settings] : [];
  }

  #txFor(loan: Loan): ClientBase {
    const { client } = this;
    const whileOpen = (step: () => Promise<unknown>) =>
      loan.isOpen ? this.#enqueue(step) : Promise.reject(lateUse(loan.borrower));
    const tx = lentClient(client, {
      query: (query) => whileOpen(() => this.#query(loan, query)),
      submit: (submittable) => {
        this.wereSingle = false;
        const { handleError } = submittable as { handleError?(error: unknown, connection: unknown): void };
        whileOpen(() => this.#submit(loan, submittable)).catch((error) => {
          loan.breach ??= error;
          // One that was never submitted may throw on hearing of it. The call fails either way.
          return Promise.resolve()
            .then(() => handleError?.call(submittable, error, undefined))
            .catch(() => {});
        });
      },
      refuse: (what) => refuse(loan, what),
      isOpen: () => loan.isOpen,
      forwardNotices: (events) => {
        if (!loan.isOpen) return;
        this.wereSingle = false;
        const forward = (notice: unknown) => events.emit('notice', notice);
        client.on('notice', forward);
        loan.stopForwarding = () => client.off('notice', forward);
      },
    });
    this.#lent.add(tx);
    return tx;
  }

  /** One statement at a time, so that each is judged by what the one before it did. */
  #enqueue<T>(step: () => Promise<T>): Promise<T> {
    const answer = (this.#unanswered++ === 0 ? step() : this.#queue.then(step)).finally(() => this.#unanswered--);
    this.#queue = answer.catch(() => {});
    return answer;
  }

  async #query(loan: Loan, query: Query): Promise<unknown> {
    loan.queries++;
    this.wereSingle &&= isPlain(query);
    const config = this.#unnamed(query.config);
    const text = typeof config === 'string' ? config : config.text;
    const statements = readStatements(typeof text === 'string' ? text : '');
    const results: unknown[] = [];
    try {
      for (const statement of statements) {
        if (this.#isInDoubt) await this.#isWorking(loan);
        checkOpen(loan);
        // The extended protocol is what makes Postgres refuse a second statement.
        const single = () => ({ ...plainConfig(config), text: statement.text, queryMode: 'extended' });
        const isAsGiven = !statement.isCut || (this.connection.is === 'mock' && statements.length === 1);
        results.push(await this.#run(loan, statement, { config: isAsGiven ? config : single(), values: query.values }));
      }
    } catch (error) {
      if (sqlState(error) !== IN_FAILED_TRANSACTION) loan.lastError = error;
      this.#isInDoubt = true;
      throw error;
    }
    return results.length === 1 ? results[0] : results;
  }

  async #run(loan: Loan, { action, modes, text }: Statement, { config, values }: Query): Promise<unknown> {
    const ends = action === 'commit' || action === 'rollback';
    if (action === 'end' || (ends && loan.depth === 0)) throw refuse(loan, 'tried to end the transaction');
    if (action !== 'data') await this.#prepareFor(action, text, values ?? (config as QueryConfig).values);
    if (action !== 'begin' && !ends) {
      if (this.connection.is === 'pooled') return ask(this.client, config, values);
      return values === undefined ? this.client.query(config) : this.client.query(config, values);
    }
    const savepoint = `savepoint ripen_nested_${action === 'begin' ? loan.depth + 1 : loan.depth}`;
    const script = {
      begin: modes ? `${savepoint}; set transaction ${modes}` : savepoint,
      commit: `release ${savepoint}`,
      rollback: `rollback to ${savepoint}; release ${savepoint}`,
    };
    // A begin whose modes are refused has still begun, and the rollback that follows it must find it.
    if (action === 'begin') loan.depth++;
    await this.client.query(script[action]);
    if (ends) loan.depth--;
    return { command: action.toUpperCase(), rowCount: null, oid: null, rows: [], fields: [] };
  }

  async #submit(loan: Loan, submittable: Submittable): Promise<void> {
    const { text, cursor } = submittable as { text?: unknown; cursor?: { text?: unknown } };
    const sql = String(text ?? cursor?.text ?? '');
    const statements = readStatements(sql);
    if (statements.length > 1 || statements.some(({ action }) => /^(begin|commit|rollback|end)$/.test(action))) {
      throw refuse(loan, 'tried to control the transaction through a cursor or a stream');
    }
    if (this.#isInDoubt) await this.#isWorking(loan);
    checkOpen(loan);
    await this.#prepareFor(statements[0]?.action === 'prepare' ? 'prepare' : 'other', sql);
    // Under a name, its statement would stay prepared.
    if (text && 'name' in submittable) submittable.name = undefined;
    this.client.query(submittable);
    // The client answers this only once the submittable has let go of the connection.
    await this.#isWorking(loan);
  }

  /** Notes what a statement may leave behind. Releasing the call's savepoint later drops all that the handler made. */
  async #prepareFor(action: Action, text: string, values?: readonly unknown[]): Promise<void> {
    const session = this.connection.is === 'pooled' ? this.connection.session : undefined;
    const question = session?.expect(text, values);
    if (question) session?.note((await this.client.query(question)).rows[0]);
    const isUnknown = action === 'other' || action === 'prepare';
    if (isUnknown || action === 'setting') this.#left.settings = true;
    if (action === 'prepare') this.#left.prepared = true;
    if (action === 'setting' || this.connection.is === 'mock') return;
    if (!this.#left.savepoint) await this.client.query('savepoint ripen_call');
    this.#left.savepoint = true;
    this.isAltered ||= isUnknown;
    this.#isInDoubt ||= isUnknown;
  }

  /** False if a statement has failed, so that only a rollback can follow. Rejects if the transaction has ended. */
  async #isWorking(loan: Loan): Promise<boolean> {
    if (loan.breach) throw loan.breach;
    try {
      if (this.connection.is !== 'mock') await this.client.query(FIND_GUARD);
    } catch (error) {
      if (sqlState(error) === IN_FAILED_TRANSACTION) return false;
      if (sqlState(error) !== NO_SUCH_CURSOR) throw error;
      throw refuse(loan, `ended the transaction, or closed Ripen's cursor in it`);
    }
    this.#isInDoubt = false;
    return true;
  }

  #unnamed(config: string | QueryConfig): string | QueryConfig {
    if (typeof config === 'string' || !config.name) return config;
    const text = config.text ?? this.#textsByName.get(config.name);
    this.#textsByName.set(config.name, text);
    return { ...plainConfig(config), text };
  }
}

function checkOpen(loan: Loan): void {
  if (loan.breach) throw loan.breach;
  if (!loan.isOpen) throw ended();
}

function refuse(loan: Loan, what: string): Error {
  const way = 'Return to commit, throw to roll back, or run BEGIN first for a nested transaction.';
  const message = `the handler ${what}, and tx belongs to Ripen. ${way}`;
  loan.breach ??= new RipenError('invalid-input', message, { field: 'tx', cause: loan.lastError });
  return loan.breach;
}

function lateUse(borrower: Borrower): Error {
  const error = ended();
  borrower.onLateUse(error);
  return error;
}

function ended(): Error {
  return invalidInput(
    'tx',
    'tx was used after its handler had returned or failed. Await all work on tx in the handler.',
  );
}

function swallowed(cause: unknown): Error {
  const message = 'a statement failed and the handler went on. To recover from an error, use a nested transaction.';
  return new RipenError('invalid-input', message, { field: 'tx', cause });
}
