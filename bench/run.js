// The benchmark. `npm run bench -- --help` gives its flags, and README.md in this folder its method.
import { mkdirSync } from 'node:fs';
import { Overrun } from './harness/burst.js';
import { readFlags } from './harness/flags.js';
import { sum } from './harness/numbers.js';
import { openServers } from './harness/servers.js';
import { Trial } from './harness/trial.js';
import { DISTURBANCES, SYSTEMS, TITLES } from './report/labels.js';
import { about, mergeResults } from './report/results.js';
import { isolationTables, scenarioTable, table } from './report/tables.js';
import { SCENARIOS } from './scenarios/index.js';
import { installPeers, obstacleTo, peerVersion } from './systems/peer.js';

const flags = readFlags();
const systemsOf = (name, among) => among.filter((system) => SCENARIOS[name].seconds[system]);
const secondsOf = (name, among) => systemsOf(name, among).map((system) => SCENARIOS[name].seconds[system]);
const minutes = (among) => Math.ceil(sum(flags.names.flatMap((name) => secondsOf(name, among))) / 60);

if (flags.list) {
  const rows = flags.names.map((name) => [
    name,
    secondsOf(name, flags.systems).join(' + '),
    TITLES[name] ?? DISTURBANCES[name],
  ]);
  console.log(table(['Scenario', 'Seconds', 'What'], rows));
  console.log(`\nSeconds are for ${flags.systems.join(' + ')}. One run of each: about ${minutes(flags.systems)} min.`);
  process.exit(0);
}

const systems = flags.systems.filter((system) => {
  if (!flags.names.some((name) => SCENARIOS[name].seconds[system])) return false;
  const obstacle = system === 'ripen' ? undefined : obstacleTo(system);
  if (obstacle) console.error(`${SYSTEMS[system]} is left out, because ${obstacle}.`);
  return !obstacle;
});
if (systems.length === 0) {
  console.error('bench: none of these systems can run these scenarios. See --list.');
  process.exit(2);
}
if (systems.some((system) => system !== 'ripen')) installPeers();
if (flags.profile) mkdirSync(flags.profile, { recursive: true });
if (flags.scale === 1) console.error(`This takes about ${minutes(systems) * flags.runs} min on two cores.`);
else console.error(`Sizes are ${flags.scale} times those in the titles, and nothing is saved.`);

const servers = await openServers();
let trial;
let interrupted = false;
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, async () => {
    interrupted = true;
    await trial?.close();
    process.exit(130);
  });
}

/** A run that overran its due instant is made once more, with twice the lead. */
async function runOnce(name, system, leadFactor = 1) {
  trial = new Trial({ ...servers, ...flags, leadFactor }, name, system);
  try {
    return await SCENARIOS[name].run(trial);
  } catch (error) {
    if (!(error instanceof Overrun) || leadFactor > 1) throw error;
    console.error(`  ${system}: ${error.message} Trying again with a longer lead.`);
  } finally {
    await trial.close();
    // The signal's handler ends the process. An interrupted run is no result.
    if (interrupted) await new Promise(() => {});
  }
  return runOnce(name, system, 2);
}

let failed = false;
const measured = {};
for (const name of flags.names) {
  const entries = {};
  measured[name] = entries;
  for (let round = 1; round <= flags.runs; round++) {
    for (const system of systemsOf(name, systems)) {
      const version = system === 'ripen' ? undefined : peerVersion(system);
      entries[system] ??= { ...about(servers.machine, version), runs: [], failures: [] };
      const startedAt = Date.now();
      const outcome = await runOnce(name, system).then(
        (figures) => {
          entries[system].runs.push(figures);
          return JSON.stringify(figures);
        },
        (error) => {
          failed = true;
          entries[system].failures.push(error.message.split('\n')[0]);
          return `FAILED: ${error.message}`;
        },
      );
      console.error(`${name}, ${system}, run ${round}, ${Math.round((Date.now() - startedAt) / 1000)} s: ${outcome}`);
      if (flags.save) mergeResults(name, entries);
    }
  }
  if (TITLES[name] && Object.keys(entries).length > 0) console.log(`\n${scenarioTable(name, entries)}\n`);
}
for (const text of isolationTables(measured)) console.log(`\n${text}\n`);
await servers.close();
if (flags.save) console.error('Saved in bench/results.json. `node bench/report.js` puts the figures in the docs.');
process.exit(failed ? 1 : 0);
