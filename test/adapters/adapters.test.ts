import { AsyncLocalStorage } from 'node:async_hooks';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { PrismaPg } from '@prisma/adapter-pg';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import pg from 'pg';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { fromDrizzle } from '../../src/adapters/drizzle.js';
import { fromKnex } from '../../src/adapters/knex.js';
import { fromKysely } from '../../src/adapters/kysely.js';
import { fromPrisma } from '../../src/adapters/prisma.js';
import { fromSequelize } from '../../src/adapters/sequelize.js';
import { fromTypeORM } from '../../src/adapters/typeorm.js';
import { isContention } from '../../src/store/pg/errors.js';
import { createTestRipen } from '../../src/testing/index.js';
import { PrismaClient } from '../fixtures/prisma/client/client.js';
import { servers, uniqueNamespace } from '../support/servers.js';
import { ORMS } from './orms.js';

const schema = uniqueNamespace();
const pool = new pg.Pool({ connectionString: servers.databaseUrl, max: 2 });
const reminder = (id) => ({ id, kind: 'later', delay: '1h' });
const fail = () => Promise.reject(new Error('on purpose'));

beforeAll(() =>
  pool.query(`create schema ${schema}; create table ${schema}.notes (note_text text primary key);
    create function ${schema}.clash() returns trigger language plpgsql as 'begin raise deadlock_detected; end';
    create trigger clash before insert on ${schema}.notes for each row when (new.note_text = 'clash')
      execute function ${schema}.clash()`),
);
afterAll(() => pool.query(`drop schema ${schema} cascade`).finally(() => pool.end()));

/** Empties the table, and returns what was in it. */
const takeNotes = async () =>
  (await pool.query(`delete from ${schema}.notes returning *`)).rows.map((row) => row.note_text).sort();

/** Has the kit, which lends its connection through the real boundary, make one attempt with `body`. */
async function handle(serviceDatabase, body) {
  const kit = createTestRipen({ serviceDatabase });
  await kit.consume({ group: 'g', handlers: { now: { retry: [], transaction: (_, { tx }) => body(tx, kit) } } });
  await kit.schedule({ id: 'a', kind: 'now', delay: '1s' });
  await kit.advance('1s');
  const [dead] = await kit.deadLetters();
  const waiting = (await kit.waiting()).map(({ id }) => id);
  await kit.close();
  return { error: dead?.error, notes: await takeNotes(), waiting };
}

