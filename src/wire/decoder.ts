/**
 * An Avro value comes with a registry id or a fingerprint, which names the schema that wrote it. This finds that
 * schema, and reads the value with it.
 */

import { messageOf, RipenError } from '../core/errors.js';
import type { RawRecord } from '../core/model.js';
import { startsWith } from './avro/content.js';
import { Malformed, Reader } from './avro/reader.js';
import type { Opener } from './avro/resolution.js';
import { FORMAT, type OwnSchema } from './avro/schemas.js';
import { type Framing, framingBy, framingIn, nameOf, type SchemaId } from './registry/framing.js';
import { type RecordedFormats, Unreadable } from './types.js';

const SINGLE_OBJECT_BYTES = 10;
const MAX_REMEMBERED = 1000;
/** Long enough to spare the registry a flood of bad records, short enough to notice a repair. */
const UNKNOWN_FOR_MS = 5000;

const openDirectly: Opener = (value, at) => new Reader(value, at);

/** Finds the writer schema that a registry id stands for. */
export type DefinitionOf = (id: SchemaId) => Promise<string | Unreadable>;

export function formatTooNew(format: number): RipenError {
  return new RipenError(
    'format-too-new',
    `A record is in format ${format}, and this version of Ripen reads up to format ${FORMAT}. Upgrade this process.`,
  );
}

/** Reads framed values as one of our schemas, whichever schema wrote them. */
export class Decoder {
  /** By registry id or GUID, or by fingerprint in hex. */
  private readonly writers = new Map<SchemaId, { opener: Opener | Unreadable; until: number }>();

  /** Without `definitionOf`, only single-object encoding is accepted. */
  constructor(
    private readonly own: OwnSchema,
    private readonly recorded: RecordedFormats | undefined,
    private readonly definitionOf?: DefinitionOf,
  ) {}

  /** Awaits only on meeting a new writer schema. */
  async all<T>(values: readonly (Buffer | null)[], read: (input: Reader) => T): Promise<(T | Unreadable)[]> {
    const results = new Array<T | Unreadable>(values.length);
    for (let index = 0; index < values.length; index++) {
      const result = this.one(values[index] as Buffer | null, read);
      results[index] = result instanceof Promise ? await result : result;
    }
    return results;
  }

  one<T>(value: Buffer | null, read: (input: Reader) => T): T | Unreadable | Promise<T | Unreadable> {
    if (value === null) return new Unreadable(`The record has no value, where a ${this.own.name} is expected.`);
    if (startsWith(value, this.own.prefix)) return this.read(value, SINGLE_OBJECT_BYTES, openDirectly, read);

    if (value.length > SINGLE_OBJECT_BYTES && value[0] === 0xc3 && value[1] === 0x01) {
      const hex = value.toString('hex', 2, SINGLE_OBJECT_BYTES);
      return this.readAs(value, { id: hex, at: SINGLE_OBJECT_BYTES }, () => this.byFingerprint(hex), read);
    }
    const framing = this.definitionOf && framingIn(value);
    if (framing) return this.readAs(value, framing, () => this.byId(framing.id), read);
    const framings = this.definitionOf ? 'single-object encoding or registry framing' : 'single-object encoding';
    return new Unreadable(`The value is not an Avro ${this.own.name} in ${framings}.`);
  }

  /** The same for a record whose schema a header may name. */
  async record<T>({ value, headers }: RawRecord, read: (input: Reader) => T): Promise<T | Unreadable> {
    const named = framingBy(headers);
    if (!named || value === null || startsWith(value, this.own.prefix)) return this.one(value, read);
    const byHeader =
      named instanceof Unreadable ? named : await this.readAs(value, named, () => this.byId(named.id), read);
    if (!(byHeader instanceof Unreadable)) return byHeader;
    const alone = await this.one(value, read);
    return alone instanceof Unreadable ? byHeader : alone;
  }

  private readAs<T>(
    value: Buffer,
    { id, at }: Framing,
    find: () => Promise<Opener | Unreadable>,
    read: (input: Reader) => T,
  ): T | Unreadable | Promise<T | Unreadable> {
    const known = this.writers.get(id);
    if (known && (known.until === Infinity || known.until > performance.now())) {
      return this.read(value, at, known.opener, read);
    }
    return find().then((opener) => this.read(value, at, this.remember(id, opener), read));
  }

  private read<T>(value: Buffer, at: number, opener: Opener | Unreadable, read: (input: Reader) => T): T | Unreadable {
    if (typeof opener !== 'function') return opener;
    try {
      const input = opener(value, at);
      const result = read(input);
      input.end();
      return result;
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      return new Unreadable(`The value is not a valid ${this.own.name}: ${error.message}.`);
    }
  }

  private remember(key: SchemaId, opener: Opener | Unreadable): Opener | Unreadable {
    if (this.writers.size >= MAX_REMEMBERED) this.writers.clear();
    const until = opener instanceof Unreadable ? performance.now() + UNKNOWN_FOR_MS : Infinity;
    this.writers.set(key, { opener, until });
    return opener;
  }

  private async byFingerprint(hex: string): Promise<Opener | Unreadable> {
    const stored = await this.recorded?.schema(Buffer.from(hex, 'hex'));
    if (!stored) return new Unreadable(`The schema fingerprint ${hex} is not one that \`ripen setup\` has recorded.`);
    return this.resolve(stored.definition, `The schema with fingerprint ${hex}`);
  }

  private async byId(id: SchemaId): Promise<Opener | Unreadable> {
    const definition = await (this.definitionOf as DefinitionOf)(id);
    if (definition instanceof Unreadable) return definition;
    return this.resolve(definition, `Schema ${nameOf(id)} in the registry`);
  }

  private async resolve(definition: string, label: string): Promise<Opener | Unreadable> {
    const { fingerprintOf, openerFor, typeOf } = await import('./avro/resolution.js');
    const writer = typeOf(definition);
    const fingerprint = fingerprintOf(writer);
    if (fingerprint.equals(this.own.fingerprint)) return openDirectly;
    const stored = await this.recorded?.schema(fingerprint);
    if (stored && stored.format > FORMAT) throw formatTooNew(stored.format);
    try {
      return openerFor(this.own, writer);
    } catch (error) {
      return new Unreadable(`${label} does not resolve to ${this.own.name}: ${messageOf(error).slice(0, 200)}.`);
    }
  }
}
