/** The HTTP server: the API, health checks, metrics and the dashboard. */

import { setMaxListeners } from 'node:events';
import { type FastifyInstance, type FastifyReply, type FastifyRequest, fastify } from 'fastify';
import type { Connections } from '../app/connections.js';
import { invalidInput, RipenError } from '../core/errors.js';
import { printable, quote } from '../core/input/bad-input.js';
import { checkAccess, checkHost, checkOrigin, checkTokens, isLoopback, type Tokens } from './access.js';
import { type Caller, Gate } from './gate.js';
import { listen, listeningHost } from './listen.js';
import { Refusal, sendProblem } from './problems.js';
import { routeAssets, SIGN_IN_PAGE } from './routes/assets.js';
import { HEALTH_PATHS, installationChecks, routeHealth } from './routes/health.js';
import { type AskProcessors, routeMonitoring } from './routes/monitoring.js';
import { openSite } from './site.js';

/** A token guards all but the health checks. */
export interface HttpOptions extends Tokens {
  /** 0 takes any free port. */
  port: number;
  /** Default 127.0.0.1. */
  host?: string | undefined;
  /** With no token set, let only health checks, metrics and named tokens through. Otherwise callers then need none. */
  apiNeedsToken?: boolean;
}

export interface HttpServer {
  /** With no slash at the end. */
  url: string;
  /** Answers the requests in progress, then closes. Leaves the connections to Kafka and Postgres open. */
  stop(): Promise<void>;
}

const STOP_GRACE_MS = 10_000;
const ANYONE: Caller = { who: 'a caller with no token', access: 'read' };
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
  askProcessors?: AskProcessors,
): Promise<HttpServer> {
  const { port, apiNeedsToken = false } = options;
  const { log, namespaces } = connections;
  const gate = new Gate(namespaces, options, log);
  const needsToken = gate.hasOperator || apiNeedsToken;
  const host = listeningHost(options.host);
  checkTokens(options);
  checkAddress(port, host, needsToken);
  const app = fastify({
    // Longer than a body is given, so this only ends a request whose headers never do.
    requestTimeout: 40_000,
    return503OnClosing: false,
    frameworkErrors(_error, _request, reply) {
      sendProblem(reply, invalidInput('path', 'the path is not percent-encoded UTF-8. Write % itself as %25.'), log);
    },
  });
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  let stopping: Promise<void> | undefined;

  app.setErrorHandler((error, _request, reply) => sendProblem(reply, error, log));
  app.setNotFoundHandler((request) => Promise.reject(notFound(request)));
  // Bodies are left unread until a handler has room for them.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', (_request, _stream, done) => done(null));
  app.decorateRequest('caller', null);
  app.addHook('onRequest', async (request, reply) => {
    const { headers, method } = request;
    const route = request.routeOptions.url;
    reply.headers(SAFETY_HEADERS);
    checkOrigin(headers);
    const caller =
      (HEALTH_PATHS.includes(route) ? ANYONE : await gate.identify(headers, request.ip)) ?? withoutToken(route);
    if (caller?.who === ANYONE.who && !gate.hasOperator && isLoopback(host)) checkHost(headers);
    if (!caller) return askForToken(request, reply, gate);
    // Another team's namespace looks like one that does not exist.
    const [, namespace = caller.namespace] = /^\/ns\/(\w+)/.exec(route ?? '') ?? [];
    if (namespace !== (caller.namespace ?? namespace)) throw notFound(request);
    checkAccess(caller.access, method, route);
    if (stopping) throw new RipenError('closed', 'this server is stopping. Try again.');
    request.setDecorator('caller', caller);
  });

  /** A proxy on this machine makes every caller look local, so outside `ripen dev` the API always needs a token. */
  function withoutToken(route: string | undefined): Caller | undefined {
    if (gate.hasOperator) return undefined;
    if (!apiNeedsToken) return { ...ANYONE, access: 'write' };
    return route === '/metrics' ? ANYONE : undefined;
  }

  const siteOptions = { among: namespaces.length, needsToken, stopping: stop.signal };
  const sites = namespaces.map((each) => openSite(app, each, siteOptions));
  const checks = namespaces.map(
    (each) => [each.names.namespace, installationChecks(each, each.names.schedule)] as const,
  );
  routeHealth(app, log, new Map(checks), askProcessors);
  routeMonitoring(app, sites, askProcessors);
  await routeAssets(app, sites);

  return {
    url: await listen(app, host, port),
    stop() {
      stop.abort();
      stopping ??= close(app, () => sites.every((site) => site.isIdle())).finally(() =>
        Promise.all(sites.map((site) => site.stop())),
      );
      return stopping;
    },
  };
}

function notFound({ method, url }: FastifyRequest): RipenError {
  const what = `${method} ${printable(url.split('?')[0] ?? '', 100)}`;
  const lists = '/openapi.json lists them, under /ns/<name> if this server has several namespaces';
  return new RipenError('not-found', `${what} is not an operation. ${lists}.`);
}

function askForToken({ headers }: FastifyRequest, reply: FastifyReply, gate: Gate): FastifyReply {
  reply.header('www-authenticate', ['Basic realm="Ripen", charset="UTF-8"', 'Bearer realm="Ripen"']);
  if (headers.accept?.startsWith('text/html')) return reply.code(401).type('text/html').send(SIGN_IN_PAGE);
  const wayOut = gate.hasOperator
    ? 'Send RIPEN_HTTP_TOKEN, RIPEN_HTTP_READ_TOKEN or one from `ripen token create`, as a Bearer token. For /metrics, RIPEN_HTTP_METRICS_TOKEN will do.'
    : 'Set RIPEN_HTTP_TOKEN on the server, or run `ripen token create`, and send that as a Bearer token.';
  throw new Refusal(401, 'unauthorized', `the token is missing or wrong. ${wayOut}`);
}

function checkAddress(port: number, host: string, needsToken: boolean): void {
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    throw invalidInput('port', `port ${quote(port)} is not a port. Give a whole number from 0 to 65535.`);
  }
  if (!needsToken && !isLoopback(host)) {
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
