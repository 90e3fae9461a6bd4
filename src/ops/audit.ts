/** A page of the audit trail, as the command line and HTTP give it. */
import type { AuditEntry } from '../core/audit.js';
import { checkText, MAX_ID_BYTES } from '../core/input/limits.js';
import type { Runtime } from '../runtime/context.js';
import { readAudit } from '../store/admin/audit.js';

export interface AuditQuery {
  id?: string | undefined;
  tag?: string | undefined;
  group?: string | undefined;
  who?: string | undefined;
  after?: number | undefined;
  limit?: number | undefined;
}

export type AuditItem = Omit<AuditEntry, 'atMs'> & { at: Date };

const PAGE_ITEMS = 50;

/** Newest first. `next` is the `after` of the following page. */
export async function listAudit(
  { db }: Runtime,
  query: AuditQuery,
): Promise<{ items: AuditItem[]; next: number | null }> {
  const { id, tag, group, who, after, limit = PAGE_ITEMS } = query;
  for (const [name, text] of Object.entries({ id, tag, group, who })) {
    if (text !== undefined) checkText(text, name, MAX_ID_BYTES);
  }
  const named = { ids: id === undefined ? undefined : [id], tags: tag === undefined ? undefined : [tag] };
  const entries = await readAudit(db, { ...named, group, who, after, limit: limit + 1 });
  const items = entries.slice(0, limit).map(({ atMs, ...entry }) => ({ at: new Date(atMs), ...entry }));
  return { items, next: entries.length > limit ? (items.at(-1)?.auditNo ?? null) : null };
}