describe.each(Object.keys(ORMS))('%s', (name) => {
  let orm;
  beforeAll(async () => {
    orm = await ORMS[name](servers.databaseUrl, schema);
  });
  afterAll(() => orm.close());

  test("a handler's tx has the ORM's settings, and commits with the commands sent on it", async () => {
    const result = await handle(orm.adapter, async (tx, kit) => {
      await orm.write(tx, 'one');
      await orm.write(tx, `after ${await orm.read(tx)}`);
      await kit.schedule(reminder('next'), { tx });
    });
    expect(result).toEqual({ error: undefined, notes: ['after one', 'one'], waiting: ['next'] });
  });

  test("a failure undoes it all, and keeps Postgres's reason", async () => {
    const result = await handle(orm.adapter, async (tx, kit) => {
      await orm.write(tx, 'one');
      await kit.schedule(reminder('next'), { tx });
      await orm.write(tx, 'one');
    });
    expect(result).toEqual({ error: expect.stringContaining('duplicate key'), notes: [], waiting: [] });
  });

  test('a nested transaction commits or rolls back by itself, with its commands', async () => {
    const result = await handle(orm.adapter, async (tx, kit) => {
      const both = (id) => async (inner) => {
        await orm.write(inner, id);
        await kit.schedule(reminder(id), { tx: inner });
      };
      await orm.nested(tx, both('kept'));
      const clashing = (inner) => both('undone')(inner).then(() => orm.write(inner, 'kept'));
      await orm.nested(tx, clashing).catch(() => orm.write(tx, 'recovered'));
    });
    expect(result).toEqual({ error: undefined, notes: ['kept', 'recovered'], waiting: ['kept'] });
  });

  const endings = {
    COMMIT: (tx) => orm.raw(tx, 'COMMIT'),
    ROLLBACK: (tx) => orm.raw(tx, 'ROLLBACK'),
    ...(name === 'TypeORM' && { 'commitTransaction()': (tx) => tx.queryRunner.commitTransaction() }),
    ...(['Knex', 'Sequelize'].includes(name) && {
      'commit()': (tx) => tx.commit(),
      'rollback()': (tx) => tx.rollback(),
    }),
  };
  test.each(Object.keys(endings))('%s fails the attempt, even if the handler ignores the error', async (ending) => {
    const result = await handle(orm.adapter, async (tx) => {
      await orm.write(tx, 'half');
      await endings[ending](tx).catch(() => {});
    });
    expect(result).toMatchObject({ error: expect.stringContaining('tried to end the transaction'), notes: [] });
  });

  test('a failed statement that the handler ignores fails the attempt', async () => {
    const result = await handle(orm.adapter, (tx) => orm.raw(tx, 'select 1 / 0').catch(() => {}));
    expect(result.error).toContain('a statement failed and the handler went on');
  });

  test('tx writes nothing after its call', async () => {
    let kept;
    await handle(orm.adapter, (tx) => {
      kept = tx;
    });
    await expect(async () => orm.write(kept, 'late')).rejects.toThrow();
    expect(await takeNotes()).toEqual([]);
  });

  test('a deadlock is still known as one, and so costs no attempt', async () => {
    const client = await orm.adapter.pool.connect();
    await client.query('begin');
    const error = await orm.adapter.within(client, (tx) => orm.write(tx, 'clash')).catch((thrown) => thrown);
    client.release(true);
    expect(isContention(error)).toBe(true);
  });

  test("a command commits or rolls back with the caller's own transaction", async () => {
    const kit = createTestRipen({ serviceDatabase: orm.adapter });
    await orm.transaction((tx) => kit.schedule(reminder('committed'), { tx }));
    const undone = orm.transaction((tx) => kit.schedule(reminder('undone'), { tx }).then(fail));
    await expect(undone).rejects.toThrow('on purpose');
    expect((await kit.waiting()).map(({ id }) => id)).toEqual(['committed']);
  });

  test('what is not an open transaction, passed as { tx }, is refused', async () => {
    const kit = createTestRipen({ serviceDatabase: orm.adapter });
    const late = reminder('refused');
    await expect(kit.schedule(late, { tx: orm.db })).rejects.toThrow(`tx is the ${name.split(' ')[0]} database`);
    let ended;
    await orm.transaction(async (tx) => {
      ended = tx;
      await expect(kit.schedule(late, tx)).rejects.toThrow(/such as \{ tx \}|The fields are: tx/);
      await expect(createTestRipen().schedule(late, { tx })).rejects.toThrow('serviceDatabase');
    });
    await expect(kit.schedule(late, { tx: ended })).rejects.toThrow(/not in a transaction|ended|committed/);
    expect(await kit.waiting()).toEqual([]);
  });
});

test.each([
  ['a URL', servers.databaseUrl],
  ['a pool', pool],
])('the kit takes %s as its service database', async (_, database) => {
  const result = await handle(database, (tx) => tx.query(`insert into ${schema}.notes values ('one')`));
  expect(result.notes).toEqual(['one']);
});

test('an adapter that is given the wrong thing says what it needs', () => {
  expect(() => fromDrizzle(drizzle(new pg.Client()))).toThrow('drizzle(pool)');
  expect(() => fromDrizzle(undefined)).toThrow('drizzle(pool)');
  expect(() => fromKysely(ORMS.Kysely(servers.databaseUrl, schema).db)).toThrow('fromKysely(db, pool)');
  expect(() => fromKnex(pool)).toThrow("client: 'pg'");
  expect(() => fromKnex(knex({ client: 'pg', connection: async () => ({}) }))).toThrow('fromKnex(db, pool)');
  expect(() => fromTypeORM(new DataSource({ type: 'postgres' }))).toThrow('initialize()');
  expect(() => fromSequelize(pool)).toThrow("dialect 'postgres'");
  const hooked = new Sequelize(servers.databaseUrl, { hooks: { beforeConnect() {} } });
  expect(() => fromSequelize(hooked)).toThrow('fromSequelize(db, pool)');
  expect(() => fromPrisma({}, pool)).toThrow('a function that makes a client');
  expect(() => createTestRipen({ serviceDatabase: drizzle(pool) })).toThrow('an adapter');
  expect(() => createTestRipen({ serviceDatabase: pool, database: pool })).toThrow('not both');
});

