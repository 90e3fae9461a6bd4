import type { Command } from 'commander';
import { action } from '../action.js';
import { examples } from '../flags/values.js';
import { executeOption, previewOrExecute } from '../output/preview.js';

export function register(program: Command): void {
  program
    .command('fence')
    .description('make this database refuse commands, before a move to another')
    .addOption(executeOption())
    .addHelpText('after', examples('ripen fence --execute'))
    .action(fence);
}

const fence = action<{ execute?: boolean }>(async (invocation) => {
  const { fenceDatabase } = await import('../../ops/fence.js');
  const rt = await invocation.connections.uncheckedRuntime();
  const step = (execute: boolean) => async () => {
    const data = await fenceDatabase(rt, execute);
    const done = data.wasFenced ? 'Already fenced:' : execute ? 'Fenced' : 'Would fence';
    const lines = [
      `${done} ${data.database}.`,
      'A fenced database refuses commands by { tx } and SQL, and no process starts on it.',
      '`ripen setup` lifts the fence once: on a copy that is made after it, or here if you call the move off.',
    ];
    return { data, lines };
  };
  await previewOrExecute(invocation, { preview: step(false), execute: step(true) });
});
