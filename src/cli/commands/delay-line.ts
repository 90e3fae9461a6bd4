import type { Command } from 'commander';
import type { DelayLine } from '../../app/delay-line.js';
import type { DelayLineOptions } from '../../processors/delay-line/rules.js';
import { action, type Invocation } from '../action.js';
import { commaList, examples } from '../flags/values.js';
import { addProbeFlags, type ProbeFlags, withProbes } from '../probes.js';
import { aborted } from '../signals.js';

export function register(program: Command): void {
  const command = program
    .command('delay-line')
    .summary('pass a whole topic on to another, a fixed time later')
    .description('Pass every record of a topic on to another, in order, a fixed time later. It needs only Kafka.')
    .requiredOption('--from <topic>', 'the topic to read, in which the records wait')
    .requiredOption('--to <topic>', 'the topic to write')
    .requiredOption('--delay <duration>', "counted from each record's arrival")
    .option('--group <id>', 'the Kafka group; default <namespace>.delay-line.<from>:<to>')
    .option('--accept <list>', 'how the source may drop waiting records: compaction, retention.bytes', commaList);
  addProbeFlags(command)
    .addHelpText('after', examples('ripen delay-line --from quotes --to quotes.delayed --delay 15m --port 8080'))
    .action(action(delayLine, { logLevel: 'info' }));
}

async function delayLine(invocation: Invocation<DelayLineOptions & ProbeFlags>): Promise<void> {
  const { connections, options, stopSignal } = invocation;
  const { startDelayLine } = await import('../../app/delay-line.js');
  const { requireLineTopics } = await import('../../processors/delay-line/line.js');
  let line: DelayLine | undefined;
  const checks = { kafka: () => requireLineTopics(connections.kafka, options) };
  await withProbes(invocation, { checks, metrics: async () => line?.metrics() ?? '' }, async () => {
    line = await startDelayLine(connections, options);
    await aborted(stopSignal());
    await line.stop();
  });
  connections.log.info({}, 'stopped');
}
