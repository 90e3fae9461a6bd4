// The Node processes of a run. None outlives the benchmark.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { peakMb } from './usage.js';

const STOP_WITHIN_MS = 15_000;
const KEPT_CHARS = 4000;
const living = new Set();
process.on('exit', () => {
  for (const child of living) child.kill('SIGKILL');
});

export class Child {
  output = '';
  ended = false;

  /** With `profile`, a folder, the process writes a CPU profile of each thread there as it exits. */
  constructor(name, args, { env, profile, ipc = false } = {}) {
    const flags = profile ? ['--cpu-prof', `--cpu-prof-dir=${profile}/${name}`] : [];
    this.name = name;
    this.profiled = Boolean(profile);
    this.process = spawn(process.execPath, [...flags, ...args], {
      env: { ...process.env, ...env },
      stdio: ['pipe', 'pipe', 'pipe', ...(ipc ? ['ipc'] : [])],
    });
    this.pid = this.process.pid;
    living.add(this.process);
    for (const stream of [this.process.stdout, this.process.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        this.output = (this.output + text).slice(-KEPT_CHARS);
      });
    }
    this.exited = once(this.process, 'close').then(([code]) => {
      this.ended = true;
      living.delete(this.process);
      return code;
    });
  }

  failure() {
    return new Error(`${this.name} ended unexpectedly:\n${this.output}`);
  }

  async succeeded() {
    if ((await this.exited) !== 0) throw this.failure();
  }

  /** Waits for its end, and returns its exit code, its time from now, and its peak memory. */
  async watch() {
    const startedAt = performance.now();
    let mb;
    const timer = setInterval(() => {
      mb = peakMb(this.pid) ?? mb;
    }, 20);
    const code = await this.exited;
    clearInterval(timer);
    return { code, ms: Math.round(performance.now() - startedAt), mb };
  }

  /** The next message. Rejects if the process ends first. */
  message() {
    if (this.ended) return Promise.reject(this.failure());
    return new Promise((resolve, reject) => {
      const onClose = () => reject(this.failure());
      this.process.once('close', onClose).once('message', (message) => {
        this.process.off('close', onClose);
        resolve(message);
      });
    });
  }

  ask(question) {
    this.process.send(question, () => {});
    return this.message();
  }

  kill() {
    this.process.kill('SIGKILL');
    return this.exited;
  }

  /** Only a profile is worth the wait for an orderly exit. */
  async stop() {
    if (this.profiled) {
      this.process.kill('SIGTERM');
      await Promise.race([this.exited, sleep(STOP_WITHIN_MS, undefined, { ref: false })]);
    }
    await this.kill();
  }
}
