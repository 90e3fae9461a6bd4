/** Renders the Helm chart, and does a kubelet's part: it starts each container's command, and asks its probes. */
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { Connections } from '../../src/app/connections.js';
import { dropSchema } from '../../src/store/installation/migrate.js';
import { until } from '../support/installation.js';
import { servers, uniqueNamespace } from '../support/servers.js';
import { promtoolOn, RULES } from './promtool.js';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const CHART = here('../../ops');
const CLI = here('../../dist/cli/main.js');
const EVERYTHING = ['--values', here('chart-values.yaml')];
const LEAST = ['--set', 'image.repository=ripen,brokers=kafka:9092'];

const helm = async (...args) => (await promisify(execFile)('helm', args)).stdout;
const setting = (values) =>
  Object.entries(values).flatMap(([name, value]) => ['--set-json', `${name}=${JSON.stringify(value)}`]);
const podOf = (workload) => workload.spec.template.spec;

async function render(...flags) {
  const yaml = await helm('template', 'shop', CHART, '--namespace', 'apps', '--kube-version', '1.34.0', ...flags);
  const objects = parseAllDocuments(yaml).flatMap((document) => document.toJS() ?? []);
  return (kind) => objects.filter((object) => object.kind === kind);
}

test.each([[LEAST], [EVERYTHING]])('helm finds no fault in the chart with %j', async (values) => {
  expect(await helm('lint', '--strict', CHART, ...values)).toContain('0 chart(s) failed');
});

test('its version is that of the package', () => {
  const { version } = JSON.parse(readFileSync(here('../../package.json'), 'utf8'));
  expect(parse(readFileSync(`${CHART}/Chart.yaml`, 'utf8'))).toMatchObject({ version, appVersion: version });
});

test.each([
  [{ brokers: '' }, /Set brokers/],
  [{ 'env.RIPEN_KAFKA_PASSWORD': 'plain' }, /would put a secret in the release/],
  [{ databaseUrl: 'postgres://u:p@db/d' }, /databaseUrl/],
  [{ 'webhooks.mail': { uri: 'https://example.com' } }, /url/],
  [{ namespaces: ['a'], 'databaseUrls.b': { name: 'b', key: 'url' } }, /not among namespaces/],
  [{ namespaces: ['a'], 'webhooks.mail.url': 'https://example.com' }, /must be one of namespaces/],
  [{ 'serve.autoscaling.enabled': true }, /needs prometheusUrl/],
  [{ 'serviceMonitor.enabled': true }, /needs httpMetricsToken/],
])('%j is refused', async (values, reason) => {
  const flags = setting({ 'image.repository': 'ripen', brokers: 'kafka:9092', ...values });
  await expect(render(...flags)).rejects.toMatchObject({ stderr: expect.stringMatching(reason) });
});

test('no pod runs as root, and each deployment has its own service, budget and scaler', async () => {
  const all = await render(...EVERYTHING);
  const names = ['shop-ripen-delay-line-quotes', 'shop-ripen-serve', 'shop-ripen-webhook-mail'];
  const workloads = [...all('Job'), ...all('Deployment')];
  for (const pod of workloads.map(podOf)) {
    expect(pod).toMatchObject({
      securityContext: { runAsNonRoot: true, runAsUser: 1000 },
      terminationGracePeriodSeconds: 30,
    });
  }
  const selected = (selector) =>
    workloads
      .filter(({ spec }) =>
        Object.entries(selector).every(([name, value]) => spec.template.metadata.labels[name] === value),
      )
      .map(({ metadata }) => metadata.name)
      .join();
  expect(
    all('Service')
      .map(({ spec }) => selected(spec.selector))
      .sort(),
  ).toEqual(names);
  expect(
    all('PodDisruptionBudget')
      .map(({ spec }) => selected(spec.selector.matchLabels))
      .sort(),
  ).toEqual(names);
  expect(
    all('ScaledObject')
      .map(({ spec }) => spec.scaleTargetRef.name)
      .sort(),
  ).toEqual(names);
  // An upgrade would otherwise undo the scaler's work.
  expect(all('Deployment').map(({ spec }) => spec.replicas)).toEqual([undefined, undefined, undefined]);
  expect(all('PrometheusRule')[0].spec).toEqual(parse(readFileSync(RULES, 'utf8')));
});

