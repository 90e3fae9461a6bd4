// Rewrites the figures in README.md, docs/performance.md and bench/README.md, and draws docs/performance.svg.
// Usage: node bench/report.js [RESULTS_FILE]
import { readFileSync, writeFileSync } from 'node:fs';
import { chart } from './report/chart.js';
import { ownTable, peerTable } from './report/headlines.js';
import { TITLES } from './report/labels.js';
import { readResults } from './report/results.js';
import { isolationTables, machines, scenarioTable } from './report/tables.js';
import { targetTable } from './report/targets.js';

/** The tables leave CPU figures out, except where the page argues from them. */
const WITH_CPU = ['sustained', 'drain-1m', 'no-op', 'large-ledger'];
const [OPEN, CLOSE] = ['<!-- bench:figures -->', '<!-- /bench:figures -->'];

const inRepository = (path) => new URL(`../${path}`, import.meta.url);

function writeFigures(path, ...parts) {
  const text = readFileSync(inRepository(path), 'utf8');
  const [from, to] = [text.indexOf(OPEN), text.indexOf(CLOSE)];
  if (from < 0 || to < from) throw new Error(`${path} needs ${OPEN} and then ${CLOSE}.`);
  writeFileSync(inRepository(path), [text.slice(0, from) + OPEN, ...parts, text.slice(to)].join('\n\n'));
}

const results = readResults(process.argv[2]);
const measured = Object.keys(TITLES).filter((name) => results[name]);
if (measured.length === 0) {
  console.error('bench: there are no results yet. Run `npm run bench` first.');
  process.exit(1);
}

writeFigures('README.md', peerTable(results));
writeFigures('docs/performance.md', ownTable(results));
writeFigures(
  'bench/README.md',
  machines(results),
  targetTable(results),
  ...measured.map((name) => scenarioTable(name, results[name], { withCpu: WITH_CPU.includes(name) })),
  ...isolationTables(results),
);
writeFileSync(inRepository('docs/performance.svg'), chart(results));
