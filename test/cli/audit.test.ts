import { expect, test } from 'vitest';
import { install } from '../support/installation.js';

test('a command that changes something is in the audit trail, with its argument, and one that looks is not', async () => {
  const t = await install({ partitions: 1, tiers: ['5s'] });
  const topic = `${t.namespace}.orders`;
  await t.kafka.admin.createTopics([{ topic, partitions: 1, replicationFactor: 1, config: {} }]);
  await (await t.ripen.watch({ name: 'timeouts', topics: { [topic]() {} } })).stop();
  await t.sql(
    `update {ns}.watched set declared_ms = 1; insert into {ns}.services (service_id, name) values ('1', 'orders')`,
  );
  const run = async (line) => {
    const child = t.cli(line.split(' '));
    expect(await child.exited, child.stderr).toBe(0);
    return child.stdout;
  };
  await Promise.all(['watchers', 'watchers retire timeouts', 'dead list'].map(run));
  await run('watchers retire timeouts --execute');
  await run('retire-service orders --execute');
  const entries = (await run('audit --json')).trim().split('\n');
  expect(entries.map((line) => JSON.parse(line))).toMatchObject([
    { action: 'retire-service', subject: { service: 'orders' } },
    { action: 'watchers retire', subject: { name: 'timeouts' } },
  ]);
});
