import type { Command } from 'commander';
import { invalidInput } from '../../core/errors.js';
import { ROLES } from '../../core/roles.js';
import { action, type Invocation } from '../action.js';
import { commaList, examples, wholeNumber } from '../flags/values.js';
import { aborted } from '../signals.js';

interface Flags {
  roles?: string[];
  port?: number;
  host?: string;
}

export function register(program: Command): void {
  program
    .command('serve')
    .summary('run the processors')
    .description('Run the processors. Start more to share the work. SIGTERM drains, commits and leaves the groups.')
    .option('--roles <list>', `default all: ${ROLES.join(', ')}`, commaList)
    .option(
      '--port <n>',
      'also serve health and metrics; with RIPEN_HTTP_TOKEN, the API and the dashboard',
      wholeNumber('--port', 0, 65_535),
    )
    .option('--host <address>', 'where to listen; default 127.0.0.1')
    .addHelpText(
      'after',
      examples(
        'ripen serve --port 8080',
        'ripen serve --roles router,release',
        'ripen serve --namespaces billing,orders',
      ),
    )
    .action(action(serve, { logLevel: 'info' }));
}

async function serve({ connections, options, env, stopSignal }: Invocation<Flags>): Promise<void> {
  const { roles, port, host } = options;
  if (host !== undefined && port === undefined) throw invalidInput('flags', '--host needs --port.');
  const { startServer } = await import('../../app/serve.js');
  const signal = stopSignal();
  // HTTP first: a port that is taken must not make the groups rebalance.
  let http: { url: string; stop(): Promise<void> } | undefined;
  if (port !== undefined) {
    const { startHttpThread } = await import('../../http/thread.js');
    http = await startHttpThread(connections, env, { port, host });
  }
  let server: Awaited<ReturnType<typeof startServer>> | undefined;
  try {
    server = await startServer(connections, roles);
    if (http) connections.log.info({ url: http.url }, 'listening');
    await aborted(signal);
    connections.log.info({}, 'stopping');
  } finally {
    await Promise.all([http?.stop(), server?.stop()]);
  }
  connections.log.info({}, 'stopped');
}
