import type { Command } from 'commander';
import { invalidInput } from '../../core/errors.js';
import type { EraseReport } from '../../core/history/erase-report.js';
import { quote } from '../../core/input/bad-input.js';
import { action, type Invocation } from '../action.js';
import { examples, repeated } from '../flags/values.js';
import { executeOption, previewOrExecute } from '../output/preview.js';
import { counted } from '../output/table.js';

interface Flags {
  tag?: string[];
  execute?: boolean;
}

export function register(program: Command): void {
  program
    .command('erase')
    .summary("cancel, and remove a person's data")
    .description('Cancel an id or a tag, and remove its payloads, headers and error texts from Postgres for good.')
    .argument('[id]')
    .option('--tag <tag>', 'everything with this tag', repeated)
    .addOption(executeOption())
    .addHelpText('after', examples('ripen erase --tag user:9', 'ripen erase --tag user:9 --execute'))
    .action(action(run));
}

async function run(invocation: Invocation<Flags>): Promise<void> {
  const { connections, args, options } = invocation;
  const [what, ...others] = [...args, ...(options.tag ?? []).map((tag) => ({ tag }))];
  if (what === undefined || others.length > 0) throw invalidInput('flags', 'give one id, or one --tag.');
  const { openClient } = await import('../../app/connect.js');
  const step = (preview: boolean) => async () => {
    const data = await openClient(connections).changes.erase(what, { preview });
    return {
      data,
      lines: linesOf(data, typeof what === 'string' ? `as ${quote(what)}` : `with the tag ${quote(what.tag)}`),
    };
  };
  await previewOrExecute(invocation, { preview: step(true), execute: step(false) });
}

function linesOf({ executed, reminders, sample, rows, unreadable, goneFromKafkaBy }: EraseReport, what: string) {
  const verb = executed ? 'Cancelled and erased' : 'Would cancel and erase';
  const lines = [`${verb} ${counted(reminders, 'reminder')} scheduled ${what}.`, ...sample.map((id) => `  ${id}`)];
  if (reminders > sample.length) lines.push('  and more');
  const tables = Object.entries(rows).map(([table, count]) => `${count} in ${table}`);
  if (tables.length > 0) lines.push(`Rows: ${tables.join(', ')}.`);
  if (unreadable.length > 0) {
    const numbers = unreadable.join(', ');
    lines.push(`These dead letters mention it, but cannot be read, and are kept: ${numbers}. See \`ripen dead\`.`);
  }
  const gone =
    goneFromKafkaBy && `Kafka's copies ${executed ? 'are' : 'would be'} gone by ${goneFromKafkaBy.toISOString()}.`;
  return [...lines, gone ?? "No janitor is running, so Kafka's copies stay. Run `ripen serve --roles janitor`."];
}
