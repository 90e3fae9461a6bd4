/**
 * Judges the lag report's figures, and names the stage at fault. One stalled stage makes those after it late too, so
 * causes are put before their effects. Pure.
 */
import { printable, quote } from '../../core/input/bad-input.js';
import { formatDuration } from '../../core/input/duration.js';
import type { Role } from '../../core/roles.js';
import { groupFindings, stageOf } from './group-findings.js';
import { recoveryFindings } from './recovery.js';
import type { AlarmState, Finding, LagFigures, RoleState, StageLag, UnhandledKind, Verdict } from './report.js';
import { serviceFindings } from './services.js';
import { transactionFindings } from './transactions.js';
import { watcherFindings } from './watchers.js';

// An idle router moves its watermark only this often, and that delays nothing.
const WATERMARK_GRACE_MS = 1000;
const UNHANDLED_NAMED = 5;
const OFFLINE_NAMED = 5;
const SEVERITIES: readonly Finding['severity'][] = ['critical', 'warning', 'note'];
/** The router and the relay come first, because their watermarks hold back release and retries. */
const CAUSES_FIRST: readonly Role[] = [
  'router',
  'relay',
  'tier',
  'release',
  'scanner',
  'targets',
  'catalog',
  'janitor',
];

const WITHOUT: Record<Role, string> = {
  router: 'No command is routed, and its watermark holds back all delivery.',
  relay: 'The outbox is not sent, and its watermark holds back all delivery.',
  tier: 'Reminders stay in the tiers past their time.',
  release: 'Nothing is delivered.',
  scanner: 'Parked reminders and series do not move.',
  targets: 'Nothing reaches target topics.',
  catalog: 'Delivery goes on, but `show` and `list` miss new commands.',
  janitor: 'Delivery goes on, but topics and tables grow without bound.',
};

export const ALARM_ADVICE: Record<AlarmState['kind'], string> = {
  loss: 'Fix the cause and run `ripen recover`. Send again what it cannot bring back, then run `ripen dismiss alarms --execute`.',
  recreated: 'Run `ripen recover`, which sends again what waited there.',
  setback:
    'Run `ripen recover`. Once you have dealt with what cannot be had back, run `ripen dismiss alarms --execute`.',
  clock: 'Check NTP on that server. Once its clock is right, run `ripen dismiss alarms --execute`.',
  format: 'Upgrade every Ripen process to the version that ran `ripen setup`.',
  retention: 'Run `ripen doctor`, then `ripen setup`.',
};

/** How long the stage itself has kept its oldest reminder waiting. */
export const ownOverdue = ({ overdueMs, inheritedMs = 0 }: StageLag): number => overdueMs - inheritedMs;

/** Each place where reminders can be late on their way to a handler. */
function places({ stages, groups }: LagFigures): { stage: string; overdueMs: number }[] {
  return [
    ...stages.filter(({ role }) => role !== 'catalog').map(({ role, overdueMs }) => ({ stage: role, overdueMs })),
    ...groups.filter(({ paused }) => !paused).map((group) => ({ stage: stageOf(group), overdueMs: group.overdueMs })),
  ];
}

export function worstOverdue(figures: LagFigures): number {
  return Math.max(
    ...[figures.owed, ...figures.services, ...figures.watchers, ...places(figures)].map(({ overdueMs }) => overdueMs),
  );
}

