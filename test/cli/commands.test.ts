import { test } from 'vitest';
import { install } from '../support/installation.js';
import { jsonLines, succeed } from './support.js';

const ids = (text) => jsonLines(text).map(({ id }) => id);
const words = (line) => line.split(' ');

test.concurrent('schedule to consume and tail, and SIGTERM leaves the groups', async ({ expect, onTestFinished }) => {
  const { cli, kafka, names, settled } = await install({ finished: onTestFinished });
  const payload = '{"n": 12345678901234567890, "b": 1.0, "2": "\u202e"}';
  await succeed(cli([...words('schedule --id exact --kind k --delay 1s --payload'), payload]));
  await succeed(cli(words('schedule --id prompt --delay 0s --tag a,b --header tenant=acme')));
  await succeed(cli(words('schedule --id moved --delay 1h')));
  await succeed(cli(words('replace --id moved --delay 2s')));

  const serve = cli(words('serve --port 0'));
  const consume = cli(words('consume --group g'));
  const tail = cli(words('tail --from oldest'));
  await expect.poll(() => serve.stderr).toContain('"listening"');
  const { url } = jsonLines(serve.stderr).find(({ msg }) => msg === 'listening');
  expect((await fetch(`${url}/healthz`)).status).toBe(200);
  await settled(3);
  await expect.poll(() => ids(tail.stdout).length).toBe(3);

  for (const child of [serve, consume, tail]) child.process.kill('SIGTERM');
  await Promise.all([serve, consume, tail].map(succeed));
  expect(ids(consume.stdout).sort()).toEqual(['exact', 'moved', 'prompt']);
  expect(tail.stdout.split('\n').sort()).toEqual(consume.stdout.split('\n').sort());
  expect(consume.stdout).toContain(`"attempt":1,"payload":${payload.replace('\u202e', '\\u202e')}}\n`);
  const groups = [
    names.routerGroup,
    names.tierGroup,
    names.releaseGroup('ordinary'),
    names.consumerGroup('g', 'ordinary'),
  ];
  expect([...(await kafka.admin.groupMembers(groups)).values()]).toEqual([0, 0, 0, 0]);
  const committed = await kafka.admin.committed(names.routerGroup);
  expect(committed.reduce((sum, { offset }) => sum + offset, 0)).toBe(4);
});

test.concurrent('a closed stdout stops consume, and costs the reminder nothing', async ({ expect, onTestFinished }) => {
  const { cli, ripen, serve, deliveries, settled, sql } = await install({ finished: onTestFinished });
  await serve();
  await ripen.schedule({ id: 'unread', delay: '0s' });
  const closed = cli(words('consume --group g'));
  closed.process.stdout.destroy();
  await succeed(closed);
  expect(await deliveries()).toEqual([]);
  expect(await sql('select * from {ns}.starts')).toEqual([]);

  const open = cli(words('consume --group g'));
  expect(await settled(1)).toMatchObject([{ id: 'unread', outcome: 'delivered', attempts: 1 }]);
  await expect.poll(() => jsonLines(open.stdout)).toMatchObject([{ id: 'unread', attempt: 1, payload: null }]);
});

test.concurrent('importing again duplicates nothing and revives nothing', async ({ expect, onTestFinished }) => {
  const { cli, ripen, serve, consumeAll, settled, effects } = await install({ finished: onTestFinished });
  const importing = (csv) => {
    const child = cli(words('import - --json'));
    child.process.stdin.end(csv);
    return child;
  };
  const bad = importing('id,delay\nfine,0s\nbad,90\n');
  expect(await bad.exited).toBe(2);
  expect(bad.stderr).toContain('nothing was scheduled:\n  line 3: delay "90" has no unit');

  const csv = 'id,delay,payload,note\na,5s,1,x\nb,5s,2,x\nc,5s,3,x\n';
  const first = importing(csv);
  expect(JSON.parse(await succeed(first))).toMatchObject({ reminders: 3 });
  expect(first.stderr).toContain('note');
  // Nothing is released before `serve` starts, so the cancel is in time however slow the machine.
  await succeed(cli(words('cancel b')));
  await succeed(importing(csv));
  await ripen.schedule({ id: 'last', delay: '6s' });
  await Promise.all([serve(), consumeAll()]);
  await expect.poll(effects).toContain('last');
  await settled(3);
  expect(await effects()).toEqual(['a', 'c', 'last']);
});

test.concurrent('a cancel by kind acts only with --execute', async ({ expect, onTestFinished }) => {
  const { cli, ripen, serve } = await install({ finished: onTestFinished });
  await serve();
  const from = new Date(Date.now() - 60_000).toISOString();
  await ripen.scheduleMany(['wrong', 'right'].map((kind) => ({ id: kind, kind, delay: '30m' })));
  const range = words(`cancel --json --kind wrong --scheduled-from ${from} --scheduled-to ${new Date().toISOString()}`);
  const run = async (...more) => JSON.parse(await succeed(cli([...range, ...more])));
  await expect.poll(run).toMatchObject({ executed: false, count: 1 });
  expect(await run()).toMatchObject({ count: 1, sample: [{ id: 'wrong' }] });
  expect(await run('--execute')).toMatchObject({ executed: true });
  await expect.poll(run).toMatchObject({ count: 0 });
});

test.concurrent('setups that race all succeed, and one of them migrates', async ({ expect, onTestFinished }) => {
  const { cli, kafka, namespace, sql } = await install({ finished: onTestFinished });
  const fresh = `${namespace}_race`;
  const topics = async () => (await kafka.admin.listTopics()).filter((topic) => topic.startsWith(`${fresh}.`));
  onTestFinished(async () => {
    await kafka.admin.deleteTopics(await topics());
    await sql(`drop schema if exists ${fresh} cascade`);
  });
  const line = words(`setup --json --namespace ${fresh} --partitions 1 --tiers 5s,1m`);
  const reports = await Promise.all([1, 2, 3].map(async () => JSON.parse(await succeed(cli(line)))));
  expect(reports.filter(({ migrations }) => migrations.length > 0)).toHaveLength(1);
  expect(reports.flatMap(({ createdTopics }) => createdTopics).sort()).toEqual((await topics()).sort());
  expect(await topics()).toHaveLength(8);
});
