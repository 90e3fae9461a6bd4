import { isRipenError, messageOf, RipenError } from '../../core/errors.js';
import type { Cluster } from '../connection/cluster.js';
import { backoffMs, isTransient } from '../connection/failures.js';
import { atMost, sharedController, untilAborted } from '../connection/waiting.js';
import type { Batch, Claim, Progress, Reader, ReaderOptions } from '../types.js';
import type { PartitionClaim } from './claim.js';
import { Fetcher } from './fetcher.js';
import { type Joined, Membership } from './membership.js';
import { Session } from './session.js';
import { openClaims } from './start-offsets.js';

/** How long a rebalance waits for the caller to finish what it last polled. */
const DRAIN_MS = 2000;
const FLUSH_MS = 2500;
const LEAVE_MS = 1500;
/** Callers take a poll a partition at a time, so a larger one would keep the last partition waiting. */
const MOST_POLLED_BYTES = 8 << 20;
const REFUSALS = ['access-denied', 'not-set-up', 'invalid-settings'] as const;

/** Joins, claims what it is assigned, hands over when the group rebalances, and joins again, until it is stopped. */
export class GroupReader implements Reader {
  readonly joined: Promise<void>;
  readonly #cluster: Cluster;
  readonly #options: ReaderOptions;
  readonly #membership: Membership;
  readonly #fetcher: Fetcher;
  readonly #stopping = sharedController();
  readonly #onStopped: () => void;
  #firstJoin: { resolve(): void; reject(error: unknown): void } | undefined;
  #session: Session | undefined;
  #claims: readonly PartitionClaim[] = [];
  /** Least recently polled first. */
  #turns = new Set<PartitionClaim>();
  /** Set while the caller waits in `poll`. */
  #wakePoll: (() => void) | undefined;
  #onPoll: (() => void) | undefined;
  #stopped: Promise<void> | undefined;
  #lastReport: string | undefined;

  constructor(cluster: Cluster, options: ReaderOptions, onStopped: () => void) {
    this.#cluster = cluster;
    this.#options = options;
    this.#onStopped = onStopped;
    this.#membership = new Membership(cluster, options);
    this.#fetcher = new Fetcher(cluster, options, () => this.#offer());
    this.joined = new Promise((resolve, reject) => {
      this.#firstJoin = { resolve, reject };
    });
    // The caller need not look at it.
    this.joined.catch(() => {});
    cluster.brokers.warnBeforeContact = true;
    void this.#run();
  }

  claims(): readonly Claim[] {
    return this.#claims;
  }

  async poll(signal: AbortSignal): Promise<Batch[]> {
    while (!signal.aborted && !this.#stopping.signal.aborted) {
      const batches = this.#take(Math.min(this.#options.budgetBytes, MOST_POLLED_BYTES));
      if (batches.length > 0) return batches;
      let wake = () => {};
      await new Promise<void>((resolve) => {
        wake = resolve;
        this.#wakePoll = wake;
        signal.addEventListener('abort', wake);
        this.#onPoll?.();
      });
      signal.removeEventListener('abort', wake);
      this.#wakePoll = undefined;
    }
    // A caller that loops on a stopped reader must not starve the event loop.
    if (!signal.aborted) await new Promise(setImmediate);
    return [];
  }

  more(bytes: number, busy: ReadonlySet<Claim>): Batch[] {
    return this.#take(bytes, busy);
  }

  stop(): Promise<void> {
    this.#stopped ??= this.#stop();
    return this.#stopped;
  }

