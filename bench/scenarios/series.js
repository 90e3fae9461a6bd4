// A million series, of which a tenth fall due at one instant, and then as many plain reminders for comparison.
import { check, drain, fill, requireBefore, timed, warmUp } from '../harness/burst.js';
import { jobs, SHAPES } from '../harness/jobs.js';
import { perSecond, rounded } from '../harness/numbers.js';
import { requireNone } from '../harness/trial.js';
import { startRipen } from '../systems/ripen.js';

const daily = ({ id, kind, payload, dueAt }) => ({ id, kind, payload, repeat: { every: '24h', startAt: dueAt } });

export async function series(trial) {
  const dueCount = trial.scaled(100_000);
  const count = 10 * dueCount;
  const ripen = await startRipen(trial);
  const rate = await warmUp(trial, ripen, trial.scaled(10_000));

  async function declare(howMany, due, first) {
    await ripen.scheduleAll(jobs(SHAPES.plain, howMany, due, first), daily);
    await ripen.routed();
    await trial.countDown('storing series', () => trial.count('{ns}.series_commands'), 500);
  }

  const storeMs = await timed(() => declare(count - dueCount, Date.now() + 12 * 3_600_000, dueCount));
  await trial.sql('vacuum analyze {ns}.series');
  await trial.sql('checkpoint');
  // A ninth of that time to store the rest, and as long twice over to write and relay their occurrences.
  const due = Math.ceil(Date.now() + (storeMs / 3 + ripen.settleMs(dueCount)) * trial.context.leadFactor);
  await declare(dueCount, due, 0);
  requireBefore(due, 'declaring');
  const figures = await drain(trial, ripen, dueCount, due);
  await check(trial, ripen, dueCount);
  requireNone({ 'series not stored': count - (await trial.count('{ns}.series where next_due_ms is not null')) });

  await trial.stats(undefined, { reset: true });
  const plain = await fill(trial, ripen, dueCount, rate, { first: count });
  const plainPerS = (await drain(trial, ripen, dueCount, plain.due)).drainPerS;
  await check(trial, ripen, 2 * dueCount);
  const shareOfPlain = rounded(figures.drainPerS / plainPerS);
  return { count, storePerS: perSecond(count - dueCount, storeMs), ...figures, plainPerS, shareOfPlain };
}
