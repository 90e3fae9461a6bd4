// Scenarios that Ripen and its peers run alike.
import { burst, check, warmUp } from '../harness/burst.js';
import { jobs, SHAPES, WARM } from '../harness/jobs.js';
import { sum } from '../harness/numbers.js';
import { arrival, offer } from '../harness/steady.js';
import { requireNone } from '../harness/trial.js';
import { start } from '../systems/index.js';

export const bursting = (count, options, systemOptions) => async (trial) =>
  burst(trial, await start(trial, systemOptions), trial.scaled(count), options);

/** Statements of each job's own, in two processes. The options are those of harness/worker.js, and Postgres's distance. */
export const ownStatements =
  (count, { roundTripMs, hotRows, threeStatements } = {}) =>
  async (trial) => {
    if (roundTripMs) await trial.addRoundTrip(roundTripMs);
    const figures = await bursting(count, {}, { handler: 'insert', processes: 2, hotRows, threeStatements })(trial);
    if (threeStatements)
      requireNone({ 'not logged once': figures.count - (await trial.count(`log where id not like '${WARM}%'`)) });
    return figures;
  };

export const lateness = (systemOptions) => async (trial) => {
  const system = await start(trial, systemOptions);
  await warmUp(trial, system, trial.scaled(2000));
  const forMs = trial.scaled(14_000, 1000);
  const offered = await offer(system, { perS: 1000, goOn: (elapsedMs) => elapsedMs < forMs });
  const figures = await arrival(trial, offered);
  await check(trial, system, 0);
  return { count: offered.sent.length, ...figures };
};

export async function disk(trial) {
  const count = trial.scaled(200_000);
  const system = await start(trial);
  await warmUp(trial, system, 10);
  const before = await system.bytes();
  await system.scheduleAll(jobs(SHAPES.plain, count, Date.now() + 3_600_000));
  await system.stored(count);
  const after = await system.bytes();
  const parts = Object.keys(after).map((part) => [`${part}Bytes`, Math.round((after[part] - before[part]) / count)]);
  return { count, bytes: sum(parts.map(([, bytes]) => bytes)), ...Object.fromEntries(parts) };
}
