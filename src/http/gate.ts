/** Tells who a request is from: the operator, by one of the variables, or the holder of a namespace's named token. */
import { timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyRequest } from 'fastify';
import type { Connections } from '../app/connections.js';
import { messageOf, RipenError } from '../core/errors.js';
import type { Logger } from '../core/ports.js';
import { digestOf, namespaceOfToken } from '../ops/tokens.js';
import { readTokens, type TokenRow } from '../store/admin/tokens.js';
import { type Access, hasAny, operatorOf, type Tokens, tokenIn } from './access.js';
import { sharedRead, within } from './shared-read.js';

/** So a revoked token works about this much longer, and wrong ones cost Postgres one query in this time. */
const FRESH_MS = 1000;
const ANSWER_WITHIN_MS = 2000;
/** Commands need only Kafka. While Postgres is away they go on under the tokens last read, but not for ever. */
const OUTAGE_GRACE_MS = 5 * 60_000;
const LOG_EVERY_MS = 10_000;

export interface Caller {
  /** As the audit trail names it. */
  who: string;
  access: Access;
  /** Unset for one that may use every namespace. */
  namespace?: string;
}

/** The server lets no request through to a route without having said who it is from. */
export function callerOf(request: FastifyRequest): Caller {
  return request.getDecorator<Caller>('caller');
}

export class Gate {
  readonly #named: Map<string, () => Promise<TokenRow[]>>;
  #wrong = 0;
  #loggedAt = -Infinity;

  constructor(
    namespaces: readonly Connections[],
    private readonly tokens: Tokens,
    private readonly log: Logger,
  ) {
    this.#named = new Map(namespaces.map((each) => [each.names.namespace, namedTokens(each)]));
  }

  get hasOperator(): boolean {
    return hasAny(this.tokens);
  }

  /** Undefined if the request has no token that is known. Rejects if that cannot be found out. */
  async identify(headers: IncomingHttpHeaders, from: string): Promise<Caller | undefined> {
    const operator = operatorOf(headers, this.tokens);
    if (operator) return operator;
    const token = tokenIn(headers);
    const namespace = namespaceOfToken(token) ?? '';
    const digest = digestOf(token);
    const [row] = ((await this.#named.get(namespace)?.()) ?? []).filter((each) => timingSafeEqual(each.digest, digest));
    if (row) return { who: `token ${row.name}`, access: row.readOnly ? 'read' : 'write', namespace };
    if (token) this.#noteWrong(from);
    return undefined;
  }

  #noteWrong(from: string): void {
    this.#wrong++;
    if (performance.now() - this.#loggedAt < LOG_EVERY_MS) return;
    this.log.warn({ from, requests: this.#wrong }, 'a request came with a wrong or revoked token');
    this.#loggedAt = performance.now();
    this.#wrong = 0;
  }
}

function namedTokens(connections: Connections): () => Promise<TokenRow[]> {
  let last: { rows: TokenRow[]; atMs: number } | undefined;
  let isFailing = false;
  const read = sharedRead(FRESH_MS, async () => {
    const rows = await readTokens((await connections.uncheckedRuntime()).db);
    last = { rows, atMs: performance.now() };
    isFailing = false;
    return rows;
  });
  const remembered = () => (last && performance.now() - last.atMs < OUTAGE_GRACE_MS ? last.rows : undefined);
  return async () => {
    const reading = within(ANSWER_WITHIN_MS, 'checking the token', read()).catch((error) => {
      if (!isFailing) connections.log.warn({ error: messageOf(error) }, 'cannot read the named tokens');
      isFailing = true;
      // The cause names a server, and the caller has yet to be let in.
      return (
        remembered() ??
        Promise.reject(new RipenError('database-unavailable', 'the token cannot be checked just now. Try again.'))
      );
    });
    reading.catch(() => {});
    // No request waits for a database that is known to be away.
    return (isFailing && remembered()) || reading;
  };
}
