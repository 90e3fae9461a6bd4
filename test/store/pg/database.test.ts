import { expect, onTestFinished, test } from 'vitest';
import { openDatabase } from '../../installation/support.js';
import { servers } from '../../support/servers.js';

test("a `query_timeout` in the application's URL does not cut Ripen's statements short", async () => {
  const url = new URL(servers.databaseUrl);
  url.searchParams.set('query_timeout', '1');
  const db = openDatabase(onTestFinished, url.href);
  expect(await db.rows('select 1 as one from pg_sleep(0.05)')).toEqual([{ one: 1 }]);
});
