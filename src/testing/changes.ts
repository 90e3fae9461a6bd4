/** The test kit's `reschedule` and `erase`. */
import { type ErasureTarget, erasureOf, isNamedBy } from '../core/flow/erasure.js';
import { type Placed, reminderOf } from '../core/flow/reminder.js';
import { type EraseReport, eraseReport } from '../core/history/erase-report.js';
import { planMove } from '../core/history/moving.js';
import { situationOf } from '../core/history/story.js';
import { toDueTime } from '../core/input/changes.js';
import type { TestGroup } from './group.js';
import { factsOf } from './story.js';
import type { Timeline } from './timeline.js';

export function reschedule(id: string, when: unknown, timeline: Timeline, groups: readonly TestGroup[]): boolean {
  const calledMs = timeline.nowMs;
  const facts = factsOf(id, timeline, groups);
  const plan = planMove(facts, situationOf(facts, calledMs), { calledMs, dueAt: toDueTime(when, calledMs)(calledMs) });
  if (!plan) return false;
  timeline.move(plan);
  return true;
}

/** There are no tables and no Kafka, so the report has no rows, and its date is the present. */
export function previewErasure(target: ErasureTarget, timeline: Timeline): EraseReport {
  const reminders = timeline.commands
    .filter(({ command }) => command.verb === 'schedule' || command.verb === 'replace')
    .map(reminderOf)
    .filter((each) => isNamedBy(target, each) && !timeline.isErased(each));
  const ids = new Set(reminders.map(({ id }) => id));
  return eraseReport({ executed: false, ids, rows: {}, unreadable: [], goneFromKafkaBy: new Date(timeline.nowMs) });
}

export async function erase(
  target: ErasureTarget,
  sendCancel: () => Promise<void>,
  timeline: Timeline,
  groups: readonly TestGroup[],
): Promise<EraseReport> {
  const report = previewErasure(target, timeline);
  const sentAfter = timeline.commands.length;
  await sendCancel();
  const erasure = erasureOf(timeline.commands[sentAfter] as Placed);
  timeline.erase(erasure);
  for (const group of groups) group.erase(erasure);
  return { ...report, executed: true };
}
