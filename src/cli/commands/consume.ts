import type { Command } from 'commander';
import { action } from '../action.js';
import type { ConsumeFlags } from '../consuming.js';
import { commaList, examples, wholeNumber } from '../flags/values.js';
import { addProbeFlags } from '../probes.js';

export function register(program: Command): void {
  const command = program
    .command('consume')
    .summary('take deliveries as JSON lines, or post them to a webhook')
    .description("Take a group's deliveries through the ledger: print each as a JSON line, or post it to a webhook.")
    .requiredOption('--group <name>', 'every group gets every reminder; processes of one share the work')
    .option(
      '--from <start>',
      'where a new group starts: oldest, latest or a time; needed if another has handled its kinds',
    )
    .option('--observe', 'read history: get all that was released, and count as handling none of it')
    .option('--kind <list>', 'only these kinds; the group passes over the others', commaList)
    .option('--rate <rate>', 'such as 100/s, across the group')
    .option('--lease <duration>', "until a dead process's attempts are taken over; default 30s")
    .option('--moved', 'let the group start on another database, or with another sort of consumer, than before')
    .optionsGroup('A webhook, signed with RIPEN_WEBHOOK_SECRET:')
    .option('--webhook <url>', 'post each reminder here')
    .option('--concurrency <n>', 'requests at a time; default 20', wholeNumber('--concurrency'))
    .option('--retry <list>', 'the gaps between attempts, or none; default 30s,2m,10m,1h,6h', commaList)
    .option('--retry-statuses <list>', 'also retry these, such as 401,404', commaList)
    .option('--pass-headers <list>', "the reminder's headers to send, beside those of its trace", commaList)
    .option('--proxy <url>', 'send through this proxy (RIPEN_WEBHOOK_PROXY)')
    .option('--timeout <duration>', 'per request; default 30s');
  addProbeFlags(command)
    .addHelpText(
      'after',
      examples(
        'ripen consume --group audit --observe',
        'ripen consume --group mail --webhook https://example.com/hook --rate 50/s',
      ),
    )
    .action(
      action<ConsumeFlags>(async (invocation) => (await import('../consuming.js')).consume(invocation), {
        logLevel: 'info',
      }),
    );
}
