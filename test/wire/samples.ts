import { readFileSync } from 'node:fs';
import avro from 'avsc';
import fc from 'fast-check';
import { ownSchemas } from '../../src/wire/index.js';

export const NOW = Date.UTC(2030, 0, 1);
export const arrival = { appendedAt: NOW, position: Buffer.from('01b8dac5b40000030000000000070000', 'hex') };
export const AVRO_HEADERS = [{ name: 'ripen-format', value: Buffer.from('1') }];

export const schemaFile = (name) => JSON.parse(readFileSync(new URL(`../../schemas/${name}.avsc`, import.meta.url)));
export const typeOf = (name) => avro.Type.forSchema(schemaFile(name));
export const singleObject = (fingerprint, body) => Buffer.concat([Buffer.of(0xc3, 1), fingerprint, body]);
export const framed = (name, body) =>
  singleObject(ownSchemas().find((schema) => schema.name === `ripen.${name}`).fingerprint, body);
export const avroRecord = (value) => ({ key: null, value, headers: AVRO_HEADERS });

export const recorded = ({ schemas = [], formats = [1], usesRegistry = false } = {}) => ({
  schema: async (fingerprint) => schemas.find((schema) => schema.fingerprint.equals(fingerprint)),
  hasFormat: async (format) => formats.includes(format),
  usesRegistry: async () => usesRegistry,
});

const content = {
  id: 'order:17',
  kind: 'expiry',
  commandId: Buffer.alloc(16, 1),
  payload: Buffer.from('{"orderId":17}'),
  tags: [],
  headers: [],
  expiresAfterMs: null,
  lane: 'ordinary',
  target: null,
  targetKey: null,
};

export const command = (fields = {}) => ({
  ...content,
  verb: 'schedule',
  dueAt: null,
  delayMs: 60_000,
  repeat: null,
  scheduledFrom: null,
  scheduledTo: null,
  resendKey: null,
  ...fields,
});

export const reminder = (fields = {}) => ({
  ...content,
  position: arrival.position,
  dueAt: NOW,
  replaces: false,
  occurrence: 0,
  nextDueAt: null,
  missed: null,
  ...fields,
});

export const delivery = (fields = {}) => reminder({ generation: Buffer.alloc(16), ...fields });

export const bytes = (constraints = {}) => fc.uint8Array(constraints).map((array) => Buffer.from(array));
const bytes16 = bytes({ minLength: 16, maxLength: 16 }).filter((id) => id.some(Boolean));
const text = fc.oneof(fc.string({ maxLength: 80, size: 'max' }), fc.string({ unit: 'binary' }), fc.constant('\ufffd'));
// Beyond 2^52 avsc itself loses the last bit.
const long = fc.oneof(fc.integer({ min: -200, max: 9000 }), fc.integer({ min: -(2 ** 51), max: 2 ** 51 }));
const lane = fc.constantFrom('ordinary', 'bulk');
const record = (fields) => fc.record(fields, { noNullPrototype: true });

const anyContent = {
  id: text,
  kind: fc.oneof(text, fc.constantFrom('a', 'b', 'é', 'Ã©')),
  commandId: bytes16,
  payload: fc.option(bytes({ maxLength: 300, size: 'max' })),
  tags: fc.array(text, { maxLength: 3 }),
  headers: fc.array(record({ name: text, value: fc.option(bytes()) }), { maxLength: 3 }),
  expiresAfterMs: fc.option(long),
  lane,
  target: fc.option(text),
  targetKey: fc.option(bytes()),
};
const reminderFields = {
  ...anyContent,
  position: bytes16,
  dueAt: long,
  replaces: fc.boolean(),
  occurrence: long,
  nextDueAt: fc.option(long),
  missed: fc.constantFrom(null, 'skip', 'latest', 'all'),
};

export const anyReminder = record(reminderFields);
export const anyDelivery = record({ ...reminderFields, generation: fc.oneof(bytes16, fc.constant(Buffer.alloc(16))) });
export const anyBundle = record({ lane, entries: fc.array(record({ dueAt: long, body: bytes() })) });
export const anyCommand = record({
  ...anyContent,
  verb: fc.constantFrom('schedule', 'replace', 'cancel', 'cancelTag', 'cancelKind'),
  dueAt: fc.option(long),
  delayMs: fc.option(long),
  repeat: fc.option(text),
  scheduledFrom: fc.option(long),
  scheduledTo: fc.option(long),
  resendKey: fc.option(bytes16),
});

/** `value` with a few bytes overwritten, inserted or removed. */
export const damaged = (value) =>
  fc
    .array(fc.tuple(fc.nat(value.length), fc.nat(2), bytes({ maxLength: 6 })), { minLength: 1, maxLength: 3 })
    .map((edits) =>
      edits.reduce((b, [at, cut, added]) => Buffer.concat([b.subarray(0, at), added, b.subarray(at + cut)]), value),
    );

export const check = (arbitrary, test, numRuns = 200) =>
  fc.assert(fc.asyncProperty(arbitrary, test), { seed: 20300101, numRuns });

/** A delivery as release has it: with the bytes of its reminder. */
export const released = (each) => ({
  delivery: each,
  entry: { body: framed('Reminder', typeOf('reminder').toBuffer(each)) },
});
