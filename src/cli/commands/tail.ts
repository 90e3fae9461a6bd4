/** `ripen tail`: prints reminders as they reach `ready`, without joining a group. */

import type { Command } from 'commander';
import { decodePayload } from '../../core/input/payload.js';
import { LANES } from '../../core/model.js';
import { Unreadable } from '../../wire/types.js';
import { action, type Invocation } from '../action.js';
import { commaList, examples } from '../flags/values.js';
import { note, printLines } from '../output/output.js';

interface Flags {
  from?: string;
  kind?: string[];
}

export function register(program: Command): void {
  program
    .command('tail')
    .summary('watch reminders as they are released')
    .description(
      'Print reminders as JSON lines as they are released, but for erased ones. It joins no group and records nothing.',
    )
    .option('--from <start>', 'latest (the default), oldest or a time')
    .option('--kind <list>', 'only these kinds', commaList)
    .addHelpText('after', examples('ripen tail --from oldest'))
    .action(action(tail, { logLevel: 'warn' }));
}

async function tail({ connections, options, stopSignal }: Invocation<Flags>): Promise<void> {
  const { parseFrom } = await import('../../consumers/group/registration.js');
  const { readyPartitions } = await import('../../runtime/ready.js');
  const { reminderJson } = await import('../../core/input/payload-json.js');
  const { follow } = await import('../../ops/follow.js');
  const { keepTrying } = await import('../../runtime/loops.js');
  const { erasedAmong } = await import('../../store/flow/erasures.js');
  const from = parseFrom(options.from) ?? 'end';
  const rt = { ...(await connections.runtime()), signal: stopSignal() };
  await readyPartitions(rt);
  const topics = LANES.map((lane) => rt.names.ready(lane));
  const seen = await follow(rt, topics, from);
  note(`Watching ${topics.join(' and ')}.`);
  for await (const { topic, partition, records } of seen) {
    const values = records.map((record) => (record.unreadable ? null : record.value));
    const deliveries = await keepTrying(rt, `decode a record of ${topic}`, () => rt.wire.decodeDeliveries(values));
    const readable = deliveries.flatMap((delivery) => (delivery instanceof Unreadable ? [] : delivery));
    const erased = await keepTrying(rt, 'read the erasures', () => erasedAmong(rt.db, readable));
    const lines = deliveries.flatMap((delivery, index) => {
      if (delivery instanceof Unreadable) {
        note(`Cannot read offset ${records[index]?.offset} of ${topic} partition ${partition}: ${delivery.reason}`);
        return [];
      }
      const { id, kind, dueAt, headers, payload: payloadBytes } = delivery;
      if (erased.has(delivery) || (options.kind && !options.kind.includes(kind))) return [];
      const payload = decodePayload(payloadBytes, headers);
      return reminderJson({ id, kind, dueAt: new Date(dueAt), attempt: 1 }, { payload, payloadBytes });
    });
    await printLines(lines);
  }
}
