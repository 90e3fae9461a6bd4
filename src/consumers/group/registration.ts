/**
 * Records a group in Postgres when a consumer starts. For a new group, it also fixes the offsets at which reading
 * begins.
 */

import { invalidInput } from '../../core/errors.js';
import { fromIsNeeded, mustBeFirst } from '../../core/flow/owed.js';
import type { Instant } from '../../core/input/fields.js';
import { parseInstant } from '../../core/input/instant.js';
import { LANES } from '../../core/model.js';
import type { PartitionOffset } from '../../kafka/types.js';
import { requireBinding } from '../../runtime/binding.js';
import type { Runtime } from '../../runtime/context.js';
import { hasRecords, readyPartitions, readyRanges } from '../../runtime/ready.js';
import { noteTopics } from '../../runtime/recreation.js';
import {
  addGroup,
  type ConsumerSort,
  findGroup,
  type Pull,
  registerKinds,
  saveSort,
} from '../../store/delivery/groups.js';
import { forgetOffsets, mirrorOffsets } from '../../store/flow/offsets.js';
import { findHandler } from '../../store/owed/handled.js';
import { settleWithNewGroup } from '../../store/owed/owed.js';
import { databaseNow } from '../../store/pg/sql.js';
import type { GroupSettings } from './group.js';
import { checkConsumer, checkHome } from './home.js';

/** Where a new group starts. A group that exists goes on from where it was. */
export type From = 'oldest' | 'latest' | Instant;

export type Joining = Omit<GroupSettings, 'groupNo'> & { consumer?: ConsumerSort };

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
  joining: Joining,
  from: From | undefined,
  pull?: Pull,
): Promise<number> {
  const { db, names } = rt;
  const { name, home, moved, observes = false, consumer = 'program' } = joining;
  const kinds = [...joining.routes.byName.keys()];
  const at = parseFrom(from);
  const partitions = await readyPartitions(rt);
  await requireBinding(rt);
  // Before a replay can follow its cursors into a new log.
  await noteTopics(rt, await rt.kafka.admin.describeTopics(LANES.map((lane) => names.ready(lane))));

  async function create(): Promise<number> {
    const handled = mustBeFirst({ from, observes }) ? await findRepeatable(rt, kinds) : undefined;
    const nowMs = await databaseNow(db);
    // Starting at the oldest record needs no offset, and so cannot fall behind a deletion that is under way.
    const isOldest = at === undefined || at === 'start';
    const offsets: PartitionOffset[] = isOldest ? [] : await rt.kafka.admin.offsets(partitions, at);
    return db.transaction(async (tx) => {
      const added = await addGroup(tx, { name, serviceId: home?.id, pull, observes, consumer, kinds });
      // Another of its processes was first, and may be the one that has handled something.
      if (added === undefined) return (await findGroup(tx, name)) as number;
      if (handled) throw fromIsNeeded(name, handled);
      for (const lane of LANES) {
        const own = offsets.filter(({ topic }) => topic === names.ready(lane)).map((o) => ({ ...o, metadata: '' }));
        // A janitor may have mirrored a removed group of this name just after its removal.
        await forgetOffsets(tx, [names.consumerGroup(name, lane)]);
        await mirrorOffsets(tx, names.consumerGroup(name, lane), own);
      }
      await settleWithNewGroup(tx, added, isOldest ? 0 : at === 'end' ? nowMs : Math.min(at, nowMs));
      return added;
    });
  }

  const groupNo = (await findGroup(db, name)) ?? (await create());
  await checkConsumer(rt, { name, groupNo, moved, consumer, kinds });
  await checkHome(rt, { name, groupNo, moved }, home);
  await saveSort(db, groupNo, { observes, consumer });
  await registerKinds(db, groupNo, kinds);
  return groupNo;
}

/** The ledger outlasts `ready`, and what is no longer there cannot be handled again. */
async function findRepeatable(rt: Runtime, kinds: readonly string[]) {
  return (await readyRanges(rt, 'start', 'end')).some(hasRecords) ? findHandler(rt.db, kinds) : undefined;
}
