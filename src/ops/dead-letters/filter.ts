/** Which dead letters or retries an operator means. Every field that is given must match. */

import { RipenError } from '../../core/errors.js';
import { badValue, checkChoice, printable, quote } from '../../core/input/bad-input.js';
import type { Instant } from '../../core/input/fields.js';
import { parseInstant } from '../../core/input/instant.js';
import { checkText } from '../../core/input/limits.js';
import { type DeadMatch, groupNumbers, type RetryMatch } from '../../store/admin/dead-letters.js';
import type { DeadReason } from '../../store/delivery/dead-letters.js';
import type { Sql } from '../../store/pg/sql.js';

export interface RetryFilter {
  group?: string | undefined;
  kind?: string | undefined;
  id?: string | undefined;
  /** Tells one occurrence of a series from the others. */
  dueAt?: Instant | undefined;
}

export interface DeadFilter extends Omit<RetryFilter, 'dueAt'> {
  reason?: DeadReason | undefined;
  /** Text that the error contains, in any letter case. */
  error?: string | undefined;
  /** When it became a dead letter. Both ends are included. */
  since?: Instant | undefined;
  until?: Instant | undefined;
  /** An empty list matches nothing. */
  deadNos?: readonly number[] | undefined;
}

export const DEAD_REASONS: readonly DeadReason[] = [
  'retries-exhausted',
  'permanent',
  'invalid-payload',
  'crashed',
  'target-not-allowed',
  'id-conflict',
  'refused',
  'unreadable',
];

const MAX_TEXT_BYTES = 4096;

const optionalText = (value: unknown, field: string) =>
  value === undefined ? null : checkText(value, field, MAX_TEXT_BYTES);

export async function retryMatch(sql: Sql, filter: RetryFilter): Promise<RetryMatch> {
  const dueMs = filter.dueAt === undefined ? null : parseInstant(filter.dueAt, 'dueAt');
  const match = { kind: optionalText(filter.kind, 'kind'), id: optionalText(filter.id, 'id'), dueMs };
  if (filter.group === undefined) return { ...match, groupNo: null };
  const groups = await groupNumbers(sql);
  const group = groups.find(({ name }) => name === filter.group);
  if (group) return { ...match, groupNo: group.groupNo };
  const names = printable(groups.map(({ name }) => name).join(', '), 500);
  const wayOut = names ? `The groups are: ${names}.` : 'No group has consumed yet.';
  throw new RipenError('not-found', `group ${quote(filter.group)} does not exist. ${wayOut}`, { field: 'group' });
}

export async function deadMatch(sql: Sql, filter: DeadFilter): Promise<DeadMatch> {
  const { reason, since, until, deadNos } = filter;
  return {
    reason: reason === undefined ? null : checkChoice(reason, 'reason', DEAD_REASONS),
    error: optionalText(filter.error, 'error'),
    sinceMs: since === undefined ? null : parseInstant(since, 'since'),
    untilMs: until === undefined ? null : parseInstant(until, 'until'),
    deadNos: deadNos?.map((deadNo) => checkDeadNo(deadNo, 'deadNos')) ?? null,
    ...(await retryMatch(sql, filter)),
  };
}

export function checkDeadNo(value: unknown, field: string): number {
  if (typeof value === 'number' && Number.isSafeInteger(value) && value > 0) return value;
  throw badValue(field, value, "is not a dead letter's number. `ripen dead list` shows them.");
}
