/** Which groups a reminder is meant for, and what stands for its effect where no handler writes one. */
const TARGETS_GROUP = 'ripen-targets';
export const PULL_GROUP = 'workers';
export const OBSERVER = 'audit';
/** A kind whose handler the last group gains in the middle of the run. Until then only the observer reads it. */
export const LATE_KIND = 'late';
export const OBSERVED_KINDS = ['outside', LATE_KIND];

/** `groups` are those that handle every other kind. `observers` is empty for a run without one. */
export function audienceOf(commands, { groups, observers }) {
  const has = (kinds) => commands.some(({ kind }) => kinds.includes(kind));
  if (commands.some(({ target }) => target)) return [TARGETS_GROUP];
  if (has(['pulled'])) return [PULL_GROUP];
  return [...(has([LATE_KIND]) ? groups.slice(-1) : groups), ...(has(OBSERVED_KINDS) ? observers : [])];
}

/** A record on the target topic is a call by Ripen's own group. */
export const asCall = (record) => ({ ...record, group: TARGETS_GROUP });

/** For a target and for pull, each delivered row of the ledger stands for an effect. */
export function withOutsideEffects(commands, group, rows) {
  if (group !== TARGETS_GROUP && group !== PULL_GROUP) return rows;
  const versionAt = (dueMs) => commands.find((command) => command.dueMs === dueMs)?.version;
  const delivered = rows.ledger.filter(({ outcome }) => outcome === 'delivered');
  return { ...rows, effects: delivered.map((row) => ({ ...row, version: versionAt(row.dueMs) })) };
}
