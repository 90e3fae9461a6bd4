/** What an operator does with a group: pause it, resume it, bring its retries forward, watch its replays, and dismiss its warnings. */
import { z } from '#zod';
import { retryNow } from '../../ops/dead-letters/dead-letters.js';
import { dismiss } from '../../ops/dismiss.js';
import { setPaused } from '../../ops/groups.js';
import { DISMISSIBLE } from '../../ops/lag/dismissals.js';
import { listReplays } from '../../ops/replay.js';
import type { Runtime } from '../../runtime/context.js';
import { type Endpoint, endpoint, NO_QUERY, validate } from '../endpoint.js';

export const PauseTarget = z.strictObject({
  group: z.string(),
  kind: z.string().optional().describe('Only this kind. Without it, the whole group.'),
});

export const Paused = z.object({ paused: z.boolean() });

export const RetryAction = z
  .strictObject({
    group: z.string(),
    kind: z.string(),
    id: z.string(),
    dueAt: z.string().describe('Only the delivery with this due time, such as one occurrence of a series.'),
    execute: z.boolean().describe('Without it, the answer is a preview and nothing changes.'),
  })
  .partial()
  .describe('Every field that is given must match. With none, all waiting retries do.');

export const DismissAction = z.strictObject({
  what: z.enum(DISMISSIBLE),
  kind: z.string().optional().describe('Only reminders of this kind.'),
  execute: z.boolean().optional().describe('Without it, the answer is a preview and nothing changes.'),
});

const Counted = z.looseObject({ executed: z.boolean(), count: z.int() });

const Replays = z.object({
  items: z.array(
    z.looseObject({
      replayNo: z.int(),
      group: z.string(),
      records: z.int().describe('How many records of ready it must read, of any kind.'),
      read: z.int(),
      waiting: z
        .int()
        .describe('Read, and not yet attempted. It has finished when this is 0 and read has reached records.'),
    }),
  ),
});

export function groupEndpoints(runtime: () => Promise<Runtime>): Endpoint[] {
  const pausing = (name: string, paused: boolean, summary: string) =>
    endpoint({
      name,
      method: 'POST',
      path: `/v1/${name}`,
      summary,
      query: NO_QUERY,
      body: PauseTarget,
      status: 200,
      answer: Paused,
      async handle({ body }) {
        const target = validate(PauseTarget, body, 'body');
        await setPaused(await runtime(), target, paused);
        return { paused };
      },
    });

  return [
    pausing('pause', true, 'Pause a group, or one kind in it. Attempts that have begun run to their end.'),
    pausing('resume', false, 'End the pause of a group, or of one kind in it.'),
    endpoint({
      name: 'retry',
      method: 'POST',
      path: '/v1/retry',
      summary: 'Make waiting retries due now.',
      query: NO_QUERY,
      body: RetryAction,
      status: 200,
      answer: Counted,
      async handle({ body }) {
        const { execute = false, ...filter } = validate(RetryAction, body, 'body');
        return retryNow(await runtime(), filter, { execute });
      },
    }),
    endpoint({
      name: 'dismiss',
      method: 'POST',
      path: '/v1/dismiss',
      summary: 'End a warning about owed reminders, conflicts, dead letters or alarms.',
      query: NO_QUERY,
      body: DismissAction,
      status: 200,
      answer: Counted,
      async handle({ body }) {
        const { execute = false, ...target } = validate(DismissAction, body, 'body');
        return dismiss(await runtime(), target, execute);
      },
    }),
    endpoint({
      name: 'listReplays',
      method: 'GET',
      path: '/v1/replays',
      summary: 'The replays, oldest first, and how far each has read.',
      query: NO_QUERY,
      status: 200,
      answer: Replays,
      handle: async () => ({ items: await listReplays(await runtime()) }),
    }),
  ];
}
