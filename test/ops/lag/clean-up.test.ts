import { test } from 'vitest';
import { setup } from '../../../src/index.js';
import { setPaused } from '../../../src/ops/groups.js';
import { readLag } from '../../../src/ops/lag/lag.js';
import { dueNow, ids, kept, run } from '../../processors/janitor/support.js';
import { install, until } from '../../support/installation.js';

test("a paused kind's backlog that outlasts the history is named, until the pause ends", async ({ expect }) => {
  const t = await install({ partitions: 1, settings: { cleanEvery: '200ms' } });
  const rt = await t.connections.runtime();
  await t.serve();
  await t.ripen.consume({ group: 'g', maxPending: 2, handlers: { k: { run() {} }, other: { run() {} } } });
  await setPaused(rt, { group: 'g', kind: 'k' }, true);
  await t.ripen.scheduleMany(dueNow(ids('r', 10)));
  await until(async () => expect((await readLag(rt)).groups[0].deferred).toHaveLength(1));
  expect((await readLag(rt)).verdict.status).toBe('ok');

  // A janitor that is running follows the new history.
  await setup({ ...t.options, history: '1s' });
  await until(async () => expect(await kept(t, t.names.ready('ordinary'))).toBe(0));
  const named = 'kind "k" of group "g" blocks clean-up';
  await until(async () =>
    expect((await readLag(rt)).verdict).toMatchObject({ status: 'warning', summary: expect.stringContaining(named) }),
  );
  expect(await run(t, 'doctor')).toMatchObject({ code: 3, stdout: expect.stringContaining(named) });

  await setPaused(rt, { group: 'g', kind: 'k' }, false);
  await t.settled(10);
  await until(async () => expect((await readLag(rt)).verdict.status).toBe('ok'));
});
