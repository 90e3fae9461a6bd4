/** Dismissing dead letters. They are kept, and can still be redriven. */
import { oneRow, type Sql } from '../pg/sql.js';

export interface Letters {
  conflicts: boolean;
  kind: string | undefined;
}

const WARNING = `{ns}.dead_letters where not dismissed and (reason = 'id-conflict') = $1 and ($2::text is null or kind = $2)`;

export async function countUndismissed(sql: Sql, { conflicts, kind }: Letters): Promise<number> {
  return (await oneRow<{ count: number }>(sql, `select count(*) from ${WARNING}`, [conflicts, kind ?? null])).count;
}

/** Dismisses up to `limit`, and returns how many. */
export function dismissLetters(sql: Sql, { conflicts, kind }: Letters, limit: number): Promise<number> {
  return sql.run(
    `update {ns}.dead_letters set dismissed = true
     where dead_no = any(array(select dead_no from ${WARNING} order by dead_no limit $3))`,
    [conflicts, kind ?? null, limit],
  );
}
