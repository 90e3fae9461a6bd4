/** The shapes of what reads return. Each names the fields that callers can rely on, and allows more. */
import { z } from '#zod';
import { REMINDER_STATES } from '../core/history/story.js';

const time = z.iso.datetime();
const PAYLOAD = {
  payload: z.unknown().optional(),
  payloadBase64: z.string().optional().describe('In place of payload, for bytes.'),
};

export const HeadersBase64 = z
  .record(z.string(), z.string())
  .optional()
  .describe('The bytes of each header that is not UTF-8.');

const Summary = z.looseObject({
  id: z.string(),
  kind: z.string().nullable(),
  state: z.enum(REMINDER_STATES),
  dueAt: time.nullable().describe('For a series, its next occurrence.'),
  tags: z.array(z.string()),
  ...PAYLOAD,
});

const Event = z
  .object({ watcher: z.string(), topic: z.string(), partition: z.int(), offset: z.int() })
  .describe('The event from which a watcher made the command.');

export const Story = Summary.extend({
  state: z.enum([...REMINDER_STATES, 'lost']),
  headersBase64: HeadersBase64,
  scheduledAt: time.nullable(),
  movedAt: time.optional().describe('When it was last rescheduled.'),
  movedFrom: time.optional().describe('Its due time before that.'),
  nextDueAts: z.array(time).optional().describe("A living series' next few occurrences."),
  missed: z
    .object({ count: z.int(), firstDueAt: time })
    .optional()
    .describe('The occurrences that its missed rule dropped.'),
  owed: z
    .object({ status: z.enum(['unhandled', 'coming', 'dismissed']), declinedBy: z.array(z.string()) })
    .optional()
    .describe('Given if it fired while no group had a handler for its kind, and none has handled it since.'),
  audit: z
    .array(z.looseObject({ at: time, who: z.string(), action: z.string() }))
    .optional()
    .describe('The latest things that operators did to the id, or to one of its tags.'),
  erasedAt: time.optional(),
  scheduledByEvent: Event.optional(),
  cancelledByEvent: Event.optional(),
  cancelledAt: time.nullable(),
  deliveries: z.array(
    z.looseObject({ group: z.string(), dueAt: time, outcome: z.string(), attempts: z.int(), recordedAt: time }),
  ),
  awaitedBy: z
    .array(z.looseObject({ group: z.string(), where: z.string() }))
    .optional()
    .describe('Once it has fired, the groups that handle its kind and have yet to record it.'),
  lines: z.array(z.string()).describe('The same in plain words, as `ripen show` prints it.'),
});

export const Found = z.object({
  story: Story.nullable(),
  warning: z.string().optional().describe('Given when the latest commands may be missing.'),
});

export const ReminderPage = z.object({
  items: z.array(Summary),
  next: z.string().nullable().describe('Pass it as `after`. Null at the end: a short page may still have a next.'),
});

const Window = z.object({
  total: z.int(),
  series: z.int().describe('How many of the total are series. Each counts once, at its next occurrence.'),
  estimated: z.boolean(),
  bucketMs: z.int(),
  buckets: z.array(z.object({ from: time, count: z.int() })),
  to: time,
});

export const Upcoming = z.object({ hour: Window, day: Window, month: Window });

export const WaitingCount = z.object({ count: z.int(), estimated: z.boolean() });

export const DeadCount = z.object({ count: z.int(), capped: z.boolean().describe('Whether there are more.') });

export const Groups = z.object({ items: z.array(z.looseObject({ name: z.string(), live: z.boolean() })) });

export const DeadPage = z.object({
  items: z.array(
    z.looseObject({
      deadNo: z.int(),
      deadAt: time,
      group: z.string().nullable(),
      id: z.string().nullable(),
      kind: z.string().nullable(),
      reason: z.string(),
      error: z.string(),
      whyNotRedrivable: z.string().nullable(),
      ...PAYLOAD,
    }),
  ),
  next: z.int().nullable().describe('Pass it as `after`. Null at the end: a short page may still have a next.'),
});

export const DeadReport = z.looseObject({
  executed: z.boolean(),
  count: z.int().describe('How many it acted on, or in a preview would.'),
});
