/** Assembles the encoders and decoders of all Ripen's records. types.ts has their contract. */

import { RipenError } from '../core/errors.js';
import { quote } from '../core/input/bad-input.js';
import type { Header } from '../core/model.js';
import { commandsRecord, FORMAT_HEADER, readCommands } from './avro/commands.js';
import { encodeBundle, encodeDelivery, encodeReminder } from './avro/encoding.js';
import { readBundle, readDelivery, readReminder } from './avro/reminders.js';
import { BUNDLE, COMMANDS, DELIVERY, FORMAT, REMINDER } from './avro/schemas.js';
import { Decoder, formatTooNew } from './decoder.js';
import { frontHeader } from './front-header.js';
import { readPlainRecord } from './plain/record.js';
import { Registry } from './registry/client.js';
import type { SchemaId } from './registry/framing.js';
import { subjectsOf } from './registry/subjects.js';
import { type RecordedFormats, Unreadable, type Wire, type WireOptions } from './types.js';

export { FORMAT, ownSchemas } from './avro/schemas.js';

const NO_REGISTRY = 'A record is in schema registry framing, but SCHEMA_REGISTRY_URL is not set';

/** Connects to nothing until a value needs the registry. Throws `invalid-settings` for a bad registry URL. */
export function openWire({ namespace, registryUrl, recorded }: WireOptions): Wire {
  const registry = registryUrl ? new Registry(registryUrl) : undefined;
  const subjects = registry && subjectsOf(registry, namespace);
  const allSubjects = Object.values(subjects ?? {});

  // A process that merely lacks the setting must stall, not make dead letters of good reminders.
  const definitionOf = async (id: SchemaId) => {
    if (!registry) throw new RipenError('registry-unavailable', `${NO_REGISTRY}: set it for this process.`);
    const schema = await registry.schemaOf(id);
    return schema instanceof Unreadable ? schema : (await import('./registry/avro.js')).wholeDefinition(id, schema);
  };
  // Where setup saw no registry, its framing is junk. Elsewhere it is this process that lacks a setting.
  const framedSchema = async (id: SchemaId) => {
    if (registry || !recorded || (await recorded.usesRegistry())) return definitionOf(id);
    return new Unreadable(`${NO_REGISTRY}. Set it and run \`ripen setup\`, or send single-object encoding.`);
  };
  const commands = new Decoder(COMMANDS, recorded, framedSchema);
  const deliveries = new Decoder(DELIVERY, recorded, framedSchema);
  const reminders = new Decoder(REMINDER, recorded);
  const bundles = new Decoder(BUNDLE, recorded);

  return {
    async encodeCommands(list) {
      const record = commandsRecord(subjects ? await subjects.schedule.prefix() : COMMANDS.prefix, list);
      return { ...record, headers: [...record.headers, frontHeader(list)] };
    },
    encodeStoredCommands: (list) => commandsRecord(COMMANDS.prefix, list),
    async decodeCommands(record, arrival) {
      const format = formatOf(record.headers);
      if (format === undefined) return [readPlainRecord(record, arrival)];
      if (format !== String(FORMAT)) return otherFormat(format, recorded);
      return commands.record(record, (input) => readCommands(input, arrival));
    },

    encodeReminder,
    decodeReminders: (bodies) => reminders.all(bodies, readReminder),

    encodeBundle,
    decodeBundle: async (value) => bundles.one(value, readBundle),

    async encodeDeliveries(list) {
      // A schema has one id, whatever the subject, so this serves both lanes.
      const prefix = subjects ? await subjects.ready.prefix() : DELIVERY.prefix;
      return list.map(({ delivery, entry }) => encodeDelivery(prefix, delivery, entry.body));
    },
    encodeStoredDelivery: (delivery) => encodeDelivery(DELIVERY.prefix, delivery),
    decodeDeliveries: (values) => deliveries.all(values, readDelivery),

    async register() {
      for (const subject of allSubjects) await subject.register();
    },
    async checkRegistry() {
      const problems = await Promise.all(allSubjects.map((subject) => subject.problem()));
      return [...new Set(problems)].filter((problem) => problem !== undefined);
    },
  };
}

/** Repeats are joined, so that they match no format. */
function formatOf(headers: readonly Header[]): string | undefined {
  let format: string | undefined;
  for (const { name, value } of headers) {
    if (name === FORMAT_HEADER) format = `${format === undefined ? '' : `${format},`}${value ?? ''}`;
  }
  return format;
}

async function otherFormat(format: string, recorded: RecordedFormats | undefined): Promise<Unreadable> {
  const number = /^[1-9]\d{0,3}$/.test(format) ? Number(format) : 0;
  if (number > FORMAT && (await recorded?.hasFormat(number))) throw formatTooNew(number);
  return new Unreadable(
    `${FORMAT_HEADER} ${quote(format)} is not a known format. Write ${FORMAT} for Avro, or leave it out for a plain record.`,
  );
}
