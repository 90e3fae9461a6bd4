/**
 * The client of the schema registry. It takes care to tell a schema that is missing, which makes a dead letter, from a
 * registry that is away, which is waited for. Only the body of a 404 tells the two apart, and
 * @kafkajs/confluent-schema-registry drops that. So the library registers schemas, and look-ups are plain requests.
 */

import { once } from 'node:events';
import type { AgentOptions } from 'node:http';
import { text } from 'node:stream/consumers';
import { messageOf, RipenError } from '../../core/errors.js';
import { isRecord, printable } from '../../core/input/bad-input.js';
import { Unreadable } from '../types.js';
import { nameOf, type SchemaId } from './framing.js';

const DEADLINE_MS = 4000;
const MEDIA_TYPE = 'application/vnd.schemaregistry.v1+json';
/** The registry's own `error_code` for no such subject, version or schema. A gateway's 404 has none of them. */
const NOT_FOUND = [40401, 40402, 40403];

/** A schema as it was registered. */
export interface Registered {
  /** AVRO, PROTOBUF or JSON. */
  type: string;
  definition: string;
  /** The definitions that it refers to, each after those that it needs itself. */
  referred: string[];
}

interface Answer {
  status: number;
  /** Empty unless it was a JSON object. */
  body: {
    id?: unknown;
    schema?: unknown;
    schemaType?: string;
    references?: { subject: string; version: number }[];
    compatibilityLevel?: string;
    error_code?: number;
    message?: string;
  };
}

/** The calls that Ripen makes to a Confluent-compatible schema registry. Each ends within the deadline. */
export class Registry {
  /** The URL without its credentials. */
  readonly address: string;
  private readonly auth: { username: string; password: string } | undefined;

  constructor(registryUrl: string) {
    try {
      const { protocol, origin, pathname, username, password } = new URL(registryUrl);
      if (protocol !== 'http:' && protocol !== 'https:') throw new TypeError('not HTTP');
      this.address = origin + pathname.replace(/\/+$/, '');
      if (username || password) {
        this.auth = { username: decodeURIComponent(username), password: decodeURIComponent(password) };
      }
    } catch {
      throw new RipenError(
        'invalid-settings',
        'SCHEMA_REGISTRY_URL is not an http or https URL. Write http://host:8081, and percent-encode any password.',
      );
    }
  }

  /** The id of this very schema under `subject`, if it is registered. */
  async idOf(subject: string, definition: string): Promise<number | undefined> {
    const answer = await this.ask(`/subjects/${encodeURIComponent(subject)}`, { schema: definition });
    const { id, message } = answer.body;
    if (answer.status === 200 && Number.isInteger(id)) return id as number;
    if (isNotFound(answer) || (answer.status === 404 && /^(subject|schema).* not found/i.test(String(message)))) {
      return undefined;
    }
    throw this.unexpected(answer.status);
  }

  /** Leaves the subject's compatibility level as it is. */
  async register(subject: string, definition: string): Promise<void> {
    const { SchemaRegistry, SchemaType, COMPATIBILITY } = await import('@kafkajs/confluent-schema-registry');
    // The library must be told the level in force, if the subject has one.
    const { compatibilityLevel } = (await this.ask(`/config/${encodeURIComponent(subject)}`)).body;
    const compatibility = Object.values(COMPATIBILITY).find((level) => level === compatibilityLevel?.toUpperCase());
    const { Agent } = await this.transport();
    // The library has no deadline, but an agent passes its options on to its sockets.
    const agent = new Agent({ signal: AbortSignal.timeout(DEADLINE_MS) } as AgentOptions);
    const registry = new SchemaRegistry({ host: this.address, auth: this.auth, agent, retry: { retries: 0 } });
    try {
      const options = { subject, compatibility, updateConfig: false };
      await registry.register({ type: SchemaType.AVRO, schema: definition }, options);
    } catch (error) {
      const { status = 200 } = error as { status?: number };
      if (status === 409 || status === 422) throw this.refused(subject, status, messageOf(error));
      // The library reports every network failure as status 400.
      throw status === 400 ? this.unavailable('cannot be reached') : this.unexpected(status);
    }
  }

