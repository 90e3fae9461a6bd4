/** Transactions on the test's own database, and the commands that wait for them to commit. */
import type { ClientBase, Pool } from 'pg';
import { messageOf, RipenError } from '../core/errors.js';
import type { Command } from '../core/model.js';
import type { Sink } from '../producers/producer.js';
import type { Adapter } from '../store/user-transactions/adapter.js';
import { Boundary } from '../store/user-transactions/boundary.js';
import { checkTransaction } from '../store/user-transactions/caller-transaction.js';
import {
  askInnermostId,
  askTransactionId,
  askTransactionStatus,
  inTransaction,
  isPostgres,
} from '../store/user-transactions/supplied-database.js';
import type { Timeline } from './timeline.js';

/** A pg pool or client, or anything else with `query`. */
export interface TestDatabase {
  query(text: string, values?: unknown[]): unknown;
}

type Numbered = { command: Command; sequence: number };

/** The commands of one call. On Postgres they count unless the transaction or savepoint of `innermostId` rolls back. */
type Call = { commands: Numbered[]; innermostId: string | undefined };

/** The transaction in which handlers are running, and what they have sent on it. */
interface Handling {
  boundary: Boundary;
  isReal: boolean;
  /** With an adapter: an ORM's transaction hides its client, so it is known by Postgres's id for it. */
  id?: string | undefined;
  sent: Call[];
}

const NO_DATABASE =
  'a handler used tx, but the test kit has no database. Give it a pg pool or client: createTestRipen({ database }).';

export class Transactions {
  /** A fault of the test itself, which must not pass for a failed attempt. */
  fault: RipenError | undefined;
  #sequence = 0;
  #handling: Handling | undefined;
  /** Commands in callers' own transactions, by transaction id. */
  readonly #undecided = new Map<string, { tx: TestDatabase; sent: Call[] }>();

  constructor(
    private readonly timeline: Timeline,
    private readonly database: TestDatabase | undefined,
    private readonly callTwice: boolean | undefined,
    readonly adapter: Adapter | undefined,
  ) {}

  /**
   * Whether reminders that are due together share a transaction, as they do in a real group. On Postgres each has its own,
   * because the kit must not reset the settings of the test's connection between them.
   */
  get areShared(): boolean {
    return !this.database || !('totalCount' in this.database || isPostgres(this.database));
  }

  sinkFor(tx: unknown): Sink {
    return async (sent) => {
      const commands = sent.map((command) => ({ command, sequence: this.#sequence++ }));
      if (tx === undefined) return this.#apply(commands);
      const handling = this.#handling;
      if (handling?.boundary.hasLent(tx) && tx.getTransactionStatus() === 'T')
        return this.#hold(handling, tx, commands);
      const client = await checkTransaction(this.adapter?.clientOf(tx) ?? tx);
      const id = await askTransactionId(client);
      if (id !== undefined && id === handling?.id) return this.#hold(handling, client, commands);
      // A mock has no transactions to wait for.
      if (id === undefined) return this.#apply(commands);
      const open = this.#undecided.get(id) ?? { tx: client, sent: [] };
      this.#undecided.set(id, open);
      open.sent.push({ commands, innermostId: await askInnermostId(client) });
    };
  }

  /** Applies the commands of callers' transactions that have committed, and drops those that have rolled back. */
  async catchUp(): Promise<void> {
    for (const [id, { tx, sent }] of this.#undecided) {
      const status = await askTransactionStatus(this.database ?? tx, id).catch((cause) => {
        const way = 'Keep its client open, or give createTestRipen a database.';
        const message = `cannot learn whether a transaction committed (${messageOf(cause)}). ${way}`;
        throw new RipenError('database-unavailable', message, { cause });
      });
      if (status === 'in progress') continue;
      const kept = status === 'committed' ? await notRolledBack(this.database ?? tx, sent) : [];
      if (this.#undecided.delete(id)) this.#apply(kept);
    }
  }

  /** Runs handlers in a transaction, and maybe first in one that rolls back. Commands count if theirs commits. */
  async run<T>(handle: (boundary: Boundary) => Promise<T>): Promise<T> {
    if (this.callTwice ?? !this.areShared) await this.#runOnce('rollback', handle);
    return this.#runOnce('commit', handle);
  }

  async #runOnce<T>(ending: 'commit' | 'rollback', handle: (boundary: Boundary) => Promise<T>): Promise<T> {
    const { database } = this;
    const pooled = database && 'totalCount' in database ? await this.#connect(database as Pool) : undefined;
    const client = (pooled ?? database ?? { query: () => this.#refuse(NO_DATABASE) }) as ClientBase;
    const isReal = isPostgres(client);
    const boundary = new Boundary(client, { is: isReal ? 'supplied' : 'mock' });
    const handling: Handling = { boundary, isReal, sent: [] };
    const call = async () => {
      if (this.adapter) handling.id = await askTransactionId(client);
      const result = await handle(boundary);
      return { result, sent: await notRolledBack(client, handling.sent) };
    };
    this.#handling = handling;
    try {
      const { result, sent } = await (database ? inTransaction(client, boundary, ending, call) : call());
      if (ending === 'commit') this.#apply(sent);
      return result;
    } finally {
      this.#handling = undefined;
      // A real group resets its connection. The test's pool knows best how to set up a new one.
      const isReusable = (await boundary.revoke()) && !boundary.isAltered;
      pooled?.release(!isReusable);
    }
  }

  /** Keeps a handler's commands until its transaction ends. */
  async #hold(handling: Handling, tx: TestDatabase, commands: Numbered[]): Promise<void> {
    const call: Call = { commands, innermostId: undefined };
    handling.sent.push(call);
    if (handling.isReal) call.innermostId = await askInnermostId(tx);
  }

  #connect(pool: Pool) {
    return pool.connect().catch((error) => this.#refuse(`the test's database does not answer: ${messageOf(error)}`));
  }

  #refuse(message: string): never {
    this.fault = new RipenError('invalid-settings', message);
    throw this.fault;
  }

  #apply(commands: readonly Numbered[]): void {
    for (const { command, sequence } of commands) this.timeline.apply(command, sequence);
  }
}

async function notRolledBack(database: TestDatabase, calls: readonly Call[]): Promise<Numbered[]> {
  const kept: Numbered[][] = [];
  for (const { commands, innermostId } of calls) {
    if (!innermostId || (await askTransactionStatus(database, innermostId)) !== 'aborted') kept.push(commands);
  }
  return kept.flat();
}
