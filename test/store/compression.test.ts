import { expect, onTestFinished, test } from 'vitest';
import { addToCatalog, readPayloads } from '../../src/store/flow/catalog.js';
import { arrival, command } from '../wire/samples.js';
import { tables } from './support.js';

test('a large payload is compressed with LZ4 where the server has it, and reads back whole', async () => {
  const { sql } = await tables(onTestFinished);
  const large = command({ payload: Buffer.from('{"sku":"a"},'.repeat(1000)) });
  await addToCatalog(sql, [{ command: large, position: arrival.position, commitLagMs: 0 }]);
  const [{ used, offered }] = await sql.rows(
    `select pg_column_compression(payload) as used, enumvals as offered
     from {ns}.catalog, pg_settings where name = 'default_toast_compression'`,
  );
  expect(used).toBe(offered.includes('lz4') ? 'lz4' : 'pglz');
  expect(await readPayloads(sql, [large])).toEqual([large.payload]);
});
