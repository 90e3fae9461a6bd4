// The few figures that the README and the manual give. They are medians, rounded to what these machines can tell apart.
import { DISTURBANCES } from './labels.js';
import { medianOf, pairedRatios } from './results.js';
import { spread, table } from './tables.js';

const round = (value) =>
  Number.isFinite(value) ? value.toLocaleString('en-US', { maximumSignificantDigits: 3 }) : 'not measured';

export const PEER = 'graphile-worker';
const BESIDE_PEER = [
  ['Scheduled, handled and cleaned up per second, for 5 minutes', 'sustained', 'sustainedPerS'],
  ['Handled per second, one INSERT each', 'insert-0ms', 'drainPerS'],
  ['The same, 2 ms from Postgres', 'insert-2ms', 'drainPerS'],
  ['The same, 10 ms from Postgres', 'insert-10ms', 'drainPerS'],
  ['Handled per second, in batches, of 1,000,000', 'drain-1m', 'drainPerS'],
  ['Handled per second, by a `run` that does nothing', 'no-op', 'drainPerS'],
  ['Scheduled per second', 'drain-1m', 'schedulePerS'],
  ['Lateness in ms at 1,000/s, p99, with the peer tuned for it', 'lateness-tuned', 'p99Ms'],
];

export function peerTable(results) {
  const rows = BESIDE_PEER.map(([label, scenario, figure]) => [
    label,
    ...['ripen', PEER].map((system) => round(medianOf(results[scenario]?.[system], figure))),
    spread(pairedRatios(results[scenario], figure, PEER)),
  ]);
  return table(['', 'Ripen', PEER, 'Ratio and its range'], rows);
}

const isInSameLane = (name) => name.startsWith('isolation-tenants-200k');

/** The worst lateness beside those of the measured disturbances that are `chosen`. */
function worstLateness(results, chosen) {
  const entries = Object.keys(DISTURBANCES)
    .filter(chosen)
    .flatMap((name) => results[name]?.ripen ?? []);
  return Math.max(...entries.flatMap((entry) => [medianOf(entry, 'beforeMaxMs'), medianOf(entry, 'aheadMaxMs')]));
}

export const sameLaneLateness = (results) => worstLateness(results, isInSameLane);

export function ownTable(results) {
  const own = (scenario, figure) => medianOf(results[scenario]?.ripen, figure);
  const rows = [
    ['Until `get` knows a new id at 8,000/s, at worst, ms', own('new-id', 'shownMaxMs')],
    ['`ripen recover` with 10,000,000 waiting, s', own('recover-10m', 'recoverS')],
    ['`ripen recover` with 10,000,000 waiting, MB', own('recover-10m', 'recoverMb')],
    ['10,000,000 due in a minute, from the first call to the last ledger row, s', own('ten-million', 'totalS')],
    ["Drained per second, in batches, on a service's own database", own('service-drain', 'drainPerS')],
    ['Drained per second, in batches, over 1,000 order keys', own('ordered', 'drainPerS')],
    ['Drained per second, to a target topic', own('target-topic', 'drainPerS')],
    ['Drained per second, by pull', own('pull', 'drainPerS')],
    ['Drained per second, by a delay line', own('delay-line', 'drainPerS')],
    ["A delay line's lateness at 1,000/s, p99, ms", own('delay-line-lateness', 'p99Ms')],
    ['Worst lateness beside 200,000 due at once in the same lane, ms', sameLaneLateness(results)],
    ['Worst lateness beside any other disturbance, ms', worstLateness(results, (name) => !isInSameLane(name))],
    ['Events that a watcher takes in per second', own('watch', 'eventsPerS')],
    ["A watcher's lateness on a quiet topic, p99, ms", own('watch-lateness', 'p99Ms')],
    ["A team's worst lateness while another drains 1,000,000, ms", own('teams-drain', 'maxMs')],
    ['`serve` with 20 idle namespaces, % of a core', own('teams-idle', 'idlePercent')],
    ['`serve` with 1,000,000 waiting, % of a core', own('waiting', 'idlePercent')],
    ['`serve` with 100,000,000 waiting, MB', own('waiting-100m', 'serveMb')],
    ['Bytes per waiting reminder in Kafka, for each replica', own('disk', 'kafkaBytes')],
    ['Bytes per waiting reminder in Postgres', own('disk', 'postgresBytes')],
    ['Bytes per row of the ledger', own('ten-million', 'ledgerBytes')],
  ];
  return table(
    ['Measure', 'Median'],
    rows.map(([label, value]) => [label, round(value)]),
  );
}
