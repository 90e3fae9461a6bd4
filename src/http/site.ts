/** One namespace's part of the HTTP server. Each has budgets of its own, so that one team's requests keep out no other's. */
import type { FastifyInstance } from 'fastify';
import { systemClock } from '../app/clock.js';
import { openClient } from '../app/connect.js';
import type { Connections } from '../app/connections.js';
import { Auditor } from './auditor.js';
import { openApiDocument } from './openapi.js';
import { auditEndpoint } from './routes/audit.js';
import { changeEndpoints } from './routes/changes.js';
import { commandEndpoints } from './routes/commands.js';
import { deadLetterEndpoints } from './routes/dead-letters.js';
import { groupEndpoints } from './routes/groups.js';
import { lagEndpoint, lagReader, type Offered } from './routes/monitoring.js';
import { pullEndpoints } from './routes/pull.js';
import { readEndpoints } from './routes/reads.js';
import { route } from './routing.js';
import { sharedRead } from './shared-read.js';

export interface Site extends Offered {
  isIdle(): boolean;
  stop(): Promise<void>;
}

interface SiteOptions {
  /** How many namespaces the server has. */
  among: number;
  needsToken: boolean;
  stopping: AbortSignal;
}

export function openSite(
  app: FastifyInstance,
  connections: Connections,
  { among, needsToken, stopping }: SiteOptions,
): Site {
  const prefix = among > 1 ? `/ns/${connections.names.namespace}` : '';
  const lag = lagReader(connections);
  const runtime = () => connections.runtime();
  const { send, changes } = openClient(connections);
  const pull = pullEndpoints(runtime);
  const auditor = new Auditor(connections);
  const endpoints = [
    ...commandEndpoints(send, systemClock),
    ...changeEndpoints(changes),
    ...readEndpoints(runtime),
    ...deadLetterEndpoints(runtime),
    ...groupEndpoints(runtime),
    ...pull.endpoints,
    lagEndpoint(lag),
    auditEndpoint(runtime),
  ];
  const mounted = endpoints.map((each) => ({ ...auditor.watch(each), path: prefix + each.path }));
  const isIdle = route(app, mounted, stopping, 1 / among);
  app.get(
    `${prefix}/openapi.json`,
    sharedRead(Infinity, async () => openApiDocument(mounted, needsToken)),
  );
  return {
    connections,
    prefix,
    lag,
    isIdle,
    async stop() {
      await Promise.all([pull.stop(), auditor.stop()]);
    },
  };
}
