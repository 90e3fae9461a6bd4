/** The OpenAPI document, made from the endpoints' own validators. */
import { readFileSync } from 'node:fs';
import { z } from '#zod';
import { MAX_BODY_MIB } from './body.js';
import type { Endpoint } from './endpoint.js';
import { Id, Problem } from './schemas.js';

const RETRY_AFTER = { 'Retry-After': { description: 'Seconds to wait.', schema: { type: 'integer' } } };

function jsonSchema(schema: z.ZodType) {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  return rest;
}

function problem(description: string, headers?: object) {
  const schema = { $ref: '#/components/schemas/Problem' };
  return { description, ...(headers && { headers }), content: { 'application/problem+json': { schema } } };
}

function json(schema: z.ZodType) {
  return { 'application/json': { schema: jsonSchema(schema) } };
}

function operation({ name, method, path, summary, query, body, status, answer }: Endpoint) {
  const { properties = {}, required = [] } = jsonSchema(query);
  const hasGroup = path.includes('{group}');
  const hasId = path.endsWith('{id}');
  return {
    operationId: name,
    summary,
    parameters: [
      ...(hasGroup ? [{ name: 'group', in: 'path', required: true, schema: { type: 'string' } }] : []),
      ...(hasId ? [{ name: 'id', in: 'path', required: true, schema: jsonSchema(Id) }] : []),
      ...Object.entries(properties).map(([name, schema]) => ({
        name,
        in: 'query',
        required: required.includes(name),
        schema,
      })),
    ],
    ...(body && { requestBody: { required: true, content: json(body) } }),
    responses: {
      [status]: { description: status === 202 ? 'Kafka has acknowledged it.' : 'Done.', content: json(answer) },
      400: problem('Bad input. Nothing was done.'),
      ...(hasId && method === 'GET' && { 404: problem('Nothing is known under the id.') }),
      ...(hasGroup && method === 'POST' && { 404: problem('The group has not been declared.') }),
      ...(hasGroup && { 409: problem('The group has consumers of its own, and is not a pull group.') }),
      ...(body && { 413: problem(`The body is over ${MAX_BODY_MIB} MiB, or has too many items.`) }),
      429: problem('Too much is in progress. Nothing was done.', RETRY_AFTER),
      503: problem('A server that Ripen needs is away. A command may still take effect: send it again.', RETRY_AFTER),
      default: problem('Any other refusal.'),
    },
  };
}

export function openApiDocument(endpoints: readonly Endpoint[], needsToken: boolean): object {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  const paths: Record<string, object> = {};
  for (const each of endpoints)
    paths[each.path] = { ...paths[each.path], [each.method.toLowerCase()]: operation(each) };
  return {
    openapi: '3.1.0',
    info: { title: 'Ripen', description: 'Delayed delivery for Kafka.', version },
    security: needsToken ? [{ token: [] }] : [],
    paths,
    components: {
      schemas: { Problem: jsonSchema(Problem) },
      securitySchemes: {
        token: {
          type: 'http',
          scheme: 'bearer',
          description: 'RIPEN_HTTP_TOKEN, or one from `ripen token create`. For a GET, a read-only one will do.',
        },
      },
    },
  };
}
