import { expect, test } from 'vitest';
import { storyLines } from '../../../src/index.js';
import { install, until } from '../../support/installation.js';

test('a story says who cancelled it, and leaves out what was done to its tag before', async () => {
  const t = await install({ partitions: 1, tiers: ['5s'] });
  await t.serve();
  const cancel = async (...args) => expect(await t.cli(['cancel', ...args]).exited).toBe(0);
  await cancel('--tag', 'ada', '--execute');
  await t.ripen.schedule({ id: 'a', tags: ['ada'], delay: '1d' });
  await cancel('--tag', 'ada', '--execute');
  await cancel('a');
  await until(async () => expect(await t.ripen.get('a')).toMatchObject({ state: 'cancelled', tags: ['ada'] }));
  const story = await t.ripen.get('a');
  expect(story.audit).toMatchObject([
    { action: 'cancel', subject: { tag: 'ada' }, via: 'cli' },
    { action: 'cancel', subject: { id: 'a' } },
  ]);
  expect(storyLines(story).join('\n')).toMatch(/action at \S+: cancel tag ada, by \S+ on the command line/);
});
