// A stream of jobs at a fixed rate, and how late their handlers start.
import { setTimeout as sleep } from 'node:timers/promises';
import { LIVE, SHAPES } from './jobs.js';
import { ascending, percentile, perSecond } from './numbers.js';
import { MAIN_GROUP, requireNone } from './trial.js';

const TICK_MS = 10;

const delayMs = () => 1000 + Math.floor(Math.random() * 4000);

/** Hands the bulk API what is owed about every 10 ms, for as long as `goOn(elapsedMs)` says. */
export async function offer(system, { perS, goOn }) {
  const startedAt = Date.now();
  const sent = [];
  while (goOn(Date.now() - startedAt)) {
    await sleep(TICK_MS);
    const owed = Math.floor(((Date.now() - startedAt) * perS) / 1000) - sent.length;
    const batch = Array.from({ length: owed }, (_, index) => SHAPES.live(sent.length + index, Date.now() + delayMs()));
    if (batch.length === 0) continue;
    await system.add(batch);
    for (const job of batch) sent.push(job);
  }
  return { sent, offeredPerS: perSecond(sent.length, Date.now() - startedAt) };
}

async function latenessFigures(trial) {
  const sorted = ascending((await trial.stats(MAIN_GROUP, { withLateness: true })).lateness);
  const [p50Ms, p99Ms, maxMs] = [0.5, 0.99, 1].map((share) => percentile(sorted, share));
  return { p50Ms, p99Ms, maxMs };
}

/** Waits for the whole of a stream, and checks it against the effect rows. */
export async function arrival(trial, { sent, offeredPerS }) {
  const live = async () => (await trial.stats(MAIN_GROUP)).live;
  await trial.countDown('the stream', async () => sent.length - (await live()), 100);
  const missing = async () => sent.length - (await trial.count(`effects_${MAIN_GROUP} where id like '${LIVE}%'`));
  await trial.countDown('committing the stream', missing, 100);
  requireNone({ 'handled twice': (await live()) - sent.length });
  return { offeredPerS, ...(await latenessFigures(trial)) };
}

/** Offers 1,000 a second for as long as `work` takes. Returns its figures with the stream's. */
export async function beside(trial, system, work) {
  let working = true;
  const stream = offer(system, { perS: 1000, goOn: (elapsedMs) => working || elapsedMs < 500 });
  const worked = work().finally(() => {
    working = false;
  });
  const [figures, offered] = await Promise.all([worked, stream]);
  return { ...figures, ...(await arrival(trial, offered)) };
}
