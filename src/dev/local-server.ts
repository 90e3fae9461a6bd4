/**
 * What the local Kafka, Postgres and registry share: starting a process, waiting until it is ready, and stopping or
 * freezing it.
 */

import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Running, Workspace } from './workspace.js';

const START_TIMEOUT_MS = 180_000;
const KILL_TIMEOUT_MS = 5000;
const SHUTDOWN_TIMEOUT_MS = 60_000;

export interface LaunchOptions {
  /** Keeps the server's data here, and starts from what is there. The default is a folder that `stop` removes. */
  dir?: string;
  /** Added to the server's environment. */
  env?: NodeJS.ProcessEnv;
  progress?: (line: string) => void;
  /** Gives up starting, and leaves nothing behind. It has no effect on a server that has started. */
  signal?: AbortSignal;
}

/** A server process on this machine. Call one method at a time. */
export interface LocalServer {
  /** The current process: it changes with `restart`. */
  readonly pid: number;
  readonly dir: string;
  readonly logFile: string;
  /** Ends the server for good, and removes a temporary folder. Safe to repeat. */
  stop(): Promise<void>;
  /** Shuts down in good order, keeping the data for `restart`. */
  shutDown(): Promise<void>;
  /** `kill -9` of the server and its children, keeping the data for `restart`. */
  kill(): Promise<void>;
  /** Starts again on the same ports and data, after `shutDown` if it is running. Resolves when it is ready. */
  restart(): Promise<void>;
  /** Suspends the server and its children: connections stay open, and nothing answers. */
  freeze(): void;
  thaw(): void;
}

export interface ServerRecipe {
  /** Runs once, before the first start. */
  prepare?(): Promise<void>;
  spawn(): Running;
  isReady(running: Running): boolean | Promise<boolean>;
  shutdownSignal: NodeJS.Signals;
}

/** Starts a server in the workspace and waits until it is ready. On failure the workspace is closed. */
export async function launch(workspace: Workspace, recipe: ServerRecipe, signal?: AbortSignal): Promise<LocalServer> {
  let running: Running;
  let frozen: number[] = [];

  async function start(signal?: AbortSignal): Promise<void> {
    running = recipe.spawn();
    const deadline = performance.now() + START_TIMEOUT_MS;
    while (!(await recipe.isReady(running))) {
      signal?.throwIfAborted();
      if (!running.isAlive()) throw workspace.failure('exited while starting', running);
      if (performance.now() > deadline) {
        throw workspace.failure(`was not ready after ${START_TIMEOUT_MS / 1000} s`, running);
      }
      await sleep(100);
    }
  }

  function freeze(): void {
    if (!running.isAlive() || running.pid === undefined) return;
    // The parent first, so that it forks nothing after its children are listed.
    send([running.pid], 'SIGSTOP');
    frozen = [running.pid, ...childrenOf(running.pid)];
    send(frozen, 'SIGSTOP');
  }

  function thaw(): void {
    send(frozen.splice(0), 'SIGCONT');
  }

  async function kill(): Promise<void> {
    freeze();
    const killed = frozen.splice(0).reverse();
    send(killed, 'SIGKILL');
    await running.exited;
    // Postgres refuses to start while a backend of its last run is still dying.
    const giveUpAt = performance.now() + KILL_TIMEOUT_MS;
    while (killed.some(exists) && performance.now() < giveUpAt) await sleep(20);
  }

  async function shutDown(): Promise<void> {
    thaw();
    if (!running.isAlive() || running.pid === undefined) return;
    send([running.pid], recipe.shutdownSignal);
    await Promise.race([running.exited, sleep(SHUTDOWN_TIMEOUT_MS, undefined, { ref: false })]);
    await kill();
  }

  try {
    await recipe.prepare?.();
    await start(signal);
  } catch (error) {
    await workspace.close();
    throw error;
  }
  return {
    get pid() {
      return running.pid as number;
    },
    dir: workspace.dir,
    logFile: workspace.logFile,
    freeze,
    thaw,
    kill,
    shutDown,
    restart: () => shutDown().then(() => start()),
    stop() {
      thaw();
      return workspace.close();
    },
  };
}

function send(pids: number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
    }
  }
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Each Postgres backend has a session of its own, so a signal to the process group would miss it. */
function childrenOf(parent: number): number[] {
  const table = execFileSync('ps', ['-A', '-o', 'pid=', '-o', 'ppid='], { encoding: 'utf8' });
  return [...table.matchAll(new RegExp(`^ *(\\d+) +${parent}$`, 'gm'))].map((row) => Number(row[1]));
}
