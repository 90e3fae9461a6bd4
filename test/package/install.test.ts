import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import pg from 'pg';
import { afterAll, test, vi } from 'vitest';
import { install, until } from '../support/installation.js';
import { brokenLinks } from '../support/links.js';
import { servers } from '../support/servers.js';
import { addProgram, clean, pack, project, ROOT, run, SLOW_MS } from './support.js';

// Too heavy to be development dependencies of every checkout.
const TOOLS = ['esbuild@0.28.2', 'webpack@5.114.2', 'jest@30.5.2'];

vi.setConfig({ testTimeout: SLOW_MS });
const scratch = mkdtempSync(join(tmpdir(), 'ripen-package-'));
const tool = (name, from = ROOT) => join(from, 'node_modules', '.bin', name);
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** Work that several tests share, begun by the first that needs it. */
function shared(make) {
  let made;
  return () => (made ??= make());
}

const tarball = shared(() => pack(scratch));
const tools = shared(() => project(join(scratch, 'tools'), TOOLS));
const apps = {
  tarball: shared(async () => project(join(scratch, 'tarball'), [await tarball()])),
  // The git URL installs the last commit, not the working tree.
  git: shared(() => project(join(scratch, 'git'), [`git+${pathToFileURL(ROOT).href.replace(/\/$/, '')}`])),
};
const SOURCES = Object.keys(apps);
const cleanups: (() => unknown)[] = [];
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));
const installation = shared(async () => {
  const settings = { schemaRegistryUrl: servers.registryUrl };
  const installed = await install({
    finished: (cleanup) => cleanups.push(cleanup),
    partitions: 1,
    tiers: ['5s'],
    settings,
  });
  await installed.serve();
  return installed;
});

/** Starts a program in a process group of its own, which is sent SIGINT, as by Ctrl-C, when the test ends. */
function start(onTestFinished, cwd, program, args, env = clean) {
  const child = spawn(program, args, { cwd, env, detached: true });
  const started = { stdout: '', stderr: '', ended: false, exited: once(child, 'close'), interrupt };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (started[name] += text));
  child.on('close', () => (started.ended = true));
  function interrupt() {
    if (!started.ended) process.kill(-child.pid, 'SIGINT');
    return started.exited;
  }
  onTestFinished(async () => void (await interrupt()));
  return started;
}

