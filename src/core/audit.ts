/** What the audit trail keeps of an operator's action, and how that is told. */
import { isRipenError } from './errors.js';
import { isRecord } from './input/bad-input.js';

/** What says which things were acted on. Nothing else of a request is kept: a filter on errors could quote a payload. */
const SUBJECTS = [
  ...['id', 'tag', 'kind', 'group', 'name', 'what', 'reason', 'deadNos', 'replayNo', 'rerun', 'readOnly', 'assumeDone'],
  ...['from', 'to', 'since', 'until', 'scheduledFrom', 'scheduledTo', 'delay', 'dueAt', 'timeZone', 'service'],
];
const LONGEST_TEXT = 512;
const REFUSALS = [
  'invalid-input',
  'invalid-settings',
  'not-found',
  'not-set-up',
  'access-denied',
  'overloaded',
] as const;

export type Subject = Record<string, string | true>;

export interface Action {
  /** A named token, one of the operator's two, or `user@host` on the command line. */
  who: string;
  via: 'cli' | 'http';
  /** As the command line names it, such as `cancel` or `dead redrive`. */
  action: string;
  subject: Subject;
  /** False if it failed in a way that leaves open whether it was done. */
  confirmed: boolean;
}

export interface AuditEntry extends Action {
  auditNo: number;
  atMs: number;
  /** The Postgres role that wrote the entry. */
  role: string;
}

/** Picks from a request's fields. The text is made fit for Postgres, since a request that failed may hold anything. */
export function subjectOf(...requests: unknown[]): Subject {
  const fields: Record<string, unknown> = Object.assign({}, ...requests.filter(isRecord));
  const subject: Subject = {};
  for (const name of SUBJECTS) {
    const value = fields[name];
    const parts = [value].flat().filter((part) => typeof part === 'string' || typeof part === 'number');
    const text = parts
      .join(',')
      .slice(0, LONGEST_TEXT)
      .replace(/[\0\p{Cs}]/gu, '\ufffd');
    if (value === true || text) subject[name] = value === true || text;
  }
  return subject;
}

/** Whether an action that failed with this error certainly did nothing. */
export function wasRefused(error: unknown): boolean {
  return REFUSALS.some((code) => isRipenError(error, code));
}

export function describeSubject(subject: Subject): string {
  return SUBJECTS.filter((name) => name in subject)
    .map((name) => (subject[name] === true ? name : `${name} ${subject[name]}`))
    .join(', ');
}

/** As in `cancel tag user:9, by token ada over HTTP`. */
export function describeAudit({ action, subject, who, via, confirmed }: Action): string {
  const what = `${action} ${describeSubject(subject)}`.trim();
  return `${what}, by ${who} ${via === 'cli' ? 'on the command line' : 'over HTTP'}${confirmed ? '' : ', not confirmed'}`;
}
