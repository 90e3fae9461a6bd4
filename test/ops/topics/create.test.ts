import { expect, test } from 'vitest';
import { setup } from '../../../src/index.js';
import { defaultReplicas } from '../../../src/ops/topics/durability.js';
import { install } from '../../support/installation.js';
import { servers, uniqueNamespace } from '../../support/servers.js';

test.for([
  [{ live: 2, named: 1, offsetReplicas: 0 }, 0, 3],
  [{ live: 1, named: 3, offsetReplicas: 0 }, 0, 3],
  [{ live: 1, named: 1, offsetReplicas: 3 }, 0, 3],
  [{ live: 1, named: 1, offsetReplicas: 1 }, 0, 1],
  [{ live: 5, named: 1, offsetReplicas: 3 }, 0, 3],
  [{ live: 2, named: 2, offsetReplicas: 2 }, 2, 2],
  [{ live: 2, named: 1, offsetReplicas: 0 }, 3, 3],
])('with brokers %j and %i replicas before, new topics get %i', ([brokers, before, replicas]) => {
  expect(defaultReplicas(brokers, before)).toBe(replicas);
});

test.concurrent('a broker that seems to be down stops setup from creating topics, and only that', async ({
  onTestFinished,
}) => {
  const t = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s'] });
  const brokers = [...servers.brokers, ...servers.brokers];
  const namespace = uniqueNamespace();
  onTestFinished(() => t.sql(`drop schema if exists ${namespace} cascade`));
  await expect(setup({ ...t.options, brokers, namespace })).rejects.toThrow('--replication-factor 1');
  expect((await t.kafka.admin.listTopics()).filter((topic) => topic.startsWith(namespace))).toEqual([]);
  expect(await setup({ ...t.options, brokers, replicationFactor: 3 })).toMatchObject({ createdTopics: [] });
});

test.concurrent('a new database reads the tiers that the old one had', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s', '45s'] });
  await t.sql('drop schema {ns} cascade');
  const { ladder } = await setup({ ...t.options, rebind: true, tiers: ['5s'] });
  expect(ladder).toMatchObject({ tiersMs: [5000], retiredMs: [45_000] });
});
