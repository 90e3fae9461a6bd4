/** Builds the `ripen` program from the files in `commands/`. */

import { createRequire } from 'node:module';
import { Command } from 'commander';
import { addSettingFlags } from './flags/settings.js';

/** In the order of the help. Each file loads its heavy code only when its command runs. */
const COMMANDS: { register(program: Command): void }[] = [
  await import('./commands/dev.js'),
  await import('./commands/setup.js'),
  await import('./commands/doctor.js'),
  await import('./commands/serve.js'),
  await import('./commands/delay-line.js'),
  await import('./commands/relay.js'),
  await import('./commands/schedule.js'),
  await import('./commands/reschedule.js'),
  await import('./commands/cancel.js'),
  await import('./commands/erase.js'),
  await import('./commands/import.js'),
  await import('./commands/consume.js'),
  await import('./commands/tail.js'),
  await import('./commands/show.js'),
  await import('./commands/list.js'),
  await import('./commands/next.js'),
  await import('./commands/dead.js'),
  await import('./commands/retry.js'),
  await import('./commands/lag.js'),
  await import('./commands/dismiss.js'),
  await import('./commands/recover.js'),
  await import('./commands/fence.js'),
  await import('./commands/replay.js'),
  await import('./commands/groups.js'),
  await import('./commands/pause.js'),
  await import('./commands/watchers.js'),
  await import('./commands/audit.js'),
  await import('./commands/token.js'),
  await import('./commands/retire-catalog.js'),
  await import('./commands/drill.js'),
];

export function createProgram(): Command {
  const { version, description } = createRequire(import.meta.url)('../../package.json') as Record<string, string>;
  // Commands inherit what is configured before they are added.
  const program = new Command('ripen')
    .description(`${description}.`)
    .version(String(version), '--version', 'print the version')
    .helpOption('-h, --help', 'print help')
    .helpCommand('help [command]', "print a command's help")
    .option('--json', 'print data as JSON, one value a line')
    .configureOutput({ outputError() {} })
    .exitOverride()
    .addHelpText('afterAll', ({ command }) =>
      command.parent
        ? '\nEvery command also takes --json and the settings that `ripen --help` lists.'
        : '\nExit codes: 0 fine, 1 failed, 2 usage or bad input, 3 unhealthy.',
    );
  addSettingFlags(program);
  for (const command of COMMANDS) command.register(program);
  return program;
}
