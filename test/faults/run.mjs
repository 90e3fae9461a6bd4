/** `npm run test:faults -- --seeds 1-20 --minutes 0.7 --results faults.jsonl`. See README.md in this folder. */
import { appendFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { explain } from './checker/index.mjs';
import { runSeed } from './seed.mjs';
import { KAFKA_FLAGS, positive, session } from './session.mjs';
import { workloadNamed } from './workloads.mjs';

const text = (fallback) => ({ type: 'string', ...(fallback && { default: fallback }) });
const { values } = parseArgs({
  options: {
    workload: text('main'),
    seed: text('1'),
    seeds: text(),
    minutes: text('0.6'),
    rate: text('300'),
    faults: text(),
    overlap: text('4'),
    only: text(),
    prune: { type: 'boolean' },
    ...KAFKA_FLAGS,
    results: text(),
  },
});

const [first, last = first] = (values.seeds ?? values.seed).split('-').map((seed) => positive('seeds', seed));
const { faults: known, leastFaults, brokerCount, stepsClocks } = workloadNamed(values.workload);
const plan = {
  workload: values.workload,
  durationMs: positive('minutes', values.minutes) * 60_000,
  rate: positive('rate', values.rate),
  leastFaults: positive('faults', values.faults ?? leastFaults),
  overlap: positive('overlap', values.overlap),
  mustPrune: values.prune,
  kinds: values.only?.split(',') ?? Object.keys(known),
};
if (plan.kinds.some((kind) => !known[kind])) {
  console.error(`--only takes some of ${Object.keys(known).join(',')}.`);
  process.exit(2);
}

await session(
  { kafka: values.kafka, zookeeper: values.zookeeper, brokerCount, stepsClocks },
  async ({ tally, ...rig }) => {
    for (let seed = first; seed <= last; seed++) {
      const startedMs = Date.now();
      const { violations, faults, totals, logs } = await runSeed({ ...rig, ...plan, seed, name: `seed-${seed}` });
      const seconds = Math.round((Date.now() - startedMs) / 1000);
      const passed = violations.length === 0;
      tally(passed);
      const size = `${totals.reminders} reminders, ${totals.cancels} cancels, ${faults.length} faults, ${seconds} s`;
      console.log(`seed ${seed} ${passed ? 'passed' : 'FAILED'}: ${size}`);
      const sorts = Object.entries(totals.sorts).map(([sort, count]) => `${sort} ${count}`);
      console.log(`  judged: ${sorts.join(', ')}`);
      console.log(`  recovery in ms: ${faults.map(({ kind, recoveryMs }) => `${kind} ${recoveryMs}`).join(', ')}`);
      if (!passed) console.log(`${explain(violations)}\nMore in ${logs}`);
      const on = { workload: plan.workload, kafka: rig.cluster.version, node: process.version };
      const result = { seed, ...on, seconds, violations: violations.length };
      if (values.results) appendFileSync(values.results, `${JSON.stringify({ ...result, totals, faults })}\n`);
    }
  },
);
