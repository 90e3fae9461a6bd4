/** The table `reused_ids`, and the dead letters that the catalog writes ahead of time. See processors/conflicts.ts. */
import type { Reminder } from '../../core/model.js';
import { commandSource, FORESEEING_STAGE } from '../delivery/dead-letters.js';
import { bigints, byteas, texts } from '../pg/arrays.js';
import { storeGeneration } from '../pg/columns.js';
import { leastOf, oneRow, type Sql, type Transaction } from '../pg/sql.js';
import { isStopped } from './mark-rule.js';

const FORESEEN = `stage = '${FORESEEING_STAGE}'`;

export async function hasReusedIds(sql: Sql): Promise<boolean> {
  return (await oneRow<{ found: boolean }>(sql, `select ${leastOf('id', 'reused_ids')} is not null as found`)).found;
}

/** Those that have waited longest. Whoever logs another use of one waits for this transaction, and then notes it again. */
export async function lockReusedIds(
  tx: Transaction,
  { inConflict, throughMs, limit }: { inConflict: boolean; throughMs: number; limit: number },
): Promise<string[]> {
  const rows = await tx.rows<{ id: string }>(
    `select id from {ns}.reused_ids where in_conflict = $1 and check_ms <= $2
     order by check_ms limit $3 for update skip locked`,
    [inConflict, throughMs, limit],
  );
  return rows.map(({ id }) => id);
}

/** The commands that any group has recorded as single reminders, under these ids and generations. */
export function readFired(sql: Sql, keys: readonly { id: string; generation: Buffer }[]) {
  return sql.rows<{ id: string; commandId: Buffer }>(
    `select id, command_id as "commandId" from unnest($1::text[], $2::bytea[]) k(wanted, its), {ns}.groups g, lateral (
       select * from {ns}.ledger where id = k.wanted and group_no = g.group_no and occurrence = 0 and generation = k.its offset 0) l`,
    [texts(keys, (k) => k.id), byteas(keys, (k) => storeGeneration(k.generation))],
  );
}

/** Those of the reminders that have been turned away for good, and so have no claim to their ids. */
export async function turnedAwayAmong(sql: Sql, reminders: readonly Reminder[]): Promise<Set<Reminder>> {
  const rows = await sql.rows<{ nth: number }>(
    `select nth from unnest($1::text[], $2::text[], $3::bigint[]) with ordinality r(id, source, due_ms, nth)
     where exists (select from {ns}.dead_letters where source = r.source and not ${FORESEEN} offset 0)
       or exists (select from {ns}.discarded
         where id = r.id and source = r.source and (reason <> 'id-conflict' or r.due_ms <= {ns}.now_ms()) offset 0)`,
    [
      texts(reminders, (r) => r.id),
      texts(reminders, (r) => commandSource(r.commandId)),
      bigints(reminders, (r) => r.dueAt),
    ],
  );
  return new Set(rows.map(({ nth }) => reminders[nth - 1] as Reminder));
}

export function readForeseen(
  sql: Sql,
  ids: readonly string[],
): Promise<{ id: string; source: string; error: string }[]> {
  return sql.rows(
    `select d.* from unnest($1::text[]) u(wanted), lateral (
       select id, source, error from {ns}.dead_letters where id = u.wanted and ${FORESEEN} offset 0) d`,
    [texts(ids, String)],
  );
}

/** Deletes the ids' foreseen letters whose commands are `cleared` or cancelled, and returns how many. */
export function withdrawLetters(tx: Transaction, ids: readonly string[], cleared: readonly Buffer[]): Promise<number> {
  return tx.run(
    `delete from {ns}.dead_letters d where id = any($1::text[]) and ${FORESEEN} and (source = any($2::text[]) or exists (
       select from {ns}.catalog c
       where c.id = d.id and c.command_id = decode(split_part(d.source, '/', 2), 'hex') and ${isStopped('c')} offset 0))`,
    [texts(ids, String), texts(cleared, commandSource)],
  );
}

/**
 * Ends a check. An id stays if it has a use from `uncheckedMs` that was too recent to judge, or for as long as it has a
 * foreseen letter.
 */
export async function endChecks(tx: Transaction, checked: readonly { id: string; uncheckedMs: number | null }[]) {
  await tx.run(
    `with checked as (
       select *, exists (select from {ns}.dead_letters d where d.id = c.id and ${FORESEEN} offset 0) as has_letter
       from unnest($1::text[], $2::bigint[]) c(id, unchecked_ms)
     ), done as (
       delete from {ns}.reused_ids where id = any(array(select id from checked where unchecked_ms is null and not has_letter))
     )
     update {ns}.reused_ids r set check_ms = coalesce(unchecked_ms, {ns}.now_ms()), in_conflict = unchecked_ms is null
     from checked c where r.id = any($1::text[]) and r.id = c.id and (unchecked_ms is not null or has_letter)`,
    [texts(checked, (c) => c.id), bigints(checked, (c) => c.uncheckedMs)],
  );
}
