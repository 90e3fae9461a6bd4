// What Ripen must reach, judged on medians.
import { median } from '../harness/numbers.js';
import { DISTURBANCES, format } from './labels.js';
import { medianOf, pairedRatios, valuesOf } from './results.js';
import { spread, table } from './tables.js';

const atLeast = (bound) => ({ text: `at least ${format(bound)}`, holds: (value) => value >= bound });
const atMost = (bound) => ({ text: `at most ${format(bound)}`, holds: (value) => value <= bound });
const under = (bound) => ({ text: `under ${format(bound)}`, holds: (value) => value < bound });
const exactly = (bound) => ({ text: format(bound), holds: (value) => value === bound });
const within = (low, high) => ({ text: `${low} to ${high}`, holds: (value) => value >= low && value <= high });

/** Rows of a measure, its value or its ratio in each round, what it must reach, and what it aims for. */
function targets(results) {
  const own = (scenario, figure) => medianOf(results[scenario]?.ripen, figure);
  const ratio = (scenario, figure) => pairedRatios(results[scenario], figure);
  const versus = (scenario, peer) => pairedRatios(results[scenario], 'drainPerS', peer);
  const shareOfDrain = (scenario) => own(scenario, 'drainPerS') / own('baseline-batch', 'drainPerS');
  const waiting = results.waiting ? 'waiting' : 'waiting-10m';
  const catalogOff = results['ten-million']?.ripen?.runs.some(({ catalog }) => catalog === 'off');
  const tenMillionS = valuesOf(results['ten-million']?.ripen, 'totalS');
  const refusals = ['longLineMs', 'deepJsonMs', 'endlessBodyMs'].map((figure) => own('refusals', figure));
  // A case that failed, or was not run, leaves its target unmeasured.
  const worst = (names, ...figures) =>
    Math.max(
      ...names.flatMap((name) =>
        figures.map((figure) => (results[name]?.ripen.failures.length ? Number.NaN : own(name, figure))),
      ),
    );
  const cases = Object.keys(DISTURBANCES);
  const tenfold = 'isolation-burst-2m';
  const lateness = (names) => worst(names, 'beforeMaxMs', 'aheadMaxMs');
  const tenantCases = cases.filter((name) => name.startsWith('isolation-tenants-200k'));
  return [
    ...['0', '2', '10'].map((ms) => [
      `\`transaction\` with one INSERT ÷ graphile-worker, ${ms} ms from Postgres`,
      versus(`insert-${ms}ms`, 'graphile-worker'),
      atLeast(1),
      atLeast(2),
    ]),
    ['`transactionBatch`, 1,000,000 ÷ the fastest peer', ratio('drain-1m', 'drainPerS'), atLeast(2), atLeast(3)],
    ['`run` that does nothing ÷ BullMQ', versus('no-op', 'bullmq'), atLeast(2)],
    ['`run` that does nothing ÷ graphile-worker', versus('no-op', 'graphile-worker'), atLeast(0.7), atLeast(1)],
    ['Scheduling of 1,000,000 ÷ the fastest peer', ratio('drain-1m', 'schedulePerS'), atLeast(4), atLeast(8)],
    ['Lateness p99 ÷ the best peer, with the settings of the drain', ratio('lateness', 'p99Ms'), under(1)],
    ['Lateness p99 ÷ the best peer, tuned for it', ratio('lateness-tuned', 'p99Ms'), atMost(1), atMost(0.5)],
    ['Lateness p99, ms', own('lateness-tuned', 'p99Ms'), under(50), atMost(10)],
    ['Bytes per ledger row', own('ten-million', 'ledgerBytes'), atMost(243), atMost(150)],
    ['Drain into a large ledger ÷ into an empty one', own('large-ledger', 'shareOfEmpty'), atLeast(0.5)],
    ['Pruning ÷ that drain', own('large-ledger', 'prunePerS') / own('large-ledger', 'drainPerS'), atLeast(1)],
    ['Idle `serve` with 1,000,000 waiting, % of a core', own(waiting, 'idlePercent'), under(1), atMost(0.2)],
    ['`serve` with 1,000,000 waiting, MB', own(waiting, 'serveMb'), under(300), atMost(150)],
    ['`serve` with 10,000,000 waiting, MB', own('waiting-10m', 'tenfoldServeMb'), under(300), atMost(150)],
    [
      'Peak of `serve` at 10,000,000 ÷ at 1,000,000',
      own('waiting-10m', 'tenfoldPeakMb') / own('waiting-10m', 'peakMb'),
      atMost(1.2),
    ],
    ['Bytes per waiting reminder ÷ the best peer', ratio('disk', 'bytes'), under(1), atMost(0.5)],
    [
      `10,000,000, first call to last row${catalogOff ? ', catalog off' : ''}, s`,
      tenMillionS,
      atMost(160),
      atMost(120),
    ],
    ['The slowest of those runs, s', Math.max(...tenMillionS), atMost(240)],
    ['Its drain ÷ bare Postgres', own('ten-million', 'shareOfBare'), undefined, atLeast(0.7)],
    [
      'Time per reminder at 1,000,000 ÷ at 100,000',
      own('drain-100k', 'drainPerS') / own('drain-1m', 'drainPerS'),
      atMost(1.2),
    ],
    ['Delivered of 1,000,000 with 90% cancelled', own('cancelled', 'arrived'), exactly(100_000)],
    [
      'Scan of 5,000,000 parked ÷ of 20,000, moving 2,000',
      own('parked', 'movingScanMs') / own('parked', 'smallMovingScanMs'),
      atMost(2),
    ],
    ['Look-up by id with 5,000,000 parked, ms', own('parked', 'showMs'), atMost(100)],
    ['Attempts/s at a limit of 100/s', own('rate', 'attemptsPerS'), within(95, 105)],
    [
      'Most in `pending` ÷ its cap, destination down',
      own('destination-down', 'mostPending') / own('destination-down', 'cap'),
      atMost(1),
    ],
    [
      'Consumer memory after 15 s more of that ÷ before',
      own('destination-down', 'consumerLastMb') / own('destination-down', 'consumerFirstMb'),
      atMost(1.2),
    ],
    ['Drain of series ÷ plain reminders', own('series', 'shareOfPlain'), atLeast(0.5)],
    ['Import of 1,000,000 lines, lines/s', own('import-1m', 'linesPerS'), atLeast(50_000)],
    ['Import of 1,000,000 lines, MB', own('import-1m', 'importMb'), under(300)],
    [
      'Memory for ten times the lines ÷ that',
      own('import-10m', 'importMb') / own('import-1m', 'importMb'),
      atMost(1.1),
    ],
    ["Drain on a service's database ÷ on Ripen's", own('service-drain', 'shareOfDirect'), atLeast(0.6), atLeast(0.8)],
    ["A service's outbox, single rows relayed/s", own('service-outbox', 'relayRowsPerS'), atLeast(20_000)],
    ["A service's commit to Kafka's acknowledgement, p99, ms", own('service-outbox', 'ackP99Ms'), under(250)],
    ['Idle client with a service database, % of a core', own('service-outbox', 'idlePercent'), under(1)],
    ['Drain by a delay line ÷ by `transactionBatch`', shareOfDrain('delay-line'), atLeast(2), atLeast(4)],
    ['Delay line with 10,000,000 waiting, MB', own('delay-line-waiting', 'linePeakMb'), atMost(200), atMost(100)],
    ["Delay line's lateness p99, ms", own('delay-line-lateness', 'p99Ms'), atMost(100), atMost(20)],
    ['Ordered drain over 1,000 keys ÷ unordered', own('ordered', 'shareOfPlain'), atLeast(0.2), atLeast(0.5)],
    [
      'Pull in batches of 100 ÷ `run` handlers that do nothing',
      own('pull', 'drainPerS') / own('baseline-run', 'drainPerS'),
      atLeast(0.7),
      atLeast(1),
    ],
    ['Drain to a target topic ÷ by `transactionBatch`', shareOfDrain('target-topic'), atLeast(0.5), atLeast(1)],
    ['Slowest refusal, ms', Math.max(...refusals), atMost(5000)],
    [
      'Worst lateness beside any disturbance but the next two, ms',
      lateness(cases.filter((name) => name !== tenfold && !tenantCases.includes(name))),
      atMost(1000),
      atMost(250),
    ],
    ['Worst lateness beside a burst of 2,000,000, ms', lateness([tenfold]), atMost(1500)],
    ['Worst lateness beside 200,000 due at once in the same lane, ms', lateness(tenantCases), undefined, atMost(1000)],
    ['Last of 199 small tenants beside 200,000, ms', worst(tenantCases, 'tenantsMs'), atMost(5000), atMost(1000)],
    ['`serve` at its peak in any disturbance, MB', worst(cases, 'peakMb'), atMost(512), atMost(300)],
    ['Consumer at its peak in any disturbance, MB', worst(cases, 'consumerPeakMb'), atMost(512), atMost(300)],
  ];
}

/** Of the targets that the results can judge. */
export function targetTable(results) {
  const rows = targets(results).flatMap(([measure, measured, ...rules]) => {
    const values = [measured].flat();
    const value = median(values);
    const judge = (rule) => (rule ? `${rule.text}: ${rule.holds(value) ? 'met' : '**not met**'}` : '');
    return Number.isFinite(value) ? [[measure, spread(values), judge(rules[0]), judge(rules[1])]] : [];
  });
  return table(['Measure', 'Ripen', 'Must reach', 'Aim'], rows);
}
