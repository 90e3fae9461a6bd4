/** Puts whatever holds back clean-up into words, for the log, `lag` and `doctor`. */
import { quote } from '../../core/input/bad-input.js';
import { type Blocker, deferredBefore, saveBlockers } from '../../store/retention/blockers.js';
import type { ProcessorContext } from '../context.js';
import type { Holder, Survey } from './survey.js';

const WARN_EVERY_MS = 3_600_000;

/** Besides a reader that is behind: what is owed, a stage that checkpoints cannot pass, or Kafka's refusal to delete. */
export type Cause = Holder | { owed: true } | { stage: string } | { refusal: string };

export class Blockers {
  #warnedAt = new Map<string, number>();

  constructor(private readonly context: ProcessorContext) {}

  async report({ nowMs, historyMs }: Survey, causes: readonly Cause[]): Promise<void> {
    const { clock, db, log } = this.context;
    const all = [...causes.map(describe), ...(await deferredBefore(db, nowMs - historyMs)).map(describeDeferred)];
    const blockers = new Map(all.map((blocker) => [blocker.message, blocker]));
    const warnedAt = new Map<string, number>();
    for (const { message, advice } of blockers.values()) {
      const lastAt = this.#warnedAt.get(message) ?? -Infinity;
      const isDue = clock.now() - lastAt >= WARN_EVERY_MS;
      if (isDue) log.warn({}, `${message} ${advice}`);
      warnedAt.set(message, isDue ? clock.now() : lastAt);
    }
    this.#warnedAt = warnedAt;
    await saveBlockers(db, [...blockers.values()]);
  }
}

function describe(cause: Cause): Blocker {
  if ('refusal' in cause) {
    const message = `Kafka blocks clean-up: it does not let the janitor delete old records. ${cause.refusal}`;
    return { message, advice: "Give Ripen's user the right to delete from its topics." };
  }
  if ('owed' in cause) {
    const message = 'owed reminders block clean-up: they are older than the history, and no group has handled them.';
    return { message, advice: 'Deploy their handler, or give them up with `ripen dismiss owed`.' };
  }
  if ('stage' in cause) {
    const message = `${cause.stage} blocks clean-up: it is not known to have passed on what it was given long ago.`;
    return { message, advice: 'See whether it is late with `ripen lag`, and whether every replica in Kafka answers.' };
  }
  const blocks = 'blocks clean-up: it has yet to read records that are older than the history.';
  if ('role' in cause) {
    const otherWay = cause.role === 'catalog' ? ', or give it up with `ripen retire-catalog`' : '';
    return { message: `the ${cause.role} ${blocks}`, advice: `Run \`ripen serve\` with that role${otherWay}.` };
  }
  if ('replayNo' in cause) {
    const advice = `Start its group, or run \`ripen replay cancel ${cause.replayNo}\`.`;
    return { message: `replay ${cause.replayNo} ${blocks}`, advice };
  }
  const { groupNo, name, paused } = cause.group;
  const advice = `${paused ? 'Resume' : 'Start'} it, or if it is abandoned run \`ripen groups remove ${name} --execute\`.`;
  return { message: `group "${name}" ${blocks}`, advice, groupNo };
}

function describeDeferred({
  groupNo,
  group,
  kind,
  paused,
}: Awaited<ReturnType<typeof deferredBefore>>[number]): Blocker {
  return {
    message: `kind ${quote(kind)} of group "${group}" blocks clean-up: its backlog is older than the history.`,
    advice: paused
      ? `End its pause with \`ripen resume --group ${group}\`, or remove it with \`ripen groups remove ${group}\`. Both take \`--kind\`.`
      : 'See why it is behind with `ripen lag`.',
    groupNo,
  };
}
