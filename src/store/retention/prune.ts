/**
 * Deletes the rows that prune-rules.ts allows, a few disk blocks at a time. Its place is kept in Postgres, so several
 * janitors take turns at one pass.
 */
import { IS_RENEWED } from '../installation/alarms.js';
import { BLOCKS_PER_STEP, countBlocks, IN_BLOCKS, tidsOf } from '../pg/blocks.js';
import { oneRow, type Sql } from '../pg/sql.js';
import { PRUNE_RULES } from './prune-rules.js';

interface Cursor {
  cutoffMs: number;
  step: string | null;
  nextBlock: number;
  latestCutoffMs: number;
  historyMs: number;
}

// A step also costs six round trips, a plan and a commit, which under load take longer than a megabyte does.
const BLOCKS_PER_PRUNE = 4 * BLOCKS_PER_STEP;
const HAS_WORK = '(p.step is not null or p.cutoff_ms < i.pruned_before_ms)';

export async function hasPruning(sql: Sql): Promise<boolean> {
  const text = `select ${HAS_WORK} as found from {ns}.pruning p, {ns}.installation i`;
  return (await oneRow<{ found: boolean }>(sql, text)).found;
}

/**
 * Takes the pass one step on. Returns undefined if there is nothing to do, or another janitor is doing it.
 *
 * `mustHurry` says that it found rows to delete, and the next pass is already wanted. Only deleting has to keep up with
 * delivery. Reading past young rows may wait, since the later a pass comes, the more it deletes for the same reading.
 * But rows can be added as fast as a resting pass reads them, so one that is half the history behind hurries regardless.
 */
export async function pruneStep(tx: Sql): Promise<{ mustHurry: boolean } | undefined> {
  const [cursor] = await tx.rows<Cursor>(
    `select cutoff_ms as "cutoffMs", step, next_block as "nextBlock", pruned_before_ms as "latestCutoffMs",
       history_ms as "historyMs"
     from {ns}.pruning p, {ns}.installation i where ${HAS_WORK} for update of p skip locked`,
  );
  if (!cursor) return undefined;
  const index = PRUNE_RULES.findIndex(({ table }) => table === cursor.step);
  const rule = PRUNE_RULES[index];
  const save = (cutoffMs: number, step: string | undefined, nextBlock: number) =>
    tx.run('update {ns}.pruning set cutoff_ms = $1, step = $2, next_block = $3', [cutoffMs, step ?? null, nextBlock]);
  if (!rule) {
    await save(cursor.latestCutoffMs, PRUNE_RULES[0]?.table, 0);
    return { mustHurry: false };
  }

  const { table, where, rows = 'r.address' } = rule;
  const blocks = { from: cursor.nextBlock, to: cursor.nextBlock + BLOCKS_PER_PRUNE };
  const size = await countBlocks(tx, table);
  let deleted = 0;
  if (blocks.from < size) {
    // The statistics of a queue say that it is empty, and a plan made for that never ends once it is not.
    await tx.run('set local enable_nestloop = off; set local enable_seqscan = off');
    deleted = await tx.run(
      `delete from {ns}.${table} where ctid = any(array(
         select ${rows} from (
           select r.ctid as address, r.* from {ns}.${table} r where ${IN_BLOCKS} and ${where} for update of r skip locked
         ) r))`,
      [...tidsOf(blocks), cursor.cutoffMs],
    );
  }
  if (blocks.to < size) await save(cursor.cutoffMs, table, blocks.to);
  else await save(cursor.cutoffMs, PRUNE_RULES[index + 1]?.table, 0);
  const behindMs = cursor.latestCutoffMs - cursor.cutoffMs;
  return { mustHurry: behindMs > (deleted > 0 ? 0 : cursor.historyMs / 2) };
}

const SILENT_MS = 600_000;

/** Forgets processes that died, and alarms that are no longer raised. */
export async function pruneSignals(sql: Sql): Promise<void> {
  await sql.run(
    `with dead as (delete from {ns}.processes where seen_ms < {ns}.now_ms() - ${SILENT_MS})
     delete from {ns}.alarms where seen_ms < {ns}.now_ms() - ${SILENT_MS} and ${IS_RENEWED}`,
  );
}

export async function isRoleRun(sql: Sql, role: string): Promise<boolean> {
  return (await sql.rows('select from {ns}.processes where $1 = any(roles) limit 1', [role])).length > 0;
}
