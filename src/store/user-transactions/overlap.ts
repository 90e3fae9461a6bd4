/**
 * Lends a transaction to many calls at once, so that their statements travel together and share one round trip.
 *
 * Postgres still runs them one after another. So if each call makes one statement, the result is that of making the
 * calls in turn. With two it would not be: calls that each read a row and then write it would lose an update. Anything
 * but one plain statement therefore breaks the overlap, and so does any failure. The transaction must then roll back.
 */
import { setImmediate } from 'node:timers/promises';
import type { ClientBase } from 'pg';
import type { Pipeline } from '../pg/pipeline.js';
import { readStatements } from './handler-sql.js';
import { lentClient, plainConfig, type Query } from './lent-client.js';

/** `onLateUse` gives the error for a query that comes after the overlap has ended. */
export type Lend = <T>(call: (tx: ClientBase) => T, onLateUse: () => Error) => Promise<Awaited<T>>;

/** Whether the query is one statement that reads or writes rows, and is answered whole. */
export function isPlain({ config }: Query): boolean {
  const fields: { text: unknown; rows?: unknown; query_timeout?: unknown } =
    typeof config === 'string' ? { text: config } : config;
  const { text, rows, query_timeout } = fields;
  if (typeof text !== 'string' || rows || query_timeout || /;\s*\S/.test(text)) return false;
  return readStatements(text)[0]?.action === 'data';
}

export class Overlap {
  /** How many statements Postgres has yet to answer. If any are left at the end, the connection is of no further use. */
  unanswered = 0;
  readonly #answers: Promise<unknown>[] = [];
  #isOpen = true;
  #hasSecond = false;
  #broken: { cause: unknown } | undefined;

  constructor(
    private readonly client: ClientBase,
    private readonly pipeline: Pipeline,
  ) {}

  /** `calls` must not settle before they all have, or have been given up. Rejects if any broke the overlap. */
  async run(calls: (lend: Lend) => Promise<void>): Promise<void> {
    try {
      await calls(this.#lend).catch((error) => this.#break(error));
      // Queries that a handler did not await are part of its effect, and so are those that follow straight on them.
      for (let answered = 0; !this.#broken && answered < this.#answers.length; await setImmediate()) {
        answered = this.#answers.length;
        await Promise.all(this.#answers);
      }
    } finally {
      this.close();
    }
    if (this.#broken) throw this.#broken.cause;
    if (this.#hasSecond) throw new Error('a call that overlapped others made a second statement.');
  }

  close(): void {
    this.#isOpen = false;
    this.pipeline.close();
  }

  readonly #lend: Lend = async <T>(call: (tx: ClientBase) => T, onLateUse: () => Error): Promise<Awaited<T>> => {
    let hasQueried = false;
    const refuse = (what: string) => this.#break(new Error(`a call that overlapped others ${what}.`));
    const tx = lentClient(this.client, {
      query: (query) => {
        if (!this.#isOpen) return Promise.reject(this.#broken ? this.#broken.cause : onLateUse());
        if (!isPlain(query)) return Promise.reject(refuse('made a statement that is not plain'));
        // It is answered all the same, since a handler that awaits none of its queries would not hear of an error.
        this.#hasSecond ||= hasQueried;
        hasQueried = true;
        return this.#send(query);
      },
      submit() {
        throw refuse('opened a cursor');
      },
      refuse,
      isOpen: () => this.#isOpen,
      forwardNotices: () => refuse('listened for notices'),
    });
    return await call(tx);
  };

  #send({ config, values }: Query): Promise<unknown> {
    const answer = this.pipeline.query(typeof config === 'string' ? config : plainConfig(config), values);
    this.unanswered++;
    this.#answers.push(
      answer.then(
        () => this.unanswered--,
        (error) => this.unanswered-- && this.#break(error),
      ),
    );
    return answer;
  }

  #break<Cause>(cause: Cause): Cause {
    this.#broken ??= { cause };
    return cause;
  }
}
