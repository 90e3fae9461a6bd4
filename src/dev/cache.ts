/** Where downloads are kept from one run to the next. */

import { homedir } from 'node:os';
import { join } from 'node:path';

export function cacheDir(parent = join(homedir(), '.cache')): string {
  return join(process.env.XDG_CACHE_HOME || parent, 'ripen');
}

/** Holds a link, named after each program from conda, to its environment. */
export function condaDir(): string {
  // Under root, Postgres runs as another user, who may not enter root's home.
  return join(process.getuid?.() === 0 ? cacheDir('/var/cache') : cacheDir(), 'conda');
}
