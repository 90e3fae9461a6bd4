// A watcher in this process, on a topic of JSON events that each set a reminder.
import { setTimeout as sleep } from 'node:timers/promises';
import { watcherGroup } from '../../dist/processors/watcher/watcher.js';
import { check, drained, requireBefore, timed } from '../harness/burst.js';
import { jobs, SHAPES, take } from '../harness/jobs.js';
import { perSecond } from '../harness/numbers.js';
import { arrival, offer } from '../harness/steady.js';
import { peakMb } from '../harness/usage.js';
import { startRipen } from '../systems/ripen.js';

const PARTITIONS = 6;
const NAME = 'bench';

async function withEvents(trial, options) {
  const ripen = await startRipen(trial, options);
  const topic = `${trial.name}.events`;
  await ripen.admin.createTopics([{ topic, partitions: PARTITIONS, replicationFactor: 1, config: {} }]);
  let sends = 0;
  const onEvent = ({ value }) => ({ schedule: { id: value.id, kind: 'digest', payload: value, dueAt: value.due } });
  return {
    ripen,
    topic,
    watch: () => ripen.client.watch({ name: NAME, from: 'oldest', topics: { [topic]: onEvent } }),
    add(batch) {
      const records = batch.map((job) => ({ key: job.id, value: Buffer.from(JSON.stringify(job)) }));
      const to = { topic, partition: sends++ % PARTITIONS };
      return ripen.connections.kafka.writer.send(to, records, { timeoutMs: 60_000 });
    },
  };
}

/** The watcher takes in a backlog, and is then down while all of its reminders fall due. */
export async function watchBacklog(trial) {
  const count = trial.scaled(1_000_000);
  const { ripen, topic, watch, add } = await withEvents(trial, { serveArgs: null });
  const due = Date.now() + Math.ceil((8000 + count / 25) * trial.context.leadFactor);
  const all = jobs(SHAPES.plain, count, due);
  for (let batch = take(all, 2000); batch.length > 0; batch = take(all, 2000)) await add(batch);
  const watcher = await watch();
  const intakeMs = await timed(() => ripen.caughtUp(watcherGroup(ripen.names, NAME), [topic]));
  await watcher.stop();
  requireBefore(due - 1000, 'reading the events');
  ripen.startServe([]);
  await sleep(due - Date.now());
  await trial.countDown(
    'holding',
    async () => count - (await trial.count('{ns}.parked where watcher is not null')),
    1000,
  );
  const servePeakMb = peakMb(ripen.serve.pid);
  const drainMs = await timed(() => watch().then(() => drained(trial, ripen, count)));
  await check(trial, ripen, count);
  return { count, eventsPerS: perSecond(count, intakeMs), servePeakMb, drainPerS: perSecond(count, drainMs) };
}

/** Five events a second, whose reminders are due 1 to 5 s later. Set it against `lateness`. */
export async function watchLateness(trial) {
  const events = await withEvents(trial);
  await events.watch();
  await trial.countDown('starting', () => trial.count('{ns}.watched where through_ms = 0'), 100);
  return arrival(trial, await offer(events, { perS: 5, goOn: (elapsedMs) => elapsedMs < 15_000 }));
}
