/** What a recovery reads in order to send reminders again. See ops/recovery/new-kafka.ts. */
import type { DeliveryKey } from '../../core/flow/identity.js';
import type { GivenUp, Recipient } from '../../core/flow/resending.js';
import { groupBy } from '../../core/lists.js';
import { TARGETS_GROUP } from '../../core/names.js';
import { CATALOG_COLUMNS, type CatalogRow } from '../flow/catalog.js';
import { SERIES_COLUMNS, type SeriesRow } from '../flow/series.js';
import { bigints, byteas, texts } from '../pg/arrays.js';
import { storeGeneration } from '../pg/columns.js';
import { leastOf, oneRow, type Sql } from '../pg/sql.js';
import type { Place } from './kafka-loss.js';

export interface PagedRow extends CatalogRow {
  isParked: boolean;
  /** Given if it is small and the reminder still waits, so that it is likely to be wanted. */
  payload: Buffer | null;
}

const SMALL_PAYLOAD_BYTES = 1024;

export function pageOfCatalog(sql: Sql, { afterId, afterCommandId }: Place, limit: number): Promise<PagedRow[]> {
  return sql.rows(
    `select ${CATALOG_COLUMNS},
       case when payload_bytes <= ${SMALL_PAYLOAD_BYTES} and due_ms > (select {ns}.now_ms()) then payload end as payload,
       exists (select from {ns}.parked p where p.id = c.id and p.command_id = c.command_id offset 0) as "isParked"
     from (select *, octet_length(payload) as payload_bytes from {ns}.catalog
       where (id, command_id) > ($1, $2) order by id, command_id limit $3) c order by id, command_id`,
    [afterId, afterCommandId, limit],
  );
}

export function pageOfSeries(sql: Sql, { afterId }: Place, limit: number): Promise<SeriesRow[]> {
  return sql.rows(`select ${SERIES_COLUMNS} from {ns}.series where id > $1 order by id limit $2`, [afterId, limit]);
}

/** About how many rows there are to go through: the planner's figure where there are many. */
export async function countToCheck(sql: Sql): Promise<{ commands: number; series: number }> {
  const rowsOf = (table: string) => `greatest((select count(*) from (select from {ns}.${table} limit 100000) r),
    (select n from pg_class, greatest(reltuples::bigint, pg_stat_get_live_tuples(oid)) n
     where oid = '{ns}.${table}'::regclass and n > 100000))`;
  return oneRow(sql, `select ${rowsOf('catalog')} as commands, ${rowsOf('series')} as series`);
}

/** The groups that have each of the kinds. */
export async function readRecipients(sql: Sql, kinds: readonly string[]): Promise<Map<string, Recipient[]>> {
  const rows = await sql.rows<Recipient & { kind: string }>(
    `select u.kind, g.group_no as "groupNo", g.observes, g.name = '${TARGETS_GROUP}' as "isTargets",
       greatest(coalesce(g.start_ms, g.created_ms), min(k.gained_ms)) as "sinceMs"
     from unnest($1::text[]) u(kind) join {ns}.group_kinds k on k.handled and k.kind in (u.kind, '*')
       join {ns}.groups g using (group_no) group by u.kind, g.group_no`,
    [texts(kinds, String)],
  );
  return groupBy(rows, ({ kind }) => kind);
}

/** By kind, the owed reminders that an operator has dismissed, or that a group was told to start after. */
export async function readGivenUp(sql: Sql, kinds: readonly string[]): Promise<Map<string, GivenUp[]>> {
  const rows = await sql.rows<GivenUp & { kind: string }>(
    `select kind, from_ms as "fromMs", last_ms as "lastMs" from {ns}.owed
     where kind = any($1::text[]) and (dismissed or (declined_by <> '{}' and replay_no is null))`,
    [texts(kinds, String)],
  );
  return groupBy(rows, ({ kind }) => kind);
}

/** For each delivery, in order, the numbers of the groups that have recorded it. That includes removed ones. */
export async function readRecorders(sql: Sql, deliveries: readonly DeliveryKey[]): Promise<number[][]> {
  const nextGroup = (after: string) => leastOf('group_no', `ledger where id = d.id and group_no > ${after}`);
  const rows = await sql.rows<{ groupNos: number[] }>(
    `select array(
       with recursive g(no) as (select ${nextGroup('-1')} union all select ${nextGroup('g.no')} from g where g.no is not null)
       select no from g where exists (select from {ns}.ledger
         where id = d.id and group_no = g.no and occurrence = d.occurrence and generation = d.generation offset 0)
     ) as "groupNos"
     from unnest($1::text[], $2::bigint[], $3::bytea[]) with ordinality d(id, occurrence, generation, nth) order by nth`,
    [
      texts(deliveries, (d) => d.id),
      bigints(deliveries, (d) => d.occurrence),
      byteas(deliveries, (d) => storeGeneration(d.generation)),
    ],
  );
  return rows.map(({ groupNos }) => groupNos);
}
