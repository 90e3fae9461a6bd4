/**
 * `connect`: assembles the client that applications use. Consuming, watching and look-ups are loaded only when they are called.
 */

import { randomBytes } from 'node:crypto';
import type { ClientBase } from 'pg';
import type { ConsumeOptions, Consumer } from '../consumers/consumer.js';
import { messageOf, RipenError } from '../core/errors.js';
import type { Command } from '../core/model.js';
import { commandIds } from '../producers/command-ids.js';
import { outboxSink } from '../producers/outbox-sink.js';
import { OwnCommits } from '../producers/own-commits.js';
import { Producer, type Sink } from '../producers/producer.js';
import { Sender } from '../producers/sender.js';
import { callingRoute, outsideHandling } from '../runtime/handling.js';
import type { Service } from '../store/service/service.js';
import { openWire } from '../wire/index.js';
import type { AnyKinds, Ripen } from './api.js';
import { BindingGuard } from './binding-guard.js';
import { type Changes, changesOf } from './changes.js';
import { systemClock } from './clock.js';
import { Connections } from './connections.js';
import type { ConnectOptions } from './settings.js';

/**
 * Checks the settings and returns a client. A server is first contacted when something needs it, so commands with
 * `{ tx }` work while Kafka is down. Declare payload types as `connect<{ 'order-expiry': { orderId: number } }>()`.
 */
export async function connect<Kinds = AnyKinds, Tx = ClientBase>(
  options: ConnectOptions<Tx> = {},
): Promise<Ripen<Kinds, Tx>> {
  const connections = new Connections(options);
  // Many applications have a DATABASE_URL that was never meant for Ripen.
  const mayBeUnrelated = options.databaseUrl === undefined;
  const own = await openService(connections, new BindingGuard(connections, mayBeUnrelated));
  return openClient(connections, own, new BindingGuard(connections, mayBeUnrelated)).ripen as Ripen<Kinds, Tx>;
}

/** The service's own database, if one is named, with its outbox being relayed. */
export async function openService(connections: Connections, guard?: BindingGuard): Promise<OpenService | undefined> {
  const { serviceDatabase, brokers } = connections.settings;
  if (!serviceDatabase) return undefined;
  const service = await connections.service();
  if (brokers.length > 0)
    return { service, stopRelay: await (await import('./service.js')).startRelay(connections, guard) };
  connections.log.warn({}, "KAFKA_BROKERS is not set, so this process does not relay the service's outbox.");
  return { service };
}

interface OpenService {
  service: Service;
  stopRelay?(): Promise<void>;
}

type Stoppable = Pick<Consumer, 'stop'>;

interface Client {
  ripen: Ripen;
  /** For commands that are already made. */
  send: Sink;
  changes: Changes;
}

