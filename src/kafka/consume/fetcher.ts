/**
 * Keeps the claims' queues filled, within a budget.
 *
 * A long poll cannot be amended, and a claim that is resumed or rewound must not wait for one to end. So each broker
 * has a few channels, each a link with a shorter wait than the one before. A claim that no fetch covers takes the first
 * free channel, and moves down as channels come free, until one long poll covers them all again. No socket is dropped.
 * An answer is used only if it starts where its claim then stands, so a stale or doubled fetch is harmless.
 */

import { isRipenError, messageOf } from '../../core/errors.js';
import { alignWait } from '../../core/shared-wakeups.js';
import type { Cluster } from '../connection/cluster.js';
import { type FetchedPartition, fetch } from '../connection/data-requests.js';
import { backoffMs, Code, check, isTransient, refusal } from '../connection/failures.js';
import type { Link } from '../connection/link.js';
import { oncePerTurn } from '../connection/waiting.js';
import { keyOf } from '../partitions.js';
import type { ReaderOptions } from '../types.js';
import type { PartitionClaim } from './claim.js';
import { checkLog, relocate } from './start-offsets.js';

/** A cause for recovery: the answer has a batch of a later leader epoch. */
const NEW_EPOCH = Symbol('new epoch');
const CHANNEL_WAITS_MS = [4800, 1000, 200, 40, 5];
const REPLY_GRACE_MS = 3000;
/** Just over the largest batch that a broker takes by default. */
const PARTITION_BYTES = 2 ** 20 + 1024;
/** A reader with a large budget must keep up with producers, and on a busy machine each fetch takes long to begin. */
const PARTITION_SHARE_OF_BUDGET = 1 / 8;
const MAX_FETCH_BYTES = 16 * 2 ** 20;

/** The fetcher's notes on one claim. */
interface Reading {
  claim: PartitionClaim;
  key: string;
  /** The latest fetch in flight for it. */
  cover: { leader: string; channel: number; offset: number } | undefined;
  recovering: boolean;
  failures: number;
  outOfRangeAtMs: number | undefined;
  reported: boolean;
}

