/** What `lag` says while Ripen comes back from its database having gone back in time. */
import type { Sql } from '../../store/pg/sql.js';
import { readRereading } from '../../store/recovery/progress.js';
import { groupsAwaitingDecision } from '../../store/recovery/servers.js';
import type { Finding, LagFigures } from './report.js';

export async function readRecovery(sql: Sql): Promise<Pick<LagFigures, 'recovery'>> {
  const [rereading, undecided] = await Promise.all([readRereading(sql), groupsAwaitingDecision(sql)]);
  return rereading.length + undecided.length > 0 ? { recovery: { rereading, undecided } } : {};
}

export function recoveryFindings({ recovery }: LagFigures): Finding[] {
  const { rereading = [], undecided = [] } = recovery ?? {};
  return [
    ...undecided.map(
      (group): Finding => ({
        severity: 'critical',
        stage: 'recovery',
        message: `the database went back a long way, so group "${group}" makes no outside effect until you decide about those of that time.`,
        advice: 'Run `ripen recover`.',
      }),
    ),
    ...rereading.map(
      ({ reader, done, total }): Finding => ({
        severity: 'critical',
        stage: 'recovery',
        message: `the database went back in time, and ${reader} has read ${done} of ${total} records again.`,
        advice: 'It needs only to be running. Nothing fires until the cancels of that time are back.',
      }),
    ),
  ];
}
