// What an installation with nothing to do costs, in any built checkout.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connections } from '../../dist/app/connections.js';
import { MAIN_GROUP, Trial } from './trial.js';
import { busyPercents } from './usage.js';

/** The slowest of Ripen's rounds come once a minute. */
const WINDOW_MS = 60_000;

/** Runs that checkout's own `setup`, `serve` and consumer. Several may be measured at once, so the servers are left out. */
export async function idleCheckout(context, checkout) {
  const trial = new Trial(context, 'idle', 'ripen');
  const { brokers } = context;
  const { databaseUrl, name: namespace } = trial;
  try {
    await trial.createDatabase([MAIN_GROUP]);
    const connections = new Connections({ brokers, databaseUrl, namespace });
    const { admin } = connections.kafka;
    trial.defer(() => connections.close());
    trial.defer(async () =>
      admin.deleteTopics((await admin.listTopics()).filter((topic) => topic.startsWith(`${namespace}.`))),
    );
    const env = { KAFKA_BROKERS: brokers.join(','), DATABASE_URL: databaseUrl, RIPEN_NAMESPACE: namespace };
    const cli = (command) => trial.spawn(command, [join(checkout, 'dist/cli/main.js'), command], { env });
    await cli('setup').succeeded();
    const serve = cli('serve');
    await trial.startWorker({ handler: 'effect' }, env, join(checkout, 'bench/harness/worker.js'));
    const [{ child: consumer }] = trial.workers;
    // Lets start-up work and V8's few collections after it pass.
    await sleep(trial.scaled(25_000, 500));
    const pids = { serve: [serve.pid], consumer: [consumer.pid] };
    const percents = await busyPercents(pids, trial.scaled(WINDOW_MS, 1000));
    for (const child of [serve, consumer]) if (child.ended) throw child.failure();
    return {
      idlePercent: percents.serve,
      consumerIdlePercent: percents.consumer,
    };
  } finally {
    await trial.close();
  }
}
