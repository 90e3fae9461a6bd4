/**
 * A reminder that no group has handled is owed. Say that a producer ships on Monday, and its handler on Tuesday:
 *
 * 1. Before release sends a reminder whose kind no group takes, it counts it in the table `owed`. A row there stands for
 *    a stretch of `ready`, which the janitor keeps and `lag` names.
 * 2. Each group looks for rows of its kinds. It turns them into a replay, so they reach the handler as any replay does.
 * 3. That replay takes only the kinds and stretches of its rows, and leaves out what another group has handled.
 *
 * A new group needs no replay, since its lanes read `ready` from its `from`. An operator may dismiss a row instead.
 */
import { groupBy } from '../core/lists.js';
import type { Delivery } from '../core/model.js';
import { TARGETS_GROUP } from '../core/names.js';
import type { InRecord } from '../kafka/types.js';
import { addGroup, findGroup } from '../store/delivery/groups.js';
import { addReplay, type OffsetRange } from '../store/delivery/replays.js';
import { handledAmong } from '../store/owed/handled.js';
import {
  type Abandoned,
  addAbandoned,
  addOwed,
  allStretches,
  giveToReplay,
  lockUnclaimed,
  moveGapsChecked,
  owedTo,
  readGapsChecked,
  SKEW_MS,
  type Stretch,
  stretchesOf,
  takenKinds,
} from '../store/owed/owed.js';
import { databaseNow, type Sql } from '../store/pg/sql.js';
import { readGaps } from '../store/recovery/servers.js';
import type { Running, Runtime } from './context.js';
import { keepTrying } from './loops.js';
import { forGroups, hasRecords, readyRanges } from './ready.js';

/** For this long after a group has lost a kind, release may send reminders in the belief that it still has it. */
export const KINDS_KNOWN_FOR_MS = 1000;
// The rest is for the time between noting a reminder and sending it.
const ASK_EVERY_MS = KINDS_KNOWN_FOR_MS / 2;
const READ_BYTES = 1 << 20;

/** Release's part. It costs two queries a second while every kind has a group. */
export class OwedNotes {
  #taken = new Set<string>();
  #hasTargetsGroup = false;
  #askedAt = -Infinity;

