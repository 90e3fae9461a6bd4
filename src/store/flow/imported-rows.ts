/** Gives each imported row the position of its version. `core/flow/import-ids.ts` has the rule. */

import { isImportedRow, placeAs, type Version, versionOf } from '../../core/flow/import-ids.js';
import type { Placed } from '../../core/flow/reminder.js';
import { groupBy } from '../../core/lists.js';
import { byteas, texts } from '../pg/arrays.js';
import type { Sql } from '../pg/sql.js';

/** A version is kept for the history after it was last imported. Within this time, a second reader need not say so. */
const FRESH_MS = 60_000;

/** Places the imported rows among `placed`, and returns the other commands. If it rejects, it has changed none. */
export async function placeImportedRows(sql: Sql, placed: readonly Placed[]): Promise<readonly Placed[]> {
  const rows = placed.filter(({ command }) => isImportedRow(command));
  if (rows.length === 0) return placed;
  const others = placed.filter(({ command }) => !isImportedRow(command));
  const ids = rows.map(({ command }) => command.id);
  const known = groupBy<Version & { isFresh?: boolean }, string>(await readVersions(sql, ids), ({ id }) => id);
  const filePositions = await readFilePositions(sql, rows);
  // The file's first import may be among these very commands, and so not stored yet.
  for (const each of others) if (!filePositions.has(fileKeyOf(each))) filePositions.set(fileKeyOf(each), each.position);
  const unwritten = new Set<Version>();
  const versions = rows.map((row) => {
    const earlier = known.get(row.command.id) ?? [];
    const version = versionOf(row, earlier, filePositions.get(fileKeyOf(row)));
    if (!earlier.includes(version)) known.set(version.id, [...earlier, version]);
    if (!earlier.find((each) => each === version)?.isFresh) unwritten.add(version);
    return version;
  });
  if (unwritten.size > 0) await writeVersions(sql, [...unwritten]);
  for (const [index, row] of rows.entries()) placeAs(row, versions[index] as Version);
  return others;
}

// Until a first import's rows are analyzed, the planner expects hundreds for each id. If it also saw how many ids there
// are, it would compile the statement, which takes a hundred times as long as running it.
export function readVersions(sql: Sql, ids: readonly string[]): Promise<(Version & { isFresh: boolean })[]> {
  return sql.rows(
    `select v.* from (select distinct unnest((select $1::text[]))) r(id), lateral (
       select id, position, digest, seen_ms > {ns}.now_ms() - ${FRESH_MS} as "isFresh"
       from {ns}.imported_rows where id = r.id offset 0) v`,
    [texts(ids, String)],
  );
}

function fileKeyOf({ command }: Placed): string {
  return command.resendKey?.toString('hex') ?? '';
}

async function readFilePositions(sql: Sql, rows: readonly Placed[]): Promise<Map<string, Buffer>> {
  const files = await sql.rows<{ key: string; position: Buffer }>(
    `select encode(resend_key, 'hex') as key, position from {ns}.resends where resend_key = any($1::bytea[])`,
    [byteas([...new Set(rows.map(fileKeyOf))], (key) => Buffer.from(key, 'hex'))],
  );
  return new Map(files.map(({ key, position }) => [key, position]));
}

// In the order of the key, because the router and the catalog write the same rows at once.
async function writeVersions(sql: Sql, versions: readonly Version[]): Promise<void> {
  await sql.run(
    `insert into {ns}.imported_rows (id, position, digest)
     select * from unnest($1::text[], $2::bytea[], $3::bytea[]) v(id, position) order by id collate "C", position
     on conflict (id, position) do update set seen_ms = excluded.seen_ms`,
    [texts(versions, (v) => v.id), byteas(versions, (v) => v.position), byteas(versions, (v) => v.digest)],
  );
}
