/** The sides of an upgrade: the releases, built from git, and this checkout. */
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

const ROOT = fileURLToPath(new URL('../../', import.meta.url));
const COMMITS = {
  '0.1': 'a658eeedf56c7c7e88f5d4c3a04eca13dc73fb5f',
  '0.2': '4643f870aeac4cbaaf17538e2995c35657db6ad7',
};

export type Version = keyof typeof COMMITS;

/** A build's public entry points, as its own package.json names them. */
export interface Release {
  name: 'old' | 'new';
  cli: string;
  library: string;
}

const run = (cwd: string, program: string, ...args: string[]) => promisify(execFile)(program, args, { cwd });

function releaseIn(dir: string, name: Release['name']): Release {
  const { bin, exports } = JSON.parse(readFileSync(join(dir, 'package.json'), 'utf8'));
  return { name, cli: join(dir, bin.ripen), library: pathToFileURL(join(dir, exports['.'].default)).href };
}

export const thisCheckout = (): Release => releaseIn(ROOT, 'new');

/** Builds it once, with its own locked dependencies, and keeps it beside the servers' jars. */
export async function released(version: Version): Promise<Release> {
  const commit = COMMITS[version];
  await run(ROOT, 'git', 'cat-file', '-e', `${commit}^{commit}`).catch((cause) => {
    const message =
      `The upgrade test builds commit ${commit}, which git cannot find here. ` +
      'In a shallow clone, run `git fetch --unshallow`. A source archive has no history: clone the repository.';
    throw new Error(message, { cause });
  });
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'ripen');
  const built = join(cache, `release-${commit.slice(0, 12)}`);
  if (!existsSync(built)) await build(commit, cache, built);
  return releaseIn(built, 'old');
}

/** The folder takes its name only when it is whole, so a build that was interrupted is never used. */
async function build(commit: string, cache: string, built: string): Promise<void> {
  mkdirSync(cache, { recursive: true });
  const dir = mkdtempSync(join(cache, 'building-'));
  try {
    await run(ROOT, 'git', 'archive', '--output', join(dir, 'source.tar'), commit);
    await run(dir, 'tar', '-xf', 'source.tar');
    await run(dir, process.execPath, 'scripts/bootstrap.mjs');
    // Another run may have finished first.
    if (!existsSync(built)) renameSync(dir, built);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
