/** Pull: a worker in any language declares its group, receives reminders under a lease, and settles them. */
import { z } from '#zod';
import { dueReminder } from '../../consumers/attempts/due-reminder.js';
import type { Work } from '../../consumers/outcomes/work.js';
import type { Settlement } from '../../consumers/pull/pull-group.js';
import { PullGroups } from '../../consumers/pull/pull-groups.js';
import { invalidInput } from '../../core/errors.js';
import { idempotencyKey } from '../../core/flow/identity.js';
import { PermanentError, type Retry, RetryError } from '../../core/flow/retry.js';
import { SnoozeError } from '../../core/flow/snooze.js';
import { formatDuration, parseDuration } from '../../core/input/duration.js';
import { binaryHeadersJson, reminderJson } from '../../core/input/payload-json.js';
import type { Runtime } from '../../runtime/context.js';
import { type Lease, nameOf } from '../../store/delivery/pending.js';
import { HeadersBase64 } from '../answers.js';
import { type Endpoint, endpoint, NO_QUERY, validate } from '../endpoint.js';

const MOST_ITEMS = 1000;
const WAIT = { leastMs: 0, mostMs: 60_000, default: '0s' };
const LEASE = { leastMs: 500, mostMs: 43_200_000, default: '30s' };

const Declaration = z
  .strictObject({
    kinds: z.array(z.string().min(1)).min(1).max(1000).describe("The kinds to add to the group. Default ['*']: all."),
    from: z
      .union([z.string(), z.number()])
      .describe(
        'Where a new group starts: oldest, latest or a time. Needed if another group has handled any of its kinds.',
      ),
    observe: z.boolean().describe('The group reads history, and does not count as having handled anything.'),
    retry: z
      .union([z.array(z.string()), z.record(z.string(), z.unknown())])
      .describe('The gaps between attempts, or { delays, jitter }, or { initial, attempts, factor, max, jitter }.'),
  })
  .partial();

const Asking = z
  .strictObject({
    max: z.int().min(1).max(MOST_ITEMS).describe('Default 1. An answer ends sooner at about 1 MiB of reminders.'),
    wait: z.string().describe('How long to wait for the first reminder. Default 0s, and at most 60s.'),
    lease: z.string().describe('How long the worker has to settle them. Default 30s, and from 500ms to 12h.'),
  })
  .partial();

const Item = z.strictObject({
  receipt: z.string().regex(/^\d{1,16}-\d{1,16}$/, 'not a receipt. Send it as it was received'),
  outcome: z.enum(['done', 'retry', 'snooze', 'dead', 'extend']),
  delay: z
    .string()
    .optional()
    .describe("For retry, in place of the rule's gap. For snooze, required. For extend, the new lease: default 30s."),
  error: z.string().optional().describe('For retry and dead: why. Cut to 1,000 characters.'),
});

const Settling = z.strictObject({ items: z.array(Item).max(MOST_ITEMS) });

const Received = z.object({
  items: z.array(
    z.looseObject({
      id: z.string(),
      kind: z.string(),
      dueAt: z.iso.datetime(),
      tags: z.array(z.string()),
      headers: z.record(z.string(), z.string()),
      headersBase64: HeadersBase64,
      orderKey: z.string().optional(),
      attempt: z.int().describe('From 1.'),
      failures: z.array(z.looseObject({ attempt: z.int(), at: z.iso.datetime(), message: z.string() })),
      idempotencyKey: z.string().describe('The same on every attempt.'),
      receipt: z.string().describe('Names this lease, at any server.'),
      payload: z.unknown().optional(),
      payloadBase64: z.string().optional().describe('In place of payload, for bytes.'),
    }),
  ),
});

const Settled = z.object({
  items: z.array(
    z.object({
      receipt: z.string(),
      held: z.boolean().describe('False if the lease was lost or already settled. Nothing was then changed.'),
    }),
  ),
});

