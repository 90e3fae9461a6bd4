/** Puts endpoints on the server, within the bounds on work in progress. */
import { finished } from 'node:stream/promises';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { invalidInput } from '../core/errors.js';
import { gatherBodies, MAX_BODY_MIB, takeJson } from './body.js';
import { Budget } from './budget.js';
import { type Call, type Endpoint, validate } from './endpoint.js';
import { callerOf } from './gate.js';
import { within } from './shared-read.js';

const ANSWER_WITHIN_MS = 10_000;
const AWAITING_KAFKA = "Kafka's acknowledgement, which may still come,";
const MAX_WRITES = 1024;
const MAX_WAITS = 512;
// Each may hold a page in memory, so there are few.
const MAX_READS = 32;
const MAX_BODY_BYTES_HELD = (8 * MAX_BODY_MIB) << 20;
const MAX_ANSWER_BYTES_HELD = 32 << 20;
// The system takes this much at once, so it costs nothing to hold. It also keeps room to ask what is wrong.
const SMALL_ANSWER_BYTES = 64 << 10;
const READ_WITHIN_MS = 30_000;

/** Returns a test of whether no call is in progress. `share` is these endpoints' part of the server's memory. */
export function route(
  app: FastifyInstance,
  endpoints: readonly Endpoint[],
  stopping: AbortSignal,
  share: number,
): () => boolean {
  const ownPart = (bytes: number) => Math.max(bytes * share, MAX_BODY_MIB << 20);
  const answerBytes = ownPart(MAX_ANSWER_BYTES_HELD);
  // Apart, so that writes that wait for Kafka leave room to ask what is wrong.
  const reads = new Budget(MAX_READS, 'reads');
  const writes = new Budget(MAX_WRITES, 'writes');
  const waits = new Budget(MAX_WAITS, 'long polls');
  const bytes = new Budget(ownPart(MAX_BODY_BYTES_HELD), 'large requests');
  const unread = new Budget(answerBytes, 'large answers');

  /** A call that is too slow is answered, but keeps its share of the budgets for as long as its work goes on. */
  function answer(endpoint: Endpoint, request: FastifyRequest, ended: AbortSignal): Promise<unknown> {
    const { waitsMs = 0 } = endpoint;
    const places = waitsMs > 0 ? waits : endpoint.method === 'GET' ? reads : writes;
    return new Promise((resolve, reject) => {
      const lent = places.lend((takePlace) =>
        bytes.lend(async (takeBytes) => {
          takePlace(1);
          const { group = '', '*': id = group } = request.params as Record<string, string | undefined>;
          const query = validate(endpoint.query, queryOf(request), 'query');
          const work = begin(endpoint, { id, query, ended, who: callerOf(request).who }, request, takeBytes);
          resolve(within(ANSWER_WITHIN_MS + waitsMs, endpoint.status === 202 ? AWAITING_KAFKA : 'the request', work));
          await work;
        }),
      );
      lent.catch(reject);
    });
  }

  /** An answer stays in memory until its client has read it, which a client need never do. */
  function sendLarge(reply: FastifyReply, body: Buffer): Promise<void> {
    return unread.lend(async (take) => {
      take(Math.min(body.length, answerBytes));
      reply.send(body);
      await finished(reply.raw, { signal: AbortSignal.timeout(READ_WITHIN_MS) }).catch(() => reply.raw.destroy());
    });
  }

  const waiting = new Set<AbortController>();
  stopping.addEventListener('abort', () => {
    for (const call of waiting) call.abort('stopping');
  });

  function endOf(reply: FastifyReply): AbortSignal {
    const call = new AbortController();
    waiting.add(call);
    reply.raw.once('close', () => {
      waiting.delete(call);
      call.abort('closed');
    });
    return call.signal;
  }

  function add(scope: FastifyInstance, endpoint: Endpoint): void {
    scope.route({
      method: endpoint.method,
      // A wildcard has no limit on its length, and takes an id's slashes whether or not they are escaped.
      url: endpoint.path.replace('{id}', '*').replace('{group}', ':group'),
      async handler(request, reply) {
        const ended = endpoint.waitsMs ? endOf(reply) : stopping;
        const body = await answer(endpoint, request, ended).then(toBytes);
        reply.code(endpoint.status).type('application/json; charset=utf-8');
        // Only a read can be refused once it has been done.
        return endpoint.method === 'GET' && body.length > SMALL_ANSWER_BYTES
          ? sendLarge(reply, body)
          : reply.send(body);
      },
    });
  }

  for (const endpoint of endpoints) if (!endpoint.body) add(app, endpoint);
  app.register(async (scope) => {
    gatherBodies(scope, writes, bytes);
    for (const endpoint of endpoints) if (endpoint.body) add(scope, endpoint);
  });
  return () => reads.isIdle && writes.isIdle && waits.isIdle;
}

/** Lets go of the parsed body before the work waits for Kafka: it can take thirty times the room of its text. */
function begin(
  endpoint: Endpoint,
  call: Omit<Call<Record<string, unknown>>, 'body'>,
  request: FastifyRequest,
  takeBytes: (bytes: number) => void,
) {
  return endpoint.handle({ ...call, body: endpoint.body && takeJson(request, takeBytes) });
}

function toBytes(answer: unknown): Buffer {
  return Buffer.from(typeof answer === 'string' ? answer : JSON.stringify(answer));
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
