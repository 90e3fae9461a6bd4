/**
 * The client of the schema registry. It takes care to tell a schema that is missing, which makes a dead letter, from a
 * registry that is away, which is waited for.
 */

import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Agent, IncomingMessage } from 'node:http';
import type { SchemaRegistry } from '@kafkajs/confluent-schema-registry';
import { isRipenError, messageOf, RipenError } from '../../core/errors.js';
import { Unreadable } from '../types.js';

type Client = typeof import('@kafkajs/confluent-schema-registry');
type ClientOptions = ConstructorParameters<typeof SchemaRegistry>[0];
type Middleware = NonNullable<ClientOptions['middlewares']>[number];

const DEADLINE_MS = 4000;
/** The registry's own `error_code` for no such subject, version or schema. A gateway's 404 has none of them. */
const NOT_FOUND = [40401, 40402, 40403];
const NOT_PERMITTED = 42205;
const READ_ONLY = /read.?only/i;
const RESPONSES = 'http.client.response.finish';

/** The fields of the latest answer's JSON, if it was JSON. */
type Answer = () => { error_code?: number; message?: string; schema?: unknown };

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
  idOf(subject: string, definition: string): Promise<number | undefined> {
    return this.call(async (registry, { SchemaType }, answer) => {
      try {
        return checkedId(await registry.getRegistryIdBySchema(subject, { type: SchemaType.AVRO, schema: definition }));
      } catch (error) {
        // The client wraps a 404, and only that, in an error of its own, whose name a minifier changes.
        const { ConfluentSchemaRegistryError } = await import('@kafkajs/confluent-schema-registry/dist/errors.js');
        if (!(error instanceof ConfluentSchemaRegistryError)) throw error;
        if (isNotFound(answer) || /^(subject|schema).* not found/i.test(String(answer().message))) return undefined;
        throw Object.assign(error, { status: 404 });
      }
    });
  }

  /** Leaves the subject's compatibility level as it is. */
  register(subject: string, definition: string): Promise<void> {
    return this.call(async (registry, { SchemaType, COMPATIBILITY }, answer) => {
      const schema = { type: SchemaType.AVRO, schema: definition } as const;
      try {
        await registry.register(schema, { subject, updateConfig: false }).catch((error: unknown) => {
          // The client insists on being told the level in force, and reveals it only in this error.
          const compatibility = Object.values(COMPATIBILITY).find((level) => messageOf(error).endsWith(`!= ${level})`));
          if (compatibility === undefined) throw error;
          return registry.register(schema, { subject, compatibility, updateConfig: false });
        });
      } catch (error) {
        const why = whyRefused(statusOf(error), answer);
        if (!why) throw error;
        throw new RipenError(
          'invalid-settings',
          `The schema registry at ${this.address} refuses Ripen's schema for the subject "${subject}". ${why}`,
        );
      }
    });
  }

  /** The Avro schema with this id, as JSON. */
  async definitionOf(id: number): Promise<string | Unreadable> {
    const type = await this.schemaOf(id, 'Avro schema');
    if (type instanceof Unreadable) return type;
    return 'schema' in type && typeof type.schema === 'function'
      ? JSON.stringify(type.schema())
      : notValid(id, 'Avro schema');
  }

  /** As the client reads it, with its references. `Unreadable` makes dead letters, so it takes the registry's own word. */
  schemaOf(id: number, wanted = 'schema'): Promise<object | Unreadable> {
    return this.call(async (registry, _, answer) => {
      try {
        return await registry.getSchema(id);
      } catch (error) {
        const status = statusOf(error);
        if (status === undefined && typeof answer().schema === 'string') return notValid(id, wanted);
        if (status !== 404 || !isNotFound(answer)) throw error;
        return new Unreadable(`The schema registry at ${this.address} has no schema with id ${id}.`);
      }
    });
  }

  /** A client per call: calls are rare, its cache never forgets, and only its agent can end a request that hangs. */
  private async call<T>(use: (registry: SchemaRegistry, client: Client, answer: Answer) => Promise<T>): Promise<T> {
    const client = await import('@kafkajs/confluent-schema-registry');
    const { Agent } = this.address.startsWith('https:') ? await import('node:https') : await import('node:http');
    const agent = new Agent();
    const options = { host: this.address, auth: this.auth, agent, middlewares: [requireJson] };
    const { answer, stop } = overhear(agent);
    let timer: NodeJS.Timeout | undefined;
    const deadline = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(this.unavailable(`did not answer within ${DEADLINE_MS / 1000} s`)), DEADLINE_MS);
    });
    try {
      return await Promise.race([use(new client.SchemaRegistry(options), client, answer), deadline]);
    } catch (error) {
      throw this.explain(error);
    } finally {
      clearTimeout(timer);
      stop();
      agent.destroy();
    }
  }

  /** Says nothing of the answer's text, which could echo the credentials. */
  private explain(error: unknown): RipenError {
    if (isRipenError(error)) return error;
    const status = statusOf(error);
    if (status === 401 || status === 403) {
      return new RipenError(
        'access-denied',
        `The schema registry at ${this.address} denied access (${status}): check the user and password in SCHEMA_REGISTRY_URL.`,
      );
    }
    // The client reports every network failure as status 400.
    if (status === 400) return this.unavailable('cannot be reached');
    if (status === undefined || status < 400) return this.unavailable('did not answer as a registry does');
    return this.unavailable(`answered with status ${status}`);
  }

  private unavailable(what: string): RipenError {
    return new RipenError(
      'registry-unavailable',
      `The schema registry at ${this.address} ${what}: check that it is running, and SCHEMA_REGISTRY_URL.`,
    );
  }
}