  async #stop(): Promise<void> {
    this.#stopping.abort();
    this.#firstJoin?.reject(
      new RipenError('closed', `Group "${this.#options.groupId}" was left before it was joined.`),
    );
    this.#wakePoll?.();
    this.#fetcher.assign([]);
    if (this.#session) await atMost(FLUSH_MS, this.#session.flushed());
    this.#session?.end();
    await atMost(LEAVE_MS, this.#membership.leave());
    this.#membership.close();
    this.#onStopped();
  }

  #offer(): void {
    if (this.#wakePoll && this.#claims.some((claim) => claim.pollable)) this.#wakePoll();
  }

  /** Decodes about so many bytes. They are shared among the claims that have records, unless some are busy. */
  #take(budgetBytes: number, busy?: ReadonlySet<Claim>): Batch[] {
    if (this.#session?.ending.aborted) return [];
    const ready = [...this.#turns].filter((claim) => claim.pollable && !busy?.has(claim));
    const batches: Batch[] = [];
    let bytes = 0;
    for (const claim of ready) {
      const batch = claim.take((budgetBytes - bytes) / (busy ? 1 : ready.length - batches.length));
      batches.push(batch);
      this.#turns.delete(claim);
      this.#turns.add(claim);
      bytes += batch.bytes;
      if (bytes >= budgetBytes) break;
    }
    if (batches.length > 0) this.#fetcher.reconsider();
    return batches;
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    for (let failures = 0; !signal.aborted; ) {
      try {
        if (this.#firstJoin) await Promise.all(this.#options.topics.map((topic) => this.#cluster.lookUp(topic)));
        const progress = await this.#options.openProgress?.();
        const joined = signal.aborted ? undefined : await this.#membership.join(progress);
        if (!joined || signal.aborted) continue;
        failures = 0;
        await this.#serve(joined, progress);
      } catch (error) {
        if (this.#firstJoin && isRefusal(error)) {
          this.#firstJoin.reject(error);
          return;
        }
        this.#report(error);
        await this.#cluster.brokers.settings.clock.sleep(backoffMs(failures++), signal);
      }
    }
  }

  async #serve(joined: Joined, progress: Progress | undefined): Promise<void> {
    const session = new Session(this.#cluster, this.#membership, joined, this.#options.topics, progress);
    this.#session = session;
    session.over.addEventListener('abort', () => this.#setClaims([]));
    // Joining again gives new claims, and so drops all that callers remember of the old log.
    const endIfReplaced = (topic: string, topicId: string) => {
      if (this.#claims.some(({ start }) => start.topic === topic && start.topicId !== topicId)) session.end();
    };
    this.#cluster.onNewTopicId.add(endIfReplaced);
    try {
      const ending = untilAborted(session.ending);
      // `fallbackOffsets` may hang, and a rebalance cannot wait for it.
      await Promise.race([this.#claim(session, joined), ending]);
      await ending;
      if (this.#claims.length > 0 && !this.#wakePoll) {
        const polled = new Promise<void>((resolve) => {
          this.#onPoll = resolve;
        });
        await atMost(DRAIN_MS, polled, session.over);
      }
      await atMost(FLUSH_MS, session.flushed(), session.over);
    } finally {
      this.#cluster.onNewTopicId.delete(endIfReplaced);
      this.#onPoll = undefined;
      session.end();
    }
  }

  async #claim(session: Session, { assigned, member }: Joined): Promise<void> {
    const { clock, log } = this.#cluster.brokers.settings;
    const owner = {
      ending: session.ending,
      commit: session.commit.bind(session),
      rejoin: () => session.end(),
      changed: () => {
        this.#offer();
        this.#fetcher.reconsider();
      },
    };
    for (let failures = 0; !session.ending.aborted; failures++) {
      try {
        const claims = await openClaims(this.#cluster, this.#options, assigned, owner, session.progress);
        if (session.ending.aborted || this.#stopping.signal.aborted) return;
        this.#setClaims(claims);
        log.debug(
          { group: member.groupId, generation: member.groupGenerationId, partitions: claims.length },
          'Joined.',
        );
        this.#firstJoin?.resolve();
        this.#firstJoin = undefined;
        this.#lastReport = undefined;
        return;
      } catch (error) {
        this.#report(error);
        await clock.sleep(backoffMs(failures), session.ending);
      }
    }
  }

  #setClaims(claims: readonly PartitionClaim[]): void {
    const previous = this.#claims;
    this.#claims = claims;
    this.#turns = new Set(claims);
    this.#fetcher.assign(claims);
    for (const claim of previous) claim.revoke();
  }

  /** Outages are logged by broker. Anything else is logged here, and not again while it stays the same. */
  #report(error: unknown): void {
    const message = messageOf(error);
    if (this.#stopping.signal.aborted || message === this.#lastReport) return;
    this.#lastReport = message;
    const { log } = this.#cluster.brokers.settings;
    const group = this.#options.groupId;
    log[isTransient(error) ? 'debug' : 'warn']({ group }, `Group "${group}" is waiting to read: ${message}`);
  }
}

function isRefusal(error: unknown): boolean {
  return REFUSALS.some((code) => isRipenError(error, code));
}
