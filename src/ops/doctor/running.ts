/** `doctor`'s checks of the running installation: which roles have a process, and what problems they have reported. */
import { editDistance, quote } from '../../core/input/bad-input.js';
import { TARGETS_GROUP } from '../../core/names.js';
import { ROLES } from '../../core/roles.js';
import type { Runtime } from '../../runtime/context.js';
import { unnotedTopics } from '../../runtime/recreation.js';
import { liveProcesses } from '../../store/admin/doctor.js';
import { activeAlarms } from '../../store/admin/lag-flow.js';
import { readOwed } from '../../store/owed/owed.js';
import { readBlockers } from '../../store/retention/blockers.js';
import { listGroups } from '../groups.js';
import { ALIVE_WITHIN_MS } from '../lag/groups.js';
import { ALARM_ADVICE, owedFinding } from '../lag/verdict.js';
import { handlesAnything } from '../unhandled.js';
import { fromMessage, orOk, problem, type Result, warning } from './finding.js';

export async function checkRoles(rt: Runtime): Promise<Result[]> {
  const [processes, groups] = await Promise.all([liveProcesses(rt.db, ALIVE_WITHIN_MS), listGroups(rt)]);
  if (processes.length === 0) return [problem('no `serve` is running, so nothing is delivered.', 'Run `ripen serve`.')];
  const usesTargets = groups.some(({ name }) => name === TARGETS_GROUP);
  const idle = ROLES.filter((role) => !processes.some(({ roles }) => roles.includes(role)));
  const results = idle.flatMap((role) => {
    const fix = `Run \`ripen serve --roles ${role}\`${role === 'targets' ? ', with RIPEN_TARGET_TOPICS' : ''}.`;
    if (role === 'catalog') return warning('nobody runs the catalog role, so `show` and `list` fall behind.', fix);
    return role === 'targets' && !usesTargets ? [] : problem(`nobody runs the ${role} role.`, fix);
  });
  return orOk(results, 'every role that is needed has a live process.');
}

export async function checkKinds(rt: Runtime): Promise<Result[]> {
  const [groups, owed] = await Promise.all([listGroups(rt), readOwed(rt.db)]);
  if (groups.length === 0 && owed.kinds.length === 0) {
    return [warning('no group has registered, so no kind is handled.', 'Start one with `consume`.')];
  }
  const handled = groups
    .filter(handlesAnything)
    .flatMap(({ kinds }) => kinds.filter((each) => each.handled).map(({ kind }) => kind));
  const results = owed.kinds.map((each) => {
    const { message, advice } = owedFinding(each);
    const [nearest] = handled.toSorted((a, b) => editDistance(each.kind, a) - editDistance(each.kind, b));
    const hint =
      nearest === undefined || each.groups.length > 0 ? '' : ` The nearest handled kind is ${quote(nearest)}.`;
    // Before the first group has started, nothing is amiss yet.
    return (handled.length > 0 ? problem : warning)(`${message.replace(/^No/, 'no')}${hint}`, advice);
  });
  return orOk(results, 'every kind that has fallen due is handled.');
}

export async function checkAlarms(rt: Runtime, kafkaAnswers: boolean): Promise<Result[]> {
  const alarms = [...(kafkaAnswers ? await unnotedTopics(rt) : []), ...(await activeAlarms(rt.db))];
  const results = alarms.map(({ kind, message }) => {
    if (kind !== 'format' && kind !== 'retention')
      return problem(message.replace(/ Run `ripen doctor`.*$/, ''), ALARM_ADVICE[kind]);
    return fromMessage(message, 'Upgrade the process that raised it.');
  });
  return orOk(results, 'there are none.');
}

export async function checkCleanUp(rt: Runtime): Promise<Result[]> {
  const results = (await readBlockers(rt.db)).map(({ message, advice }) =>
    problem(`${message} Topics and tables keep growing.`, advice),
  );
  return orOk(results, 'nothing blocks it.');
}
