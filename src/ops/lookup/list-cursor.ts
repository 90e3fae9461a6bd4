/** Where a page of a list ends, and how the next one goes on from there. */
import { inListOrder } from '../../core/history/listing.js';
import { badValue } from '../../core/input/bad-input.js';
import { type Candidate, seriesAfter, singlesAfter, singlesAt, type Walk } from '../../store/admin/listing.js';
import type { Sql } from '../../store/pg/sql.js';

/** Just after this id at this due time. A null `id` is after all of that due time; a null `dueAt` is among series. */
export interface ListCursor {
  dueAt: number | null;
  id: string | null;
}

export function writeCursor({ dueAt, id }: ListCursor): string {
  return Buffer.from(JSON.stringify([dueAt, id])).toString('base64url');
}

export function readCursor(text: string): ListCursor {
  try {
    const [dueAt, id] = JSON.parse(Buffer.from(text, 'base64url').toString());
    const isId = id === null || (typeof id === 'string' && !id.includes('\0'));
    if (isId && (dueAt === null || Number.isSafeInteger(dueAt))) return { dueAt, id };
  } catch {
    // Refused below.
  }
  throw badValue('after', text, 'is not a cursor. Give the one that the previous page ended with.');
}

/** The next candidates in order, each once, and the cursor after them, which is null at the end of the list. */
export async function stepFrom(
  sql: Sql,
  walk: Walk,
  from: ListCursor,
  toMs: number,
): Promise<{ candidates: Candidate[]; next: ListCursor | null }> {
  if (from.dueAt === null) {
    const candidates = await seriesAfter(sql, walk, from.id ?? '');
    return { candidates, next: candidates[walk.limit - 1] ?? null };
  }
  if (from.id !== null) {
    const rows = await singlesAt(sql, walk, from.dueAt, from.id);
    const last = rows[walk.limit - 1];
    // The limit may have cut between two rows of the last id, of which the one left out is of the right kind.
    if (last) last.mayMatch = true;
    return { candidates: inOrder(rows), next: last ?? { dueAt: from.dueAt, id: null } };
  }
  const rows = await singlesAfter(sql, walk, from.dueAt, toMs);
  const last = rows[walk.limit - 1];
  if (!last) return { candidates: inOrder(rows), next: { dueAt: null, id: null } };
  return { candidates: inOrder(rows.filter((row) => row.dueAt !== last.dueAt)), next: { dueAt: last.dueAt, id: '' } };
}

function inOrder(rows: readonly Candidate[]): Candidate[] {
  const matching = new Map(rows.filter((row) => row.mayMatch).map((row) => [`${row.dueAt} ${row.id}`, row]));
  return [...matching.values()].sort(inListOrder);
}
