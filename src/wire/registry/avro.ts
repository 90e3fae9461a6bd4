/** Avro schemas from the registry. */
import avro from 'avsc';
import { Unreadable } from '../types.js';
import type { Registered } from './client.js';
import { nameOf, type SchemaId } from './framing.js';

/** As in a payload, an integer that a number cannot hold is a BigInt. */
const exact = (value: bigint) => (Number.isSafeInteger(Number(value)) ? Number(value) : value);

const LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => exact(bytes.readBigInt64LE()),
  toBuffer: (value: number | bigint) => Buffer.from(BigInt64Array.of(BigInt(value)).buffer),
  fromJSON: Number,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint' || Number.isSafeInteger(value),
  compare: (a: number, b: number) => (a < b ? -1 : a > b ? 1 : 0),
});

/** The schema as JSON, in one piece with those that it refers to. */
export function wholeDefinition(id: SchemaId, { type, definition, referred }: Registered): string | Unreadable {
  const notValid = new Unreadable(`Schema ${nameOf(id)} in the registry is not a valid Avro schema.`);
  if (type !== 'AVRO') return notValid;
  const named = { registry: {} };
  try {
    for (const each of referred) avro.Type.forSchema(JSON.parse(each), named);
    return JSON.stringify(avro.Type.forSchema(JSON.parse(definition), named).schema());
  } catch {
    return notValid;
  }
}

export function avroDecoder(definition: string): (body: Buffer) => unknown {
  const type = avro.Type.forSchema(JSON.parse(definition), { registry: { long: LONG } });
  return (body) => type.fromBuffer(body);
}
