// Every scenario. `seconds` names the systems that run it, each with a rough time for one run on two cores.
import { SHAPES } from '../harness/jobs.js';
import { cancelled } from './cancels.js';
import { bursting, disk, lateness, ownStatements } from './compared.js';
import { destinationDown, noisyNeighbour, rateLimit, replay } from './consumers.js';
import { importing, refusals } from './input.js';
import { ISOLATION } from './isolation.js';
import { ordered, pull } from './order.js';
import { recover } from './recovery.js';
import { hundredMillion, largeLedger } from './scale.js';
import { series } from './series.js';
import { serviceDrain, serviceOutbox } from './service.js';
import { newId, sustained } from './sustained.js';
import { besideDrain, besideOutage, idleTeams } from './teams.js';
import { tenMillion } from './ten-million.js';
import { lineDrain, lineLateness, lineWaiting, targetTopic } from './topics.js';
import { parked, waiting } from './waiting.js';
import { watchBacklog, watchLateness } from './watch.js';
import { MANY_KINDS, SERIES_REPLACED, WAYS_IN } from './ways.js';

const all = (ripen, graphile, boss, bullmq) => ({ ripen, 'graphile-worker': graphile, 'pg-boss': boss, bullmq });
const pair = (ripen, graphile) => ({ ripen, 'graphile-worker': graphile });
const withPipelines = (ripen, graphile, pipelined) => ({
  ...pair(ripen, graphile),
  'graphile-worker+pipeline': pipelined,
});
const alone = (ripen) => ({ ripen });
const scenario = (seconds, run) => ({ seconds, run });

const SIX_TIERS = { partitions: 2, tiers: ['5s', '15s', '1m', '5m', '15m', '1h'], horizon: '6h' };

export const HEADLINE = ['drain-200k', 'lateness', 'disk', 'waiting'];

export const SCENARIOS = {
  sustained: scenario(pair(400, 400), sustained),
  'new-id': scenario(alone(80), newId),
  'drain-200k': scenario(all(20, 22, 26, 55), bursting(200_000)),
  'drain-1m': scenario(all(45, 80, 100, 235), bursting(1_000_000)),
  'insert-0ms': scenario(withPipelines(16, 12, 12), ownStatements(50_000)),
  'insert-2ms': scenario(withPipelines(16, 12, 12), ownStatements(40_000, { roundTripMs: 2 })),
  'insert-10ms': scenario(withPipelines(16, 12, 12), ownStatements(20_000, { roundTripMs: 10 })),
  'three-statements': scenario(withPipelines(16, 12, 12), ownStatements(20_000, { threeStatements: true })),
  'same-row': scenario(pair(16, 12), ownStatements(10_000, { hotRows: 1 })),
  'same-rows': scenario(withPipelines(20, 12, 12), ownStatements(20_000, { hotRows: 100 })),
  lateness: scenario(all(24, 22, 23, 22), lateness()),
  disk: scenario(all(12, 9, 9, 15), disk),
  waiting: scenario(alone(55), waiting(false)),
  'waiting-10m': scenario(alone(150), waiting(true)),
  'waiting-100m': scenario(alone(800), hundredMillion),
  'large-ledger': scenario(alone(200), largeLedger),
  'ten-million': scenario(alone(240), tenMillion({ handler: 'ledger' })),
  'ten-million-effect': scenario(alone(380), tenMillion({ handler: 'effect' })),
  'ten-million-killed': scenario(alone(280), tenMillion({ handler: 'effect', killed: true })),
  'recover-10m': scenario(alone(280), recover),
  cancelled: scenario(alone(60), cancelled),
  parked: scenario(alone(60), parked),
  // 200 is the concurrency at which BullMQ does best.
  'no-op': scenario(
    { ripen: 20, 'graphile-worker': 12, bullmq: 25 },
    bursting(100_000, {}, { handler: 'nothing', concurrency: 200 }),
  ),
  rate: scenario(alone(23), rateLimit),
  'destination-down': scenario(alone(35), destinationDown),
  'noisy-neighbour': scenario(alone(55), noisyNeighbour),
  series: scenario(alone(110), series),
  replay: scenario(alone(90), replay),
  'import-1m': scenario(alone(35), importing(1_000_000, true)),
  'import-10m': scenario(alone(140), importing(10_000_000, false)),
  refusals: scenario(alone(7), refusals),
  'small-21': scenario(alone(20), bursting(200_000, {}, { size: { partitions: 1 } })),
  'small-23': scenario(alone(20), bursting(200_000, {}, { size: SIX_TIERS })),
  uuid: scenario(all(22, 26, 28, 55), bursting(200_000, { shape: SHAPES.random })),
  'one-at-a-time': scenario(all(13, 10, 9, 4), bursting(2000, { single: true })),
  'large-payloads': scenario(alone(18), bursting(20_000, { shape: SHAPES.large })),
  'four-groups': scenario(alone(32), bursting(200_000, {}, { groups: ['main', 'second', 'third', 'fourth'] })),
  'lateness-tuned': scenario(all(24, 22, 23, 22), lateness({ tuning: 'forLateness' })),
  'service-drain': scenario(alone(45), serviceDrain),
  'service-outbox': scenario(alone(70), serviceOutbox),
  'delay-line': scenario(alone(15), lineDrain),
  'delay-line-waiting': scenario(alone(25), lineWaiting),
  'delay-line-lateness': scenario(alone(23), lineLateness),
  ordered: scenario(alone(50), ordered),
  pull: scenario(alone(25), pull),
  'target-topic': scenario(alone(55), targetTopic),
  watch: scenario(alone(200), watchBacklog),
  'watch-lateness': scenario(alone(30), watchLateness),
  'teams-idle': scenario(alone(70), idleTeams),
  'teams-drain': scenario(alone(70), besideDrain),
  'teams-outage': scenario(alone(30), besideOutage),
  ...ISOLATION,
  ...SERIES_REPLACED,
  ...WAYS_IN,
  ...MANY_KINDS,
};

/** Names that stand for several scenarios. */
export const SETS = {
  isolation: Object.keys({ ...ISOLATION, ...SERIES_REPLACED }),
  ways: Object.keys(WAYS_IN),
  kinds: Object.keys(MANY_KINDS),
  service: ['service-drain', 'service-outbox'],
  teams: ['teams-idle', 'teams-drain', 'teams-outage'],
};
