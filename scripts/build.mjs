// Compiles src/ to dist/, makes the command executable, which tsc does not, and bundles the dashboard and the library.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../', import.meta.url));
const read = (path) => JSON.parse(readFileSync(path, 'utf8'));

function findCompiler() {
  try {
    const manifest = createRequire(import.meta.url).resolve('typescript/package.json');
    return join(dirname(manifest), read(manifest).bin.tsc);
  } catch {
    console.error('Building needs TypeScript. Run `npm ci --include=dev`, or install with --ignore-scripts.');
    process.exit(1);
  }
}

const { status } = spawnSync(process.execPath, [findCompiler()], { cwd: root, stdio: ['ignore', 2, 2] });
// tsc writes its output even when it reports errors.
for (const command of Object.values(read(join(root, 'package.json')).bin)) {
  if (existsSync(join(root, command))) chmodSync(join(root, command), 0o755);
}
if (status !== 0) process.exit(status ?? 1);

const { build } = await import('rolldown');
const [source, built] = [join(root, 'dashboard'), join(root, 'dist/dashboard')];
cpSync(source, built, { recursive: true, filter: (path) => !/\.(tsx?|json)$/.test(path) });
const licence = readFileSync(join(root, 'node_modules/preact/LICENSE'), 'utf8');
await build({
  input: join(source, 'main.tsx'),
  tsconfig: join(source, 'tsconfig.json'),
  output: { file: join(built, 'main.js'), banner: `/*! Includes Preact.\n${licence}*/` },
});
await import('./embed.mjs');
await import('./bundle.mjs');
