import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { SchemaRegistry } from '@kafkajs/confluent-schema-registry';
import { Partitioners } from 'kafkajs';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { kafkaJars } from '../../src/dev/jars.js';
import { requireJava } from '../../src/dev/programs.js';
import { install } from '../support/installation.js';
import { servers } from '../support/servers.js';
import { stockKafka } from '../support/stock-client.js';

const CODECS = ['gzip', 'snappy', 'lz4', 'zstd'];
const protocol = readFileSync(new URL('../../docs/protocol.md', import.meta.url), 'utf8');
const snippets = (language) =>
  [...protocol.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map((m) => m[1]);

let tools = {};
beforeAll(async () => {
  tools = { JAVA: await requireJava(), CLASSPATH: await kafkaJars({ tools: true }) };
}, 600_000);

/** Runs a script whose only changes are the broker's address and the namespace. */
function shell(script, { names }) {
  const console =
    'kafka-console-producer.sh() { "$JAVA" -XX:TieredStopAtLevel=1 org.apache.kafka.tools.ConsoleProducer "$@"; }';
  const local = script
    .replaceAll('localhost:9092', servers.brokers.join())
    .replaceAll('ripen.schedule', names.schedule);
  return promisify(execFile)('bash', ['-euo', 'pipefail', '-c', `${console}\n${local}`], {
    env: { ...process.env, ...tools },
  });
}

// Long and repetitive, since a client sends a batch as it is when compression would not shrink it.
const payload = { text: 'ripe '.repeat(400) };
const SENDS = {
  kcat: (codec) =>
    `echo '${JSON.stringify(payload)}' | kcat -P -b localhost:9092 -X acks=all -t ripen.schedule -z ${codec} \\
       -k ${codec} -H ripen-delay=1s -H tenant=acme`,
  java: (codec) =>
    `printf 'ripen-delay:1s,tenant:acme\\t${codec}\\t${JSON.stringify(payload)}\\n' |
       kafka-console-producer.sh --bootstrap-server localhost:9092 --topic ripen.schedule --compression-codec ${codec} \\
         --property parse.headers=true --property parse.key=true`,
};

test.for(Object.keys(SENDS))('%s schedules in all four codecs', async (client) => {
  const installation = await install();
  const got = {};
  const transaction = ({ id, payload, headers }) => {
    got[id] = { payload, tenant: headers.tenant };
  };
  await installation.serve();
  await installation.ripen.consume({ group: 'g', handlers: { default: { transaction } } });
  for (const codec of CODECS) await shell(SENDS[client](codec), installation);
  await installation.settled(CODECS.length);
  expect(got).toEqual(Object.fromEntries(CODECS.map((codec) => [codec, { payload, tenant: 'acme' }])));
});

test.for(['kcat', 'kafka-console-producer.sh'])(
  'the %s snippet of docs/protocol.md schedules and cancels',
  async (name) => {
    const installation = await install();
    await installation.serve();
    const [schedule, cancel] = snippets('sh')
      .find((snippet) => snippet.includes(name))
      .split(/^(?=# Cancel)/m);
    const standing = () => installation.ripen.get('order-expiry:17');
    await shell(schedule, installation);
    await expect.poll(standing).toMatchObject({ state: 'waiting', kind: 'order-expiry', payload: { orderId: 17 } });
    await shell(cancel, installation);
    await expect.poll(standing).toMatchObject({ state: 'cancelled' });
  },
);

test('the Avro snippets of docs/protocol.md write a command and read a delivery', async () => {
  const { names, ripen, serve, kafka, consumeAll, settled } = await install({
    partitions: 1,
    settings: { schemaRegistryUrl: servers.registryUrl },
  });
  await Promise.all([serve(), consumeAll()]);
  const client = stockKafka();
  const producer = client.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  onTestFinished(() => producer.disconnect());
  const run = (code, scope) => new (async () => {}).constructor(...Object.keys(scope), code)(...Object.values(scope));
  const [write, read] = snippets('js');

  const writing = write.replace(/^import .*/, '').replaceAll('ripen.schedule', names.schedule);
  const process = { env: { SCHEMA_REGISTRY_URL: servers.registryUrl } };
  const registry = await run(`${writing}; return registry;`, { SchemaRegistry, producer, process });
  await expect.poll(() => ripen.get('order-expiry:17')).toMatchObject({ state: 'waiting', payload: { orderId: 17 } });

  await ripen.schedule({ id: 'now', kind: 'k', payload: 7, delay: '0s' });
  const [{ due_at }] = await settled(1);
  const [message] = (await kafka.read({ topic: names.ready('ordinary'), partition: 0, offset: 0 }, 1 << 20)).records;
  const delivery = await run(`${read}; return [id, kind, String(payload), +dueAt];`, { registry, message });
  expect(delivery).toEqual(['now', 'k', '7', due_at.getTime()]);
});
