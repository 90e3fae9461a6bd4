/**
 * Pages through the ids that are candidates for `list`. Whether each one matches is decided afterwards, from all that
 * is known of it.
 */
import type { Sql } from '../pg/sql.js';

export interface Candidate {
  id: string;
  /** Null for a series. */
  dueAt: number | null;
  /** False if the kind alone rules it out. Such a row still moves the cursor, which bounds the work of a call. */
  mayMatch: boolean;
}

export interface Walk {
  kind: string | null;
  tag: string | null;
  limit: number;
}

const HAS_TAG = `($2::text is null or (tags <> '{}' and tags @> array[$2::text]))`;
const MAY_MATCH = 'coalesce(kind = $1, true) as "mayMatch"';

// Parked reminders are listed even where the catalog is behind or left out.
const singles = (where: string, order: string) => {
  const from = (table: string) =>
    `(select id, due_ms, kind from {ns}.${table} where ${where} and ${HAS_TAG} order by ${order} limit $3)`;
  return `select id, due_ms as "dueAt", ${MAY_MATCH} from (${from('catalog')} union all ${from('parked')}) r
    order by ${order} limit $3`;
};

/** In order of due time, after `afterMs`. The rows of the last due time may be only some of them. */
export function singlesAfter(sql: Sql, walk: Walk, afterMs: number, toMs: number): Promise<Candidate[]> {
  return sql.rows(singles('due_ms > $4 and due_ms <= $5', 'due_ms'), [walk.kind, walk.tag, walk.limit, afterMs, toMs]);
}

/** In order of id, within one due time. A burst may share it among millions, which the primary key then walks. */
export function singlesAt(sql: Sql, walk: Walk, dueMs: number, afterId: string): Promise<Candidate[]> {
  return sql.rows(singles('due_ms = $4 and id > $5', 'id'), [walk.kind, walk.tag, walk.limit, dueMs, afterId]);
}

/** In order of id: a series' due time moves, and would bring it round again. Only the catalog has the cancelled ones. */
export function seriesAfter(sql: Sql, walk: Walk, afterId: string): Promise<Candidate[]> {
  const from = (table: string, where: string) => `(select id, bool_or(kind = $1) as may_match from {ns}.${table}
    where id > $4 and ${where} and ${HAS_TAG} group by id order by id limit $3)`;
  return sql.rows(
    `select id, null as "dueAt", coalesce(bool_or(may_match), true) as "mayMatch"
     from (${from('series', 'true')} union all ${from('catalog', 'due_ms is null and kind is not null')}) r
     group by id order by id limit $3`,
    [walk.kind, walk.tag, walk.limit, afterId],
  );
}
