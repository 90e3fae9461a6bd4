/**
 * Notices that Ripen's database has gone back in time, as after a failover to a standby that was behind, or a restore.
 *
 * A reader that writes to Postgres saves its offsets there before it commits them to Kafka. So Kafka is never ahead,
 * unless Postgres has lost commits, and the reader then starts from what Postgres has. A saved offset vouches for all
 * the writes before it only if one server took them all. So a reader is tied to one server, by a name that changes with
 * every restart, failover and restore. It saves nothing on another, and joins its group again instead.
 *
 * A copy that is started beside the live database, as for staging, looks the same from inside. Two things tell it apart:
 *
 * - The server's name is part of the assignor's, so Kafka lets no reader of a copy into a group that is in use.
 * - A database that is behind is accepted only by a process that saw the change happen, or that reaches it at the
 *   address which `setup` recorded. Otherwise an operator must accept it, with `ripen recover`.
 */

import { RipenError } from '../core/errors.js';
import { readBookmark } from '../core/flow/bookmark.js';
import { alignWait } from '../core/shared-wakeups.js';
import { sharedController } from '../kafka/connection/waiting.js';
import { inPartition } from '../kafka/partitions.js';
import type { Commit, Progress } from '../kafka/types.js';
import { mirroredOffsets } from '../store/flow/offsets.js';
import { raiseAlarm } from '../store/installation/alarms.js';
import { readInstallation } from '../store/installation/installation.js';
import type { Database } from '../store/pg/database.js';
import { addLostStretches, type Stretch, saveProgress } from '../store/recovery/progress.js';
import { findGap, noteServer, readServer, widenGap } from '../store/recovery/servers.js';
import { readBinding, thisDatabase } from './binding.js';
import type { Running, Runtime } from './context.js';
import { keepRunning, keepTrying } from './loops.js';
import { Wakeup } from './wakeup.js';

// A change of server nearly always breaks the connections. This is for a pooler that hides it.
const CHECK_EVERY_MS = 10_000;

export interface Server {
  name: string;
  /** How far the routers are known to have got on it. */
  reachedMs: number;
  /** Aborts when another server has answered. */
  replaced: AbortController;
}

/** What a reader had done, of which the database knows nothing. */
export interface Lost {
  stretches: Stretch[];
  /** When it last committed. */
  atMs: number;
}

const lineages = new WeakMap<Database, Lineage>();

export function lineageOf(rt: Runtime): Lineage {
  if (!lineages.has(rt.db)) lineages.set(rt.db, new Lineage(rt));
  return lineages.get(rt.db) as Lineage;
}

export class Lineage {
  /** As last seen. Every claim that has not been revoked is tied to it. */
  server: Server | undefined;
  #hasSeenChange = false;
  #check: Promise<Server> | undefined;
  #isStale = true;
  readonly #watchers = new Set<Wakeup>();

  constructor(private readonly rt: Runtime) {
    rt.db.onReconnect(() => this.doubt());
  }

