// The results file: scenario, then system, then { date, machine, version, runs, failures }.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { median } from '../harness/numbers.js';
import { BEST } from './labels.js';

const FILE = new URL('../results.json', import.meta.url);

export const readResults = (file = FILE) => (existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {});

/** Replaces the entries of these systems in one scenario, and keeps the rest. */
export function mergeResults(scenario, entries) {
  const results = readResults();
  results[scenario] = { ...results[scenario], ...entries };
  writeFileSync(FILE, `${JSON.stringify(results, null, 2)}\n`);
}

export const valuesOf = (entry, figure) => (entry?.runs ?? []).flatMap((run) => run[figure] ?? []);

/** NaN if it was not measured. */
export const medianOf = (entry, figure) => median(valuesOf(entry, figure));

/** Ripen's median as a multiple of the best peer's. NaN if either is missing. */
export function ratioToBest({ ripen, ...peers } = {}, figure) {
  const medians = Object.values(peers)
    .map((entry) => medianOf(entry, figure))
    .filter(Number.isFinite);
  return medians.length > 0 ? medianOf(ripen, figure) / BEST[figure](...medians) : Number.NaN;
}
