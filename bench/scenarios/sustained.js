// Steady traffic: the highest rate that a system can keep up, and how soon Ripen's catalog knows a new id.
import { setTimeout as sleep } from 'node:timers/promises';
import { check, drained, meterCpu, sleepUntil, timed, warmUp } from '../harness/burst.js';
import { jobs, SHAPES } from '../harness/jobs.js';
import { median, percentile, rounded, sum } from '../harness/numbers.js';
import { arrival, offer } from '../harness/steady.js';
import { Traffic } from '../harness/traffic.js';
import { Trial } from '../harness/trial.js';
import { start } from '../systems/index.js';
import { startRipen } from '../systems/ripen.js';

const HOLD_S = 300;
const LATE_MS = 1000;
const RAMP = { fromPerS: 2500, doublesInMs: 9000 };
const STEP_DOWN = 0.88;
const LEAST_PER_S = 500;
/** Short enough that the janitor deletes as fast as rows are written, from the hold's first minute. */
const RETENTION = { history: '20s', horizon: '10s' };
/** A backlog is an age, sampled each second. It has grown if its median over `WINDOW_S` is above its limit. */
const LIMITS_MS = { calls: 1000, delivery: 1000, catalog: 2000, janitor: 120_000, deleting: 2000 };
const WINDOW_S = 15;
const VACUUM_EVERY_S = 5;

const roundRate = (perS) => Math.round(perS / 100) * 100;

/** Ripen's own backlogs, from where one call of each second is still, or not yet, to be found. */
function ripenBacklogs(trial, traffic) {
  let calls = [];
  return async () => {
    const { latest } = traffic;
    if (latest && calls.at(-1)?.call !== latest) calls.push({ call: latest, answeredAt: Date.now() });
    const ids = calls.flatMap(({ call }) => call.jobs.map(({ id }) => id));
    const among = async (table) =>
      new Set((await trial.sql(`select id from {ns}.${table} where id = any($1)`, [ids])).map(({ id }) => id));
    const [catalog, ...others] = await Promise.all(['catalog', 'ledger', 'marks'].map(among));
    for (const each of calls) each.isLogged ||= each.call.jobs.every(({ id }) => catalog.has(id));
    const isKept = ({ call }) => call.jobs.some(({ id }) => [catalog, ...others].some((found) => found.has(id)));
    calls = calls.filter((each) => !each.isLogged || isKept(each) || each.call === latest);
    const ageOf = (each) => (each ? Date.now() - each.answeredAt : 0);
    return { catalog: ageOf(calls.find(({ isLogged }) => !isLogged)), janitor: ageOf(calls.find(isKept)) };
  };
}

/** The peer cleans up by deleting each job that is done. Its table is vacuumed far more often than by default. */
function peerBacklogs(peer) {
  let [samples, vacuuming] = [0, undefined];
  return async () => {
    if (++samples % VACUUM_EVERY_S > 0) return {};
    await vacuuming;
    vacuuming = peer.settle();
    return { deleting: Math.max(0, Date.now() - (await peer.oldestDue())) };
  };
}

/** Returns a function that gives the backlogs, and the lateness of what has arrived since it was last called. */
function sampler(trial, system, traffic) {
  const own = trial.system === 'ripen' ? ripenBacklogs(trial, traffic) : peerBacklogs(system);
  return async () => {
    for (const child of trial.watched) if (child.ended) throw child.failure();
    const { live, lateness } = await trial.stats(undefined, { withLateness: true });
    const behind = {
      calls: traffic.callsBehindMs(),
      delivery: Math.max(traffic.deliveryBehindMs(live), percentile(Int32Array.from(lateness).sort(), 0.99) ?? 0),
      ...(await own()),
    };
    return { live, behind, lateness, late: lateness.filter((ms) => ms >= LATE_MS).length };
  };
}

const agesOf = (samples, name) => samples.flatMap(({ behind }) => behind[name] ?? []);
const grownIn = (samples) => Object.keys(LIMITS_MS).find((name) => median(agesOf(samples, name)) > LIMITS_MS[name]);

/** Offers traffic, and takes a sample each second until `verdictOn` the samples so far gives something. */
async function run({ traffic, sample }, rateAt, verdictOn) {
  const [startedAt, stop, samples] = [Date.now(), new AbortController(), []];
  const offering = traffic.offer(rateAt, stop.signal);
  try {
    for (;;) {
      await sleepUntil(startedAt + 1000 * (samples.length + 1));
      samples.push(await sample());
      if (samples.length % WINDOW_S === 0)
        console.error(`    ${samples.length} s, behind in ms: ${JSON.stringify(samples.at(-1).behind)}`);
      const verdict = verdictOn(samples);
      if (verdict) return verdict;
    }
  } finally {
    stop.abort();
    await offering;
  }
}

/** Offers nothing until all has arrived and no backlog is left. Returns the lateness of what arrived meanwhile. */
async function rest({ trial, traffic, sample }) {
  const samples = [];
  const left = async () => {
    samples.push(await sample());
    const { live, behind } = samples.at(-1);
    return Math.max(traffic.owed - live, ...Object.entries(behind).map(([name, ms]) => ms - LIMITS_MS[name]));
  };
  await trial.countDown('the backlog', left, 250);
  return samples;
}

