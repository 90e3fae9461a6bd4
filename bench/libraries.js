// Are Ripen's own CSV splitter, Avro reader and Avro writer worth keeping? Runs the benchmark's real scenarios on two private
// copies of the build, one of them with a library put in, in pairs whose order alternates.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command, Option } from 'commander';
import { median } from './harness/numbers.js';
import { openServers } from './harness/servers.js';
import { format } from './report/labels.js';
import { table } from './report/tables.js';

const ROOT = fileURLToPath(new URL('../', import.meta.url));
/** Ripen's own code stays only if it is this much faster for its users. */
const WORTHWHILE = 1.2;

/** Each patch is `[find, put]`, and `find` must occur exactly once in the build. `lib` is the module in libraries/. */
const CONTESTS = {
  'csv-parse': {
    scenario: 'import-1m',
    size: 0.5,
    figures: { linesPerS: 'Lines imported per second' },
    patches: [['return new CsvRows(', 'return new (lib.withCsvParse(CsvRows))(']],
  },
  avsc: {
    scenario: 'drain-200k',
    size: 1,
    figures: { drainPerS: 'Drained per second' },
    patches: [
      [
        '= readCommand(input, arrival, index);',
        '= lib.readCommand(input, () => derivedCommandId(arrival.position, index));',
      ],
      ['all(bodies, readReminder)', 'all(bodies, lib.readReminder)'],
      ['one(value, readBundle)', 'one(value, lib.readBundle)'],
      ['all(values, readDelivery)', 'all(values, lib.readDelivery)'],
    ],
  },
  'avsc-writer': {
    scenario: 'drain-200k',
    size: 1,
    figures: { schedulePerS: 'Scheduled per second' },
    patches: [
      ['value: encodeCommands(prefix, commands)', 'value: lib.encodeCommands(prefix, commands)'],
      ['        encodeReminder,', 'encodeReminder: lib.encodeReminder,'],
      ['        encodeBundle,', 'encodeBundle: lib.encodeBundle,'],
    ],
  },
};

const flags = new Command('node bench/libraries.js')
  .addOption(new Option('--only <library>', 'run one comparison').choices(Object.keys(CONTESTS)))
  .option('--rounds <n>', 'pairs of runs', Number, 3)
  .option('--scale <factor>', 'multiply sizes', Number, 1)
  .parse()
  .opts();
if (!(flags.rounds >= 1 && flags.scale > 0)) throw new Error('--rounds must be 1 or more, and --scale more than zero.');

const scratch = mkdtempSync(join(tmpdir(), 'ripen-libraries-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

function copyBuild(name, patches) {
  const dir = join(scratch, name);
  mkdirSync(dir);
  for (const part of ['dist', 'bench', 'migrations', 'schemas', 'package.json']) {
    cpSync(join(ROOT, part), join(dir, part), { recursive: true, filter: (path) => !path.endsWith('/node_modules') });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
  const modules = readdirSync(join(dir, 'dist'), { recursive: true }).filter(
    (file) => file.endsWith('.js') && !file.startsWith('library'),
  );
  const paths = modules.map((file) => join(dir, 'dist', file));
  const head = `import * as lib from ${JSON.stringify(join(dir, 'bench/libraries', `${name}.js`))};\n`;
  for (const [find, put] of patches) {
    const places = paths.flatMap((path) => Array(readFileSync(path, 'utf8').split(find).length - 1).fill(path));
    if (places.length !== 1) throw new Error(`The build has "${find}" ${places.length} times. Update the patch.`);
    const text = readFileSync(places[0], 'utf8').replace(find, put);
    writeFileSync(places[0], text.startsWith(head) ? text : head + text);
  }
  return dir;
}

/** The figures of one run, which has checked that every reminder arrived. */
function run(dir, { scenario, size }) {
  const args = ['--only', scenario, '--systems', 'ripen', '--runs', '1', '--no-save', '--scale', size * flags.scale];
  const env = { ...process.env, KAFKA_BROKERS: servers.brokers.join(','), DATABASE_URL: servers.databaseUrl };
  const { status, stderr } = spawnSync(process.execPath, [join(dir, 'bench/run.js'), ...args], {
    env,
    encoding: 'utf8',
  });
  if (status !== 0) throw new Error(`${scenario} failed:\n${stderr}`);
  return JSON.parse(/, run 1, \d+ s: (.*)/.exec(stderr)[1]);
}

const libraries = flags.only ? [flags.only] : Object.keys(CONTESTS);
const dirs = { own: copyBuild('own', []) };
for (const library of libraries) dirs[library] = copyBuild(library, CONTESTS[library].patches);
const servers = await openServers();
const rows = [];
try {
  for (const library of libraries) {
    const pairs = [];
    for (let round = 1; round <= flags.rounds; round++) {
      const pair = {};
      for (const side of round % 2 === 1 ? ['own', library] : [library, 'own']) {
        pair[side] = run(dirs[side], CONTESTS[library]);
        console.error(`${CONTESTS[library].scenario}, round ${round}, ${side}: ${JSON.stringify(pair[side])}`);
      }
      pairs.push(pair);
    }
    for (const [figure, label] of Object.entries(CONTESTS[library].figures)) {
      const rates = ['own', library].map((side) => format(median(pairs.map((pair) => pair[side][figure]))));
      const ratios = pairs.map((pair) => pair.own[figure] / pair[library][figure]);
      const [middle, least, most] = [median(ratios), Math.min(...ratios), Math.max(...ratios)].map((n) => n.toFixed(2));
      rows.push([
        label,
        library,
        ...rates,
        `${middle} (${least} to ${most})`,
        median(ratios) >= WORTHWHILE ? 'yes' : 'no',
      ]);
    }
  }
} finally {
  await servers.close();
}
console.log(table(['Figure', 'Library', "Ripen's own", 'With the library', 'Ratio in a pair', 'A fifth more'], rows));
