// Compiled against the built package, and never run. Each expected error fails the compilation if it goes away.
import type { Client, PoolClient } from 'pg';
import { connect, type DueReminder, type Handlers, handler, type Ripen, webhook } from 'ripen';
import { createTestRipen } from 'ripen/testing';
import { z } from 'zod';
import { is } from './is.js';

interface Kinds {
  expiry: { orderId: number };
  greeting: string;
  tick: undefined;
}

const typed = await connect<Kinds>();
const untyped = await connect();
const when = { id: 'a', delay: '1m' };
const group = 'g';

// Payloads by kind.
await typed.schedule({ ...when, kind: 'expiry', payload: { orderId: 1 } });
await typed.schedule({ ...when, kind: 'tick' });
// @ts-expect-error: another kind's payload
await typed.schedule({ ...when, kind: 'expiry', payload: 'hello' });
// @ts-expect-error: no payload
await typed.replace({ ...when, kind: 'expiry' });
// @ts-expect-error: a wrong field
await typed.scheduleMany([{ ...when, kind: 'expiry', payload: { orderId: '1' } }]);
// @ts-expect-error: an unknown kind
await typed.schedule({ ...when, kind: 'expirey', payload: { orderId: 1 } });
// @ts-expect-error: no kind
await typed.schedule({ ...when, payload: 'hello' });

await typed.consume({
  group,
  handlers: {
    expiry: { transaction: ({ payload }) => is<{ orderId: number }>()(payload) },
    greeting: { guard: ({ payload }) => payload.length > 0, run: ({ payload }) => is<string>()(payload) },
    tick: { transactionBatch: (reminders) => is<DueReminder<undefined>[]>()(reminders) },
    '*': { run: ({ payload }) => is<unknown>()(payload) },
  },
});
await typed.consume({
  group,
  handlers: { expiry: webhook({ url: '', secret: '', guard: ({ payload }) => payload.orderId > 0 }) },
});
// @ts-expect-error: an unknown kind
await typed.consume({ group, handlers: { expirey: { run() {} } } });
// @ts-expect-error: a handler for another payload
await typed.consume({ group, handlers: { expiry: { run: (_: DueReminder<string>) => {} } } });
// @ts-expect-error: a schema for another payload
await typed.consume({ group, handlers: { expiry: { schema: z.string(), run() {} } } });
// @ts-expect-error: neither run nor transaction
await typed.consume({ group, handlers: { expiry: { retry: ['1m'] } } });

// With no kinds declared, anything goes.
await untyped.schedule(when);
await untyped.schedule({ ...when, kind: 'any', payload: [1, { two: 2 }] });
await untyped.consume({ group, handlers: { any: { run: ({ payload }) => is<unknown>()(payload) } } });
declare const gathered: Handlers<Record<string, unknown>>;
await untyped.consume({ group, handlers: gathered });
// @ts-expect-error: a duration has a unit
await untyped.schedule({ id: 'a', delay: 90 });
// @ts-expect-error: a misspelt option
await untyped.consume({ group, handlers: { any: { run() {}, retries: ['1m'] } } });

// A schema types the payload.
const schema = z.object({ at: z.coerce.date() });
await untyped.consume({
  group,
  handlers: {
    inline: { schema, run: ({ payload }) => is<{ at: Date }>()(payload) },
    inTransaction: { schema: z.number(), transaction: ({ payload }, { tx }) => tx.query('', [is<number>()(payload)]) },
    plain: { run: ({ payload }) => is<unknown>()(payload) },
    wrapped: handler({ schema, transaction: ({ payload }) => is<{ at: Date }>()(payload) }),
    batch: handler({ schema, transactionBatch: (reminders) => is<DueReminder<{ at: Date }>[]>()(reminders) }),
    result: handler({ schema, run: async ({ payload }) => payload.at, commit: (_, result) => is<Date>()(result) }),
  },
});

// Transactions.
declare const poolClient: PoolClient;
declare const client: Client;
await untyped.schedule(when, { tx: poolClient });
await untyped.cancel('a', { tx: client });
await untyped.consume({ group, handlers: { any: { transaction: (_, { tx }) => untyped.schedule(when, { tx }) } } });
// @ts-expect-error: not a client
await untyped.schedule(when, { tx: 'begin' });
// @ts-expect-error: a client goes in { tx }
await untyped.schedule(when, poolClient);

// The test kit is a client.
const kit = createTestRipen<Kinds>({ database: poolClient });
kit satisfies Ripen<Kinds>;
createTestRipen({ database: { query: async () => ({ rows: [] }) } }) satisfies Ripen;
// @ts-expect-error: another kind's payload
await kit.schedule({ ...when, kind: 'greeting', payload: 1 });
for (const delivery of await kit.deliveries()) if (delivery.kind === 'greeting') is<string>()(delivery.payload);

// A guard gets the context of its own sort of handler.
await untyped.consume({
  group,
  handlers: {
    outside: { guard: (_, { signal }) => !signal.aborted, run() {} },
    inside: { schema, guard: async ({ payload }, { tx }) => !(await tx.query('', [payload.at])), transaction() {} },
  },
});
await typed.consume({
  group,
  handlers: { tick: { guard: async (_, { tx }) => !(await tx.query('')), transaction() {} } },
});
// @ts-expect-error: run has no tx
await typed.consume({ group, handlers: { tick: { guard: (_, { tx }) => !tx, run() {} } } });
declare const declared: import('ripen').ConsumeOptions<Kinds>;
await typed.consume(declared);

// A watcher's reminders fit their kinds, and a function may name its event's type.
type OrderEvent = import('ripen').WatchedEvent<{ id: number }>;
const watching = await connect<{ expiry: { id: number } }>();

await watching.watch({
  name: 'w',
  topics: {
    orders: ({ value }: OrderEvent) => ({ schedule: { id: 'a', kind: 'expiry', payload: value, delay: '15m' } }),
    payments: async ({ key }) => [key !== null && { cancel: `expiry:${key}` }],
    audit() {},
  },
});

await watching.watch({
  name: 'w',
  // @ts-expect-error: the payload does not fit the kind
  topics: { orders: () => ({ schedule: { id: 'a', kind: 'expiry', payload: 7, delay: '15m' } }) },
});
