// The results file: scenario, then system, then { date, machine, version, runs, failures }.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { median } from '../harness/numbers.js';
import { BEST } from './labels.js';

const FILE = new URL('../results.json', import.meta.url);
const STARTED = new Date().toISOString();
const ownVersion = () => JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')).version;

export const readResults = (file = FILE) => (existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {});

/** Replaces the entries of these systems in one scenario, and keeps the rest. */
export function mergeResults(scenario, entries) {
  const results = readResults();
  results[scenario] = { ...results[scenario], ...entries };
  writeFileSync(FILE, `${JSON.stringify(results, null, 2)}\n`);
}

/** Where compare.js keeps a scenario's figures, each as a multiple of the other checkout's. */
export const comparedKey = (scenario) => `${scenario}-compared`;

/** What an entry says of its circumstances. */
export const about = (machine, version = ownVersion()) => ({ date: STARTED, machine, version });

export const valuesOf = (entry, figure) => (entry?.runs ?? []).flatMap((run) => run[figure] ?? []);

/** NaN if it was not measured. */
export const medianOf = (entry, figure) => median(valuesOf(entry, figure));

/** Ripen's figure as a multiple of a peer's, in each round that both ran. By default the peer with the best median. */
export function pairedRatios({ ripen, ...peers } = {}, figure, name = undefined) {
  const measured = Object.values(peers).filter((entry) => valuesOf(entry, figure).length > 0);
  const best = BEST[figure](...measured.map((entry) => medianOf(entry, figure)));
  const theirs = valuesOf(name ? peers[name] : measured.find((entry) => medianOf(entry, figure) === best), figure);
  return valuesOf(ripen, figure).flatMap((own, round) => (round < theirs.length ? own / theirs[round] : []));
}
