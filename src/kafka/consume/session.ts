import { isRipenError, messageOf } from '../../core/errors.js';
import { alignWait } from '../../core/shared-wakeups.js';
import { stamp } from '../admin/stamp.js';
import type { Cluster } from '../connection/cluster.js';
import { backoffMs, Code, refusal } from '../connection/failures.js';
import * as requests from '../connection/requests.js';
import { sharedController } from '../connection/waiting.js';
import { keyOf } from '../partitions.js';
import type { Commit, Progress } from '../types.js';
import type { Joined, Membership } from './membership.js';

const METADATA_INTERVAL_MS = 4000;
const COMMIT_TIMEOUT_MS = 7000;
/** A commit for every small batch would cost the broker as much as the records do. */
const COMMIT_GAP_MS = 200;
/** The coordinator is loading, away or elsewhere, or timed out. */
const COORDINATOR_CODES = new Set([7, 14, 15, 16]);

interface PendingCommit {
  committed: Commit;
  done: Promise<void>;
  resolve(): void;
}

/**
 * One assignment's life: its heartbeats and its commits. Every commit carries the number that Kafka gave the assignment, so the
 * coordinator refuses any that outlives it.
 */
export class Session {
  readonly #cluster: Cluster;
  readonly #membership: Membership;
  readonly #joined: Joined;
  readonly #ending = sharedController();
  readonly #over = sharedController();
  readonly #watchdog: NodeJS.Timeout;
  #queued = new Map<string, PendingCommit>();
  #inFlight = new Map<string, PendingCommit>();
  #committing: Promise<void> | undefined;

