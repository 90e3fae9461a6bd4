import { Logger, makeWorkerUtils, run } from 'graphile-worker';

export const forDrain = {
  processes: 2,
  concurrency: 1000,
  localQueue: 2000,
  completeJobBatchDelay: 50,
  pollInterval: 50,
  addBatch: 5000,
  addParallel: 3,
};
export const forLateness = { ...forDrain, processes: 1, pollInterval: 5 };
// Without the delay, each call's notification would start a fetch of a few jobs.
export const forTraffic = {
  ...forDrain,
  processes: 1,
  pollInterval: 200,
  refetchDelay: { durationMs: 200, threshold: 1999, maxAbortThreshold: Number.MAX_SAFE_INTEGER },
  // More only queue for the lock that a commit with a notification takes.
  producerPool: 3,
};

const errorsOnly = (onError) =>
  new Logger(() => (level, message) => {
    if (level === 'error') onError(new Error(message));
  });
// The key makes scheduling idempotent, as it is in the other systems.
const specOf = (job) => ({ identifier: 'digest', payload: job, runAt: new Date(job.due), jobKey: job.id });

export async function producer({ config, databaseUrl, count, onError }) {
  const utils = await makeWorkerUtils({
    connectionString: databaseUrl,
    maxPoolSize: config.producerPool,
    logger: errorsOnly(onError),
  });
  await utils.migrate();
  const query = (...args) => utils.withPgClient((client) => client.query(...args));
  return {
    add: (jobs) => utils.addJobs(jobs.map(specOf)),
    addOne: (job) => utils.addJob('digest', job, { runAt: new Date(job.due), jobKey: job.id }),
    cancel: (id) => query({ name: 'cancel', text: 'select from graphile_worker.remove_job($1)', values: [id] }),
    oldestDue: async () =>
      (await query('select min(run_at) from graphile_worker._private_jobs')).rows[0].min ?? Infinity,
    unacknowledged: () => count('graphile_worker._private_jobs'),
    close: () => utils.release(),
  };
}

export async function work({ config, databaseUrl, handle, onError }) {
  process.env.NO_LOG_SUCCESS = '1';
  await run({
    taskList: { digest: (job) => handle(job) },
    parsedCronItems: [],
    noHandleSignals: true,
    preset: {
      worker: {
        connectionString: databaseUrl,
        logger: errorsOnly(onError),
        concurrentJobs: config.concurrency,
        pollInterval: config.pollInterval,
        localQueue: { size: config.localQueue, refetchDelay: config.refetchDelay },
        completeJobBatchDelay: config.completeJobBatchDelay,
        failJobBatchDelay: config.completeJobBatchDelay,
      },
    },
  });
}