test("the longest names fit, the scaler's included, and a scrape keeps Ripen's label `service`", async () => {
  const line = { from: 'a', to: 'b', delay: '1s', autoscaling: { enabled: true } };
  const flags = [...EVERYTHING, ...setting({ [`delayLines.${'l'.repeat(20)}`]: line })];
  const objects = parseAllDocuments(await helm('template', 'r'.repeat(53), CHART, ...flags)).flatMap(
    (each) => each.toJS() ?? [],
  );
  const scalerOf = ({ metadata, spec }) =>
    spec.advanced.horizontalPodAutoscalerConfig.name ?? `keda-hpa-${metadata.name}`;
  const scalers = objects.filter(({ kind }) => kind === 'ScaledObject').map(scalerOf);
  const names = [...objects.map(({ metadata }) => metadata.name), ...scalers];
  expect(Math.max(...names.map((name) => name.length))).toBe(63);
  expect(objects.find(({ kind }) => kind === 'ServiceMonitor').spec.endpoints).toMatchObject([{ honorLabels: true }]);
});

test('with several namespaces, a webhook is given only its own database', async () => {
  const databaseUrls = { billing: { name: 'billing', key: 'url' }, orders: { name: 'orders', key: 'url' } };
  const values = { namespaces: ['billing', 'orders'], databaseUrls, 'webhooks.mail.namespace': 'orders' };
  const all = await render(...EVERYTHING, ...setting(values));
  const given = (suffix) => {
    const workload = [...all('Job'), ...all('Deployment')].find(({ metadata }) => metadata.name.endsWith(suffix));
    const [{ args, env }] = podOf(workload).containers;
    return [
      /--namespace\S* \S+/.exec(args.join(' '))[0],
      ...env.map(({ name }) => name).filter((name) => /_DATABASE/.test(name)),
    ];
  };
  const both = ['--namespaces billing,orders', 'RIPEN_BILLING_DATABASE_URL', 'RIPEN_ORDERS_DATABASE_URL'];
  expect(['setup', 'serve', 'mail'].map(given)).toEqual([both, both, ['--namespace orders', both[2]]]);
});

