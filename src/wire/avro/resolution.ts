/** Reading a value that another schema wrote. avsc applies Avro's resolution rules, once the bytes are known safe. */
import avro from 'avsc';
import { messageOf } from '../../core/errors.js';
import { Malformed, Reader } from './reader.js';
import type { OwnSchema } from './schemas.js';

/** Gives a reader, in our own schema's layout, of the body that starts at `at`. Throws `Malformed`. */
export type Opener = (value: Buffer, at: number) => Reader;

const MAX_DEPTH = 64;
/** Nulls and empty records take no bytes, so the size of a value does not bound the work by itself. */
const STEPS_PER_BYTE = 16;
const FREE_STEPS = 1024;
const WIDTHS: Readonly<Record<string, number>> = { null: 0, boolean: 1, float: 4, double: 8 };
const CRC_64_AVRO = 0xc15d213aa4d7a795n;

export function typeOf(definition: string): avro.Type {
  return avro.Type.forSchema(JSON.parse(definition));
}

/** CRC-64-AVRO of the parsing canonical form, little-endian. Equal fingerprints mean equal binary layouts. */
export function fingerprintOf(type: avro.Type): Buffer {
  let crc = CRC_64_AVRO;
  for (const byte of Buffer.from(JSON.stringify(type.schema()))) {
    crc ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) crc = crc & 1n ? (crc >> 1n) ^ CRC_64_AVRO : crc >> 1n;
  }
  const fingerprint = Buffer.alloc(8);
  fingerprint.writeBigUInt64LE(crc);
  return fingerprint;
}

/** Throws if `writer` does not resolve to `own`. */
export function openerFor(own: OwnSchema, writer: avro.Type): Opener {
  // Strings are carried as bytes, which have the same layout: avsc would replace invalid UTF-8 without a word.
  const reader = avro.Type.forSchema(JSON.parse(own.definition, (_, value) => (value === 'string' ? 'bytes' : value)));
  // Avro matches named types by their unqualified names, and code generators put a schema in a namespace of their own.
  const resolver = reader.createResolver(writer, { ignoreNamespaces: true });
  return (value, at) => {
    new Walk(new Reader(value, at)).over(writer, 0);
    try {
      return new Reader(reader.toBuffer(reader.fromBuffer(value.subarray(at), resolver)), 0);
    } catch (error) {
      throw new Malformed(messageOf(error).slice(0, 200));
    }
  };
}

/** Steps over a value without building it, to prove the counts and lengths that avsc takes on trust. */
export class Walk {
  private stepsLeft: number;

  constructor(private readonly input: Reader) {
    this.stepsLeft = FREE_STEPS + STEPS_PER_BYTE * input.buffer.length;
  }

  over(type: avro.Type, depth: number): void {
    const { input } = this;
    if (depth > MAX_DEPTH) throw new Malformed('it is nested too deeply');
    if (--this.stepsLeft < 0) throw new Malformed('it has far more items than bytes');
    switch (type.typeName) {
      case 'int':
      case 'long':
      case 'enum':
        input.long();
        break;
      case 'string':
      case 'bytes':
        input.skip(input.long());
        break;
      case 'fixed':
        input.skip((type as avro.types.FixedType).size);
        break;
      case 'record':
      case 'error':
        for (const field of (type as avro.types.RecordType).fields) this.over(field.type, depth + 1);
        break;
      case 'union:wrapped':
      case 'union:unwrapped':
        this.over(input.symbol((type as avro.types.UnwrappedUnionType).types), depth + 1);
        break;
      case 'array':
        this.overBlocks((type as avro.types.ArrayType).itemsType, false, depth + 1);
        break;
      case 'map':
        this.overBlocks((type as avro.types.MapType).valuesType as avro.Type, true, depth + 1);
        break;
      default:
        input.skip(WIDTHS[type.typeName] ?? -1);
    }
  }

  private overBlocks(items: avro.Type, keyed: boolean, depth: number): void {
    const { input } = this;
    for (let count = input.long(); count !== 0; count = input.long()) {
      const size = count < 0 ? input.long() : null;
      const start = input.at;
      for (let left = Math.abs(count); left > 0; left--) {
        if (keyed) input.skip(input.long());
        this.over(items, depth);
      }
      // avsc jumps by this size, and so could land on bytes that were not checked.
      if (size !== null && size !== input.at - start) throw new Malformed('a block has the wrong size');
    }
  }
}
