/** Lag, as JSON and for Prometheus. However many ask, it is read once in a while, and never when nobody asks. */
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from '#zod';
import type { Connections } from '../../app/connections.js';
import { messageOf } from '../../core/errors.js';
import { type LagReport, readLag } from '../../ops/lag/lag.js';
import { cannotBeRead, type Gist, worstFirst } from '../../ops/lag/several.js';
import { METRICS_CONTENT_TYPE, renderNamespaces } from '../../ops/metrics.js';
import { Counters } from '../../runtime/counters.js';
import { countersOf } from '../counting.js';
import { type Endpoint, endpoint, NO_QUERY } from '../endpoint.js';
import { callerOf } from '../gate.js';
import { sharedRead, within } from '../shared-read.js';

const FRESH_MS = 1500;
// Under Prometheus's default scrape timeout of 10 s.
const ANSWER_WITHIN_MS = 8000;

type LagReader = () => Promise<LagReport>;
/** The processors' counters by namespace, as they are left by the way between two threads. */
export type AskProcessors = () => Promise<ReadonlyMap<string, object>>;

/** A namespace, as this server offers it. */
export interface Offered {
  connections: Connections;
  /** Empty where it is the only one, and otherwise `/ns/<name>`. */
  prefix: string;
  lag: LagReader;
}

export interface NamespaceItem {
  namespace: string;
  /** Where its API and its dashboard are, from the server's root. */
  path: string;
  verdict: Gist;
}

const Lag = z
  .looseObject({
    verdict: z.looseObject({
      status: z.enum(['ok', 'warning', 'critical']),
      stage: z.string().nullable().describe('The stage at fault.'),
      summary: z.string(),
    }),
  })
  .describe('What `ripen lag --json` prints.');

export function lagReader(connections: Connections): LagReader {
  const read = sharedRead(FRESH_MS, async () => readLag(await connections.runtime()));
  return () => within(ANSWER_WITHIN_MS, 'reading the lag', read());
}

export function lagEndpoint(lag: LagReader): Endpoint {
  return endpoint({
    name: 'lag',
    method: 'GET',
    path: '/v1/lag',
    summary: 'Whether anything is late, and where: every stage and group, with a verdict.',
    query: NO_QUERY,
    status: 200,
    answer: Lag,
    handle: lag,
  });
}

/** Each answers for all the namespaces that its caller may see. */
export function routeMonitoring(app: FastifyInstance, sites: readonly Offered[], askProcessors?: AskProcessors): void {
  function visibleTo(request: FastifyRequest): Offered[] {
    const { namespace } = callerOf(request);
    return sites.filter(
      ({ connections }) => (namespace ?? connections.names.namespace) === connections.names.namespace,
    );
  }

  app.get('/metrics', async (request, reply) => {
    const scrapes = visibleTo(request).map(async ({ connections, lag }) => {
      const { names, log } = connections;
      const report = await lag().catch((error) => {
        log.warn({ error: messageOf(error) }, "cannot read the lag, so metrics have only this process's counts");
        return null;
      });
      // Pull groups are counted in this thread.
      const own = await countersOf(connections);
      const processors = (await askProcessors?.())?.get(names.namespace);
      return { names, meter: processors ? Object.assign(new Counters(), processors).add(own) : own, lag: report };
    });
    return reply.type(METRICS_CONTENT_TYPE).send(await renderNamespaces(await Promise.all(scrapes)));
  });

  app.get('/v1/namespaces', async (request): Promise<{ items: NamespaceItem[] }> => {
    const items = visibleTo(request).map(async ({ connections, prefix, lag }) => ({
      namespace: connections.names.namespace,
      path: `${prefix}/`.slice(1),
      verdict: await lag().then(
        ({ verdict: { status, stage, summary } }) => ({ status, stage, summary }),
        cannotBeRead,
      ),
    }));
    return { items: (await Promise.all(items)).sort((a, b) => worstFirst(a.verdict, b.verdict)) };
  });
}
