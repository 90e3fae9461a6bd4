/**
 * Sends many statements on one connection without waiting for their answers.
 *
 * pg's own pipeline mode ends each statement with a Sync, and Postgres answers each Sync with a write of its own. So here
 * the statements of one turn of the event loop form a **volley**, which has one Sync. A run of one text in it is parsed
 * once. That statement has no name, so nothing outlasts the volley.
 */
import { trace } from '@opentelemetry/api';
import pg from 'pg';

/** What pg's classes have beyond their types. Cursors drive a connection through the same methods. */
interface Statement extends pg.Submittable {
  queryMode: string | undefined;
  handleRowDescription(message: unknown): void;
  handleDataRow(message: unknown): void;
  handleCommandComplete(message: unknown): void;
  handleReadyForQuery(): void;
  handleError(error: unknown): void;
}
type Callback = (error: unknown, result: unknown) => void;
const Query = pg.Query as unknown as new (config: unknown, values: unknown, callback: Callback) => Statement;

export class Pipeline {
  #volley: Volley | undefined;

  /** Until `close`, the client takes no cursor. */
  constructor(private readonly client: pg.ClientBase) {
    Object.assign(client, { pipeline: true });
  }

  /** What has yet to be sent fails. */
  close(): void {
    this.#take()?.handleError(new Error('the statement was given up before it was sent.'));
    Object.assign(this.client, { pipeline: false });
  }

  /** `config` is one statement, which is answered whole. If it fails, so do the later ones of its volley. */
  query(config: string | pg.QueryConfig, values: unknown[] | undefined): Promise<unknown> {
    // A tracer sees only what is given to the client itself.
    if (trace.getActiveSpan()?.isRecording()) return this.client.query(config, values);
    if (!this.#volley) {
      this.#volley = new Volley(this.client);
      setImmediate(() => {
        const volley = this.#take();
        if (volley) this.client.query(volley);
      });
    }
    return this.#volley.add(config, values);
  }

  #take(): Volley | undefined {
    const volley = this.#volley;
    this.#volley = undefined;
    return volley;
  }
}

/** To the client it is one query. pg's own class encodes each of its statements, and reads that one's answer. */
class Volley extends Query {
  readonly #draft = new Draft();
  readonly #statements: Statement[] = [];
  #answered = 0;

  constructor(private readonly client: pg.ClientBase) {
    super('', undefined, () => {});
  }

  add(config: string | pg.QueryConfig, values: unknown[] | undefined): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const statement = new Query(config, values, (error, result) => (error ? reject(error) : resolve(result)));
      statement.queryMode = 'extended';
      // As the client does for a query that is given to it.
      (statement as unknown as { _result: { _types: unknown } })._result._types ??= this.client;
      const executed = this.#draft.executed;
      const refusal: unknown = statement.submit(this.#draft);
      if (refusal) reject(refusal);
      if (this.#draft.executed > executed) this.#statements.push(statement);
    });
  }

  override submit = (connection: pg.Connection): void => {
    connection.stream.cork();
    connection.stream.write(Buffer.concat(this.#draft.messages));
    connection.sync();
    connection.stream.uncork();
  };

  override handleRowDescription(message: unknown): void {
    this.#statements[this.#answered]?.handleRowDescription(message);
  }

  override handleDataRow(message: unknown): void {
    this.#statements[this.#answered]?.handleDataRow(message);
  }

  override handleCommandComplete(message: unknown): void {
    const statement = this.#statements[this.#answered++];
    statement?.handleCommandComplete(message);
    statement?.handleReadyForQuery();
  }

  override handleError(error: unknown): void {
    const [failed, ...later] = this.#statements.splice(this.#answered);
    failed?.handleError(error);
    const skipped = new Error('an earlier statement of the transaction failed.', { cause: error });
    for (const statement of later) statement.handleError(skipped);
    super.handleError(error);
  }
}

/** A connection that only keeps what is written to it. */
class Draft extends pg.Connection {
  readonly messages: Buffer[];
  /** A statement whose values cannot be encoded never gets this far. */
  executed = 0;
  #parsed: string | undefined;

  constructor() {
    const messages: Buffer[] = [];
    super({ stream: () => ({ writable: true, write: (message: Buffer) => messages.push(message) }) as never });
    this.messages = messages;
  }

  override parse(query: pg.QueryParse, more: boolean): void {
    const text = Array.isArray(query.types) ? undefined : query.text;
    if (text === undefined || text !== this.#parsed) super.parse(query, more);
    this.#parsed = text;
  }

  override close(message: pg.MessageConfig, more: boolean): void {
    this.#parsed = undefined;
    super.close(message, more);
  }

  override execute(config: pg.ExecuteConfig | null, more: boolean): void {
    this.executed++;
    super.execute(config, more);
  }

  override sync(): void {}
}
