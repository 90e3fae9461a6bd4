/**
 * The Avro schemas in `schemas/`, and the fingerprints by which a record names its schema. Those never change within a
 * format, so they are stated here and a producer needs no avsc. A test holds them to the files.
 */

import packageFiles from '#package-files';
import type { StoredSchema } from '../types.js';

/** The format that this version writes, and the highest that it reads. */
export const FORMAT = 1;

/** One of the schemas in `schemas/`. */
export interface OwnSchema extends StoredSchema {
  /** What a value in single-object encoding starts with. */
  prefix: Buffer;
}

const FILES = packageFiles('schemas');

function load(file: string, fingerprintHex: string): OwnSchema {
  const schema = JSON.parse(FILES[`${file}.avsc`] as string);
  const fingerprint = Buffer.from(fingerprintHex, 'hex');
  return {
    fingerprint,
    name: `${schema.namespace}.${schema.name}`,
    format: FORMAT,
    definition: JSON.stringify(schema),
    prefix: Buffer.from([0xc3, 0x01, ...fingerprint]),
  };
}

export const COMMANDS = load('commands', '0c1a4f515356a201');
export const REMINDER = load('reminder', '0cd5d9bdb1eb2144');
export const BUNDLE = load('bundle', '9ef3bfa05b1aa490');
export const DELIVERY = load('delivery', 'aa81c961e4bc186d');

/** The writer schemas of this version, for `setup` to record. */
export function ownSchemas(): StoredSchema[] {
  return [COMMANDS, REMINDER, BUNDLE, DELIVERY].map(({ fingerprint, name, format, definition }) => ({
    fingerprint: Buffer.from(fingerprint),
    name,
    format,
    definition,
  }));
}
