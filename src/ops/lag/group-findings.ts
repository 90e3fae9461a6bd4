/** What is wrong with one consumer group. Pure. */
import { printable, quote } from '../../core/input/bad-input.js';
import { formatDuration } from '../../core/input/duration.js';
import { groupBy } from '../../core/lists.js';
import { TARGETS_GROUP } from '../../core/names.js';
import type { Finding, GroupLag, LagFigures, LaneLag } from './report.js';

const FAILING_NAMED = 3;

interface Judging {
  figures: LagFigures;
  maxMs: number;
  /** Whether a stalled watermark explains a wait this long. */
  isStalled(overdueMs: number): boolean;
}

/** How long its most overdue reminder has waited, in the group and before. */
export const laneOverdue = ({ overdueMs, pendingOverdueMs, inheritedMs = 0 }: LaneLag): number =>
  Math.max(overdueMs, pendingOverdueMs) + inheritedMs;

export const stageOf = ({ name }: GroupLag): string => (name === TARGETS_GROUP ? 'targets' : `group ${name}`);

/** Sums up the kinds whose errors differ at most in their numbers and in the kind's own name. The largest first. */
export function likeFailures({ failing }: GroupLag): { kinds: string[]; reminders: number; error: string }[] {
  const alike = groupBy(failing, ({ kind, error }) =>
    error
      .split(/\s+/)
      .filter((word) => !word.includes(kind))
      .join(' ')
      .replace(/\d+/g, ''),
  );
  return [...alike.values()]
    .map((own) => ({
      kinds: own.map(({ kind }) => kind),
      reminders: own.reduce((sum, { reminders }) => sum + reminders, 0),
      error: own[0]?.error ?? '',
    }))
    .sort((a, b) => b.reminders - a.reminders);
}

export function groupFindings(group: GroupLag, judging: Judging): Finding[] {
  const isTargets = group.name === TARGETS_GROUP;
  const stage = stageOf(group);
  const resume = `\`ripen resume --group ${group.name}\``;
  if (group.paused) {
    const late = group.overdueMs > 0 ? `, and ${formatDuration(group.overdueMs)} overdue` : '';
    return [{ severity: 'note', stage, message: `${stage} is paused${late}.`, advice: `End that with ${resume}.` }];
  }

  const findings: Finding[] = [];
  // A targets role that nobody runs has a finding already.
  const roleIsDown = isTargets && judging.figures.roles.some((each) => each.role === 'targets' && each.processes === 0);
  const late = roleIsDown ? undefined : lateness(group, stage, judging);
  if (late) findings.push(late);
  const { longestAttempt: attempt } = group;
  if (attempt && attempt.runningMs > judging.maxMs) {
    findings.push({
      severity: 'warning',
      stage,
      message: `An attempt of kind ${quote(attempt.kind)} has been running for ${formatDuration(attempt.runningMs)} in ${stage}: ${quote(attempt.id)}.`,
      advice: "If it hangs, lower its handler's `timeout`. If it only takes that long, raise `--max`.",
    });
  }
  for (const { kinds, reminders, error } of likeFailures(group).slice(0, FAILING_NAMED)) {
    const [kind = '', ...others] = kinds;
    const which = others.length > 0 ? `${kinds.length} kinds, such as ${quote(kind)}, are` : `Kind ${quote(kind)} is`;
    findings.push({
      severity: 'warning',
      stage,
      message: `${which} failing in ${stage}, with ${reminders} to retry: ${printable(error, 200)}`,
      advice: 'Fix the cause, then `ripen retry`. `ripen pause` saves their attempts meanwhile.',
    });
  }
  const behind = group.deferred.filter(({ overdueMs }) => overdueMs > judging.maxMs);
  for (const { kind, key, replacing, reminders, overdueMs } of behind.slice(0, FAILING_NAMED)) {
    if (replacing) {
      findings.push({
        severity: 'warning',
        stage,
        message: `Replacements of kind ${quote(kind)} have waited ${formatDuration(overdueMs)} in ${stage} for the attempts that they replace to end: ${reminders}.`,
        advice: 'They go on when those end or time out, in a process of the group.',
      });
      continue;
    }
    const keyed = `${isTargets ? 'Target' : 'Key'} ${quote(key)} of kind ${quote(kind)}`;
    const whose = key === null ? `Kind ${quote(kind)}` : keyed;
    findings.push({
      severity: 'warning',
      stage,
      message: `${whose} is ${formatDuration(overdueMs)} behind in ${stage}, with ${reminders} deferred. Others go past it.`,
      advice: 'It catches up as its attempts end. Fix what fails, raise its `rate` or `concurrency`, or add consumers.',
    });
  }
  const blocked = (group.heldKeys ?? []).filter(({ overdueMs }) => overdueMs > judging.maxMs);
  for (const { key, id, snoozed, reminders, overdueMs } of blocked.slice(0, FAILING_NAMED)) {
    const late = `Order key ${quote(key)} is ${formatDuration(overdueMs)} behind in ${stage}`;
    findings.push({
      severity: snoozed ? 'note' : 'warning',
      stage,
      message: `${late}, with ${reminders} waiting for ${quote(id)}, which ${snoozed ? 'is snoozed' : 'has failed'}.`,
      advice: 'They go on when that one ends. `ripen show` tells why it waits, and `ripen cancel` ends it.',
    });
  }
  if (group.pausedKinds.length > 0) {
    const message = `${stage} has paused kind ${group.pausedKinds.map(quote).join(', ')}.`;
    findings.push({ severity: 'note', stage, message, advice: `End that with ${resume} and \`--kind\`.` });
  }
  return findings;
}

