import { expect, test } from 'vitest';
import { PermanentError } from '../../../src/index.js';
import { redriveDead } from '../../../src/ops/dead-letters/dead-letters.js';
import { install } from '../../support/installation.js';
import { now, untilCount } from '../support.js';

test('a replace after a cancel is delivered only if what it replaces is not', async () => {
  const t = await install({ partitions: 1 });
  await t.serve();
  const sent = [];
  let finish: () => void;
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const started = new Set();
  async function run({ id, payload }) {
    started.add(id);
    if (payload === 'old' && id === 'dead') throw new PermanentError();
    await finished;
    if (payload === 'old' && id === 'fails') throw new Error('down');
    sent.push(`${id} ${payload}`);
  }
  await t.ripen.consume({ group: 'g', handlers: { default: { run, retry: ['1h'], timeout: '2m' } } });
  const dueAt = await now(t);
  const all = (payload) => ['dead', 'fails', 'succeeds'].map((id) => ({ id, dueAt, payload, tags: ['t'] }));
  await t.ripen.scheduleMany(all('old'));
  await expect.poll(() => started.size).toBe(3);
  await untilCount(t, 'dead_letters', 1);
  await untilCount(t, 'pending', 2);
  await t.ripen.cancel({ tag: 't' });
  // The draft of the dead one would be delivered at once.
  await Promise.all(
    all('draft')
      .slice(1)
      .map((each) => t.ripen.replace(each)),
  );
  await Promise.all(all('new').map((each) => t.ripen.replace(each)));
  await untilCount(t, `deferred where position('"new"'::bytea in body) > 0`, 2);

  finish();
  await redriveDead(await t.connections.runtime(), {}, { execute: true });
  await t.sql(`insert into {ns}.deferred (released_ms, due_ms, group_no, reminders, lane, id, kind, key, body)
    select 0, 0, group_no, 1, 'ordinary', 'damaged', 'default', '', 'junk' from {ns}.groups where name = 'g'`);
  await untilCount(t, 'deferred', 0);
  expect(await t.sql('select id, reason from {ns}.dead_letters')).toEqual([{ id: 'damaged', reason: 'unreadable' }]);
  await untilCount(t, 'pending', 0);
  expect(sent.sort()).toEqual(['dead new', 'fails new', 'succeeds old']);
});
