/** One process under test, in a folder of its own. It does not outlive the harness. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from './waiting.mjs';

const STOP_PATIENCE_MS = 60_000;

export class Member {
  isFrozen = false;
  #running;
  #lives = 0;
  #isExpectedToRun = false;

  /**
   * It has started once its output matches `greeting`. `onCrash` hears of a process that ends unasked after that, or
   * does not end when asked.
   */
  constructor({ name, workspace, args, env, onCrash, greeting = /^serving$|"serving"/m }) {
    Object.assign(this, { name, workspace, args, env, onCrash, greeting });
  }

  /** Ripen refuses to start while a server is away, so this tries again, as a supervisor would. */
  async start() {
    await until(`${this.name} to start`, () => {
      if (!this.#running?.isAlive()) {
        this.#running = this.workspace.spawn(process.execPath, this.args, { ...this.env, FAULTS_LIFE: ++this.#lives });
      }
      return this.greeting.test(this.#running.output());
    });
    const running = this.#running;
    this.#isExpectedToRun = true;
    running.exited.then((code) => {
      if (!this.#isExpectedToRun || running !== this.#running) return;
      this.onCrash(`${this.name} exited with ${code}: ${running.output().slice(-600)}`);
    });
  }

  /** The lines that its latest life has written. */
  lines() {
    return this.#running.output().split('\n').slice(0, -1);
  }

  signal(name) {
    if (name === 'SIGSTOP' || name === 'SIGCONT') this.isFrozen = name === 'SIGSTOP';
    if (this.#running?.isAlive()) process.kill(this.#running.pid, name);
  }

  async kill() {
    this.#isExpectedToRun = false;
    this.signal('SIGKILL');
    await this.#running?.exited;
  }

  async stop() {
    this.#isExpectedToRun = false;
    this.signal('SIGTERM');
    await Promise.race([this.#running.exited, sleep(STOP_PATIENCE_MS, undefined, { ref: false })]);
    if (this.#running.isAlive()) this.onCrash(`${this.name} was still running ${STOP_PATIENCE_MS} ms after SIGTERM`);
    await this.kill();
  }

  skew(ms) {
    writeFileSync(join(this.workspace.dir, 'skew'), String(ms));
    this.signal('SIGUSR2');
  }

  async close() {
    await this.kill();
    await this.workspace.close();
  }
}
