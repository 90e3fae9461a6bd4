/** Creates and starts a local Postgres. */

import { existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { RipenError } from '../core/errors.js';
import { type LaunchOptions, type LocalServer, launch, type ServerRecipe } from './local-server.js';
import { freePort, LOOPBACK } from './ports.js';
import { outputOf, requirePath } from './programs.js';
import { Workspace } from './workspace.js';

type Settings = Record<string, string | number>;

/** Durability stays on, so that what is measured or survives here does so in production too. */
export const POSTGRES_SETTINGS: Settings = {
  fsync: 'on',
  synchronous_commit: 'on',
  max_connections: 300,
  shared_buffers: '512MB',
  max_wal_size: '4GB',
};

export interface PostgresOptions extends LaunchOptions {
  port?: number;
  /** Overrides of postgresql.conf. */
  settings?: Settings;
  /** Runs before the server starts, to write pg_hba.conf or certificates. `owner` is set when this process is root. */
  configure?(dataDir: string, owner: { uid: number; gid: number } | undefined): void | Promise<void>;
}

export interface PostgresServer extends LocalServer {
  readonly port: number;
  /** For the superuser `postgres`, who needs no password. */
  readonly databaseUrl: string;
}

/** Starts Postgres on loopback, from its installed binaries. */
export async function startPostgres(options: PostgresOptions = {}): Promise<PostgresServer> {
  const { dir, signal } = options;
  const bin = await requirePath('postgres');
  const user = process.getuid?.() === 0 ? await unprivilegedUser() : undefined;
  const port = options.port ?? (await freePort());
  const settings = {
    ...POSTGRES_SETTINGS,
    port,
    listen_addresses: LOOPBACK,
    unix_socket_directories: '',
    ...options.settings,
  };

  // SIGKILL would leave shared memory behind. SIGQUIT is as quick, and SIGINT spares kept data a recovery.
  const lastSignal = dir ? 'SIGINT' : 'SIGQUIT';
  const title = user && dir ? `Postgres, which cannot run as root and uses ${dir} as uid ${user.uid},` : 'Postgres';
  const workspace = new Workspace({ title, errorCode: 'database-unavailable', dir, user, lastSignal });
  const data = join(workspace.dir, 'data');
  const flags = Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  const recipe: ServerRecipe = {
    async prepare() {
      if (!existsSync(data)) {
        // Made aside, so that an interrupted first run leaves no half-made cluster.
        const draft = `${data}.new`;
        rmSync(draft, { recursive: true, force: true });
        const args = ['-D', draft, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--locale=C'];
        await workspace.run(join(bin, 'initdb'), dir ? args : [...args, '--no-sync'], signal);
        renameSync(draft, data);
      }
      await options.configure?.(data, user);
    },
    // On macOS the server refuses to start without a valid locale in its environment.
    spawn: () => workspace.spawn(join(bin, 'postgres'), ['-D', data, ...flags], { LC_ALL: 'C', ...options.env }),
    isReady: (running) => readyPid(data) === running.pid && running.isAlive(),
    shutdownSignal: 'SIGINT',
  };
  const databaseUrl = `postgres://postgres@${LOOPBACK}:${port}/postgres`;
  return Object.assign(await launch(workspace, recipe, signal), { port, databaseUrl });
}

/** Reads the status line of the pid file, as `pg_ctl` does. */
function readyPid(data: string): number | null {
  try {
    const lines = readFileSync(join(data, 'postmaster.pid'), 'utf8').split('\n');
    return lines[7]?.trim() === 'ready' ? Number(lines[0]) : null;
  } catch {
    return null;
  }
}

async function unprivilegedUser(): Promise<{ uid: number; gid: number }> {
  for (const name of ['postgres', 'nobody']) {
    const ids = /uid=(\d+).*?gid=(\d+)/.exec((await outputOf('/usr/bin/id', [name])) ?? '');
    if (ids) return { uid: Number(ids[1]), gid: Number(ids[2]) };
  }
  throw new RipenError(
    'database-unavailable',
    'Postgres cannot run as root, and there is no user "postgres" or "nobody". Run as another user, or set DATABASE_URL.',
  );
}