export function judge(figures: LagFigures, maxMs: number): Verdict {
  const stalledMs = Math.max(0, ...figures.watermarks.map(({ behindMs }) => behindMs));
  // A wait for the watermark is no fault of the one who waits.
  const isStalled = (overdueMs: number) =>
    stalledMs > Math.max(maxMs, WATERMARK_GRACE_MS) && overdueMs <= stalledMs + WATERMARK_GRACE_MS;
  const alarms = alarmFindings(figures);
  const all = [
    // A format that cannot be read is why its stage is behind. A past loss explains nothing that is late now.
    ...alarms.format,
    ...recoveryFindings(figures),
    ...offlineFindings(figures),
    ...roleFindings(figures, maxMs, isStalled),
    ...serviceFindings(figures, maxMs),
    ...watcherFindings(figures, maxMs),
    ...figures.groups.flatMap((group) => groupFindings(group, { figures, maxMs, isStalled })),
    ...alarms.others,
    ...leftoverFindings(figures),
    ...owedFindings(figures),
    ...figures.blockers.map((blocker): Finding => ({ severity: 'warning', stage: 'clean-up', ...blocker })),
    ...transactionFindings(figures),
  ];
  if (!all.some(({ severity }) => severity === 'critical')) all.push(...passingFindings(figures, maxMs));
  const findings = SEVERITIES.flatMap((severity) => all.filter((finding) => finding.severity === severity));
  const [first] = findings;
  if (first && first.severity !== 'note') {
    return { status: first.severity, stage: first.stage, summary: first.message, findings };
  }
  const excused = [
    ...(figures.groups.some((group) => group.paused || group.pausedKinds.length > 0) ? ['is paused'] : []),
    ...(figures.groups.some((group) => group.heldKeys?.some(({ snoozed }) => snoozed))
      ? ['waits behind a snooze']
      : []),
  ];
  const apart = excused.length > 0 ? `, apart from what ${excused.join(' or ')}` : '';
  const summary = `No delivery is over ${formatDuration(maxMs)} late${apart}.`;
  return { status: 'ok', stage: null, summary, findings };
}

/** For reminders that are late though no stage is at fault now, as just after an outage. */
function passingFindings(figures: LagFigures, maxMs: number): Finding[] {
  const [worst] = places(figures).sort((a, b) => b.overdueMs - a.overdueMs);
  if (!worst || worst.overdueMs <= maxMs) return [];
  const { stage, overdueMs } = worst;
  const message = `${stage} is ${formatDuration(overdueMs)} overdue, with reminders that lost time on their way to it.`;
  return [{ severity: 'critical', stage, message, advice: 'It is catching up. If this lasts, add processes.' }];
}

function roleFindings(figures: LagFigures, maxMs: number, isStalled: (overdueMs: number) => boolean): Finding[] {
  if (figures.roles.every(({ processes }) => processes === 0)) {
    const worstMs = Math.max(0, ...figures.stages.map((stage) => (stage.role === 'catalog' ? 0 : stage.overdueMs)));
    const late = worstMs > 0 ? ` The oldest is ${formatDuration(worstMs)} overdue.` : '';
    const message = `No \`ripen serve\` is running, so nothing is delivered.${late}`;
    return [{ severity: 'critical', stage: 'serve', message, advice: 'Start `ripen serve`. What waits is kept.' }];
  }
  return CAUSES_FIRST.flatMap((role) => {
    const state = figures.roles.find((each) => each.role === role);
    return (state?.expected && roleFinding(figures, state, maxMs, isStalled)) || [];
  });
}

function roleFinding(
  { stages, watermarks }: LagFigures,
  { role, processes }: RoleState,
  maxMs: number,
  isStalled: (overdueMs: number) => boolean,
): Finding | undefined {
  const [worst] = stages.filter((stage) => stage.role === role).sort((a, b) => ownOverdue(b) - ownOverdue(a));
  const on = (partition: number | null) => (partition === null ? '' : ` on partition ${partition}`);
  const late = worst && `${worst.name} is ${formatDuration(worst.overdueMs)} overdue${on(worst.partition)}.`;
  if (processes === 0) {
    return {
      severity: role === 'catalog' || role === 'janitor' ? 'warning' : 'critical',
      stage: role,
      message: `No process runs the ${role} role. ${WITHOUT[role]}`,
      advice: `Start \`ripen serve --roles ${role}\`${role === 'targets' ? ' with RIPEN_TARGET_TOPICS' : ''}.`,
    };
  }

  const advice = `Read the logs of the ${role} role. If it is only busy, add \`ripen serve --roles ${role}\` processes.`;
  const watermark = watermarks.find((each) => each.role === role);
  if (watermark && watermark.behindMs > maxMs + WATERMARK_GRACE_MS) {
    const behind = `${formatDuration(watermark.behindMs)} behind${on(watermark.partition)}`;
    const message = `The ${role}'s watermark is ${behind}, which holds back all delivery.`;
    return { severity: 'critical', stage: role, message, advice };
  }
  if (!worst || !late || ownOverdue(worst) <= maxMs) return undefined;
  if (role === 'catalog') {
    const message = `${late} That delays \`show\` and \`list\`, never delivery.`;
    return { severity: 'note', stage: role, message, advice: 'It catches up after a burst.' };
  }
  if (role === 'release' && isStalled(ownOverdue(worst))) {
    const message = `${late} It waits for the watermark.`;
    return { severity: 'note', stage: role, message, advice: 'It goes on when the watermark does.' };
  }
  return { severity: 'critical', stage: role, message: late, advice };
}

