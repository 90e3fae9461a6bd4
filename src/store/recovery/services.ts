/** What Ripen's database knows of the effects in services' own, by which it notices that one has gone back in time. */
import { oneRow, type Sql, type Transaction } from '../pg/sql.js';

/** An effect that has committed in a service's database. */
export interface Witness {
  key: string;
  atMs: number;
}

/** Undefined if there is none, or if the inbox may have been pruned of it. */
export async function readWitness(sql: Sql, groupNo: number, serviceId: string): Promise<Witness | undefined> {
  const [witness] = await sql.rows<Witness>(
    `select split_part(inbox_key, ' ', 2) as key, inbox_ms as "atMs" from {ns}.groups
     where group_no = $1 and split_part(inbox_key, ' ', 1) = $2 and inbox_ms > (select pruned_before_ms from {ns}.installation)`,
    [groupNo, serviceId],
  );
  return witness;
}

export async function saveWitness(sql: Sql, groupNo: number, serviceId: string, witness: Witness | undefined) {
  const text = 'update {ns}.groups set inbox_key = $2, inbox_ms = $3 where group_no = $1';
  await sql.run(text, [groupNo, witness ? `${serviceId} ${witness.key}` : null, witness?.atMs ?? null]);
}

export interface LostTime {
  fromMs: number;
  throughMs: number;
}

/** Adds the time from `fromMs` until now to what the group has lost, and returns all of it. */
export function noteLostEffects(sql: Sql, groupNo: number, fromMs: number): Promise<LostTime> {
  return oneRow(
    sql,
    `update {ns}.groups set lost_from_ms = least(lost_from_ms, $2), lost_through_ms = {ns}.now_ms() where group_no = $1
     returning lost_from_ms as "fromMs", lost_through_ms as "throughMs"`,
    [groupNo, fromMs],
  );
}

export interface LostEffects extends LostTime {
  groupNo: number;
  group: string;
}

export function readLostEffects(sql: Sql): Promise<LostEffects[]> {
  return sql.rows(
    `select group_no as "groupNo", name as group, lost_from_ms as "fromMs", lost_through_ms as "throughMs"
     from {ns}.groups where lost_from_ms is not null order by name`,
  );
}

/** How many deliveries the group recorded in that time, and when the first was due. It reads the whole ledger. */
export function countDelivered(tx: Transaction, groupNo: number, { fromMs, throughMs }: LostTime) {
  return oneRow<{ count: number; firstDueMs: number | null }>(
    tx,
    `select count(*), min(due_ms) as "firstDueMs" from {ns}.ledger
     where group_no = $1 and outcome = 'delivered' and recorded_at between {ns}.to_time($2) and {ns}.to_time($3)`,
    [groupNo, fromMs, throughMs],
  );
}

/** Makes a replay one that restores the effects of that time, and forgets the loss unless it has grown meanwhile. */
export async function restoreByReplay(tx: Transaction, replayNo: number, lost: LostEffects): Promise<void> {
  await tx.run('update {ns}.replays set lost_from_ms = $2, lost_through_ms = $3 where replay_no = $1', [
    replayNo,
    lost.fromMs,
    lost.throughMs,
  ]);
  await tx.run(
    `with forgotten as (
       update {ns}.groups set lost_from_ms = null, lost_through_ms = null where group_no = $1 and lost_through_ms = $2 returning name)
     delete from {ns}.alarms where kind = 'setback' and subject = (select 'group ' || name from forgotten)`,
    [lost.groupNo, lost.throughMs],
  );
}
