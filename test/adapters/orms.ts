/** The ORMs behind one face. Each reaches its table only through its own settings, which a handler must keep. */
import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import * as drizzleCore from 'drizzle-orm';
import * as drizzleDriver from 'drizzle-orm/node-postgres';
import * as drizzlePg from 'drizzle-orm/pg-core';
import knex from 'knex';
import { CamelCasePlugin, Kysely, sql as kyselySql, PostgresDialect } from 'kysely';
import pg from 'pg';
import { DataTypes, Sequelize } from 'sequelize';
import { DataSource, EntitySchema } from 'typeorm';
import { fromDrizzle } from '../../src/adapters/drizzle.js';
import { fromKnex } from '../../src/adapters/knex.js';
import { fromKysely } from '../../src/adapters/kysely.js';
import { fromPrisma } from '../../src/adapters/prisma.js';
import { fromSequelize } from '../../src/adapters/sequelize.js';
import { fromTypeORM } from '../../src/adapters/typeorm.js';
import { PrismaClient } from '../fixtures/prisma/client/client.js';

const poolOn = (connectionString) => new pg.Pool({ connectionString, max: 2 }).on('error', () => {});

const require = createRequire(import.meta.url);
const requireDrizzle = (name) =>
  Object.assign({}, ...['', '/node-postgres', '/pg-core'].map((path) => require(name + path)));

function drizzleOf({ drizzle, pgSchema, text, sql, defineRelations }, url, schema) {
  // From 1.0 on, a table has the casing, and relations take the schema's place.
  const notes = pgSchema(schema).table('notes', { noteText: defineRelations ? text('note_text') : text() });
  const settings = defineRelations
    ? { relations: defineRelations({ notes }) }
    : { casing: 'snake_case', schema: { notes } };
  const db = drizzle({ client: poolOn(url), ...settings });
  return {
    db,
    adapter: fromDrizzle(db),
    transaction: (work) => db.transaction(work),
    nested: (tx, work) => tx.transaction(work),
    write: (tx, noteText) => tx.insert(notes).values({ noteText }),
    read: async (tx) => (await tx.query.notes.findMany()).map((note) => note.noteText),
    raw: (tx, statement) => tx.execute(sql.raw(statement)),
    close: () => db.$client.end(),
  };
}

/** Each takes a URL and the schema of a table `notes (note_text)`, and may answer with a promise. */
export const ORMS = {
  Drizzle: (url, schema) => drizzleOf({ ...drizzleCore, ...drizzleDriver, ...drizzlePg }, url, schema),
  'Drizzle under require': (url, schema) => drizzleOf(requireDrizzle('drizzle-orm'), url, schema),
  'Drizzle 1': (url, schema) => drizzleOf(requireDrizzle('drizzle-orm-1'), url, schema),

  async TypeORM(url, schema) {
    const columns = { noteText: { name: 'note_text', type: 'text', primary: true } };
    const Note = new EntitySchema({ name: 'Note', tableName: 'notes', columns });
    const db = await new DataSource({ type: 'postgres', url, schema, entities: [Note], poolSize: 2 }).initialize();
    return {
      db: db.manager,
      adapter: fromTypeORM(db),
      transaction: (work) => db.transaction(work),
      nested: (tx, work) => tx.transaction(work),
      write: (tx, noteText) => tx.getRepository(Note).insert({ noteText }),
      read: async (tx) => (await tx.find(Note)).map((note) => note.noteText),
      raw: (tx, statement) => tx.query(statement),
      close: () => db.destroy(),
    };
  },

  Sequelize(url, schema) {
    const db = new Sequelize(url, {
      logging: false,
      pool: { max: 2 },
      define: { underscored: true, timestamps: false },
    });
    const Note = db.define('note', { noteText: { type: DataTypes.TEXT, primaryKey: true } }, { schema });
    const adapter = fromSequelize(db);
    return {
      db,
      adapter,
      transaction: (work) => db.transaction(work),
      nested: (transaction, work) => db.transaction({ transaction }, work),
      write: (transaction, noteText) => Note.create({ noteText }, { transaction }),
      read: async (tx) => (await Note.findAll({ transaction: tx === db ? null : tx })).map((note) => note.noteText),
      raw: (transaction, statement) => db.query(statement, { transaction }),
      close: () => Promise.all([db.close(), adapter.pool.end()]),
    };
  },

  Kysely(url, schema) {
    const pool = poolOn(url);
    const plugins = [new CamelCasePlugin()];
    const db = new Kysely({ dialect: new PostgresDialect({ pool }), plugins }).withSchema(schema);
    const raw = (tx, statement) => kyselySql.raw(statement).execute(tx);
    return {
      db,
      adapter: fromKysely(db, pool),
      transaction: (work) => db.transaction().execute(work),
      // Kysely has no nested transaction of its own.
      async nested(tx, work) {
        await raw(tx, 'begin');
        await work(tx).then(
          () => raw(tx, 'commit'),
          (error) => raw(tx, 'rollback').then(() => Promise.reject(error)),
        );
      },
      write: (tx, noteText) => tx.insertInto('notes').values({ noteText }).execute(),
      read: async (tx) => (await tx.selectFrom('notes').selectAll().execute()).map((note) => note.noteText),
      raw,
      close: () => pool.end(),
    };
  },

  Knex(url, schema) {
    const db = knex({ client: 'pg', connection: url, searchPath: ['no such schema', schema], pool: { min: 0 } });
    const adapter = fromKnex(db);
    return {
      db,
      adapter,
      transaction: (work) => db.transaction(work),
      nested: (tx, work) => tx.transaction(work),
      write: (tx, note) => tx('notes').insert({ note_text: note }),
      read: (tx) => tx('notes').pluck('note_text'),
      raw: (tx, statement) => tx.raw(statement),
      close: () => Promise.all([db.destroy(), adapter.pool.end()]),
    };
  },

  Prisma(url, schema) {
    const pool = poolOn(url);
    const makeClient = (on) =>
      new PrismaClient({ adapter: new PrismaPg(on, { schema }) }).$extends({
        result: { note: { copy: { needs: { noteText: true }, compute: (note) => note.noteText } } },
      });
    const db = makeClient(pool);
    return {
      db,
      adapter: fromPrisma(makeClient, pool),
      transaction: (work) => db.$transaction(work, { maxWait: 60_000, timeout: 60_000 }),
      nested: (tx, work) => tx.$transaction(work),
      write: (tx, noteText) => tx.note.create({ data: { noteText } }),
      read: async (tx) => (await tx.note.findMany()).map((note) => note.copy),
      raw: (tx, statement) => tx.$executeRawUnsafe(statement),
      close: () => pool.end(),
    };
  },
};