  /** Call before the deliveries are sent. One that is sent again after a crash is counted again. */
  async note(rt: Running, fired: readonly { delivery: Delivery }[]): Promise<void> {
    if (fired.length === 0) return;
    if (Math.abs(rt.clock.now() - this.#askedAt) >= ASK_EVERY_MS) {
      this.#askedAt = rt.clock.now();
      this.#hasTargetsGroup = false;
      this.#taken = new Set(await keepTrying(rt, "read the groups' kinds", () => takenKinds(rt.db)));
    }
    if (!this.#hasTargetsGroup && fired.some(({ delivery }) => delivery.target !== null)) {
      await keepTrying(rt, 'note that the targets role is needed', () => expectTargetsRole(rt.db));
      this.#hasTargetsGroup = true;
    }
    if (this.#taken.has('*')) return;
    const others = fired.filter(({ delivery }) => delivery.target === null && !this.#taken.has(delivery.kind));
    if (others.length === 0) return;
    const counts = [...groupBy(others, ({ delivery }) => delivery.kind)].map(([kind, own]) => ({
      kind,
      reminders: own.length,
    }));
    await keepTrying(rt, 'note what is owed', () => addOwed(rt.db, counts));
  }
}

/** A reminder with a target is owed to that role. Once its group exists, `lag` misses it and the janitor waits for it. */
async function expectTargetsRole(sql: Sql): Promise<void> {
  if ((await findGroup(sql, TARGETS_GROUP)) !== undefined) return;
  await addGroup(sql, { name: TARGETS_GROUP, kinds: ['*'], observes: false, consumer: 'program' });
}

/** Starts a replay of what is owed to the group, and says whether anything is. Its processes call this regularly. */
export async function claimOwed(rt: Runtime, groupNo: number): Promise<boolean> {
  const stretches = await owedTo(rt.db, groupNo);
  if (stretches.length === 0) return false;
  const owedNos = stretches.map(({ owedNo }) => owedNo);
  const [kind = null, other] = new Set(stretches.map((stretch) => stretch.kind));
  const fromMs = stretches.reduce((least, stretch) => Math.min(least, stretch.fromMs), Infinity);
  // Whatever is written after these ends, the group's lanes take.
  const ranges = (await readyRanges(rt, fromMs, 'end')).filter(hasRecords);
  await rt.db.transaction(async (tx) => {
    if (!(await lockUnclaimed(tx, owedNos))) return;
    const request = {
      groupNo,
      kind: other === undefined ? kind : null,
      rerun: false,
      fromMs,
      toMs: await databaseNow(tx),
    };
    await giveToReplay(tx, await addReplay(tx, request, ranges), owedNos);
  });
  return true;
}

/** Those of the records that a replay should take. That is all of them, unless `claimOwed` began it. */
export async function wantedByReplay(rt: Runtime, replayNo: number, records: InRecord[]): Promise<InRecord[]> {
  const stretches = await stretchesOf(rt.db, replayNo);
  if (!stretches) return records;
  const isNamed = within(stretches);
  const named = [...(await forGroups(rt, records))].filter(([{ kind }, record]) => isNamed(kind, record));
  const handled = await handledAmong(
    rt.db,
    named.map(([delivery]) => delivery),
  );
  return named.flatMap(([delivery, record]) => (handled.has(delivery) ? [] : [record]));
}

/** When the database has gone back in time, release's notes of that time are gone. This makes them again. */
export async function noteOwedInGaps(rt: Runtime): Promise<void> {
  const { db } = rt;
  const checkedMs = await readGapsChecked(db);
  const gaps = (await readGaps(db)).filter(({ throughMs }) => throughMs > checkedMs);
  if (gaps.length === 0) return;
  // First, since whatever is on `ready` was noted before it was written.
  const ranges = await readyRanges(rt, Math.max(Math.min(...gaps.map(({ fromMs }) => fromMs)) - SKEW_MS, 0), 'end');
  const taken = new Set(await takenKinds(db));
  const isNoted = within(await allStretches(db));
  const isMissing = ({ kind }: Delivery, _: OffsetRange, record: InRecord) =>
    !taken.has(kind) && !isNoted(kind, record);
  const found = taken.has('*') ? [] : await countUnhandled(rt, db, ranges, isMissing);
  await db.transaction(async (tx) => {
    const throughMs = Math.max(...gaps.map((gap) => gap.throughMs));
    if (await moveGapsChecked(tx, checkedMs, throughMs)) await addAbandoned(tx, found);
  });
}

function within(stretches: readonly Stretch[]): (kind: string, record: InRecord) => boolean {
  const byKind = groupBy(stretches, ({ kind }) => kind);
  return (kind, { timestamp }) =>
    byKind.get(kind)?.some(({ fromMs, toMs }) => timestamp >= fromMs && timestamp <= (toMs ?? Infinity)) ?? false;
}

/** Reads ranges of `ready`, and counts by kind the deliveries that `counts` chooses and that no group has handled. */
export async function countUnhandled(
  rt: Runtime,
  sql: Sql,
  ranges: readonly OffsetRange[],
  counts: (delivery: Delivery, range: OffsetRange, record: InRecord) => boolean,
): Promise<Abandoned[]> {
  const byKind = new Map<string, Abandoned>();
  for (const range of ranges) {
    const { topic, partition, end } = range;
    for (let offset = range.start; offset < end; ) {
      const { records, nextOffset } = await rt.kafka.read({ topic, partition, offset }, READ_BYTES);
      // A leader that has just taken over may not yet serve all that was there.
      if (nextOffset <= offset) await rt.clock.sleep(100);
      offset = nextOffset;
      const read = [...(await forGroups(rt, records))].filter(
        ([delivery, record]) => record.offset < end && counts(delivery, range, record),
      );
      const handled = await handledAmong(
        sql,
        read.map(([delivery]) => delivery),
      );
      for (const [{ kind }, { timestamp }] of read.filter(([delivery]) => !handled.has(delivery))) {
        const { reminders = 0, firstMs = timestamp, lastMs = timestamp } = byKind.get(kind) ?? {};
        byKind.set(kind, {
          kind,
          reminders: reminders + 1,
          firstMs: Math.min(firstMs, timestamp),
          lastMs: Math.max(lastMs, timestamp),
        });
      }
    }
  }
  return [...byKind.values()];
}
