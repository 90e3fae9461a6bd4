/** Which reminder a `reschedule` is about, and the move that it would make. The test kit asks here too. */
import { invalidInput } from '../errors.js';
import { areAlike } from '../flow/identity.js';
import { CANCEL_NOTICE_MS } from '../flow/marks.js';
import type { MovePlan } from '../flow/move.js';
import { isAfter, positionMs } from '../flow/position.js';
import { quote } from '../input/bad-input.js';
import type { Situation, StoryFacts } from './story.js';

/**
 * Undefined if nothing waits under the id, or if that is in its last second. The facts must hold every command up to
 * `calledMs`, and may hold some later ones. Refuses a series.
 */
export function planMove(
  facts: StoryFacts,
  situation: Situation | undefined,
  { calledMs, dueAt }: { calledMs: number; dueAt: number },
): MovePlan | undefined {
  if (!situation?.scheduled || situation.cancelledBy) return undefined;
  const { reminder, rule } = situation.scheduled;
  if (rule !== null || reminder.occurrence !== 0) {
    const message = `${quote(facts.id)} is a series, which has no one due time to move. Use replace to change its rule.`;
    throw invalidInput('id', message);
  }
  if (situation.dueAt === null || situation.state !== 'waiting') return undefined;
  if (situation.dueAt - CANCEL_NOTICE_MS <= calledMs) return undefined;
  // Beyond `calledMs` a cancel may be missing, and what looks like a duplicate may be a new use of the id.
  const duplicates = facts.scheduled
    .map((each) => each.reminder)
    .filter((other) => areAlike(other, reminder) && positionMs(other.position) <= calledMs);
  const through = [facts.move?.through ?? reminder.position, ...duplicates.map(({ position }) => position)].reduce(
    (last, next) => (isAfter(next, last) ? next : last),
    reminder.position,
  );
  const { id, commandId } = reminder;
  return {
    move: { id, commandId, through, from: situation.dueAt, dueAt, movedAt: calledMs },
    reminder: { ...reminder, dueAt },
  };
}
