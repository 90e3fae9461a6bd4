// Work in which many reminders never fire.
import { check, drain, fill, requireBefore, timed, warmUp } from '../harness/burst.js';
import { SHAPES } from '../harness/jobs.js';
import { perSecond } from '../harness/numbers.js';
import { TIMELY_MS } from '../harness/traffic.js';
import { requireNone } from '../harness/trial.js';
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
