/**
 * The object that a handler gets as `tx`. It behaves as a pg client, except in whatever would affect the connection's
 * next user.
 */
import { EventEmitter } from 'node:events';
import type { ClientBase, CustomTypesConfig, QueryConfig, Submittable } from 'pg';

/** A query as the handler gave it, less any callback. */
export interface Query {
  config: string | QueryConfig;
  values: unknown[] | undefined;
}

/** Where a lent client's calls go. */
export interface Lender {
  query(query: Query): Promise<unknown>;
  /** A cursor or a stream, which drives the connection by itself. */
  submit(submittable: Submittable): void;
  /** Fails the call for having done `what`, and returns the error. */
  refuse(what: string): Error;
  isOpen(): boolean;
  /** Passes the connection's notices on while the call lasts. */
  forwardNotices(to: EventEmitter): void;
}

type Callback = (error: unknown, result?: unknown) => void;
type Parser = (value: string) => unknown;

export function lentClient(client: ClientBase, lender: Lender): ClientBase {
  return new Proxy(client, new Loan(client, lender));
}

/** The proxy's traps. Most calls use only `query`, so all else is made when it is first asked for. */
class Loan implements ProxyHandler<ClientBase> {
  #fields: Record<PropertyKey, unknown> | undefined;
  #parsers: Map<string, Parser> | undefined;
  #events: EventEmitter | undefined;

  constructor(
    private readonly client: ClientBase,
    private readonly lender: Lender,
  ) {}

  get(client: ClientBase, key: PropertyKey): unknown {
    if (key === 'query' && !this.#fields) return this.#query;
    if (Object.hasOwn(this.#own, key)) return this.#own[key];
    const value = Reflect.get(client, key);
    if (typeof value !== 'function' || key === 'constructor') return value;
    if (!Object.hasOwn(EventEmitter.prototype, key)) return value.bind(client);
    if (!this.#events) {
      this.#events = new EventEmitter();
      this.lender.forwardNotices(this.#events);
    }
    return Reflect.get(this.#events, key).bind(this.#events);
  }

  set(_: ClientBase, key: PropertyKey, value: unknown): boolean {
    return Reflect.set(this.#own, key, value);
  }

  defineProperty(_: ClientBase, key: PropertyKey, descriptor: PropertyDescriptor): boolean {
    return Reflect.defineProperty(this.#own, key, descriptor);
  }

  deleteProperty(_: ClientBase, key: PropertyKey): boolean {
    return Reflect.deleteProperty(this.#own, key);
  }

  get #own(): Record<PropertyKey, unknown> {
    const { lender } = this;
    const refuse = (method: string) => () => {
      throw lender.refuse(`called tx.${method}()`);
    };
    this.#fields ??= {
      query: this.#query,
      connect: refuse('connect'),
      release: refuse('release'),
      end: refuse('end'),
      connection: undefined,
      getTransactionStatus: () => (lender.isOpen() ? 'T' : 'I'),
      getTypeParser: this.#types.getTypeParser,
      setTypeParser: (oid: number, format: string | Parser, parser?: Parser): void => {
        this.#parsers ??= new Map();
        this.#parsers.set(`${oid} ${parser ? format : 'text'}`, parser ?? (format as Parser));
      },
    };
    return this.#fields;
  }

  get #types(): CustomTypesConfig {
    const getTypeParser = (oid: number, format: 'text' | 'binary' = 'text') =>
      this.#parsers?.get(`${oid} ${format}`) ?? this.client.getTypeParser(oid, format);
    return { getTypeParser } as CustomTypesConfig;
  }

  readonly #query = (given: string | (QueryConfig & { callback?: Callback }), ...rest: unknown[]): unknown => {
    if (given == null) throw new TypeError('tx.query was given no query.');
    const fields: Partial<Submittable & QueryConfig & { callback: Callback }> = typeof given === 'string' ? {} : given;
    const callback = (rest.find((item) => typeof item === 'function') as Callback | undefined) ?? fields.callback;
    if (typeof fields.submit === 'function') {
      if (callback) fields.callback = callback;
      this.lender.submit(fields as Submittable);
      return given;
    }
    const values = typeof rest[0] === 'function' ? undefined : (rest[0] as unknown[] | undefined);
    const plain = fields.callback ? plainConfig(given) : given;
    const config = this.#parsers ? { types: this.#types, ...plainConfig(given) } : plain;
    const answer = this.lender.query({ config, values });
    // A query that nobody awaits must not end the process when it fails. Its failure fails the call.
    answer.then(callback && ((result) => callback(null, result)), callback ?? ignore);
    return callback ? undefined : answer;
  };
}

function ignore(): void {}

/** A copy with no callback, and no name, under which the statement would stay prepared on the connection. */
export function plainConfig(config: string | QueryConfig): QueryConfig {
  if (typeof config === 'string') return { text: config };
  // Read one by one, since a query builder's may be getters.
  const { text, values } = config;
  return { ...config, text, values, name: undefined, callback: undefined } as unknown as QueryConfig;
}
