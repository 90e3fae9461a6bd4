/** Lists, pauses and removes consumer groups. */

import { invalidInput, RipenError } from '../core/errors.js';
import { inPartition } from '../kafka/partitions.js';
import type { Runtime } from '../runtime/context.js';
import { KINDS_KNOWN_FOR_MS } from '../runtime/owed.js';
import { hasMembers, readersOf, readyRanges } from '../runtime/ready.js';
import {
  countGroupRows,
  countStranded,
  deleteGroup,
  deleteGroupRows,
  deleteKind,
  GROUP_TABLES,
  type GroupRow,
  readGroups,
  savePause,
  skipStranded,
} from '../store/admin/groups.js';
import { forgetOffsets } from '../store/flow/offsets.js';
import { addAbandoned, type KindCount, takeBackFromReplays } from '../store/owed/owed.js';
import { BLOCKS_PER_STEP, countBlocks } from '../store/pg/blocks.js';
import { databaseNow, type Transaction } from '../store/pg/sql.js';
import { handlesAnything, leftBehind, unfinishedRanges } from './unhandled.js';

export interface GroupSummary extends GroupRow {
  /** Whether one of its processes has been heard from in the last 15 s. */
  live: boolean;
}

export interface GroupTarget {
  group: string;
  kind?: string | undefined;
}

/** What a removal takes with it. For a kind, `pending` rows end as `skipped`, and dead letters stay. */
export interface Removal {
  group: string;
  kind: string | null;
  pending: number;
  deadLetters: number;
  /** Released reminders that it has not taken, and that no other group will. They are owed from now on. */
  owed: number;
  executed: boolean;
}

export const LIVE_WITHIN_MS = 15_000;
const PENDING_PER_STEP = 2000;

/** By name. Asks only Postgres. */
export async function listGroups({ db }: Pick<Runtime, 'db'>): Promise<GroupSummary[]> {
  const [groups, nowMs] = await Promise.all([readGroups(db), databaseNow(db)]);
  return groups.map((group) => ({ ...group, live: nowMs - group.seenMs < LIVE_WITHIN_MS }));
}

/** Rejects with `not-found` unless the group exists and, if a kind is given, handles it. */
export async function requireGroup({ db }: Runtime, { group, kind }: GroupTarget): Promise<GroupRow> {
  const found = (await readGroups(db)).find(({ name }) => name === group);
  if (!found) throw new RipenError('not-found', `there is no group ${JSON.stringify(group)}. See \`ripen groups\`.`);
  if (kind === undefined || found.kinds.some((k) => k.kind === kind || (k.kind === '*' && k.handled))) return found;
  throw noSuchKind(group, kind);
}

/** Lasts across restarts. Attempts that have begun run to their end. */
export async function setPaused(rt: Runtime, target: GroupTarget, paused: boolean): Promise<void> {
  if (target.kind === '*') throw invalidInput('kind', 'kind must name one kind. Leave it out for the whole group.');
  await savePause(rt.db, (await requireGroup(rt, target)).groupNo, target.kind, paused);
}

/** Removes a group that has no live process, or one kind of any group. Without `execute`, only says what would go. */
export async function removeGroup(rt: Runtime, target: GroupTarget, execute: boolean): Promise<Removal> {
  const { db, kafka } = rt;
  const row = await requireGroup(rt, target);
  if (target.kind !== undefined) return removeKind(rt, row, target.kind, execute);
  const { groupNo, name } = row;
  if (await hasMembers(rt, name)) {
    throw invalidInput('group', `group "${name}" has a live process. Stop its processes first.`);
  }
  const counts = await countGroupRows(db, groupNo);
  // The group goes first, so that none ever runs on half its rows. If this is cut short, the janitor takes the rest.
  const owed = await handOver(rt, row, undefined, execute, async (tx) => {
    await kafka.admin.deleteGroups(readersOf(rt, name));
    await deleteGroup(tx, groupNo);
    await forgetOffsets(tx, readersOf(rt, name));
  });
  const removal = { group: name, kind: null, ...counts, owed, executed: execute };
  if (!execute) return removal;
  // What it has handled stays handled, until the janitor prunes it. Otherwise its successor would do it all again.
  for (const table of GROUP_TABLES.filter((each) => each !== 'ledger' || !handlesAnything(row))) {
    const blocks = await countBlocks(db, table);
    for (let from = 0; from < blocks; from += BLOCKS_PER_STEP) {
      await deleteGroupRows(db, table, groupNo, { from, to: from + BLOCKS_PER_STEP });
    }
  }
  return removal;
}

async function removeKind(rt: Runtime, row: GroupRow, kind: string, execute: boolean): Promise<Removal> {
  const { db } = rt;
  const { groupNo, name } = row;
  if (!row.kinds.some((k) => k.kind === kind)) throw noSuchKind(name, kind);
  const removal = { group: name, kind, pending: 0, deadLetters: 0, owed: 0, executed: execute };
  const skipAll = async () => {
    for (let ended = PENDING_PER_STEP; ended === PENDING_PER_STEP; removal.pending += ended) {
      ended = await skipStranded(db, groupNo, kind, PENDING_PER_STEP);
    }
  };
  // Before, so that a removal that is cut short can be run again. After, for what arrived meanwhile.
  if (execute) await skipAll();
  removal.owed = await handOver(rt, row, kind, execute, (tx) => deleteKind(tx, groupNo, kind));
  if (execute) await skipAll();
  else removal.pending = await countStranded(db, groupNo, kind);
  return removal;
}

/** Runs `remove`, and makes owed what the group was yet to handle. Returns how many reminders that is. */
async function handOver(
  rt: Runtime,
  row: GroupRow,
  kind: string | undefined,
  execute: boolean,
  remove: (tx: Transaction) => Promise<void>,
): Promise<number> {
  const ranges = handlesAnything(row) ? await unfinishedRanges(rt, row) : [];
  const left = await leftBehind(rt, row, kind, ranges);
  const count = (all: readonly KindCount[]) => all.reduce((sum, { reminders }) => sum + reminders, 0);
  if (!execute) return count(left);
  await rt.db.transaction(async (tx) => {
    await takeBackFromReplays(tx, { groupNo: row.groupNo, kind });
    await remove(tx);
    await addAbandoned(tx, left);
  });
  if (ranges.length === 0) return 0;
  // What was released meanwhile, and until release knows of the removal.
  await rt.clock.sleep(KINDS_KNOWN_FOR_MS);
  const since = (await readyRanges(rt, 'start', 'end')).map((now) => ({
    ...now,
    start: inPartition(ranges, now)?.end ?? now.start,
  }));
  const later = await leftBehind(rt, row, kind, since);
  await addAbandoned(rt.db, later);
  return count(left) + count(later);
}

function noSuchKind(group: string, kind: string): RipenError {
  return new RipenError('not-found', `group "${group}" has no kind ${JSON.stringify(kind)}. See \`ripen groups\`.`);
}
