import type { Command } from 'commander';
import type { RetryFilter } from '../../ops/dead-letters/dead-letters.js';
import { action, type Invocation } from '../action.js';
import { examples } from '../flags/values.js';
import { executeOption, previewOrExecute } from '../output/preview.js';
import { counted, tableLines } from '../output/table.js';

export function register(program: Command): void {
  program
    .command('retry')
    .summary('bring waiting retries forward')
    .description('Make waiting retries due now, once their cause is mended. An attempt under way is left alone.')
    .option('--group <group>', "only this consumer group's")
    .option('--kind <kind>', 'only this kind')
    .option('--id <id>', 'only this reminder')
    .option('--due-at <time>', 'only the one with this due time, such as one occurrence of a series')
    .addOption(executeOption())
    .addHelpText('after', examples('ripen retry --group mail --execute'))
    .action(action(retry));
}

async function retry(invocation: Invocation<RetryFilter & { execute?: boolean }>): Promise<void> {
  const { retryNow } = await import('../../ops/dead-letters/dead-letters.js');
  const rt = await invocation.connections.runtime();
  const run = async (execute: boolean) => {
    const report = await retryNow(rt, invocation.options, { execute });
    if (report.matched.length === 0) return { data: report, lines: ['No waiting retry matches.'] };
    const rows = report.matched.map(({ group, kind, count }) => [group, kind, count]);
    const summary = `${execute ? 'Brought' : 'Would bring'} ${counted(report.count, 'retry', 'retries')} forward.`;
    return { data: report, lines: [...tableLines(['GROUP', 'KIND', 'RETRIES'], rows), summary] };
  };
  await previewOrExecute(invocation, { preview: () => run(false), execute: () => run(true) });
}
