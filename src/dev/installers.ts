/**
 * Gets the programs that the local servers need. Conda is tried first, because it needs no rights and writes only to
 * caches. The system's package manager changes the machine, so whoever is at the terminal is asked.
 */

import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, openSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { ReadStream } from 'node:tty';
import { condaDir } from './cache.js';
import type { LaunchOptions } from './local-server.js';
import { findProgram, lacking, listOf, missingOf, OLDEST_JAVA, outputOf, type Prerequisite } from './programs.js';

type InstallOptions = Pick<LaunchOptions, 'progress' | 'signal'>;
type Packages = Record<Prerequisite, string>;

const CONDA_PACKAGES: Packages = { java: 'openjdk=21', maven: 'maven=3', postgres: 'postgresql=17' };

interface PackageManager extends Packages {
  program: string;
  /** Shell commands. The packages are added to the last. */
  steps: string[];
  runsAsUser?: boolean;
}

const PACKAGE_MANAGERS: PackageManager[] = [
  {
    program: 'apt-get',
    steps: ['apt-get update', 'DEBIAN_FRONTEND=noninteractive apt-get satisfy -y --no-install-recommends'],
    // The default Java of Ubuntu 22.04 is too old, and Debian 13 has no Java 17.
    java: `'default-jre-headless (>= 2:1.${OLDEST_JAVA}) | openjdk-${OLDEST_JAVA}-jre-headless'`,
    maven: 'maven',
    postgres: 'postgresql',
  },
  {
    program: 'dnf',
    steps: ['dnf install -y'],
    java: 'java-latest-openjdk-headless',
    maven: 'maven',
    postgres: 'postgresql-server',
  },
  {
    program: 'pacman',
    steps: ['pacman -S --noconfirm'],
    java: 'jre-openjdk-headless',
    maven: 'maven',
    postgres: 'postgresql',
  },
  { program: 'apk', steps: ['apk add'], java: 'openjdk21-jre-headless', maven: 'maven', postgres: 'postgresql' },
  {
    program: 'brew',
    steps: ['brew install'],
    runsAsUser: true,
    java: 'openjdk',
    maven: 'maven',
    postgres: 'postgresql@17',
  },
];

/** Installs those of `needed` that this machine lacks, or throws an error that says how to. */
export async function installMissing(needed: Prerequisite[], options: InstallOptions = {}): Promise<void> {
  const missing = await missingOf(needed);
  if (missing.length === 0) return;
  if (process.platform === 'win32') throw lacking(missing, 'Run this in WSL, or start Docker.');
  // Conda is often a shell function, whose program is not on PATH.
  const candidates = ['micromamba', 'mamba', 'conda', process.env.MAMBA_EXE, process.env.CONDA_EXE];
  const conda = candidates.map((name) => name && findProgram(name)).find(Boolean);
  await (conda ? installWithConda(conda, missing, options) : installWithPackageManager(missing, options));
  const left = await missingOf(missing);
  if (left.length > 0) throw lacking(left, 'What was installed is too old, or is not on PATH.');
}

/** An environment cannot be moved. It is made under a new name and then linked to, so a half-made one is never used. */
async function installWithConda(conda: string, missing: Prerequisite[], options: InstallOptions): Promise<void> {
  options.progress?.(`Installing ${listOf(missing)} from conda-forge into ${condaDir()} (first run only)`);
  const name = `env-${randomBytes(4).toString('hex')}`;
  const prefix = join(condaDir(), name);
  const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  mkdirSync(condaDir(), { recursive: true });
  if (!(await succeeds(conda, [...args, ...missing.map((each) => CONDA_PACKAGES[each])], options.signal))) {
    rmSync(prefix, { recursive: true, force: true });
    options.signal?.throwIfAborted();
    throw lacking(missing, `${conda} failed, as it says above. Mend that, and try again.`);
  }
  for (const each of missing) {
    rmSync(join(condaDir(), each), { force: true });
    symlinkSync(name, join(condaDir(), each));
  }
}

async function installWithPackageManager(missing: Prerequisite[], { progress, signal }: InstallOptions): Promise<void> {
  const manager = PACKAGE_MANAGERS.find(({ program }) => findProgram(program));
  if (!manager) throw lacking(missing, 'Install what is missing, or micromamba to fetch it, or start Docker.');
  const needsSudo = !manager.runsAsUser && process.getuid?.() !== 0;
  const steps = manager.steps.map((step) => (needsSudo ? `sudo ${step}` : step));
  // One source of packages that is out of order fails `apt-get update`, and need not stop the next step.
  const line = [steps.join('; '), ...missing.map((each) => manager[each])].join(' ');

  const answer = await ask(`The local servers need ${listOf(missing)}:\n  ${line}\nRun this now? [y/N] `, signal);
  signal?.throwIfAborted();
  const hasRights = async () => !needsSudo || (await outputOf(findProgram('sudo'), ['-n', 'true'])) !== undefined;
  const mayRun = answer === undefined ? await hasRights() : /^y(es)?$/i.test(answer.trim());
  if (!mayRun) throw lacking(missing, `Install with:\n  ${line}`);

  progress?.(`Installing ${listOf(missing)}: ${line}`);
  // It is not given the signal, since a package manager that is stopped midway can leave the system broken.
  const isInstalled = await succeeds('/bin/sh', ['-c', line]);
  signal?.throwIfAborted();
  if (!isInstalled) throw lacking(missing, `This failed, as it says above:\n  ${line}`);
}

/** The line that is typed at the terminal, wherever the standard streams lead. Undefined if there is no terminal. */
async function ask(question: string, signal?: AbortSignal): Promise<string | undefined> {
  let terminal: ReadStream;
  try {
    terminal = new ReadStream(openSync('/dev/tty', 'r'));
  } catch {
    return undefined;
  }
  try {
    writeFileSync('/dev/tty', question);
    for await (const line of createInterface({ input: terminal, signal })) return line;
    return '';
  } finally {
    terminal.destroy();
  }
}

/** Runs a program to its end. Its output goes to stderr, because stdout may be for JSON. */
function succeeds(program: string, args: string[], signal?: AbortSignal): Promise<boolean> {
  const child = spawn(program, args, { stdio: ['ignore', 2, 2], signal }).on('error', () => {});
  return new Promise((done) => child.once('close', (code) => done(code === 0)));
}
