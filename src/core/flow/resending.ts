/**
 * Decides whether a reminder that may have been lost in Kafka is sent again. Sending one too many is harmless to a group
 * that has it, because of the ledger. But a group that was told to start later must not be handed the past.
 */

/** A group that has the reminder's kind. */
export interface Recipient {
  groupNo: number;
  observes: boolean;
  isTargets: boolean;
  /** It was meant to get what fired from this time on. */
  sinceMs: number;
}

/** When some owed reminders fired. */
export interface GivenUp {
  fromMs: number;
  lastMs: number;
}

export interface Past {
  /** Its due time, or when it was scheduled if that is later. */
  firedMs: number;
  hasTarget: boolean;
  /** The groups that have it in their ledgers. */
  recorders: readonly number[];
  recipients: readonly Recipient[];
  /** Of its kind: what is owed, and is not to be delivered unasked. */
  givenUp: readonly GivenUp[];
}

/** Undefined if it is not to be sent again. Otherwise, the groups that must not get it. */
export function resendWithout({ firedMs, hasTarget, recorders, recipients, givenUp }: Past): Recipient[] | undefined {
  if (hasTarget) return recorders.length === 0 ? [] : undefined;
  const lacking = recipients.filter(({ groupNo, isTargets }) => !isTargets && !recorders.includes(groupNo));
  const meant = lacking.filter(({ sinceMs }) => sinceMs <= firedMs);
  const isHandled = recorders.some((no) => !recipients.some(({ groupNo, observes }) => groupNo === no && observes));
  if (isHandled || meant.some(({ observes }) => !observes)) {
    return meant.length > 0 ? lacking.filter((recipient) => !meant.includes(recipient)) : undefined;
  }
  // It is owed, or had yet to be released.
  return givenUp.some(({ fromMs, lastMs }) => firedMs >= fromMs && firedMs <= lastMs) ? undefined : [];
}