  /** Another server may be answering. */
  doubt(): void {
    this.#isStale = true;
    for (const watcher of this.#watchers) watcher.ring();
  }

  /** Asks Postgres only if there is doubt. */
  async current(): Promise<Server> {
    if (!this.#isStale && !this.#check && this.server) return this.server;
    this.#check ??= this.#ask().finally(() => (this.#check = undefined));
    return this.#check;
  }

  /** Keeps `server` true until the signal, for readers that have nothing to save. */
  async watch(signal: AbortSignal): Promise<void> {
    const { clock } = this.rt;
    const watcher = new Wakeup(clock);
    this.#watchers.add(watcher);
    await keepRunning({ ...this.rt, signal }, 'ask which server answers', async () => {
      await this.current();
      await watcher.sleep(alignWait(clock, CHECK_EVERY_MS), signal);
      this.#isStale = true;
    }).finally(() => this.#watchers.delete(watcher));
  }

  /** For one assignment of a reader that writes to Postgres. */
  async progressOf(reader: string): Promise<Progress> {
    const { name, replaced } = await this.current();
    return {
      database: (await thisDatabase(this.rt)).id ?? '',
      server: name,
      replaced: replaced.signal,
      lostAmong: async (commits) => {
        const lost = await findLost(this.rt, reader, commits);
        if (lost) await this.#requireAccepted(lost);
        if (lost) await recordLoss(this.rt, lost.atMs, { reader, ...lost });
        return lost?.stretches ?? [];
      },
      save: async (commits) => {
        const reached = commits.map((each) => ({
          ...each,
          readTo: readToOf(each),
          isRewound: each.isRewound ?? false,
        }));
        const nowMs = await saveProgress(this.rt.db, name, reader, reached);
        if (nowMs !== undefined) return nowMs;
        this.doubt();
        await this.current();
        throw new RipenError('database-unavailable', 'another Postgres server has answered.');
      },
    };
  }

  /**
   * Call before a process does anything. It rejects if the database is a copy at another address. At the usual address
   * it resolves with a function that waits, since the processes of a server that has gone may linger in their groups.
   */
  async admit(readers: readonly string[]): Promise<(running: Running) => Promise<void>> {
    const { kafka } = this.rt;
    const check = async () => {
      const server = await this.current();
      const rival = await findRival(this.rt, readers, server.name);
      if (rival) throw refusal(`the members of group "${rival}" are using another server of this database`);
      for (const reader of readers) {
        const lost = await findLost(this.rt, reader, await kafka.admin.committed(reader));
        if (lost) await this.#requireAccepted(lost);
      }
    };
    let admitted = (await this.#isTrusted()) ? undefined : check();
    await admitted;
    return (running) => (admitted ??= keepTrying(running, 'use this database', check));
  }

  async #ask(): Promise<Server> {
    this.#isStale = false;
    try {
      const [before, found] = [this.server, await readServer(this.rt.db)];
      if (before?.name === found.name) {
        before.reachedMs = found.reachedMs;
        return before;
      }
      before?.replaced.abort();
      const reachedMs = await noteServer(this.rt.db, found);
      if (before && before.reachedMs > reachedMs) await recordLoss(this.rt, before.reachedMs);
      this.#hasSeenChange ||= before !== undefined;
      this.server = { ...found, replaced: sharedController() };
      return this.server;
    } catch (error) {
      this.#isStale = true;
      throw error;
    }
  }

  async #isTrusted(): Promise<boolean> {
    if (this.#hasSeenChange) return true;
    const [bound, here] = await Promise.all([readBinding(this.rt), thisDatabase(this.rt)]);
    return bound?.name === here.name;
  }

  async #requireAccepted({ atMs }: Lost): Promise<void> {
    const { fromMs, throughMs } = await findGap(this.rt.db, atMs);
    if (throughMs !== null || (await this.#isTrusted())) return;
    throw refusal(`this database is behind Kafka: it knows nothing since ${new Date(fromMs).toISOString()}`);
  }
}

function refusal(cause: string): RipenError {
  const way =
    'If it is a copy, as for staging, give it another Kafka. If it is to replace the live one, stop the processes of that one and run `ripen recover`.';
  return new RipenError('invalid-settings', `${cause}. ${way}`);
}

function readToOf(committed: { offset: number; metadata: string }): number {
  return readBookmark(committed).appliedTo;
}

/** The first of the groups whose members work on another server than `server`. */
export async function findRival(rt: Runtime, readers: readonly string[], server: string) {
  const { id = '' } = await thisDatabase(rt);
  const servers = await Promise.all(readers.map((reader) => rt.kafka.admin.groupServer(reader, id)));
  return readers.find((_, index) => (servers[index] ?? server) !== server);
}

/** `commits` must have been read before this is called, since Postgres is always written first. */
export async function findLost({ db }: Runtime, reader: string, commits: readonly Commit[]): Promise<Lost | undefined> {
  const saved = await mirroredOffsets(db, reader);
  const lost: Lost = { stretches: [], atMs: 0 };
  for (const commit of commits) {
    const { topic, partition, topicId, savedMs } = commit;
    const own = inPartition(saved, commit) ?? { offset: 0, metadata: '' };
    if (savedMs === undefined || (commit.offset <= own.offset && readToOf(commit) <= readToOf(own))) continue;
    lost.stretches.push({ topic, partition, topicId, from: own.offset, to: commit.offset });
    lost.atMs = Math.max(lost.atMs, savedMs);
  }
  return lost.stretches.length > 0 ? lost : undefined;
}

/** Records that a commit of that time is gone, and what a reader must therefore read again. Safe to repeat. */
export async function recordLoss(rt: Runtime, atMs: number, of?: { reader: string; stretches: readonly Stretch[] }) {
  const { clock, db, log } = rt;
  const keptFromMs = clock.now() - (await readInstallation(db)).historyMs;
  const alarm = await db.transaction(async (tx) => {
    const before = await findGap(tx, atMs);
    const { server, fromMs, throughMs, isNew } = await widenGap(tx, before.server, atMs);
    if (of) await addLostStretches(tx, of.reader, of.stretches);
    if (throughMs === before.throughMs) return undefined;
    const [from, through, keptFrom] = [fromMs, throughMs ?? atMs, keptFromMs].map((ms) => new Date(ms).toISOString());
    const message =
      `the database went back in time, and lost what was committed from ${from} to ${through} or a little later. ` +
      `What Kafka still holds${fromMs < keptFromMs ? `, which is all since ${keptFrom},` : ''} is read again. ` +
      'Commands that were sent in a transaction or by SQL in that time are gone, and so is what operators did.';
    await raiseAlarm(tx, { kind: 'setback', subject: server, message });
    return isNew ? message : undefined;
  });
  if (alarm) log.error({}, alarm);
}
