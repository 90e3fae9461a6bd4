/**
 * The test kit's `get` and `list`. It builds in memory the facts that a real installation keeps in Postgres, and tells the same
 * story from them.
 */

import { kindMarkOf, reminderOf, tagMarkOf } from '../core/flow/reminder.js';
import {
  inListOrder,
  itemOf,
  type ListedReminder,
  type ListFilter,
  listed,
  placeOf,
  readFilter,
} from '../core/history/listing.js';
import {
  type RecordedDelivery,
  type Story,
  type StoryDeadLetter,
  type StoryFacts,
  situationOf,
  tellStory,
  unhandledSince,
} from '../core/history/story.js';
import { checkText, MAX_ID_BYTES } from '../core/input/limits.js';
import type { Verb } from '../core/model.js';
import { TARGETS_GROUP } from '../core/names.js';
import type { TestGroup } from './group.js';
import type { Timeline } from './timeline.js';
import { showDeadLetters } from './views.js';

export function storyOf(id: string, timeline: Timeline, groups: readonly TestGroup[]): Story | undefined {
  const { nowMs } = timeline;
  const facts = factsOf(id, timeline, groups);
  const situation = situationOf(facts, nowMs);
  const hasKind = (group: TestGroup) =>
    group.name !== TARGETS_GROUP && !group.observes && group.handles(situation?.kind ?? '');
  const isOwed = situation && unhandledSince(situation, nowMs) !== undefined && !groups.some(hasKind);
  return tellStory({ ...facts, owed: isOwed ? { status: 'unhandled', declinedBy: [] } : undefined }, nowMs);
}

export function listOf(filter: ListFilter, timeline: Timeline, groups: readonly TestGroup[]): ListedReminder[] {
  const { matches } = readFilter(filter);
  const scheduled = timeline.commands.filter(
    ({ command }) => command.verb === 'schedule' || command.verb === 'replace',
  );
  return [...new Set(scheduled.map(({ command }) => command.id))]
    .flatMap((id) => itemOf(situationOf(factsOf(id, timeline, groups), timeline.nowMs)) ?? [])
    .filter(matches)
    .sort((a, b) => inListOrder(placeOf(a), placeOf(b)))
    .map(listed);
}

export function factsOf(id: string, timeline: Timeline, groups: readonly TestGroup[]): StoryFacts {
  checkText(id, 'id', MAX_ID_BYTES);
  const sent = (...verbs: Verb[]) => timeline.commands.filter(({ command }) => verbs.includes(command.verb));
  const own = (...verbs: Verb[]) => sent(...verbs).filter(({ command }) => command.id === id);
  const series = timeline.series.get(id);
  const isLive = series && !timeline.marks.standing(series.pattern).cancelledBy;
  return {
    id,
    scheduled: own('schedule', 'replace').map((placed) => ({
      reminder: reminderOf(placed),
      rule: placed.command.repeat,
      isErased: timeline.isErased(reminderOf(placed)),
    })),
    series: isLive ? { reminder: series.pattern, rule: series.rule, anchorMs: series.anchorMs } : undefined,
    revisedAt: timeline.revisions.findLast((pattern) => pattern.id === id)?.position,
    idMarks: timeline.idMarks.filter((mark) => mark.id === id),
    tagMarks: sent('cancelTag').map(tagMarkOf),
    kindMarks: sent('cancelKind').map(kindMarkOf),
    move: timeline.moves.get(id),
    erasures: timeline.erasures,
    cancelledAtRelease: timeline.cancelledAtRelease,
    inConflict: timeline.conflicts.map(({ reminder }) => reminder.commandId),
    deliveries: groups.flatMap((group) => deliveriesOf(id, group)),
    deadLetters: deadLettersOf(id, timeline, groups),
    catalog: { behindRecords: 0, completeThrough: null },
  };
}

function deliveriesOf(id: string, group: TestGroup): RecordedDelivery[] {
  return group.ledger
    .filter(({ delivery }) => delivery.id === id)
    .map((row) => {
      const { delivery, outcome, attempts, failures, recordedAt, runAt, snoozedUntil } = row;
      const waitsBehind = group.waitsBehind(row);
      const nextRetryAt = outcome === 'pending' && waitsBehind === null ? runAt : null;
      return {
        ...delivery,
        group: group.name,
        observes: group.observes,
        outcome,
        attempts,
        failures,
        recordedAt,
        nextRetryAt,
        waitsBehind,
        snoozedUntil,
      };
    });
}

function deadLettersOf(id: string, timeline: Timeline, groups: readonly TestGroup[]): StoryDeadLetter[] {
  return showDeadLetters(timeline, groups).flatMap((letter, index) => {
    const { deadAt, group, reason, error, attempts } = letter;
    return letter.id === id ? { deadNo: index + 1, deadAt, group, reason, error, attempts } : [];
  });
}
