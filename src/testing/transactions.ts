/** Transactions on the test's own database, and the commands that wait for them to commit. */
import type { ClientBase, Pool } from 'pg';
import { TimedOut } from '../consumers/calls.js';
import { messageOf, RipenError } from '../core/errors.js';
import type { Command } from '../core/model.js';
import type { Sink } from '../producers/producer.js';
import { checkTransaction } from '../store/caller-transaction.js';
import { askTransactionId, askTransactionStatus, inTransaction } from '../store/supplied-database.js';
import type { Timeline } from './timeline.js';

/** A pg pool or client, or anything else with `query`. */
export interface TestDatabase {
  query(text: string, values?: unknown[]): unknown;
}

type Numbered = { command: Command; sequence: number };

const NO_DATABASE =
  'a handler used tx, but the test kit has no database. Give it a pg pool or client: createTestRipen({ database }).';

export class Transactions {
  /** A fault of the test itself, which must not pass for a failed attempt. */
  fault: RipenError | undefined;
  #sequence = 0;
  #handling: { tx: unknown; commands: Numbered[] } | undefined;
  /** Commands in callers' own transactions, by transaction id. */
  readonly #undecided = new Map<string, { tx: TestDatabase; commands: Numbered[] }>();

  constructor(
    private readonly timeline: Timeline,
    private readonly database: TestDatabase | undefined,
  ) {}

  sinkFor(tx: unknown): Sink {
    return async (sent) => {
      const commands = sent.map((command) => ({ command, sequence: this.#sequence++ }));
      if (tx === undefined) return this.#apply(commands);
      if (tx === this.#handling?.tx) return void this.#handling.commands.push(...commands);
      const client = await checkTransaction(tx);
      const id = await askTransactionId(client);
      // A mock has no transactions to wait for.
      if (id === undefined) return this.#apply(commands);
      this.#undecided.set(id, { tx: client, commands: [...(this.#undecided.get(id)?.commands ?? []), ...commands] });
    };
  }

  /** Applies the commands of callers' transactions that have committed, and drops those that have rolled back. */
  async catchUp(): Promise<void> {
    for (const [id, { tx }] of this.#undecided) {
      const status = await askTransactionStatus(this.database ?? tx, id).catch((cause) => {
        const way = 'Keep its client open, or give createTestRipen a database.';
        const message = `cannot learn whether a transaction committed (${messageOf(cause)}). ${way}`;
        throw new RipenError('database-unavailable', message, { cause });
      });
      if (status === 'in progress') continue;
      if (status === 'committed') this.#apply(this.#undecided.get(id)?.commands ?? []);
      this.#undecided.delete(id);
    }
  }

  /** Runs handlers in a transaction. Commands sent with its `tx` take effect if it commits. */
  async run<T>(handle: (tx: ClientBase) => Promise<T>): Promise<T> {
    const { database } = this;
    const pooled = database && 'totalCount' in database ? await this.#connect(database as Pool) : undefined;
    const tx = (pooled ?? database ?? { query: () => this.#refuse(NO_DATABASE) }) as ClientBase;
    const commands: Numbered[] = [];
    let stillRunning = false;
    const call = () =>
      handle(tx).catch((error: Error) => {
        stillRunning = error.cause instanceof TimedOut;
        throw error;
      });
    this.#handling = { tx, commands };
    try {
      const result = await (database ? inTransaction(tx, call) : call());
      this.#apply(commands);
      return result;
    } finally {
      this.#handling = undefined;
      pooled?.release(stillRunning);
    }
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
