/**
 * Runs the HTTP server in a thread of its own, so that no request can keep the processors' event loop busy or take
 * their Postgres connections. The two threads share nothing. The server only asks for the processors' counters.
 */
import { Worker } from 'node:worker_threads';
import { systemClock } from '../app/clock.js';
import type { Connections } from '../app/connections.js';
import type { ConnectOptions, Environment } from '../app/settings.js';
import { type ErrorCode, RipenError } from '../core/errors.js';
import { keepRunning } from '../runtime/loops.js';
import { tokensOf } from './access.js';
import { countersOf } from './counting.js';
import type { HttpOptions, HttpServer } from './server.js';

export interface ThreadData {
  settings: ConnectOptions;
  env: Environment;
  options: HttpOptions;
}

export type FromThread =
  | { is: 'listening'; url: string }
  | { is: 'refused'; code: ErrorCode; message: string; field: string | undefined }
  | { is: 'asking' };

export type ToThread = { is: 'counters'; counters: Map<string, object> } | { is: 'stop' };

interface Thread {
  url: string;
  /** Rejects unless the thread ended because it was told to. */
  ended: Promise<void>;
  stop(): void;
}

const MAX_POOL_SIZE = 5;
const SHARED_POOL_SIZE = 10;
// V8 collects sooner in a small heap. The largest body takes up to two thirds of this one while it is being checked.
// Less room for new objects slows pull down by a tenth, and does not lower the peak under large bodies.
const HEAP = { maxOldGenerationSizeMb: 192, maxYoungGenerationSizeMb: 48 };

/**
 * `connections` are the processors', and `env` is what they were made from, with the tokens. A thread that fails is
 * started again on the same port, while the processors go on.
 */
export async function startHttpThread(
  connections: Connections,
  env: Environment,
  address: Pick<HttpOptions, 'port' | 'host' | 'apiNeedsToken'>,
): Promise<HttpServer> {
  const options = { apiNeedsToken: true, ...address, ...tokensOf(env) };
  const { log, namespaces } = connections;
  if (namespaces.length === 1) await connections.runtime();
  const counted = namespaces.map(async (each) => [each.names.namespace, await countersOf(each)] as const);
  const counters = new Map(await Promise.all(counted));
  const { brokers, databaseUrl, schemaRegistryUrl, namespace, logLevel } = connections.settings;
  const poolSize = Math.min(connections.settings.poolSize, namespaces.length > 1 ? SHARED_POOL_SIZE : MAX_POOL_SIZE);
  const which = namespaces.length > 1 ? { namespaces: connections.settings.namespaces } : { namespace };
  const settings = { brokers, databaseUrl, schemaRegistryUrl, logLevel, poolSize, ...which };
  // `ripen dev` may have chosen to do without the registry that the environment names.
  const data = { settings, env: { ...env, SCHEMA_REGISTRY_URL: undefined } };
  const listenAt = (port: number) => startThread({ ...data, options: { ...options, port } }, counters);

  let first: Thread | undefined = await listenAt(options.port);
  const { url } = first;
  const stop = new AbortController();
  const { signal } = stop;
  const stopped = keepRunning({ clock: systemClock, log, signal }, 'serve HTTP', async () => {
    const thread = first ?? (await listenAt(Number(new URL(url).port || 80)));
    first = undefined;
    if (signal.aborted) thread.stop();
    signal.addEventListener('abort', thread.stop);
    await thread.ended.finally(() => signal.removeEventListener('abort', thread.stop));
  });
  return {
    url,
    stop() {
      stop.abort();
      return stopped;
    },
  };
}

function startThread(workerData: ThreadData, counters: Map<string, object>): Promise<Thread> {
  const worker = new Worker(new URL('./thread-main.js', import.meta.url), { workerData, resourceLimits: HEAP });
  const tell = (message: ToThread) => worker.postMessage(message);
  const ended = new Promise<void>((resolve, reject) => {
    worker.on('error', reject);
    worker.on('exit', (code) => (code === 0 ? resolve() : reject(new Error(`its thread ended with code ${code}.`))));
  });
  return new Promise((resolve, reject) => {
    ended.catch(reject);
    worker.on('message', (message: FromThread) => {
      if (message.is === 'asking') tell({ is: 'counters', counters });
      else if (message.is === 'listening') resolve({ url: message.url, ended, stop: () => tell({ is: 'stop' }) });
      else reject(new RipenError(message.code, message.message, { field: message.field }));
    });
  });
}
