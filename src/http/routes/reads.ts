/** What is scheduled, and what became of it. */
import { z } from '#zod';
import { BoundedMemo } from '../../core/bounded-memo.js';
import { RipenError } from '../../core/errors.js';
import { catalogWarning, REMINDER_STATES, storyLines } from '../../core/history/story.js';
import { quote } from '../../core/input/bad-input.js';
import { checkText, MAX_ID_BYTES } from '../../core/input/limits.js';
import { lookedUpJson } from '../../core/input/payload-json.js';
import { toJsonLine } from '../../files/export.js';
import { listGroups } from '../../ops/groups.js';
import { catalogLag } from '../../ops/lookup/catalog-lag.js';
import { countWaiting, listReminders } from '../../ops/lookup/list.js';
import { lookUp } from '../../ops/lookup/lookup.js';
import { upcoming } from '../../ops/lookup/upcoming.js';
import type { Runtime } from '../../runtime/context.js';
import { Found, Groups, ReminderPage, Story, Upcoming, WaitingCount } from '../answers.js';
import { type Endpoint, endpoint, NO_QUERY } from '../endpoint.js';
import { Id, PAGE_BYTES, PageSize } from '../schemas.js';
import { sharedRead } from '../shared-read.js';

const UPCOMING_FRESH_MS = 5000;
const ZONES_KEPT = 64;

export const ListQuery = z
  .strictObject({
    tag: z.string(),
    kind: z.string(),
    state: z.enum([...REMINDER_STATES, 'any']).describe('Default waiting.'),
    dueFrom: z.string().describe('ISO 8601 with an offset. Both ends are included.'),
    dueTo: z.string(),
    after: z.string().describe("The previous page's next."),
    limit: PageSize,
  })
  .partial();

export const CountQuery = ListQuery.pick({ tag: true, kind: true });

export const UpcomingQuery = z.strictObject({
  timeZone: z.string().optional().describe('An IANA zone. Buckets are then its minutes, hours and calendar days.'),
});

export function readEndpoints(runtime: () => Promise<Runtime>): Endpoint[] {
  const read = { method: 'GET', status: 200 } as const;

  const upcomingByZone = new BoundedMemo<string | undefined, () => Promise<unknown>>(ZONES_KEPT);

  /** The story comes as JSON text, which keeps its payload exactly as it is stored. */
  async function find(id: string) {
    checkText(id, 'id', MAX_ID_BYTES);
    const rt = await runtime();
    const story = await lookUp(rt, id);
    const told = story && { ...story, lines: storyLines(story) };
    if (told) return { story: lookedUpJson(told) };
    return { story: null, warning: catalogWarning(await catalogLag(rt)) };
  }

  return [
    endpoint({
      ...read,
      name: 'get',
      path: '/v1/reminders/{id}',
      summary: 'What is scheduled under the id, and what became of it in each group.',
      query: NO_QUERY,
      answer: Story,
      async handle({ id }) {
        const { story, warning = 'A command takes a moment to show here.' } = await find(id);
        if (story) return story;
        throw new RipenError('not-found', `nothing is known under id ${quote(id)}. ${warning}`, { field: 'id' });
      },
    }),
    endpoint({
      ...read,
      name: 'find',
      path: '/v1/story',
      summary: 'The same for an id that may be unknown, or that a path cannot hold, such as "..".',
      query: z.strictObject({ id: Id }),
      answer: Found,
      async handle({ query }) {
        const found = await find(query.id);
        return found.story ? `{"story":${found.story}}` : found;
      },
    }),
    endpoint({
      ...read,
      name: 'list',
      path: '/v1/reminders',
      summary: 'List reminders by due time, and then series by id.',
      query: ListQuery,
      answer: ReminderPage,
      async handle({ query }) {
        const { items, next } = await listReminders(await runtime(), query, PAGE_BYTES);
        // As text, which keeps each payload exactly as it is stored.
        return `{"items":[${items.map(toJsonLine).join(',')}],"next":${JSON.stringify(next)}}`;
      },
    }),
    endpoint({
      ...read,
      name: 'countWaiting',
      path: '/v1/counts/waiting',
      summary: 'How many reminders and series wait.',
      query: CountQuery,
      answer: WaitingCount,
      handle: async ({ query }) => countWaiting(await runtime(), query),
    }),
    endpoint({
      ...read,
      name: 'upcoming',
      path: '/v1/upcoming',
      summary: 'How many fall due in the next hour, day and 30 days.',
      query: UpcomingQuery,
      answer: Upcoming,
      handle({ query: { timeZone } }) {
        const fresh = () => sharedRead(UPCOMING_FRESH_MS, async () => upcoming(await runtime(), timeZone));
        return (upcomingByZone.get(timeZone) ?? upcomingByZone.keep(timeZone, fresh()))();
      },
    }),
    endpoint({
      ...read,
      name: 'groups',
      path: '/v1/groups',
      summary: 'The consumer groups.',
      query: NO_QUERY,
      answer: Groups,
      handle: async () => ({ items: await listGroups(await runtime()) }),
    }),
  ];
}
