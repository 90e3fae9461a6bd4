import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { PgBoss } from 'pg-boss';

export const forDrain = { processes: 2, batchSize: 2000, pollers: 2, addBatch: 2000, addParallel: 2 };
export const forLateness = { ...forDrain, processes: 1, pollers: 20 };

const QUEUE = 'digest';
// The lowest that pg-boss accepts.
const POLL_S = 0.5;
// Its ids must be UUIDs. A hash of ours makes scheduling idempotent, as it is in the other systems.
const uuidOf = (job) => hash('md5', job.id);

export async function producer({ databaseUrl, count, onError }) {
  const boss = new PgBoss({ connectionString: databaseUrl, supervise: false, schedule: false });
  boss.on('error', onError);
  await boss.start();
  await boss.createQueue(QUEUE, { partition: true });
  return {
    add: (jobs) =>
      boss.insert(
        QUEUE,
        jobs.map((job) => ({ id: uuidOf(job), data: job, startAfter: new Date(job.due) })),
      ),
    addOne: (job) => boss.send(QUEUE, job, { id: uuidOf(job), startAfter: new Date(job.due) }),
    unacknowledged: () => count(`pgboss.job where state <> 'completed'`),
    close: () => boss.stop({ graceful: false }),
  };
}

export async function work({ config, databaseUrl, handle, onError }) {
  const boss = new PgBoss({ connectionString: databaseUrl, schedule: false });
  boss.on('error', onError);
  await boss.start();
  const options = { batchSize: config.batchSize, pollingIntervalSeconds: POLL_S, burstWhenBatchFull: true };
  // Pollers that start together poll together. Spreading them out shortens the gap between polls.
  for (let started = 0; started < config.pollers; started++) {
    await boss.work(QUEUE, options, async (jobs) => {
      await Promise.all(jobs.map((job) => handle(job.data)));
    });
    await sleep((POLL_S * 1000) / config.pollers);
  }
}
