/** `ripen dismiss`: ends a warning of `ripen lag` about something that has already happened. */

import type { Command } from 'commander';
import type { Dismissal } from '../../ops/dismiss.js';
import { DISMISSALS, DISMISSIBLE } from '../../ops/lag/dismissals.js';
import { action } from '../action.js';
import { examples } from '../flags/values.js';
import { executeOption, previewOrExecute } from '../output/preview.js';
import { counted } from '../output/table.js';

export function register(program: Command): void {
  program
    .command('dismiss')
    .description('end a warning about owed reminders, conflicts, dead letters or alarms')
    .argument('<what>', DISMISSIBLE.join(', '))
    .option('--kind <kind>', 'only reminders of this kind')
    .addOption(executeOption())
    .addHelpText('after', examples('ripen dismiss owed --kind digets --execute', 'ripen dismiss alarms --execute'))
    .action(
      action<{ kind?: string; execute?: boolean }>(async (invocation) => {
        const { dismiss } = await import('../../ops/dismiss.js');
        const rt = await invocation.connections.runtime();
        const step = (execute: boolean) => async () => {
          const data = await dismiss(rt, { what: invocation.args[0] ?? '', kind: invocation.options.kind }, execute);
          return { data, lines: dismissalLines(data) };
        };
        await previewOrExecute(invocation, { preview: step(false), execute: step(true) });
      }),
    );
}

export function dismissalLines({ what, count, details, executed }: Dismissal): string[] {
  const { noun, effect } = DISMISSALS[what];
  const said = `${executed ? 'Dismissed' : 'Would dismiss'} ${counted(count, noun)}.`;
  return [...details, count > 0 ? `${said} ${effect}` : said];
}
