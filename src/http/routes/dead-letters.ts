import { z } from '#zod';
import { lookedUpJson } from '../../core/input/payload-json.js';
import type { RawRecord } from '../../core/model.js';
import { countDead, DEAD_REASONS, discardDead, listDead, redriveDead } from '../../ops/dead-letters/dead-letters.js';
import type { Runtime } from '../../runtime/context.js';
import { DeadCount, DeadPage, DeadReport } from '../answers.js';
import { type Endpoint, endpoint, NO_QUERY, validate } from '../endpoint.js';
import { PAGE_BYTES, PageSize } from '../schemas.js';

const Filter = z.strictObject({
  group: z.string(),
  kind: z.string(),
  id: z.string(),
  reason: z.enum(DEAD_REASONS),
  error: z.string().describe('Text that the error contains, in any letter case.'),
  since: z.string().describe('When it became a dead letter: ISO 8601 with an offset. Both ends are included.'),
  until: z.string(),
});

export const DeadQuery = Filter.partial();

export const DeadAction = Filter.extend({
  deadNos: z.array(z.int().positive()).max(10_000),
  execute: z.boolean().describe('Without it, the answer is a preview and nothing changes.'),
})
  .partial()
  .describe('Every field that is given must match. With none, all dead letters do.');

function rawAsJson({ key, value, headers }: RawRecord) {
  return {
    keyBase64: key?.toString('base64') ?? null,
    valueBase64: value?.toString('base64') ?? null,
    headers: headers.map(({ name, value }) => ({ name, valueBase64: value?.toString('base64') ?? null })),
  };
}

export function deadLetterEndpoints(runtime: () => Promise<Runtime>): Endpoint[] {
  const action = (verb: string, summary: string, act: typeof redriveDead) =>
    endpoint({
      name: `${verb}DeadLetters`,
      method: 'POST',
      path: `/v1/dead-letters/${verb}`,
      summary,
      query: NO_QUERY,
      body: DeadAction,
      status: 200,
      answer: DeadReport,
      async handle({ body }) {
        const { execute = false, ...filter } = validate(DeadAction, body, 'body');
        return act(await runtime(), filter, { execute });
      },
    });

  return [
    endpoint({
      name: 'listDeadLetters',
      method: 'GET',
      path: '/v1/dead-letters',
      summary: 'List dead letters, newest first.',
      query: Filter.extend({ after: z.coerce.number().int().positive(), limit: PageSize }).partial(),
      status: 200,
      answer: DeadPage,
      async handle({ query }) {
        const { items, next } = await listDead(await runtime(), query, PAGE_BYTES);
        const letters = items.map((item) => ({ ...item, raw: item.raw && rawAsJson(item.raw) }));
        return `{"items":[${letters.map((letter) => lookedUpJson(letter)).join(',')}],"next":${next}}`;
      },
    }),
    endpoint({
      name: 'countDeadLetters',
      method: 'GET',
      path: '/v1/counts/dead-letters',
      summary: 'How many dead letters match.',
      query: DeadQuery,
      status: 200,
      answer: DeadCount,
      handle: async ({ query }) => countDead(await runtime(), query),
    }),
    action('redrive', 'Give dead letters back to the groups that failed them.', redriveDead),
    action('discard', 'Delete dead letters for good.', discardDead),
  ];
}
