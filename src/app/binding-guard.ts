/**
 * Keeps a client that is given one installation's database and another's brokers from sending, as when a staging program
 * has production's KAFKA_BROKERS.
 *
 * Sending needs no Postgres, and should not wait for it. The binding gives its database's address, so the first command
 * waits for Postgres only if the client's is another, and then only for a moment. Otherwise Postgres is asked on the
 * side, until it has answered once: two networks may use one address. While commands are sent, the binding is read again
 * on the side, since `setup --rebind` may change it.
 */
import type { RipenError } from '../core/errors.js';
import { atMost } from '../kafka/connection/waiting.js';
import { type BoundDatabase, isAt, readBinding, thisDatabase, wrongDatabase } from '../runtime/binding.js';
import type { Connections } from './connections.js';

const POSTGRES_PATIENCE_MS = 2000;
// A program that sends a command and ends never loads the driver.
const ASK_AFTER_MS = { first: 1000, again: 5000, afterFailure: 60_000 };

export class BindingGuard {
  /** Undefined until the first command. */
  #askAt: number | undefined;
  #hasSent = false;
  /** The bound database, once Postgres has shown that it is no reason to refuse. */
  #acceptedId: string | undefined;
  #refusal: RipenError | undefined;

  /** `mayBeUnrelated`: the URL may be that of the application's own database. One with no Ripen tables then tells nothing. */
  constructor(
    private readonly connections: Connections,
    private readonly mayBeUnrelated = false,
  ) {}

  /** Call it before each send, and one call at a time. A server that is away, or will not say, is no reason to refuse. */
  async check(): Promise<void> {
    const { databaseUrl } = this.connections.settings;
    if (!databaseUrl) return;
    if (!this.#hasSent || this.#refusal) {
      const bound = await readBinding(this.connections).catch(() => undefined);
      this.#hasSent = true;
      if (bound && (this.#refusal || !isAt(bound, databaseUrl))) await atMost(POSTGRES_PATIENCE_MS, this.#ask(bound));
    }
    this.glance();
  }

  /** Goes by what is known, and waits for no server: for commands in a transaction, which must not wait for Kafka. */
  glance(): void {
    const { databaseUrl, brokers } = this.connections.settings;
    if (!databaseUrl || brokers.length === 0) return;
    this.#askAt ??= performance.now() + ASK_AFTER_MS.first;
    if (performance.now() >= this.#askAt) {
      this.#askAt = performance.now() + ASK_AFTER_MS.afterFailure;
      readBinding(this.connections)
        .then(async (bound) => {
          if (bound && bound.id !== this.#acceptedId) await this.#ask(bound);
          this.#askAt = performance.now() + ASK_AFTER_MS.again;
        })
        .catch(() => {});
    }
    if (this.#refusal) throw this.#refusal;
  }

  async #ask(bound: BoundDatabase): Promise<void> {
    const rt = await this.connections.uncheckedRuntime();
    const here = await thisDatabase(rt);
    const isOther = here.id !== bound.id && (here.id !== undefined || !this.mayBeUnrelated);
    this.#refusal = isOther ? wrongDatabase(rt, bound, here) : undefined;
    this.#acceptedId = isOther ? undefined : bound.id;
  }
}
