/**
 * The lag report as Prometheus gauges. No label holds text that a producer chose, so the number of series is bounded
 * whatever is sent.
 */
import { ALARM_KINDS } from '../../store/installation/alarms.js';
import type { GroupLag, LagReport, LaneLag, ServiceLag } from './report.js';
import { ownOverdue } from './verdict.js';

const KINDS_PER_GROUP = 50;
const OTHER_KINDS = '*';

type Sample = [labels: Record<string, string>, value: number];

export interface GaugeFamily {
  name: string;
  help: string;
  samples: Sample[];
}

export function lagGauges(lag: LagReport): GaugeFamily[] {
  const { atMs, groups, scanner } = lag;
  const gauge = (name: string, help: string, samples: Sample[] | number): GaugeFamily => ({
    name,
    help,
    samples: typeof samples === 'number' ? [[{}, samples]] : samples,
  });
  const byStage = (value: (stage: LagReport['stages'][number]) => number) =>
    lag.stages.map((stage): Sample => [{ role: stage.role, stage: stage.name }, value(stage)]);
  const byGroup = (value: (group: GroupLag) => number) =>
    groups.map((group): Sample => [{ group: group.name }, value(group)]);
  const byLane = (value: (lane: LaneLag) => number) =>
    groups.flatMap(({ name, lanes }) => lanes.map((lane): Sample => [{ group: name, lane: lane.lane }, value(lane)]));
  const byService = (value: (service: ServiceLag) => number) =>
    lag.services.map((service): Sample => [{ service: service.name, service_id: service.id }, value(service)]);

  return [
    gauge('ripen_lag_timestamp_seconds', 'When these figures were read.', atMs / 1000),
    gauge(
      'ripen_overdue_seconds',
      'The longest that anything due and not paused has waited, wherever it is.',
      lag.overdueMs / 1000,
    ),
    gauge(
      'ripen_role_processes',
      'Live processes that run a role. Optional roles that never ran are left out.',
      lag.roles.filter(({ expected }) => expected).map(({ role, processes }) => [{ role }, processes]),
    ),
    gauge(
      'ripen_stage_overdue_seconds',
      'How long ago the oldest reminder in a stage should have moved on.',
      byStage((stage) => ownOverdue(stage) / 1000),
    ),
    gauge(
      'ripen_stage_waiting',
      'Reminders in a stage, due or not. An estimate when there are many.',
      byStage((stage) => stage.waiting),
    ),
    gauge(
      'ripen_watermark_behind_seconds',
      'How far the lowest watermark of the router or the relay is behind.',
      lag.watermarks.map(({ role, behindMs }) => [{ role }, behindMs / 1000]),
    ),
    gauge('ripen_last_scan_timestamp_seconds', 'When a scan last ended, or 0.', (scanner.lastScanMs ?? 0) / 1000),
    gauge(
      'ripen_group_running',
      '1 if a consumer of the group is alive.',
      byGroup((group) => Number(group.running)),
    ),
    gauge(
      'ripen_group_paused',
      '1 if the whole group is paused.',
      byGroup((group) => Number(group.paused)),
    ),
    gauge(
      'ripen_group_unread',
      'Released reminders that a group has not read.',
      byLane((lane) => lane.waiting),
    ),
    gauge(
      'ripen_group_unread_overdue_seconds',
      'How long ago the oldest unread reminder was released.',
      byLane((lane) => lane.overdueMs / 1000),
    ),
    gauge(
      'ripen_group_pending',
      'Reminders that wait for an attempt or are in one.',
      byLane((lane) => lane.pending),
    ),
    gauge(
      'ripen_group_pending_overdue_seconds',
      'How long ago the most overdue attempt should have begun.',
      byLane((lane) => lane.pendingOverdueMs / 1000),
    ),
    gauge(
      'ripen_group_longest_attempt_seconds',
      'For how long the oldest attempt under way has been running.',
      byGroup((group) => (group.longestAttempt?.runningMs ?? 0) / 1000),
    ),
    gauge(
      'ripen_group_set_aside',
      'Deferred reminders: read, and waiting for their share of pending ones or for the delivery that they replace.',
      byGroup((group) => group.deferred.reduce((sum, { reminders }) => sum + reminders, 0)),
    ),
    gauge(
      'ripen_group_failing',
      'Reminders that have failed and await a retry. Kinds that the group does not name count as *.',
      groups.flatMap(failingSamples),
    ),
    gauge(
      'ripen_service_relayed',
      "1 if a relay has read the outbox of a service's own database in the last 30 seconds.",
      byService((service) => Number(service.state === 'relayed')),
    ),
    gauge(
      'ripen_service_outbox_waiting',
      "Commands in a service's outbox when it was last read.",
      byService((service) => service.waiting),
    ),
    gauge(
      'ripen_service_outbox_overdue_seconds',
      "How long the oldest command in a service's outbox has waited.",
      byService((service) => service.overdueMs / 1000),
    ),
    gauge(
      'ripen_watcher_behind_seconds',
      'How far a watcher is behind the events of its topics.',
      lag.watchers.map(({ name, behindMs }) => [{ watcher: name }, behindMs / 1000]),
    ),
    gauge(
      'ripen_watcher_overdue_seconds',
      'How long the oldest due reminder has waited for its watcher.',
      lag.watchers.map(({ name, overdueMs }) => [{ watcher: name }, overdueMs / 1000]),
    ),
    gauge('ripen_dead_letters', 'Dead letters of all stages and groups.', lag.deadLetters.total),
    gauge(
      'ripen_new_dead_letters',
      'Dead letters, conflicts included, that nobody has dismissed.',
      lag.deadLetters.new,
    ),
    gauge(
      'ripen_unhandled',
      'Owed reminders: no group has handled them, and nobody has dismissed them.',
      lag.owed.reminders,
    ),
    gauge(
      'ripen_cleanup_blockers',
      'Groups, roles, replays and others that keep records beyond the history.',
      lag.blockers.length,
    ),
    gauge(
      'ripen_alarms',
      `Open alarms: ${ALARM_KINDS.join(', ')}.`,
      ALARM_KINDS.map((alarm) => [{ alarm }, lag.alarms.filter((a) => a.kind === alarm).length]),
    ),
  ];
}

function failingSamples({ name: group, failing }: GroupLag): Sample[] {
  const byKind = new Map([[OTHER_KINDS, 0]]);
  for (const { kind, registered, reminders } of failing) {
    const label = registered && byKind.size <= KINDS_PER_GROUP ? kind : OTHER_KINDS;
    byKind.set(label, (byKind.get(label) ?? 0) + reminders);
  }
  return [...byKind].map(([kind, reminders]) => [{ group, kind }, reminders]);
}
