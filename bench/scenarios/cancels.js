// Work in which many reminders never fire.
import { check, drain, fill, requireBefore, sleepUntil, timed, warmUp } from '../harness/burst.js';
import { SHAPES } from '../harness/jobs.js';
import { perSecond } from '../harness/numbers.js';
import { latenessFigures, offer } from '../harness/steady.js';
import { TIMELY_MS } from '../harness/traffic.js';
import { requireNone } from '../harness/trial.js';
import { peakMb } from '../harness/usage.js';
import { startRipen } from '../systems/ripen.js';

const CANCELS_IN_FLIGHT = 5000;

async function cancelAll({ client }, ids) {
  for (let from = 0; from < ids.length; from += CANCELS_IN_FLIGHT) {
    await Promise.all(ids.slice(from, from + CANCELS_IN_FLIGHT).map((id) => client.cancel(id)));
  }
}

export async function cancelled(trial) {
  const count = trial.scaled(100_000) * 10;
  const ripen = await startRipen(trial);
  const rate = await warmUp(trial, ripen, Math.min(10_000, count / 10));
  const unused = Array.from({ length: Math.min(20_000, count / 10) }, (_, index) => `unused:${index}`);
  const probeMs = await timed(() => cancelAll(ripen, unused));
  // Every id but those that end in 0.
  const ids = Array.from({ length: count }, (_, index) => SHAPES.plain(index).id).filter((id) => !id.endsWith('0'));
  const extraMs = (probeMs / unused.length) * ids.length * 1.3 + TIMELY_MS;
  const { due } = await fill(trial, ripen, count, rate, { extraMs });
  const cancelMs = await timed(() => cancelAll(ripen, ids));
  requireBefore(due - TIMELY_MS, 'cancelling');
  const figures = await drain(trial, ripen, count / 10, due);
  await ripen.emptied();
  await check(trial, ripen, count / 10);
  requireNone({ 'cancelled yet delivered': await trial.count(`effects_main where id not like '%0'`) });
  return { count, arrived: await trial.effects(), cancelPerS: perSecond(ids.length, cancelMs), ...figures };
}

/** 10,000 a second. Delays run from a second to a day, evenly on a logarithmic scale, so that every tier is in use. */
export const steady = (cancelHalf) => async (trial) => {
  const ripen = await startRipen(trial);
  await warmUp(trial, ripen, trial.scaled(10_000));
  const forMs = trial.scaled(15_000, 3000);
  const asked = new Set();
  const timely = [];
  const cancels = [];
  const cancel = async (chosen) => {
    for (const { id } of chosen) asked.add(id);
    await Promise.all(chosen.map(({ id }) => ripen.client.cancel(id)));
    for (const { id, due } of chosen) if (Date.now() <= due - TIMELY_MS) timely.push(id);
  };
  const { sent, offeredPerS } = await offer(ripen, {
    perS: trial.scaled(10_000, 200),
    goOn: (elapsedMs) => elapsedMs < forMs,
    delayMs: () => Math.round(1000 * 86_400 ** Math.random()),
    // Settled below, where a failure ends the run.
    onSent: (batch) => cancelHalf && cancels.push(cancel(batch.filter(() => Math.random() < 0.5)).catch((e) => e)),
  });
  const endedAt = Date.now();
  const failure = (await Promise.all(cancels)).find(Boolean);
  if (failure) throw failure;
  await sleepUntil(endedAt + 500);
  const owed = sent.filter(({ id, due }) => due <= endedAt && !asked.has(id)).map(({ id }) => id);
  const delivered = (ids) => trial.count('effects_main where id = any($1)', [ids]);
  await trial.countDown('the stream', async () => owed.length - (await delivered(owed)), 500);
  requireNone({ 'cancelled yet delivered': await delivered(timely) });
  await check(trial, ripen, 0);
  const figures = { count: sent.length, offeredPerS, arrived: owed.length, peakMb: peakMb(ripen.serve.pid) };
  return { ...figures, ...(await latenessFigures(trial)) };
};
