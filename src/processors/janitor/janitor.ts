/**
 * The janitor deletes what nothing can need again. Any number may run, and one may freeze at any point: each
 * deletion rests on facts that stay true once they have been seen.
 */
import { keepRunning, together } from '../../runtime/loops.js';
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
  const byHistory = Math.max(settings.historyMs / ROUNDS_PER_HISTORY, ROUND_MS.shortest);
  const everyMs = settings.cleanEveryMs ?? Math.min(byHistory, ROUND_MS.longest);
  const trimmer = new Trimmer(context);
  const blockers = new Blockers(context);
  return together(context.signal, [
    (signal) =>
      keepRunning({ ...context, signal }, 'clean up the topics', async () => {
        await pruneSignals(db);
        const survey = await takeSurvey(context);
        const stuck = await advanceCheckpoints(context, survey);
        await blockers.report(survey, [...stuck, ...(await trimmer.trim(survey))]);
        await clock.sleep(everyMs, signal);
      }),
    (signal) =>
      keepRunning({ ...context, signal }, 'prune the tables', async () => {
        const startedAt = clock.now();
        const step = (await hasPruning(db)) ? await db.transaction(pruneStep) : undefined;
        if (!step) await clock.sleep(everyMs, signal);
        else if (!step.mustHurry) await clock.sleep((clock.now() - startedAt) * REST_PER_WORK, signal);
      }),
  ]);
}
