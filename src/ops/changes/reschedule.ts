/**
 * `reschedule` gives a waiting reminder another due time. It takes the reminder from the catalog, and sends a **move**: a
 * command that brings a copy which differs in the due time alone. The router parks the copy, and writes a row in `moves`
 * that tells release which copy counts. The command holds all that the router needs, so it can be read again at any time.
 *
 * The copy keeps the reminder's position and command id, and that settles most races by rules that hold already:
 *
 * - **A cancel by id, tag or kind, or a replace,** has a later position than the reminder, and so than its copy. It stops
 *   both, whether it came before the move or after. So nothing is revived, even by a move that never saw the cancel.
 *   Release holds the copy until the watermark has passed the move, so that also goes for a copy that is due at once.
 * - **A new use of the id** after a cancel is beyond the move's `through`, so release leaves it alone.
 * - **Two copies that both fire** have one generation, so the ledger takes the second for a duplicate.
 *
 * The move's own position settles the rest:
 *
 * - **Release.** As with a cancel, a move counts if it came at least a second before the due time. Release waits for the
 *   watermark to pass that time, so it sees every move that counts.
 * - **Another move.** The later one stands.
 */
import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import { type MovePlan, moveCommand } from '../../core/flow/move.js';
import { planMove } from '../../core/history/moving.js';
import type { Sink } from '../../producers/producer.js';
import type { Runtime } from '../../runtime/context.js';
import { readMoves } from '../../store/flow/moves.js';
import { readMarksWatermark } from '../../store/flow/watermarks.js';
import { databaseNow } from '../../store/pg/sql.js';
import { gatherFacts, type Known } from '../lookup/facts.js';
import { requireRoles, untilApplied, untilCatalogued, waitFor } from './catching-up.js';

const WAY_OUT = 'Nothing was moved, so try again.';

/** Resolves with whether it was moved, once the router has judged that. */
export async function reschedule(rt: Runtime, send: Sink, id: string, dueAt: number): Promise<boolean> {
  const plan = await prepareMove(rt, id, dueAt);
  if (!plan) return false;
  await send([moveCommand(plan)]);
  return verdictOn(rt, plan);
}

/** Finds the reminder that waits under the id, going by every command that has been acknowledged. */
export async function prepareMove(rt: Runtime, id: string, dueAt: number): Promise<MovePlan | undefined> {
  const calledMs = await databaseNow(rt.db);
  await requireRoles(rt, 'reschedule', ['router', 'relay', 'catalog']);
  await untilApplied(rt, calledMs, WAY_OUT);
  await untilCatalogued(rt, WAY_OUT);
  let plan: MovePlan | undefined;
  const isPlanned = async () => {
    const [{ facts, situation }] = (await gatherFacts(rt, [id], calledMs)) as [Known];
    plan = planMove(facts, situation, { calledMs, dueAt });
    // Another client's replace since the call may have left its mark, and have yet to reach the catalog.
    return !situation || situation.scheduled !== undefined || (situation.scheduledAt ?? 0) <= calledMs;
  };
  await waitFor(rt, isPlanned, `other commands keep changing this id. ${WAY_OUT}`);
  return plan;
}

async function verdictOn(rt: Runtime, { move }: MovePlan): Promise<boolean> {
  const sentMs = await databaseNow(rt.db);
  let isMoved = false;
  const isJudged = async () => {
    const isApplied = (await readMarksWatermark(rt.db)) >= sentMs;
    const stands = (await readMoves(rt.db, [move.id])).get(move.id);
    const isOfIt = stands?.commandId.equals(move.commandId) === true;
    // A move that came in time has counted, even if another client's has followed it.
    const isOutrun = isOfIt && stands.movedAt >= move.movedAt && sentMs <= move.from - CANCEL_NOTICE_MS;
    isMoved = isOfIt && (stands.dueAt === move.dueAt || isOutrun);
    return isApplied;
  };
  await waitFor(rt, isJudged, 'the router is behind: see `ripen lag`. The move is sent, and counts if it was in time.');
  return isMoved;
}
