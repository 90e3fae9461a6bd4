// Compiled against the built package, and never run. Each expected error fails the compilation if it goes away.
import { PrismaPg } from '@prisma/adapter-pg';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable } from 'drizzle-orm/pg-core';
import type { Knex } from 'knex';
import type { Kysely, Transaction } from 'kysely';
import type { ClientBase, Pool } from 'pg';
import { connect, type Handlers, handler, type Ripen, type TransactionOf, webhook } from 'ripen';
import { fromDrizzle } from 'ripen/drizzle';
import { fromKnex } from 'ripen/knex';
import { fromKysely } from 'ripen/kysely';
import { fromPrisma } from 'ripen/prisma';
import { fromSequelize } from 'ripen/sequelize';
import { createTestRipen } from 'ripen/testing';
import { fromTypeORM } from 'ripen/typeorm';
import type { Sequelize, Transaction as SequelizeTransaction } from 'sequelize';
import type { DataSource, EntityManager } from 'typeorm';
import { z } from 'zod';
import { PrismaClient } from '../fixtures/prisma/client/client.js';
import { is } from './is.js';

type Kinds = { expiry: { orderId: number } };
type Tables = { orders: { id: number } };
declare const pool: Pool;
declare const kysely: Kysely<Tables>;
declare const knex: Knex;
const when = { id: 'a', delay: '1m' };
const group = 'g';

// Drizzle, with its relational queries.
const db = drizzle(pool, { schema: { orders: pgTable('orders', { id: integer().notNull() }) } });
const onDrizzle = await connect({ serviceDatabase: fromDrizzle(db) });
await db.transaction((tx) => onDrizzle.schedule(when, { tx }));
await onDrizzle.consume({
  group,
  handlers: { any: { transaction: async (_, { tx }) => is<{ id: number }[]>()(await tx.query.orders.findMany()) } },
});
// @ts-expect-error: the database is no transaction
await onDrizzle.schedule(when, { tx: db });

// Kysely, in every place that has a `tx`.
const isKysely = is<Transaction<Tables>>();
const onKysely = await connect({ serviceDatabase: fromKysely(kysely, pool) });
await kysely.transaction().execute((tx) => onKysely.cancel('a', { tx }));
await onKysely.consume({
  group,
  handlers: {
    one: { guard: (_, { tx }) => tx.isTransaction, transaction: (_, { tx }) => isKysely(tx) },
    many: { transactionBatch: (_, { tx }) => isKysely(tx) },
    outside: { run() {}, commit: (_, __, { tx }) => isKysely(tx) },
    wrapped: handler({ schema: z.number(), transaction: (_, { tx }) => isKysely(tx) }),
    hook: webhook({ url: '', secret: '', commit: (_, __, { tx }) => isKysely(tx) }),
  },
});
// @ts-expect-error: the database is no transaction
await onKysely.schedule(when, { tx: kysely });

// Knex.
const onKnex = await connect({ serviceDatabase: fromKnex(knex) });
await knex.transaction((tx) => onKnex.replace(when, { tx }));
await onKnex.consume({ group, handlers: { any: { transaction: (_, { tx }) => is<Knex.Transaction>()(tx) } } });
// @ts-expect-error: the database is no transaction
await onKnex.schedule(when, { tx: knex });
// @ts-expect-error: another ORM's transaction
await kysely.transaction().execute((tx) => onKnex.schedule(when, { tx }));

// Prisma.
const makeClient = (on: Pool) => new PrismaClient({ adapter: new PrismaPg(on) });
const onPrisma = await connect({ serviceDatabase: fromPrisma(makeClient, pool) });
await makeClient(pool).$transaction((tx) => onPrisma.scheduleMany([when], { tx }));
await onPrisma.consume({
  group,
  handlers: { any: { transaction: async (_, { tx }) => is<{ noteText: string }[]>()(await tx.note.findMany()) } },
});

// A URL or a pool gives a pg client.
for (const serviceDatabase of ['postgres://db/orders', pool]) {
  const plain = await connect({ serviceDatabase });
  await plain.consume({ group, handlers: { any: { transaction: (_, { tx }) => is<ClientBase>()(tx) } } });
}

// With declared kinds, and on the test kit.
const serviceDatabase = fromKysely(kysely, pool);
type Tx = TransactionOf<typeof serviceDatabase>;
const handlers = { expiry: { transaction: (_, { tx }) => isKysely(tx) } } satisfies Handlers<Kinds, Tx>;
await (await connect<Kinds, Tx>({ serviceDatabase })).consume({ group, handlers });
// @ts-expect-error: its handlers would be told that tx is a pg client
await connect<Kinds>({ serviceDatabase });
createTestRipen<Kinds, Tx>({ serviceDatabase }) satisfies Ripen<Kinds, Tx>;
await createTestRipen({ serviceDatabase }).consume({
  group,
  handlers: { any: { transaction: (_, { tx }) => isKysely(tx) } },
});

// TypeORM and Sequelize.
declare const source: DataSource;
declare const sequelize: Sequelize;
const onTypeORM = await connect({ serviceDatabase: fromTypeORM(source) });
await source.transaction((tx) => onTypeORM.schedule(when, { tx }));
await onTypeORM.consume({ group, handlers: { any: { transaction: (_, { tx }) => is<EntityManager>()(tx) } } });
const onSequelize = await connect({ serviceDatabase: fromSequelize(sequelize) });
await sequelize.transaction((tx) => onSequelize.schedule(when, { tx }));
await onSequelize.consume({ group, handlers: { any: { transaction: (_, { tx }) => is<SequelizeTransaction>()(tx) } } });