function offlineFindings({ offlinePartitions }: LagFigures): Finding[] {
  if (offlinePartitions.length === 0) return [];
  const named = offlinePartitions.slice(0, OFFLINE_NAMED).map((p) => `${p.topic} partition ${p.partition}`);
  const more = offlinePartitions.length > named.length ? ` and ${offlinePartitions.length - named.length} more` : '';
  const message = `Kafka has no leader for ${named.join(', ')}${more}. Reminders that must pass there wait.`;
  const advice = 'Bring back a broker that holds an in-sync replica. What waits is kept.';
  return [{ severity: 'critical', stage: 'kafka', message, advice }];
}

function alarmFindings({ alarms }: LagFigures): { format: Finding[]; others: Finding[] } {
  const of = (kind: AlarmState['kind']): Finding[] => {
    const [first, ...more] = alarms.filter((alarm) => alarm.kind === kind);
    if (!first) return [];
    const message = `${printable(first.message, 500)}${more.length > 0 ? ` (And ${more.length} more like it.)` : ''}`;
    const severity = kind === 'retention' || kind === 'clock' ? 'warning' : 'critical';
    return [{ severity, stage: 'alarm', message, advice: ALARM_ADVICE[kind], dismiss: { what: 'alarms' } }];
  };
  return {
    format: of('format'),
    others: [...of('setback'), ...of('recreated'), ...of('loss'), ...of('clock'), ...of('retention')],
  };
}

function leftoverFindings({ deadLetters, groups }: LagFigures): Finding[] {
  const findings: Finding[] = [];
  const { conflicts } = deadLetters;
  if (conflicts > 0) {
    findings.push({
      severity: 'warning',
      stage: 'conflicts',
      message: `Reminders that are not delivered, because their id was in use: ${conflicts}.`,
      advice: 'See them with `ripen dead list --reason id-conflict`. Then replace them, or `ripen dismiss conflicts`.',
      dismiss: { what: 'conflicts' },
    });
  }
  if (deadLetters.new > conflicts) {
    const owners = groups.filter((group) => group.newDeadLetters > 0);
    const where = conflicts > 0 ? '' : owners.map((group) => `${group.newDeadLetters} in ${group.name}`).join(', ');
    findings.push({
      severity: 'warning',
      stage: 'dead letters',
      message: `New dead letters: ${deadLetters.new - conflicts}${where && ` (${where})`}.`,
      advice: 'See why with `ripen dead list`. Then redrive or discard them, or `ripen dismiss dead-letters`.',
      dismiss: { what: 'dead-letters' },
    });
  }
  return findings;
}

export function owedFinding({ kind, reminders, groups, isClaimable }: UnhandledKind): Finding {
  const finding = (message: string, way: string): Finding => ({
    severity: 'warning',
    stage: 'unhandled',
    message,
    advice: `${way} To give them up, run \`ripen dismiss owed\` with \`--kind\`.`,
    dismiss: { what: 'owed', kind },
  });
  const [group] = groups;
  if (group === undefined) {
    const way = 'They are kept, and go to the first group that gains the kind. If it is misspelt, fix the producer.';
    return finding(`No group handles kind ${quote(kind)} (${reminders}).`, way);
  }
  const message = `No group has handled ${reminders} of kind ${quote(kind)}, which came before it had a handler.`;
  if (isClaimable) return finding(message, `They are delivered once group ${groups.join(' or ')} runs.`);
  return finding(message, `To deliver them, run \`ripen replay --group ${group} --from oldest\` with \`--kind\`.`);
}

function owedFindings({ unhandled, owed }: LagFigures): Finding[] {
  const named = unhandled.slice(0, UNHANDLED_NAMED);
  const findings = named.map(owedFinding);
  if (owed.kinds > named.length) {
    findings.push({
      severity: 'warning',
      stage: 'unhandled',
      message: `In all, ${owed.reminders} reminders of ${owed.kinds} kinds are owed.`,
      advice: '`ripen dismiss owed` shows more of them, and can give them all up.',
      dismiss: { what: 'owed' },
    });
  }
  return findings;
}
