// How long a new process takes from `import` to its first acknowledgement. Each folder named is another built copy of
// Ripen, which takes turns with this one: `node bench/startup.js [folder...]`. SCHEMA_REGISTRY_URL is used if it is set.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { startStack } from '../dist/dev/stack.js';
import { median, rounded } from './harness/numbers.js';

const RUNS = 21;
const SEND = `
  const startedAt = performance.now();
  const ripen = await (await import('ripen')).connect();
  await ripen.schedule({ id: 'order:17', delay: '1h', payload: { orderId: 17 } });
  console.log(performance.now() - startedAt);
  await ripen.close();`;

const { SCHEMA_REGISTRY_URL } = process.env;
const stack = await startStack({ progress: console.error });
const servers = { KAFKA_BROKERS: stack.brokers.join(','), DATABASE_URL: stack.databaseUrl, SCHEMA_REGISTRY_URL };
const copies = [fileURLToPath(new URL('../', import.meta.url)), ...process.argv.slice(2)].map((folder, index) => {
  const options = { cwd: folder, env: { ...process.env, ...servers, RIPEN_NAMESPACE: `bench_startup_${index}` } };
  return {
    folder,
    times: [],
    run: (code) => execFileSync(process.execPath, ['--input-type=module', '-e', code], options),
  };
});

try {
  for (const { run } of copies) run(`await (await import('ripen')).setup({ partitions: 1, tiers: ['5s'] }); ${SEND}`);
  for (let round = 0; round < RUNS; round++) for (const { run, times } of copies) times.push(Number(run(SEND)));
} finally {
  await stack.stop();
}
for (const { folder, times } of copies) {
  const [least, middle, most] = [Math.min(...times), median(times), Math.max(...times)].map((ms) => rounded(ms, 1));
  console.log(`${folder}: ${middle} ms (${least} to ${most})`);
}
