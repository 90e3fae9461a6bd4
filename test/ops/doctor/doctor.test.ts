import { expect, test } from 'vitest';
import { Connections } from '../../../src/app/connections.js';
import { runDoctor } from '../../../src/app/doctor.js';
import { freePort } from '../../../src/dev/ports.js';
import { setup } from '../../../src/index.js';
import { checkBrokerClocks, checkOwnClock } from '../../../src/ops/doctor/clocks.js';
import { judgeReplication } from '../../../src/ops/doctor/kafka.js';
import { install, until } from '../../support/installation.js';
import { servers, uniqueNamespace } from '../../support/servers.js';

async function examine(options) {
  const connections = new Connections(options, {});
  const { healthy, findings } = await runDoctor(connections).finally(() => connections.close());
  const said = (check) =>
    findings
      .filter((finding) => finding.check === check)
      .map(({ status, message, fix }) => `${status}: ${message} ${fix ?? ''}`)
      .join('\n');
  expect(findings.filter(({ status, fix }) => ['problem', 'warning'].includes(status) && !fix)).toEqual([]);
  return { healthy, said };
}

test.concurrent('doctor passes a sound installation, then names each fault', async ({ onTestFinished }) => {
  const it = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s'] });
  const server = await it.serve();
  const group = await it.ripen.consume({
    group: 'g',
    handlers: { 'order-expiry': it.writeEffects('g'), mail: it.writeEffects('g') },
  });
  await until(async () => expect((await examine(it.options)).healthy).toBe(true));

  await it.ripen.schedule({ id: 'typo', kind: 'order-expirey', delay: '0s' });
  await until(async () =>
    expect((await examine(it.options)).said('kinds')).toMatch(/problem.*"order-expirey".*nearest.*"order-expiry"/),
  );
  await Promise.all([group.stop(), server.stop()]);

  await it.kafka.admin.setTopicConfig(it.names.tier(5000), { 'retention.ms': '1000' });
  await it.sql(`insert into {ns}.processes values ('p', 'far', '{router,tier}', -90000, {ns}.now_ms() + 600000)`);
  await it.sql(`insert into {ns}.alarms values ('loss', 's', 'offsets 3 to 9 were deleted.')`);
  const { said } = await examine(it.options);
  expect(said('topics')).toMatch(new RegExp(`problem.*"${it.namespace}.delay.5s" has retention.ms=1000.*ripen setup`));
  expect(said('roles')).toMatch(/problem.*--roles release/);
  expect(said('roles')).not.toMatch(/router|targets/);
  expect(said('clocks')).toMatch(/warning.*far is 1m30s behind/);
  expect(said('alarms')).toMatch(/problem: offsets 3 to 9.*ripen dismiss alarms/);

  const away = await examine({ ...it.options, databaseUrl: `postgres://nobody@127.0.0.1:${await freePort()}/none` });
  expect(away.said('postgres')).toMatch(/problem.*DATABASE_URL/);
  expect(away.said('topics')).toContain('retention.ms=1000');

  const rt = await it.connections.runtime();
  expect(await checkOwnClock(rt, () => Date.now() + 7_200_000)).toMatchObject([{ status: 'warning' }]);
  const slowDatabase = { ...rt, db: { rows: async () => [{ now: Date.now() - 7_200_000 }] } };
  expect(await checkBrokerClocks(slowDatabase)).toMatchObject([{ message: expect.stringMatching(/broker.*ahead/) }]);
});

test.concurrent('doctor checks the rest when Kafka is away and nothing is set up', async () => {
  const { databaseUrl, registryUrl: schemaRegistryUrl } = servers;
  const brokers = `127.0.0.1:${await freePort()}`;
  const { healthy, said } = await examine({
    brokers,
    databaseUrl,
    schemaRegistryUrl,
    namespace: uniqueNamespace(),
    logLevel: 'silent',
  });
  expect(healthy).toBe(false);
  expect(said('kafka')).toMatch(new RegExp(`problem.*${brokers}.*KAFKA_BROKERS`));
  expect(said('postgres')).toMatch(/^ok/);
  expect(said('migrations')).toMatch(/problem.*ripen setup/);
  expect(said('registry')).toMatch(/problem.*ripen setup/);
  expect(said('topics')).toMatch(/^skipped/);
});

test.concurrent('an older Ripen refuses a newer schema', async ({ onTestFinished }) => {
  const it = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s'] });
  await it.sql('insert into {ns}.migrations (version) values (999)');
  const refusal = { code: 'format-too-new', message: expect.stringMatching(/version 999.*Upgrade Ripen/) };
  await expect(it.serve()).rejects.toMatchObject(refusal);
  await expect(it.consumeAll()).rejects.toMatchObject(refusal);
  await expect(setup(it.options)).rejects.toMatchObject(refusal);
  const doctor = it.cli(['doctor', '--json']);
  expect(await doctor.exited).toBe(3);
  expect(JSON.parse(doctor.stdout).findings).toContainEqual(
    expect.objectContaining({ check: 'migrations', status: 'problem', fix: 'Upgrade Ripen.' }),
  );
});

test.each([
  [{ leader: 1, replicas: 3, inSync: 3 }, '2', ['ok']],
  [{ leader: 1, replicas: 3, inSync: 2 }, '2', ['warning']],
  [{ leader: 1, replicas: 3, inSync: 1 }, '2', ['problem', 'warning']],
  [{ leader: -1, replicas: 3, inSync: 3 }, '2', ['problem']],
  [{ leader: 1, replicas: 3, inSync: 3 }, '1', ['warning']],
  [{ leader: 1, replicas: 1, inSync: 1 }, '1', ['warning']],
])('replication %j with min.insync.replicas=%s is %j', (partition, least, statuses) => {
  const configs = new Map([['t', { 'min.insync.replicas': least }]]);
  const results = judgeReplication([{ topic: 't', partitions: [{ partition: 0, ...partition }] }], configs);
  expect(results.map(({ status }) => status)).toEqual(statuses);
});
