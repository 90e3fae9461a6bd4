/** Where a claim starts, and where it goes when its offset is no longer in the log. */

import { boundsOf, offsetsAt, ownAmong, readCommits } from '../admin/offsets.js';
import { inTopic } from '../admin/stamp.js';
import type { Cluster } from '../connection/cluster.js';
import { unavailable } from '../connection/failures.js';
import { keyOf } from '../partitions.js';
import type { Commit, Committed, Progress, ReaderOptions, TopicPartition } from '../types.js';
import { type ClaimOwner, PartitionClaim } from './claim.js';
import { findTruncation } from './epochs.js';

/** A new leader can briefly know less of the log than its readers do. */
const BEYOND_END_PATIENCE_MS = 3000;

/** One attempt. Each claim starts at Kafka's committed offset if that counts, else the fallback, else the log's start. */
export async function openClaims(
  cluster: Cluster,
  options: ReaderOptions,
  assigned: readonly TopicPartition[],
  owner: ClaimOwner,
  progress: Progress | undefined,
): Promise<PartitionClaim[]> {
  const topics = [...new Set(assigned.map(({ topic }) => topic))];
  await cluster.describe(topics);
  const ids = new Map(topics.map((topic) => [topic, cluster.idOf(topic)]));
  if (assigned.length > 0) await options.beforeReading?.();
  const commits = assigned.length > 0 ? await readCommits(cluster, options.groupId, assigned) : [];
  const believed = believedAmong(cluster, options, commits);
  const lost = new Set(believed.length > 0 ? (await progress?.lostAmong(believed))?.map(keyOf) : []);
  const claims = new Map<string, PartitionClaim | undefined>(assigned.map((each) => [keyOf(each), undefined]));
  const missing = () => assigned.filter((each) => !claims.get(keyOf(each)));
  const sources = [
    ['kafka', async () => believed.filter((commit) => !lost.has(keyOf(commit)))],
    ['fallback', async () => movedBack(await options.fallbackOffsets(), commits)],
    ['log-start', () => offsetsAt(cluster, missing(), 'start')],
  ] as const;
  for (const [source, ask] of sources) {
    if (missing().length === 0) break;
    for (const found of await ask()) {
      const key = keyOf(found);
      const start = inTopic({ metadata: '', ...found }, ids.get(found.topic));
      if (!start || !claims.has(key) || claims.get(key)) continue;
      claims.set(key, new PartitionClaim(start, source, owner, options));
    }
  }
  const replaced = topics.find((topic) => cluster.idOf(topic) !== ids.get(topic));
  if (replaced) throw unavailable(`Topic "${replaced}" was created again while its offsets were looked up.`);
  const opened = [...claims.values()].filter((claim) => claim !== undefined);
  // Whoever goes by Kafka's offsets, as the janitor and `lag` do, must see that these records are unread.
  await Promise.all(opened.flatMap((claim) => (lost.has(keyOf(claim)) ? claim.commit(claim.committed) : [])));
  return opened;
}

function believedAmong(cluster: Cluster, { requireCurrent }: ReaderOptions, commits: Commit[]): Commit[] {
  return requireCurrent ? ownAmong(cluster, commits) : commits;
}

/** A commit that is not believed may still be an operator's way to have records read again, which skips nothing. */
function movedBack(offsets: readonly Committed[], commits: readonly Commit[]): Committed[] {
  const byKey = new Map(commits.map((commit) => [keyOf(commit), commit]));
  return offsets.map((known) => {
    const commit = byKey.get(keyOf(known));
    return commit && commit.offset < known.offset ? commit : known;
  });
}

/** One attempt to move a claim whose fetches have been out of range for `forMs`. True if it needs no other. */
export async function relocate(
  cluster: Cluster,
  options: ReaderOptions,
  claim: PartitionClaim,
  forMs: number,
): Promise<boolean> {
  const { topic, partition, fetchOffset } = claim;
  const overtaken = () => claim.revoked.aborted || claim.fetchOffset !== fetchOffset;
  const { start, end } = await boundsOf(cluster, claim);
  // A new topic of this name revokes the claim.
  await cluster.lookUp(topic);
  if (overtaken()) return true;

  if (fetchOffset >= start) {
    if (fetchOffset <= end || forMs < BEYOND_END_PATIENCE_MS) return false;
    const { last } = claim.epochs;
    await readAgain(
      cluster,
      options,
      claim,
      Math.min((last && (await findTruncation(cluster, claim, last))) ?? 0, end),
    );
    return true;
  }

  if (!claim.anchored) {
    claim.fetchOffset = start;
    return true;
  }
  // A member that has been replaced without knowing it finds records gone that its successor has read.
  const [committed] = believedAmong(cluster, options, await readCommits(cluster, options.groupId, [claim]));
  const from = Math.max(fetchOffset, committed?.offset ?? 0);
  if (from < start && !overtaken()) await options.onLoss({ topic, partition, from, to: start });
  if (!overtaken()) claim.skipTo(start);
  return true;
}

/** One attempt, before a claim takes records of a later leader epoch. */
export async function checkLog(cluster: Cluster, options: ReaderOptions, claim: PartitionClaim): Promise<void> {
  const { last } = claim.epochs;
  const from = last && (await findTruncation(cluster, claim, last));
  if (from === undefined) claim.epochs.trust();
  else await readAgain(cluster, options, claim, from);
}

/** For a log that may hold other records from `offset` on than the group has read there. */
async function readAgain(
  cluster: Cluster,
  options: ReaderOptions,
  claim: PartitionClaim,
  offset: number,
): Promise<void> {
  const { topic, partition } = claim;
  const { start } = await boundsOf(cluster, claim);
  // A new topic of this name revokes the claim.
  await cluster.lookUp(topic);
  if (claim.revoked.aborted) return;
  const lost = {
    topic,
    partition,
    from: Math.max(offset, start),
    to: Math.max(claim.fetchOffset, claim.epochs.last?.end ?? 0),
  };
  await options.onTruncation?.(lost);
  cluster.brokers.settings.log.error(
    { group: options.groupId, ...lost },
    `Group "${options.groupId}" had got to offset ${lost.to} of ${keyOf(claim)}, whose log has since lost its end. ` +
      `It is read again from offset ${lost.from}.`,
  );
  await claim.restartAt(offset, start);
}
