/** Puts endpoints on the server, within the bounds on work in progress. */
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { invalidInput } from '../core/errors.js';
import { MAX_BODY_MIB, readJson } from './body.js';
import { Budget } from './budget.js';
import { type Endpoint, validate } from './endpoint.js';

const MAX_WRITES = 1024;
// Reads share the processors' Postgres pool, so there are few.
const MAX_READS = 32;
const MAX_BODY_BYTES_HELD = (8 * MAX_BODY_MIB) << 20;

/** Returns a test of whether no call is in progress. */
export function route(app: FastifyInstance, endpoints: readonly Endpoint[]): () => boolean {
  // Apart, so that writes that wait for Kafka leave room to ask what is wrong.
  const reads = new Budget(MAX_READS, 'reads');
  const writes = new Budget(MAX_WRITES, 'writes');
  const bytes = new Budget(MAX_BODY_BYTES_HELD, 'large requests');

  // Bodies are left unread until a handler has room for them.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', (_request, _stream, done) => done(null));

  for (const { method, path, status, ...endpoint } of endpoints) {
    app.route({
      method,
      // A wildcard has no limit on its length, and takes an id's slashes whether or not they are escaped.
      url: path.replace('{id}', '*'),
      handler: (request, reply) =>
        (method === 'GET' ? reads : writes).lend((takePlace) =>
          bytes.lend(async (takeBytes) => {
            takePlace(1);
            const id = (request.params as { '*'?: string })['*'] ?? '';
            const query = validate(endpoint.query, queryOf(request), 'query');
            const body = endpoint.body && (await readJson(request.raw, takeBytes));
            const answer = await endpoint.handle({ id, query, body });
            reply.code(status);
            return answer;
          }),
        ),
    });
  }
  return () => reads.isIdle && writes.isIdle;
}

// The query parser passes a bad escape on as it stands, and a cancel would then be accepted for the wrong tag.
function queryOf(request: FastifyRequest): object {
  try {
    decodeURIComponent(request.url);
  } catch {
    throw invalidInput('query', 'the query is not percent-encoded UTF-8. Write % itself as %25.');
  }
  return { ...(request.query as object) };
}
