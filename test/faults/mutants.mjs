/** Proves that the harness can fail: each mutant is the build with one safeguard removed, and must be caught. */
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { explain } from './checker/index.mjs';
import { MUTANTS } from './patches.mjs';
import { copyBuild } from './rig/build.mjs';
import { runSeed } from './seed.mjs';
import { session } from './session.mjs';

const PLAN = { seed: 1, rate: 100, durationMs: 10_000, overlap: 1, patienceMs: 10_000 };

const names = parseArgs({ options: { only: { type: 'string' } } }).values.only?.split(',') ?? Object.keys(MUTANTS);
if (names.some((name) => !MUTANTS[name])) {
  console.error(`--only takes some of ${Object.keys(MUTANTS).join(',')}.`);
  process.exit(2);
}

const brokerCount = Math.max(...names.map((name) => MUTANTS[name].brokerCount ?? 1));

await session({ brokerCount }, async ({ dir, build, cluster, tally }) => {
  const mutants = names.map((name) => {
    const mutant = MUTANTS[name];
    return {
      workload: 'main',
      ...mutant,
      name,
      build: copyBuild(join(dir, `build-${name}`), mutant.patches, build.dir),
    };
  });
  for (const { name, breaks, kinds, workload, build, tries = 1 } of mutants) {
    let violations = [];
    let caught = [];
    for (let seed = 1; seed <= tries && caught.length === 0; seed++) {
      const plan = { ...PLAN, seed, name: `${name}-${seed}`, kinds, workload, leastFaults: 1 };
      ({ violations } = await runSeed({ ...plan, dir, cluster, build }));
      caught = violations.filter(({ rule }) => rule === breaks);
    }
    tally(caught.length > 0);
    console.log(`${name} ${caught.length > 0 ? 'was caught' : 'WAS NOT CAUGHT'}`);
    console.log(explain(caught.length > 0 ? caught : violations, 1));
  }

  // The same faults must leave the real build unharmed, or they would prove nothing about the mutants.
  for (const workload of new Set(mutants.map((mutant) => mutant.workload))) {
    const kinds = mutants.filter((mutant) => mutant.workload === workload).flatMap((mutant) => mutant.kinds);
    const control = { name: `control-${workload}`, workload, kinds, leastFaults: kinds.length, patienceMs: undefined };
    const { violations } = await runSeed({ ...PLAN, dir, cluster, build, ...control });
    tally(violations.length === 0);
    console.log(violations.length === 0 ? 'the unpatched build passed' : `THE BUILD FAILED\n${explain(violations)}`);
  }
});