/** `stop` leaves the groups that workers have made this process join. */
export function pullEndpoints(runtime: () => Promise<Runtime>): { endpoints: Endpoint[]; stop(): Promise<void> } {
  let served: PullGroups | undefined;
  const groups = async () => {
    const rt = await runtime();
    served ??= new PullGroups(rt);
    return served;
  };
  const common = { query: NO_QUERY, status: 200 } as const;
  const endpoints = [
    endpoint({
      ...common,
      name: 'declareGroup',
      method: 'PUT',
      path: '/v1/groups/{group}',
      summary: 'Declare a pull group. Declaring it again adds kinds, and sets its retry rule and whether it observes.',
      body: Declaration,
      answer: z.object({ group: z.string(), kinds: z.array(z.string()) }),
      async handle({ id: group, body }) {
        const { kinds = ['*'], retry, ...rest } = validate(Declaration, body, 'body');
        return { group, kinds: await (await groups()).declare(group, { ...rest, kinds, retry: retry as Retry }) };
      },
    }),
    endpoint({
      ...common,
      name: 'receive',
      method: 'POST',
      path: '/v1/groups/{group}/receive',
      summary: 'Lease due reminders, waiting for some if there are none.',
      body: Asking,
      answer: Received,
      waitsMs: WAIT.mostMs,
      async handle({ id, body, ended }) {
        const { max = 1, wait, lease } = validate(Asking, body, 'body');
        const asking = { max, waitMs: spanOf(wait, 'wait', WAIT), leaseMs: spanOf(lease, 'lease', LEASE) };
        const group = await (await groups()).join(id);
        const works = await group.receive({ ...asking, signal: ended });
        return `{"items":[${works.map(itemJson).join(',')}]}`;
      },
    }),
    endpoint({
      ...common,
      name: 'settle',
      method: 'POST',
      path: '/v1/groups/{group}/settle',
      summary: 'Say how attempts went. A list with a bad item settles none.',
      body: Settling,
      answer: Settled,
      async handle({ id, body }) {
        const { items } = validate(Settling, body, 'body');
        const settlements = items.map(settlementOf);
        if (new Set(settlements.map(nameOf)).size < items.length) {
          throw invalidInput('items', 'items has a receipt twice. Give each one outcome.');
        }
        const held = await (await (await groups()).find(id)).settle(settlements);
        return { items: settlements.map((each, index) => ({ receipt: items[index]?.receipt, held: held.has(each) })) };
      },
    }),
  ];
  return { endpoints, stop: async () => served?.stop() };
}

function spanOf(text: string | undefined, field: string, range: typeof WAIT): number {
  const ms = parseDuration(text ?? range.default, field);
  if (ms >= range.leastMs && ms <= range.mostMs) return ms;
  throw invalidInput(
    field,
    `${field} must be from ${formatDuration(range.leastMs)} to ${formatDuration(range.mostMs)}.`,
  );
}

function itemJson({ delivery, attempts, failures, rerun, lease }: Work): string {
  const reminder = dueReminder(delivery, attempts, failures);
  // Field by field, and with no `Date`: spreading and `toJSON` took longer than all the rest of an answer.
  const fields = {
    id: reminder.id,
    kind: reminder.kind,
    dueAt: reminder.dueAt.toISOString(),
    attempt: attempts,
    failures,
    tags: reminder.tags,
    headers: reminder.headers,
    orderKey: reminder.orderKey,
    headersBase64: binaryHeadersJson(reminder.headerBytes).headersBase64,
    idempotencyKey: idempotencyKey(delivery, rerun),
    receipt: nameOf(lease as Lease),
  };
  return reminderJson(fields, reminder);
}

/** An outcome is what a `run` handler would have returned or thrown. */
function settlementOf({ receipt, outcome, delay, error }: z.output<typeof Item>, index: number): Settlement {
  const [pendingNo, lease] = receipt.split('-').map(Number) as [number, number];
  const field = `items.${index}.delay`;
  const thrown = (error: Error): Settlement => ({ pendingNo, lease, is: 'thrown', error });
  if (outcome === 'extend') return { pendingNo, lease, is: 'extended', leaseMs: spanOf(delay, field, LEASE) };
  if (delay !== undefined) {
    if (outcome === 'done' || outcome === 'dead')
      throw invalidInput(field, `${field} does not go with ${outcome}. Leave it out.`);
    parseDuration(delay, field);
  }
  if (outcome === 'done') return { pendingNo, lease, is: 'done' };
  if (outcome === 'dead') return thrown(new PermanentError(error));
  const message = error ?? 'the worker asked for a retry';
  if (outcome === 'retry') return thrown(delay === undefined ? new Error(message) : new RetryError({ delay, message }));
  if (delay === undefined) throw invalidInput(field, `${field} is missing. Say for how long to snooze, such as 1h.`);
  return thrown(new SnoozeError({ delay }));
}
