import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);
const manifest = require.resolve('typescript/package.json');
const TSC = join(dirname(manifest), require(manifest).bin.tsc);

/** Runs tsc on a project folder, and returns its complaints: empty if there are none. */
export function compile(project: string): Promise<string> {
  return new Promise((resolve) => {
    execFile(process.execPath, [TSC, '--project', project, '--pretty', 'false'], (error, stdout) =>
      resolve(error ? stdout || error.message : ''),
    );
  });
}
