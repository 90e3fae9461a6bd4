import { afterAll, beforeAll, test } from 'vitest';
import { setup } from '../../src/index.js';
import { numbered } from '../flow/support.js';
import { install, until } from '../support/installation.js';
import { servers } from '../support/servers.js';
import { ORMS } from './orms.js';

const cleanups = [];
const urls = { "Ripen's database": servers.databaseUrl, "a service's database": '' };
let installation;

beforeAll(async () => {
  installation = await install({ finished: (cleanup) => cleanups.push(cleanup), partitions: 1, tiers: ['5s'] });
  const { namespace, options, sql } = installation;
  await sql(`create database ${namespace}`);
  const serviceDatabase = Object.assign(new URL(servers.databaseUrl), { pathname: namespace }).href;
  urls["a service's database"] = serviceDatabase;
  await setup({ ...options, serviceDatabase });
  await installation.serve();
});

afterAll(async () => {
  await installation.sql(`drop database if exists ${installation.namespace} with (force)`);
  await Promise.all(cleanups.map((cleanup) => cleanup()));
});

/** An ORM with a table of notes for the group, and a client that uses it. */
async function openOrm(name, url, group, onTestFinished) {
  const schema = `${installation.namespace}_${group}`;
  const orm = await ORMS[name](url, schema);
  const { pool } = orm.adapter;
  await pool.query(`create schema ${schema}; create table ${schema}.notes (note_text text)`);
  const ripen = await installation.client({ serviceDatabase: orm.adapter, poolSize: 3 });
  onTestFinished(async () => {
    await ripen.close();
    await pool.query(`drop schema ${schema} cascade`);
    await orm.close();
  });
  return { orm, ripen };
}

const cases = Object.keys(ORMS).flatMap((name) => Object.keys(urls).map((where) => [name, where]));

test.concurrent.for(cases)('%s on %s', async ([name, where], { expect, onTestFinished }) => {
  const group = `${name}_${where[0]}`.toLowerCase().replaceAll(' ', '_');
  const { orm, ripen } = await openOrm(name, urls[where], group, onTestFinished);
  const due = (kind, id = kind) => ({ id: `${group}:${id}`, kind: `${group}.${kind}`, payload: id, delay: '0s' });

  await ripen.consume({
    group,
    handlers: {
      [`${group}.single`]: {
        retry: ['100ms'],
        guard: async (_, { tx }) => (await orm.read(tx)).includes('placed'),
        async transaction({ payload, attempt }, { tx }) {
          await orm.write(tx, `${payload} at attempt ${attempt}`);
          await ripen.schedule(due('batch', `chained by ${attempt}`), { tx });
          if (attempt === 1) await orm.raw(tx, 'commit');
        },
      },
      [`${group}.batch`]: {
        async transactionBatch(reminders, { tx }) {
          for (const { payload } of reminders) await orm.nested(tx, async (inner) => orm.write(inner, payload));
        },
      },
      [`${group}.outside`]: { run: () => 'result', commit: (_, result, { tx }) => orm.write(tx, result) },
    },
  });

  const unadapted = await installation.client({ serviceDatabase: urls[where], poolSize: 2 });
  await orm.transaction(async (tx) => {
    await expect(unadapted.schedule(due('batch', 'refused'), { tx })).rejects.toThrow('needs its adapter');
  });
  await unadapted.close();
  const undone = orm.transaction(async (tx) => {
    await ripen.schedule(due('batch', 'undone'), { tx });
    throw new Error('on purpose');
  });
  await expect(undone).rejects.toThrow('on purpose');
  await orm.transaction(async (tx) => {
    await orm.write(tx, 'placed');
    await ripen.schedule({ ...due('batch', 'cancelled'), delay: '1h' }, { tx });
    await ripen.cancel(`${group}:cancelled`, { tx });
    await ripen.replace(due('outside'), { tx });
    await ripen.scheduleMany([due('single'), due('batch')], { tx });
  });

  await until(async () => expect((await ripen.get(`${group}:cancelled`))?.state).toBe('cancelled'));
  const expected = ['batch', 'chained by 2', 'placed', 'result', 'single at attempt 2'];
  await until(async () => expect((await orm.read(orm.db)).sort()).toEqual(expected));
  await installation.settled(4, group);
});

test.concurrent.for(Object.keys(ORMS))('%s loses no update when calls overlap', async (name, context) => {
  const { expect, onTestFinished } = context;
  const group = `${name}_overlap`.toLowerCase().replaceAll(' ', '_');
  const { orm, ripen } = await openOrm(name, servers.databaseUrl, group, onTestFinished);
  // They are read together and share a transaction, so each that counts must see all before it.
  const transaction = async ({ payload }, { tx }) => orm.write(tx, payload || `after ${(await orm.read(tx)).length}`);
  await ripen.consume({ group, handlers: { [group]: { transaction } } });
  const send = (ids, payloadOf) =>
    ripen.scheduleMany(ids.map((id) => ({ id: `${group}:${id}`, kind: group, payload: payloadOf(id), delay: '0s' })));
  await send(numbered('plain', 120), String);
  await installation.settled(120, group);
  await send(numbered('counts', 5), () => '');
  await installation.settled(125, group);
  const counted = (await orm.read(orm.db)).filter((note) => note.startsWith('after'));
  expect(counted.sort()).toEqual([120, 121, 122, 123, 124].map((count) => `after ${count}`));
});