/** The client drops the body of an error before any middleware sees it, so this listens to the agent's responses. */
function overhear(agent: Agent): { answer: Answer; stop(): void } {
  let latest = { body: '' };
  const listen = (message: unknown) => {
    const { request, response } = message as { request: { agent?: Agent }; response: IncomingMessage };
    if (request.agent !== agent) return;
    const heard = { body: '' };
    latest = heard;
    response.on('data', (chunk) => (heard.body += chunk));
  };
  subscribe(RESPONSES, listen);
  const answer = () => {
    try {
      return JSON.parse(latest.body) ?? {};
    } catch {
      return {};
    }
  };
  return { answer, stop: () => unsubscribe(RESPONSES, listen) };
}

function notValid(id: number, wanted: string): Unreadable {
  return new Unreadable(`Schema id ${id} in the registry is not a valid ${wanted}.`);
}

function isNotFound(answer: Answer): boolean {
  return NOT_FOUND.includes(answer().error_code ?? 0);
}

/** The cause and the way out, if the registry refused a schema for a reason that waiting will not mend. */
function whyRefused(status: number | undefined, answer: Answer): string | undefined {
  const { error_code: code, message } = answer();
  if (code === NOT_PERMITTED || READ_ONLY.test(String(message))) {
    return (
      'It is read-only or in import mode. Set its mode to READWRITE, or run `ripen setup` with SCHEMA_REGISTRY_URL ' +
      'naming the registry that takes writes.'
    );
  }
  if (status === 409) return 'Delete the incompatible schemas under that subject, or choose another RIPEN_NAMESPACE.';
  if (status !== 422) return undefined;
  return `It gave error ${Number(code) || status}, which is not a conflict with another schema. Check its rules and its log.`;
}

/** A proxy's login page must not pass for a broken schema, which would make dead letters of good records. */
const requireJson: Middleware = () => ({
  async response(next) {
    const response = await next();
    const body: unknown = response.data();
    const known = typeof body === 'object' && body !== null;
    if (known && ('schema' in body || 'id' in body || 'compatibilityLevel' in body)) return response;
    throw Object.assign(new Error('not a registry'), { status: response.status() });
  },
});

function checkedId(id: number): number {
  if (!Number.isInteger(id)) throw new TypeError('no schema id');
  return id;
}

function statusOf(error: unknown): number | undefined {
  return error instanceof Error && 'status' in error && typeof error.status === 'number' ? error.status : undefined;
}
