import type { Command } from 'commander';
import { invalidInput } from '../../core/errors.js';
import { quote } from '../../core/input/bad-input.js';
import { action, type Invocation } from '../action.js';
import { examples } from '../flags/values.js';
import { EXIT } from '../output/failure.js';
import { note, print, printJson } from '../output/output.js';

interface Flags {
  delay?: string;
  dueAt?: string;
  timeZone?: string;
}

export function register(program: Command): void {
  program
    .command('reschedule')
    .summary('move a waiting reminder to another time')
    .description('Give a waiting reminder another due time, and keep all else about it. Exits 1 if it is not waiting.')
    .argument('<id>')
    .option('--delay <duration>', 'from now, such as 90s or 8d; 0s sends it now')
    .option('--due-at <time>', 'ISO 8601, or epoch milliseconds')
    .option('--time-zone <zone>', 'the IANA zone of a --due-at that has no offset')
    .addHelpText(
      'after',
      examples('ripen reschedule order-expiry:17 --delay 0s', 'ripen reschedule trial:9 --due-at 2027-03-15T09:00Z'),
    )
    .action(action(move));
}

async function move({ connections, args: [id = ''], options, json }: Invocation<Flags>): Promise<number> {
  const { delay, dueAt, timeZone } = options;
  if ((delay === undefined) === (dueAt === undefined)) throw invalidInput('flags', 'give one of --delay and --due-at.');
  const { openClient } = await import('../../app/connect.js');
  const movedTo = await openClient(connections).changes.reschedule(id, { delay, dueAt, timeZone });
  if (json) await printJson({ id, moved: movedTo !== undefined, dueAt: movedTo });
  else if (movedTo) await print(`Moved ${quote(id)}: due at ${movedTo.toISOString()}.`);
  else note(`ripen: ${quote(id)} was not moved: it is unknown, cancelled, fired or about to fire. See \`ripen show\`.`);
  return movedTo ? EXIT.fine : EXIT.failed;
}
