/** `ripen dev`: local servers, every role and the dashboard, until Ctrl-C. */

import type { Command } from 'commander';
import type { Connections } from '../../app/connections.js';
import { findDevStack, publishDevStack } from '../../app/dev-stack-file.js';
import type { Environment } from '../../app/settings.js';
import { RipenError } from '../../core/errors.js';
import type { LocalInstallation } from '../../dev/installation.js';
import { type LocalInvocation, localAction } from '../action.js';
import { examples, wholeNumber } from '../flags/values.js';
import { note, print, printJson } from '../output/output.js';
import { tableLines } from '../output/table.js';
import { aborted } from '../signals.js';

interface Flags {
  port?: number;
  dataDir?: string;
  registry: boolean;
}

const USUAL_PORT = 8080;

export function register(program: Command): void {
  program
    .command('dev')
    .summary('run everything on this machine')
    .description(
      'Start Kafka, Postgres and a schema registry on loopback, unless the settings name them, and run every role ' +
        'and the dashboard. While it runs, other commands and programs find it with no settings.',
    )
    .option('--port <n>', `for HTTP; default ${USUAL_PORT}, or any free one`, wholeNumber('--port', 0, 65_535))
    .option('--data-dir <folder>', 'keep the data here between runs; without it, nothing is kept')
    .option('--no-registry', 'start no schema registry')
    .addHelpText('after', examples('ripen dev'))
    .action(localAction(dev));
}

async function dev({ options, env, json, stopSignal }: LocalInvocation<Flags>): Promise<void> {
  if (findDevStack()) throw new RipenError('closed', '`ripen dev` is already running. Use that one, or stop it first.');
  const { startInstallation } = await import('../../dev/installation.js');
  const { startServer } = await import('../../app/serve.js');
  const signal = stopSignal();
  const undo: (() => unknown)[] = [];
  try {
    const settings = { ...env, RIPEN_LOG_LEVEL: env.RIPEN_LOG_LEVEL || 'info' };
    const local = await startInstallation({ ...options, env: settings, progress: note, signal });
    undo.push(local.stop);
    const http = await listen(local.connections, env, options.port);
    undo.push(() => http.stop());
    const server = await startServer(local.connections);
    undo.push(() => server.stop());
    undo.push(publishDevStack(local.addresses));
    await announce(local, http.url, json);
    await aborted(signal);
    note('Stopping.');
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    for (const step of undo.reverse()) await step();
  }
}

async function listen(connections: Connections, env: Environment, port: number | undefined) {
  const { startHttpThread } = await import('../../http/thread.js');
  const at = (chosen: number) =>
    startHttpThread(connections, env, { port: chosen, host: '127.0.0.1', apiNeedsToken: false });
  return port === undefined ? at(USUAL_PORT).catch(() => at(0)) : at(port);
}

function announce({ addresses, named }: LocalInstallation, dashboard: string, json: boolean): Promise<void> {
  // An address that the user gave may hold a password.
  const databaseUrl = named.database ? undefined : addresses.databaseUrl;
  const schemaRegistryUrl = named.registry ? undefined : addresses.registryUrl;
  const { brokers, namespace } = addresses;
  if (json) return printJson({ dashboard, brokers, databaseUrl, schemaRegistryUrl, namespace });
  const rows = [
    ['Dashboard', dashboard],
    ['KAFKA_BROKERS', brokers.join(',')],
    ['DATABASE_URL', databaseUrl],
    ['SCHEMA_REGISTRY_URL', schemaRegistryUrl],
    ['RIPEN_NAMESPACE', namespace],
  ].filter(([, value]) => value !== undefined);
  return print(
    '',
    'Ripen is ready. Ctrl-C stops it.',
    '',
    ...tableLines([], rows).map((line) => `  ${line}`),
    '',
    'In another terminal, with no settings:',
    `  npx ripen schedule --id hello --delay 5s --payload '"hi"'`,
    '  npx ripen consume --group me',
  );
}
