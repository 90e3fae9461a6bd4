/**
 * Gathers what Postgres knows of some ids, for `show` and `list`. The catalog is only one of the tables that it reads,
 * so there is still an answer when the catalog is behind or is not run.
 */

import {
  HISTORY_COMMANDS,
  LATEST_DELIVERIES,
  type Scheduled,
  type Situation,
  type StoryDeadLetter,
  type StoryFacts,
  situationOf,
} from '../../core/history/story.js';
import { groupBy } from '../../core/lists.js';
import type { Reminder } from '../../core/model.js';
import type { Runtime } from '../../runtime/context.js';
import {
  type BodyRow,
  type LetterRow,
  readIdRows,
  readIdSizes,
  readKindMarks,
  readTagMarks,
} from '../../store/admin/lookup.js';
import { commandOfSource } from '../../store/delivery/dead-letters.js';
import { type CatalogRow, loggedMarks, loggedReminder, readPayloads } from '../../store/flow/catalog.js';
import { readMoves } from '../../store/flow/moves.js';
import { loadGeneration } from '../../store/pg/columns.js';
import { Unreadable } from '../../wire/types.js';

export interface Known {
  facts: StoryFacts;
  situation: Situation | undefined;
}

// One more than is shown, to tell whether there are more.
const LIMIT = { commands: HISTORY_COMMANDS + 1, deliveries: LATEST_DELIVERIES };

/** In the order of `ids`. Of the commands from the catalog, only each id's present reminder has its payload. */
export async function gatherFacts(rt: Runtime, ids: readonly string[], nowMs: number): Promise<Known[]> {
  if (ids.length === 0) return [];
  // First, so that `reschedule` finds out about any move that the other facts have not seen.
  const moves = await readMoves(rt.db, ids);
  const rows = await rt.db.transaction((tx) => readIdRows(tx, ids, LIMIT));
  const decoded = await decodeBodies(rt, rows.bodies);
  const subjects = [
    ...rows.catalog.flatMap(({ kind, tags, position }) => (kind === null ? [] : { kind, tags, position })),
    ...decoded.map((each) => each.reminder),
  ];
  const tagMarks = groupBy(await readTagMarks(rt.db, subjects), (mark) => mark.tag);
  const kindMarks = await readKindMarks(rt.db, subjects);

  const byId = <Row extends { id: string }>(list: readonly Row[]) => {
    const groups = groupBy(list, (row) => row.id);
    return (id: string) => groups.get(id) ?? [];
  };
  const of = {
    catalog: byId(rows.catalog),
    stored: byId(decoded),
    revisions: byId(rows.revisions),
    marks: byId(rows.marks),
    dropped: byId(rows.dropped),
    ledger: byId(rows.ledger),
    letters: byId(rows.letters),
  };
  const lacksPayload: Reminder[] = [];
  const known = ids.map((id): Known => {
    const letters = of.letters(id).flatMap(({ source, reason }) => {
      const commandId = commandOfSource(source);
      return commandId ? { commandId, isConflict: reason === 'id-conflict' } : [];
    });
    const logged = new Map(of.catalog(id).flatMap((row) => (row.verb === 'cancel' ? [] : [[scheduledOf(row), row]])));
    // An occurrence on its way to a group does not carry its rule, so the logged declaration goes before it.
    const stored = of.stored(id);
    const scheduled = [
      ...stored.filter(({ reminder }) => reminder.occurrence === 0),
      ...logged.keys(),
      ...stored.filter(({ reminder }) => reminder.occurrence !== 0),
    ];
    const refused = letters.filter(({ isConflict }) => !isConflict).map(({ commandId }) => commandId);
    const tookEffect = of.catalog(id).filter((row) => !refused.some((commandId) => commandId.equals(row.commandId)));
    const facts: StoryFacts = {
      id,
      scheduled,
      series: stored.find(({ place }) => place === 'series'),
      revisedAt: of.revisions(id)[0]?.position,
      idMarks: [...of.marks(id), ...tookEffect.flatMap(loggedMarks)],
      tagMarks: [...new Set(scheduled.flatMap(({ reminder }) => reminder.tags))].flatMap((t) => tagMarks.get(t) ?? []),
      kindMarks: kindMarks.filter((mark) => scheduled.some(({ reminder }) => reminder.kind === mark.kind)),
      move: moves.get(id),
      cancelledAtRelease: of.dropped(id).map((row) => row.commandId),
      refused,
      inConflict: letters.filter(({ isConflict }) => isConflict).map(({ commandId }) => commandId),
      deliveries: of.ledger(id).map((row) => ({ ...row, generation: loadGeneration(row.generation) })),
      deadLetters: of.letters(id).flatMap((row) => (row.discardedMs === null ? letterOf(row) : [])),
      discarded: of
        .letters(id)
        .flatMap((row) =>
          row.discardedMs === null ? [] : { ...letterOf(row), discardedAt: new Date(row.discardedMs) },
        ),
    };
    const situation = situationOf(facts, nowMs);
    if (situation?.scheduled && logged.get(situation.scheduled)?.payloadBytes != null) {
      lacksPayload.push(situation.scheduled.reminder);
    }
    return { facts, situation };
  });
  const payloads = await readPayloads(rt.db, lacksPayload);
  for (const [index, reminder] of lacksPayload.entries()) reminder.payload = payloads[index] ?? null;
  return known;
}

/** About how many bytes `gatherFacts` would read for each of `ids`, in their order. */
export async function weighFacts(rt: Runtime, ids: readonly string[]): Promise<number[]> {
  const sizes = await rt.db.transaction((tx) => readIdSizes(tx, [...new Set(ids)], LIMIT));
  return ids.map((id) => sizes.get(id) ?? 0);
}

function letterOf({ deadNo, deadMs, group, reason, error, attempts }: LetterRow): StoryDeadLetter {
  return { deadNo, deadAt: new Date(deadMs), group, reason, error, attempts };
}

/** A damaged row is left out here: the processor that meets it makes the dead letter. */
async function decodeBodies({ wire }: Runtime, rows: readonly BodyRow[]): Promise<(Scheduled & BodyRow)[]> {
  const waiting = rows.filter((row) => row.place !== 'released');
  const released = rows.filter((row) => row.place === 'released');
  const reminders = [
    ...(await wire.decodeReminders(waiting.map((row) => row.body))),
    ...(await wire.decodeDeliveries(released.map((row) => row.body))),
  ];
  return [...waiting, ...released].flatMap((row, index) => {
    const reminder = reminders[index];
    return !reminder || reminder instanceof Unreadable ? [] : [{ ...row, reminder }];
  });
}

function scheduledOf(row: CatalogRow): Scheduled {
  return { reminder: loggedReminder(row), rule: row.details?.rule ?? null, isErased: row.details?.erased ?? false };
}
