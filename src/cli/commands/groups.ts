/** `ripen groups`: lists consumer groups, and removes a group or one of its kinds. */

import type { Command } from 'commander';
import type { GroupSummary, Removal } from '../../ops/groups.js';
import { action } from '../action.js';
import { examples } from '../flags/values.js';
import { note, printJson } from '../output/output.js';
import { executeOption, previewOrExecute } from '../output/preview.js';
import { counted, printTable } from '../output/table.js';

const load = () => import('../../ops/groups.js');

export function register(program: Command): void {
  const groups = program
    .command('groups')
    .description('list consumer groups, or remove one')
    .addHelpText('after', examples('ripen groups', 'ripen groups remove old-mailer --execute'));
  groups
    .command('list', { isDefault: true })
    .description('list the groups and their kinds')
    .addHelpText('after', examples('ripen groups list'))
    .action(list);
  groups
    .command('remove')
    .description('remove a stopped group, or one kind of a group')
    .argument('<group>')
    .addHelpText('after', examples('ripen groups remove old-mailer --execute'))
    .option('--kind <kind>', 'only stop the group taking this kind')
    .addOption(executeOption())
    .action(remove);
}

const list = action(async ({ connections, json }) => {
  const groups = await (await load()).listGroups(await connections.runtime());
  if (json) for (const group of groups) await printJson(group);
  else if (groups.length === 0) note('There are no groups. One is made when it first consumes.');
  else {
    await printTable(
      ['GROUP', 'STATE', 'LAST SEEN', 'KINDS'],
      groups.map((group) => [group.name, stateOf(group), new Date(group.seenMs), kindsOf(group)]),
    );
  }
});

function stateOf({ live, paused, observes, blocksCleanup }: GroupSummary): string {
  return [live ? 'live' : 'stopped', observes && 'observes', paused && 'paused', blocksCleanup && 'blocks clean-up']
    .filter(Boolean)
    .join(', ');
}

function kindsOf({ kinds }: GroupSummary): string {
  return kinds.map(({ kind, paused }) => (paused ? `${kind} (paused)` : kind)).join(', ');
}

const remove = action<{ kind?: string; execute?: boolean }>(async (invocation) => {
  const { removeGroup } = await load();
  const rt = await invocation.connections.runtime();
  const step = (execute: boolean) => async () => {
    const data = await removeGroup(rt, { group: invocation.args[0] ?? '', kind: invocation.options.kind }, execute);
    return { data, lines: describe(data) };
  };
  await previewOrExecute(invocation, { preview: step(false), execute: step(true) });
});

function describe({ group, kind, pending, deadLetters, owed, executed }: Removal): string[] {
  const verb = executed ? 'Removed' : 'Would remove';
  const waiting = counted(pending, 'pending reminder');
  const left =
    owed > 0 ? [`That leaves ${counted(owed, 'released reminder')} owed, for want of a group to handle them.`] : [];
  if (kind === null) {
    return [
      `${verb} group "${group}" with its offsets, ${waiting} and ${counted(deadLetters, 'dead letter')}.`,
      ...left,
    ];
  }
  return [
    `${verb} kind ${JSON.stringify(kind)} from group "${group}", ending ${waiting} as skipped.`,
    ...left,
    'A process that still has a handler for it goes on taking it, and registers it again when it starts.',
  ];
}
