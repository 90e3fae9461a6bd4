import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { storyLines } from '../../../src/index.js';
import { install, until } from '../../support/installation.js';

/** Runs the command that the story advises, as a shell would split it. */
async function follow(t, id, command) {
  const advice = storyLines(await t.ripen.get(id)).find((line) => line.startsWith(`  ripen ${command}`));
  const [, ...args] = execFileSync('sh', ['-c', `printf '%s\\n' ${advice}`], { encoding: 'utf8' })
    .trim()
    .split('\n');
  const child = t.cli(args);
  expect(await child.exited, child.stderr).toBe(0);
}

test('a story says what is owed, whatever an observer has read, and how to settle it', async () => {
  const t = await install({ partitions: 1 });
  const join = (group, kind, more = {}) =>
    t.ripen.consume({ group, handlers: { [kind]: t.writeEffects(group) }, ...more });
  const untilStory = (id, expected) => until(async () => expect(await t.ripen.get(id)).toMatchObject(expected));
  const kinds = ["it's $new", 'gained', 'misspelt'];
  const [before] = await Promise.all([
    join('g', 'old'),
    join('audit', '*', { observe: true, from: 'oldest' }),
    t.serve(),
  ]);
  await t.ripen.scheduleMany([
    ...kinds.map((kind) => ({ id: kind, kind, delay: '0s' })),
    { id: 'later', kind: 'gained', delay: '1h' },
    { id: 'healthy', kind: 'old', repeat: { every: '1s', count: 1 } },
  ]);
  const observed = { group: 'audit', observes: true, outcome: 'delivered' };
  for (const id of kinds) await untilStory(id, { state: 'due', owed: { status: 'unhandled' }, deliveries: [observed] });
  await untilStory('healthy', { state: 'ended', deliveries: [observed, { group: 'g' }] });
  for (const id of ['later', 'healthy']) expect(await t.ripen.get(id)).not.toHaveProperty('owed');

  await follow(t, 'misspelt', 'dismiss');
  expect(await t.ripen.get('misspelt')).toMatchObject({ owed: { status: 'dismissed' } });

  await before.stop();
  await join('g', 'gained');
  await untilStory('gained', { state: 'delivered' });
  expect(await t.ripen.get('gained')).not.toHaveProperty('owed');

  await join('late', kinds[0], { from: 'latest' });
  await untilStory(kinds[0], { owed: { status: 'unhandled', declinedBy: ['late'] } });
  await follow(t, kinds[0], 'replay');
  await untilStory(kinds[0], { state: 'delivered' });

  await t.sql(`delete from {ns}.groups where name = 'g'`);
  expect(await t.ripen.get('gained')).toMatchObject({ state: 'delivered' });
});
