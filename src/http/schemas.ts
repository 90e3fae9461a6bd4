/** The shapes of commands. What their values may be is src/core's to say, for every way in alike. */
import { z } from '#zod';
import { MAX_ID_BYTES, MAX_KIND_BYTES, MAX_PAYLOAD_BYTES, MAX_TAG_BYTES, MAX_TAGS } from '../core/input/limits.js';
import { LANES } from '../core/model.js';

export const MAX_BATCH = 10_000;

const duration = (meaning: string) => z.string().describe(`${meaning} A duration such as 90s, 1h30m, 8d or PT3H.`);
const instant = z.union([z.string(), z.number()]).describe('ISO 8601 with an offset, or epoch milliseconds.');
const timeZone = z.string().describe('An IANA zone such as Asia/Seoul.');

export const Id = z.string().min(1).describe(`Names the reminder, whatever its kind. At most ${MAX_ID_BYTES} bytes.`);

const Repeat = z
  .strictObject({
    every: z.string().describe('day, week, month, year, or a fixed period such as 5m.'),
    interval: z.int().positive().describe('Only every nth day, week, month or year.'),
    on: z.union([z.string(), z.number()]).describe('The weekday, the day of the month, or MM-DD in a year.'),
    time: z.string().describe('The wall-clock time, HH:MM or HH:MM:SS.'),
    offset: duration('Moves each occurrence, and may be negative.'),
    cron: z.string(),
    timeZone,
    startAt: instant,
    until: instant,
    count: z.int().positive(),
    missed: z
      .string()
      .describe(
        'What to do with occurrences that an outage passed over. Default all, but latest if they are under a day apart and have no count.',
      ),
  })
  .partial()
  .describe('When a series falls due. Give every or cron.');

export const Replacement = z
  .strictObject({
    id: Id,
    kind: z.string().min(1).describe(`Which handler gets it. At most ${MAX_KIND_BYTES} bytes.`),
    payload: z.unknown().describe(`Any JSON, up to ${MAX_PAYLOAD_BYTES / 1024} KiB. Integers keep all their digits.`),
    delay: duration("Counts from Kafka's acknowledgement."),
    dueAt: instant,
    timeZone,
    repeat: Repeat,
    tags: z.array(z.string().min(1)).describe(`At most ${MAX_TAGS}, each of at most ${MAX_TAG_BYTES} bytes.`),
    headers: z.record(z.string(), z.string()),
    expiresAfter: duration('How long after its due time it is still worth delivering.'),
    spread: duration('Moves the due time forward by up to this much, by a hash of the id.'),
    lane: z.enum(LANES),
    orderKey: z.string().describe('Reminders with the same key are handled one at a time in each group, in due order.'),
    target: z
      .union([z.string(), z.strictObject({ topic: z.string(), key: z.string().nullable().optional() })])
      .describe('Deliver to this Kafka topic instead of to the groups.'),
    commandId: z.string().describe('32 hex digits or a UUID. The same command sent again under it changes nothing.'),
  })
  .partial()
  .describe('Give one of delay, dueAt and repeat.');

export const Reminder = Replacement.extend({
  id: Id,
  keepFirst: z.boolean().optional().describe('If the id is in use, drop this reminder, whatever its content or time.'),
})
  .describe('Give one of delay, dueAt and repeat.')
  .meta({ examples: [{ id: 'order-expiry:17', kind: 'order-expiry', payload: { orderId: 17 }, delay: '15m' }] });

export const Reminders = z.union([Reminder, z.array(Reminder).max(MAX_BATCH)]);

export const CancelQuery = z
  .strictObject({
    id: Id,
    tag: z.string().describe('Cancels all under this tag.'),
    kind: z.string().describe('Cancels all of this kind that was scheduled from scheduledFrom to scheduledTo.'),
    scheduledFrom: z.string(),
    scheduledTo: z.string(),
  })
  .partial();

/** Low, because every read in progress may hold this much. */
export const PAGE_BYTES = 1 << 20;
export const PageSize = z.coerce
  .number()
  .int()
  .min(1)
  .max(200)
  .describe(`Default 50. A page ends sooner at about ${PAGE_BYTES >> 20} MiB.`);

export const Accepted = z.object({ accepted: z.int().describe('How many commands Kafka has acknowledged.') });

export const Problem = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string().describe('Stable: programs may switch on it.'),
  detail: z.string().describe('The cause, and the way out.'),
  field: z.string().optional().describe('The input at fault, such as repeat.timeZone, or 3.delay in a batch.'),
});
