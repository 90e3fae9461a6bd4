/**
 * Records a group in Postgres when a consumer starts. For a new group, it also fixes the offsets at which reading
 * begins.
 */

import { invalidInput, RipenError } from '../../core/errors.js';
import type { Instant } from '../../core/input/fields.js';
import { parseInstant } from '../../core/input/instant.js';
import { LANES } from '../../core/model.js';
import type { PartitionOffset, TopicPartition } from '../../kafka/types.js';
import { requireBinding } from '../../runtime/binding.js';
import type { Runtime } from '../../runtime/context.js';
import { noteTopics } from '../../runtime/recreation.js';
import { addGroup, findGroup, type Pull, registerKinds, saveObserves } from '../../store/delivery/groups.js';
import { forgetOffsets, mirrorOffsets } from '../../store/flow/offsets.js';
import type { GroupSettings } from './group.js';
import { checkHome } from './home.js';

/** Where a new group starts. A group that exists goes on from where it was. */
export type From = 'oldest' | 'latest' | Instant;

const RECENT_MS = 3_600_000;

export function parseFrom(from: From | undefined): 'start' | 'end' | number | undefined {
  if (from === undefined) return undefined;
  if (from === 'oldest') return 'start';
  if (from === 'latest') return 'end';
  if (typeof from === 'string' && /^[a-z]/i.test(from)) {
    throw invalidInput('from', 'from must be oldest, latest, or a time such as 2027-03-15T09:00:00Z.');
  }
  return parseInstant(from, 'from');
}

/** Returns the group's number. With `pull`, a group that is new becomes a pull group. */
export async function registerGroup(
  rt: Runtime,
  { name, routes, home, moved, observes = false }: Omit<GroupSettings, 'groupNo'> & { observes?: boolean | undefined },
  from: From | undefined,
  pull?: Pull,
): Promise<number> {
  const { db, names } = rt;
  const at = parseFrom(from);
  const partitions = await readyPartitions(rt);
  await requireBinding(rt);
  // Before a replay can follow its cursors into a new log.
  await noteTopics(rt, await rt.kafka.admin.describeTopics(LANES.map((lane) => names.ready(lane))));
  let groupNo = await findGroup(db, name);
  if (groupNo === undefined) {
    if (at === undefined && routes.hasOutsideEffects) await refuseOldRecords(rt, name, partitions);
    // Starting at the oldest record needs no offset, and so cannot fall behind a deletion that is under way.
    const offsets: PartitionOffset[] =
      at === undefined || at === 'start' ? [] : await rt.kafka.admin.offsets(partitions, at);
    groupNo = await db.transaction(async (tx) => {
      const added = await addGroup(tx, name, home?.id, pull);
      if (added === undefined) return (await findGroup(tx, name)) as number;
      for (const lane of LANES) {
        const own = offsets.filter(({ topic }) => topic === names.ready(lane)).map((o) => ({ ...o, metadata: '' }));
        // A janitor may have mirrored a removed group of this name just after its removal.
        await forgetOffsets(tx, [names.consumerGroup(name, lane)]);
        await mirrorOffsets(tx, names.consumerGroup(name, lane), own);
      }
      return added;
    });
  }
  await checkHome(rt, { name, groupNo, moved }, home);
  await saveObserves(db, groupNo, observes);
  await registerKinds(db, groupNo, [...routes.byName.keys()]);
  return groupNo;
}

export async function readyPartitions({ kafka, names }: Runtime): Promise<TopicPartition[]> {
  const topics = LANES.map((lane) => names.ready(lane));
  const found = await kafka.admin.describeTopics(topics);
  const missing = topics.find((topic) => !found.some((state) => state.topic === topic));
  if (missing) {
    throw new RipenError(
      'not-set-up',
      `topic "${missing}" does not exist. Run \`ripen setup\`, or check RIPEN_NAMESPACE.`,
    );
  }
  return found.flatMap(({ topic, partitions }) => partitions.map(({ partition }) => ({ topic, partition })));
}

/** Renaming a group must not mail a month of reminders again. */
async function refuseOldRecords({ clock, kafka }: Runtime, name: string, partitions: TopicPartition[]): Promise<void> {
  const [starts, recent] = await Promise.all([
    kafka.admin.offsets(partitions, 'start'),
    kafka.admin.offsets(partitions, Math.floor(clock.now() - RECENT_MS)),
  ]);
  const old = recent.reduce((sum, { offset }, index) => sum + Math.max(offset - (starts[index]?.offset ?? 0), 0), 0);
  if (old === 0) return;
  throw invalidInput(
    'from',
    `from is needed: group "${name}" is new and has outside effects, and ${old} reminders were released over an hour ago. ` +
      'Give latest to skip them, oldest to run them all, or a time.',
  );
}
