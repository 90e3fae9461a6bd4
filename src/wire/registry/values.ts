/** Reads the values on a user's topics: Avro, Protobuf or JSON Schema in the registry's framing, or else a payload. */
import avro from 'avsc';
import { BoundedMemo } from '../../core/bounded-memo.js';
import { messageOf } from '../../core/errors.js';
import { decodePayload, parsePayloadJson } from '../../core/input/payload.js';
import { Unreadable } from '../types.js';
import { Registry } from './client.js';

type Decode = (body: Buffer) => unknown;

/** The part of a protobufjs type, or of the namespace around it, that is used here. */
interface Message {
  parent: Message;
  nestedArray: Message[];
  decode?(body: Buffer): unknown;
  toObject(message: unknown, options: object): unknown;
}

const FRAME_BYTES = 5;
const NO_REGISTRY = new Unreadable(
  'The value is in schema registry framing, but SCHEMA_REGISTRY_URL is not set for the watcher.',
);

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

export class EventValues {
  readonly #registry: Registry | undefined;
  readonly #decoders = new Map<number, Decode>();
  #failures = new BoundedMemo<number, Unreadable>(1024);

  constructor(registryUrl: string | undefined) {
    this.#registry = registryUrl ? new Registry(registryUrl) : undefined;
  }

  /** Whether `learnSchema` must come before `decode`. */
  lacksSchema(value: Buffer | null): boolean {
    const id = schemaIdOf(value);
    return id !== undefined && !this.#decoders.has(id) && !this.#failures.get(id);
  }

  /** Rejects only when waiting can help. */
  async learnSchema(value: Buffer | null): Promise<void> {
    const id = schemaIdOf(value) as number;
    const schema = (await this.#registry?.schemaOf(id)) ?? NO_REGISTRY;
    if (schema instanceof Unreadable) this.#failures.keep(id, schema);
    else this.#decoders.set(id, decoderOf(schema));
  }

  /** The registry is asked again for the schemas that it lacked. */
  forgetFailures(): void {
    this.#failures = new BoundedMemo(1024);
  }

  /** The value, or `Unreadable`. */
  decode(value: Buffer | null): unknown {
    const id = schemaIdOf(value);
    if (id === undefined) return decodePayload(value, []);
    try {
      const decode = this.#decoders.get(id);
      return decode ? decode((value as Buffer).subarray(FRAME_BYTES)) : this.#failures.get(id);
    } catch (error) {
      return new Unreadable(`The value does not fit schema id ${id}: ${messageOf(error).slice(0, 200)}`);
    }
  }
}

function schemaIdOf(value: Buffer | null): number | undefined {
  return value && value[0] === 0 && value.length >= FRAME_BYTES ? value.readUInt32BE(1) : undefined;
}

/** `schema` is what the registry's client made of it. Its own readers round or refuse large integers. */
function decoderOf(schema: object): Decode {
  if ('message' in schema) return (body) => decodeProtobuf((schema.message as Message).parent, body);
  if (!('schema' in schema) || typeof schema.schema !== 'function') return (body) => parsePayloadJson(body.toString());
  const type = avro.Type.forSchema(schema.schema(), { registry: { long: LONG } });
  return (body) => type.fromBuffer(body);
}

/** The body begins with the path to its message among those of the file: a count and the indexes, or 0 for the first. */
function decodeProtobuf(file: Message, body: Buffer): unknown {
  const [count = 0] = body;
  // The registry client's own encoder writes no path, so its first byte is a field's tag, which is at least 8.
  const pathBytes = count < 8 ? 1 + count / 2 : 0;
  const path = pathBytes > 1 ? [...body.subarray(1, pathBytes)].map((zigzag) => zigzag / 2) : [0];
  let message: Message | undefined = file;
  for (const index of path) message = message?.nestedArray.filter((each) => each.decode)[index];
  if (!message?.decode) throw new Error('it names a message that the schema does not have.');
  return message.toObject(message.decode(body.subarray(pathBytes)), { longs: String, enums: String, defaults: true });
}
