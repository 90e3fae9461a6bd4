// Compares the public API with the reports in api/. With --write, accepts a change.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { Connections } from '../dist/app/connections.js';
import { createProgram } from '../dist/cli/program.js';
import { startHttp } from '../dist/http/server.js';

const root = fileURLToPath(new URL('../', import.meta.url));

function types(entry) {
  const folder = mkdtempSync(join(tmpdir(), 'ripen-api-'));
  const compilerOptions = { module: 'nodenext', target: 'es2022', types: ['node'], strict: true, skipLibCheck: true };
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: join(root, 'package.json'),
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: join(root, entry),
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [join(root, entry)] } },
      apiReport: {
        enabled: true,
        reportFileName: 'report',
        reportFolder: folder,
        reportTempFolder: folder,
        includeForgottenExports: true,
      },
    },
  });
  Extractor.invoke(config, {
    localBuild: true,
    messageCallback: (message) => Object.assign(message, { handled: true }),
  });
  const report = readFileSync(join(folder, 'report.api.md'), 'utf8');
  rmSync(folder, { recursive: true });
  return report.split('\n').filter((line) => line.trim() && !/^\s*(\/\/|##|>|```)/.test(line));
}

function commandLine(command = createProgram(), before = '') {
  const name = `${before}${command.name()}`;
  const usage = [
    name,
    ...command.registeredArguments.map((each) => (each.required ? `<${each.name()}>` : `[${each.name()}]`)),
  ];
  return [
    usage.join(' '),
    ...command.options.map((option) => `${name} ${option.flags}${option.mandatory ? ' (required)' : ''}`).sort(),
    ...command.commands.flatMap((child) => commandLine(child, `${name} `)),
  ];
}

async function routes() {
  // Serving the document contacts neither server.
  const connections = new Connections({ brokers: '127.0.0.1:1', databaseUrl: 'postgres://127.0.0.1:1/none' }, {});
  const http = await startHttp(connections, { port: 0 });
  const { paths, components } = await (await fetch(new URL('/openapi.json', http.url))).json();
  await http.stop();
  await connections.close();
  const withoutProse = (key, value) =>
    ['description', 'summary'].includes(key) && typeof value === 'string' ? undefined : value;
  const line = (name, value) => `${name} ${JSON.stringify(value, withoutProse)}`;
  return [
    ...Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, operation]) => line(`${method.toUpperCase()} ${path}`, operation)),
    ),
    ...Object.entries(components?.schemas ?? {}).map(([name, schema]) => line(name, schema)),
  ];
}

const reports = {
  'library.txt': types('dist/index.d.ts'),
  'testing.txt': types('dist/testing/index.d.ts'),
  'adapters.txt': ['drizzle', 'kysely', 'knex', 'prisma', 'sequelize', 'typeorm'].flatMap((orm) =>
    types(`dist/adapters/${orm}.d.ts`),
  ),
  'cli.txt': commandLine(),
  'http.txt': await routes(),
};

for (const [name, lines] of Object.entries(reports)) {
  const path = join(root, 'api', name);
  const text = `${lines.join('\n')}\n`;
  if (process.argv.includes('--write')) writeFileSync(path, text);
  const kept = readFileSync(path, 'utf8');
  if (kept === text) continue;
  const keptLines = kept.trimEnd().split('\n');
  console.error(`api/${name} differs. If programs written against it still work, run \`npm run api -- --write\`.`);
  for (const line of keptLines.filter((each) => !lines.includes(each))) console.error(`- ${line}`);
  for (const line of lines.filter((each) => !keptLines.includes(each))) console.error(`+ ${line}`);
  process.exitCode = 1;
}
