/** Reschedule and erase. Each answers once it is done, which takes a second or two. */
import { z } from '#zod';
import type { Changes } from '../../app/changes.js';
import { invalidInput } from '../../core/errors.js';
import { type Endpoint, endpoint, NO_QUERY, validate } from '../endpoint.js';
import { Id, Replacement } from '../schemas.js';

// Both wait for the router and the catalog, and an erasure by tag reads whole tables.
const CATCHING_UP_MS = 25_000;

export const Move = Replacement.pick({ dueAt: true, timeZone: true })
  .extend({ delay: z.string().optional().describe('Counts from the request. 0s sends it now.') })
  .describe('Give one of delay and dueAt.');

export const Moved = z.object({
  moved: z.boolean().describe('False if nothing was waiting: it is unknown, cancelled, fired or about to fire.'),
});

export const Erase = z
  .strictObject({
    id: Id,
    tag: z.string(),
    execute: z.boolean().describe('Without it, the answer is a preview and nothing changes.'),
  })
  .partial()
  .describe('Give one of id and tag.');

export const Erased = z.object({
  executed: z.boolean(),
  reminders: z.int().describe('How many ids had something in Postgres.'),
  sample: z.array(z.string()).describe('The first few of those ids.'),
  rows: z.record(z.string(), z.int()).describe('How many rows of each table held something.'),
  unreadable: z.array(z.int()).describe('Dead letters that mention the id or tag, but cannot be read. They are kept.'),
  goneFromKafkaBy: z.iso.datetime().nullable().describe("When Kafka's copies are gone. Null if no janitor is running."),
});

export function changeEndpoints(changes: Changes): Endpoint[] {
  const moving = { method: 'PATCH', body: Move, status: 200, answer: Moved, waitsMs: CATCHING_UP_MS } as const;
  const move = async (id: string, body: unknown) => ({
    moved: (await changes.reschedule(id, validate(Move, body, 'body'))) !== undefined,
  });
  return [
    endpoint({
      ...moving,
      name: 'reschedule',
      path: '/v1/reminders/{id}',
      summary: 'Give a waiting reminder another due time, and keep all else about it. A series is refused.',
      query: NO_QUERY,
      handle: ({ id, body }) => move(id, body),
    }),
    endpoint({
      ...moving,
      name: 'rescheduleByQuery',
      path: '/v1/reminders',
      summary: 'The same for an id that a path cannot hold, such as "..".',
      query: z.strictObject({ id: Id }),
      handle: ({ query, body }) => move(query.id, body),
    }),
    endpoint({
      name: 'erase',
      method: 'POST',
      path: '/v1/erasures',
      summary: 'Cancel an id or a tag, and remove its payloads, headers and error texts from Postgres for good.',
      query: NO_QUERY,
      body: Erase,
      status: 200,
      answer: Erased,
      waitsMs: CATCHING_UP_MS,
      async handle({ body }) {
        const { id, tag, execute } = validate(Erase, body, 'body');
        if ((id === undefined) === (tag === undefined)) throw invalidInput('id', 'give one of id and tag.');
        return changes.erase(id ?? { tag }, { preview: !execute });
      },
    }),
  ];
}
