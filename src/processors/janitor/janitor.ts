/**
 * The janitor deletes what nothing can need again. Any number may run, and one may freeze at any point: each
 * deletion rests on facts that stay true once they have been seen.
 */
import { stepOf } from '../../core/flow/steps.js';
import { keepRunning, together } from '../../runtime/loops.js';
import { noteOwedInGaps } from '../../runtime/owed.js';
import { pruneAudit } from '../../store/admin/audit.js';
import { readInstallation } from '../../store/installation/installation.js';
import { databaseNow } from '../../store/pg/sql.js';
import { hasPruning, pruneSignals, pruneStep } from '../../store/retention/prune.js';
import type { ProcessorContext } from '../context.js';
import { Blockers } from './blockers.js';
import { advanceCheckpoints } from './checkpoints.js';
import { takeSurvey } from './survey.js';
import { Trimmer } from './trim.js';

const ROUND_MS = { shortest: 250, longest: 60_000 };
const ROUNDS_PER_HISTORY = 10;
// A pass leaves Postgres mostly to others.
const REST_PER_WORK = 4;

export function runJanitor(context: ProcessorContext): Promise<void> {
  const { clock, db, settings } = context;
  /** The history is read each time, since `setup` may change it. */
  async function rest(signal: AbortSignal): Promise<void> {
    const byHistory = Math.max((await readInstallation(db)).historyMs / ROUNDS_PER_HISTORY, ROUND_MS.shortest);
    await clock.sleep(settings.cleanEveryMs ?? Math.min(byHistory, ROUND_MS.longest), signal);
  }
  const trimmer = new Trimmer(context);
  const blockers = new Blockers(context);
  return together(context.signal, [
    (signal) =>
      keepRunning({ ...context, signal }, 'clean up the topics', async () => {
        // A clock that is wrongly ahead would trim the history, and leave checkpoints in the future.
        if (stepOf(await databaseNow(db), clock.now()) > 0) return rest(signal);
        await pruneSignals(db);
        await noteOwedInGaps(context);
        const survey = await takeSurvey(context);
        await pruneAudit(db, survey.historyMs);
        const stuck = await advanceCheckpoints(context, survey);
        await blockers.report(survey, [...stuck, ...(await trimmer.trim(survey))]);
        await rest(signal);
      }),
    (signal) =>
      keepRunning({ ...context, signal }, 'prune the tables', async () => {
        const startedAt = clock.now();
        const step = (await hasPruning(db)) ? await db.transaction(pruneStep) : undefined;
        if (!step) await rest(signal);
        else if (!step.mustHurry) await clock.sleep((clock.now() - startedAt) * REST_PER_WORK, signal);
      }),
  ]);
}
