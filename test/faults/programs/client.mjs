/** An application that starts stories at a steady rate until SIGTERM, whatever becomes of the earlier ones. */
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { seeded } from '../random.mjs';
import { commandSender } from './commands.mjs';
import { trueNow as now } from './skew.mjs';
import { STORIES } from './stories.mjs';

const { library, dir, seed, rate, horizonMs, endMs, steady, target } = JSON.parse(process.env.FAULTS_PLAN);
const life = process.env.FAULTS_LIFE;
// Two commands within a millisecond, one through Kafka and one through Postgres, have no order.
const COMMAND_GAP_MS = 5;
const MOST_CATCH_UP_MS = 5000;
const LAST_DEALS = 3;

const { connect } = await import(library);
const ripen = await connect();
const pool = new pg.Pool({
  connectionString: process.env.DATABASE_URL,
  max: 10,
  connectionTimeoutMillis: 3000,
  query_timeout: 8000,
});
pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
const kafka = { brokers: process.env.KAFKA_BROKERS.split(','), namespace: process.env.RIPEN_NAMESPACE };
let errors = 0;
const send = commandSender({ ripen, pool, kafka, dir, now, onError: () => errors++ });

function stage(name, size) {
  const random = seeded(`${seed}/${name}`);
  const ids = Array.from({ length: size }, (_, index) => `${name}:${index}`);
  function route({ op, tx, plain, watched, sweep }) {
    if (tx || plain || watched || op === 'reschedule' || op === 'erase') return {};
    if (random.chance(0.2)) return { tx: { holdMs: random.pick([0, 0, 0, 50, 800]) } };
    // No header cancels by kind.
    return !sweep && random.chance(0.03) ? { plain: true } : {};
  }
  const command = (fields) => sleep(COMMAND_GAP_MS).then(() => send({ ids, ...route(fields), ...fields }));
  /** A quarter are beyond the horizon. They shorten near the end, so that the run need not wait for them. */
  const longestMs = () => Math.max(Math.min((horizonMs * 4) / 3, endMs + 3000 - now()), 3000);
  const delayMs = (leastMs = 0) => random.between(leastMs, longestMs());
  return {
    name,
    ids,
    target,
    random,
    now,
    delayMs,
    longestMs,
    sleep: (ms) => sleep(Math.max(ms, 0)),
    due: (ms = delayMs()) => (random.chance(0.5) ? { delayMs: ms } : { dueMs: now() + ms }),
    put: (op, version, fields) => command({ op, version, kind: 'batch', ...fields }),
    cancel: (fields) => command({ op: 'cancel', ...fields }),
    reschedule: (dueMs) => command({ op: 'reschedule', dueMs }),
    erase: () => command({ op: 'erase' }),
  };
}

const deck = STORIES.filter((story) => !(steady && story.accumulates)).flatMap((s) => Array(s.weight).fill(s));
const gapMs = (1000 * deck.reduce((sum, { size }) => sum + size, 0)) / deck.length / rate;
const random = seeded(`${seed}/${life}`);
const running = new Set();
let stopping = false;
process.on('SIGTERM', () => {
  stopping = true;
});
console.log('serving');

for (let count = 0, nextMs = now(), hand = []; !stopping; count++) {
  if (hand.length === 0) hand = random.shuffle(deck);
  const { name, size, run } = hand.pop();
  const story = run(stage(`${name}-${life}-${count}`, size)).then(() => running.delete(story));
  running.add(story);
  nextMs = Math.max(nextMs + gapMs, now() - MOST_CATCH_UP_MS);
  await sleep(Math.max(nextMs - now(), 0));
}
// Faults may have spoiled every earlier deal of a rare story, and the checker requires that each was judged.
const rare = deck.filter(({ isRequired }) => isRequired);
// Even now a stock client can fail, when leaders move back to brokers that have returned.
for (let deal = 0; deal === 0 || (errors > 0 && deal < LAST_DEALS); deal++) {
  errors = 0;
  await Promise.all(rare.map(({ name, size, run }, index) => run(stage(`${name}-${life}-last${deal}-${index}`, size))));
}
await Promise.all(running);
await Promise.all([ripen.close(), pool.end()]);
