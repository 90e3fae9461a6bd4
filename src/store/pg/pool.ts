/** The connections to one database, which several namespaces of a process may share. */
import pg from 'pg';
import type { Logger } from '../../core/ports.js';
import { type ConnectionFacts, readFacts } from './connection-facts.js';
import { describeServer } from './errors.js';
import { connectionLike, describePool } from './given-pool.js';
import { driverUrl } from './tls.js';

const CONNECT_TIMEOUT_MS = 5000;

/** A connection that is out of the pool. */
export interface Lent {
  client: pg.PoolClient;
  facts: ConnectionFacts;
  isReusable: boolean;
}

/**
 * A namespace gets another connection only while it has fewer than are left. So one that is flooded, or whose tables are
 * locked, takes half of them at most, a second such half of the rest, and the others still find one.
 */
export class Pool {
  /** Names the server in messages. */
  readonly server: string;
  readonly size: number;
  readonly #pool: pg.Pool;
  readonly #isGiven: boolean;
  readonly #facts = new WeakMap<pg.ClientBase, ConnectionFacts>();
  /** How many connections each user has, or is being given. */
  readonly #held = new Map<object, number>();
  readonly #waiting = new Set<{ user: object; go(): void }>();
  #taken = 0;

  constructor(url: string | pg.Pool, size: number, log: Logger) {
    this.server = typeof url === 'string' ? describeServer(url) : describePool(url);
    this.size = size;
    this.#pool = new pg.Pool({
      ...(typeof url === 'string' ? { connectionString: driverUrl(url) } : connectionLike(url)),
      max: size,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      fallback_application_name: 'ripen',
    });
    // An unheard error on the pool, or on a client that is checked out, would end the process.
    this.#pool.on('error', (error) => log.debug({}, `${this.server} dropped a connection: ${error.message}`));
    this.#pool.on('connect', (client) => {
      client.on('error', () => {});
      // `pg.defaults.binary` would otherwise decide in what form Ripen's own results arrive.
      Object.assign(client, { binary: false });
      // Each statement and handler has a limit of its own, which the application's `query_timeout` must not cut short.
      Object.assign(Reflect.get(client, 'connectionParameters'), { query_timeout: false });
    });
    this.#isGiven = typeof url !== 'string';
    if (typeof url !== 'string') this.#pool.on('connect', (client) => url.emit('connect', client));
  }

  join(user: object): void {
    this.#held.set(user, 0);
  }

  /** Tells `listener` of each connection that is opened or closed. */
  onChange(listener: () => void): void {
    this.#pool.setMaxListeners(0).on('connect', listener).on('remove', listener);
  }

  has(user: object): boolean {
    return this.#held.has(user);
  }

  /** The last to leave closes the connections. */
  async leave(user: object): Promise<void> {
    if (this.#held.delete(user) && this.#held.size === 0) await this.#pool.end();
  }

  async take(user: object): Promise<Lent> {
    if (this.#admits(user)) this.#count(user, 1);
    else await this.#awaitTurn(user);
    let client: pg.PoolClient | undefined;
    try {
      client = await this.#pool.connect();
      const facts = this.#facts.get(client) ?? (await readFacts(client, this.#isGiven));
      this.#facts.set(client, facts);
      return { client, facts, isReusable: !facts.isReadOnly };
    } catch (error) {
      client?.release(true);
      this.#free(user);
      throw error;
    }
  }

  giveBack(user: object, { client, isReusable }: Lent): void {
    client.release(!isReusable);
    this.#free(user);
  }

  #admits(user: object): boolean {
    const held = this.#held.get(user) ?? 0;
    return this.#held.size === 1 || held === 0 || held < this.size - this.#taken;
  }

  #count(user: object, change: number): void {
    const held = this.#held.get(user);
    if (held !== undefined) this.#held.set(user, held + change);
    this.#taken += change;
  }

  #free(user: object): void {
    this.#count(user, -1);
    for (const waiter of this.#waiting) if (this.#admits(waiter.user)) waiter.go();
  }

  #awaitTurn(user: object): Promise<void> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#waiting.delete(waiter);
        reject(new Error("this namespace's share of the connections is in use"));
      }, CONNECT_TIMEOUT_MS);
      const go = () => {
        clearTimeout(timer);
        this.#waiting.delete(waiter);
        this.#count(user, 1);
        resolve();
      };
      const waiter = { user, go };
      this.#waiting.add(waiter);
    });
  }
}
