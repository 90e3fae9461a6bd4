import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { install, until } from '../../support/installation.js';

const PROGRAM = fileURLToPath(new URL('programs/careless.mjs', import.meta.url));
const linesOf = ({ stdout }) => stdout.split('\n').slice(0, -1).map(JSON.parse);

test.concurrent("pg's global settings change what handlers read, and not what Ripen reads", async (context) => {
  const t = await install({ finished: context.onTestFinished });
  await t.serve();
  const child = t.node([PROGRAM]);
  await t.ripen.schedule({ id: 'a', kind: 'parses', delay: '0s' });
  expect(await t.settled(1)).toMatchObject([{ outcome: 'delivered', attempts: 2 }]);
  await until(() => expect(linesOf(child).at(-1)).toMatchObject({ own: 'raw 1', failures: [{ message: 'once' }] }));
});

test.concurrent('a blocked event loop is named in the log and in the dead letter', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const child = t.node([PROGRAM]);
  await t.ripen.schedule({ id: 'a', kind: 'blocks', delay: '0s' });
  const message = expect.stringMatching(/event loop was blocked.*lease of 1s/);
  await until(() =>
    expect(linesOf(child)).toContainEqual(expect.objectContaining({ id: 'a', kind: 'blocks', message })),
  );

  await t.settled(1);

  // The next pending row waits while its kind is paused, and is made as four leases that ran out would leave it.
  await t.sql(`update {ns}.group_kinds set paused = true`);
  await t.sql(`create function {ns}.crashed() returns trigger language plpgsql as 'begin new.crashes = 4; return new; end';
    create trigger crashed before insert on {ns}.pending for each row execute function {ns}.crashed()`);
  await t.ripen.schedule({ id: 'c', kind: 'blocks', delay: '1s' });
  await until(async () => expect(await t.deliveries()).toHaveLength(2));
  await t.sql(`update {ns}.group_kinds set paused = false`);
  await t.settled(2);
  expect(await t.sql('select id, reason, error from {ns}.dead_letters')).toEqual([
    {
      id: 'c',
      reason: 'crashed',
      error: expect.stringContaining('blocked its event loop for longer than the lease of 1s'),
    },
  ]);
});

test.concurrent.for([
  ['transaction', 'close'],
  ['run', 'close'],
  ['transaction', 'stop'],
])('a %s handler that awaits %s() is not left waiting for itself', async ([mode, verb], { onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const ripen = await t.client();
  const stop = async () => (verb === 'close' ? ripen.close() : (await consumer).stop());
  const consumer = ripen.consume({ group: 'g', handlers: { default: { [mode]: stop, timeout: '5s', retry: [] } } });
  await consumer;
  await t.ripen.schedule({ id: 'a', delay: '0s' });
  expect(await t.settled(1)).toMatchObject([{ outcome: 'delivered', attempts: 1 }]);
  await stop();
  expect(await t.kafka.admin.committed(t.names.consumerGroup('g', 'ordinary'))).not.toEqual([]);
});

test.concurrent('a block that begins while leases are being renewed is named too', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const child = t.node([PROGRAM]);
  await t.ripen.schedule({ id: 'a', kind: 'blocks-on-signal', delay: '0s' });
  await until(() => expect(linesOf(child)).toContainEqual({ waits: true }));
  await until(async () => expect(await t.deliveries()).toHaveLength(1));

  const holder = await t.pool.connect();
  try {
    await holder.query(`begin; lock table ${t.namespace}.pending`);
    const renewals = `select from pg_stat_activity where wait_event_type = 'Lock' and query like '%renewed as%{ns}%'`;
    await until(async () => expect(await t.sql(renewals)).not.toEqual([]));
    child.process.kill('SIGUSR2');
    const message = expect.stringMatching(/event loop was blocked/);
    await until(() => expect(linesOf(child)).toContainEqual(expect.objectContaining({ id: 'a', message })), 30_000);
  } finally {
    holder.release(true);
  }
});
