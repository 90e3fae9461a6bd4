import { Names } from '../../../src/core/names.js';
import { ROLES } from '../../../src/core/roles.js';
import { judge, worstOverdue } from '../../../src/ops/lag/verdict.js';
import { renderMetrics } from '../../../src/ops/metrics.js';
import { Counters } from '../../../src/runtime/counters.js';

const IDLE = { overdueMs: 0, waiting: 0, estimated: false };

/** A healthy installation with one group, after `change` has had its way. */
export function report(change = (_figures) => {}) {
  const lane = { lane: 'ordinary', ...IDLE, pending: 0, pendingOverdue: 0, pendingOverdueMs: 0, pendingCapped: false };
  const group = {
    name: 'g',
    observes: false,
    running: true,
    seenMs: 0,
    paused: false,
    pausedKinds: [],
    overdueMs: 0,
    failing: [],
    deferred: [],
  };
  const figures = {
    namespace: 'ripen',
    atMs: 0,
    roles: ROLES.map((role) => ({ role, processes: 1, expected: true })),
    stages: ['router', 'release'].map((role) => ({ name: role, role, partition: 0, ...IDLE })),
    watermarks: ['router', 'relay'].map((role) => ({ role, partition: null, behindMs: 200 })),
    offlinePartitions: [],
    kafkaTransactions: [],
    scanner: { lastScanMs: 0, oldestUnmoved: null, seriesOverdueMs: 0 },
    outbox: { commands: 0, reminders: 0 },
    services: [],
    watchers: [],
    groups: [{ ...group, lanes: [lane], deadLetters: 0, newDeadLetters: 0 }],
    deadLetters: { total: 0, new: 0, conflicts: 0, estimated: false },
    unhandled: [],
    owed: { kinds: 0, reminders: 0, overdueMs: 0 },
    alarms: [],
    blockers: [],
  };
  change(figures);
  return { ...figures, overdueMs: worstOverdue(figures), maxMs: 30_000, verdict: judge(figures, 30_000) };
}

export function scrape(lag = report()) {
  const meter = new Counters();
  meter.count('delivered', 'g', 3);
  for (const latenessMs of [5, 6, 4_000_000]) meter.lateness('g', latenessMs);
  return renderMetrics({ names: new Names('ripen'), meter }, { lag });
}
