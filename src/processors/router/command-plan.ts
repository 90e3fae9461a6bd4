/** What commands ask for, sorted by where each part is kept. Shared by the router and the relay. */
import { type Erasure, erasureOf } from '../../core/flow/erasure.js';
import type { IdMark, KindMark, TagMark } from '../../core/flow/marks.js';
import { movePlanOf } from '../../core/flow/move.js';
import { orderKeyOf } from '../../core/flow/order.js';
import { idMarkOf, kindMarkOf, type Placed, reminderOf, tagMarkOf } from '../../core/flow/reminder.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { addErasures } from '../../store/flow/erasures.js';
import { addKindMarks, addTagMarks, deleteStoppedBy, insertIdMarks, readMarks } from '../../store/flow/marks.js';
import { type PlacedMove, recordMoves } from '../../store/flow/moves.js';
import { addOrdered } from '../../store/flow/ordered.js';
import { park, type Stored } from '../../store/flow/parked.js';
import { addSeriesCommands } from '../../store/flow/series.js';
import type { Sql, Transaction } from '../../store/pg/sql.js';
import type { ProcessorContext } from '../context.js';
import type { Commands } from './command-feed.js';

export interface Plan {
  idMarks: IdMark[];
  tagMarks: TagMark[];
  kindMarks: KindMark[];
  moves: PlacedMove[];
  erasures: Erasure[];
  parked: Stored[];
  series: (Stored & { rule: string; continues: boolean })[];
  dead: DeadLetter[];
  /** Within the horizon: bound for the tiers. */
  near: Stored[];
  /** Within the horizon, and with an order key: bound for the sequencer. */
  ordered: Stored[];
}

/** Of a single reminder that `takes` refuses, the plan has only the mark, if it is a replace. */
export function planCommands(
  context: ProcessorContext,
  stage: string,
  { placed, dead }: Commands,
  takes: (item: Placed) => boolean = () => true,
): Plan {
  const { wire, names, settings } = context;
  const plan: Plan = {
    idMarks: [],
    tagMarks: [],
    kindMarks: [],
    moves: [],
    erasures: [],
    parked: [],
    series: [],
    dead: [...dead],
    near: [],
    ordered: [],
  };
  const horizonAt = context.clock.now() + context.ladder.current().horizonMs;
  const storedOf = (item: Placed): Stored => {
    const reminder = reminderOf(item);
    return { reminder, body: wire.encodeReminder(reminder) };
  };
  for (const item of placed) {
    const { verb, repeat, target, continues = false } = item.command;
    const moving = movePlanOf(item);
    if (item.command.erases) plan.erasures.push(erasureOf(item));
    if (moving) plan.moves.push({ ...moving, position: item.position, body: wire.encodeReminder(moving.reminder) });
    else if (verb === 'cancel') plan.idMarks.push(idMarkOf(item));
    else if (verb === 'cancelTag') plan.tagMarks.push(tagMarkOf(item));
    else if (verb === 'cancelKind') plan.kindMarks.push(kindMarkOf(item));
    else if (target !== null && !names.allowsTarget(settings.targetTopics, target)) {
      if (takes(item)) plan.dead.push(targetRefusal(context, stage, item));
    } else if (repeat !== null) plan.series.push({ ...storedOf(item), rule: repeat, continues });
    else {
      if (verb === 'replace') plan.idMarks.push(idMarkOf(item));
      if (!takes(item)) continue;
      const stored = storedOf(item);
      if (stored.reminder.dueAt > horizonAt) plan.parked.push(stored);
      else (orderKeyOf(stored.reminder) === null ? plan.near : plan.ordered).push(stored);
    }
  }
  return plan;
}

/** Writes all of the plan but `near`. Safe to repeat, and it asks nothing of Postgres if there is nothing to write. */
export async function storePlan(sql: Transaction, plan: Plan): Promise<void> {
  await storeMarks(sql, plan);
  await deleteStoppedBy(sql, plan.idMarks);
  await storeReminders(sql, plan);
}

/** Writes what the marks watermark vouches for. */
export async function storeMarks(sql: Sql, plan: Plan): Promise<void> {
  await insertIdMarks(sql, plan.idMarks);
  await addTagMarks(sql, plan.tagMarks);
  await addKindMarks(sql, plan.kindMarks);
  await addSeriesCommands(sql, plan.series);
  await addErasures(sql, plan.erasures);
  await recordMoves(sql, plan.moves);
}

export function hasReminders({ parked, ordered, dead }: Plan): boolean {
  return parked.length + ordered.length + dead.length > 0;
}

/** Writes the parked reminders that still stand, the ordered ones, and the dead letters. */
export async function storeReminders(sql: Transaction, plan: Plan): Promise<void> {
  if (plan.parked.length > 0) {
    const { marks } = await readMarks(
      sql,
      plan.parked.map(({ reminder }) => reminder),
    );
    await park(
      sql,
      plan.parked.filter(({ reminder }) => !marks.standing(reminder).cancelledBy),
    );
  }
  await addOrdered(sql, plan.ordered);
  await addDeadLetters(sql, plan.dead);
}

function targetRefusal({ wire }: ProcessorContext, stage: string, { command, position }: Placed): DeadLetter {
  return {
    source: `command/${command.commandId.toString('hex')}`,
    stage,
    reason: 'target-not-allowed',
    error: `target topic ${JSON.stringify(command.target)} is not allowed. Add it to RIPEN_TARGET_TOPICS.`,
    id: command.id,
    kind: command.kind,
    about: { id: command.id, tags: command.tags, position },
    // A redrive puts the command back at this position.
    record: { ...wire.encodeStoredCommands([command]), key: position },
  };
}