function lateness(group: GroupLag, stage: string, { figures, maxMs, isStalled }: Judging): Finding | undefined {
  const isLate = group.overdueMs > maxMs;
  const late = `${stage} is ${formatDuration(group.overdueMs)} overdue`;
  if (!group.running) {
    const unseen = `none of its consumers has been seen for ${formatDuration(figures.atMs - group.seenMs)}.`;
    return {
      severity: isLate ? 'critical' : 'warning',
      stage,
      message: isLate ? `${late}, and ${unseen}` : `${stage} has no process: ${unseen}`,
      advice: 'Start its consumers. If it is no longer wanted, remove it with `ripen groups remove`.',
    };
  }
  if (group.lanes.every((lane) => Math.max(lane.overdueMs, lane.pendingOverdueMs) <= maxMs)) {
    const owed = group.catchingUp?.find(({ overdueMs }) => overdueMs > maxMs);
    if (!owed) return undefined;
    const message = `${late}. It has gained kind ${quote(owed.kind)}, and is catching up with ${owed.reminders} that were owed.`;
    return { severity: 'critical', stage, message, advice: '`ripen replay list` shows how far it has got.' };
  }
  // Retries wait for the watermark.
  const waitsForWatermark = group.lanes.every(
    (lane) =>
      isStalled(Math.max(lane.overdueMs, lane.pendingOverdueMs)) && (lane.overdueMs <= maxMs || lane.pending > 0),
  );
  if (waitsForWatermark) {
    const message = `${late}. Its attempts wait for the watermark.`;
    return { severity: 'note', stage, message, advice: 'They go on when the watermark does.' };
  }
  const unread = group.lanes.reduce((sum, lane) => sum + lane.waiting, 0);
  const pending = group.lanes.reduce((sum, lane) => sum + lane.pending, 0);
  const deferred = group.deferred.reduce((sum, each) => sum + each.reminders, 0);
  return {
    severity: 'critical',
    stage,
    message: `${late}, with ${unread} unread${deferred > 0 ? `, ${deferred} deferred` : ''} and ${pending} pending.`,
    advice:
      group.failing.length > 0
        ? 'Fix its failing kinds first.'
        : 'Check that its consumers are up and have a handler for each of its kinds. Then raise `concurrency` or `rate`, or add consumers.',
  };
}
