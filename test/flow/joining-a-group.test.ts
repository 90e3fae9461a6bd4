import { test } from 'vitest';
import { jsonLines, succeed } from '../cli/support.js';
import { dueNow } from '../processors/janitor/support.js';
import { install, until } from '../support/installation.js';

test.concurrent('a renamed group must say where it starts, even once the old one is removed', async ({
  expect,
  onTestFinished,
}) => {
  const t = await install({ finished: onTestFinished });
  const deploy = (group, kind, more = {}) =>
    t.ripen.consume({ group, handlers: { [kind]: t.writeEffects(group) }, ...more });
  await t.serve();
  const old = await deploy('old', 'credit');
  await t.ripen.scheduleMany([...dueNow(['c'], 'credit'), ...dueNow(['m'], 'mail')]);
  await t.settled(1, 'old');
  await old.stop();

  const refusal = (other) => ({ code: 'invalid-input', field: 'from', message: expect.stringContaining(other) });
  await expect(deploy('new', 'credit')).rejects.toMatchObject(
    refusal('group "old" has handled reminders of kind "credit"'),
  );
  await expect(deploy('all', '*')).rejects.toMatchObject(refusal('"credit"'));
  await deploy('audit', '*', { observe: true });
  await t.settled(2, 'audit');
  await deploy('mailer', 'mail');
  await t.settled(1, 'mailer');

  await succeed(t.cli(['groups', 'remove', 'old', '--execute']));
  await expect(deploy('new', 'credit')).rejects.toMatchObject(refusal('a group that has been removed'));
  await deploy('new', 'credit', { from: 'latest' });
  await deploy('again', 'credit', { from: 'oldest' });
  await t.ripen.scheduleMany(dueNow(['d'], 'credit'));
  await Promise.all([t.settled(1, 'new'), t.settled(2, 'again')]);
  expect([await t.effects('new'), await t.effects('again')]).toEqual([['d'], ['c', 'd']]);

  const groups = jsonLines(await succeed(t.cli(['groups', '--json'])));
  expect(groups.map(({ name, observes }) => (observes ? `${name} observes` : name))).toEqual([
    'again',
    'audit observes',
    'mailer',
    'new',
  ]);
});

test.concurrent("a command takes no share of a program's deliveries, nor a program of a command's", async ({
  expect,
  onTestFinished,
}) => {
  const t = await install({ finished: onTestFinished });
  await t.serve();
  const program = await t.consumeAll('orders');
  await t.ripen.scheduleMany(dueNow(['a']));
  await t.settled(1, 'orders');
  const refused = { code: 2, stdout: '', stderr: expect.stringContaining('`ripen tail`') };
  async function consume(...flags) {
    const child = t.cli(['consume', '--group', 'orders', ...flags], {
      RIPEN_WEBHOOK_SECRET: `whsec_${'A'.repeat(44)}`,
    });
    return { code: await child.exited, stdout: child.stdout, stderr: child.stderr };
  }
  const beside = [[], ['--observe'], ['--moved'], ['--webhook', 'http://127.0.0.1:9/']].map((flags) =>
    consume(...flags),
  );
  for (const result of await Promise.all(beside)) expect(result).toMatchObject(refused);
  await program.stop();
  expect(await consume()).toMatchObject(refused);

  const printer = t.cli(['consume', '--group', 'orders', '--moved']);
  await t.ripen.scheduleMany(dueNow(['b']));
  await until(() => expect(jsonLines(printer.stdout)).toMatchObject([{ id: 'b' }]));
  await expect(t.consumeAll('orders')).rejects.toThrow(/go to `ripen consume`.*Stop that command first/);
  printer.process.kill('SIGTERM');
  await printer.exited;
  await t.consumeAll('orders');
  await t.ripen.scheduleMany(dueNow(['c']));
  await t.settled(3, 'orders');
  expect(await t.effects('orders')).toEqual(['a', 'c']);
});

test.concurrent('tail leaves out what was erased', async ({ expect, onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1 });
  await Promise.all([t.serve(), t.consumeAll()]);
  await t.ripen.scheduleMany(dueNow(['erased', 'kept']));
  await t.settled(2);
  await t.ripen.erase('erased');
  await t.ripen.scheduleMany(dueNow(['last']));
  const tail = t.cli(['tail', '--from', 'oldest']);
  await until(() => expect(jsonLines(tail.stdout).map(({ id }) => id)).toEqual(['kept', 'last']));
});
