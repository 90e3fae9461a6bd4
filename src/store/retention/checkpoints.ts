/**
 * Stores the janitor's checkpoints, and finds how far the stages that work from tables have come. See
 * `processors/janitor/checkpoints.ts`.
 */
import { leastOf, oneRow, type Sql } from '../pg/sql.js';

/** The oldest and newest times that a stage's checkpoints wait for, of those that have come. */
export interface Awaited {
  stage: number;
  oldestMs: number;
  newestMs: number;
}

/** Adds one for the present, unless there is one from the last `gapMs`. */
export async function addCheckpoint(sql: Sql, gapMs: number): Promise<void> {
  await sql.run(
    `insert into {ns}.checkpoints select now, 0, now from {ns}.now_ms() now
     where not exists (select from {ns}.checkpoints where through_ms > now - $1) on conflict do nothing`,
    [Math.ceil(gapMs)],
  );
}

/** The last stage waits out the history too. */
export function readAwaited(sql: Sql, lastStage: number, historyMs: number): Promise<Awaited[]> {
  return sql.rows(
    `select stage, min(wait_ms) as "oldestMs", max(wait_ms) as "newestMs" from {ns}.checkpoints
     where wait_ms < {ns}.now_ms() - case when stage = $1 then $2::bigint else 0 end group by stage`,
    [lastStage, Math.ceil(historyMs)],
  );
}

/** Moves on the checkpoints that a stage has passed. The next stage must pass the present plus `aheadMs`. */
export async function passStage(sql: Sql, stage: number, passedMs: number, aheadMs: number): Promise<void> {
  await sql.run(
    'update {ns}.checkpoints set stage = stage + 1, wait_ms = {ns}.now_ms() + $3 where stage = $1 and wait_ms <= $2',
    [stage, passedMs, aheadMs],
  );
}

/** Makes the latest checkpoint that has passed the last stage the cutoff for pruning. */
export async function passLastStage(sql: Sql, stage: number, passedMs: number): Promise<void> {
  await sql.run(
    `with passed as (delete from {ns}.checkpoints where stage = $1 and wait_ms <= $2 returning through_ms)
     update {ns}.installation set pruned_before_ms = greatest(pruned_before_ms, (select max(through_ms) from passed))`,
    [stage, passedMs],
  );
}

/** Whether all that was due to leave `parked`, or was put in the outbox, by that time has gone to Kafka. */
export async function isRelayedThrough(sql: Sql, throughMs: number): Promise<boolean> {
  const text = `select coalesce(${leastOf('due_ms', 'parked')} > $1, true)
    and not exists (select from {ns}.outbox where added_ms <= $1 or due_ms <= $1) as relayed`;
  return (await oneRow<{ relayed: boolean }>(sql, text, [throughMs])).relayed;
}
