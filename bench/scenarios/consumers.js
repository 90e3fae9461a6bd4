// Consumers under a limit, an outage or a neighbour's load.
import { setTimeout as sleep } from 'node:timers/promises';
import { check, drain, drained, fill, sleepUntil, warmUp } from '../harness/burst.js';
import { jobs, LIVE, SHAPES } from '../harness/jobs.js';
import { ascending, perSecond, rounded, sum } from '../harness/numbers.js';
import { beside } from '../harness/steady.js';
import { MAIN_GROUP, requireNone } from '../harness/trial.js';
import { peakMb, residentMb } from '../harness/usage.js';
import { startRipen } from '../systems/ripen.js';

const DEFAULT_MAX_PENDING = 10_000;

export async function rateLimit(trial) {
  const count = trial.scaled(1500, 300);
  const ripen = await startRipen(trial, { handler: 'nothing', rate: '100/s', processes: 3 });
  await warmUp(trial, ripen, 50);
  await ripen.scheduleAll(jobs(SHAPES.live, count, Date.now() + 1000));
  await trial.countDown('the drain', async () => count - (await trial.stats()).live, 200);
  const stats = await trial.stats(undefined, { withLateness: true });
  await ripen.finishedAt(stats);
  await check(trial, ripen, 0);
  const delivered = await trial.count(`{ns}.ledger where outcome = 'delivered' and id like '${LIVE}%'`);
  requireNone({ lost: count - delivered, repeated: stats.live - count });
  // All were due at one instant, so their lateness is a time line.
  const starts = ascending(stats.lateness);
  return {
    count,
    attemptsPerS: rounded(((count - 1) * 1000) / (starts.at(-1) - starts[0]), 1),
    busyProcesses: stats.all.filter(({ live }) => live > 0).length,
  };
}

/** Every attempt fails. Counting `pending` once a second is the measurement here, and no rate is timed. */
export async function destinationDown(trial) {
  const count = trial.scaled(1_000_000);
  const cap = trial.scaled(DEFAULT_MAX_PENDING);
  const ripen = await startRipen(trial, { handler: 'failing', maxPending: cap });
  const [{ child: consumer }] = trial.workers;
  await trial.sql('checkpoint');
  await ripen.scheduleAll(jobs(SHAPES.plain, count, Date.now()));
  let mostPending = 0;
  const sample = async () => {
    mostPending = Math.max(mostPending, await trial.count('{ns}.pending'));
  };
  const unreleased = async () => {
    await sample();
    return count - sum((await ripen.ends([ripen.names.ready('ordinary')])).map(({ offset }) => offset));
  };
  await trial.countDown('release', unreleased, 1000);
  const consumerFirstMb = residentMb(consumer.pid);
  for (let seconds = trial.scaled(15, 3); seconds > 0; seconds--) await sleep(1000).then(sample);
  if (consumer.ended) throw consumer.failure();
  requireNone({
    'runs with no attempt': mostPending > 0 ? 0 : 1,
    'given up': await trial.count(`{ns}.ledger where outcome <> 'pending'`),
    'early in the ledger': await trial.count('{ns}.ledger where recorded_at < {ns}.to_time(due_ms)'),
  });
  const memory = { consumerFirstMb, consumerLastMb: residentMb(consumer.pid), peakMb: peakMb(ripen.serve.pid) };
  return { count, mostPending, cap, ...memory };
}

export async function noisyNeighbour(trial) {
  const count = trial.scaled(1_000_000);
  const ripen = await startRipen(trial);
  const change = (reminder) => Object.assign(reminder, { lane: 'bulk' });
  const rate = await warmUp(trial, ripen, trial.scaled(10_000), { change });
  const { due } = await fill(trial, ripen, count, rate, { change });
  // So that the stream is falling due by the time that the burst does.
  await sleepUntil(due - 3000);
  const figures = await beside(trial, ripen, () => drain(trial, ripen, count, due));
  await check(trial, ripen, count);
  return { count, ...figures };
}

/** One group runs its handlers again over its history, while another takes a live stream. */
export async function replay(trial) {
  const count = trial.scaled(1_000_000);
  const ripen = await startRipen(trial, { groups: [MAIN_GROUP, 'again'] });
  await warmUp(trial, ripen, 100);
  const from = new Date();
  await ripen.scheduleAll(jobs(SHAPES.plain, count, from.getTime() + 1));
  await drained(trial, ripen, 2 * count);
  await trial.sql('truncate effects_again');
  await trial.stats('again', { reset: true });
  await trial.sql('checkpoint');

  const startedAt = Date.now();
  await ripen.cli(['replay', '--group', 'again', '--from', from.toISOString(), '--rerun', '--execute']).succeeded();
  const figures = await beside(trial, ripen, async () => ({
    replayPerS: perSecond(count, (await drained(trial, ripen, count, 'again')) - startedAt),
  }));
  await check(trial, ripen, count);
  return { count, ...figures };
}