export class Fetcher {
  /** Call whenever what can be fetched may have changed. */
  readonly reconsider = oncePerTurn(() => this.#fetchAll());
  readonly #cluster: Cluster;
  readonly #options: ReaderOptions;
  readonly #onQueued: () => void;
  readonly #channels = new Map<string, { link: Link; busy: boolean }[]>();
  /** Least recently served first. */
  #readings = new Set<Reading>();

  constructor(cluster: Cluster, options: ReaderOptions, onQueued: () => void) {
    this.#cluster = cluster;
    this.#options = options;
    this.#onQueued = onQueued;
  }

  /** Replaces the claims, and abandons every fetch in flight. With none, nothing is left open. */
  assign(claims: readonly PartitionClaim[]): void {
    for (const channels of this.#channels.values()) for (const { link } of channels) link.close();
    this.#channels.clear();
    const fresh = { cover: undefined, recovering: false, failures: 0, outOfRangeAtMs: undefined, reported: false };
    this.#readings = new Set(claims.map((claim) => ({ claim, key: keyOf(claim), ...fresh })));
    if (claims.length > 0) this.reconsider();
  }

  #fetchAll(): void {
    const room = this.#makeRoom();
    if (room <= 0) return;
    const led = new Map<string, Reading[]>();
    for (const reading of this.#readings) {
      if (reading.claim.paused || reading.recovering) continue;
      const leader = this.#cluster.leaderOf(reading.claim);
      if (leader === undefined) void this.#recover(reading);
      else if (!led.get(leader)?.push(reading)) led.set(leader, [reading]);
    }
    const maxBytes = Math.ceil(Math.min(room / led.size, MAX_FETCH_BYTES));
    for (const [leader, readings] of led) {
      const channel = this.#channelsTo(leader).findIndex(({ busy }) => !busy);
      if (channel === -1) continue;
      const wanted = readings.filter(({ claim, cover }) => {
        if (cover?.leader !== leader || cover.offset !== claim.fetchOffset) return true;
        return cover.channel > channel && claim.fetchOffset >= claim.replicatedEnd;
      });
      if (wanted.length > 0) void this.#fetch(leader, channel, wanted, maxBytes);
    }
  }

  /** The free part of the budget. Once it is spent, paused claims may keep only half of it. */
  #makeRoom(): number {
    const budgetBytes = Math.max(1, this.#options.budgetBytes);
    let room = budgetBytes;
    for (const { claim } of this.#readings) room -= claim.queuedBytes;
    if (room > 0) return room;
    const paused = [...this.#readings].map(({ claim }) => claim).filter((claim) => claim.paused);
    let keptBytes = 0;
    for (const claim of paused.sort((a, b) => a.queuedBytes - b.queuedBytes)) {
      keptBytes += claim.queuedBytes;
      if (keptBytes <= budgetBytes / 2) continue;
      room += claim.queuedBytes;
      claim.evict();
    }
    return room;
  }

  #channelsTo(leader: string): { link: Link; busy: boolean }[] {
    let channels = this.#channels.get(leader);
    if (!channels) {
      channels = CHANNEL_WAITS_MS.map(() => ({ link: this.#cluster.brokers.newLink(leader), busy: false }));
      this.#channels.set(leader, channels);
    }
    return channels;
  }

  async #fetch(leader: string, channelIndex: number, readings: Reading[], maxBytes: number): Promise<void> {
    const channel = this.#channelsTo(leader)[channelIndex];
    const longestMs = CHANNEL_WAITS_MS[channelIndex];
    if (!channel || longestMs === undefined) return;
    const waitMs = channelIndex === 0 ? alignWait(this.#cluster.brokers.settings.clock, longestMs) : longestMs;
    const asked = readings.map((reading) => {
      const { topic, partition, fetchOffset: offset } = reading.claim;
      const cover = { leader, channel: channelIndex, offset };
      reading.cover = cover;
      return { topic, partition, offset, reading, cover };
    });
    let answers = new Map<string, FetchedPartition>();
    let failure: unknown;
    channel.busy = true;
    try {
      const { budgetBytes, isolation } = this.#options;
      const partitionBytes = Math.max(PARTITION_BYTES, Math.min(budgetBytes * PARTITION_SHARE_OF_BUDGET, maxBytes));
      const call = fetch(asked, { waitMs, maxBytes, partitionBytes: Math.ceil(partitionBytes) }, isolation);
      const answer = await channel.link.send(call, waitMs + REPLY_GRACE_MS);
      check(answer, 'fetch');
      answers = new Map(answer.partitions.map((each) => [keyOf(each), each]));
    } catch (error) {
      failure = error;
    }
    channel.busy = false;

    for (const { reading, cover, offset } of asked) {
      const latest = reading.cover === cover;
      if (latest) reading.cover = undefined;
      if (!this.#readings.has(reading) || reading.recovering || reading.claim.fetchOffset !== offset) continue;
      const answer = answers.get(reading.key);
      if (answer?.errorCode === Code.none) this.#accept(reading, answer);
      else if (latest && (answer || failure)) void this.#recover(reading, answer?.errorCode ?? failure);
    }
    this.#onQueued();
    this.reconsider();
  }

  #accept(reading: Reading, answer: FetchedPartition): void {
    const { fetchOffset } = reading.claim;
    if (!reading.claim.accept(answer)) return void this.#recover(reading, NEW_EPOCH);
    reading.failures = 0;
    reading.outOfRangeAtMs = undefined;
    reading.reported = false;
    if (reading.claim.fetchOffset === fetchOffset) return;
    this.#readings.delete(reading);
    this.#readings.add(reading);
  }

  /** Takes one claim out of the fetches while its trouble is seen to. `cause` is an error, or Kafka's code for one. */
  async #recover(reading: Reading, cause?: unknown): Promise<void> {
    const { claim } = reading;
    let cured = false;
    reading.recovering = true;
    try {
      if (cause === Code.offsetOutOfRange) {
        reading.outOfRangeAtMs ??= performance.now();
        cured = await relocate(this.#cluster, this.#options, claim, performance.now() - reading.outOfRangeAtMs);
      } else if (cause === NEW_EPOCH) {
        await checkLog(this.#cluster, this.#options, claim);
        cured = true;
      } else if (cause === undefined) {
        await this.#cluster.findLeader(claim);
        cured = true;
      } else {
        this.#cluster.forgetLeader(claim);
        this.#report(reading, typeof cause === 'number' ? refusal(cause, `read topic "${claim.topic}"`) : cause);
      }
    } catch (error) {
      this.#report(reading, error);
    }
    if (cured) this.#onQueued();
    else await this.#cluster.brokers.settings.clock.sleep(backoffMs(reading.failures++), claim.revoked);
    reading.recovering = false;
    this.reconsider();
  }

  /** Outages are logged by broker. Anything else is logged here, once until the claim is read again. */
  #report(reading: Reading, error: unknown): void {
    if (reading.reported || isTransient(error) || isRipenError(error, 'closed')) return;
    reading.reported = true;
    const { topic, partition } = reading.claim;
    this.#cluster.brokers.settings.log.error({ group: this.#options.groupId, topic, partition }, messageOf(error));
  }
}
