/** Makes sure that a local server and its temporary files do not outlive the process that started them. */

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { type ErrorCode, RipenError } from '../core/errors.js';

/**
 * The watchdog hears the pid of the workspace's current process, or an empty line when there is none. Its input ends
 * when this process closes it or dies, by `kill -9` too, so one path cleans up in every case. It has a session of its
 * own, out of reach of Ctrl-C. Arguments: the signal that ends the process, and the folder to remove.
 */
const WATCHDOG = `
trap '' INT TERM HUP
PATH="$PATH:/usr/bin:/bin"
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then
  kill -s "$1" -- "-$pid"; kill -s CONT -- "-$pid"
  waits=0
  while kill -0 "$pid" && [ $((waits += 1)) -le 150 ]; do sleep 0.1; done
  kill -s KILL -- "-$pid"
fi
[ -z "$2" ] || rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }
`;

export interface WorkspaceOptions {
  /** Names the program in errors. */
  title: string;
  errorCode: ErrorCode;
  /** A folder that is kept. Without it, a temporary one is made under `parent` and removed at the end. */
  dir?: string;
  parent?: string;
  /** The account that owns the folder and runs the programs. */
  user?: { uid: number; gid: number };
  /** Ends a process that is still running when the workspace closes, or this process dies. */
  lastSignal?: NodeJS.Signals;
}

export interface Running {
  /** Undefined if the program could not be started. */
  pid: number | undefined;
  /** Resolves with the exit code, or null after a signal. Never rejects. */
  exited: Promise<number | null>;
  isAlive(): boolean;
  /** All that this process has written so far. */
  output(): string;
}

/** A folder, and one process at a time working in it. Neither outlives this process, unless the folder was given. */
export class Workspace {
  readonly dir: string;
  readonly logFile: string;
  readonly #options: WorkspaceOptions;
  readonly #watchdog: ChildProcess;
  readonly #cleaned: Promise<unknown>;
  #closed = false;

  constructor(options: WorkspaceOptions) {
    const { dir, parent = tmpdir(), user, lastSignal = 'SIGKILL' } = options;
    this.#options = options;
    mkdirSync(dir ?? parent, { recursive: true });
    this.dir = resolve(dir ?? mkdtempSync(join(parent, 'ripen-')));
    this.logFile = join(this.dir, 'output.log');
    if (user) chownSync(this.dir, user.uid, user.gid);
    const args = ['-c', WATCHDOG, 'ripen-watchdog', lastSignal.slice(3), dir ? '' : this.dir];
    this.#watchdog = spawn('/bin/sh', args, { cwd: '/', detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
    // A pid is withdrawn when its process exits, which may be after the watchdog's input has been closed.
    this.#watchdog.stdin?.on('error', () => {});
    this.#cleaned = once(this.#watchdog, 'exit').catch(() => {});
  }

  /** Starts a program in a process group of its own, with its output in `logFile`. */
  spawn(program: string, args: string[], env?: NodeJS.ProcessEnv): Running {
    if (this.#closed) throw new RipenError('closed', `${this.#options.title} was stopped for good. Start a new one.`);
    const log = openSync(this.logFile, 'a', 0o600);
    const logStart = statSync(this.logFile).size;
    const child = spawn(program, args, {
      ...this.#options.user,
      cwd: this.dir,
      env: { ...process.env, ...env },
      detached: true,
      stdio: ['ignore', log, log],
    });
    this.#watchdog.stdin?.write(`${child.pid ?? ''}\n`);
    closeSync(log);
    let alive = true;
    let spawnError = '';
    const exited = new Promise<number | null>((done) => {
      child.once('exit', done);
      child.once('error', (error) => {
        spawnError = error.message;
        done(null);
      });
    }).finally(() => {
      alive = false;
      this.#watchdog.stdin?.write('\n');
    });
    const output = () => spawnError || readFileSync(this.logFile).subarray(logStart).toString();
    return { pid: child.pid, exited, isAlive: () => alive, output };
  }

  /** Runs a program to its end, and throws with its last lines if it fails. After an abort, `close` ends it. */
  async run(program: string, args: string[], signal?: AbortSignal, env?: NodeJS.ProcessEnv): Promise<void> {
    signal?.throwIfAborted();
    const running = this.spawn(program, args, env);
    const code = await new Promise((done, fail) => {
      const abort = () => fail(signal?.reason);
      signal?.addEventListener('abort', abort, { once: true });
      running.exited.then(done).finally(() => signal?.removeEventListener('abort', abort));
    });
    if (code !== 0) throw this.failure(`could not be prepared, because ${basename(program)} failed`, running);
  }

  /** An error that carries the program's last words, since its log is about to be removed. */
  failure(what: string, running: Running): RipenError {
    const lines = running.output().split('\n');
    const telling = lines.filter((line) => line.trim() && !/^\s+(at |\.\.\. \d+ more)|^\[INFO\]/.test(line));
    const tail = telling.slice(-12).map((line) => `\n  ${line.slice(0, 400)}`);
    return new RipenError(this.#options.errorCode, `${this.#options.title} ${what}.${tail.join('')}`);
  }

  /** Ends the process and removes a temporary folder. Safe to repeat. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#watchdog.stdin?.end();
    await this.#cleaned;
  }
}
