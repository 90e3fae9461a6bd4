import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { Pipeline } from '../../../src/store/pg/pipeline.js';
import { servers } from '../../support/servers.js';

async function open() {
  const client = new pg.Client(servers.databaseUrl);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query('begin');
  const seen = { readyForQuery: 0, parseComplete: 0 };
  for (const name of Object.keys(seen)) client.connection.on(name, () => seen[name]++);
  return { client, seen, pipeline: new Pipeline(client) };
}

test('the statements of a turn share one Sync, and each gets the answer that it would get alone', async () => {
  const { client, pipeline, seen } = await open();
  client.setTypeParser(pg.types.builtins.INT8, BigInt);
  await client.query('create temp table seen (n int)');
  const queries = [
    ['select $1::bigint as n', [1]],
    ['select $1::bigint as n', [2]],
    ['select generate_series(1, 3) as n', undefined],
    [{ text: 'select $1::int[], $2::bytea', values: [[1, 2], Buffer.from('a')], rowMode: 'array' }, undefined],
    ['insert into seen values ($1), ($1)', [3]],
    ['select where false', undefined],
  ];
  const alone = [];
  for (const [config, values] of queries) alone.push(await client.query(config, values));
  Object.assign(seen, { readyForQuery: 0, parseComplete: 0 });

  const together = await Promise.all(queries.map(([config, values]) => pipeline.query(config, values)));
  const shown = ({ command, rowCount, rows, fields }) => ({ command, rowCount, rows, fields });
  expect(together.map(shown)).toEqual(alone.map(shown));
  expect(together[1].rows).toEqual([{ n: 2n }]);
  pipeline.close();
  await client.query('rollback');
  expect(seen).toEqual({ readyForQuery: 2, parseComplete: 5 });
});

test('a failure reaches its own statement, and fails those after it', async () => {
  const { client, pipeline } = await open();
  const answers = await Promise.allSettled([2, 0, 1].map((by) => pipeline.query('select 2 / $1 as n', [by])));
  expect(answers).toMatchObject([
    { value: { rows: [{ n: 1 }] } },
    { reason: { code: '22012' } },
    { reason: { message: 'an earlier statement of the transaction failed.' } },
  ]);
  pipeline.close();
  expect(await client.query('rollback')).toMatchObject({ command: 'ROLLBACK' });
});

test("values that cannot be encoded do not shift their neighbours' answers", async () => {
  const { pipeline } = await open();
  const values = [['a'], [{ big: 1n }], 'no list', ['b']];
  expect(await Promise.allSettled(values.map((each) => pipeline.query('select $1::text as t', each)))).toMatchObject([
    { value: { rows: [{ t: 'a' }] } },
    { reason: expect.any(TypeError) },
    { reason: { message: 'Query values must be an array' } },
    { value: { rows: [{ t: 'b' }] } },
  ]);
});

test('nothing is sent after it has closed', async () => {
  const { client, pipeline } = await open();
  const answer = pipeline.query('select 1 / 0', undefined);
  pipeline.close();
  await expect(answer).rejects.toThrow('given up before it was sent');
  await new Promise(setImmediate);
  expect(await client.query('commit')).toMatchObject({ command: 'COMMIT' });
});
