/**
 * Finds owed reminders by reading `ready`. Release notes those whose kind has no group when they fire. This is for the
 * others: a group that was to handle them is removed first.
 */

import { LANES } from '../core/model.js';
import { TARGETS_GROUP } from '../core/names.js';
import { inPartition } from '../kafka/partitions.js';
import type { Runtime } from '../runtime/context.js';
import { countUnhandled } from '../runtime/owed.js';
import { readyRanges } from '../runtime/ready.js';
import { type GroupRow, oldestDeferred, readGroups } from '../store/admin/groups.js';
import type { OffsetRange } from '../store/delivery/replays.js';
import { addAbandoned } from '../store/owed/owed.js';
import type { Sql } from '../store/pg/sql.js';
import { Logs } from './lag/logs.js';

export const handlesAnything = ({ name, observes }: GroupRow): boolean => !observes && name !== TARGETS_GROUP;

const takes = ({ kinds }: GroupRow, kind: string) =>
  kinds.some((k) => k.handled && (k.kind === kind || k.kind === '*'));

/** For every partition, what the group may still lack: what it has not read, and what it has read and deferred. */
export async function unfinishedRanges(rt: Runtime, { name, groupNo }: GroupRow): Promise<OffsetRange[]> {
  const { names } = rt;
  const ranges = await readyRanges(rt, (await oldestDeferred(rt.db, groupNo)) ?? 'end', 'end');
  const logs = await Logs.open(
    rt,
    LANES.map((lane) => names.ready(lane)),
  );
  const standings = await Promise.all(
    LANES.map((lane) => logs.standing(names.consumerGroup(name, lane), [names.ready(lane)])),
  );
  const unread = standings.flatMap((standing) => standing.unread);
  return ranges.map((range) => ({
    ...range,
    start: Math.min(range.start, inPartition(unread, range)?.offset ?? Infinity),
  }));
}

/** What would be owed in those ranges once `leaving` has lost the kind, or with none given all its kinds. */
export async function leftBehind(
  rt: Runtime,
  leaving: GroupRow,
  kind: string | undefined,
  ranges: readonly OffsetRange[],
) {
  const staying = { ...leaving, kinds: leaving.kinds.filter((k) => kind !== undefined && k.kind !== kind) };
  const groups = (await readGroups(rt.db)).filter(
    (group) => handlesAnything(group) && group.groupNo !== leaving.groupNo,
  );
  const others = await Promise.all(groups.map(async (group) => ({ group, ahead: await unfinishedRanges(rt, group) })));
  return countUnhandled(rt, rt.db, ranges, ({ kind }, range, { offset }) => {
    if (!takes(leaving, kind) || takes(staying, kind)) return false;
    return !others.some(
      ({ group, ahead }) => takes(group, kind) && offset >= (inPartition(ahead, range)?.start ?? Infinity),
    );
  });
}

/** A conversion, run once. What was released while there was no group at all left no trace in the tables. */
export async function oweWhatNoGroupRead(rt: Runtime, tx: Sql): Promise<void> {
  if ((await readGroups(tx)).some(handlesAnything)) return;
  await addAbandoned(tx, await countUnhandled(rt, tx, await readyRanges(rt, 'start', 'end'), () => true));
}
