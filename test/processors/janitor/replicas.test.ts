import { afterAll, beforeAll, expect, test } from 'vitest';
import { newClusterId, startKafkaNode } from '../../../src/dev/kafka-node.js';
import { freePort } from '../../../src/dev/ports.js';
import { takeSurvey } from '../../../src/processors/janitor/survey.js';
import { Trimmer } from '../../../src/processors/janitor/trim.js';
import { install, until } from '../../support/installation.js';
import { kept, partitionsOf } from './support.js';

const MINUTE_MS = 60_000;
const brokers = [];

beforeAll(async () => {
  const [port, controllerPort] = [await freePort(), await freePort()];
  const common = { heapMb: 384, clusterId: newClusterId(), controllerPort };
  const shared = { 'controller.quorum.voters': `1@127.0.0.1:${controllerPort}`, 'broker.session.timeout.ms': 60_000 };
  const own = { 'node.id': 2, 'process.roles': 'broker', listeners: `PLAINTEXT://127.0.0.1:${port}` };
  brokers.push(await startKafkaNode({ ...common, properties: shared }));
  brokers.push(await startKafkaNode({ ...common, port, properties: { ...shared, ...own } }));
});

afterAll(() => Promise.all(brokers.map((broker) => broker.stop())));

test('a replicated log keeps its last record until its end has stood for a while on every replica', async () => {
  const settings = { brokers: brokers.map(({ broker }) => broker) };
  const ns = await install({ settings, replicationFactor: 2, partitions: 1, tiers: ['5s'] });
  const final = ns.names.final('ordinary');
  await Promise.all([ns.serve({ roles: ['router', 'release', 'relay'] }), ns.consumeAll()]);

  let count = 0;
  async function deliverOne() {
    await ns.ripen.schedule({ id: `r${count++}`, kind: 'k', delay: '0s' });
    await ns.settled(count);
    await until(async () => {
      const [end] = await ns.kafka.admin.offsets(await partitionsOf(ns, [final]), 'end');
      expect(await ns.kafka.admin.committed(ns.names.releaseGroup('ordinary'))).toMatchObject([end]);
    });
  }

  const context = await ns.connections.runtime();
  const trimmer = new Trimmer(context);
  async function keptAfterTrim(laterMs, change = {}) {
    const survey = await takeSurvey(context);
    const logs = survey.final.map((log) => ({ ...log, ...change }));
    await trimmer.trim({ ...survey, final: logs, nowMs: survey.nowMs + laterMs });
    return kept(ns, final);
  }

  await deliverOne();
  await deliverOne();
  expect([await keptAfterTrim(0), await keptAfterTrim(0)]).toEqual([1, 1]);
  expect(await keptAfterTrim(MINUTE_MS)).toBe(0);

  await deliverOne();
  expect(await keptAfterTrim(0)).toBe(1);
  expect(await keptAfterTrim(MINUTE_MS, { inSync: 1 })).toBe(1);
  expect(await keptAfterTrim(MINUTE_MS)).toBe(0);
});
