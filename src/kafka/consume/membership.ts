import { removeMembers } from '../admin/groups.js';
import { QUICK_TIMEOUT_MS } from '../connection/brokers.js';
import type { Cluster } from '../connection/cluster.js';
import { Code, check, closed, unavailable } from '../connection/failures.js';
import type { Call } from '../connection/kafkajs.js';
import type { Link } from '../connection/link.js';
import * as requests from '../connection/requests.js';
import type { Progress, ReaderOptions, TopicPartition } from '../types.js';
import {
  assignorOf,
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
  onServer,
  readAssignor,
  spread,
} from './assignment.js';

/** Time for every member to hear of a rebalance, finish its work and commit. */
const MIN_REBALANCE_TIMEOUT_MS = 10_000;
const COORDINATOR_CHECK_MS = 2000;

export interface Joined {
  member: requests.Member;
  assigned: TopicPartition[];
  /** For the group's leader alone: the partition count of each topic that it shared out. */
  sharedOut: ReadonlyMap<string, number>;
}

/** A commit waits for replication, which must not hold up a heartbeat, so each has a link. */
type Purpose = 'membership' | 'commits';

/** This member's dealings with its group's coordinator. */
export class Membership {
  readonly #cluster: Cluster;
  readonly #groupId: string;
  readonly #topics: readonly string[];
  readonly #requireCurrent: ReaderOptions['requireCurrent'];
  readonly #assignor: string;
  #memberId = '';
  #protocol: string;
  #links: Record<Purpose, Link> | undefined;
  #left = false;

  constructor(cluster: Cluster, { groupId, topics, requireCurrent }: ReaderOptions) {
    this.#cluster = cluster;
    this.#groupId = groupId;
    this.#topics = topics;
    this.#requireCurrent = requireCurrent;
    this.#assignor = assignorOf(requireCurrent && cluster.schemaVersion);
    this.#protocol = this.#assignor;
  }

