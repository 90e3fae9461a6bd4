import { Queue, Worker } from 'bullmq';
import Redis from 'ioredis';

export const forDrain = { processes: 1, concurrency: 200, addBatch: 500, addParallel: 4, redisArgs: [] };
// Workers wake on a blocking command's timeout, which Redis checks `hz` times a second.
export const forLateness = { ...forDrain, redisArgs: ['--hz', '500'] };

const QUEUE = 'digest';
const optionsOf = (job, timestamp) => ({ jobId: job.id, timestamp, delay: Math.max(0, job.due - timestamp) });

export async function producer({ redisUrl }) {
  const redis = new Redis(redisUrl, { maxRetriesPerRequest: null });
  // Nobody reads the event stream, so it is as short as BullMQ allows.
  const queue = new Queue(QUEUE, { connection: redis, streams: { events: { maxLen: 0 } } });
  await queue.waitUntilReady();
  return {
    add(jobs) {
      const now = Date.now();
      return queue.addBulk(jobs.map((job) => ({ name: 'd', data: job, opts: optionsOf(job, now) })));
    },
    addOne: (job) => queue.add('d', job, optionsOf(job, Date.now())),
    async bytes() {
      const info = await redis.info('memory');
      const field = (name) => Number(info.match(new RegExp(`^${name}:(\\d+)`, 'm'))[1]);
      return field('used_memory') - field('mem_aof_buffer') - field('mem_clients_normal');
    },
    unacknowledged: () => queue.getJobCountByTypes('delayed', 'waiting', 'active', 'failed'),
    async close() {
      await queue.close();
      redis.disconnect();
    },
  };
}

export async function work({ config, redisUrl, handle, onError }) {
  const worker = new Worker(QUEUE, (job) => handle(job.data), {
    connection: new Redis(redisUrl, { maxRetriesPerRequest: null }),
    concurrency: config.concurrency,
    removeOnComplete: { count: 0 },
  });
  worker.on('error', onError);
  await worker.waitUntilReady();
}