/** Raises the rate until the system breaks. Returns the offer that matches the most that it delivered in three seconds. */
async function ramp(rig) {
  const rateAt = (elapsedMs) => RAMP.fromPerS * 2 ** (elapsedMs / RAMP.doublesInMs);
  const samples = await run(rig, rateAt, (all) => all.length > 10 && grownIn(all.slice(-5)) && all);
  await rest(rig);
  const most = Math.max(...samples.slice(3).map(({ live }, index) => (live - samples[index].live) / 3));
  const perS = (most * rig.traffic.sent) / rig.traffic.owed;
  const brokeAt = roundRate(rateAt(samples.length * 1000));
  console.error(`  The ramp broke at ${brokeAt}/s after ${samples.length} s, on ${grownIn(samples.slice(-5))}.`);
  return roundRate(perS);
}

/** Resolves with the figures of a rate, and with a `note` on why if it was not held. */
async function hold(rig, perS, seconds) {
  const { trial, system, traffic } = rig;
  const [sentBefore, cpu] = [traffic.sent, meterCpu(trial, system, { withProducer: true })];
  const verdictOn = (samples) => {
    const grown = samples.length >= Math.min(WINDOW_S, seconds) && grownIn(samples.slice(-WINDOW_S));
    if (grown) return { samples, why: `the backlog of ${grown} grew` };
    if (sum(samples.map(({ late }) => late)) > (perS * seconds) / 100) return { samples, why: 'over 1% were late' };
    return samples.length === seconds && { samples };
  };
  const { samples, why } = await run(rig, () => perS, verdictOn);
  const count = traffic.sent - sentBefore;
  const used = cpu(count);
  const sorted = Int32Array.from([...samples, ...(await rest(rig))].flatMap(({ lateness }) => lateness)).sort();
  const [p50Ms, p99Ms, maxMs] = [0.5, 0.99, 1].map((share) => percentile(sorted, share));
  const failure = why ?? (p99Ms >= LATE_MS && 'over 1% were late');
  const ages = agesOf(samples.slice(-WINDOW_S), 'janitor');
  const figures = {
    count,
    p50Ms,
    p99Ms,
    maxMs,
    ...(ages.length > 0 && { keptS: rounded(median(ages) / 1000, 0) }),
    ...used,
  };
  const outcome = failure ? `was given up after ${samples.length} s: ${failure}` : `was held for ${seconds} s`;
  console.error(`  ${perS}/s ${outcome}. ${JSON.stringify(figures)}`);
  return failure ? { ...figures, note: `${perS}/s ${outcome}` } : { ...figures, sustainedPerS: perS };
}

/** Gives `work` a new installation. A rate that was too high leaves large tables, which would slow the next. */
async function afresh(parent, work) {
  const trial = new Trial(parent.context, parent.scenario, parent.system);
  parent.defer(() => trial.close());
  const system = await start(trial, { size: RETENTION, tuning: 'forTraffic' });
  await warmUp(trial, system, 2000);
  const traffic = new Traffic(trial, system);
  const result = await system.profiled(() => work({ trial, system, traffic, sample: sampler(trial, system, traffic) }));
  await traffic.check();
  await check(trial, system, 0);
  await trial.close();
  return result;
}

/** With `--rate`, the search starts there. */
export async function sustained(trial) {
  const { rate, hold: seconds = trial.scaled(HOLD_S, 10) } = trial.context;
  let failedPerS;
  for (let perS = rate ?? (await afresh(trial, ramp)); ; perS = roundRate(perS * STEP_DOWN)) {
    const figures = await afresh(trial, (rig) => hold(rig, perS, seconds));
    if (figures.sustainedPerS) return { ...figures, failedPerS };
    if (perS * STEP_DOWN < LEAST_PER_S) throw new Error(figures.note);
    failedPerS = perS;
  }
}

/** One new id after another, each asked for until `get` knows it. Returns when each was acknowledged, and its wait. */
async function probe({ client }, untilMs) {
  const probes = [];
  while (Date.now() < untilMs) {
    const id = `probe:${probes.length}`;
    await client.schedule({ id, kind: 'digest', delay: '1h' });
    const at = Date.now();
    const waitMs = await timed(async () => {
      while (!(await client.get(id))) await sleep(20);
    });
    probes.push({ at, waitMs });
    // At random, so as not to fall in step with the catalog's writes.
    await sleep(100 + Math.random() * 200);
  }
  return probes;
}

/** The stream begins with a burst that is due at once, and the ids that count are those of ten seconds a minute later. */
export async function newId(trial) {
  const count = trial.scaled(200_000);
  const ripen = await startRipen(trial);
  await warmUp(trial, ripen, 2000);
  const fromMs = Date.now() + trial.scaled(60_000, 3000);
  const untilMs = fromMs + trial.scaled(10_000, 2000);
  const [offered, probes] = await Promise.all([
    offer(ripen, { perS: 8000, goOn: () => Date.now() < untilMs }),
    ripen.scheduleAll(jobs(SHAPES.plain, count, Date.now())).then(() => probe(ripen, untilMs)),
  ]);
  const figures = await arrival(trial, offered);
  await drained(trial, ripen, count);
  await check(trial, ripen, count);
  const waits = (some) => some.map(({ waitMs }) => Math.round(waitMs));
  // One that began earlier and was still waiting counts too.
  const counted = waits(probes.filter(({ at, waitMs }) => at + waitMs >= fromMs));
  return {
    count,
    ...figures,
    shownP50Ms: median(counted),
    shownMaxMs: Math.max(...counted),
    shownFirstMaxMs: Math.max(...waits(probes)),
  };
}
