/** One seed: load, rounds of overlapping faults, and the verdict. */
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from './checker/index.mjs';
import { RECOVERY_BOUND_MS } from './checker/recovery.mjs';
import { isHarmless } from './faults.mjs';
import { seeded } from './random.mjs';
import { WORKLOADS } from './workloads.mjs';

const WARM_UP_MS = 3000;
const SEEDS_TO_COVER = 4;
const PRUNE_WITHIN_MS = 240_000;

/** Takes from the deck the first faults that may overlap. */
function drawRound(faults, deck, size) {
  const round = [];
  for (const kind of [...deck]) {
    const isFree = (used) => round.every((other) => !faults[other].uses.includes(used));
    if (round.length < size && faults[kind].uses.every(isFree)) round.push(...deck.splice(deck.indexOf(kind), 1));
  }
  return round;
}

async function injectFaults(run, faults, { seed, kinds, overlap, durationMs, leastFaults, mustPrune }) {
  const startedMs = Date.now();
  const random = seeded(`${seed}/faults`);
  // Each seed must draw its share, so that consecutive seeds cover every kind. Sorting spreads those that clash.
  const sorted = kinds.toSorted((a, b) => String(faults[a].uses).localeCompare(String(faults[b].uses)));
  const opening = sorted.filter((_, index) => index % SEEDS_TO_COVER === seed % SEEDS_TO_COVER);
  let deck = [...random.shuffle(opening), ...random.shuffle(kinds.filter((kind) => !opening.includes(kind)))];
  await sleep(WARM_UP_MS);
  const owed = new Set(opening);
  const lacksPruning = async () => mustPrune && (await run.audit.prunedCount()) === 0;
  for (let drawn = 0, count = 0; ; ) {
    if (owed.size === 0 && count >= leastFaults && Date.now() >= startedMs + durationMs) {
      if (!(await lacksPruning())) return [];
      if (Date.now() > startedMs + PRUNE_WITHIN_MS) return [{ rule: 'absent', message: 'the janitor pruned nothing' }];
    }
    if (deck.length === 0) deck = random.shuffle(kinds);
    await run.sendWitnesses?.();
    const round = drawRound(faults, deck, overlap).map(async (kind) => {
      owed.delete(kind);
      const own = seeded(`${seed}/faults/${drawn++}`);
      await sleep(own.between(0, 1000));
      const startMs = Date.now();
      if ((await faults[kind].inject(run, own)) === false) return;
      run.noteFault({ kind, startMs, endMs: Date.now(), harmless: isHarmless(kind) });
      count++;
    });
    await Promise.all(round);
    const [isDelivering] = await Promise.all([run.probe(2 * RECOVERY_BOUND_MS), run.cluster.kafka.inSync()]);
    if (!isDelivering) return [{ rule: 'slow-recovery', message: 'delivery did not resume' }];
  }
}

/** Returns the checker's verdict. The folder of logs is kept if there is a violation. */
export async function runSeed({ cluster, build, dir, name, patienceMs = RECOVERY_BOUND_MS, ...plan }) {
  const { install, faults } = WORKLOADS[plan.workload ?? 'main'];
  const logs = join(dir, name);
  const run = await install({ cluster, build, namespace: name.replaceAll('-', '_'), dir: logs, plan });
  let verdict;
  try {
    await run.start();
    const stuck = await injectFaults({ ...run, build, dir: logs }, faults, plan);
    verdict = await run.finish(patienceMs);
    verdict.violations.push(...stuck);
    verdict.totals.prunedByJanitor = await run.audit.prunedCount();
    writeFileSync(join(logs, 'violations.txt'), explain(verdict.violations, 200));
  } finally {
    cluster.keepLogs(logs);
    await run.remove();
  }
  if (verdict.violations.length === 0) rmSync(logs, { recursive: true });
  return { ...verdict, logs };
}
