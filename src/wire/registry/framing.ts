/**
 * How a record names its value's schema in the registry. Confluent's serializers put a zero byte and a 4-byte id before
 * the value. Since 8.1 they can instead leave the value bare, and write a header: the same five bytes, or a byte 1 and
 * a 16-byte GUID. For Protobuf, either is followed by the path to the message in its file.
 */
import type { Header } from '../../core/model.js';
import { Unreadable } from '../types.js';

const HEADER = '__value_schema_id';
const ID_BYTES = 5;
const GUID_BYTES = 17;

/** A number, or a GUID as text. */
export type SchemaId = number | string;

export interface Framing {
  id: SchemaId;
  /** Where the value's own bytes begin. */
  at: number;
  /** What follows the id, if that is in the header. */
  path?: Buffer;
}

export function nameOf(id: SchemaId): string {
  return `${typeof id === 'number' ? 'id' : 'GUID'} ${id}`;
}

export function framingIn(value: Buffer): Framing | undefined {
  const id = value[0] === 0 && value.length >= ID_BYTES ? value.readInt32BE(1) : -1;
  return id < 0 ? undefined : { id, at: ID_BYTES };
}

/**
 * By the last such header. It counts before a prefix, as it does for Confluent's deserializers. But stream processors
 * copy an input's headers to outputs of other schemas, so a value that does not fit it is read as if it had none.
 */
export function framingBy(headers: readonly Header[]): Framing | Unreadable | undefined {
  const bytes = headers.findLast(({ name }) => name === HEADER)?.value;
  if (!bytes) return undefined;
  const byId = framingIn(bytes);
  if (byId) return { id: byId.id, at: 0, path: bytes.subarray(ID_BYTES) };
  if (bytes[0] !== 1 || bytes.length < GUID_BYTES) {
    return new Unreadable(`The header ${HEADER} holds neither a schema's id nor its GUID.`);
  }
  const guid = bytes.toString('hex', 1, GUID_BYTES).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  return { id: guid, at: 0, path: bytes.subarray(GUID_BYTES) };
}
