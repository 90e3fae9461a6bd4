import type { Command } from 'commander';
import { describeSubject } from '../../core/audit.js';
import type { AuditQuery } from '../../ops/audit.js';
import { action, type Invocation } from '../action.js';
import { examples, wholeNumber } from '../flags/values.js';
import { note, printLines, toJson } from '../output/output.js';
import { printTable } from '../output/table.js';

export function register(program: Command): void {
  program
    .command('audit')
    .summary('tell who cancelled, moved, paused or replayed what')
    .description('List what was done by the command line, over HTTP or in the dashboard, newest first.')
    .option('--id <id>', 'only what named this id')
    .option('--tag <tag>', 'only what named this tag')
    .option('--group <name>', 'only what named this group')
    .option('--who <who>', 'only what this caller did, as the list names it')
    .option('--limit <n>', 'the size of a page; default 50', wholeNumber('--limit', 1, 10_000))
    .option('--after <number>', 'go on from where a page ended', wholeNumber('--after'))
    .addHelpText('after', examples('ripen audit --namespace billing', "ripen audit --who 'token ada'"))
    .action(action(audit));
}

async function audit({ connections, options, json }: Invocation<AuditQuery>): Promise<void> {
  const { listAudit } = await import('../../ops/audit.js');
  const { items, next } = await listAudit(await connections.runtime(), options);
  const rows = items.map(({ at, who, via, role, action, subject, confirmed }) => [
    at,
    who,
    via === 'cli' ? `cli, as role ${role}` : via,
    confirmed ? action : `${action} (not confirmed)`,
    describeSubject(subject),
  ]);
  if (json) await printLines(items.map(toJson));
  else if (rows.length > 0) await printTable(['WHEN', 'WHO', 'BY', 'ACTION', 'WHAT'], rows);
  else note('Nothing is recorded.');
  if (next !== null) note(`There is more. Go on with --after ${next}.`);
}
