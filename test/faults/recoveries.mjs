/** Faults that Ripen must come back from by itself: a database that goes back in time, and a clock that jumps. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { SETTLES_MS } from './checker/upsets.mjs';
import { CLOCK_LAG_MS } from './rig/clock.mjs';
import { until } from './rig/waiting.mjs';

const BURST = { parts: 8, size: 500 };
const COHORT_SIZE = 12;
const STEP_FOR_MS = 4000;

const numbered = (name, count) => Array.from({ length: count }, (_, index) => `${name}:${index}`);
const schedule = (ids, dueMs, more) => ({ op: 'schedule', ids, version: 1, kind: 'batch', dueMs, ...more });

async function promoteStandby({ cluster, noteGap }, random) {
  noteGap(await cluster.postgres.failOver(() => sleep(random.between(2000, 5000))));
}

/** The point lies amid a burst that is due beyond the horizon, so the routers are parking it. A part is cancelled. */
async function recoverAmidBurst({ cluster, send, noteGap, horizonMs }) {
  const name = `burst-${randomUUID()}`;
  const gap = await cluster.postgres.recoverToPoint(async (markPoint) => {
    const dueMs = Date.now() + horizonMs + 5000;
    for (let part = 0; part < BURST.parts; part++) {
      if (part === BURST.parts / 2) await markPoint();
      await send(schedule(numbered(`${name}-${part}`, BURST.size), dueMs));
    }
    await send({ op: 'cancel', ids: numbered(`${name}-0`, BURST.size) });
    await sleep(2000);
  });
  noteGap(gap);
}

/**
 * The client is paused, since a delay counts from the wrong clock. Commands with an absolute time carry that clock into
 * every partition meanwhile. Once it is right, reminders must arrive on time and timely cancels must win.
 */
const stepClock = (server, sign) => ({
  uses: ['postgres', 'kafka', 'client'],
  async inject({ cluster, clients, send, noteStep }, random) {
    const name = `step-${randomUUID()}`;
    const byMs = sign * random.pick([60_000, 3_600_000]);
    const sent = (command) => until('a command', () => send(command));
    async function sendCohort(when, dueMs) {
      const ids = numbered(`${name}-${when}`, 2 * COHORT_SIZE);
      await sent(schedule(ids, dueMs));
      await sent({ op: 'cancel', ids: ids.slice(COHORT_SIZE) });
    }

    for (const client of clients) client.signal('SIGSTOP');
    await sleep(500);
    const startMs = Date.now();
    cluster.clocks[server].shift(byMs);
    await sleep(CLOCK_LAG_MS);
    await Promise.all([sendCohort('during', startMs + 2 * STEP_FOR_MS), sleep(STEP_FOR_MS - CLOCK_LAG_MS)]);
    cluster.clocks[server].shift(0);
    await sleep(CLOCK_LAG_MS);
    noteStep({ server, byMs, startMs, endMs: Date.now() });
    for (const client of clients) client.signal('SIGCONT');

    await sleep(10);
    const dueMs = Date.now() + 3000;
    await sendCohort('after', dueMs);
    // So that the next step cannot excuse them.
    await sleep(Math.max(dueMs + SETTLES_MS - Date.now(), 0));
    // Kafka times its reconnects and replicas by the date, so after a step this broker may stall for as long as the step.
    if (server === 'broker') await cluster.brokers[0].kill().then(cluster.brokers[0].restart);
  },
});

export const RECOVERIES = {
  'promote-standby': { uses: ['postgres'], inject: promoteStandby },
  'recover-amid-burst': { uses: ['postgres', 'client'], inject: recoverAmidBurst },
  'postgres-clock-ahead': stepClock('postgres', 1),
  'postgres-clock-behind': stepClock('postgres', -1),
  'broker-clock-ahead': stepClock('broker', 1),
  'broker-clock-behind': stepClock('broker', -1),
};
