/** The launcher of local servers, which `npm start`, `npm test` and `ripen dev` share. */

import { join } from 'node:path';
import { dockerAnswers, type ServerName, type StartedServer, startContainer } from './containers.js';
import { installMissing } from './installers.js';
import { isCached } from './jars.js';
import { type KafkaNodeOptions, startKafkaNode } from './kafka-node.js';
import type { LaunchOptions } from './local-server.js';
import { startPostgres } from './postgres.js';
import { missingOf, type Prerequisite } from './programs.js';
import { startRegistry } from './registry.js';

export interface StackOptions extends Pick<KafkaNodeOptions, 'optimised'> {
  /** Whether to include a schema registry. */
  registry: boolean;
  progress?: (line: string) => void;
  /** Keeps the servers' data here from one run to the next. Without it, `stop` leaves nothing on disk. */
  dataDir?: string;
  /** Gives up starting, and leaves nothing behind. Once the stack has started, call `stop`. */
  signal?: AbortSignal;
  /** Where servers are named. Default: this process's environment. */
  env?: Readonly<Record<string, string | undefined>>;
}

export interface Stack {
  brokers: string[];
  databaseUrl: string;
  registryUrl?: string;
  /** Stops the servers that were started, and none that the environment named. Safe to repeat. */
  stop(): Promise<void>;
}

interface ServerKind {
  title: string;
  variable: string;
  start(options: LaunchOptions & Pick<StackOptions, 'optimised'>): Promise<StartedServer>;
}

const SERVERS: Record<ServerName, ServerKind> = {
  kafka: {
    title: 'Kafka',
    variable: 'KAFKA_BROKERS',
    start: (options) => startKafkaNode(options).then(({ broker, stop }) => ({ address: broker, stop })),
  },
  postgres: {
    title: 'Postgres',
    variable: 'DATABASE_URL',
    start: (options) => startPostgres(options).then(({ databaseUrl, stop }) => ({ address: databaseUrl, stop })),
  },
  registry: {
    title: 'Schema registry',
    variable: 'SCHEMA_REGISTRY_URL',
    start: (options) => startRegistry(options).then(({ registryUrl, stop }) => ({ address: registryUrl, stop })),
  },
};

/**
 * Provides Kafka, Postgres and optionally a registry. Each is the one named in the environment; else a process on
 * loopback; else a container; else a process once its programs have been installed.
 * Nothing that it starts outlives this process, however that ends.
 */
export async function startStack(options: StackOptions): Promise<Stack> {
  const { registry, progress, dataDir, signal, optimised, env = process.env } = options;
  const names: ServerName[] = registry ? ['kafka', 'postgres', 'registry'] : ['kafka', 'postgres'];
  const named = (name: ServerName) => env[SERVERS[name].variable]?.trim();
  const inDocker = await prepare(
    names.filter((name) => !named(name)),
    options,
  );
  signal?.throwIfAborted();

  // The first failure calls the other starts off, and is the one reported.
  const giveUp = new AbortController();
  const abort = () => giveUp.abort(signal?.reason);
  signal?.addEventListener('abort', abort, { once: true });
  const started = new Map<ServerName, StartedServer>();

  async function provide(name: ServerName): Promise<void> {
    const { title, variable, start } = SERVERS[name];
    const address = named(name);
    if (address) {
      started.set(name, { address, stop: async () => {} });
      // The address is not shown, since it may hold a password.
      return progress?.(`${title}: using ${variable}`);
    }
    progress?.(`${title}: starting`);
    const server = inDocker.includes(name)
      ? await startContainer(name, progress)
      : await start({ dir: dataDir && join(dataDir, name), progress, optimised, signal: giveUp.signal });
    started.set(name, server);
    progress?.(`${title}: ready at ${server.address}`);
  }

  await Promise.all(names.map((name) => provide(name).catch((error) => giveUp.abort(error))));
  signal?.removeEventListener('abort', abort);

  let stopped: Promise<unknown> | undefined;
  async function stop(): Promise<void> {
    stopped ??= Promise.all([...started.values()].map((server) => server.stop()));
    await stopped;
  }

  const kafka = started.get('kafka');
  const postgres = started.get('postgres');
  if (giveUp.signal.aborted || !kafka || !postgres) {
    await stop();
    throw giveUp.signal.reason;
  }
  const brokers = kafka.address.split(/[\s,]+/).filter(Boolean);
  return { brokers, databaseUrl: postgres.address, registryUrl: started.get('registry')?.address, stop };
}

/** Returns the servers that will run in Docker, and installs what the others lack, all at once. */
async function prepare(names: ServerName[], options: StackOptions): Promise<ServerName[]> {
  const lacks = await Promise.all(names.map((name) => missingOf(needsOf(name))));
  const unready = names.filter((_, index) => lacks[index]?.length);
  if (unready.length === 0) return [];
  // A container cannot keep a data folder.
  if (!options.dataDir && (await dockerAnswers())) return unready;
  await installMissing([...new Set(lacks.flat())], options);
  return [];
}

function needsOf(name: ServerName): Prerequisite[] {
  if (name === 'postgres') return ['postgres'];
  return isCached(name) ? ['java'] : ['java', 'maven'];
}
