/** The lag report for a terminal: stages, groups, a few facts, and last of all the verdict. */
import { formatDuration } from '../../core/input/duration.js';
import { laneOverdue } from '../../ops/lag/group-findings.js';
import type { Backlog, Finding, GroupLag, LagReport, ServiceLag, WatcherLag } from '../../ops/lag/report.js';
import type { Unread } from '../../ops/lag/several.js';
import { counted, tableLines } from './table.js';

const number = (count: number) => count.toLocaleString('en-US');
const overdue = (ms: number) => (ms > 0 ? duration(ms) : '-');
const waiting = ({ waiting, estimated }: Backlog) => `${estimated ? '~' : ''}${number(waiting)}`;

function duration(ms: number): string {
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)}s` : formatDuration(ms);
}

export function lagLines(lag: LagReport | Unread): string[] {
  if (!('atMs' in lag)) return [lag.namespace, '', `Verdict: CRITICAL. ${lag.verdict.summary}`];
  return [
    `${lag.namespace} at ${new Date(lag.atMs).toISOString()}`,
    '',
    ...stageLines(lag),
    ...(lag.groups.length > 0 ? ['', ...groupLines(lag.groups)] : []),
    ...(lag.services.length > 0 ? ['', ...serviceLines(lag.services)] : []),
    ...(lag.watchers.length > 0 ? ['', ...watcherLines(lag.watchers)] : []),
    '',
    ...tableLines([], facts(lag)),
    '',
    ...verdictLines(lag),
  ];
}

function stageLines({ stages, roles }: LagReport): string[] {
  const processes = (role: string) => String(roles.find((each) => each.role === role)?.processes || 'NONE');
  const lastTier = stages.findLast(({ role }) => role === 'tier');
  const shown = stages.filter(
    (stage) => stage.waiting > 0 || stage.overdueMs > 0 || stage.name === stage.role || stage === lastTier,
  );
  const rows = [
    ...shown.map((stage) => [stage.name, overdue(stage.overdueMs), waiting(stage), processes(stage.role)]),
    ...roles
      .filter(({ role, expected }) => expected && !stages.some((stage) => stage.role === role))
      .map(({ role }) => [role, '-', '-', processes(role)]),
  ];
  const remarks = [
    ...(shown.length < stages.length ? ['Other tiers and lanes are empty.'] : []),
    ...(stages.some((stage) => stage.estimated) ? ['~ marks an estimate.'] : []),
  ];
  const lines = tableLines(['STAGE', 'OVERDUE', 'WAITING', 'PROCESSES'], rows);
  return remarks.length > 0 ? [...lines, `(${remarks.join(' ')})`] : lines;
}

function groupLines(groups: readonly GroupLag[]): string[] {
  const rows = groups.flatMap((group) =>
    group.lanes
      .map((lane) => ({ ...lane, deferred: group.deferred.filter((each) => each.lane === lane.lane) }))
      .filter((lane) => lane.lane === 'ordinary' || lane.waiting + lane.pending + lane.deferred.length > 0)
      .map((lane) => [
        lane.lane === 'bulk' ? `${group.name} (bulk)` : group.name,
        overdue(
          Math.max(
            laneOverdue(lane),
            ...(lane.lane === 'bulk' ? [] : (group.catchingUp ?? [])).map((each) => each.overdueMs),
          ),
        ),
        waiting(lane),
        number(lane.deferred.reduce((sum, { reminders }) => sum + reminders, 0)),
        `${number(lane.pending)}${lane.pendingCapped ? '+' : ''}`,
        number(lane.pendingOverdue),
        lane.lane === 'bulk' ? '' : number(group.deadLetters),
        `${group.paused ? 'paused' : group.running ? 'running' : 'STOPPED'}${group.observes ? ', observes' : ''}`,
      ]),
  );
  return tableLines(['GROUP', 'OVERDUE', 'UNREAD', 'DEFERRED', 'PENDING', 'OF THEM DUE', 'DEAD', 'STATE'], rows);
}

function serviceLines(services: readonly ServiceLag[]): string[] {
  const rows = services.map((service) => [
    service.name,
    overdue(service.overdueMs),
    waiting(service),
    service.state === 'relayed' ? service.state : service.state.toUpperCase(),
    service.groups.join(', '),
  ]);
  return tableLines(['SERVICE', 'OVERDUE', 'IN OUTBOX', 'STATE', 'GROUPS'], rows);
}

function watcherLines(watchers: readonly WatcherLag[]): string[] {
  const rows = watchers.map(({ name, overdueMs, waiting, behindMs, running }) => [
    name,
    overdue(overdueMs),
    number(waiting),
    duration(behindMs),
    running ? 'running' : 'STOPPED',
  ]);
  return tableLines(['WATCHER', 'OVERDUE', 'DUE AND WAITING', 'BEHIND', 'STATE'], rows);
}

function facts({ atMs, watermarks, scanner, outbox, owed, deadLetters: dead }: LagReport): string[][] {
  const { lastScanMs, oldestUnmoved: unmoved, seriesOverdueMs } = scanner;
  const scan = [
    lastScanMs === null ? 'never' : `${duration(Math.max(atMs - lastScanMs, 0))} ago`,
    ...(unmoved ? [`${JSON.stringify(unmoved.id)} should have moved ${duration(unmoved.overdueMs)} ago`] : []),
    ...(seriesOverdueMs > 0 ? [`series are ${duration(seriesOverdueMs)} behind`] : []),
  ];
  return [
    ['Watermarks', watermarks.map(({ role, behindMs }) => `${role} ${duration(behindMs)} behind`).join(', ')],
    ['Last scan', scan.join('; ')],
    ['Outbox', `${counted(outbox.commands, 'command')}, ${counted(outbox.reminders, 'reminder')}`],
    ['Dead letters', `${dead.estimated ? '~' : ''}${number(dead.total)}, ${number(dead.new)} not dismissed`],
    ['Owed', owed.kinds > 0 ? `${counted(owed.reminders, 'reminder')}, for up to ${duration(owed.overdueMs)}` : 'none'],
  ];
}

function verdictLines({ verdict }: LagReport): string[] {
  const describe = ({ severity, message, advice }: Finding) => [
    `${severity.padEnd(8)}  ${message}`,
    ...(severity === 'note' ? [] : [`${' '.repeat(8)}  ${advice}`]),
  ];
  const findings = verdict.findings.flatMap(describe);
  const last = verdict.status === 'ok' ? `OK. ${verdict.summary}` : `${verdict.status.toUpperCase()}: ${verdict.stage}`;
  return [...findings, ...(findings.length > 0 ? [''] : []), `Verdict: ${last}`];
}
