/**
 * A consumer's part in order by key. The deliveries of a key reach a group in order, in one partition of `ready`. From
 * there they stand in a line in `pending` (store/delivery/lines.ts), unless the line is empty and their handler can run
 * in the transaction that reads them.
 */
import { messageOf } from '../../core/errors.js';
import { advanceLines, busyLines } from '../../store/delivery/lines.js';
import type { Sql } from '../../store/pg/sql.js';
import type { ConsumerContext } from '../context.js';
import type { Work } from '../outcomes/work.js';

const TRIES = 3;

/**
 * Puts off each work that was to be handled at once, if an earlier one of its line is unfinished. Call it after reading
 * the ledger: what a partition's last owner committed before that is seen here, and what it commits later collides.
 */
export async function keepInLine(tx: Sql, groupNo: number, works: readonly Work[]): Promise<void> {
  const ordered = works.filter((work) => work.line !== null);
  const lines = new Set(ordered.flatMap((work) => (work.hasEffect ? (work.line as string) : [])));
  if (lines.size === 0) return;
  const busy = await busyLines(tx, groupNo, [...lines]);
  for (const work of ordered) {
    if (work.hasEffect && busy.has(work.line as string)) work.putOff();
    if (work.outcome === 'pending') busy.add(work.line as string);
  }
}

/** The lines that recording these works has added to, or taken from. */
export function changedLines(works: readonly Work[]): string[] {
  const lines: string[] = [];
  for (const work of works) if (work.line !== null && (work.lease || work.outcome === 'pending')) lines.push(work.line);
  return lines;
}

/** Call after a commit that added rows to these lines, or took their heads. Never rejects: the sweep makes up for it. */
export async function moveLinesOn(context: ConsumerContext, lines: readonly string[]): Promise<void> {
  const { db, group, log } = context;
  for (let tries = 1; lines.length > 0 && tries <= TRIES; tries++) {
    try {
      for (const head of await advanceLines(db, group.settings.groupNo, [...new Set(lines)])) context.notePending(head);
      return;
    } catch (error) {
      // Two processes can choose different heads, if a late reminder joins the line between their looks.
      log.debug({ error: messageOf(error) }, 'could not move order keys on');
    }
  }
}
