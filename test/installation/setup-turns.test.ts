import { expect, onTestFinished, test } from 'vitest';
import { inSetupTurn } from '../../src/store/installation/migrate.js';
import { until } from '../support/installation.js';
import { openDatabase, ownDatabase } from './support.js';

test('a set-up that has waited for its turn finds by name what the one before it made', async () => {
  const { name, url, sql } = await ownDatabase(onTestFinished);
  const [first, second] = [openDatabase(onTestFinished, url, 1), openDatabase(onTestFinished, url, 1)];
  const look = () => inSetupTurn(second, (tx) => tx.rows(`select to_regclass('{ns}.made') is not null as found`));
  // Its backend now remembers that there is no such table.
  expect(await look()).toEqual([{ found: false }]);

  const { after } = await inSetupTurn(first, async (tx) => {
    const after = look();
    const waiting = `select from pg_stat_activity where datname = '${name}' and wait_event = 'advisory'`;
    await until(async () => expect(await sql(waiting)).toHaveLength(1));
    await tx.run('create schema {ns}; create table {ns}.made ()');
    return { after };
  });
  expect(await after).toEqual([{ found: true }]);
});
