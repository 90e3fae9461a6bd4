import { contentDigest } from '../../dist/core/flow/identity.js';
import { isImportedRow } from '../../dist/core/flow/import-ids.js';
import { keepsFirst } from '../../dist/core/flow/keep-first.js';
import { eventPositionOf } from '../../dist/core/flow/watching.js';
import { afterEntry } from '../../dist/runtime/binding.js';

const asJson = (value) =>
  JSON.parse(
    JSON.stringify(value, (_, each) => (each?.type === 'Buffer' ? Buffer.from(each.data).toString('hex') : each)),
  );

/** Adds what a command says through reserved headers and marked ids. A refused one has no verb. */
const interpreted = (command) =>
  command.verb === undefined
    ? command
    : {
        ...command,
        keepsFirst: keepsFirst(command),
        isImportedRow: isImportedRow(command),
        eventPosition: eventPositionOf(command) ?? null,
      };

/** What a record of the named topic decodes to, as plain JSON. */
export async function meaningOf(wire, topic, { key, value, headers, timestamp }) {
  const record = { key, value, headers, timestamp };
  if (topic === 'binding') {
    const { id, fence = null } = afterEntry(undefined, value);
    return { id, fence };
  }
  if (topic === 'schedule') {
    const arrival = { appendedAt: timestamp, position: Buffer.alloc(16, 1).fill(0, 14) };
    const commands = await wire.decodeCommands(record, arrival);
    return asJson(Array.isArray(commands) ? commands.map(interpreted) : commands);
  }
  if (topic.startsWith('ready')) {
    const deliveries = await wire.decodeDeliveries([value]);
    return asJson(deliveries.map((delivery) => ({ ...delivery, digest: contentDigest(delivery) })));
  }
  const { lane, entries } = await wire.decodeBundle(record.value);
  const reminders = await wire.decodeReminders(entries.map(({ body }) => body));
  return asJson({ lane, dueAt: entries.map(({ dueAt }) => dueAt), reminders });
}
