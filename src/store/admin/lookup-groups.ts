/** What a look-up asks about the groups that have no ledger row for a reminder. */

import type { Listener, Owed, Whereabouts } from '../../core/history/awaiting.js';
import type { Lane } from '../../core/model.js';
import { oneRow, type Sql } from '../pg/sql.js';

const SEARCHED = { bundles: 5000, bytes: 32 << 20 };

/** The groups that handle the kind. */
export function readListeners(sql: Sql, kind: string, aliveWithinMs: number): Promise<Listener[]> {
  return sql.rows(
    `select name as group, created_ms as "createdMs", gained.ms as "gainedMs", seen_ms > {ns}.now_ms() - $2 as running,
       paused or exists (select from {ns}.group_kinds k where k.group_no = g.group_no and k.kind = $1 and k.paused) as paused
     from {ns}.groups g, lateral (
       select min(gained_ms) as ms from {ns}.group_kinds k where k.group_no = g.group_no and k.handled and k.kind in ($1, '*')
     ) gained where gained.ms is not null and not observes order by name`,
    [kind, aliveWithinMs],
  );
}

/** How things stand with the first stretch of owed reminders that can hold one of this kind, which fired at that time. */
export async function findOwed(sql: Sql, kind: string, firedMs: number): Promise<Owed | undefined> {
  const [owed] = await sql.rows<Owed>(
    `select case when dismissed then 'dismissed' when replay_no is null then 'unhandled' else 'coming' end as status,
       array(select name from {ns}.groups where group_no = any(declined_by) order by name) as "declinedBy"
     from {ns}.owed where kind = $1 and last_ms >= $2 order by last_ms limit 1`,
    [kind, firedMs],
  );
  return owed;
}

/** The groups that have a live process, and are not paused. */
export async function readRunningGroups(sql: Sql, aliveWithinMs: number): Promise<string[]> {
  const text = 'select name from {ns}.groups where seen_ms > {ns}.now_ms() - $1 and not paused';
  return (await sql.rows<{ name: string }>(text, [aliveWithinMs])).map(({ name }) => name);
}

export interface Sought {
  id: string;
  kind: string;
  lanes: readonly Lane[];
  commandId: Buffer;
  /** About when it reached `ready`. */
  releasedMs: number;
}

/**
 * Where a group has a reminder that is not in its ledger. Bundles have no index by id, which would cost an insert
 * per reminder. So this looks for the command id in the bytes of the bundles that were released nearest to it.
 */
export async function findWhereabouts(sql: Sql, group: string, sought: Sought): Promise<Whereabouts> {
  const { where } = await oneRow<{ where: Whereabouts }>(
    sql,
    `with own as (select group_no from {ns}.groups where name = $1), bundles as (
       select deferred_no, count(*) over nearest <= ${SEARCHED.bundles}
         and sum(octet_length(body)) over nearest <= ${SEARCHED.bytes} as searched
       from {ns}.deferred where group_no = (table own) and id is null and lane = any($4) and kind = $3
       window nearest as (order by abs(released_ms - $6), deferred_no)
     )
     select case
       when exists (select from {ns}.deferred where id = $2 and group_no = (table own)) then 'behind-earlier'
       when exists (select from bundles n, lateral (select body from {ns}.deferred where deferred_no = n.deferred_no offset 0) b
         where searched and position($5::bytea in body) > 0) then 'deferred'
       when exists (select from bundles where not searched) then 'unread-or-deferred'
       else 'unread' end as where`,
    [group, sought.id, sought.kind, sought.lanes, sought.commandId, sought.releasedMs],
  );
  return where;
}
