/**
 * The `erasures` table, and how writers keep to it. Whoever stores a reminder's content asks here first, in the same
 * transaction. Asking takes a lock on the table that blocks nobody, and by which `erase` can find the writers that asked
 * before its row was there, and wait for them.
 */
import { covers, type Erasable, type Erasure } from '../../core/flow/erasure.js';
import { isAfter } from '../../core/flow/position.js';
import { byteas, texts } from '../pg/arrays.js';
import { oneRow, type Sql } from '../pg/sql.js';

// Locks the table in ROW SHARE mode, and no row. A plain read would not tell a writer from a backup.
const ASKING = 'not exists (select from {ns}.erasures where false for key share)';
const LATEST = '(select through from {ns}.erasures order by through desc limit 1)';
/** How `erasedAmong` begins. */
export const ASK_ERASURES = `select ${LATEST} as latest where ${ASKING}`;

/** The erasures that name the id or a tag of any of these reminders. */
export function readErasures(sql: Sql, reminders: readonly Omit<Erasable, 'position'>[]) {
  const names = new Set(reminders.flatMap(({ id, tags }) => [id, ...tags]));
  return sql.rows<Erasure & { erasedMs: number }>(
    `select scope, name, through, erased_ms as "erasedMs"
     from unnest($1::text[]) u(wanted), lateral (select * from {ns}.erasures where name = u.wanted offset 0) e`,
    [texts([...names], String)],
  );
}

/**
 * Those of the reminders that are erased. A writer passes its transaction. It sends no ids unless one is older than the
 * latest erasure.
 */
export async function erasedAmong<Item extends Erasable>(sql: Sql, reminders: readonly Item[]): Promise<Set<Item>> {
  if (reminders.length === 0) return new Set();
  const { latest } = await oneRow<{ latest: Buffer | null }>(sql, ASK_ERASURES);
  const suspects = latest ? reminders.filter(({ position }) => !isAfter(position, latest)) : [];
  const erasures = suspects.length > 0 ? await readErasures(sql, suspects) : [];
  return new Set(suspects.filter((reminder) => erasures.some((erasure) => covers(erasure, reminder))));
}

/** Of an id's or a tag's erasures, and of the copies of one by tag, the latest position counts. */
export async function addErasures(sql: Sql, erasures: readonly Erasure[]): Promise<void> {
  if (erasures.length === 0) return;
  await sql.run(
    `insert into {ns}.erasures as e (name, scope, through, erased_ms)
     select distinct on (1, 2) *, {ns}.position_ms(through) from unnest($1::text[], $2::text[], $3::bytea[]) n(name, scope, through)
     order by 1, 2, 3 desc
     on conflict (name, scope) do update set through = excluded.through, erased_ms = excluded.erased_ms, cleared = false
     where e.through < excluded.through`,
    [texts(erasures, (e) => e.name), texts(erasures, (e) => e.scope), byteas(erasures, (e) => e.through)],
  );
}

/** The oldest erasure that has yet to be cleared, if the full watermark is `afterMs` past it. */
export async function nextUncleared(sql: Sql, afterMs: number): Promise<Erasure | undefined> {
  const [erasure] = await sql.rows<Erasure>(
    `select scope, name, through from (select * from {ns}.erasures where not cleared order by through limit 1) oldest
     where erased_ms + $1 <= (select through_ms from {ns}.watermark)`,
    [afterMs],
  );
  return erasure;
}

export async function noteCleared(sql: Sql, { scope, name, through }: Erasure): Promise<void> {
  const text = 'update {ns}.erasures set cleared = true where name = $1 and scope = $2 and through = $3';
  await sql.run(text, [name, scope, through]);
}

/** The open transactions that have asked what is erased. */
export async function openWriters(sql: Sql): Promise<string[]> {
  const rows = await sql.rows<{ virtualtransaction: string }>(
    `select virtualtransaction from pg_locks where relation = '{ns}.erasures'::regclass and mode = 'RowShareLock'
       and database = (select oid from pg_database where datname = current_database())`,
  );
  return rows.map((row) => row.virtualtransaction);
}
