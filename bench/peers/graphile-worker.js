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

const errorsOnly = (onError) =>
  new Logger(() => (level, message) => {
    if (level === 'error') onError(new Error(message));
  });
// The key makes scheduling idempotent, as it is in the other systems.
const specOf = (job) => ({ identifier: 'digest', payload: job, runAt: new Date(job.due), jobKey: job.id });

export async function producer({ databaseUrl, count, onError }) {
  const utils = await makeWorkerUtils({ connectionString: databaseUrl, logger: errorsOnly(onError) });
  await utils.migrate();
  return {
    add: (jobs) => utils.addJobs(jobs.map(specOf)),
    addOne: (job) => utils.addJob('digest', job, { runAt: new Date(job.due), jobKey: job.id }),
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
        localQueue: { size: config.localQueue },
        completeJobBatchDelay: config.completeJobBatchDelay,
        failJobBatchDelay: config.completeJobBatchDelay,
      },
    },
  });
}