  constructor(
    cluster: Cluster,
    membership: Membership,
    joined: Joined,
    topics: readonly string[],
    readonly progress?: Progress,
  ) {
    this.#cluster = cluster;
    this.#membership = membership;
    this.#joined = joined;
    const { sessionTimeoutMs, log } = cluster.brokers.settings;
    this.#watchdog = setTimeout(() => {
      const group = joined.member.groupId;
      log.warn(
        { group },
        `Group "${group}" had no heartbeat answered in ${sessionTimeoutMs} ms, and will be rejoined.`,
      );
      this.end();
    }, sessionTimeoutMs);
    void this.#sendHeartbeats();
    void this.#watchTopics(topics);
    progress?.replaced.addEventListener('abort', () => this.end(), { signal: this.over });
    if (progress?.replaced.aborted) this.end();
  }

  /** Aborts when it is time to rejoin. Until `over`, the partitions are still this member's. */
  get ending(): AbortSignal {
    return this.#ending.signal;
  }

  /** Aborts when the partitions may be another member's. */
  get over(): AbortSignal {
    return this.#over.signal;
  }

  /** Replaces the partition's queued commit. Resolves when it is written or the session is over. */
  commit(committed: Commit): Promise<void> {
    if (this.over.aborted) return Promise.resolve();
    const key = keyOf(committed);
    const pending = this.#queued.get(key) ?? pendingCommit(committed);
    pending.committed = committed;
    this.#queued.set(key, pending);
    this.#committing ??= this.#commitQueued();
    return pending.done;
  }

  async flushed(): Promise<void> {
    await this.#committing;
  }

  end(): void {
    clearTimeout(this.#watchdog);
    this.#ending.abort();
    this.#over.abort();
    for (const pending of [...this.#queued.values(), ...this.#inFlight.values()]) pending.resolve();
  }

  async #sendHeartbeats(): Promise<void> {
    const { sessionTimeoutMs, clock } = this.#cluster.brokers.settings;
    const intervalMs = Math.min(3000, sessionTimeoutMs / 4);
    const timeoutMs = Math.min(5000, Math.ceil(sessionTimeoutMs / 2));
    for (let failures = 0; ; ) {
      await clock.sleep(
        failures === 0 ? alignWait(clock, intervalMs) : Math.min(intervalMs, backoffMs(failures)),
        this.over,
      );
      if (this.over.aborted) return;
      const call = requests.heartbeat(this.#joined.member);
      const answer = await this.#membership.send('membership', call, timeoutMs).catch(() => undefined);
      if (this.over.aborted) return;
      if (answer) this.#heed(answer.errorCode);
      const alive = answer?.errorCode === Code.none || answer?.errorCode === Code.rebalancing;
      if (alive) this.#watchdog.refresh();
      failures = alive ? 0 : failures + 1;
    }
  }

  /** Acts on what the coordinator says about the group. False if the code is about something else. */
  #heed(code: number): boolean {
    if (code === Code.rebalancing) this.#ending.abort();
    else if (code === Code.illegalGeneration || code === Code.unknownMember) this.end();
    else if (COORDINATOR_CODES.has(code)) this.#membership.forgetCoordinator();
    else return false;
    return true;
  }

  /** Keeps leaders and topic ids fresh. The group's leader also starts a rebalance when a topic changes size. */
  async #watchTopics(topics: readonly string[]): Promise<void> {
    const { sharedOut } = this.#joined;
    const { clock } = this.#cluster.brokers.settings;
    while (true) {
      await clock.sleep(alignWait(clock, METADATA_INTERVAL_MS), this.ending);
      if (this.ending.aborted) return;
      const described = await this.#cluster.describe([...topics, ...sharedOut.keys()]).catch(() => []);
      for (const { topic, partitionMetadata } of described) {
        const count = partitionMetadata.length;
        if (count > 0 && count !== (sharedOut.get(topic) ?? count)) this.#ending.abort();
      }
    }
  }

  async #commitQueued(): Promise<void> {
    const { clock, log } = this.#cluster.brokers.settings;
    let reported = false;
    // Lets the commits of this turn share a request, after the produce and fetch requests that are more urgent.
    await new Promise(setImmediate);
    for (let failures = 0; this.#queued.size > 0 && !this.over.aborted; ) {
      this.#inFlight = this.#queued;
      this.#queued = new Map();
      const refused = await this.#commitInFlight();
      if (refused && !reported) log.error({ group: this.#joined.member.groupId }, messageOf(refused));
      reported ||= refused !== undefined;
      for (const [key, failed] of this.#inFlight) {
        const newer = this.#queued.get(key);
        if (newer) void newer.done.then(failed.resolve);
        else this.#queued.set(key, failed);
      }
      if (this.#inFlight.size > 0) await clock.sleep(backoffMs(failures++), this.over);
      else {
        failures = 0;
        await clock.sleep(COMMIT_GAP_MS, this.ending);
      }
    }
    this.#committing = undefined;
  }

  /** Leaves in `#inFlight` what was not written. Returns a refusal that no outage or rebalance explains. */
  async #commitInFlight(): Promise<Error | undefined> {
    const { member } = this.#joined;
    const commits = Array.from(this.#inFlight.values(), ({ committed }) => committed);
    let savedMs: number | undefined;
    try {
      savedMs = await this.progress?.save(commits);
    } catch (error) {
      return isRipenError(error, 'database-unavailable') || isRipenError(error, 'closed')
        ? undefined
        : (error as Error);
    }
    const stamped = (commit: Commit) => ({
      ...commit,
      metadata: stamp({ ...commit, savedMs }, this.#cluster.schemaVersion),
    });
    const topics = requests.byTopic(commits.map(stamped));
    const call = requests.offsetCommit({ ...member, topics });
    const answer = await this.#membership.send('commits', call, COMMIT_TIMEOUT_MS).catch(() => undefined);
    let refused: Error | undefined;
    for (const each of requests.flatten(answer?.responses ?? [])) {
      if (this.over.aborted) break;
      const key = keyOf(each);
      if (each.errorCode === Code.none) {
        this.#inFlight.get(key)?.resolve();
        this.#inFlight.delete(key);
      } else if (!this.#heed(each.errorCode)) {
        refused = refusal(each.errorCode, `commit group "${member.groupId}" on topic "${each.topic}"`);
      }
    }
    return refused;
  }
}

function pendingCommit(committed: Commit): PendingCommit {
  let resolve = () => {};
  const done = new Promise<void>((settle) => {
    resolve = settle;
  });
  return { committed, done, resolve };
}