  /** One attempt. Undefined when the group has moved on meanwhile, and the next attempt can follow at once. */
  async join(progress: Progress | undefined): Promise<Joined | undefined> {
    const protocol = onServer(this.#assignor, progress);
    // Its own membership under the old name would keep it out.
    if (protocol !== this.#protocol) await this.#resign();
    this.#protocol = protocol;
    // A join may rightly take long, so a timeout is slow to show that the coordinator has frozen and been replaced.
    const watch = setInterval(() => this.#followCoordinator(), COORDINATOR_CHECK_MS);
    try {
      return await this.#joinAndSync();
    } finally {
      clearInterval(watch);
    }
  }

  async send<Answer>(purpose: Purpose, call: Call<Answer>, timeoutMs: number): Promise<Answer> {
    const links = this.#links ?? (await this.#connect());
    try {
      return await links[purpose].send(call, timeoutMs);
    } catch (error) {
      if (this.#links !== links) throw unavailable(`The coordinator of group "${this.#groupId}" has moved.`);
      this.forgetCoordinator();
      throw error;
    }
  }

  forgetCoordinator(): void {
    const links = this.#links;
    this.#links = undefined;
    links?.membership.close();
    links?.commits.close();
  }

  /** Tells the coordinator, so that the others need not wait out the session. */
  async leave(): Promise<void> {
    if (this.#memberId === '') return;
    const call = requests.leaveGroup({ groupId: this.#groupId, memberId: this.#memberId });
    // The member's own links may be waiting on a join or a commit.
    const coordinator = this.#links?.membership.address ?? (await this.#cluster.findCoordinator(this.#groupId));
    this.close();
    await this.#cluster.brokers.ask(coordinator, call);
  }

  close(): void {
    this.#left = true;
    this.forgetCoordinator();
  }

  async #connect(): Promise<Record<Purpose, Link>> {
    const coordinator = await this.#cluster.findCoordinator(this.#groupId);
    if (this.#left) throw closed();
    const { brokers } = this.#cluster;
    this.#links ??= { membership: brokers.newLink(coordinator), commits: brokers.newLink(coordinator) };
    return this.#links;
  }

  async #followCoordinator(): Promise<void> {
    const coordinator = await this.#cluster.findCoordinator(this.#groupId).catch(() => undefined);
    if (coordinator && coordinator !== this.#links?.membership.address) this.forgetCoordinator();
  }

  async #joinAndSync(): Promise<Joined | undefined> {
    const groupId = this.#groupId;
    const { sessionTimeoutMs } = this.#cluster.brokers.settings;
    const rebalanceTimeout = Math.max(sessionTimeoutMs, MIN_REBALANCE_TIMEOUT_MS);
    const timeoutMs = rebalanceTimeout + QUICK_TIMEOUT_MS;
    const join = requests.joinGroup({
      groupId,
      memberId: this.#memberId,
      sessionTimeout: sessionTimeoutMs,
      rebalanceTimeout,
      protocolType: 'consumer',
      groupProtocols: [{ name: this.#protocol, metadata: encodeSubscription(this.#topics) }],
    });
    const joined = await this.send('membership', join, timeoutMs);
    const { memberId, generationId } = joined;
    if (joined.errorCode === Code.none || joined.errorCode === Code.memberIdRequired) this.#memberId = memberId;
    if (joined.errorCode === Code.otherProtocol && this.#requireCurrent) return this.#takeOver(this.#requireCurrent);
    if (!this.#accepted(joined)) return undefined;
    // A group has no leader when the broker shares out its partitions, and some of them then go to the stranger.
    if (joined.leaderId === '') {
      await this.#resign();
      throw new Error('a consumer that is not Ripen has joined it with group.protocol=consumer. Stop that consumer.');
    }

    // Only the leader is told the members.
    const members = joined.members.map((each) => ({ ...each, topics: decodeSubscription(each.memberMetadata) }));
    const described = await this.#cluster.describe(members.flatMap(({ topics }) => topics));
    const sharedOut = new Map(described.map(({ topic, partitionMetadata }) => [topic, partitionMetadata.length]));
    const groupAssignment = Array.from(spread(members, sharedOut), ([id, partitions]) => ({
      memberId: id,
      memberAssignment: encodeAssignment(partitions),
    }));
    const sync = requests.syncGroup({ groupId, generationId, memberId, groupAssignment });
    const synced = await this.send('membership', sync, timeoutMs);
    if (!this.#accepted(synced)) return undefined;
    const member = { groupId, groupGenerationId: generationId, memberId };
    return { member, assigned: decodeAssignment(synced.memberAssignment), sharedOut };
  }

  async #resign(): Promise<void> {
    if (this.#memberId === '') return;
    await this.send(
      'membership',
      requests.leaveGroup({ groupId: this.#groupId, memberId: this.#memberId }),
      QUICK_TIMEOUT_MS,
    );
    this.#memberId = '';
  }

  /** Removes the members that keep this one out. Once it is in, Kafka keeps them out in turn. */
  async #takeOver(requireCurrent: () => Promise<unknown>): Promise<undefined> {
    await requireCurrent();
    const group = this.#groupId;
    const hosts = await removeMembers(this.#cluster, group, readAssignor(this.#protocol).base);
    if (hosts.length === 0)
      throw unavailable(`The members of group "${group}" are changing, or use another database server.`);
    const message = `Removed the members of group "${group}" on ${hosts.join(', ')}: they are older than the schema, use a database that was replaced, or are not Ripen. Stop them.`;
    this.#cluster.brokers.settings.log.warn({ group }, message);
  }

  #accepted(answer: { errorCode: number }): boolean {
    const again: number[] = [Code.memberIdRequired, Code.unknownMember, Code.illegalGeneration, Code.rebalancing];
    if (answer.errorCode === Code.unknownMember) this.#memberId = '';
    if (again.includes(answer.errorCode)) return false;
    if (answer.errorCode !== Code.none) this.forgetCoordinator();
    check(answer, `join group "${this.#groupId}"`);
    return true;
  }
}
