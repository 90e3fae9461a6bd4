/** Finds the programs that the local servers need, on the system or where conda put them. */

import { execFile } from 'node:child_process';
import { accessSync, constants, readdirSync, realpathSync, statSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { RipenError } from '../core/errors.js';
import { condaDir } from './cache.js';

export type Prerequisite = 'java' | 'maven' | 'postgres';

export const OLDEST_JAVA = 17;
const HOMEBREW = ['/opt/homebrew/opt', '/usr/local/opt', '/home/linuxbrew/.linuxbrew/opt'];

/** The full path of a program in the first of these folders that has it; by default, those on PATH. */
export function findProgram(name: string, dirs = (process.env.PATH ?? '').split(delimiter)): string | undefined {
  return dirs
    .filter(Boolean)
    .map((dir) => resolve(dir, name))
    .find(isExecutable);
}

/** What a program prints, or undefined if it is missing or fails. */
export function outputOf(program: string | undefined, args: string[]): Promise<string | undefined> {
  return new Promise((done) => {
    if (!program) return done(undefined);
    execFile(program, args, { timeout: 30_000 }, (error, stdout, stderr) => done(error ? undefined : stdout + stderr));
  });
}

/** A Java that can run Kafka 4. Each candidate is run, since macOS has a `java` even when none is installed. */
async function findJava(): Promise<string | undefined> {
  const { JAVA_HOME } = process.env;
  const candidates = [
    JAVA_HOME && join(JAVA_HOME, 'bin', 'java'),
    findProgram('java'),
    ...HOMEBREW.map((prefix) => join(prefix, 'openjdk', 'bin', 'java')),
    join(condaBin('java'), 'java'),
  ];
  for (const java of candidates) {
    if (!java || !isExecutable(java)) continue;
    const major = /version "(\d+)/.exec((await outputOf(java, ['-version'])) ?? '')?.[1];
    if (Number(major) >= OLDEST_JAVA) return java;
  }
  return undefined;
}

function findMaven(): string | undefined {
  return findProgram('mvn') ?? findProgram('mvn', [condaBin('maven')]);
}

/** The folder that holds `initdb` and `postgres`: by PATH, by `pg_config`, or the newest that a package installed. */
export async function findPostgres(): Promise<string | undefined> {
  const onPath = findProgram('initdb');
  const candidates = [
    onPath && dirname(realpathSync(onPath)),
    (await outputOf(findProgram('pg_config'), ['--bindir']))?.trim(),
    ...versionedBins('/usr/lib/postgresql', /^\d+$/),
    ...versionedBins('/usr', /^pgsql-\d+$/),
    ...HOMEBREW.flatMap((prefix) => versionedBins(prefix, /^postgresql(@\d+)?$/)),
    '/Applications/Postgres.app/Contents/Versions/latest/bin',
    condaBin('postgres'),
  ];
  // A client-only package has pg_config, and sometimes initdb, but no server.
  return candidates.find((dir) => dir && findProgram('initdb', [dir]) && findProgram('postgres', [dir]));
}

const PREREQUISITES = {
  java: { title: `Java ${OLDEST_JAVA} or later`, find: findJava },
  maven: { title: 'Maven', find: findMaven },
  postgres: { title: 'Postgres', find: findPostgres },
};

export async function missingOf(needed: Prerequisite[]): Promise<Prerequisite[]> {
  // No server can run as a process there: the watchdog needs a POSIX shell and process groups.
  if (process.platform === 'win32') return needed;
  const found = await Promise.all(needed.map((name) => PREREQUISITES[name].find()));
  return needed.filter((_, index) => !found[index]);
}

/** The path of `java`, of `mvn`, or of the folder of Postgres's programs. Throws if it is not installed. */
export async function requirePath(name: Prerequisite): Promise<string> {
  const path = await PREREQUISITES[name].find();
  if (!path) throw lacking([name], 'Install it: these servers cannot run in Docker.');
  return path;
}

export const requireJava = (): Promise<string> => requirePath('java');

export function listOf(names: Prerequisite[]): string {
  return new Intl.ListFormat('en-GB').format(names.map((name) => PREREQUISITES[name].title));
}

export function lacking(missing: Prerequisite[], way: string): RipenError {
  return new RipenError('not-set-up', `the local servers need ${listOf(missing)}. ${way}`);
}

function condaBin(name: Prerequisite): string {
  return join(condaDir(), name, 'bin');
}

function versionedBins(parent: string, pattern: RegExp): string[] {
  try {
    return readdirSync(parent)
      .filter((name) => pattern.test(name))
      .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
      .map((name) => join(parent, name, 'bin'));
  } catch {
    return [];
  }
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
