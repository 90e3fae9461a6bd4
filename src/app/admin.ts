/** `ripen setup`, `ripen serve` and `ripen delay-line` as library calls, loaded only when used. */
import { invalidInput } from '../core/errors.js';
import type { Role } from '../core/roles.js';
import type { DelayLineOptions } from '../processors/delay-line/rules.js';
import type { ServiceDatabase } from '../store/user-transactions/adapter.js';
import { Connections } from './connections.js';
import type { DelayLine } from './delay-line.js';
import type { Server } from './serve.js';
import type { ServiceSetupOptions, ServiceSetupReport } from './service-setup.js';
import type { ConnectOptions } from './settings.js';
import type { SetupOptions, SetupReport } from './setup.js';

/** Prepares a service's own database, and nothing else. Safe to repeat and to race. */
export function setup(
  options: ConnectOptions<unknown> & ServiceSetupOptions & { serviceDatabase: ServiceDatabase<unknown> },
): Promise<ServiceSetupReport>;
/** Creates or migrates topics, tables and schemas. Safe to repeat and to race. */
export function setup(options?: ConnectOptions & SetupOptions): Promise<SetupReport>;
export async function setup(options: ConnectOptions<unknown> & SetupOptions & ServiceSetupOptions = {}) {
  const { small, partitions, replicationFactor, tiers, horizon, rebind, accept, serviceName, ...rest } = options;
  const connections = new Connections(rest);
  try {
    if (options.serviceDatabase !== undefined || serviceName !== undefined) {
      return await (await import('./service-setup.js')).runServiceSetup(connections, options);
    }
    if (connections.namespaces.length > 1)
      throw invalidInput('namespaces', 'namespaces is for serve. Call setup for each namespace.');
    const { runSetup } = await import('./setup.js');
    return await runSetup(connections, { small, partitions, replicationFactor, tiers, horizon, rebind, accept });
  } finally {
    await connections.close();
  }
}

/** Runs the processors in this process: all roles, unless `roles` names some. */
export async function serve(options: ConnectOptions & { roles?: readonly Role[] | undefined } = {}): Promise<Server> {
  const { roles, ...rest } = options;
  const connections = new Connections(rest);
  try {
    const { startServer } = await import('./serve.js');
    const server = await startServer(connections, roles);
    return { roles: server.roles, stop: () => server.stop().finally(() => connections.close()) };
  } catch (error) {
    await connections.close();
    throw error;
  }
}

/** Passes every record of one topic on to another, in order, a fixed time later. It needs only Kafka. */
export async function delayLine(options: ConnectOptions & DelayLineOptions): Promise<DelayLine> {
  const { from, to, delay, group, accept, ...rest } = options;
  const connections = new Connections(rest);
  try {
    const { startDelayLine } = await import('./delay-line.js');
    const line = await startDelayLine(connections, { from, to, delay, group, accept });
    return { metrics: line.metrics, stop: () => line.stop().finally(() => connections.close()) };
  } catch (error) {
    await connections.close();
    throw error;
  }
}
