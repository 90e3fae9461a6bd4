/** Reads the values on a user's topics: Avro, Protobuf or JSON Schema by the registry, or else a payload. */
import { BoundedMemo } from '../../core/bounded-memo.js';
import { messageOf } from '../../core/errors.js';
import { decodePayload, parsePayloadJson } from '../../core/input/payload.js';
import type { RawRecord } from '../../core/model.js';
import { Unreadable } from '../types.js';
import { avroDecoder, wholeDefinition } from './avro.js';
import { type Registered, Registry } from './client.js';
import { type Framing, framingBy, framingIn, nameOf, type SchemaId } from './framing.js';

type Decode = (body: Buffer, path?: Buffer) => unknown;

const NO_REGISTRY = new Unreadable(
  'The value is in schema registry framing, but SCHEMA_REGISTRY_URL is not set for the watcher.',
);

/** What `decode` gives until `learnSchema` has been called for this id. */
export class NewSchema {
  constructor(readonly id: SchemaId) {}
}

export class EventValues {
  readonly #registry: Registry | undefined;
  readonly #decoders = new Map<SchemaId, Decode>();
  #failures = new BoundedMemo<SchemaId, Unreadable>(1024);

  constructor(registryUrl: string | undefined) {
    this.#registry = registryUrl ? new Registry(registryUrl) : undefined;
  }

  /** Rejects only when waiting can help. */
  async learnSchema({ id }: NewSchema): Promise<void> {
    const schema = (await this.#registry?.schemaOf(id)) ?? NO_REGISTRY;
    const decoder = schema instanceof Unreadable ? schema : await decoderOf(id, schema);
    if (decoder instanceof Unreadable) this.#failures.keep(id, decoder);
    else this.#decoders.set(id, decoder);
  }

  /** The registry is asked again for the schemas that it lacked. */
  forgetFailures(): void {
    this.#failures = new BoundedMemo(1024);
  }

  /** The value, `Unreadable` or `NewSchema`. */
  decode({ value, headers }: Pick<RawRecord, 'value' | 'headers'>): unknown {
    if (value === null) return undefined;
    const named = framingBy(headers);
    const byHeader = named && !(named instanceof Unreadable) ? this.#read(value, named) : named;
    if (named && !(byHeader instanceof Unreadable)) return byHeader;

    const prefix = framingIn(value);
    const alone = prefix ? this.#read(value, prefix) : decodePayload(value, []);
    // Bare Avro or Protobuf can pass for text or a number, but not for a JSON object.
    const standsAlone = prefix ? !(alone instanceof Unreadable) : typeof alone === 'object' && alone !== value;
    return named && !standsAlone ? byHeader : alone;
  }

  #read(value: Buffer, { id, at, path }: Framing): unknown {
    const decode = this.#decoders.get(id);
    if (!decode) return this.#failures.get(id) ?? new NewSchema(id);
    try {
      return decode(value.subarray(at), path);
    } catch (error) {
      return new Unreadable(`The value does not fit schema ${nameOf(id)}: ${messageOf(error).slice(0, 200)}`);
    }
  }
}

async function decoderOf(id: SchemaId, schema: Registered): Promise<Decode | Unreadable> {
  if (schema.type === 'JSON') return (body) => parsePayloadJson(body.toString());
  if (schema.type !== 'PROTOBUF') {
    const definition = wholeDefinition(id, schema);
    return definition instanceof Unreadable ? definition : avroDecoder(definition);
  }
  const { protobufDecoder } = await import('./protobuf.js');
  try {
    return protobufDecoder(schema);
  } catch {
    return new Unreadable(`Schema ${nameOf(id)} in the registry is not a valid Protobuf schema.`);
  }
}
