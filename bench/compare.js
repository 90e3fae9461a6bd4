// Compares this checkout with another that is built, in alternating pairs on the same servers. Each side runs its own
// benchmark, which knows its own tables. Usage: node bench/compare.js CHECKOUT [--only a,b] [--runs 3] [--scale 1]
// `--only idle` compares the two at rest, side by side.
import { execFile } from 'node:child_process';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Command } from 'commander';
import { number, someOf } from './harness/flags.js';
import { idleCheckout } from './harness/idle.js';
import { rounded } from './harness/numbers.js';
import { openServers } from './harness/servers.js';
import { FIGURES } from './report/labels.js';
import { about, comparedKey, mergeResults } from './report/results.js';
import { spread, table } from './report/tables.js';
import { SCENARIOS } from './scenarios/index.js';

const DRAINS = ['insert-0ms', 'drain-200k', 'no-op', 'pull'];

const program = new Command('node bench/compare.js')
  .argument('<checkout>', 'the folder of another commit, already built')
  .option('--only <names>', 'run these scenarios, or idle', someOf({ ...SCENARIOS, idle: true }), DRAINS)
  .option('--runs <n>', 'pairs of each', number(Number.isInteger, 'a whole number from 1'), 3)
  .option('--scale <factor>', 'multiply sizes', number(Number.isFinite, 'more than zero'), 1)
  .option('--save', 'keep the ratios in bench/results.json, as those to the previous release')
  .parse();
const { only, runs, scale, save } = program.opts();
if (save && scale !== 1) program.error('A run with --scale cannot be saved.');
const checkouts = { own: fileURLToPath(new URL('..', import.meta.url)), other: resolve(program.args[0]) };
const servers = await openServers();
const env = { ...process.env, KAFKA_BROKERS: servers.brokers.join(','), DATABASE_URL: servers.databaseUrl };

/** Resolves with the figures that the run logs, or with none if it failed. */
async function runOnce(side, name) {
  const flags = ['--only', name, '--systems', 'ripen', '--runs', '1', '--scale', String(scale), '--no-save'];
  const args = [join(checkouts[side], 'bench/run.js'), ...flags];
  const { stderr } = await promisify(execFile)(process.execPath, args, { env }).catch((error) => error);
  const [line, figures] = /^.*, run 1, \d+ s: (\{.*)$/m.exec(stderr) ?? [];
  console.error(`${side}: ${line ?? stderr}`);
  if (!figures) process.exitCode = 1;
  return JSON.parse(figures ?? '{}');
}

async function runPair(name, round) {
  if (name === 'idle') {
    const sides = [checkouts.own, checkouts.other].map((checkout) => idleCheckout({ ...servers, scale }, checkout));
    const [own, other] = await Promise.all(sides);
    return { own, other };
  }
  const pair = {};
  // The servers warm up as they go, so each side goes first in turn.
  for (const side of round % 2 === 0 ? ['own', 'other'] : ['other', 'own']) pair[side] = await runOnce(side, name);
  return pair;
}

const hasBoth = ({ own, other }, figure) => own[figure] > 0 && other[figure] > 0;

function ratiosOf(pair) {
  const shared = Object.keys(FIGURES).filter((figure) => hasBoth(pair, figure));
  return Object.fromEntries(shared.map((figure) => [figure, rounded(pair.own[figure] / pair.other[figure], 3)]));
}

for (const name of only) {
  const pairs = [];
  for (let round = 0; round < runs; round++) pairs.push(await runPair(name, round));
  if (save)
    mergeResults(comparedKey(name), { ripen: { ...about(servers.machine), runs: pairs.map(ratiosOf), failures: [] } });
  const rows = Object.entries(FIGURES).flatMap(([figure, label]) => {
    const whole = pairs.filter((pair) => hasBoth(pair, figure));
    const columns = [({ own }) => own[figure], ({ other }) => other[figure], (pair) => ratiosOf(pair)[figure]];
    return whole.length > 0 ? [[label, ...columns.map((read) => spread(whole.map(read)))]] : [];
  });
  console.log(`\n${table([`\`${name}\``, 'This checkout', 'The other', 'This ÷ the other'], rows)}\n`);
}
await servers.close();
