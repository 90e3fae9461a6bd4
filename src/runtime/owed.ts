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
import { addReplay } from '../store/delivery/replays.js';
import { handledAmong } from '../store/owed/handled.js';
import { addOwed, giveToReplay, lockUnclaimed, owedTo, stretchesOf, takenKinds } from '../store/owed/owed.js';
import { databaseNow, type Sql } from '../store/pg/sql.js';
import type { Running, Runtime } from './context.js';
import { keepTrying } from './loops.js';
import { forGroups, hasRecords, readyRanges } from './ready.js';

/** For this long after a group has lost a kind, release may believe that it still has it. */
export const KINDS_KNOWN_FOR_MS = 1000;

/** Release's part. It costs one query a second while every kind has a group. */
export class OwedNotes {
  #taken = new Set<string>();
  #hasTargetsGroup = false;
  #askedAt = -Infinity;

  /** Call before the deliveries are sent. One that is sent again after a crash is counted again. */
  async note(rt: Running, fired: readonly { delivery: Delivery }[]): Promise<void> {
    if (fired.length === 0) return;
    if (Math.abs(rt.clock.now() - this.#askedAt) >= KINDS_KNOWN_FOR_MS) {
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
  const byKind = groupBy(stretches, ({ kind }) => kind);
  const named = [...(await forGroups(rt, records))].filter(([{ kind }, { timestamp }]) =>
    byKind.get(kind)?.some(({ fromMs, toMs }) => timestamp >= fromMs && timestamp <= (toMs ?? Infinity)),
  );
  const handled = await handledAmong(
    rt.db,
    named.map(([delivery]) => delivery),
  );
  return named.flatMap(([delivery, record]) => (handled.has(delivery) ? [] : [record]));
}
