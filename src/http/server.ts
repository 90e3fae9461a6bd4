/** The HTTP server: the API, health checks, metrics and the dashboard. */

import { type FastifyInstance, fastify } from 'fastify';
import { systemClock } from '../app/clock.js';
import { openClient } from '../app/connect.js';
import type { Connections } from '../app/connections.js';
import { invalidInput, RipenError } from '../core/errors.js';
import { printable, quote } from '../core/input/bad-input.js';
import type { Meter } from '../core/ports.js';
import {
  accessOf,
  checkHost,
  checkMethod,
  checkOrigin,
  checkTokens,
  isLoopback,
  refuseWithoutToken,
  type Tokens,
} from './access.js';
import { listen, listeningHost } from './listen.js';
import { openApiDocument } from './openapi.js';
import { Refusal, sendProblem } from './problems.js';
import { routeAssets, SIGN_IN_PAGE } from './routes/assets.js';
import { changeEndpoints } from './routes/changes.js';
import { commandEndpoints } from './routes/commands.js';
import { deadLetterEndpoints } from './routes/dead-letters.js';
import { groupEndpoints } from './routes/groups.js';
import { HEALTH_PATHS, installationChecks, routeHealth } from './routes/health.js';
import { lagEndpoint, lagReader, routeMetrics } from './routes/monitoring.js';
import { pullEndpoints } from './routes/pull.js';
import { readEndpoints } from './routes/reads.js';
import { route } from './routing.js';

/** A token guards all but the health checks. */
export interface HttpOptions extends Tokens {
  /** 0 takes any free port. */
  port: number;
  /** Default 127.0.0.1. */
  host?: string | undefined;
  /** Without a token, answer only health checks and metrics. Otherwise callers on this machine then need none. */
  apiNeedsToken?: boolean;
}

export interface HttpServer {
  /** With no slash at the end. */
  url: string;
  /** Answers the requests in progress, then closes. Leaves the connections to Kafka and Postgres open. */
  stop(): Promise<void>;
}

const STOP_GRACE_MS = 10_000;
const MONITORING_PATHS = [...HEALTH_PATHS, '/metrics'];
const SAFETY_HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-store',
};

/**
 * Needs neither Kafka nor Postgres to start: /readyz tells whether they are there. Where the processors run in another
 * thread, `askProcessors` fetches their counters.
 */
export async function startHttp(
  connections: Connections,
  options: HttpOptions,
  askProcessors?: () => Promise<Meter>,
): Promise<HttpServer> {
  const { port, apiNeedsToken = false } = options;
  const needsToken = Boolean(options.token || options.readToken);
  const host = listeningHost(options.host);
  checkTokens(options);
  checkAddress(port, host, needsToken || apiNeedsToken);
  const { log } = connections;
  const app = fastify({
    // Longer than a body is given, so this only ends a request whose headers never do.
    requestTimeout: 40_000,
    return503OnClosing: false,
    frameworkErrors(_error, _request, reply) {
      sendProblem(reply, invalidInput('path', 'the path is not percent-encoded UTF-8. Write % itself as %25.'), log);
    },
  });
  const stop = new AbortController();
  let stopping: Promise<void> | undefined;

  app.setErrorHandler((error, _request, reply) => sendProblem(reply, error, log));
  app.setNotFoundHandler(({ method, url }) => {
    const what = `${method} ${printable(url.split('?')[0] ?? '', 100)}`;
    throw new RipenError('not-found', `${what} is not an operation. /openapi.json lists them.`);
  });
  app.addHook('onRequest', async ({ headers, method, routeOptions }, reply) => {
    reply.headers(SAFETY_HEADERS);
    if (!needsToken && apiNeedsToken && !MONITORING_PATHS.includes(routeOptions.url)) throw refuseWithoutToken();
    if (!needsToken && isLoopback(host)) checkHost(headers);
    checkOrigin(headers);
    const access = HEALTH_PATHS.includes(routeOptions.url) ? 'read' : accessOf(headers, options);
    if (!access) {
      reply.header('www-authenticate', ['Basic realm="Ripen", charset="UTF-8"', 'Bearer realm="Ripen"']);
      if (headers.accept?.startsWith('text/html')) return reply.code(401).type('text/html').send(SIGN_IN_PAGE);
      const wayOut = 'Send RIPEN_HTTP_TOKEN, or for a read RIPEN_HTTP_READ_TOKEN, as a Bearer token.';
      throw new Refusal(401, 'unauthorized', `the token is missing or wrong. ${wayOut}`);
    }
    checkMethod(access, method);
    if (stopping) throw new RipenError('closed', 'this server is stopping. Try again.');
  });

  const lag = lagReader(connections);
  const runtime = () => connections.runtime();
  const { send, changes } = openClient(connections);
  const pull = pullEndpoints(runtime);
  const endpoints = [
    ...commandEndpoints(send, systemClock),
    ...changeEndpoints(changes),
    ...readEndpoints(runtime),
    ...deadLetterEndpoints(runtime),
    ...groupEndpoints(runtime),
    ...pull.endpoints,
    lagEndpoint(lag),
  ];
  const isIdle = route(app, endpoints, stop.signal);
  const document = openApiDocument(endpoints, needsToken);
  app.get('/openapi.json', async () => document);
  routeHealth(app, log, installationChecks(connections, connections.names.schedule), askProcessors);
  routeMetrics(app, connections, lag, askProcessors);
  await routeAssets(app, options);

  return {
    url: await listen(app, host, port),
    stop() {
      stop.abort();
      stopping ??= close(app, isIdle).finally(pull.stop);
      return stopping;
    },
  };
}

function checkAddress(port: number, host: string, isGuarded: boolean): void {
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    throw invalidInput('port', `port ${quote(port)} is not a port. Give a whole number from 0 to 65535.`);
  }
  if (!isGuarded && !isLoopback(host)) {
    const cause = `host ${quote(host)} would let other machines schedule and cancel`;
    throw new RipenError('invalid-settings', `${cause}. Set RIPEN_HTTP_TOKEN, or listen on 127.0.0.1.`);
  }
}

// Browsers and proxies keep connections open, and Node would wait for them.
async function close(app: FastifyInstance, isIdle: () => boolean): Promise<void> {
  const giveUpAt = performance.now() + STOP_GRACE_MS;
  const timer = setInterval(() => {
    if (isIdle() || performance.now() > giveUpAt) app.server.closeAllConnections();
  }, 100);
  await app.close().finally(() => clearInterval(timer));
}
