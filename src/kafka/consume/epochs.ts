/**
 * Notices a log that has lost its end, as after an unclean election or a power cut. New records then take offsets that a
 * reader has passed, and it would skip them without a sign.
 *
 * Each batch names the leader epoch in which it was written, and whatever is written after such a loss has a new one.
 * So before a reader takes the first batch of a new epoch, it asks where the epoch that it was reading ends.
 */
import type { Cluster } from '../connection/cluster.js';
import { check } from '../connection/failures.js';
import { endOfEpoch } from '../connection/requests.js';
import { UnsupportedRequest } from '../connection/versions.js';
import type { TopicPartition } from '../types.js';

/** Commits trail the reading by far fewer elections. */
const MOST_KEPT = 8;

export interface EpochEnd {
  epoch: number;
  end: number;
}

/** The epochs in which one claim's records were written. */
export class Epochs {
  /** Oldest first, each with the offset that follows the last record read of it. */
  #read: EpochEnd[] = [];
  /** The log has been found whole in this epoch. */
  #trusted = -1;
  #doubted = -1;

  get last(): EpochEnd | undefined {
    return this.#read.at(-1);
  }

  /** False if the log must be checked before a batch of this epoch is taken. */
  admits(epoch: number): boolean {
    if (!this.last || epoch <= Math.max(this.last.epoch, this.#trusted)) return true;
    this.#doubted = epoch;
    return false;
  }

  trust(): void {
    this.#trusted = this.#doubted;
  }

  note(epoch: number, end: number): void {
    const { last } = this;
    if (epoch === last?.epoch) last.end = Math.max(last.end, end);
    else if (epoch > (last?.epoch ?? -1)) this.#read = [...this.#read.slice(1 - MOST_KEPT), { epoch, end }];
  }

  /** An epoch that lasted at least up to this offset, and by which the next owner can check the log. */
  reaching(offset: number): number | undefined {
    return this.#read.find(({ end }) => end >= offset)?.epoch;
  }
}

/**
 * One attempt. If the log lacks records that were read, the offset from which it may hold others: zero if that cannot be
 * told. Undefined if it is whole, or the broker cannot say.
 */
export async function findTruncation(
  cluster: Cluster,
  of: TopicPartition,
  read: EpochEnd,
): Promise<number | undefined> {
  try {
    const answer = await cluster.brokers.ask(await cluster.findLeader(of), endOfEpoch(of, read.epoch));
    check(answer, `check the log of topic "${of.topic}"`);
    if (answer.end < 0) return undefined;
    if (answer.epoch < read.epoch) return 0;
    return answer.end < read.end ? answer.end : undefined;
  } catch (error) {
    if (error instanceof UnsupportedRequest) return undefined;
    cluster.forgetLeader(of);
    throw error;
  }
}
