// Writes dist/library/ and dist/vendor/. "Bundling" in src/ARCHITECTURE.md says why each is there.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { builtinModules } from 'node:module';
import { join, parse } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

const root = fileURLToPath(new URL('../', import.meta.url));
const { exports, dependencies, peerDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

/** Development dependencies that are shipped as one file each, for `#lazy` and `#zod`. Installed whole, they take 16 MB. */
const VENDORED = ['cron-parser.cjs', 'cronstrue.cjs', 'hysnappy.cjs', 'temporal-polyfill.cjs', 'zod.js'];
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
  VENDORED.map((file) => ({
    ...common,
    input: parse(file).name,
    platform: 'node',
    output: { file: `dist/vendor/${file}`, format: file.endsWith('.cjs') ? 'cjs' : 'esm', postBanner: licences },
  })),
);

const entries = Object.values(exports)
  .filter((entry) => entry.module)
  .map(({ module, default: file }) => [/library\/(.*)\.js$/.exec(file)[1], module]);

const packages = Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !INLINED.includes(name));

/**
 * kafkajs requires Node's own modules. Users' bundlers cannot follow `createRequire`, and an import runs all of a
 * module's lazy getters, which for `util` alone takes a tenth of a producer's start.
 */
const builtins = {
  name: 'builtins',
  resolveId: (id) => (builtinModules.includes(id) ? `\0${id}.cjs` : null),
  load(id) {
    const name = id.slice(1, -'.cjs'.length);
    return builtinModules.includes(name) ? `module.exports = process.getBuiltinModule('${name}');` : null;
  },
};

rmSync(join(root, 'dist/library'), { recursive: true, force: true });
await build({
  ...common,
  input: Object.fromEntries(entries),
  external: (id) => id.startsWith('#') || id.startsWith('node:') || packages.includes(packageOf(id)),
  plugins: [builtins],
  platform: 'neutral',
  output: {
    dir: 'dist/library',
    chunkFileNames: '[name].js',
    postBanner: licences,
    minifyInternalExports: false,
    comments: { jsdoc: false, legal: false, annotation: true },
    // One character beyond Latin-1 would double the size of the text that V8 has to scan.
    minify: { compress: false, mangle: false, codegen: { removeWhitespace: false, asciiOnly: true } },
    // Everything that `ripen` itself imports is one file, whichever other entries share it.
    codeSplitting: { groups: [{ name: 'producer', test: /dist[\\/]index\.js$/ }] },
  },
});
