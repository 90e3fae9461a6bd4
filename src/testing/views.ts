/** The rows that the test kit's `waiting`, `deliveries` and `deadLetters` return. */
import { idempotencyKey } from '../core/flow/identity.js';
import { orderKeyOf } from '../core/flow/order.js';
import { decodePayload } from '../core/input/payload.js';
import type { Failure, Lane, Outcome, Reminder } from '../core/model.js';
import type { DeadReason } from '../store/delivery/dead-letters.js';
import type { TestGroup } from './group.js';
import type { Conflict, Timeline } from './timeline.js';

type OfAKind<Kinds> = { [Kind in keyof Kinds & string]: { kind: Kind; payload: Kinds[Kind] } }[keyof Kinds & string];

/** A reminder, or one occurrence of a series. Checking `kind` narrows `payload`. */
export type TestReminder<Kinds = Record<string, unknown>> = OfAKind<Kinds> & {
  id: string;
  dueAt: Date;
  tags: readonly string[];
  lane: Lane;
  orderKey?: string;
  /** The topic that it is bound for, if any. */
  target: string | null;
};

/** A row of a group's ledger. */
export type TestDelivery<Kinds = Record<string, unknown>> = TestReminder<Kinds> & {
  group: string;
  outcome: Outcome;
  attempts: number;
  failures: readonly Failure[];
  idempotencyKey: string;
  recordedAt: Date;
  /** While it is `pending`, and not behind another of its order key: when the next attempt is made. */
  nextAttemptAt: Date | null;
};

export type TestDeadLetter<Kinds = Record<string, unknown>> = TestReminder<Kinds> & {
  /** Null for an `id-conflict`, which is no group's own. */
  group: string | null;
  reason: DeadReason;
  error: string;
  attempts: number;
  deadAt: Date;
};

export function showReminder({ id, kind, payload, headers, dueAt, tags, lane, target }: Reminder): TestReminder {
  const orderKey = orderKeyOf({ headers });
  return {
    id,
    kind,
    payload: decodePayload(payload, headers),
    dueAt: new Date(dueAt),
    tags,
    lane,
    target,
    ...(orderKey && { orderKey }),
  };
}

export function showDeliveries(groups: readonly TestGroup[]): TestDelivery[] {
  const rows = groups.flatMap((group) =>
    group.ledger.map((row) => ({
      ...showReminder(row.delivery),
      group: group.name,
      outcome: row.outcome,
      attempts: row.attempts,
      failures: row.failures,
      idempotencyKey: idempotencyKey(row.delivery),
      recordedAt: new Date(row.recordedAt),
      nextAttemptAt: row.outcome === 'pending' && !group.waitsBehind(row) ? new Date(row.runAt) : null,
    })),
  );
  return rows.sort((a, b) => a.dueAt.getTime() - b.dueAt.getTime());
}

export function showDeadLetters(timeline: Timeline, groups: readonly TestGroup[]): TestDeadLetter[] {
  const letters = timeline.conflicts.map(showConflict);
  for (const { name, ledger } of groups) {
    for (const { delivery, dead, attempts, recordedAt } of ledger) {
      if (dead)
        letters.push({ ...showReminder(delivery), ...dead, group: name, attempts, deadAt: new Date(recordedAt) });
    }
  }
  return letters.sort((a, b) => a.deadAt.getTime() - b.deadAt.getTime());
}

function showConflict({ reminder, error, atMs }: Conflict): TestDeadLetter {
  return { ...showReminder(reminder), group: null, reason: 'id-conflict', error, attempts: 0, deadAt: new Date(atMs) };
}
