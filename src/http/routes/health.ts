/** The health checks. They need no token, so they say which server is away and nothing about it. */
import type { FastifyInstance } from 'fastify';
import type { Connections } from '../../app/connections.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/ports.js';
import { readInstallation } from '../../store/installation/installation.js';
import { sharedRead, within } from '../shared-read.js';

/** By the name of a server, such as `kafka`. Each rejects while its server cannot be used. */
export type Checks = Readonly<Record<string, () => Promise<unknown>>>;

export const HEALTH_PATHS: readonly (string | undefined)[] = ['/healthz', '/readyz'];
const FRESH_MS = 1000;
const ANSWER_WITHIN_MS = 2000;

/** For a process that needs Ripen's tables, and may describe `topic`. */
export function installationChecks(connections: Connections, topic: string): Checks {
  return {
    async kafka() {
      const found = await connections.kafka.admin.describeTopics([topic]);
      if (found.length === 0) throw new Error(`topic "${topic}" does not exist. Run \`ripen setup\`.`);
    },
    postgres: async () => readInstallation((await connections.runtime()).db),
  };
}

function probe(log: Logger, checks: Checks, fields: object): () => Promise<Record<string, string>> {
  const probes = Object.entries(checks).map(([name, check]) => {
    const server = name.replace(/^./, (letter) => letter.toUpperCase());
    const read = sharedRead(FRESH_MS, check);
    return () =>
      within(ANSWER_WITHIN_MS, `asking ${server}`, read()).then(
        () => [name, 'ok'],
        (error) => {
          log.warn({ ...fields, error: messageOf(error) }, `not ready, because of ${server}`);
          return [name, 'unavailable'];
        },
      );
  });
  return async () => Object.fromEntries(await Promise.all(probes.map((each) => each())));
}

/** `checks` are by namespace. With several, the process is ready while it is of use to any, and tells how each stands. */
export function routeHealth(
  app: FastifyInstance,
  log: Logger,
  checks: ReadonlyMap<string, Checks>,
  askProcessors?: () => Promise<unknown>,
): void {
  const probes = Array.from(checks, ([namespace, own]) => {
    const ask = probe(log, own, checks.size > 1 ? { namespace } : {});
    return async () => [namespace, await ask()] as const;
  });

  app.get('/healthz', async () => {
    // A process whose processors' thread is stuck must not pass for alive.
    await askProcessors?.();
    return { alive: true };
  });
  app.get('/readyz', async (_request, reply) => {
    const all = await Promise.all(probes.map((each) => each()));
    const ready = all.some(([, states]) => Object.values(states).every((state) => state === 'ok'));
    if (!ready) reply.code(503).header('retry-after', '5');
    return { ready, ...(all.length > 1 ? { namespaces: Object.fromEntries(all) } : all[0]?.[1]) };
  });
}
