/** `ripen schedule` and `ripen replace`, which take the same flags. */

import type { Command } from 'commander';
import { quote } from '../../core/input/bad-input.js';
import { formatDuration } from '../../core/input/duration.js';
import type { Command as Sent } from '../../core/model.js';
import { action } from '../action.js';
import type { ReminderFlags } from '../flags/reminder.js';
import { addRuleFlags } from '../flags/rule.js';
import { commaList, examples, repeated } from '../flags/values.js';
import { print, printJson } from '../output/output.js';

export function register(program: Command): void {
  add(program, 'schedule')
    .option('--keep-first', 'drop this one if the id is in use, whatever its content or time')
    .summary('schedule a reminder or a series')
    .description(
      'Schedule a reminder or a series. The same reminder again is a duplicate, and is delivered once. Another under its id is a conflict.',
    )
    .addHelpText(
      'after',
      examples(
        `ripen schedule --id order-expiry:17 --kind order-expiry --delay 15m --payload '{"orderId":17}'`,
        'ripen schedule --id bill:9 --kind bill --every month --on 31 --time 09:00 --time-zone Asia/Seoul',
      ),
    );
  add(program, 'replace')
    .summary('cancel an id and schedule it anew')
    .description('Cancel and schedule as one command, whether the id is waiting, fired or unknown.')
    .addHelpText('after', examples('ripen replace --id snooze:4 --kind chat --delay 1h'));
}

function add(program: Command, verb: 'schedule' | 'replace'): Command {
  const command = program
    .command(verb)
    .requiredOption('--id <id>', 'names the reminder, whatever its kind: cancel, replace and show go by it')
    .option('--kind <kind>', 'which handler takes it; default "default"')
    .option('--delay <duration>', 'such as 90s, 1h30m or 8d')
    .option('--due-at <time>', 'ISO 8601, or epoch milliseconds')
    .option('--payload <json>', 'delivered as it is written')
    .option('--tags <list>', 'such as user:9,shop:2', commaList)
    .option('--tag <tag>', 'one tag; may be repeated', repeated)
    .option('--header <name=value>', 'may be repeated', repeated)
    .option('--expires-after <duration>', 'drop it once it is this late')
    .option('--spread <duration>', 'move it later by up to this much, by a hash of the id')
    .option('--lane <lane>', 'ordinary (the default) or bulk')
    .option('--order-key <key>', 'reminders of one key are handled one at a time, in due order')
    .option('--target <topic>', 'deliver to this topic instead of the groups')
    .option('--command-id <uuid>', 'sending again under the same one changes nothing');
  return addRuleFlags(command).action(
    action<ReminderFlags>(async ({ connections, options, json }) => {
      const { commandOf } = await import('../flags/reminder.js');
      const sent = commandOf(verb, options, Date.now());
      const { openClient } = await import('../../app/connect.js');
      await openClient(connections).send([sent]);
      if (json) return printJson(receipt(sent));
      return print(`${verb === 'schedule' ? 'Scheduled' : 'Replaced'} ${quote(sent.id)}: ${await when(sent)}.`);
    }),
  );
}

function receipt({ verb, id, kind, commandId, dueAt, delayMs, repeat }: Sent): object {
  return {
    verb,
    id,
    kind,
    commandId: commandId.toString('hex'),
    ...(dueAt !== null && { dueAt: new Date(dueAt) }),
    ...(delayMs !== null && { delayMs }),
    ...(repeat !== null && { repeat: JSON.parse(repeat) }),
  };
}

async function when({ dueAt, delayMs, repeat }: Sent): Promise<string> {
  if (dueAt !== null) return `due at ${new Date(dueAt).toISOString()}${dueAt < Date.now() ? ', which has passed' : ''}`;
  if (repeat === null) return `due in ${formatDuration(delayMs ?? 0)}`;
  const { describeRule, parseRule } = await import('../../core/calendar/rule.js');
  return describeRule(parseRule(repeat));
}
