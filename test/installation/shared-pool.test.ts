import { expect, onTestFinished, test } from 'vitest';
import { Load } from '../../src/runtime/load.js';
import { Database } from '../../src/store/pg/database.js';
import { until } from '../support/installation.js';
import { ownDatabase, SILENT } from './support.js';

test('a namespace whose tables are locked takes half of the connections, and no more', async () => {
  const { name, url, pool, sql } = await ownDatabase(onTestFinished);
  const pools = new Map();
  const [stuck, other] = ['stuck', 'other'].map(
    (namespace) => new Database({ url, namespace, poolSize: 6, log: SILENT, pools }),
  );
  onTestFinished(() => Promise.all([stuck.close(), other.close()]));
  await sql('create table locked ()');
  const migration = await pool.connect();
  await migration.query('begin; lock table locked');
  const asked = Promise.allSettled(Array.from({ length: 10 }, () => stuck.rows('select from locked')));
  const waiting = `select from pg_stat_activity where datname = '${name}' and wait_event_type = 'Lock'`;
  try {
    await until(async () => expect((await sql(waiting)).length).toBeGreaterThanOrEqual(3));
    expect(await other.rows(waiting)).toHaveLength(3);
  } finally {
    migration.release(true);
  }
  await asked;
  expect(await stuck.rows('select from locked')).toEqual([]);
});

test('budgets are divided among the namespaces that have a backlog', async () => {
  const load = new Load();
  const poll = (namespace, bytes) => load.watch(namespace, { poll: async () => [{ bytes }] }).poll();
  await Promise.all([poll('flooded', 1 << 20), poll('flooded', 1 << 20), poll('quiet', 1000)]);
  expect(load.share).toBe(1);
  await poll('second', 1 << 20);
  expect(load.share).toBe(1 / 2);
});
