/**
 * What the ledger says has been handled. An observer's rows do not count, nor do those of the targets role. The rows of
 * a removed group do, until they are pruned.
 */

import type { Delivery } from '../../core/model.js';
import { TARGETS_GROUP } from '../../core/names.js';
import { bigints, byteas, texts } from '../pg/arrays.js';
import { BLOCKS_PER_STEP, countBlocks, IN_BLOCKS, tidsOf } from '../pg/blocks.js';
import { storeGeneration } from '../pg/columns.js';
import type { Sql } from '../pg/sql.js';

/** For a row of `groups` named `g`. */
export const HANDLES = `(not g.observes and g.name <> '${TARGETS_GROUP}')`;
const COUNTS = `r.group_no not in (select group_no from {ns}.groups g where not ${HANDLES})`;
// Reading blocks costs far less than deleting from them.
const BLOCKS_PER_READ = 64 * BLOCKS_PER_STEP;

/** Those of the deliveries that some group has handled: `isOwed`, in SQL. */
export async function handledAmong(sql: Sql, deliveries: readonly Delivery[]): Promise<Set<Delivery>> {
  if (deliveries.length === 0) return new Set();
  const rows = await sql.rows<{ nth: number }>(
    `select nth from unnest($1::text[], $2::bigint[], $3::bytea[]) with ordinality d(id, occurrence, generation, nth)
     where exists (select from {ns}.ledger r
       where r.id = d.id and r.occurrence = d.occurrence and r.generation = d.generation and ${COUNTS} offset 0)`,
    [
      texts(deliveries, (d) => d.id),
      bigints(deliveries, (d) => d.occurrence),
      byteas(deliveries, (d) => storeGeneration(d.generation)),
    ],
  );
  return new Set(rows.map(({ nth }) => deliveries[nth - 1] as Delivery));
}

/**
 * A group that has handled one of the kinds, which may include '*'. The ledger has no index on the kind, so this reads
 * all of it if there is none. It is asked once in a group's life.
 */
export async function findHandler(sql: Sql, kinds: readonly string[]) {
  const blocks = await countBlocks(sql, 'ledger');
  for (let from = 0; from < blocks; from += BLOCKS_PER_READ) {
    const [found] = await sql.rows<{ group: string | null; kind: string }>(
      `select (select name from {ns}.groups where group_no = r.group_no) as group, kind from {ns}.ledger r
       where ${IN_BLOCKS} and ($4 or kind = any($3)) and ${COUNTS} limit 1`,
      [...tidsOf({ from, to: from + BLOCKS_PER_READ }), kinds, kinds.includes('*')],
    );
    if (found) return found;
  }
  return undefined;
}
