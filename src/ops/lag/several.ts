/** For a list of several namespaces' verdicts. Pure. */
import { messageOf } from '../../core/errors.js';
import type { Verdict } from './report.js';

export type Gist = Pick<Verdict, 'status' | 'stage' | 'summary'>;

/** Stands in for the report of a namespace that cannot be read. */
export interface Unread {
  namespace: string;
  verdict: Gist;
}

const WORST_FIRST: Gist['status'][] = ['critical', 'warning', 'ok'];

export const worstFirst = (a: Gist, b: Gist): number => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status);

export function cannotBeRead(error: unknown): Gist {
  return { status: 'critical', stage: null, summary: `It cannot be read: ${messageOf(error)}` };
}
