// The examples in other languages, each run as examples/README.md says.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../../src/dev/ports.js';
import { listDead, redriveDead } from '../../src/ops/dead-letters/dead-letters.js';
import { untilCount } from '../flow/support.js';
import { install, until } from '../support/installation.js';

// Debian's packages are for its own Python, which need not be the first on the path.
const PYTHON = process.env.PYTHON ?? '/usr/bin/python3';
const folder = mkdtempSync(join(tmpdir(), 'ripen-examples-'));
let t: Awaited<ReturnType<typeof install>>;
const TOKEN = { RIPEN_HTTP_TOKEN: randomBytes(24).toString('hex') };
let port: number;
let cleanUp = async () => {};

beforeAll(async () => {
  for (const name of ['python', 'spring']) cpSync(`examples/${name}`, folder, { recursive: true });
  t = await install({ finished: (step) => (cleanUp = step), partitions: 1, tiers: ['5s'] });
  port = await freePort();
  const serve = t.cli(['serve', '--port', String(port), '--target-topics', `${t.namespace}.*`], TOKEN);
  await until(() => expect(serve.stderr).toContain('listening'));
});
afterAll(() => cleanUp().finally(() => rmSync(folder, { recursive: true })));

function start(finished, [program, ...args], env = {}) {
  const started = spawn(program, args, { cwd: folder, env: { ...t.env, ...env } });
  const child = { stdout: '', stderr: '', exited: once(started, 'close'), process: started };
  started.stdout.on('data', (text) => (child.stdout += text));
  started.stderr.on('data', (text) => (child.stderr += text));
  finished(() => started.kill('SIGKILL') && child.exited);
  return child;
}

const CONSUMERS = {
  python: async () => [PYTHON, 'retry_demo.py'],
  async spring() {
    const run = (program, ...args) => promisify(execFile)(program, args, { cwd: folder });
    await run('mvn', '--batch-mode', '--quiet', 'dependency:copy-dependencies', '-DoutputDirectory=lib');
    await run('javac', '-J-XX:TieredStopAtLevel=1', '-cp', 'lib/*', 'Demo.java', 'RipenRetry.java');
    return ['java', '-XX:TieredStopAtLevel=1', '-cp', 'lib/*:.', 'Demo'];
  },
};

test.concurrent.for(Object.keys(CONSUMERS))(
  'the %s consumer retries, files a dead letter, and takes its redrive',
  { timeout: 400_000 },
  async (name, { expect, onTestFinished }) => {
    const [topic, retryTopic] = ['', '.retry'].map((suffix) => `${t.namespace}.${name}${suffix}`);
    const spec = { partitions: 1, replicationFactor: 1, config: {} };
    await t.kafka.admin.createTopics([topic, retryTopic].map((each) => ({ topic: each, ...spec })));
    const orders = Object.entries({ [`${name}-dead`]: '4', late: '3', prompt: '1' });
    const records = orders.map(([key, value]) => ({ key, value: Buffer.from(value) }));
    await t.kafka.writer.send({ topic, partition: 0 }, records, { timeoutMs: 60_000 });
    const consumer = start(onTestFinished, [...(await CONSUMERS[name]()), topic, retryTopic, '100ms,200ms']);

    const shipped = ['prompt shipped on attempt 1', 'late shipped on attempt 3'];
    const hasShipped = () => expect(consumer.stdout.trim().split('\n'), consumer.stderr).toEqual(shipped);
    await until(hasShipped);
    const rt = await t.connections.runtime();
    const filter = { error: name === 'spring' ? 'IllegalStateException' : 'RuntimeError' };
    const error = expect.stringContaining('the warehouse is down on attempt 3');
    await until(async () =>
      expect((await listDead(rt, filter)).items).toMatchObject([{ reason: 'retries-exhausted', attempts: 3, error }]),
    );
    await redriveDead(rt, filter, { execute: true });
    shipped.push(`${name}-dead shipped on attempt 4`);
    await until(hasShipped);

    consumer.process.kill('SIGTERM');
    // Java runs its shutdown hooks, and then exits with 128 plus the signal's number.
    expect(await consumer.exited, consumer.stderr).toEqual([name === 'spring' ? 143 : 0, null]);
  },
);

test.concurrent('the pull worker has one effect each, though it dies before it settles', async (context) => {
  const { expect, onTestFinished: finished } = context;
  const losesSettles = createServer((incoming, response) => {
    const { url: path, method, headers } = incoming;
    if (path.endsWith('/settle')) return response.destroy();
    const forwarded = request({ host: '127.0.0.1', port, path, method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forwarded).on('error', () => response.destroy());
  }).listen(0, '127.0.0.1');
  await once(losesSettles, 'listening');
  finished(() => void losesSettles.close().closeAllConnections());
  const env = { PGOPTIONS: `-c search_path=${t.namespace}`, no_proxy: '127.0.0.1', ...TOKEN };
  const worker = (at, lease) =>
    start(finished, [PYTHON, 'pull_demo.py', `http://127.0.0.1:${at}`, t.env.DATABASE_URL, lease], env);
  const credit = (id, cents) => t.ripen.schedule({ id, kind: 'credit', delay: '0s', payload: { cents } });
  const credits = () => t.sql('select id, cents from {ns}.credits order by id');

  await credit('a', 5);
  const first = worker(losesSettles.address().port, '2s');
  await first.exited;
  expect(await credits(), first.stderr).toEqual([{ id: 'a', cents: 5 }]);

  await Promise.all([credit('b', 7), credit('refused', -1)]);
  const second = worker(port, '60s');
  await untilCount(t, `deliveries where group_name = 'wallet' and outcome = 'delivered'`, 2);
  await until(async () => expect((await t.ripen.get('refused')).deliveries[0].lastError).toContain('CheckViolation'));
  expect((await t.ripen.get('a')).deliveries).toMatchObject([{ attempts: 2 }]);
  expect(await credits()).toEqual([
    { id: 'a', cents: 5 },
    { id: 'b', cents: 7 },
  ]);

  second.process.kill('SIGTERM');
  expect(await second.exited, second.stderr).toEqual([0, null]);
});

test.for(['spring/RipenRetry.java', 'python/ripen_retry.py', 'python/ripen_pull.py'])(
  'the part to copy, %s, is under 50 lines',
  (file) => {
    expect(readFileSync(`examples/${file}`, 'utf8').split('\n').length).toBeLessThan(50);
  },
);
