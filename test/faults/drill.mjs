/** `node test/faults/drill.mjs --zookeeper`: runs `ripen drill` on the harness's three brokers, with no faults. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { KAFKA_FLAGS, session } from './session.mjs';

await session(parseArgs({ options: KAFKA_FLAGS }).values, async ({ build, cluster, tally }) => {
  const { brokers, databaseUrl } = cluster.settings;
  console.log(`On Kafka ${cluster.version}`);
  const env = { KAFKA_BROKERS: brokers.join(','), DATABASE_URL: databaseUrl };
  const [code] = await once(spawn(process.execPath, [build.cli, 'drill'], { env, stdio: 'inherit' }), 'exit');
  tally(code === 0);
});
