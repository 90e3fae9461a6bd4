/** `ripen watchers`: how far each watcher has read, and retiring one that is gone. */

import type { Command } from 'commander';
import { formatDuration } from '../../core/input/duration.js';
import type { Retirement } from '../../ops/watchers.js';
import { action } from '../action.js';
import { examples } from '../flags/values.js';
import { note, printLines, toJson } from '../output/output.js';
import { executeOption, previewOrExecute } from '../output/preview.js';
import { counted, printTable } from '../output/table.js';

export function register(program: Command): void {
  const watchers = program.command('watchers').description('list the watchers of your topics, or retire one');
  watchers
    .command('list', { isDefault: true })
    .description('show how far behind each watcher is, and what waits for it')
    .addHelpText('after', examples('ripen watchers'))
    .action(
      action(async ({ connections, json }) => {
        const { readWatchers } = await import('../../store/watchers/report.js');
        const all = await readWatchers((await connections.runtime()).db);
        if (json) return printLines(all.map(toJson));
        if (all.length === 0) return note('There is no watcher. A program starts one with ripen.watch.');
        const rows = all.map(({ name, topics, behindMs, silentMs, held }) => [
          name,
          topics.join(', '),
          formatDuration(behindMs),
          `${formatDuration(silentMs)} ago`,
          held,
        ]);
        return printTable(['WATCHER', 'TOPICS', 'BEHIND', 'LAST SEEN', 'DUE AND WAITING'], rows);
      }),
    );
  watchers
    .command('retire')
    .description('let the reminders of a watcher that is gone for good fire without it')
    .argument('<name>')
    .addOption(executeOption())
    .addHelpText('after', examples('ripen watchers retire order-timeouts --execute'))
    .action(
      action<{ execute?: boolean }>(async (invocation) => {
        const { retireWatcher } = await import('../../ops/watchers.js');
        const rt = await invocation.connections.runtime();
        const step = (execute: boolean) => async () => {
          const data = await retireWatcher(rt, invocation.args[0] ?? '', execute);
          return { data, lines: retirementLines(data, execute) };
        };
        await previewOrExecute(invocation, { preview: step(false), execute: step(true) });
      }),
    );
}

function retirementLines({ watcher, firing }: Retirement, executed: boolean): string[] {
  const total = firing.reduce((sum, { count }) => sum + count, 0);
  return [
    `${executed ? 'Retired' : 'Would retire'} watcher "${watcher.name}", which is ${formatDuration(watcher.behindMs)} behind on ${watcher.topics.join(', ')}.`,
    `Due, and so firing at once: ${counted(total, 'reminder')}.`,
    ...firing.map(
      ({ kind, count, firstId }) => `  ${count} of kind ${JSON.stringify(kind)}, such as ${JSON.stringify(firstId)}`,
    ),
    'Its other reminders fire at their times. Events that it has not read cancel none of them.',
  ];
}
