// Many jobs due at one instant: the warm-up, the choice of that instant, and the timing of the drain.
import { setTimeout as sleep } from 'node:timers/promises';
import { jobs, SHAPES, WARM } from './jobs.js';
import { perSecond, rounded } from './numbers.js';
import { requireNone } from './trial.js';
import { cpuMeter } from './usage.js';

// Scheduling slows as indexes grow.
const LEAD_MARGIN = 1.35;
/** Jobs per millisecond in the latest full run, by system and kind of work. A cold warm-up underestimates them. */
const knownRates = new Map();

/** The work before the due instant ran into it, so a drain rate would mean nothing. */
export class Overrun extends Error {
  constructor(what, overMs) {
    super(`${what} ran ${Math.ceil(overMs)} ms past its time, so there is no drain rate.`);
  }
}

export function requireBefore(deadline, what) {
  if (Date.now() >= deadline) throw new Overrun(what, Date.now() - deadline);
}

export const sleepUntil = (time) => sleep(Math.max(0, time - Date.now()));

export async function timed(work) {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

async function schedule(system, all, { single, change }) {
  if (!single) return system.scheduleAll(all, change);
  for (const job of all) await system.addOne(job);
}

/** Waits for `count` jobs in all, and returns when the last was finished. */
export async function drained(trial, system, count, group) {
  let stats;
  await trial.countDown('the drain', async () => {
    stats = await trial.stats(group);
    return count - stats.handled;
  });
  return system.finishedAt(stats, count);
}

/** Fails unless the workers and the database agree that exactly `count` arrived, none early and none twice. */
export async function check(trial, system, count) {
  await system.check(count);
  const { early, repeated, errors } = await trial.stats();
  requireNone({ early, repeated, 'worker errors': errors });
}

/**
 * Passes two waves through the system, which shows that every process is ready, and then forgets them.
 * Returns the better wave's scheduling rate, in jobs per millisecond. Ends with a checkpoint.
 */
export async function warmUp(trial, system, wave, { shape = SHAPES.plain, ...how } = {}) {
  const warm = (index, due) => {
    const job = shape(index, due);
    return { ...job, id: WARM + job.id };
  };
  // Just after the waves, so that the workers do not slow them.
  const due = Date.now() + Math.min(1000, wave / 5);
  let bestMs = Infinity;
  for (const first of [0, wave]) {
    bestMs = Math.min(bestMs, await timed(() => schedule(system, jobs(warm, wave, due, first), how)));
  }
  await drained(trial, system, 2 * wave * system.groups.length);
  for (const group of system.groups) await trial.sql(`truncate effects_${group}`);
  await trial.stats(undefined, { reset: true });
  await trial.sql('checkpoint');
  return wave / bestMs;
}

/** Schedules `count` jobs for the nearest instant that leaves time to finish, plus `extraMs`. */
export async function fill(trial, system, count, probedRate, options = {}) {
  const { shape = SHAPES.plain, first = 0, extraMs = 0, single = false } = options;
  const key = `${trial.system} ${shape.name} ${single}`;
  const expectedMs = count / (knownRates.get(key) ?? probedRate);
  const due = Math.ceil(
    Date.now() + (expectedMs * LEAD_MARGIN + system.settleMs(count) + extraMs) * trial.context.leadFactor,
  );
  const work = () => timed(() => schedule(system, jobs(shape, count, due, first), options));
  const scheduleMs = await system.profiled(work);
  knownRates.set(key, count / scheduleMs);
  requireBefore(due, 'scheduling');
  await system.settle?.();
  requireBefore(due, 'scheduling and vacuuming');
  return { due, schedulePerS: perSecond(count, scheduleMs) };
}

/** Meters every process of the run. The function that it returns gives CPU microseconds for each of `count`. */
export function meterCpu(trial, system, { withProducer = false } = {}) {
  const consumer = trial.workers.map(({ child }) => child.pid);
  const used = cpuMeter({ ...system.pids(), consumer, postgres: [trial.context.postgresPid] });
  const before = process.cpuUsage();
  return (count) => {
    const { user, system } = process.cpuUsage(before);
    const all = Object.entries({ ...used(), ...(withProducer && { producer: (user + system) / 1000 }) });
    return Object.fromEntries(all.map(([name, ms]) => [`${name}CpuUs`, rounded((ms * 1000) / count, 1)]));
  };
}

/** Times the drain of `count` deliveries from `due`. */
export async function drain(trial, system, count, due) {
  await sleepUntil(due - 50);
  const cpu = meterCpu(trial, system);
  const drainMs = (await drained(trial, system, count)) - due;
  return { drainPerS: perSecond(count, drainMs), ...cpu(count) };
}

/** The whole of it, on a system that has just started. */
export async function burst(trial, system, count, options = {}) {
  const rate = await warmUp(trial, system, Math.min(10_000, Math.ceil(count / 20)), options);
  const { due, schedulePerS } = await fill(trial, system, count, rate, options);
  const figures = await drain(trial, system, count * system.groups.length, due);
  await check(trial, system, count);
  return { count, schedulePerS, ...figures };
}