test('a Prisma client on any other pool never reaches a handler', async () => {
  const adapter = fromPrisma(() => new PrismaClient({ adapter: new PrismaPg(pool, { schema }) }), pool);
  const result = await handle(adapter, (tx) => tx.note.create({ data: { noteText: 'stray' } }));
  expect(result).toMatchObject({ error: expect.stringContaining('ignores the pool'), notes: [] });
});

test("Knex's afterCreate prepares a handler's connection too", async () => {
  const afterCreate = (client, done) => client.query(`set app.tenant = 'acme'`, done);
  const db = knex({ client: 'pg', connection: servers.databaseUrl, pool: { min: 0, afterCreate } });
  const adapter = fromKnex(db);
  onTestFinished(() => Promise.all([db.destroy(), adapter.pool.end()]));
  const result = await handle(adapter, (tx) =>
    tx.raw(`insert into ${schema}.notes values (current_setting('app.tenant'))`),
  );
  expect(result).toMatchObject({ error: undefined, notes: ['acme'] });
});

describe('a handler on Sequelize', () => {
  function open(options = {}) {
    const db = new Sequelize(servers.databaseUrl, { logging: false, ...options });
    const adapter = fromSequelize(db);
    onTestFinished(() => Promise.all([db.close(), adapter.pool.end()]));
    return { db, adapter };
  }

  test.each(['+09:00', 'America/Lima'])('reads as Sequelize does, in the zone %s', async (timezone) => {
    const hooks = { afterConnect: (client) => client.query(`set app.tenant = 'acme'`) };
    const { db, adapter } = open({ timezone, hooks });
    const text = `select date '2027-03-15' as day, int4range(1, 5) as span, current_setting('app.tenant') as tenant,
      (timestamptz '2027-03-15 00:00Z')::text as at`;
    let row;
    await handle(adapter, async (transaction) => {
      row = await db.query(text, { transaction, plain: true });
    });
    expect(row).toMatchObject({ day: '2027-03-15', tenant: 'acme' });
    expect(row).toEqual(await db.query(text, { plain: true }));
  });

  test('has its tx as the current transaction under CLS', async () => {
    const storage = new AsyncLocalStorage();
    const run = (work) => storage.run(new Map(), work);
    Sequelize.useCLS({
      run,
      bind() {},
      get: (key) => storage.getStore()?.get(key),
      set: (key, value) => storage.getStore().set(key, value),
    });
    onTestFinished(() => void Reflect.deleteProperty(Sequelize, '_cls'));
    const { db, adapter } = open();
    const result = await handle(adapter, () => db.query(`insert into ${schema}.notes values ('one')`).then(fail));
    expect(result).toMatchObject({ error: expect.stringContaining('on purpose'), notes: [] });
  });

  test('is refused afterCommit, which would never be called', async () => {
    expect((await handle(open().adapter, (tx) => tx.afterCommit(() => {}))).error).toContain('afterCommit would never');
  });
});

test.each([
  ['commonjs', 'require'],
  ['module', 'await import'],
])('the built TypeORM and Sequelize adapters work in a %s program', async (type, load) => {
  const program = `(async () => {
    const [{ DataSource }, { Sequelize }] = [${load}('typeorm'), ${load}('sequelize')];
    const [{ fromTypeORM }, { fromSequelize }] = [${load}('ripen/typeorm'), ${load}('ripen/sequelize')];
    const { createTestRipen } = ${load}('ripen/testing');
    const url = process.argv[1];
    const source = await new DataSource({ type: 'postgres', url }).initialize();
    const sequelize = new Sequelize(url, { logging: false });
    const insert = (note) => "insert into ${schema}.notes values ('" + note + "')";
    for (const [db, serviceDatabase, write] of [
      [source, fromTypeORM(source), (tx) => tx.query(insert('typeorm'))],
      [sequelize, fromSequelize(sequelize), (transaction) => sequelize.query(insert('sequelize'), { transaction })],
    ]) {
      const kit = createTestRipen({ serviceDatabase });
      await kit.consume({ group: 'g', handlers: { '*': { transaction: (_, { tx }) => write(tx) } } });
      await db.transaction((tx) => kit.schedule({ id: 'a', delay: '1s' }, { tx }));
      await kit.advance('1s');
      await kit.close();
    }
    await Promise.all([source.destroy(), sequelize.close()]);
  })()`;
  const cwd = new URL('../..', import.meta.url);
  await promisify(execFile)(process.execPath, [`--input-type=${type}`, '-e', program, servers.databaseUrl], { cwd });
  expect(await takeNotes()).toEqual(['sequelize', 'typeorm']);
});
