/** Which way the launcher takes to get Maven, on a PATH that holds only fake programs. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findProgram } from '../../src/dev/programs.js';
import { scratchFolder } from '../files/support.js';

const APT = ['apt-get update', 'apt-get satisfy -y --no-install-recommends maven'];
const conda = (name, packages = 'maven=3') =>
  expect.stringMatching(`^${name} create --yes --prefix \\S+ --override-channels --channel conda-forge ${packages}$`);

const SYSTEM_INSTALL = '/bin/cp "$HOME/stock/mvn" "$HOME/bin"';
const CONDA_INSTALL = '/bin/mkdir -p "$4" && /bin/cp -R "$HOME/stock" "$4/bin"';
const FAKES = {
  docker: 'echo 28.0.0',
  sudo: '[ "$1" = -n ] || exec /usr/bin/env "$@"',
  ...Object.fromEntries(['micromamba', 'conda'].map((name) => [name, CONDA_INSTALL])),
  ...Object.fromEntries(['apt-get', 'dnf', 'brew'].map((name) => [name, SYSTEM_INSTALL])),
};
const JAVA = `echo 'openjdk version "21.0.1"'; echo 'Kafka Server started'`;

/** A machine with Java and these programs. `changed` gives a program another script, or with null removes it. */
function machine(programs: string[], changed = {}) {
  const home = scratchFolder();
  const write = (path, script) => writeFileSync(join(home, path), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  for (const dir of ['bin', 'stock']) mkdirSync(join(home, dir));
  write('stock/java', JAVA);
  write('stock/mvn', 'java -version && /bin/mkdir out');
  if (changed.java !== null) write('bin/java', JAVA);
  for (const name of programs)
    write(`bin/${name}`, `echo "${name} $*" >>"$HOME/calls"\n${changed[name] ?? FAKES[name]}`);

  /** Starts the stack in a process that has no terminal, or one at which `typed` is the answer to a question. */
  async function launch({ uid = 1000, typed = undefined, options = {}, until = 'Kafka: ready', env = {} } = {}) {
    const code = `process.getuid = () => ${uid};
      const { startStack } = await import(${JSON.stringify(new URL('../../dist/dev/stack.js', import.meta.url))});
      const stop = new AbortController();
      process.on('SIGINT', () => stop.abort(new Error('interrupted')));
      const progress = (line) => { if (line.startsWith('${until}')) throw new Error('${until}'); };
      await startStack({ registry: false, progress, signal: stop.signal, ...${JSON.stringify(options)} })
        .catch((error) => console.log('Ended: ' + error.message));`;
    writeFileSync(join(home, 'launch.mjs'), code);
    writeFileSync(join(home, 'calls'), '');
    const [program, ...args] =
      typed === undefined
        ? [process.execPath, 'launch.mjs']
        : [findProgram('script'), '-qc', `exec '${process.execPath}' launch.mjs`, '/dev/null'];
    const own = { HOME: home, XDG_CACHE_HOME: home, PATH: join(home, 'bin'), DATABASE_URL: 'named', ...env };
    const child = spawn(program, args, { cwd: home, env: own, detached: true, stdio: ['pipe', 'pipe', 'ignore'] });
    let output = '';
    child.stdout.on('data', (text) => {
      output += String(text).replaceAll('\r', '');
      if (output.endsWith('[y/N] ')) child.stdin.write(typed);
    });
    await once(child, 'close');
    const calls = readFileSync(join(home, 'calls'), 'utf8').split('\n').filter(Boolean);
    return { output, ended: output.split('Ended: ')[1]?.trim(), calls };
  }
  return { home, launch };
}

const ready = (calls) => ({ ended: 'Kafka: ready', calls });

test('Docker comes first, unless the data must be kept', async () => {
  const { launch } = machine(['docker', 'micromamba', 'apt-get']);
  const calls = [expect.stringMatching(/^docker version/)];
  expect(await launch({ until: 'Kafka: starting' })).toMatchObject({ ended: 'Kafka: starting', calls });
  expect(await launch({ options: { dataDir: 'kept' } })).toMatchObject(ready([conda('micromamba')]));
});

test('conda comes before the package manager, asks nothing, and runs once', async () => {
  const { launch } = machine(['docker', 'conda', 'apt-get'], { docker: 'exit 1', java: null });
  const { ended, calls, output } = await launch({ uid: 0, typed: 'n\n' });
  expect({ ended, calls }).toEqual(ready([expect.stringMatching(/^docker/), conda('conda', 'openjdk=21 maven=3')]));
  expect(output).not.toContain('[y/N]');
  expect(await launch()).toMatchObject(ready([]));
});

test('a conda that is not on PATH is found by its variable', async () => {
  const { home, launch } = machine(['conda']);
  const env = { PATH: home, JAVA_HOME: home, CONDA_EXE: join(home, 'bin', 'conda') };
  expect(await launch({ env })).toMatchObject(ready([conda('conda')]));
});

test('a conda that fails midway leaves nothing to be taken for a program', async () => {
  const { home, launch } = machine(['micromamba'], { micromamba: `${CONDA_INSTALL}; exit 1` });
  expect((await launch()).ended).toMatch(/need Maven\. \S+micromamba failed/);
  expect(readdirSync(join(home, 'ripen', 'conda'))).toEqual([]);
});

test.for([
  ['root', 0, ['apt-get'], APT],
  [
    'a user whose sudo needs no password',
    1000,
    ['dnf', 'sudo'],
    ['sudo -n true', 'sudo dnf install -y maven', 'dnf install -y maven'],
  ],
  ['a user of Homebrew', 1000, ['brew', 'sudo'], ['brew install maven']],
])('with no terminal, %s installs with the package manager', async ([, uid, programs, calls]) => {
  expect(await machine(programs).launch({ uid })).toMatchObject(ready(calls));
});

test('with no terminal and no rights, nothing is run and the error has the line', async () => {
  expect(await machine(['dnf', 'sudo'], { sudo: 'exit 1' }).launch()).toMatchObject({
    ended: 'the local servers need Maven. Install with:\n  sudo dnf install -y maven',
    calls: ['sudo -n true'],
  });
});

test('at a terminal even root is asked, and only a yes installs', async () => {
  const { home, launch } = machine(['apt-get']);
  const [ctrlC, ctrlD] = ['\x03', '\x04'];
  for (const typed of ['n\n', '\n', ctrlD]) {
    expect(await launch({ uid: 0, typed })).toMatchObject({
      ended: expect.stringContaining('Install with'),
      calls: [],
    });
  }
  expect(await launch({ uid: 0, typed: ctrlC })).toMatchObject({ ended: 'interrupted', calls: [] });
  expect(existsSync(join(home, 'bin', 'mvn'))).toBe(false);
  const agreed = await launch({ uid: 0, typed: 'y\n' });
  expect(agreed).toMatchObject(ready(APT));
  expect(agreed.output).toMatch(/need Maven:\n {2}apt-get update.* maven\nRun this now/);
});

test.for([
  ['fails', ['dnf'], { dnf: 'exit 1' }, /This failed.*\n {2}dnf install -y maven$/],
  ['installs nothing of use', ['dnf'], { dnf: 'true' }, /too old, or is not on PATH/],
  ['is not there', [], {}, /micromamba to fetch it, or start Docker/],
])('the error says so when the package manager %s', async ([, programs, changed, message]) => {
  expect((await machine(programs, changed).launch({ uid: 0 })).ended).toMatch(message);
});
