/**
 * The server of a process that has no API, such as `ripen consume`: health checks and metrics, and nothing else.
 * No request can change anything, so it may listen on any address without a token.
 */
import { fastify } from 'fastify';
import type { Logger } from '../core/ports.js';
import { METRICS_CONTENT_TYPE } from '../ops/metrics.js';
import { checkTokens, hasAny, operatorOf, type Tokens } from './access.js';
import { listen, listeningHost } from './listen.js';
import { type Checks, routeHealth } from './routes/health.js';
import type { HttpServer } from './server.js';

/** Any of the tokens guards the metrics. */
export interface ProbeOptions extends Tokens {
  /** 0 takes any free port. */
  port: number;
  /** Default 127.0.0.1. */
  host?: string | undefined;
  log: Logger;
  checks: Checks;
  /** The text of a scrape. */
  metrics(): Promise<string>;
}

export async function startProbes({ port, host, log, checks, metrics, ...tokens }: ProbeOptions): Promise<HttpServer> {
  checkTokens(tokens);
  const app = fastify({ requestTimeout: 10_000, forceCloseConnections: true });
  routeHealth(app, log, new Map([['', checks]]));
  app.get('/metrics', async ({ headers }, reply) => {
    if (!hasAny(tokens) || operatorOf(headers, tokens)) return reply.type(METRICS_CONTENT_TYPE).send(await metrics());
    return reply
      .code(401)
      .header('www-authenticate', 'Bearer realm="Ripen"')
      .send('Send RIPEN_HTTP_METRICS_TOKEN, RIPEN_HTTP_READ_TOKEN or RIPEN_HTTP_TOKEN.\n');
  });
  return { url: await listen(app, listeningHost(host), port), stop: () => app.close() };
}
