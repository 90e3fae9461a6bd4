// Runs one of examples/ in a namespace of its own, which it removes afterwards.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { serve, setup } from 'ripen';
import { Connections } from '../dist/app/connections.js';
import { findDevStack } from '../dist/app/dev-stack-file.js';
import { startStack } from '../dist/dev/stack.js';

const examples = new URL('../examples/', import.meta.url);
const demoOf = (name) => fileURLToPath(new URL(`${name}/demo.js`, examples));
const names = readdirSync(examples).filter((name) => existsSync(demoOf(name)));
const name = process.argv[2];
if (!names.includes(name)) {
  console.error(`Name an example, as in \`npm run example shop\`: ${names.join(', ')}.`);
  process.exit(2);
}

const interrupted = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => interrupted.abort());

async function provideServers() {
  const dev = process.env.KAFKA_BROKERS || process.env.DATABASE_URL ? undefined : findDevStack();
  if (dev) return { ...dev, stop() {} };
  return startStack({ registry: false, progress: (line) => console.error(line), signal: interrupted.signal });
}

async function runDemo({ brokers, databaseUrl, namespace }) {
  const env = {
    RIPEN_LOG_LEVEL: 'error',
    ...process.env,
    KAFKA_BROKERS: brokers.join(','),
    DATABASE_URL: databaseUrl,
    RIPEN_NAMESPACE: namespace,
    // The example's own tables go in a schema that is removed too.
    PGOPTIONS: `-c search_path=${namespace}_app`,
  };
  const demo = spawn(process.execPath, [demoOf(name)], { env, stdio: 'inherit', signal: interrupted.signal });
  const [code] = await once(demo, 'exit');
  return code ?? 1;
}

async function removeTopics(options) {
  const connections = new Connections(options);
  try {
    const { admin } = connections.kafka;
    await admin.deleteTopics((await admin.listTopics()).filter((topic) => topic.startsWith(`${options.namespace}.`)));
  } finally {
    await connections.close();
  }
}

async function runOn({ brokers, databaseUrl }) {
  const namespace = `example_${randomBytes(4).toString('hex')}`;
  const options = { brokers, databaseUrl, namespace };
  const database = new pg.Client(databaseUrl);
  await database.connect();
  let server;
  try {
    await database.query(`create schema ${namespace}_app`);
    await setup({ ...options, partitions: 1, tiers: ['5s', '10s'], horizon: '1h' });
    server = await serve({ ...options, poolSize: 4, logLevel: process.env.RIPEN_LOG_LEVEL || 'error' });
    return await runDemo(options);
  } finally {
    await server?.stop();
    await database.query(`drop schema if exists ${namespace}, ${namespace}_app cascade`).finally(() => database.end());
    await removeTopics(options);
  }
}

// A registry would keep the namespace's subjects.
delete process.env.SCHEMA_REGISTRY_URL;
let servers;
try {
  servers = await provideServers();
  process.exitCode = await runOn(servers);
} catch (error) {
  if (!interrupted.signal.aborted) console.error(`ripen: ${error.message}`);
  process.exitCode = 1;
} finally {
  await servers?.stop();
}
