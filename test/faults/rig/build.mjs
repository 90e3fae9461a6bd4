/** A private copy of the build, so that a run is not disturbed by a rebuild, and can be patched. */
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const ROOT = fileURLToPath(new URL('../../../', import.meta.url));

/** Each patch is `{ file, find, put }`, and `find` must occur exactly once. */
export function copyBuild(dir, patches = [], from = ROOT) {
  for (const part of ['dist', 'migrations', 'schemas', 'package.json']) {
    cpSync(join(from, part), join(dir, part), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
  for (const { file, find, put } of patches) {
    const pieces = readFileSync(join(dir, file), 'utf8').split(find);
    if (pieces.length !== 2) throw new Error(`${file} has "${find}" ${pieces.length - 1} times. Update the patch.`);
    writeFileSync(join(dir, file), pieces.join(put));
  }
  const url = (file) => pathToFileURL(join(dir, 'dist', file)).href;
  return { dir, cli: join(dir, 'dist/cli/main.js'), library: url('index.js'), load: (file) => import(url(file)) };
}