/** Writes the README's program into a project, and returns the name of the file to run. */
async function addReadmeProgram(app) {
  const [, language, program] = /```(ts|js)\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));
  writeFileSync(join(app, `readme.${language}`), program);
  const strictly = ['--strict', '--module', 'nodenext', '--target', 'es2023', '--types', 'node'];
  if (language === 'ts') await run(app, tool('tsc'), [...strictly, 'readme.ts']);
  return 'readme.js';
}

async function delivered(databaseUrl, namespace) {
  const client = new pg.Client(databaseUrl);
  await client.connect();
  const text = `select from ${namespace}.deliveries where outcome = 'delivered'`;
  return (await client.query(text).finally(() => client.end())).rowCount;
}

async function expectDelivery(expect, program, databaseUrl, namespace) {
  const isOver = async () => expect(program.ended || (await delivered(databaseUrl, namespace)) > 0).toBe(true);
  await vi.waitFor(isOver, { timeout: 240_000, interval: 500 });
  expect(await delivered(databaseUrl, namespace), program.stderr).toBeGreaterThan(0);
}

// Five tests run at a time, so the slowest come first.

test.concurrent("from a git URL, `npx ripen serve` runs the README's program", async ({ expect, onTestFinished }) => {
  const app = await apps.git();
  const { env, namespace } = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s'] });
  start(onTestFinished, app, 'npx', ['--no', '--', 'ripen', 'serve', '--port', '0'], env);
  const readme = start(onTestFinished, app, process.execPath, [await addReadmeProgram(app)], env);
  await expectDelivery(expect, readme, servers.databaseUrl, namespace);
});

test.concurrent("from a tarball, `npx ripen dev` runs the README's program, and leaves nothing running", async ({
  expect,
  onTestFinished,
}) => {
  const app = await apps.tarball();
  const dev = start(onTestFinished, app, 'npx', ['--no', '--', 'ripen', 'dev', '--json', '--port', '0']);
  await until(() => expect(dev.ended || dev.stdout.includes('\n')).toBe(true), SLOW_MS);
  expect(dev.ended, dev.stderr).toBe(false);
  const { dashboard, databaseUrl, schemaRegistryUrl } = JSON.parse(dev.stdout);
  expect(await (await fetch(dashboard)).text()).toMatch(/<!doctype html>/i);
  expect(await (await fetch(`${dashboard}/dashboard/main.js`)).text()).toContain('Includes Preact');

  const readme = start(onTestFinished, app, process.execPath, [await addReadmeProgram(app)]);
  await expectDelivery(expect, readme, databaseUrl, 'ripen');

  await readme.interrupt();
  await dev.interrupt();
  await expect(delivered(databaseUrl, 'ripen')).rejects.toThrow('ECONNREFUSED');
  for (const url of [dashboard, schemaRegistryUrl]) await expect(fetch(url)).rejects.toThrow('fetch failed');
});

// pg looks for its optional addon inside a try, of which webpack warns every user of pg.
const WEBPACK = `const [webpack, entry, path] = process.argv.slice(1);
  require(webpack)({ mode: 'production', target: 'node', entry, output: { path, filename: 'main.js' } }, (error, stats) => {
    if (error) throw error;
    const { errors, warnings } = stats.toJson('errors-warnings');
    const faults = [...errors, ...warnings].filter(({ message }) => !message.includes("Can't resolve 'pg-native'"));
    if (faults.length > 0) throw new Error(JSON.stringify(faults));
  });`;

/** Each tool is told only that the bundle is for Node, and where it goes. */
const BUNDLERS = {
  esbuild: (from, entry, out) => [tool('esbuild', from), [entry, '--bundle', '--platform=node', `--outdir=${out}`]],
  webpack: (from, entry, out) => [
    process.execPath,
    ['--input-type=commonjs', '-e', WEBPACK, join(from, 'node_modules', 'webpack'), entry, out],
  ],
};

test.concurrent.for(Object.keys(BUNDLERS))('a bundle by %s works with no node_modules', async (name, { expect }) => {
  const [app, from, { env, sql }] = await Promise.all([apps.tarball(), tools(), installation()]);
  const [entry, out] = [join(app, name, 'main.js'), join(scratch, name)];
  addProgram('round-trip.js', join(app, name, 'round-trip.js'));
  writeFileSync(entry, `import { roundTrip } from './round-trip.js';\nroundTrip('${name}').then(console.log);`);
  await run(app, ...BUNDLERS[name](from, entry, out));

  expect(await run(out, process.execPath, ['main.js'], env)).toBe('10000\n');
  const series = () => sql('select rule from {ns}.series where id = $1', [`${name}:series`]);
  await until(async () => expect(await series()).toEqual([{ rule: expect.stringContaining('SUN,MON,FRI,SAT') }]));
});

test.concurrent('the test kit runs in Jest, given the one setting', async ({ expect }) => {
  const [app, from] = await Promise.all([apps.tarball(), tools()]);
  addProgram('kit.jest.cjs', join(app, 'kit.test.cjs'));
  const env = { ...clean, NODE_OPTIONS: '--experimental-vm-modules' };
  const report = await run(app, tool('jest', from), ['--json', `--cacheDirectory=${join(scratch, 'jest')}`], env);
  expect(JSON.parse(report)).toMatchObject({ success: true, numPassedTests: 1 });
});

test.concurrent('publint and attw find no fault', async ({ expect }) => {
  await expect(run(ROOT, tool('publint'), [await tarball(), '--strict'])).resolves.toContain('All good');
  await expect(run(ROOT, tool('attw'), [await tarball(), '--profile', 'esm-only'])).resolves.toContain('ripen/testing');
});

test.concurrent.for(SOURCES)('%s: require works, and so do the other exports', async (source, { expect }) => {
  const code = `const [ripen, kit, schema] = [require('ripen'), require('ripen/testing'), require.resolve('ripen/schemas/commands.avsc')];
      console.log(typeof ripen.connect, typeof ripen.webhook, Object.keys(kit).length > 0, require('fs').existsSync(schema));`;
  const required = run(await apps[source](), process.execPath, ['--input-type=commonjs', '-e', code]);
  if (process.features.require_module) expect(await required).toBe('function function true true\n');
  else await expect(required).rejects.toThrow('ERR_REQUIRE_ESM');
});

test.concurrent.for(SOURCES)(
  '%s: the docs are there, and every link in them leads somewhere',
  async (source, { expect }) => {
    const installed = join(await apps[source](), 'node_modules', 'ripen');
    expect(readdirSync(join(installed, 'docs'))).toEqual(readdirSync(join(ROOT, 'docs')));
    expect(brokenLinks(installed)).toEqual([]);
  },
);
