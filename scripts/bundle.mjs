// Writes dist/library/ and dist/vendor/. "Bundling" in src/ARCHITECTURE.md says why each is there.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { builtinModules } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';
import { esmExternalRequirePlugin } from 'rolldown/plugins';

const root = fileURLToPath(new URL('../', import.meta.url));
const { exports, dependencies, peerDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

/** Development dependencies that src/lazy.cts loads. Only what each one's main entry reaches is shipped. */
const VENDORED = ['cron-parser', 'cronstrue', 'hysnappy', 'temporal-polyfill'];
/** A producer would load over a hundred files of these. OpenTelemetry's copies in a process share their state. */
const INLINED = ['kafkajs', '@opentelemetry/api'];

const packageOf = (path) => /^(@[^/]+\/)?[^/]*/.exec(path)[0];

/** The licence of each package that has code in the chunk. */
function licences({ moduleIds }) {
  const paths = moduleIds
    .map((id) => id.replaceAll('\\', '/').split('/node_modules/'))
    .filter((parts) => parts.length > 1);
  const folders = new Map(
    paths.map((parts) => [packageOf(parts.at(-1)), parts.with(-1, packageOf(parts.at(-1))).join('/node_modules/')]),
  );
  const notices = [...folders].map(([name, folder]) => {
    const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
    return `/*! Includes ${name}.\n${readFileSync(join(folder, file), 'utf8')}*/`;
  });
  return notices.join('\n');
}

const common = { cwd: root, resolve: { conditionNames: ['module', 'import', 'default'] } };

await build(
  VENDORED.map((name) => ({
    ...common,
    input: name,
    platform: 'node',
    output: { file: `dist/vendor/${name}.cjs`, format: 'cjs', postBanner: licences },
  })),
);

const entries = Object.values(exports)
  .filter((entry) => entry.types)
  .map(({ types, default: file }) => [/library\/(.*)\.js$/.exec(file)[1], types.replace(/d\.ts$/, 'js')]);

const packages = Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !INLINED.includes(name));

rmSync(join(root, 'dist/library'), { recursive: true, force: true });
await build({
  ...common,
  input: Object.fromEntries(entries),
  external: (id) => id.startsWith('#') || id.startsWith('node:') || packages.includes(packageOf(id)),
  // kafkajs requires Node's modules. Imports take the place of that, since users' bundlers cannot follow createRequire.
  plugins: [esmExternalRequirePlugin({ external: builtinModules })],
  platform: 'neutral',
  output: {
    dir: 'dist/library',
    chunkFileNames: '[name].js',
    postBanner: licences,
    minifyInternalExports: false,
    comments: false,
    // Everything that `ripen` itself imports is one file, whichever other entries share it.
    codeSplitting: { groups: [{ name: 'producer', test: /dist[\\/]index\.js$/ }] },
  },
});