  /** `Unreadable` makes dead letters, so it takes the registry's own word. */
  async schemaOf(id: SchemaId): Promise<Registered | Unreadable> {
    const answer = await this.ask(`/schemas/${typeof id === 'number' ? 'ids' : 'guids'}/${id}`);
    if (isNotFound(answer)) return this.lacks(`has no schema with ${nameOf(id)}`);
    if (answer.status === 404 && typeof id === 'string') {
      // This rejects unless a registry is there. One that is, and does not know the path, will not learn it by waiting.
      await this.schemaOf(0);
      return this.lacks(`cannot look up the schema with ${nameOf(id)}. Have the producer put the id in the value`);
    }
    const referred: string[] = [];
    const definition = await this.follow(answer, referred, new Set());
    if (definition === undefined) return this.lacks(`lacks a schema to which the one with ${nameOf(id)} refers`);
    return { type: answer.body.schemaType ?? 'AVRO', definition, referred };
  }

  /** The definition in an answer, once those that it refers to are in `referred`. Undefined if one is missing. */
  private async follow(answer: Answer, referred: string[], seen: Set<string>): Promise<string | undefined> {
    const { schema, references } = answer.body;
    if (isNotFound(answer)) return undefined;
    if (answer.status !== 200 || typeof schema !== 'string') throw this.unexpected(answer.status);
    for (const { subject, version } of references ?? []) {
      const path = `/subjects/${encodeURIComponent(subject)}/versions/${version}`;
      if (seen.has(path)) continue;
      const definition = await this.follow(await this.ask(path), referred, seen.add(path));
      if (definition === undefined) return undefined;
      referred.push(definition);
    }
    return schema;
  }

  /** A GET, or with `question` a POST. Not by `fetch`, which a producer would have to load. */
  private async ask(path: string, question?: object): Promise<Answer> {
    const { request } = await this.transport();
    const signal = AbortSignal.timeout(DEADLINE_MS);
    try {
      const sent = request(this.address + path, {
        method: question ? 'POST' : 'GET',
        headers: { accept: `${MEDIA_TYPE}, application/json`, 'content-type': MEDIA_TYPE },
        auth: this.auth && `${this.auth.username}:${this.auth.password}`,
        agent: false,
        signal,
      });
      const [response] = await once(sent.end(question && JSON.stringify(question)), 'response');
      return { status: response.statusCode, body: objectIn(await text(response)) };
    } catch {
      throw this.unavailable(signal.aborted ? `did not answer within ${DEADLINE_MS / 1000} s` : 'cannot be reached');
    }
  }

  private transport(): Promise<Pick<typeof import('node:http'), 'request' | 'Agent'>> {
    return this.address.startsWith('https:') ? import('node:https') : import('node:http');
  }

  private lacks(what: string): Unreadable {
    return new Unreadable(`The schema registry at ${this.address} ${what}.`);
  }

  private refused(subject: string, status: number, reason: string): RipenError {
    const said = printable(this.auth?.password ? reason.replaceAll(this.auth.password, '***') : reason, 300);
    const ifConflict =
      'If that is a conflict, delete the incompatible schemas there, or choose another RIPEN_NAMESPACE. ';
    return new RipenError(
      'invalid-settings',
      `The schema registry at ${this.address} refuses Ripen's schema for the subject "${subject}" (${said}). ` +
        `${status === 409 ? ifConflict : ''}If it is read-only or in import mode, set its mode to READWRITE, or run ` +
        '`ripen setup` with SCHEMA_REGISTRY_URL naming the registry that takes writes.',
    );
  }

  /** Says nothing of the answer's text, which could echo the credentials. */
  private unexpected(status: number): RipenError {
    if (status === 401 || status === 403) {
      return new RipenError(
        'access-denied',
        `The schema registry at ${this.address} denied access (${status}): check the user and password in SCHEMA_REGISTRY_URL.`,
      );
    }
    return this.unavailable(status < 400 ? 'did not answer as a registry does' : `answered with status ${status}`);
  }

  private unavailable(what: string): RipenError {
    return new RipenError(
      'registry-unavailable',
      `The schema registry at ${this.address} ${what}: check that it is running, and SCHEMA_REGISTRY_URL.`,
    );
  }
}

function isNotFound({ status, body }: Answer): boolean {
  return status === 404 && NOT_FOUND.includes(body.error_code ?? 0);
}

function objectIn(json: string): Answer['body'] {
  try {
    const value: unknown = JSON.parse(json);
    return isRecord(value) ? value : {};
  } catch {
    return {};
  }
}
