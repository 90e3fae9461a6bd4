// The speeds that Ripen is held to, each beside what was measured.
import { median } from '../harness/numbers.js';
import { PEER, sameLaneLateness } from './headlines.js';
import { format } from './labels.js';
import { comparedKey, pairedRatios, valuesOf } from './results.js';
import { spread, table } from './tables.js';

const PIPELINED = `${PEER}+pipeline`;

/** Without a name, the peer that did best. */
const ratio = (scenario, figure, peer) => (results) => pairedRatios(results[scenario], figure, peer);
const drain = (scenario, peer) => ratio(scenario, 'drainPerS', peer);
const own = (scenario, figure) => (results) => valuesOf(results[scenario]?.ripen, figure);
const inSameLane = (results) => [sameLaneLateness(results)].filter(Number.isFinite);

/** What is measured, how to read it, the must and the aim. Less is better where the aim is below the must. */
const TARGETS = [
  [`\`sustained\` ÷ ${PEER}`, ratio('sustained', 'sustainedPerS', PEER), 1.5, 3],
  ['Until `get` knows a new id, at worst, ms', own('new-id', 'shownMaxMs'), 2000, 250],
  [`\`transaction\` of one statement ÷ ${PEER}`, drain('insert-0ms', PEER), 1.5, 3],
  ['The same, 2 ms from Postgres', drain('insert-2ms', PEER), 3, 6],
  ['The same, 10 ms from Postgres', drain('insert-10ms', PEER), 5, 10],
  ['`transaction` of one statement ÷ the pipelined peer', drain('insert-0ms', PIPELINED), 1, 2],
  ['The same, 2 ms from Postgres', drain('insert-2ms', PIPELINED), 1, 2],
  ['The same, 10 ms from Postgres', drain('insert-10ms', PIPELINED), 1, 2],
  ['`transaction` of three statements ÷ the better of those two', drain('three-statements'), 1, 2],
  ['`transaction` on one of 100 shared rows ÷ the better of those two', drain('same-rows'), 1, 2],
  [`\`run\` that does nothing ÷ ${PEER}`, drain('no-op', PEER), 1, 2],
  [`\`transactionBatch\` of 1,000,000 ÷ ${PEER}`, drain('drain-1m', PEER), 2, 3],
  ['Pull in batches of 100 ÷ the previous release', own(comparedKey('pull'), 'drainPerS'), 2, 4],
  ['Lateness p99 ÷ the best peer, tuned for it', ratio('lateness-tuned', 'p99Ms'), 2, 1],
  ['Worst lateness behind 200,000 of another kind in the lane, ms', inSameLane, 2000, 250],
  ['Time for 10,000,000 at once ÷ the previous release', own(comparedKey('ten-million'), 'totalS'), 1, 0.8],
];

export function targetTable(results) {
  const rows = TARGETS.map(([label, read, must, aim]) => {
    const values = read(results);
    const reaches = (goal) => (aim < must ? median(values) <= goal : median(values) >= goal);
    const reached = reaches(aim) ? 'the aim' : reaches(must) ? 'the must' : 'neither';
    const goals = [`${aim < must ? 'at most' : 'at least'} ${format(must)}`, format(aim)];
    return [label, spread(values) || 'not measured', ...goals, values.length > 0 ? reached : ''];
  });
  return `### Targets\n\n${table(['Measure', 'Measured', 'Must', 'Aim', 'Reached'], rows)}`;
}
