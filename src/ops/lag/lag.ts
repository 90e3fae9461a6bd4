/**
 * Says whether anything is late, where, and what to do. Offset lag on a delay topic is meant to be large, so this
 * measures time overdue instead. It asks Kafka and Postgres, never a Ripen process, and writes nothing.
 */
import { TARGETS_GROUP } from '../../core/names.js';
import { ROLES, type Role } from '../../core/roles.js';
import type { Runtime } from '../../runtime/context.js';
import { unnotedTopics } from '../../runtime/recreation.js';
import { activeAlarms, readFlowState } from '../../store/admin/lag-flow.js';
import { readServices } from '../../store/delivery/services.js';
import { readInstallation } from '../../store/installation/installation.js';
import { readBlockers } from '../../store/retention/blockers.js';
import { readWatchers } from '../../store/watchers/report.js';
import { ALIVE_WITHIN_MS, groupLags } from './groups.js';
import { Logs } from './logs.js';
import { readRecovery } from './recovery.js';
import type { LagFigures, LagReport } from './report.js';
import { serviceLag } from './services.js';
import { tableStages, watermarkLags } from './table-stages.js';
import { topicStages } from './topic-stages.js';
import { openTransactions } from './transactions.js';
import { judge, worstOverdue } from './verdict.js';
import { watcherLag } from './watchers.js';

export type * from './report.js';

export const DEFAULT_MAX_MS = 30_000;
const SAMPLE_FOR_MS = 1200;

/** Rejects if Kafka or Postgres cannot be reached, or is not set up. */
export async function readLag(rt: Runtime, options: { maxMs?: number | undefined } = {}): Promise<LagReport> {
  const { clock, db, names } = rt;
  const { maxMs = DEFAULT_MAX_MS } = options;
  const sampleUntil = clock.now() + SAMPLE_FOR_MS;
  const { ladder } = await readInstallation(db);
  // The time is read before any offset, so that a slow report cannot make a stage look late.
  const state = await readFlowState(db, ALIVE_WITHIN_MS);
  const processes = (role: Role) => state.roles.filter((roles) => roles.includes(role)).length;

  const fromKafka = async () => {
    const logs = await Logs.open(rt, names.allTopics(ladder));
    const survey = { logs, nowMs: state.nowMs, hasTime: () => clock.now() < sampleUntil };
    const stages = topicStages(rt, survey, ladder, (role) => processes(role) > 0);
    return Promise.all([stages, groupLags(rt, survey), logs.offline]);
  };
  const [
    [topics, consumers, offlinePartitions],
    tables,
    alarms,
    unnoted,
    kafkaTransactions,
    services,
    watchers,
    blockers,
  ] = await Promise.all([
    fromKafka(),
    tableStages(db, state, ladder),
    activeAlarms(db),
    unnotedTopics(rt),
    openTransactions(rt, state.nowMs),
    readServices(db),
    readWatchers(db),
    readBlockers(db),
  ]);

  const optional: Partial<Record<Role, boolean>> = {
    catalog: topics.hasCatalog,
    targets: consumers.groups.some(({ name }) => name === TARGETS_GROUP),
  };
  const flow: Role[] = ['router', 'scanner', 'relay', 'tier', 'release', 'catalog'];
  const figures: LagFigures = {
    namespace: names.namespace,
    atMs: state.nowMs,
    roles: ROLES.map((role) => ({ role, processes: processes(role), expected: optional[role] ?? true })),
    stages: flow.flatMap((role) => [...topics.stages, ...tables.stages].filter((stage) => stage.role === role)),
    watermarks: watermarkLags(state),
    offlinePartitions,
    kafkaTransactions,
    scanner: tables.scanner,
    outbox: tables.outbox,
    services: services.map((row) => serviceLag(row, state.nowMs)),
    watchers: watchers.map(watcherLag),
    ...consumers,
    alarms: [...unnoted.map((alarm) => ({ ...alarm, raisedMs: state.nowMs })), ...alarms],
    blockers,
    ...(await readRecovery(db)),
  };
  return { ...figures, overdueMs: worstOverdue(figures), maxMs, verdict: judge(figures, maxMs) };
}