test('the rendered commands set up, pass their probes, deliver, can be scaled on, and stop at SIGTERM', async () => {
  const namespace = uniqueNamespace();
  const secrets = {
    ripen: {
      'database-url': servers.databaseUrl,
      'http-token': 'a-token-to-write-with',
      'read-token': 'a-token-to-read-with',
      'metrics-token': 'a-token-to-scrape-with',
    },
    other: { level: 'info', 'webhook-secret': `whsec_${btoa('a made-up secret of some length')}` },
  };
  const secret = ({ name, key }) => secrets[name][key];
  const posts = [];
  const receiver = createServer(async (request, response) => {
    posts.push([await text(request), request.headers]);
    response.end();
  });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  const connections = new Connections({ brokers: servers.brokers, databaseUrl: servers.databaseUrl, namespace });
  const { admin, writer } = connections.kafka;
  const started = [];
  onTestFinished(async () => {
    for (const { child } of started) child.kill('SIGKILL');
    await Promise.all(started.map(({ exited }) => exited));
    receiver.close().closeAllConnections();
    await admin.deleteTopics((await admin.listTopics()).filter((topic) => topic.startsWith(namespace)));
    await dropSchema((await connections.uncheckedRuntime()).db);
    await connections.close();
  });
  const [from, to] = ['in', 'out'].map((name) => ({ topic: `${namespace}-${name}`, partition: 0 }));
  await admin.createTopics([from, to].map(({ topic }) => ({ topic, partitions: 1, replicationFactor: 1, config: {} })));
  const all = await render(
    ...EVERYTHING,
    ...setting({
      brokers: servers.brokers.join(),
      'env.RIPEN_NAMESPACE': namespace,
      'webhooks.mail.url': `http://127.0.0.1:${receiver.address().port}/`,
      'delayLines.quotes.from': from.topic,
      'delayLines.quotes.to': to.topic,
    }),
  );

  function start(workload) {
    const [container] = podOf(workload).containers;
    const env = container.env.map(({ name, value, valueFrom }) => [name, value ?? secret(valueFrom.secretKeyRef)]);
    // A pod has an address of its own. Here they share loopback, so each takes a free port.
    const own = { '0.0.0.0': '127.0.0.1', [container.ports?.[0].containerPort]: '0' };
    const args = container.args.map((arg) => own[arg] ?? arg);
    const child = spawn(process.execPath, [CLI, ...args], {
      env: Object.fromEntries(env),
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const pod = { name: workload.metadata.name, container, child, log: '', exited: once(child, 'close') };
    child.stderr.on('data', (chunk) => (pod.log += chunk));
    started.push(pod);
    return pod;
  }
  const get = (pod, path, headers = {}) => {
    expect(pod.log).toContain('"listening"');
    return fetch(/"url":"(.*?)"/.exec(pod.log)[1] + path, { headers });
  };

  const job = start(all('Job')[0]);
  expect(await job.exited, job.log).toEqual([0, null]);
  const pods = all('Deployment').map(start);
  for (const pod of pods) {
    for (const probe of ['startupProbe', 'livenessProbe', 'readinessProbe']) {
      await until(async () => expect((await get(pod, pod.container[probe].httpGet.path)).status).toBe(200));
    }
  }

  const named = (name) => pods.find((pod) => pod.name.endsWith(name));
  const scheduled = await fetch(`${/"url":"(.*?)"/.exec(named('serve').log)[1]}/v1/reminders`, {
    method: 'POST',
    headers: { authorization: 'Bearer a-token-to-write-with', 'content-type': 'application/json' },
    body: JSON.stringify({ id: 'first', delay: '1s' }),
  });
  expect(scheduled.ok, await scheduled.text()).toBe(true);
  await writer.send(from, [{ key: 'k', value: Buffer.from('v') }], { timeoutMs: 60_000 });
  await until(async () => expect((await admin.offsets([to], 'end'))[0].offset).toBeGreaterThan(0));
  await until(() => expect(posts.length).toBeGreaterThan(0));
  expect(JSON.stringify(new Webhook(secrets.other['webhook-secret']).verify(...posts[0]))).toContain('"first"');

  const [{ path, authorization }] = all('ServiceMonitor')[0].spec.endpoints;
  const scraper = { authorization: `Bearer ${secret(authorization.credentials)}` };
  expect((await get(named('serve'), '/v1/reminders/first', scraper)).status).toBe(403);
  const scrape = async (pod) => (await get(pod, path, scraper)).text();
  await until(async () => expect(await scrape(named('mail'))).toMatch(/event="delivered",source="mail"} 1/));
  const scrapes = await until(async () => {
    const texts = await Promise.all(pods.map(scrape));
    expect(texts.join('')).toContain('ripen_group_paused{');
    return texts;
  });
  // With the labels that the Prometheus Operator adds, and every time overdue at 20 s.
  const input_series = scrapes.flatMap((metrics, index) =>
    [...metrics.matchAll(/^(ripen_\w+){(.*)} (\S+)$/gm)].map(([, name, labels, value]) => ({
      series: `${name}{namespace="apps",service="${pods[index].name}",${labels}}`,
      values: name.includes('overdue') ? '20' : value,
    })),
  );
  const promql_expr_test = all('ScaledObject').map(({ metadata, spec }) => ({
    expr: spec.triggers[0].metadata.query,
    exp_samples: [{ labels: '{}', value: metadata.name.includes('webhook') ? 40 : 20 }],
  }));
  await promtoolOn(['test', 'rules'], { tests: [{ interval: '1m', input_series, promql_expr_test }] });

  for (const { child } of pods) child.kill('SIGTERM');
  for (const pod of pods) expect(await pod.exited, pod.log).toEqual([0, null]);
});