/** Closing the client closes the connections. */
export function openClient(connections: Connections, own?: OpenService, guard = new BindingGuard(connections)): Client {
  const { namespace, schemaRegistryUrl: registryUrl, sendTimeoutMs: timeoutMs } = connections.settings;
  const wire = openWire({ namespace, registryUrl });
  const running = new Set<Promise<Stoppable>>();
  const routes = new WeakMap<object, ConsumeOptions>();
  let sender: Sender | undefined;
  let closing: Promise<void> | undefined;
  let closed = false;
  let metrics = async () => '';

  function checkOpen(): void {
    if (closed) throw new RipenError('closed', 'this Ripen client is closed.');
  }

  const commits = new OwnCommits({ serviceDb: own?.service.db, clock: systemClock, timeoutMs });
  const before = async (commands: readonly Command[]) => {
    await guard.check();
    await commits.untilPassed(commands);
  };
  const toKafka: Sink = (commands) => {
    const topic = connections.names.schedule;
    sender ??= new Sender({ writer: connections.kafka.writer, wire, topic, timeoutMs, before });
    return sender.send(commands);
  };
  const producer = new Producer({
    namespace,
    clock: systemClock,
    mintId: commandIds(randomBytes),
    sinkFor(tx) {
      checkOpen();
      if (tx === undefined) return toKafka;
      // A service's own outbox keeps its commands until they can be relayed.
      if (!own || own.service.known?.is === 'ripen') guard.glance();
      return outboxSink(tx, { namespace, wire, clock: systemClock, commits, service: own?.service });
    },
  });
  const changes = changesOf(producer, async () => {
    const [rt] = await Promise.all([connections.runtime(), sender?.settled()]);
    if (own) await (await import('../ops/changes/catching-up.js')).untilRelayed(rt, own.service.db);
    return rt;
  });

  const send: Sink = (commands) => producer.order.send(commands, toKafka);

  /** Starts a consumer or a watcher, which `close` stops. */
  function untilClosed<Started extends Stoppable>(
    start: (onStopped: () => void) => Promise<Started>,
  ): Promise<Started> {
    if (closing) return Promise.reject(new RipenError('closed', 'this Ripen client is closed.'));
    const forget = () => running.delete(started);
    const started = start(forget);
    running.add(started);
    started.catch(forget);
    return started;
  }

  async function startConsumer(options: ConsumeOptions, onStopped: () => void): Promise<Consumer> {
    const { checkConsumeOptions, joinGroup } = await import('../consumers/consumer.js');
    const settings = checkConsumeOptions(options);
    const rt = await connections.runtime();
    const run = await joinGroup(rt, settings, options.from, own?.service);
    const render = async (source?: string) => (await import('../ops/metrics.js')).renderMetrics(rt, { source });
    metrics = render;
    for (const route of settings.routes.byName.values()) routes.set(route, options);
    const stop = new AbortController();
    const stopped = run(stop.signal).finally(onStopped);
    return {
      stop() {
        stop.abort();
        return unlessInHandler(stopped, (calling) => calling === options);
      },
      metrics: () => render(settings.name),
    };
  }

  /** A handler that waited for its own consumer to stop would wait for itself, so it is not made to. */
  function unlessInHandler(stopping: Promise<void>, isStopping: (calling: ConsumeOptions) => boolean): Promise<void> {
    const calling = routes.get(callingRoute() ?? {});
    if (!calling || !isStopping(calling)) return stopping;
    stopping.catch((error) => connections.log.error({}, `could not stop: ${messageOf(error)}`));
    return Promise.resolve();
  }

  async function close(): Promise<void> {
    // Consumers first: their last handlers may still schedule.
    await Promise.allSettled([...running].map(async (started) => (await started).stop()));
    closed = true;
    await producer.order.drain();
    await Promise.all([sender?.drain(), own?.stopRelay?.()]);
    await connections.close();
  }

  const ripen: Ripen = {
    schedule: (reminder, options) => producer.put('schedule', reminder, options),
    scheduleMany: (reminders, options) => producer.scheduleMany(reminders, options),
    replace: (reminder, options) => producer.put('replace', reminder, options),
    cancel: (what, options) => producer.cancel(what, options),
    reschedule: async (id, when) => (await changes.reschedule(id, when)) !== undefined,
    erase: changes.erase,
    async get(id) {
      checkOpen();
      const { lookUp } = await import('../ops/lookup/lookup.js');
      return lookUp(await connections.runtime(), id);
    },
    async *list(filter) {
      checkOpen();
      const { listAll } = await import('../ops/lookup/list.js');
      yield* listAll(await connections.runtime(), filter);
    },
    consume: (options) => untilClosed((onStopped) => startConsumer(options, onStopped)),
    watch: (options) =>
      untilClosed(async (onStopped) =>
        (await import('./watch.js')).startWatcher(connections, options, send, onStopped),
      ),
    metrics: () => metrics(),
    close() {
      closing ??= outsideHandling(close);
      return unlessInHandler(closing, () => true);
    },
  };
  return { ripen, changes, send };
}
