/** `--port` and `--host`, for the long-running commands that serve only health checks and metrics. */
import type { Command } from 'commander';
import { invalidInput } from '../core/errors.js';
import type { ProbeOptions } from '../http/probes.js';
import type { Invocation } from './action.js';
import { wholeNumber } from './flags/values.js';

export interface ProbeFlags {
  port?: number;
  host?: string;
}

export function addProbeFlags(command: Command): Command {
  return command
    .optionsGroup('Health and metrics:')
    .option('--port <n>', 'serve /healthz, /readyz and /metrics', wholeNumber('--port', 0, 65_535))
    .option('--host <address>', 'where to listen; default 127.0.0.1');
}

/** Serves them while `work` runs. The port is opened first, so that one that is taken causes no rebalance. */
export async function withProbes<T>(
  { connections: { log }, options: { port, host }, env }: Invocation<ProbeFlags>,
  subject: Pick<ProbeOptions, 'checks' | 'metrics'>,
  work: () => Promise<T>,
): Promise<T> {
  if (port === undefined) {
    if (host !== undefined) throw invalidInput('flags', '--host needs --port.');
    return work();
  }
  const { startProbes } = await import('../http/probes.js');
  const { tokensOf } = await import('../http/access.js');
  const server = await startProbes({ ...subject, port, host, log, ...tokensOf(env) });
  log.info({ url: server.url }, 'listening');
  return work().finally(() => server.stop());
}
