/** The audit trail. */
import type { Action, AuditEntry } from '../../core/audit.js';
import type { Sql } from '../pg/sql.js';

const KEPT_AT_LEAST_MS = 90 * 86_400_000;
const PRUNED_AT_ONCE = 50_000;

/** An action, and how long ago it began. */
export interface Done extends Action {
  agoMs: number;
}

/** With both, an entry may match either `ids` or `tags`. It must match the others too. */
export interface AuditFilter {
  ids?: readonly string[] | undefined;
  tags?: readonly string[] | undefined;
  group?: string | undefined;
  who?: string | undefined;
  /** Only entries with a lower number. */
  after?: number | undefined;
  limit: number;
}

export async function addToAudit(sql: Sql, actions: readonly Done[]): Promise<void> {
  await sql.run(
    `insert into {ns}.audit (at_ms, confirmed, who, via, action, id, tag, details)
     select {ns}.now_ms() - "agoMs"::bigint, confirmed, who, via, action, subject ->> 'id', subject ->> 'tag', subject - 'id' - 'tag'
     from jsonb_to_recordset($1::jsonb) a("agoMs" numeric, confirmed boolean, who text, via text, action text, subject jsonb)`,
    [JSON.stringify(actions)],
  );
}

/** Newest first. */
export function readAudit(sql: Sql, { ids, tags, group, who, after, limit }: AuditFilter): Promise<AuditEntry[]> {
  return sql.rows(
    `select audit_no as "auditNo", at_ms as "atMs", who, via, role, action, confirmed,
       details || jsonb_strip_nulls(jsonb_build_object('id', id, 'tag', tag)) as subject
     from {ns}.audit
     where ($1::text[] is null and $2::text[] is null or id = any($1) or tag = any($2))
       and ($3::text is null or details ->> 'group' = $3) and ($4::text is null or who = $4)
       and ($5::bigint is null or audit_no < $5)
     order by audit_no desc limit $6`,
    [ids, tags, group, who, after, limit],
  );
}

/** Entries are kept for the history, and for 90 days if that is longer. */
export async function pruneAudit(sql: Sql, historyMs: number): Promise<void> {
  await sql.run(
    `delete from {ns}.audit where audit_no = any(array(
       select audit_no from {ns}.audit where at_ms < {ns}.now_ms() - $1 order by at_ms limit ${PRUNED_AT_ONCE}))`,
    [Math.ceil(Math.max(historyMs, KEPT_AT_LEAST_MS))],
  );
}
