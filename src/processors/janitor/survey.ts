/**
 * Finds how far every reader has read in every partition, which is what the janitor decides by. It also copies the
 * committed offsets to Postgres, because Kafka forgets those of an idle group.
 */

import { readTiers } from '../../core/flow/ladder.js';
import { LANES } from '../../core/model.js';
import { isSamePartition } from '../../kafka/partitions.js';
import type { Commit, Committed, PartitionOffset, TopicPartition } from '../../kafka/types.js';
import { type GroupRow, readGroups } from '../../store/admin/groups.js';
import { unfinishedCursors } from '../../store/delivery/replays.js';
import { mirroredOffsets, mirrorOffsets } from '../../store/flow/offsets.js';
import { readInstallation } from '../../store/installation/installation.js';
import { owedSince } from '../../store/owed/owed.js';
import { databaseNow } from '../../store/pg/sql.js';
import { isRoleRun } from '../../store/retention/prune.js';
import type { ProcessorContext } from '../context.js';

export type Holder = { role: string } | { group: GroupRow } | { replayNo: number };

export interface Log extends TopicPartition {
  start: number;
  end: number;
  replicas: number;
  inSync: number;
  /** The next offset of each that must read this partition. One that has read nothing stands at `start`. */
  holds: { by: Holder; offset: number }[];
}

export interface Survey {
  /** From before any offset was read. */
  nowMs: number;
  historyMs: number;
  /** When the oldest owed reminder was released, and the time from which `ready` must be kept for them all. */
  owed: { firstMs: number; fromMs: number };
  longestHorizonMs: number;
  schedule: Log[];
  tiers: { tierMs: number; logs: Log[] }[];
  final: Log[];
  ready: Log[];
}

interface Reading {
  by: Holder;
  topics: string[];
  offsets: Committed[];
}

export async function takeSurvey(context: ProcessorContext): Promise<Survey> {
  const { db, kafka, names } = context;
  const nowMs = await databaseNow(db);
  const { ladder, longestHorizonMs, historyMs } = await readInstallation(db);
  const tiersMs = readTiers(ladder);
  // Both before and after, since what is owed can pass to a group or a replay, and back.
  const owedBefore = await owedSince(db);
  const readings = await readAll(context, tiersMs);
  const cursors = await unfinishedCursors(db);
  const owedAfter = await owedSince(db);
  const states = await kafka.admin.describeTopics(names.allTopics(ladder));
  const described = states.flatMap(({ partitions, ...state }) => partitions.map((each) => ({ ...state, ...each })));
  const partitions = described.map(({ topic, partition }) => ({ topic, partition }));
  const starts = await kafka.admin.offsets(partitions, 'start');
  const ends = await kafka.admin.offsets(partitions, 'end');

  const logs = described.map(({ topic, topicId, partition, replicas, inSync }, index): Log => {
    const [start = 0, end = 0] = [starts[index]?.offset, ends[index]?.offset];
    const isHere = (other: TopicPartition) => isSamePartition(other, { topic, partition });
    // An offset with another id, or past the end, belongs to an earlier topic of this name, and says nothing of these records.
    const isOfThisLog = (other: Committed) => isHere(other) && (other.topicId ?? topicId) === topicId;
    const trusted = (offset = start) => (offset > end ? start : offset);
    const readers = readings.filter(({ topics }) => topics.includes(topic));
    const holds = [
      ...readers.map(({ by, offsets }) => ({ by, offset: trusted(offsets.find(isOfThisLog)?.offset) })),
      ...cursors.filter(isHere).map(({ replayNo, offset }) => ({ by: { replayNo }, offset })),
    ];
    return { topic, partition, start, end, replicas, inSync, holds };
  });
  const logsOf = (...topics: string[]) => logs.filter(({ topic }) => topics.includes(topic));
  return {
    nowMs,
    historyMs,
    owed: { firstMs: owedAfter.firstMs, fromMs: Math.min(owedBefore.fromMs, owedAfter.fromMs) },
    longestHorizonMs,
    schedule: logsOf(names.schedule),
    tiers: tiersMs.map((tierMs) => ({ tierMs, logs: logsOf(names.tier(tierMs)) })),
    final: logsOf(...LANES.map((lane) => names.final(lane))),
    ready: logsOf(...LANES.map((lane) => names.ready(lane))),
  };
}

async function readAll(context: ProcessorContext, tiersMs: readonly number[]): Promise<Reading[]> {
  const { db, names } = context;
  const read = async (by: Holder, groupId: string, topics: string[]): Promise<Reading> => ({
    by,
    topics,
    offsets: await mirror(context, groupId),
  });
  const tierTopics = tiersMs.map((tierMs) => names.tier(tierMs));
  const readings = [
    await read({ role: 'router' }, names.routerGroup, [names.schedule]),
    await read({ role: 'router' }, names.frontGroup, [names.schedule]),
    await read({ role: 'tier' }, names.tierGroup, tierTopics),
  ];
  const catalog = await read({ role: 'catalog' }, names.catalogGroup, [names.schedule]);
  if (catalog.offsets.length > 0 || (await isRoleRun(db, 'catalog'))) readings.push(catalog);
  const groups = await readGroups(db);
  for (const lane of LANES) {
    readings.push(await read({ role: 'release' }, names.releaseGroup(lane), [names.final(lane)]));
    for (const group of groups) {
      readings.push(await read({ group }, names.consumerGroup(group.name, lane), [names.ready(lane)]));
    }
  }
  return readings;
}

/** Kafka's offsets, followed by the mirror's, which stand in for any that Kafka has forgotten. */
async function mirror({ db, kafka }: ProcessorContext, groupId: string): Promise<Committed[]> {
  const [committed, mirrored] = await Promise.all([kafka.admin.committed(groupId), mirroredOffsets(db, groupId)]);
  const keyOf = ({ topic, partition, offset }: PartitionOffset) => `${topic}/${partition}/${offset}`;
  const known = new Set(mirrored.map(keyOf));
  // A reader that saves its own would no longer notice that the database has gone back.
  const moved = committed.filter((offset) => offset.savedMs === undefined && !known.has(keyOf(offset)));
  // In one order, so that two janitors cannot deadlock.
  moved.sort((a, b) => a.topic.localeCompare(b.topic) || a.partition - b.partition);
  await mirrorOffsets(db, groupId, moved);
  const isAhead = (each: Commit) =>
    each.savedMs !== undefined && mirrored.some((own) => isSamePartition(own, each) && own.offset < each.offset);
  return [...committed.filter((each) => !isAhead(each)), ...mirrored];
}

/** The lowest offset that some reader has yet to read. Infinity if the partition has no reader. */
export function slowest({ holds }: Log): number {
  return Math.min(...holds.map(({ offset }) => offset));
}

/** For each log, the offset of its first record appended after `throughMs`, or its end. */
export async function offsetsAfter({ kafka }: ProcessorContext, logs: readonly Log[], throughMs: number) {
  const partitions = logs.map(({ topic, partition }) => ({ topic, partition }));
  // Kafka gives negative times other meanings.
  const found = await kafka.admin.offsets(partitions, Math.max(Math.floor(throughMs) + 1, 0));
  return logs.map((log, index) => ({ log, offset: found[index]?.offset ?? log.start }));
}
