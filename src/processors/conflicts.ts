/**
 * Shows an `id-conflict` when it is made, and not when it falls due, which may be a month later.
 *
 * The catalog notes each id that is scheduled a second time. Once the watermark has passed that, so that any cancel in
 * between is known, the id is checked here, and the reminder that will be turned away gets its dead letter at once.
 *
 * That letter is only foreseen. Delivery does not depend on the catalog, so the reminder goes on its way, and whoever
 * turns it away takes over the same letter. Until then the id is checked again every few seconds, and the letter is
 * withdrawn if a cancel or a replace has mended the conflict.
 */
import { conflictsAmong, type IdState, rivalsAmong } from '../core/flow/conflicts.js';
import { NO_GENERATION } from '../core/flow/marks.js';
import { isAfter, positionMs } from '../core/flow/position.js';
import { chunks, groupBy } from '../core/lists.js';
import type { Reminder } from '../core/model.js';
import { alignWait } from '../core/shared-wakeups.js';
import { keepRunning } from '../runtime/loops.js';
import { reportDead } from '../runtime/reading.js';
import { addDeadLetters, type DeadLetter, FORESEEING_STAGE } from '../store/delivery/dead-letters.js';
import { loggedReminder, readCatalog, readPayloads } from '../store/flow/catalog.js';
import {
  endChecks,
  hasReusedIds,
  lockReusedIds,
  readFired,
  turnedAwayAmong,
  withdrawLetters,
} from '../store/flow/conflicts.js';
import { readMarks } from '../store/flow/marks.js';
import { readMoves } from '../store/flow/moves.js';
import { readDeclaredThrough, seriesUnder } from '../store/flow/series.js';
import type { Transaction } from '../store/pg/sql.js';
import type { ProcessorContext } from './context.js';
import { GivingWay } from './giving-way.js';
import { conflictLetter } from './series/stored.js';

const POLL_MS = 3200;
const IDS_AT_ONCE = 200;
/** Of an id with more commands than this, the others get their letters when they fall due. */
const COMMANDS_PER_ID = 20;
const PAYLOADS_AT_ONCE = { count: Infinity, bytes: 8 << 20 };

export function watchForConflicts(context: ProcessorContext): Promise<void> {
  const { clock, db, signal } = context;
  const givingWay = new GivingWay(context);
  return keepRunning(context, 'look for id conflicts', async () => {
    const startedAt = clock.now();
    let more = false;
    for (const inConflict of (await hasReusedIds(db)) ? [false, true] : []) {
      const { checked, dead, withdrawn } = await db.transaction((tx) => checkSome(context, tx, inConflict));
      reportDead(context, FORESEEING_STAGE, dead);
      more ||= checked === IDS_AT_ONCE && (!inConflict || withdrawn > 0);
    }
    await (more ? givingWay.after(clock.now() - startedAt) : clock.sleep(alignWait(clock, POLL_MS), signal));
  });
}

async function checkSome({ wire }: ProcessorContext, tx: Transaction, inConflict: boolean) {
  const throughMs = await readDeclaredThrough(tx);
  const ids = await lockReusedIds(tx, { inConflict, throughMs, limit: IDS_AT_ONCE });
  const dead: DeadLetter[] = [];
  if (ids.length === 0) return { checked: 0, dead, withdrawn: 0 };
  const rows = (await readCatalog(tx, ids, COMMANDS_PER_ID)).filter(({ verb }) => verb !== 'cancel');
  const isRecent = ({ position }: Pick<Reminder, 'position'>) => positionMs(position) > throughMs;
  const judged = rows.filter((row) => row.dueAt !== null && !isRecent(row));
  const sizes = new Map(judged.map((row) => [loggedReminder(row), row.payloadBytes ?? 0]));
  const contests = await readContests(tx, [...sizes.keys()]);

  const refused = new Set<Reminder>();
  const bytesOf = ({ rivals }: Contest) => rivals.reduce((sum, rival) => sum + (sizes.get(rival) ?? 0), 0);
  for (const some of chunks(contests, PAYLOADS_AT_ONCE, bytesOf)) {
    const rivals = some.flatMap((contest) => contest.rivals);
    for (const [index, payload] of (await readPayloads(tx, rivals)).entries())
      (rivals[index] as Reminder).payload = payload;
    const letters = some
      .flatMap((contest) => conflictsAmong(contest.rivals, contest.state))
      .map(({ reminder, error }) => {
        refused.add(reminder);
        return conflictLetter(FORESEEING_STAGE, { reminder, body: wire.encodeReminder(reminder) }, error);
      });
    const written = await addDeadLetters(tx, letters);
    // Neither keeps its bytes beyond this batch.
    for (const letter of written) dead.push({ ...letter, record: { ...letter.record, value: null } });
    for (const rival of rivals) rival.payload = null;
  }

  const cleared = [...sizes.keys()].filter((reminder) => !refused.has(reminder)).map(({ commandId }) => commandId);
  const withdrawn = await withdrawLetters(tx, ids, cleared);
  const unchecked = new Map(rows.filter(isRecent).map(({ id, position }) => [id, positionMs(position)]));
  await endChecks(
    tx,
    ids.map((id) => ({ id, uncheckedMs: unchecked.get(id) ?? null })),
  );
  return { checked: ids.length, dead, withdrawn };
}

interface Contest {
  rivals: Reminder[];
  state: IdState;
}

/** For each id that more than one reminder or series lays claim to. */
async function readContests(tx: Transaction, logged: readonly Reminder[]): Promise<Contest[]> {
  const turnedAway = await turnedAwayAmong(tx, logged);
  const singles = logged.filter((reminder) => !turnedAway.has(reminder));
  const byId = groupBy(singles, ({ id }) => id);
  const ids = [...byId.keys()];
  const series = new Map((await seriesUnder(tx, ids)).map((pattern) => [pattern.id, pattern]));
  const { marks } = await readMarks(tx, [...singles, ...series.values()]);
  const moves = await readMoves(tx, ids);
  const latest = [...byId.values()].map((own) => own.reduce((a, b) => (isAfter(a.position, b.position) ? a : b)));
  const keys = latest.map((each) => ({
    id: each.id,
    generation: marks.standing(each).generation?.commandId ?? NO_GENERATION,
  }));
  const fired = groupBy(await readFired(tx, keys), ({ id }) => id);
  return [...byId].flatMap(([id, own]) => {
    const state = {
      marks,
      fired: fired.get(id)?.map(({ commandId }) => commandId) ?? [],
      series: series.get(id),
      move: moves.get(id),
    };
    const rivals = rivalsAmong(own, state);
    return rivals.length > (state.series ? 0 : 1) ? { rivals, state } : [];
  });
}
