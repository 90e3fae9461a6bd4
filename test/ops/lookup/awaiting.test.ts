import { expect, test } from 'vitest';
import { PermanentError, storyLines } from '../../../src/index.js';
import { discardDead } from '../../../src/ops/dead-letters/dead-letters.js';
import { readKindMarks } from '../../../src/store/admin/lookup.js';
import { install, until } from '../../support/installation.js';

test('a story has a line for each group, keeps a discarded error, and reads one cancel by kind', async () => {
  const t = await install({ partitions: 1, tiers: ['5s'] });
  const rt = await t.connections.runtime();
  const told = async (id) => storyLines(await t.ripen.get(id)).join('\n');
  const join = (group, handlers, more = {}) => t.ripen.consume({ group, handlers, ...more });
  const broken = { transaction: () => Promise.reject(new PermanentError('no such mailbox')) };
  let open: () => void;
  const gate = new Promise<void>((resolve) => (open = resolve));
  const [stopped] = await Promise.all([
    join('stopped', { mail: t.writeEffects('stopped') }),
    join('live', { mail: t.writeEffects('live'), broken }),
    join('full', { flood: { run: () => gate } }, { maxPending: 4 }),
    t.serve(),
  ]);
  await stopped.stop();
  await t.ripen.scheduleMany(Array.from({ length: 300 }, (_, n) => ({ id: `ahead${n}`, kind: 'flood', delay: '0s' })));
  await until(async () => expect(await t.sql('select from {ns}.deferred')).not.toEqual([]));
  await t.ripen.scheduleMany(['mail', 'broken', 'flood'].map((kind) => ({ id: kind, kind, delay: '0s' })));

  await until(async () =>
    expect(await told('mail')).toMatch(/delivered, but not to every group[\s\S]*Group live.*delivered/),
  );
  expect((await t.ripen.get('mail')).awaitedBy).toMatchObject([
    { group: 'stopped', where: 'unread', joinedLater: false },
  ]);
  expect(await told('mail')).toContain('Group stopped: not read yet.');

  await until(async () => expect(await told('flood')).toMatch('Group full: deferred, behind others'));
  open();
  await until(async () => expect(await t.ripen.get('flood')).toMatchObject({ state: 'delivered' }));
  expect(await t.ripen.get('flood')).not.toHaveProperty('awaitedBy');

  await until(async () =>
    expect(await discardDead(rt, { id: 'broken' }, { execute: true })).toMatchObject({ count: 1 }),
  );
  expect(await t.ripen.get('broken')).toMatchObject({ state: 'dead', deadLetters: [] });
  expect(await told('broken')).toMatch(/of group live \(permanent\), discarded at \S+: no such mailbox/);

  await t.ripen.schedule({ id: 'swept', kind: 'swept', delay: '30m' });
  const cancelKind = (kind) =>
    t.ripen.cancel({ kind, scheduledFrom: new Date(0), scheduledTo: new Date(Date.now() + 60_000) });
  for (const kind of ['other', 'swept', 'swept']) await cancelKind(kind);
  await until(async () => expect(await t.sql('select from {ns}.kind_marks')).toHaveLength(3));
  await until(async () =>
    expect(await t.ripen.get('swept')).toMatchObject({ state: 'cancelled', cancelledBy: 'kind' }),
  );
  const [first] = await t.sql(`select position from {ns}.kind_marks where kind = 'swept' order by position`);
  const swept = await t.sql(`select kind, position from {ns}.catalog where id = 'swept'`);
  expect(await readKindMarks(rt.db, swept)).toMatchObject([first]);
});
