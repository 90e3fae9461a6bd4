import { expect, onTestFinished, test } from 'vitest';
import { readVersions } from '../../../src/store/flow/imported-rows.js';
import { tables } from '../support.js';

test('the look-up of a first import is too cheap for Postgres to compile', async () => {
  const { sql } = await tables(onTestFinished);
  await sql.run(`alter table {ns}.imported_rows set (autovacuum_enabled = off);
    insert into {ns}.imported_rows (id, position, digest) select n, '', '' from generate_series(1, 50000) n`);
  const ids = Array.from({ length: 2000 }, (_, index) => String(49_001 + index));
  const [explained] = await readVersions(
    { rows: (text, values) => sql.rows(`explain (format json) ${text}`, values) },
    ids,
  );
  const [{ threshold }] = await sql.rows(
    `select boot_val::float8 as threshold from pg_settings where name = 'jit_above_cost'`,
  );
  expect(explained['QUERY PLAN'][0].Plan['Total Cost']).toBeLessThan(threshold);
  expect(await readVersions(sql, ids)).toHaveLength(1000);
});
