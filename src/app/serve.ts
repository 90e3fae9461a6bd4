/** `serve`: starts the chosen roles in this process. Start it in more processes to share the partitions. */

import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { runTargets } from '../consumers/destinations/targets.js';
import { invalidInput } from '../core/errors.js';
import { formatDuration } from '../core/input/duration.js';
import { ROLES, type Role } from '../core/roles.js';
import { alignWait } from '../core/shared-wakeups.js';
import { finishErasures } from '../ops/changes/clearing.js';
import { requireTopics, topicProblems } from '../ops/topics/topics.js';
import { runCatalog } from '../processors/catalog.js';
import { type ProcessorContext, Wakeups } from '../processors/context.js';
import { runJanitor } from '../processors/janitor/janitor.js';
import { runRelay } from '../processors/relay.js';
import { runRelease } from '../processors/release/release.js';
import { runRouter } from '../processors/router/router.js';
import { runScanner } from '../processors/scanner.js';
import { LadderCache } from '../processors/tiers/ladder-cache.js';
import { runTiers } from '../processors/tiers/tier.js';
import { requireBinding } from '../runtime/binding.js';
import { lineageOf } from '../runtime/lineage.js';
import { keepRunning, keepTrying, together } from '../runtime/loops.js';
import { raiseAlarm } from '../store/installation/alarms.js';
import { readInstallation } from '../store/installation/installation.js';
import { announceProcess, withdrawProcess } from '../store/installation/processes.js';
import { systemClock } from './clock.js';
import type { Connections } from './connections.js';
import { badSetting } from './settings.js';

export interface Server {
  roles: readonly Role[];
  /** Finishes the work in hand, commits, and leaves the groups. */
  stop(): Promise<void>;
}

const ANNOUNCE_EVERY_MS = 5000;
const CHECK_TOPICS_EVERY_MS = 30_000;

export function checkRoles(roles: readonly string[]): Role[] {
  const unknown = roles.find((role) => !ROLES.includes(role as Role));
  if (unknown === undefined && roles.length > 0) return ROLES.filter((role) => roles.includes(role));
  throw invalidInput('roles', `roles has no ${JSON.stringify(unknown ?? '')}. Choose from ${ROLES.join(', ')}.`);
}

/**
 * With one namespace, it rejects if a server is not there or not set up. With several, each is started as soon as it can
 * be, and holds up no other. Once started, a namespace waits out any outage.
 */
export async function startServer(connections: Connections, wanted: readonly string[] = ROLES): Promise<Server> {
  const asked = checkRoles(wanted);
  const rolesOf = ({ settings }: Connections) =>
    asked.filter((role) => role !== 'targets' || settings.targetTopics.length > 0);
  const { namespaces } = connections;
  const served = namespaces.filter((each) => rolesOf(each).length > 0);
  if (served.length === 0) throw badSetting('the targets role needs RIPEN_TARGET_TOPICS.');
  if (namespaces.length === 1) return serveOne(connections, rolesOf(connections));
  const stop = new AbortController();
  const { signal } = stop;
  setMaxListeners(0, signal);
  const starting = served.map((each) =>
    keepTrying({ clock: systemClock, log: each.log, signal }, `serve namespace "${each.names.namespace}"`, () =>
      serveOne(each, rolesOf(each)),
    ).catch(() => undefined),
  );
  return {
    roles: asked.filter((role) => served.some((each) => rolesOf(each).includes(role))),
    async stop() {
      stop.abort();
      await Promise.all(starting.map(async (server) => (await server)?.stop()));
    },
  };
}

async function serveOne(connections: Connections, roles: readonly Role[]): Promise<Server> {
  const { settings, log } = connections;
  const rt = await connections.runtime();
  const { clock, db } = rt;
  const { ladder, usesRegistry, historyMs } = await readInstallation(db);
  checkHistory(connections, historyMs);
  if (usesRegistry && !settings.schemaRegistryUrl) {
    throw badSetting('this installation was set up with a schema registry. Set SCHEMA_REGISTRY_URL.');
  }
  await requireTopics(rt, ladder);
  await requireBinding(rt);
  const lineage = lineageOf(rt);
  const admitted = await lineage.admit(rt.names.scheduleReaders);
  // Asks the registry, if there is one, for the schema that release will need.
  await rt.wire.encodeDeliveries([]);

  const shared = {
    ...rt,
    settings,
    ladder: new LadderCache(db, clock, ladder),
    wake: new Wakeups(clock),
  };
  const runners: Record<Role, (context: ProcessorContext) => Promise<void>> = {
    router: (context) =>
      together(context.signal, [
        (signal) => runRouter({ ...context, signal }),
        (signal) => finishErasures({ ...context, signal }),
      ]),
    tier: runTiers,
    release: runRelease,
    scanner: runScanner,
    relay: runRelay,
    catalog: runCatalog,
    janitor: runJanitor,
    targets: (context) => runTargets(context, { allowed: settings.targetTopics, retry: settings.targetRetry }),
  };
  const loop = (what: string, step: (context: ProcessorContext) => Promise<void>) => (signal: AbortSignal) =>
    keepRunning({ clock, log, signal }, what, () => step({ ...shared, signal }));

  const presence = { processId: randomUUID(), host: hostname(), roles };
  const stop = new AbortController();
  const stopped = together(stop.signal, [
    ...roles.map((role) => loop(`run the ${role}`, (context) => admitted(context).then(() => runners[role](context)))),
    (signal) => lineage.watch(signal),
    loop('announce this process', async ({ signal }) => {
      await announceProcess(db, { ...presence, clockSkewMs: clock.skewMs });
      await clock.sleep(alignWait(clock, ANNOUNCE_EVERY_MS), signal);
    }),
    loop('check the topics', checkTopics),
  ]).finally(() => withdrawProcess(db, presence.processId).catch(() => {}));
  log.info({ roles, namespace: settings.namespace }, 'serving');
  return {
    roles,
    stop() {
      stop.abort();
      return stopped;
    },
  };
}

/** The history is the installation's. A process that was told of a longer one must not delete what its operator means to keep. */
function checkHistory({ settings: { historyMs: givenMs }, log }: Connections, storedMs: number): void {
  if (givenMs === undefined || givenMs === storedMs) return;
  const [given, stored] = [givenMs, storedMs].map(formatDuration);
  const message = `RIPEN_HISTORY is ${given}, but this installation keeps ${stored}. Run \`ripen setup --history ${given}\`, or unset it.`;
  if (givenMs > storedMs) throw badSetting(message);
  log.warn({}, message);
}

async function checkTopics(context: ProcessorContext): Promise<void> {
  for (const { topic, message } of await topicProblems(context, context.ladder.current())) {
    context.log.error({ topic }, message);
    await raiseAlarm(context.db, { kind: 'retention', subject: topic, message });
  }
  await context.clock.sleep(CHECK_TOPICS_EVERY_MS, context.signal);
}
