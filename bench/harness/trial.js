// One run of one system: a database and a namespace of its own, its processes, and the check of what they did.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { Child } from './children.js';
import { LIVE } from './jobs.js';
import { sum } from './numbers.js';

const WORKER = fileURLToPath(new URL('./worker.js', import.meta.url));
const SLOW_LINK = fileURLToPath(new URL('./slow-link.js', import.meta.url));
const STALL_MS = 120_000;
const POLL_MS = 25;

export const MAIN_GROUP = 'main';

export class Trial {
  name = `bench_${randomBytes(4).toString('hex')}`;
  workers = [];
  /** Processes whose end fails the run. */
  watched = new Set();
  #cleanups = [];
  #closed;

  /** `context` has the servers and the flags. */
  constructor(context, scenario, system) {
    Object.assign(this, { context, scenario, system });
    this.databaseUrl = Object.assign(new URL(context.databaseUrl), { pathname: `/${this.name}` }).href;
    /** The same database, as `serve` and the workers reach it. */
    this.remoteUrl = this.databaseUrl;
  }

  /** A size at this run's scale. */
  scaled(count, least = 100) {
    return Math.max(least, Math.round(count * this.context.scale));
  }

  defer(cleanup) {
    this.#cleanups.push(cleanup);
  }

  close() {
    this.#closed ??= (async () => {
      for (const cleanup of this.#cleanups.reverse()) {
        try {
          await cleanup();
        } catch (error) {
          console.error(`Could not clean up all of ${this.name}: ${error.message}`);
        }
      }
    })();
    return this.#closed;
  }

  async createDatabase(groups) {
    const { admin } = this.context;
    await admin.query(`create database ${this.name}`);
    // A plain drop waits a little for connections that are still closing. Forcing those would crash a peer's pool.
    const drop = `drop database ${this.name}`;
    this.defer(() => admin.query(drop).catch(() => admin.query(`${drop} with (force)`)));
    this.db = new pg.Pool({ connectionString: this.databaseUrl, max: 4, idleTimeoutMillis: 0 });
    // A forced drop ends idle connections. A query's own failure still rejects.
    this.db.on('error', () => {});
    this.defer(() => this.db.end());
    for (const group of groups) await this.sql(`create table effects_${group} (id text primary key)`);
    await this.sql(`create table counters as select number, 0 as total from generate_series(0, 99) number;
      alter table counters add primary key (number);
      create table log (id text, total integer)`);
  }

  /** `{ns}` stands for Ripen's schema. */
  async sql(text, values) {
    return (await this.db.query(text.replaceAll('{ns}', this.name), values)).rows;
  }

  async count(from, values) {
    return (await this.sql(`select count(*)::int as n from ${from}`, values))[0].n;
  }

  async bytesPerRow(table) {
    return (await this.sql(`select (pg_total_relation_size('${table}') / count(*))::int as bytes from ${table}`))[0]
      .bytes;
  }

  async databaseBytes() {
    return Number((await this.sql('select pg_database_size(current_database()) as bytes'))[0].bytes);
  }

  spawn(role, args, options) {
    const profile = this.system === 'ripen' ? this.context.profile : undefined;
    const child = new Child(`${this.scenario}-${role}`, args, { profile, ...options });
    this.defer(() => child.stop());
    return child;
  }

  /** Puts Postgres a round trip away from the processes that start after this. */
  async addRoundTrip(roundTripMs) {
    const { hostname, port } = new URL(this.databaseUrl);
    const settings = JSON.stringify({ host: hostname, port: Number(port || 5432), roundTripMs });
    const link = this.spawn('link', [SLOW_LINK, settings], { ipc: true, profile: undefined });
    this.remoteUrl = Object.assign(new URL(this.databaseUrl), { host: `127.0.0.1:${await link.message()}` }).href;
  }

  async startWorker(settings, env, program = WORKER) {
    const all = { system: this.system, databaseUrl: this.remoteUrl, group: MAIN_GROUP, ...settings };
    const child = this.spawn(`consumer-${all.group}`, [program, JSON.stringify(all)], { env, ipc: true });
    await child.message();
    this.workers.push({ group: all.group, child });
  }

  /** What the workers have counted, asked of them so that the database is left alone. They give each lateness once. */
  async stats(group, question = {}) {
    const asked = this.workers.filter((worker) => group === undefined || worker.group === group);
    const all = await Promise.all(asked.map(async ({ group, child }) => ({ group, ...(await child.ask(question)) })));
    const total = (field) => sum(all.map((stats) => stats[field]));
    return {
      all,
      handled: total('handled'),
      live: total('live'),
      early: total('early'),
      repeated: total('repeated'),
      errors: total('errors'),
      lastEffectAt: Math.max(...all.map((stats) => stats.lastEffectAt)),
      lateness: all.flatMap((stats) => stats.lateness ?? []),
    };
  }

  /** Waits until `remaining` gives zero or less. Fails if it stops changing, or a process ends. */
  async countDown(what, remaining, everyMs = POLL_MS) {
    let last = { left: undefined, at: 0 };
    for (let left = await remaining(); left > 0; left = await remaining()) {
      for (const child of this.watched) if (child.ended) throw child.failure();
      if (left !== last.left) last = { left, at: Date.now() };
      if (Date.now() - last.at > STALL_MS) {
        const output = [...this.watched, ...this.workers.map(({ child }) => child)].map((child) => child.output);
        throw new Error(`${what} stalled with ${left} to go.\n${output.join('')}`);
      }
      await sleep(everyMs);
    }
  }

  /** Effect rows, without those of a steady stream. */
  effects(group = MAIN_GROUP) {
    return this.count(`effects_${group} where id not like '${LIVE}%'`);
  }
}

/** Takes counts of faults by name, and fails the run unless all are zero. */
export function requireNone(faults) {
  const found = Object.entries(faults).filter(([, count]) => count !== 0);
  if (found.length > 0) throw new Error(`check failed: ${found.map(([name, n]) => `${n} ${name}`).join(', ')}.`);
}
